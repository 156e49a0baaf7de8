package workload

import (
	"fmt"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// ParametersOf returns the object that a check refers to, from the lister of its kind. The error says what to fix.
func ParametersOf[T any](check *kueue.AdmissionCheck, kind string, get func(name string) (*T, error)) (*T, error) {
	ref := check.Spec.Parameters
	if ref == nil || ref.APIGroup != kueue.GroupName || ref.Kind != kind {
		return nil, fmt.Errorf("spec.parameters must refer to a %s of the API group %s", kind, kueue.GroupName)
	}
	parameters, err := get(ref.Name)
	if err != nil {
		return nil, fmt.Errorf("%s %q does not exist", kind, ref.Name)
	}
	return parameters, nil
}

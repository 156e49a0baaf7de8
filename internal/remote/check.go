package remote

import (
	"errors"
	"fmt"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
)

// ConfigOf returns the MultiKueueConfig that a check refers to. The error says what to mend.
func ConfigOf(check *kueue.AdmissionCheck, configs listers.MultiKueueConfigLister) (*kueue.MultiKueueConfig, error) {
	ref := check.Spec.Parameters
	if ref == nil || ref.APIGroup != kueue.SchemeGroupVersion.Group || ref.Kind != "MultiKueueConfig" {
		return nil, errors.New("spec.parameters must refer to a MultiKueueConfig of the API group " + kueue.SchemeGroupVersion.Group)
	}
	config, err := configs.Get(ref.Name)
	if err != nil {
		return nil, fmt.Errorf("MultiKueueConfig %q does not exist", ref.Name)
	}
	return config, nil
}

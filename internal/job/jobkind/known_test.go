package jobkind

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestNoBuiltinKindIsTakenForAnotherControllers(t *testing.T) {
	kinds, err := builtinKinds(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, kind := range kinds {
		owners := []metav1.OwnerReference{*metav1.NewControllerRef(new(metav1.ObjectMeta), kind.GVK)}
		if workload.SourceOf(&kueue.Workload{ObjectMeta: metav1.ObjectMeta{OwnerReferences: owners}}) == workload.Placeholder {
			t.Errorf("the templates of a %s are taken for placeholders: add its group to workload.builtinGroups", name)
		}
	}
}

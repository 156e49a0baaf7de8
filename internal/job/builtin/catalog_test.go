package builtin_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

func TestNoBuiltinKindIsTakenForAnotherControllers(t *testing.T) {
	catalog, err := builtin.NewCatalog(jobkind.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for name, listing := range catalog.Builtin {
		owners := []metav1.OwnerReference{*metav1.NewControllerRef(new(metav1.ObjectMeta), listing.Kind.GVK)}
		if workload.SourceOf(&kueue.Workload{ObjectMeta: metav1.ObjectMeta{OwnerReferences: owners}}) == workload.Placeholder {
			t.Errorf("the templates of a %s are taken for placeholders: add its group to workload.builtinGroups", name)
		}
	}
}

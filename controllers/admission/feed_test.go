package admission

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/kube/write"
)

func TestAForkHasWorkloadsOnlyInItsSnapshot(t *testing.T) {
	ours := externalversions.NewSharedInformerFactory(nil, 0)
	c, err := New(ours, informers.NewSharedInformerFactory(nil, 0), write.Workloads{}, Options{})
	must(t, err)
	must(t, ours.Kueue().V1beta2().Workloads().Informer().GetStore().Add(&kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "train", UID: "1"}}))
	c.CatchUp()
	if _, others := c.Fork(); len(others) > 0 {
		t.Errorf("the other objects are %v", others)
	}
}

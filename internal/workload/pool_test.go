package workload

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func pooled(n int32) *kueue.Workload {
	text := fmt.Sprint(n)
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"n": text}, Annotations: map[string]string{"n": text}, Finalizers: []string{text}},
		Spec: kueue.WorkloadSpec{Priority: &n, Active: new(n == 1), PodSets: []kueue.PodSet{
			{Count: 2, MinCount: &n, Template: runtime.RawExtension{Raw: []byte("{}")}},
		}},
		Status: kueue.WorkloadStatus{
			Conditions:       []metav1.Condition{{Type: text, Reason: text, Message: text}},
			ResourceRequests: []kueue.PodSetRequest{{Name: text}},
		},
	}
}

func TestAPoolSharesWhatIsEqualAndChangesNoValue(t *testing.T) {
	var pool Pool
	first, twin, other := pooled(1), pooled(1), pooled(2)
	for _, wl := range []*kueue.Workload{first, twin, other} {
		pool.Share(wl)
	}
	if &first.Spec.PodSets[0] != &twin.Spec.PodSets[0] || &first.Status.ResourceRequests[0] != &twin.Status.ResourceRequests[0] {
		t.Error("equal Workloads share nothing")
	}
	if diff := cmp.Diff([]*kueue.Workload{pooled(1), pooled(1), pooled(2)}, []*kueue.Workload{first, twin, other}); diff != "" {
		t.Errorf("sharing changed a Workload (-want +got):\n%s", diff)
	}
}

func TestWorkloadsWithOtherTemplatesShareTheRest(t *testing.T) {
	var pool Pool
	first, second := pooled(1), pooled(1)
	second.Spec.PodSets[0].Template.Raw = []byte(`{"spec":{}}`)
	pool.Share(first)
	pool.Share(second)
	if &first.Status.ResourceRequests[0] != &second.Status.ResourceRequests[0] || SamePodSets(first.Spec.PodSets, second.Spec.PodSets) {
		t.Errorf("got %+v", second)
	}
}

func TestAPoolIsBounded(t *testing.T) {
	var pool Pool
	for i := range poolSize + 1 {
		pool.Share(&kueue.Workload{Spec: kueue.WorkloadSpec{QueueName: fmt.Sprint(i)}})
	}
	if len(pool.latest) > poolSize {
		t.Errorf("the pool keeps %d Workloads", len(pool.latest))
	}
}

package webhook

import (
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
)

func TestAJobCountsOnceFromItsReviewUntilItStopsWaiting(t *testing.T) {
	factory, queue := kueueinformers.NewSharedInformerFactory(nil, 0), types.NamespacedName{Namespace: "team", Name: "main"}
	b := must(newWaitingCaps(factory))
	if err := errors.Join(
		factory.Kueue().V1beta2().LocalQueues().Informer().GetStore().Add(&kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: queue.Namespace, Name: queue.Name}, Spec: kueue.LocalQueueSpec{ClusterQueue: "all"}}),
		factory.Sluice().V1alpha1().QueuePolicies().Informer().GetStore().Add(&sluice.QueuePolicy{
			ObjectMeta: metav1.ObjectMeta{Name: "all"}, Spec: sluice.QueuePolicySpec{PerLocalQueue: &sluice.LocalQueueCaps{MaxWaiting: new(int32(2))}}}),
	); err != nil {
		t.Fatal(err)
	}
	want := func(name string, dryRun, allowed bool) {
		t.Helper()
		if err := b.join(queue, name, "alice", dryRun); (err == nil) != allowed || err != nil && !strings.Contains(err.Error(), "has 2 waiting jobs") {
			t.Fatalf("%s: got %v", name, err)
		}
	}
	want("tried", true, true)
	want("a", false, true)
	a := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: queue.Namespace, Name: "a"}, Spec: kueue.WorkloadSpec{QueueName: queue.Name}}
	b.observe(nil, a)
	want("group", false, true)
	want("group", false, true)
	want("c", true, false)

	b.expected[queue]["group"] = expectation{since: time.Now().Add(-2 * expectationTimeout)}
	want("c", false, true)
	want("d", false, false)
	b.observe(a, nil)
	want("d", false, true)
}

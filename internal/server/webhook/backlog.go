package webhook

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

// A job that was let in counts for this long without a Workload. The API server may have refused it after all.
const expectedFor = 30 * time.Second

// backlogs keeps each LocalQueue within its maxWaiting. Jobs can arrive much faster than their Workloads, so it
// also counts those that this replica has let in.
type backlogs struct {
	queues    kueuelisters.LocalQueueLister
	policies  sluicelisters.QueuePolicyLister
	workloads kueuelisters.WorkloadLister

	mu      sync.Mutex // guards the maps
	waiting map[types.NamespacedName]int
	// expected has, for each queue with a cap, the names of the Workloads that are to come, and since when.
	expected map[types.NamespacedName]map[string]time.Time
}

func newBacklogs(factory kueueinformers.SharedInformerFactory) (*backlogs, error) {
	api := factory.Kueue().V1beta2()
	b := &backlogs{
		queues: api.LocalQueues().Lister(), policies: factory.Sluice().V1alpha1().QueuePolicies().Lister(), workloads: api.Workloads().Lister(),
		waiting: map[types.NamespacedName]int{}, expected: map[types.NamespacedName]map[string]time.Time{},
	}
	_, err := loop.Watch(api.Workloads().Informer(), b.observe)
	return b, err
}

func queueOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}
}

func (b *backlogs) observe(old, cur *kueue.Workload) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if workload.Waits(cur) {
		b.waiting[queueOf(cur)]++
	}
	if workload.Waits(old) {
		if b.waiting[queueOf(old)]--; b.waiting[queueOf(old)] == 0 {
			delete(b.waiting, queueOf(old))
		}
	}
	if cur != nil {
		if delete(b.expected[queueOf(cur)], cur.Name); len(b.expected[queueOf(cur)]) == 0 {
			delete(b.expected, queueOf(cur))
		}
	}
}

// join lets the Workload of that name wait in a queue, or says why not.
func (b *backlogs) join(queue types.NamespacedName, name string, dryRun bool) error {
	local, _ := b.queues.LocalQueues(queue.Namespace).Get(queue.Name)
	if local == nil {
		return nil
	}
	policy, _ := b.policies.Get(local.Spec.ClusterQueue)
	if policy == nil || policy.Spec.PerLocalQueue == nil || policy.Spec.PerLocalQueue.MaxWaiting == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	expected := b.expected[queue]
	maps.DeleteFunc(expected, func(_ string, since time.Time) bool { return time.Since(since) > expectedFor })
	// The later pods of a group, and the job of a prebuilt Workload, add nothing.
	wl, _ := b.workloads.Workloads(queue.Namespace).Get(name)
	if _, isExpected := expected[name]; isExpected || wl != nil && queueOf(wl) == queue && (workload.Waits(wl) || workload.HasQuota(wl)) {
		return nil
	}
	if count, most := b.waiting[queue]+len(expected), int(*policy.Spec.PerLocalQueue.MaxWaiting); count >= most {
		return fmt.Errorf("LocalQueue %q already has %d waiting jobs, and QueuePolicy %q allows %d (perLocalQueue.maxWaiting): submit this one when others have started",
			queue.Name, count, policy.Name, most)
	}
	if !dryRun {
		if expected == nil {
			b.expected[queue] = map[string]time.Time{}
		}
		b.expected[queue][name] = time.Now()
	}
	return nil
}

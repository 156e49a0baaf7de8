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

// A job that was allowed counts for this long without a Workload, and no longer, since it may never have been stored.
const expectationTimeout = 30 * time.Second

// waitingCaps keeps each LocalQueue within its maxWaiting. Jobs can arrive much faster than their Workloads, so it
// also counts the jobs that this replica has allowed and whose Workloads it has not seen yet.
type waitingCaps struct {
	queues    kueuelisters.LocalQueueLister
	policies  sluicelisters.QueuePolicyLister
	workloads kueuelisters.WorkloadLister

	mu      sync.Mutex // guards the maps
	waiting map[types.NamespacedName]int
	// expected has, for each queue with a cap, the names of the Workloads that are to come, and since when.
	expected map[types.NamespacedName]map[string]time.Time
}

func newWaitingCaps(factory kueueinformers.SharedInformerFactory) (*waitingCaps, error) {
	api := factory.Kueue().V1beta2()
	c := &waitingCaps{
		queues: api.LocalQueues().Lister(), policies: factory.Sluice().V1alpha1().QueuePolicies().Lister(), workloads: api.Workloads().Lister(),
		waiting: map[types.NamespacedName]int{}, expected: map[types.NamespacedName]map[string]time.Time{},
	}
	_, err := loop.Watch(api.Workloads().Informer(), c.observe)
	return c, err
}

func queueOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}
}

func (c *waitingCaps) observe(old, cur *kueue.Workload) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if workload.Waits(cur) {
		c.waiting[queueOf(cur)]++
	}
	if workload.Waits(old) {
		c.waiting[queueOf(old)]--
		if c.waiting[queueOf(old)] == 0 {
			delete(c.waiting, queueOf(old))
		}
	}
	if cur != nil {
		delete(c.expected[queueOf(cur)], cur.Name)
		if len(c.expected[queueOf(cur)]) == 0 {
			delete(c.expected, queueOf(cur))
		}
	}
}

// join counts the Workload of that name as waiting in a queue, or returns an error if the queue is full.
func (c *waitingCaps) join(queue types.NamespacedName, name string, dryRun bool) error {
	local, _ := c.queues.LocalQueues(queue.Namespace).Get(queue.Name)
	if local == nil {
		return nil
	}
	policy, _ := c.policies.Get(local.Spec.ClusterQueue)
	if policy == nil || policy.Spec.PerLocalQueue == nil || policy.Spec.PerLocalQueue.MaxWaiting == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	expected := c.expected[queue]
	maps.DeleteFunc(expected, func(_ string, since time.Time) bool { return time.Since(since) > expectationTimeout })
	// The later pods of a group, and the job of a prebuilt Workload, add nothing.
	wl, _ := c.workloads.Workloads(queue.Namespace).Get(name)
	if _, isExpected := expected[name]; isExpected || wl != nil && queueOf(wl) == queue && (workload.Waits(wl) || workload.HasQuota(wl)) {
		return nil
	}
	if count, most := c.waiting[queue]+len(expected), int(*policy.Spec.PerLocalQueue.MaxWaiting); count >= most {
		return fmt.Errorf("LocalQueue %q already has %d waiting jobs, and QueuePolicy %q allows %d (perLocalQueue.maxWaiting): submit this one when others have started",
			queue.Name, count, policy.Name, most)
	}
	if !dryRun {
		if expected == nil {
			c.expected[queue] = map[string]time.Time{}
		}
		c.expected[queue][name] = time.Now()
	}
	return nil
}

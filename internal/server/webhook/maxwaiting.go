package webhook

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

// A job that was allowed counts for this long without a Workload, and no longer, since it may never have been stored.
const expectationTimeout = 30 * time.Second

// waitingCaps keeps each LocalQueue and each user within its maxWaiting. Jobs can arrive much faster than their Workloads, so it
// also counts the jobs that this replica has allowed and whose Workloads it has not seen yet.
type waitingCaps struct {
	queues    kueuelisters.LocalQueueLister
	policies  sluicelisters.QueuePolicyLister
	workloads kueuelisters.WorkloadLister

	mu      sync.Mutex // guards the maps
	waiting map[types.NamespacedName]int
	// byUser has the same counts for each user.
	byUser map[string]map[types.NamespacedName]int
	// expected has, for each queue with a cap, the Workloads that are to come, by name.
	expected map[types.NamespacedName]map[string]expectation
}

type expectation struct {
	user  string
	since time.Time
}

func (e expectation) expired() bool { return time.Since(e.since) > expectationTimeout }

func newWaitingCaps(factory kueueinformers.SharedInformerFactory) (*waitingCaps, error) {
	api := factory.Kueue().V1beta2()
	c := &waitingCaps{
		queues: api.LocalQueues().Lister(), policies: factory.Sluice().V1alpha1().QueuePolicies().Lister(), workloads: api.Workloads().Lister(),
		waiting: map[types.NamespacedName]int{}, byUser: map[string]map[types.NamespacedName]int{}, expected: map[types.NamespacedName]map[string]expectation{},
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
	c.count(cur, 1)
	c.count(old, -1)
	if cur != nil {
		delete(c.expected[queueOf(cur)], cur.Name)
		if len(c.expected[queueOf(cur)]) == 0 {
			delete(c.expected, queueOf(cur))
		}
	}
}

// count changes the counts that wl is in, if it waits.
func (c *waitingCaps) count(wl *kueue.Workload, by int) {
	if !workload.Waits(wl) {
		return
	}
	queue, user := queueOf(wl), workload.User(wl)
	if c.byUser[user] == nil {
		c.byUser[user] = map[types.NamespacedName]int{}
	}
	for _, counts := range []map[types.NamespacedName]int{c.waiting, c.byUser[user]} {
		counts[queue] += by
		if counts[queue] == 0 {
			delete(counts, queue)
		}
	}
	if len(c.byUser[user]) == 0 {
		delete(c.byUser, user)
	}
}

// join counts a user's Workload of that name as waiting in a queue, or returns an error if it would pass a cap.
func (c *waitingCaps) join(queue types.NamespacedName, name, user string, dryRun bool) error {
	policy := policyOf(c.queues, c.policies, queue)
	if policy == nil {
		return nil
	}
	perQueue, perUser := ptr.Deref(policy.Spec.PerLocalQueue, sluice.LocalQueueCaps{}).MaxWaiting, ptr.Deref(policy.Spec.PerUser, sluice.UserCaps{}).MaxWaiting
	if perQueue == nil && perUser == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	expected := c.expected[queue]
	maps.DeleteFunc(expected, func(_ string, e expectation) bool { return e.expired() })
	// The later pods of a group, and the job of a prebuilt Workload, add nothing.
	wl, _ := c.workloads.Workloads(queue.Namespace).Get(name)
	if _, isExpected := expected[name]; isExpected || wl != nil && queueOf(wl) == queue && (workload.Waits(wl) || workload.HasQuota(wl)) {
		return nil
	}
	if count := c.waiting[queue] + len(expected); perQueue != nil && count >= int(*perQueue) {
		return fmt.Errorf("LocalQueue %q already has %d waiting jobs, and QueuePolicy %q allows %d (perLocalQueue.maxWaiting): submit this one when others have started",
			queue.Name, count, policy.Name, *perQueue)
	}
	// A job that moves between two LocalQueues of one ClusterQueue is among its user's jobs already.
	if perUser != nil && user != "" && (!workload.Waits(wl) || !c.leadsTo(queueOf(wl), policy.Name)) {
		if count := c.waitingOf(user, policy.Name); count >= int(*perUser) {
			return fmt.Errorf("user %q already has %d waiting jobs in ClusterQueue %q, and its QueuePolicy allows %d (perUser.maxWaiting): submit this one when others have started",
				user, count, policy.Name, *perUser)
		}
	}
	if !dryRun {
		if expected == nil {
			c.expected[queue] = map[string]expectation{}
		}
		c.expected[queue][name] = expectation{user, time.Now()}
	}
	return nil
}

func (c *waitingCaps) leadsTo(queue types.NamespacedName, clusterQueue string) bool {
	local, _ := c.queues.LocalQueues(queue.Namespace).Get(queue.Name)
	return local != nil && local.Spec.ClusterQueue == clusterQueue
}

// waitingOf counts the jobs of a user that wait in a ClusterQueue, or are expected to.
func (c *waitingCaps) waitingOf(user, clusterQueue string) (total int) {
	for queue, count := range c.byUser[user] {
		if c.leadsTo(queue, clusterQueue) {
			total += count
		}
	}
	for queue, expected := range c.expected {
		for _, e := range expected {
			if e.user == user && !e.expired() && c.leadsTo(queue, clusterQueue) {
				total++
			}
		}
	}
	return total
}

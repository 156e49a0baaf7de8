package harness

import (
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// PriorityOf gives a Job that priority, through a class that it creates if need be.
func (e *Env) PriorityOf(value int32) JobOption {
	e.T.Helper()
	name := fmt.Sprint("priority-", value)
	class := &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)}, Value: value}
	if _, err := e.Kueue.WorkloadPriorityClasses().Create(e.Ctx, class, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		e.Must(err)
	}
	return e.Priority(name)
}

// Run creates a Job and waits until it runs.
func (e *Env) Run(name, queue string, opts ...JobOption) {
	e.T.Helper()
	e.Job(name, queue, opts...)
	e.WantRunning(name)
}

// EditQueue changes the spec of one of the test's ClusterQueues.
func (e *Env) EditQueue(name string, edit QueueOption) {
	e.T.Helper()
	Update(e, e.Kueue.ClusterQueues(), e.Name(name), func(queue *kueue.ClusterQueue) { edit(&queue.Spec) })
}

// EditStatus changes the status of WorkloadOf(name), as another controller would.
func (e *Env) EditStatus(name string, edit func(*kueue.WorkloadStatus)) {
	e.T.Helper()
	e.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		workload := e.WorkloadOf(name)
		edit(&workload.Status)
		_, err := e.Workloads.UpdateStatus(e.Ctx, workload, metav1.UpdateOptions{})
		return err
	}))
}

// WantCharged waits until WorkloadOf(name) holds quota, and exactly these amounts
// of one of the test's flavors.
func (e *Env) WantCharged(name, flavor, charged string) {
	e.T.Helper()
	want := amounts{}
	for resource, quantity := range Resources(charged) {
		want[flavorResource{e.Name(flavor), resource}] = number(resource, quantity)
	}
	e.Eventually(fmt.Sprintf("%s to be charged %s of flavor %s", name, charged, flavor), func() error {
		workload := e.WorkloadOf(name)
		if !holdsQuota(workload) {
			return fmt.Errorf("its conditions are %s", describe(workload.Status.Conditions))
		}
		all := charge(workload)
		got := maps.Clone(all)
		maps.DeleteFunc(got, func(of flavorResource, _ float64) bool { return of.flavor != e.Name(flavor) })
		if !maps.Equal(got, want) {
			return fmt.Errorf("it is charged %v", all)
		}
		return nil
	})
}

// WantPreempted waits until a Job was preempted for that reason, and has given its quota back.
func (e *Env) WantPreempted(job, reason string) {
	e.T.Helper()
	e.WantCondition(job, Condition{Type: "Preempted", Status: metav1.ConditionTrue, Reason: reason})
	e.WantWaiting(job, "")
}

// WantEvictions settles, and then expects that just these Jobs or bare Workloads were
// ever evicted, each as often as it is named.
func (e *Env) WantEvictions(names ...string) {
	e.T.Helper()
	e.Settle()
	var got []string
	wasEvicted := map[types.UID]bool{}
	for _, c := range e.history.changes() {
		workload, ok := c.object.(*kueue.Workload)
		if !ok || !e.owns(workload.Namespace, workload.Name) {
			continue
		}
		if is(workload, evicted) && !wasEvicted[workload.UID] {
			name := workload.Name
			if owner := metav1.GetControllerOf(workload); owner != nil {
				name = owner.Name
			}
			got = append(got, name)
		}
		wasEvicted[workload.UID] = is(workload, evicted)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		e.T.Fatalf("evicted were %q, want %q", got, names)
	}
}

// Package plans has what the table tests of the jobs and pods controllers share.
package plans

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// Now is the time of every decision.
var Now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Planner returns one for the moment Now, in a cluster without flavors or priority classes. It keeps deactivated jobs for an hour.
func Planner() workloadsync.Planner {
	empty := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	return workloadsync.Planner{
		Now: Now, Settings: workloadsync.Settings{AfterDeactivated: new(time.Hour)}, Flavors: kueuelisters.NewResourceFlavorLister(empty),
		Classes: workloadsync.Classes{Workload: kueuelisters.NewWorkloadPriorityClassLister(empty), Pod: schedulinglisters.NewPriorityClassLister(empty)},
	}
}

// Summary names the steps of the plans, with the reasons and delays that they carry.
func Summary(plans []workloadsync.Plan) string {
	var words []string
	for _, p := range plans {
		for _, step := range p.Steps() {
			_, word, _ := strings.Cut(fmt.Sprintf("%T", step), ".")
			switch step := step.(type) {
			case workloadsync.Warn:
				word += ":" + step.Reason
			case workloadsync.SyncAfter:
				word += ":" + step.Delay.String()
			case workloadsync.WriteStatus:
				if decisive := cmp.Or(workload.Condition(step.Want, workload.Finished), workload.Condition(step.Want, workload.QuotaReserved)); decisive != nil {
					word += ":" + decisive.Reason
				}
			}
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// Edits bring a new Workload into the state that a test needs.
type Edits = []func(*kueue.Workload)

// Admitted admits the first pod set of wl.
func Admitted(wl *kueue.Workload) {
	workload.Reserve(wl, &kueue.Admission{ClusterQueue: "main", PodSetAssignments: []kueue.PodSetAssignment{{Name: wl.Spec.PodSets[0].Name}}}, nil, Now)
}

// Evicted preempts wl.
func Evicted(wl *kueue.Workload) { workload.Evict(wl, workload.ReasonPreempted, "", "Preempted", Now) }

// Deleted begins the deletion of wl.
func Deleted(wl *kueue.Workload) { wl.DeletionTimestamp = new(metav1.NewTime(Now)) }

// Inactive deactivates wl, as a user would.
func Inactive(wl *kueue.Workload) { wl.Spec.Active = new(false) }

// Dispatched gives wl to a worker cluster.
func Dispatched(wl *kueue.Workload) { workload.Dispatch(wl, "worker", Now) }

// Finished ends wl as a success.
func Finished(wl *kueue.Workload) { workload.Finish(wl, workload.ReasonSucceeded, "", Now) }

// InQueue moves a Workload to a queue.
func InQueue(name string) func(*kueue.Workload) {
	return func(wl *kueue.Workload) { wl.Spec.QueueName = name }
}

// DeactivatedAgo deactivates a Workload as the operator would have, that long before Now.
func DeactivatedAgo(ago time.Duration) func(*kueue.Workload) {
	return func(wl *kueue.Workload) {
		Inactive(wl)
		workload.Evict(wl, workload.ReasonDeactivated, workload.CauseOutOfTime, "", Now.Add(-ago))
	}
}

package responder

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

// preemptorOf returns the job that last preempted wl, or nil if there is none or its Workload has gone. It reads the cache, because a
// report has no finished Workloads.
func (r *Responder) preemptorOf(wl *kueue.Workload, readable func(namespace string) bool) *api.Job {
	uid := cause.Preemptor(workload.Condition(wl, workload.Preempted))
	if uid == "" {
		return nil
	}
	all, _ := r.opts.Workloads.List(labels.Everything()) // A lister never fails to list.
	at := slices.IndexFunc(all, func(other *kueue.Workload) bool { return other.UID == uid })
	if at < 0 {
		return nil
	}
	return new(asOther(api.StoredJob(all[at]), readable))
}

// reclaimNote explains why a job may have lost its quota to a small job of a low priority, whose own queue may borrow too.
func reclaimNote(wl *kueue.Workload) string {
	if !workload.Is(wl, workload.Preempted) || workload.Condition(wl, workload.Preempted).Reason != workload.ReasonReclamation {
		return ""
	}
	return "Its queue was borrowing, and a queue or cohort that stays within its own quota may take that back. " +
		"A job is stopped whole, however little is needed, and with reclaimWithinCohort: Any whatever its priority"
}

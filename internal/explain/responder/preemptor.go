package responder

import (
	"regexp"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// preemptorUID finds what engine.Preemption.ForWhom has stored. A victim keeps nothing else of its preemptor, whose name its readers may not know.
var preemptorUID = regexp.MustCompile(`\(UID ([^)]+)\)`)

// preemptorOf returns the row of the job that has preempted wl, or -1 if there is none or it has ended.
func (r *report) preemptorOf(wl *kueue.Workload) int {
	if workload.Is(wl, workload.Preempted) {
		if match := preemptorUID.FindStringSubmatch(workload.Condition(wl, workload.Preempted).Message); match != nil {
			return r.find(types.UID(match[1]))
		}
	}
	return -1
}

// reclaimNote explains why a job may have lost its quota to a small job of a low priority, whose own queue may borrow too.
func reclaimNote(wl *kueue.Workload) string {
	if !workload.Is(wl, workload.Preempted) || workload.Condition(wl, workload.Preempted).Reason != workload.ReasonReclamation {
		return ""
	}
	return "Its queue was borrowing, and a queue or cohort that stays within its own quota may take that back. " +
		"A job is stopped whole, however little is needed, and with reclaimWithinCohort: Any whatever its priority"
}

package jobs

import (
	"slices"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// aboutToEnd reports whether every pod is done. Reporting that would be a wasted write, since the Workload is finished next.
func aboutToEnd(job *jobkind.Job) bool {
	return !slices.ContainsFunc(job.PodSets, func(p jobkind.PodSet) bool { return p.Remaining > 0 || p.Count == 0 })
}

// setReclaimable records in wl how many of its job's pods are done, if their pod sets line up. Quota that was given back
// may be another job's by now, so a job that needs it again has to ask.
func setReclaimable(job *jobkind.Job, wl *kueue.Workload, now time.Time) {
	// An elastic job lowers its counts instead. Only Kueue gives a slice reclaimable pods, which stand for as long as its quota.
	if job.Elastic() {
		if !workload.HasQuota(wl) {
			wl.Status.ReclaimablePods = nil
		}
		return
	}
	if workload.Is(wl, workload.PodsWanted) || aboutToEnd(job) || len(job.PodSets) != len(wl.Spec.PodSets) {
		return
	}
	// Kueue may have put the pod sets of wl in another order. It then keeps its quota until the job stops.
	if job.TakenOver() && !slices.EqualFunc(job.PodSets, wl.Spec.PodSets, func(a jobkind.PodSet, b kueue.PodSet) bool { return a.Name == b.Name }) {
		return
	}
	var reclaimable []kueue.ReclaimablePod
	for i, podSet := range wl.Spec.PodSets {
		need := min(job.PodSets[i].Count, job.PodSets[i].Remaining)
		done := podSet.Count - need
		if workload.HasQuota(wl) {
			stored := workload.Reclaimable(wl, podSet.Name)
			if done < stored {
				workload.SetCondition(wl, workload.PodsWanted, true, "JobRestarted", "The job needs pods again whose quota it had given back", now)
				return
			}
			// Pods that were never admitted are not charged, so reporting them would change nothing.
			if need >= workloadsync.AdmittedCount(wl, podSet) {
				done = stored
			}
		}
		if done > 0 {
			reclaimable = append(reclaimable, kueue.ReclaimablePod{Name: podSet.Name, Count: done})
		}
	}
	wl.Status.ReclaimablePods = reclaimable
}

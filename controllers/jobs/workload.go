package jobs

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

const reasonNameConflict = "WorkloadNameConflict"

// planWithoutWorkload gets a Workload for a job that has none in the cache.
func (f *facts) planWithoutWorkload() (steps plan) {
	job, name, problem := f.job, f.workloadName(), f.job.Check()
	if problem != nil {
		steps = plan{f.warn(reasonInvalid, whyInvalid(problem))}
	}
	switch {
	case !job.Stopped():
		return append(steps, f.stopUnadmitted(name))
	case problem != nil:
		return steps
	case job.Held:
		return plan{f.warn("OnHold", job.WhyHeld())}
	case job.Prebuilt() != "":
		return f.adopt()
	case f.named == nil:
		var since time.Time
		if job.Generation == 1 {
			since = job.CreationTimestamp.Time
		}
		return f.Create(workloadsync.DesiredBy(job, f.request()), name, since, func(wl *kueue.Workload) {
			f.attach(wl)
			if f.elastic != nil {
				workloadsync.MarkSlice(wl, job.Elasticity())
			}
		})
	case !metav1.IsControlledBy(f.named, job):
		steps = plan{f.warn(reasonNameConflict, "The job waits for Workload "+name+" to be deleted, which has the name of its own but is not")}
	}
	return append(steps, workloadsync.SyncOnChange{Workload: f.named})
}

func (f *facts) attach(wl *kueue.Workload) { workloadsync.Attach(wl, f.job, f.custom) }

// adopt makes the prebuilt Workload that the job names its own.
func (f *facts) adopt() plan {
	name, wl := f.job.Prebuilt(), f.named
	if wl == nil || wl.DeletionTimestamp != nil {
		return plan{f.confirmWorkload(name, wl), f.warn("WorkloadNotFound", fmt.Sprintf("The job waits for its prebuilt Workload %q, which does not exist", name))}
	}
	switch owner := metav1.GetControllerOfNoCopy(wl); {
	case owner != nil && owner.UID == f.job.UID:
		return nil
	case owner != nil:
		return plan{f.warn(reasonNameConflict, fmt.Sprintf("The prebuilt Workload %q belongs to %s %s", name, owner.Kind, owner.Name))}
	case workload.OfGroup(wl) || workload.Orphaned(wl):
		// It has no controller, and yet covers pods.
		return plan{f.warn(reasonNameConflict, fmt.Sprintf("The prebuilt Workload %q belongs to another job", name))}
	default:
		return workloadsync.Adopt(wl, f.attach, workloadsync.Mended(f.ref()))
	}
}

// keepMinCounts gives the request of a started gang the minimum with which it was admitted. Kubernetes lets a gang's minCount
// change while it runs, though never to more pods than the job has, so that is no reason to stop it.
func (f *facts) keepMinCounts(request []kueue.PodSet) {
	if !f.job.Started() || f.wl == nil || !workload.HasQuota(f.wl) || len(request) != len(f.wl.Spec.PodSets) {
		return
	}
	for i, podSet := range f.job.PodSets {
		if podSet.Gang.Grouped {
			request[i].MinCount = f.wl.Spec.PodSets[i].MinCount
		}
	}
}

// fits reports whether admitting wl is the same as admitting job, which asks for request.
func fits(job *jobkind.Job, request kueue.WorkloadSpec, wl *kueue.Workload) bool {
	same := workloadsync.Fits(request, wl, jobkind.SameToAdmission)
	if !same && job.CoveredBy(wl, request) {
		return true
	}
	if !same || job.Suspended || !workload.HasQuota(wl) {
		return same
	}
	// The request of a job that was started smaller is still its full size, whatever it has grown to since.
	for i, podSet := range wl.Spec.PodSets {
		if podSet.MinCount != nil && min(job.PodSets[i].Count, job.PodSets[i].Remaining) > workloadsync.AdmittedCount(wl, podSet) {
			return false
		}
	}
	return true
}

package jobs

import (
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// start lets the stopped job run under the admission of its Workload.
func (f *facts) start() plan {
	job, wl := f.job, f.wl
	cannotStart := func(why string) plan { return f.fail(workload.ReasonFailedToStart, "The job cannot start: "+why) }
	if wl.Status.ClusterName == "" && job.Delegated() {
		return cannotStart(job.Kind.ManagedByPath.Field() +
			" names MultiKueue, but the queue has no such admission check. Give it a queue that has one, then delete Workload " + wl.Name)
	}
	flavors, ifMissing := f.FlavorsOf(f.ref(), wl)
	if ifMissing != nil {
		return ifMissing
	}
	injections := make([]jobkind.Injection, len(wl.Spec.PodSets))
	for i, podSet := range wl.Spec.PodSets {
		var err error
		if job.Elastic() {
			// A pod set that starts empty has taken no quota, so it gets its flavor with its first pods. Two clusters could not agree on that.
			anyFlavor := workloadsync.AdmittedCount(wl, podSet) == 0 && job.PodSets[i].Elastic != nil && job.Prebuilt() == "" && wl.Status.ClusterName == ""
			injections[i], _, err = workloadsync.SplitForElastic(podSet, wl, flavors, anyFlavor)
		} else {
			injections[i], err = workloadsync.InjectionFor(podSet, wl, flavors)
		}
		if err != nil {
			return cannotStart(err.Error())
		}
	}
	ops, final, err := job.Start(injections)
	if err != nil {
		return cannotStart(err.Error())
	}
	if !final {
		return plan{startJob{ops: ops}}
	}
	message := "Admitted by ClusterQueue " + wl.Status.Admission.ClusterQueue
	if wl.Status.ClusterName != "" {
		message += ", and sent to worker " + wl.Status.ClusterName
	}
	started := write.Normal(f.ref(), "Started", message)
	return plan{stripChildren{injections}, startJob{ops, []write.Effect{workloadsync.Mended(f.ref()), started}}}
}

// stop makes the next write towards a stopped job. The first of these writes has an event that says why.
func (f *facts) stop(why string) plan {
	part, ops := f.job.NextStop()
	if len(ops) == 0 {
		return plan{timeStop{}, workloadsync.Wait{For: "the job to say that its pods have ended"}}
	}
	patch := stopJob{part: part, ops: ops}
	if !f.job.Suspended {
		patch.effects = []write.Effect{write.Normal(f.ref(), "Stopped", why)}
	}
	return plan{timeStop{}, patch}
}

// stopUnadmitted stops a job whose Workload, of that name, is not cached or not admitted.
func (f *facts) stopUnadmitted(name string) plan {
	stop := f.stop("It has no admitted Workload")
	if f.job.Suspended {
		return stop
	}
	// The cache of jobs may show a start before that of Workloads shows the admission.
	return plan{f.confirmWorkload(name, f.wl), stop}
}

func (f *facts) confirmWorkload(name string, cached *kueue.Workload) workloadsync.ConfirmWorkload {
	return workloadsync.ConfirmWorkload{Name: cache.NewObjectName(f.job.Namespace, name), Cached: cached}
}

// confirmStopped returns the checks that must pass before the quota of wl is freed: the job is stored as stopped, and no
// pod is left. The last look is repeated, because the cache may have caught up with a pod during the other checks.
func confirmStopped(wl *kueue.Workload, why string) plan {
	return plan{stopAbandonedPods{wl: wl, why: why}, confirmJob{}, confirmPodCache{wl}, confirmNoLivePods{wl}}
}

// release gives back the quota of the stopped job. See Planner.Released for keepOut.
func (f *facts) release(keepOut bool, message string) plan {
	if workload.LeavingWorker(f.wl) {
		return workloadsync.AwaitWorker()
	}
	want := f.Released(f.wl, keepOut, message)
	if !keepOut {
		setReclaimable(f.job, want, f.Now)
	}
	return plan{confirmStopped(f.wl, message), workloadsync.WriteStatus{Read: f.wl, Want: want}}
}

// keepOutOfQueue keeps the Workload, under which no pods run, from having or getting quota.
func (f *facts) keepOutOfQueue(why string) plan {
	switch {
	case f.wl.DeletionTimestamp != nil:
		return f.discard(f.wl)
	case workload.HasQuota(f.wl):
		return f.release(true, why)
	default:
		return plan{workloadsync.WriteStatus{Read: f.wl, Want: f.QueuedUnless(f.wl, why)}}
	}
}

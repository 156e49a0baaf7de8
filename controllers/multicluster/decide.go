package multicluster

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// pollInterval is the wait for a change of which no event can tell us: to a worker's rights and policies, to its
	// objects that lack our origin label, and to the manager's gated pods, which this controller does not cache.
	pollInterval = 5 * time.Second
	// longPause keeps a worker that admits a Workload, but then does not run its job, from being chosen again and again.
	longPause = 30 * time.Second
	// finishEventLag is how long the event that a copy has finished may lag behind the cache that shows it to be gone.
	finishEventLag = time.Second
)

// action is work for a worker's loop that needs calls to the worker.
type action int

const (
	noAction       action = iota
	offer                 // Keep a copy of the Workload on a nominated worker.
	run                   // Send the job to the worker that it was dispatched to, and follow it there.
	withdraw              // Take the job off that worker, and then end the dispatch.
	clean                 // Remove what a worker has of a job that is not dispatched to it.
	createCopy            // Create the copy of the Workload.
	updateCopy            // Pass on the Workload's priority, and the lower counts of a slice.
	openGate              // Let the worker preempt for its copy.
	deactivateCopy        // Have the worker stop the job.
	sendJob               // Create the objects of the job that the worker lacks, and then pass on edits and status.
	followJob             // Check that the job is still there, and then pass on edits and status.
)

// dutyOf returns what a worker has to do for the Workload: offer, run, withdraw, clean or nothing.
func (f facts) dutyOf(worker string) action {
	switch wl := f.wl; {
	case workload.Worker(wl) == worker && f.assigned():
		return run
	case wl.Status.ClusterName == worker && workload.HasQuota(wl) && wl.DeletionTimestamp == nil:
		// It is about to be evicted, or to be taken over from Kueue.
		return noAction
	case workload.Worker(wl) == worker:
		return withdraw
	case f.needsWorker() && slices.Contains(wl.Status.NominatedClusterNames, worker) && slices.Contains(f.clusters, worker):
		return offer
	default:
		return clean
	}
}

// nextOffer keeps a copy of the Workload, and no job of an earlier attempt, on a nominated worker. Such a job would adopt the copy.
func (f facts) nextOffer(w workerFacts, hasJob bool) step {
	switch {
	case hasJob || w.copied != nil && !isCurrent(w.copied, f.wl, w.name):
		return step{action: clean}
	case w.copied == nil && w.obstacle != nil && f.now.Before(w.obstacle.until):
		return step{deadline: w.obstacle.until}
	case w.copied == nil:
		return step{action: createCopy}
	case differs(w.copied, f.wl):
		return step{action: clean, obstacle: &obstacle{"its copy of the Workload was changed", f.now.Add(pollInterval)}}
	case workload.Is(w.copied, workload.Finished) || !workload.Active(w.copied):
		return step{action: clean, obstacle: &obstacle{"it has deactivated or finished its copy of the Workload", f.now.Add(longPause)}}
	case gateClosed(w.copied) && f.mayPreempt(w.name):
		return step{action: openGate}
	default:
		return step{action: updateCopy}
	}
}

// assignment has what a worker's loop knows about a Workload that is assigned to that worker.
type assignment struct {
	facts
	workerFacts
	// missingSince is when a sync first found the copy to be gone.
	missingSince time.Time
	job          job
	// originals are the job's objects on the manager.
	originals []object
	// jobRead means that the originals could be read and, if the copy has finished, have been given their last status.
	jobRead bool
}

func (a assignment) retry(eventType, what string) step {
	return a.answer(kueue.CheckRetry, eventType, "Worker "+a.name+" "+what)
}

// nextForCopy passes on to the manager what has become of the copy. While that may run, the action is updateCopy, and nextForJob follows.
func (a assignment) nextForCopy() step {
	switch {
	case a.copied == nil && a.now.Before(a.missingSince.Add(finishEventLag)):
		return step{deadline: a.missingSince.Add(finishEventLag)}
	case !isCurrent(a.copied, a.wl, a.name):
		return a.retry(corev1.EventTypeNormal, "no longer has the Workload")
	case a.kindErr != nil && !errors.Is(a.kindErr, remote.ErrPending):
		return a.retry(corev1.EventTypeWarning, "cannot run the job: "+a.kindErr.Error())
	case a.beingReplaced():
		return step{}
	case workload.Replaced(a.copied):
		return a.retry(corev1.EventTypeNormal, "has given the job a growth that it no longer has here")
	case workload.Is(a.copied, workload.Finished):
		return a.finish()
	case !a.jobRead:
		// The job runs on, for example while its JobKind is being mended.
		return step{}
	case a.copied.DeletionTimestamp != nil && !workload.Is(a.copied, workload.Evicted):
		// If its job was deleted, the worker will finish the copy first.
		return step{}
	case !workload.MayRun(a.copied):
		return a.retry(corev1.EventTypeNormal, "has evicted the Workload: "+workload.WhyLeaving(a.copied))
	case differs(a.copied, a.wl):
		return a.retry(corev1.EventTypeNormal, "has a copy of the Workload that differs from it")
	default:
		return step{action: updateCopy}
	}
}

// finish passes on how the copy has ended. It waits for the job's last status only as long as for a lost worker.
func (a assignment) finish() (next step) {
	end := workload.Condition(a.copied, workload.Finished)
	if deadline := a.deadline(end.LastTransitionTime, a.lostTimeout); !a.jobRead && a.now.Before(deadline) {
		return step{deadline: deadline}
	}
	switch {
	case end.Reason == workload.ReasonOutOfSync:
		next = a.retry(corev1.EventTypeWarning, "finds that the job does not match its Workload: "+end.Message)
		next.obstacle = &obstacle{end.Message, a.now.Add(longPause)}
	case end.Reason != workload.ReasonSucceeded && a.job.isPods() && workload.Is(a.copied, workload.Evicted):
		// A worker evicts pods by deleting them.
		next = a.retry(corev1.EventTypeNormal, "has evicted the Workload: "+workload.WhyLeaving(a.copied))
	default:
		next.want = workload.EditStatus(a.wl)
		workload.Finish(next.want, end.Reason, end.Message, a.now)
	}
	if !a.jobRead {
		next.warning = "The job has ended on worker " + a.name + ", but its last status cannot be passed on"
	}
	return next
}

// nextForJob decides whether the manager's job is fit to be sent, or to go on running on the worker.
func (a assignment) nextForJob() step {
	if len(a.originals) == 0 {
		// The job has been deleted, and its controller will end the Workload.
		return step{}
	}
	if field := a.job.kind.ManagedByPath.Field(); field != "" && a.job.kind.ManagedBy(a.originals[0].Object) != workload.MultiKueue {
		return a.retry(corev1.EventTypeWarning, "has to give up the job, whose "+field+" has changed")
	}
	unsent := a.unsent()
	if a.job.kind.Suspend != nil {
		switch here := a.job.kind.Read(a.originals[0]); {
		case here.Outcome != "":
			return step{}
		case unsent && !a.grows() && (!here.Suspended || here.Started()):
			// The job must first be suspended here, so that it arrives without what a start on the manager has added.
			return step{}
		case !unsent && here.Suspended && here.Active:
			return a.retry(corev1.EventTypeNormal, "has to give up the job, which was stopped on the manager")
		}
	}
	// A group of pods may gain members at any time.
	if unsent || a.job.group {
		return step{action: sendJob}
	}
	return step{action: followJob}
}

// compare returns the originals that the worker lacks, those that cannot be sent because their copy would keep its
// admission gate for ever, and the copies whose original has gone.
func (a assignment) compare(copies map[string]object) (missing, gated []object, surplus map[string]object) {
	surplus = maps.Clone(copies)
	fast := a.job.group && slices.ContainsFunc(a.originals, func(pod object) bool { return pod.GetAnnotations()[gatedpods.FastAnnotation] == "true" })
	for _, original := range a.originals {
		switch copied := copies[original.GetName()]; {
		case original.GetDeletionTimestamp() != nil:
		case copied != nil && isCopyOf(copied, original, a.job):
			delete(surplus, original.GetName())
		case copied == nil && fast && len(workload.Gates(original.GetAnnotations())) > 0:
			gated = append(gated, original)
		case copied == nil && (!a.job.isPods() || gatedpods.ReadPod(original).Waiting()):
			missing = append(missing, original)
		}
	}
	return missing, gated, surplus
}

// afterRefusal has another worker tried for a job that has not been sent. A group that runs already stays where it is.
func (a assignment) afterRefusal(cause string) (next step) {
	if a.unsent() {
		next = a.retry(corev1.EventTypeWarning, "does not take the job: "+cause)
	}
	next.obstacle = &obstacle{cause, a.now.Add(longPause)}
	return next
}

// confirm turns the check Ready once the job has been sent, and admits the Workload in the same write if nothing else is awaited.
// The worker has admitted its copy, so it has placed the pods, or does not place by topology at all. Its assignment names nodes
// that mean nothing here, and is not copied.
func (a assignment) confirm() (next step) {
	switch {
	case a.checkState() == kueue.CheckPending:
		next = a.answer(kueue.CheckReady, corev1.EventTypeNormal, "The job was sent to worker "+a.name)
		// A job that is started on the manager gets an event then, which names its worker.
		next.turnsReady, next.routine = true, a.job.kind.Suspend != nil
	case workload.Is(a.wl, workload.Admitted):
		return step{}
	default:
		next.want = workload.EditStatus(a.wl)
	}
	for i := range next.want.Status.Admission.PodSetAssignments {
		if delayed := &next.want.Status.Admission.PodSetAssignments[i].DelayedTopologyRequest; *delayed == kueue.DelayedTopologyPending {
			*delayed = kueue.DelayedTopologyReady
		}
	}
	if next.turnsReady {
		workload.AdmitIfReady(next.want, a.now)
	}
	return next
}

// nextWithdrawal decides how a job is taken off its worker, from live reads of the copy and of the job's objects there.
// It waits twice, each time as long as for a lost worker: for the worker to stop an evicted job in the usual way, and
// then for the deleted objects to go. Unless the action is deactivateCopy, they are to be deleted with that policy.
// hasJob also counts a LeaderWorkerSet that is not among toDelete, because other groups still need it.
func (f facts) nextWithdrawal(copied *kueue.Workload, hasJob bool, toDelete map[string]object) (next step, policy metav1.DeletionPropagation) {
	if hasJob && copied != nil && workload.HasQuota(copied) && workload.Is(f.wl, workload.Evicted) && workload.HasQuota(f.wl) {
		if deadline := workload.Condition(f.wl, workload.Evicted).LastTransitionTime.Add(f.lostTimeout); f.now.Before(deadline) {
			return step{action: deactivateCopy, deadline: deadline}, ""
		}
	}
	if workload.Is(f.wl, workload.Finished) {
		return f.undispatch(), metav1.DeletePropagationBackground
	}
	// A job that is deleted in the foreground exists until its last pod has gone, and its end brings an event.
	for _, job := range toDelete {
		if deleted := job.GetDeletionTimestamp(); deleted == nil {
			next.deadline = later(next.deadline, f.now.Add(f.lostTimeout))
		} else if deadline := deleted.Add(f.lostTimeout); f.now.Before(deadline) {
			next.deadline = later(next.deadline, deadline)
		}
	}
	if next.deadline.IsZero() {
		next = f.undispatch()
	}
	return next, metav1.DeletePropagationForeground
}

package multicluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// round is how long the incremental dispatcher waits before it nominates more workers.
	round = 5 * time.Minute
	// unlistedTimeout replaces a longer LostTimeout for a worker that has been taken out of the MultiKueueConfig.
	// It only leaves time to connect after a restart.
	unlistedTimeout = 15 * time.Second
)

// search has what the manager's loop knows about a Workload that needs a worker.
type search struct {
	facts
	job job
	// jobKnown and delegated are the results of Controller.inspect.
	jobKnown, delegated bool
	// workers are the candidates, in order. With pinned, a sibling of the Workload has narrowed them to its own.
	workers    []workerFacts
	pinned     bool
	dispatcher Dispatcher
	stepSize   int
}

// next rejects a job that can never be sent, dispatches it if a nominee has admitted its copy, or else nominates workers.
func (s search) next() step {
	reject := func(message string) step { return s.answer(kueue.CheckRejected, corev1.EventTypeWarning, message) }
	switch {
	case !s.jobKnown:
		return step{}
	case s.job.gvk.Empty():
		return reject("The Workload has no job to send to a worker")
	case s.job.kind == nil:
		return reject(fmt.Sprintf("A %s cannot be sent to a worker: it needs a JobKind with managedBy, or an entry in multiKueue.externalFrameworks", s.job.gvk.Kind))
	case !s.delegated:
		return reject(fmt.Sprintf("The job would run here too, because %s is not %s. Create it again with that value, which is the default once its queue exists",
			s.job.kind.ManagedByPath.Field(), workload.MultiKueue))
	}
	if winner := s.firstToAdmit(); winner != "" {
		want := workload.EditStatus(s.wl)
		workload.Dispatch(want, winner, s.now)
		s.setCheck(want, kueue.CheckPending, "Worker "+winner+" has admitted the Workload, and is being sent the job")
		return step{want: want}
	}
	preemptor, due := s.nextToPreempt()
	if preemptor == "" {
		return s.nominate()
	}
	if s.now.Before(due) {
		next := s.nominate()
		if next.deadline.IsZero() || due.Before(next.deadline) {
			next.deadline = due
		}
		return next
	}
	// The check's message, which the same write stores, must already show the permission.
	s.wl = workload.EditStatus(s.wl)
	workload.AllowPreemption(s.wl, preemptor, s.now)
	next := s.nominate()
	next.want, next.eventType, next.eventMessage = cmp.Or(next.want, s.wl), corev1.EventTypeNormal, "Worker "+preemptor+" may preempt for the job"
	return next
}

func (s search) isNominated(w workerFacts) bool {
	return slices.Contains(s.wl.Status.NominatedClusterNames, w.name)
}

// hasGoodCopy reports whether w is a nominee that could be given the job once it has admitted its copy.
func (s search) hasGoodCopy(w workerFacts) bool {
	return s.isNominated(w) && w.kindErr == nil && isCurrent(w.copied, s.wl, w.name) && !w.copyOutdated && !differs(w.copied, s.wl)
}

// firstToAdmit returns the nominee that was the first to admit its copy, or "".
func (s search) firstToAdmit() (winner string) {
	var earliest time.Time
	for _, w := range s.workers {
		if !s.hasGoodCopy(w) || !workload.MayRun(w.copied) {
			continue
		}
		if at := workload.Condition(w.copied, workload.Admitted).LastTransitionTime.Time; winner == "" || at.Before(earliest) {
			winner, earliest = w.name, at
		}
	}
	return winner
}

// nominate lists the workers that are to be offered the Workload, and says in the check what hinders each of them.
func (s search) nominate() step {
	if s.dispatcher == External && !s.pinned {
		// A write now would only conflict with those of the controller that nominates.
		return step{}
	}
	due, nextRound := s.rounds()
	var nominees, described []string
	allKnown := true
	for i, w := range s.workers {
		// A nominee of which nothing is known for the moment, as after a restart, stays one.
		nominated := w.kindErr == nil || s.isNominated(w) && !w.failed && errors.Is(w.kindErr, remote.ErrPending)
		if s.dispatcher == Incremental {
			nominated = i < due || s.isNominated(w)
		}
		if !nominated {
			continue
		}
		cause, known := s.whyNotAdmitted(w)
		if cause != "" {
			cause = " (" + cause + ")"
		}
		nominees, described, allKnown = append(nominees, w.name), append(described, w.name+cause), allKnown && known
	}
	next := step{want: workload.EditStatus(s.wl)}
	next.want.Status.NominatedClusterNames = nominees
	if s.dispatcher == Incremental && len(nominees) < len(s.workers) {
		next.deadline = nextRound
	}
	switch {
	case len(nominees) == 0:
		s.setCheck(next.want, kueue.CheckPending, "Waiting for a worker: none in the MultiKueueConfig is connected and serves "+s.job.gvk.Kind)
	case allKnown || !slices.Equal(nominees, s.wl.Status.NominatedClusterNames):
		// Otherwise the stored message stays, so that a restart writes nothing.
		s.setCheck(next.want, kueue.CheckPending, "Waiting for a nominated worker to admit the Workload: "+strings.Join(described, "; "))
	}
	return next
}

// rounds returns how many workers the incremental dispatcher nominates by now, and when it adds more. It counts
// from stored times, so that a restart neither repeats nor skips a round.
func (s search) rounds() (due int, next time.Time) {
	began := workload.Condition(s.wl, workload.QuotaReserved).LastTransitionTime.Time
	for _, check := range s.wl.Status.AdmissionChecks {
		began = later(began, check.LastTransitionTime.Time)
	}
	waited := max(s.now.Sub(began), 0)
	return s.stepSize * (1 + int(waited/round)), s.now.Add(round - waited%round)
}

// whyNotAdmitted returns what somebody must mend before a nominee can admit the Workload, or where it stands with preemption, and whether
// that is known yet. A wait for quota there is left out, because it would cost a write here for each worker.
func (s search) whyNotAdmitted(w workerFacts) (cause string, known bool) {
	switch {
	case w.loopBegan.IsZero():
		return "not connected", w.failed
	case isCurrent(w.copied, s.wl, w.name) && !differs(w.copied, s.wl):
		if reserved := workload.Condition(w.copied, workload.QuotaReserved); reserved != nil && workload.CoarseReason(reserved.Reason) == workload.ReasonInadmissible {
			return reserved.Message, true
		}
		if s.orchestrated && s.mayPreempt(w.name) {
			return "may preempt", true
		}
		if gateClosed(w.copied) && workload.Is(w.copied, workload.BlockedOnPreemptionGates) && !s.mayPreempt(w.name) {
			return fmt.Sprintf("could preempt, but workers take turns of %.0f minutes", preemptionTurn.Minutes()), true
		}
		return "", true
	case w.obstacle != nil:
		return w.obstacle.cause, true
	default:
		return "", false
	}
}

// takeOver marks a Workload that Kueue has dispatched, which sets only status.clusterName.
func (f facts) takeOver() step {
	want := workload.EditStatus(f.wl)
	workload.Dispatch(want, f.wl.Status.ClusterName, f.now)
	return step{want: want}
}

// supervise does for a dispatched Workload what the loop of its worker cannot. It takes the job away from a worker that
// is no longer listed, and stops waiting for one that is lost, does not take the job, or does not give it back.
func (f facts) supervise(w workerFacts) step {
	timeout := f.lostTimeout
	if f.clusters != nil && !slices.Contains(f.clusters, w.name) {
		if f.assigned() {
			return f.answer(kueue.CheckRetry, corev1.EventTypeNormal, "Worker "+w.name+" is no longer in the MultiKueueConfig")
		}
		timeout = min(timeout, unlistedTimeout)
	}
	switch {
	case !w.connected:
		return f.giveUpAt(w.disconnectedSince.Add(timeout), fmt.Sprintf("Worker %s has been unreachable for %s. The job is stopped there when it is back", w.name, timeout))
	case w.loopBegan.IsZero():
		// Its loop is about to begin, or the connection is about to be reported as lost. Either brings an event.
		return step{}
	case f.assigned() && f.unsent():
		return f.limitSending(w)
	default:
		return f.limitWithdrawal(w)
	}
}

// limitSending frees the quota of a job that a connected worker neither takes nor refuses, as when a webhook is down there.
func (f facts) limitSending(w workerFacts) step {
	if deadline := w.deadline(workload.Condition(f.wl, workload.Dispatched).LastTransitionTime, f.lostTimeout); f.now.Before(deadline) {
		return step{deadline: deadline}
	}
	cause := fmt.Sprintf("has not taken the job within %s", f.lostTimeout)
	next := f.answer(kueue.CheckRetry, corev1.EventTypeWarning, "Worker "+w.name+" "+cause)
	next.obstacle = &obstacle{"it " + cause, f.now.Add(longPause)}
	return next
}

// limitWithdrawal stops waiting for a connected worker once both waits of nextWithdrawal should have been over.
func (f facts) limitWithdrawal(w workerFacts) step {
	began, timeout := f.wl.DeletionTimestamp, 2*f.lostTimeout
	if workload.Is(f.wl, workload.Evicted) {
		began = &workload.Condition(f.wl, workload.Evicted).LastTransitionTime
	}
	if began == nil {
		return step{}
	}
	return f.giveUpAt(w.deadline(*began, timeout),
		fmt.Sprintf("Worker %s has not given the job back within %s. It may still run there, and is removed when the worker allows", w.name, timeout))
}

// giveUpAt waits for a deadline, and then ends the dispatch although the worker may still have the job.
func (f facts) giveUpAt(deadline time.Time, message string) step {
	if f.now.Before(deadline) {
		return step{deadline: deadline}
	}
	next := f.undispatch()
	next.eventType, next.eventMessage = corev1.EventTypeWarning, message
	if f.assigned() {
		f.setCheck(next.want, kueue.CheckRetry, message)
	}
	return next
}

package multicluster

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// facts are what every decision knows about a Workload of the manager. Their methods are pure.
type facts struct {
	wl *kueue.Workload
	// chain is empty unless wl is a slice.
	chain workload.Chain
	// check names the Workload's MultiKueue admission check, if it has one.
	check string
	// clusters are the workers of that check's MultiKueueConfig, in order. They are nil if that is not known.
	clusters    []string
	lostTimeout time.Duration
	// orchestrated is Options.OrchestratePreemption.
	orchestrated bool
	now          time.Time
}

// workerFacts are what a decision knows about one worker, with regard to one Workload.
type workerFacts struct {
	name string
	// loopBegan is when the loop of the present connection began. It is zero while there is no such loop.
	loopBegan time.Time
	// copied is the worker's cached copy of the Workload, or nil. With copyOutdated, we have changed or deleted it since.
	copied       *kueue.Workload
	copyOutdated bool
	// obstacle is the last one that was found for the Workload on this connection, or nil.
	obstacle *obstacle
	// kindErr is why the job's kind is not usable there. It is remote.ErrPending while that is not known.
	kindErr error

	// Only the manager's loop gathers these. While a worker is neither connected nor failed, it is being tried.
	connected, failed bool
	disconnectedSince time.Time
}

// obstacle is why a Workload is not offered to a worker for now.
type obstacle struct {
	cause string
	// until is when to try again. It is zero if an event will tell.
	until time.Time
}

// step is the result of a decision. The zero step does nothing.
type step struct {
	// want, unless it is nil, is the Workload whose status is to be stored on the manager. The event follows that write.
	want                    *kueue.Workload
	eventType, eventMessage string
	// routine means that the event is emitted only if all are asked for.
	routine bool
	// turnsReady means that the write turns the check Ready, which is counted.
	turnsReady bool
	// warning is a failure that the job's author is told of without a write.
	warning  string
	obstacle *obstacle
	// deadline, unless it is zero, is when to sync again although nothing has changed.
	deadline time.Time
	// action is further work for a worker's loop.
	action action
}

// checkIn returns the state of the MultiKueue check in wl, which is f.wl or a copy of it, or nil.
func (f facts) checkIn(wl *kueue.Workload) *kueue.AdmissionCheckState {
	if i := slices.IndexFunc(wl.Status.AdmissionChecks, func(state kueue.AdmissionCheckState) bool { return state.Name == f.check }); i >= 0 {
		return &wl.Status.AdmissionChecks[i]
	}
	return nil
}

// checkState counts a check that has been removed from the queue as Ready.
func (f facts) checkState() kueue.CheckState {
	if check := f.checkIn(f.wl); check != nil {
		return check.State
	}
	return kueue.CheckReady
}

// needsWorker reports whether a worker is all that the Workload lacks. One that was admitted before its queue got the check runs here.
func (f facts) needsWorker() bool {
	wl := f.wl
	return f.checkState() == kueue.CheckPending && workload.HasQuota(wl) && !workload.Leaving(wl) && !workload.Is(wl, workload.Admitted) &&
		wl.Status.ClusterName == "" && workload.Worker(wl) == "" &&
		!slices.ContainsFunc(wl.Status.AdmissionChecks, func(other kueue.AdmissionCheckState) bool {
			return other.Name != f.check && other.State != kueue.CheckReady
		})
}

// assigned reports whether the Workload has a worker, and nothing has begun to take it away from there.
func (f facts) assigned() bool {
	state := f.checkState()
	return f.wl.Status.ClusterName != "" && workload.HasQuota(f.wl) && !workload.Leaving(f.wl) && (state == kueue.CheckPending || state == kueue.CheckReady)
}

// unsent reports whether the worker of an assigned Workload has yet to get the job. A Pending check alone does not
// prove that, because the queue may have gained the check after the Workload was admitted.
func (f facts) unsent() bool {
	return f.checkState() == kueue.CheckPending && !workload.Is(f.wl, workload.Admitted)
}

// setCheck sets the check in want, a copy of the Workload. If there is no check to ask for a retry, it evicts instead.
func (f facts) setCheck(want *kueue.Workload, state kueue.CheckState, message string) {
	switch check := f.checkIn(want); {
	case check != nil:
		workload.SetCheckState(check, state, message, f.now)
	case state == kueue.CheckRetry:
		workload.Evict(want, workload.ReasonAdmissionCheck, "", message, f.now)
	}
}

// answer returns the step that sets the check and repeats its message in an event.
func (f facts) answer(state kueue.CheckState, eventType, message string) step {
	s := step{want: workload.EditStatus(f.wl), eventType: eventType, eventMessage: message}
	f.setCheck(s.want, state, message)
	return s
}

// undispatch returns the step that ends the dispatch, after which another worker may get the job.
func (f facts) undispatch() step {
	s := step{want: workload.EditStatus(f.wl)}
	workload.Undispatch(s.want)
	return s
}

// deadline returns when to stop waiting for something that began then on this worker. Time without the present
// connection does not count, and the worker's loop gets 10 s more, so that it has its try however short the timeout is.
func (w workerFacts) deadline(began metav1.Time, timeout time.Duration) time.Time {
	return later(began.Time, w.loopBegan).Add(timeout + 10*time.Second)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

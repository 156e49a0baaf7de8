package workload

import (
	"slices"
	"strings"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	// BlockedOnPreemptionGates is the condition of a Workload that would preempt now if its gates were open.
	BlockedOnPreemptionGates = "BlockedOnPreemptionGates"
	reasonPreemptionGated    = "PreemptionGated"

	// PreemptionAllowed is the condition, on a manager, whose message lists the workers that may preempt for the job, in
	// the order in which they were allowed to. Its time is that of the last one. It is a stored format.
	PreemptionAllowed = "sluice.dev/PreemptionAllowed"
)

func gateState(wl *kueue.Workload, name kueue.GateName) *kueue.PreemptionGateState {
	if i := slices.IndexFunc(wl.Status.PreemptionGates, func(state kueue.PreemptionGateState) bool { return state.Name == name }); i >= 0 {
		return &wl.Status.PreemptionGates[i]
	}
	return nil
}

// ClosedPreemptionGates returns the gates that keep wl from preempting. One that has no position yet is closed.
func ClosedPreemptionGates(wl *kueue.Workload) (closed []kueue.GateName) {
	for _, gate := range wl.Spec.PreemptionGates {
		if state := gateState(wl, gate.Name); state == nil || state.Position != kueue.GateOpen {
			closed = append(closed, gate.Name)
		}
	}
	return closed
}

// SetPreemptionGate stores the position of a gate.
func SetPreemptionGate(wl *kueue.Workload, name kueue.GateName, position kueue.GatePosition, now time.Time) {
	want := kueue.PreemptionGateState{Name: name, Position: position, LastTransitionTime: storedTime(now)}
	if state := gateState(wl, name); state == nil {
		wl.Status.PreemptionGates = append(wl.Status.PreemptionGates, want)
	} else if state.Position != position {
		*state = want
	}
}

// closePreemptionGates is for an evicted Workload, which needs new permission to preempt for its next run.
func closePreemptionGates(wl *kueue.Workload, now time.Time) {
	for _, state := range wl.Status.PreemptionGates {
		SetPreemptionGate(wl, state.Name, kueue.GateClosed, now)
	}
}

// SetBlockedOnGates says whether only its gates keep wl from preempting, which is what their controller waits for before
// it opens one. A Workload that was never blocked gets no condition.
func SetBlockedOnGates(wl *kueue.Workload, blocked bool, now time.Time) {
	if !blocked {
		unblock(wl, ReasonPending, now)
		return
	}
	for _, name := range ClosedPreemptionGates(wl) {
		SetPreemptionGate(wl, name, kueue.GateClosed, now)
	}
	SetCondition(wl, BlockedOnPreemptionGates, true, reasonPreemptionGated, "The Workload would preempt others if its preemption gates were open", now)
}

func unblock(wl *kueue.Workload, reason string, now time.Time) {
	if Condition(wl, BlockedOnPreemptionGates) != nil {
		SetCondition(wl, BlockedOnPreemptionGates, false, reason, "The Workload does not wait for a preemption gate", now)
	}
}

// PreemptingWorkers returns the workers that may preempt for the job of wl, and when the last of them was allowed to.
func PreemptingWorkers(wl *kueue.Workload) (workers []string, last time.Time) {
	if !Is(wl, PreemptionAllowed) {
		return nil, time.Time{}
	}
	allowed := Condition(wl, PreemptionAllowed)
	return strings.Split(allowed.Message, ","), allowed.LastTransitionTime.Time
}

// AllowPreemption adds a worker to those that may preempt for the job of wl.
func AllowPreemption(wl *kueue.Workload, worker string, now time.Time) {
	workers, _ := PreemptingWorkers(wl)
	// A condition that stays True would keep its time.
	removeCondition(wl, PreemptionAllowed)
	SetCondition(wl, PreemptionAllowed, true, "WorkersChosen", strings.Join(append(workers, worker), ","), now)
}

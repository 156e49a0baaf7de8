package multicluster

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/workload"
)

func gated(wl *kueue.Workload) {
	wl.Spec.PreemptionGates = []kueue.PreemptionGate{{Name: preemptionGate}}
}

func blockedAfter(d time.Duration) change {
	return func(wl *kueue.Workload) {
		gated(wl)
		workload.SetBlockedOnGates(wl, true, t0.Add(d))
	}
}

func allowed(worker string) change {
	return func(wl *kueue.Workload) { workload.AllowPreemption(wl, worker, t0) }
}

func TestWorkersTakeTurnsToPreempt(t *testing.T) {
	const (
		waiting = "Pending: Waiting for a nominated worker to admit the Workload: "
		waits   = " (could preempt, but workers take turns of 5 minutes)"
		may     = " (may preempt)"
	)
	var (
		both  = nominated("a", "b")
		a, b  = withCopy(t, "a", blockedAfter(0)), withCopy(t, "b", blockedAfter(0))
		tried = workerFacts{name: "a", kindErr: remote.ErrPending}
		lost  = workerFacts{name: "a", kindErr: remote.ErrPending, failed: true}
	)
	for name, test := range map[string]struct {
		facts      facts
		a, b       workerFacts
		dispatcher Dispatcher
		want       string
	}{
		"nobody is blocked": {factsAt(0, both), withCopy(t, "a", gated), withCopy(t, "b", gated), AllAtOnce, "nominate [a b] | " + waiting + "a; b"},
		"the one that was blocked first": {factsAt(time.Minute, both), withCopy(t, "a", blockedAfter(time.Second)), b, AllAtOnce,
			"nominate [a b] | allow [b] at 1m0s | " + waiting + "a" + waits + "; b" + may + " | Normal event"},
		"on a tie the first in the list": {factsAt(0, both), a, b, AllAtOnce, "nominate [a b] | allow [a] at 0s | " + waiting + "a" + may + "; b" + waits + " | Normal event"},
		"during a turn": {factsAt(time.Minute, both, allowed("a")), a, b, AllAtOnce,
			"nominate [a b] | allow [a] at 0s | " + waiting + "a" + may + "; b" + waits + " | wake at 5m0s"},
		"after a turn": {factsAt(preemptionTurn, both, allowed("a")), a, b, AllAtOnce,
			"nominate [a b] | allow [a b] at 5m0s | " + waiting + "a" + may + "; b" + may + " | Normal event"},
		"a new leader has yet to reach the first": {factsAt(time.Minute, both, allowed("a")), tried, b, AllAtOnce, "nominate [a b] | allow [a] at 0s | wake at 5m0s"},
		"the first is lost":                       {factsAt(time.Minute, both, allowed("a")), lost, b, AllAtOnce, "nominate [b] | allow [a b] at 1m0s | " + waiting + "b" + may + " | Normal event"},
		"another controller nominates":            {factsAt(0, nominated("b")), a, b, External, "nominate [b] | allow [b] at 0s | Normal event"},
		"a worker that has room needs no turn": {factsAt(0, both, allowed("a")), a, withCopy(t, "b", gated, admitted), AllAtOnce,
			"dispatch to b | Pending: Worker b has admitted the Workload, and is being sent the job"},
	} {
		t.Run(name, func(t *testing.T) {
			test.facts.orchestrated = true
			s := search{facts: test.facts, job: batchJob(t), jobKnown: true, delegated: true, workers: []workerFacts{test.a, test.b}, dispatcher: test.dispatcher}
			wantStep(t, s.facts, s.next, test.want)
		})
	}
}

func TestAGateIsOpenedOnlyOnceThatIsStored(t *testing.T) {
	opened := func(wl *kueue.Workload) { workload.SetPreemptionGate(wl, preemptionGate, kueue.GateOpen, t0) }
	requeued := func(wl *kueue.Workload) { workload.Reserve(wl, &kueue.Admission{}, []string{"dispatch"}, t0) }
	for name, test := range map[string]struct {
		facts        facts
		orchestrated bool
		worker       workerFacts
		want         string
	}{
		"another worker's turn":       {factsAt(0, allowed("b")), true, withCopy(t, "a", blockedAfter(0)), "update copy"},
		"its turn":                    {factsAt(0, allowed("a")), true, withCopy(t, "a", blockedAfter(0)), "open gate"},
		"open already":                {factsAt(0, allowed("a")), true, withCopy(t, "a", gated, opened), "update copy"},
		"a turn of an earlier try":    {factsAt(0, allowed("a"), requeued), true, withCopy(t, "a", blockedAfter(0)), "update copy"},
		"orchestration is turned off": {factsAt(0), false, withCopy(t, "a", gated), "open gate"},
	} {
		t.Run(name, func(t *testing.T) {
			test.facts.orchestrated = test.orchestrated
			wantStep(t, test.facts, func() step { return test.facts.nextOffer(test.worker, false) }, test.want)
		})
	}
}

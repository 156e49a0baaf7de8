package multicluster

import (
	"errors"
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/workload"
)

func TestWorkersAreNominatedAndChosen(t *testing.T) {
	const waiting = "Pending: Waiting for a nominated worker to admit the Workload: "
	var (
		a, b         = connected("a"), connected("b")
		both         = nominated("a", "b")
		tried        = workerFacts{name: "b", kindErr: remote.ErrPending}
		lost         = workerFacts{name: "b", kindErr: remote.ErrPending, failed: true}
		admittedByA  = withCopy(t, "a", admitted)
		laterByA     = withCopy(t, "a", reserved, with(workload.Admitted, "Admitted", time.Second))
		inadmissible = func(wl *kueue.Workload) {
			workload.SetCondition(wl, workload.QuotaReserved, false, workload.ReasonInadmissible, "no such queue", t0)
		}
		chosen = func(name string) string {
			return "dispatch to " + name + " | Pending: Worker " + name + " has admitted the Workload, and is being sent the job"
		}
		incremental = func(s *search) { s.dispatcher, s.stepSize = Incremental, 1 }
	)
	for name, test := range map[string]struct {
		facts facts
		a, b  workerFacts
		edit  func(*search)
		want  string
	}{
		"all at once":                        {factsAt(0), a, b, nil, "nominate [a b] | " + waiting + "a; b"},
		"a worker that is being tried":       {factsAt(0), a, tried, nil, "nominate [a] | " + waiting + "a"},
		"a nominee that is being tried":      {factsAt(0, both), withCopy(t, "a"), tried, nil, "nominate [a b]"},
		"a nominee that is lost":             {factsAt(0, both), withCopy(t, "a"), lost, nil, "nominate [a] | " + waiting + "a"},
		"the first to admit":                 {factsAt(0, both), laterByA, withCopy(t, "b", admitted), nil, chosen("b")},
		"on a tie the first in the list":     {factsAt(0, both), admittedByA, withCopy(t, "b", admitted), nil, chosen("a")},
		"admitted by one that is no nominee": {factsAt(0, nominated("b")), admittedByA, b, nil, "nominate [a b] | " + waiting + "a; b"},
		"admitted in another queue":          {factsAt(0, both), withCopy(t, "a", admitted, otherQueue), b, nil, "nominate [a b]"},
		"admitted and evicted":               {factsAt(0, both), withCopy(t, "a", admitted, evicted), b, nil, "nominate [a b]"},
		"admitted, but we have deleted it":   {factsAt(0, both), admittedByA, b, func(s *search) { s.workers[0].copyOutdated = true }, "nominate [a b]"},
		"causes on the workers": {factsAt(0, both), withCopy(t, "a", inadmissible), b, func(s *search) { s.workers[1].obstacle = &obstacle{cause: "name taken"} },
			"nominate [a b] | " + waiting + "a (no such queue); b (name taken)"},
		"no worker serves the kind": {factsAt(0, both), admittedByA, lost, func(s *search) { s.workers[0].kindErr = errors.New("not served") },
			"Pending: Waiting for a worker: none in the MultiKueueConfig is connected and serves Job"},
		"the first round":                  {factsAt(time.Minute), a, b, incremental, "nominate [a] | " + waiting + "a | wake at 5m0s"},
		"the last round":                   {factsAt(round), a, lost, incremental, "nominate [a b] | " + waiting + "a; b (not connected)"},
		"another controller nominates":     {factsAt(0), a, b, func(s *search) { s.dispatcher = External }, ""},
		"and one of its nominees admits":   {factsAt(0, both), admittedByA, b, func(s *search) { s.dispatcher = External }, chosen("a")},
		"but not for a sibling's worker":   {factsAt(0), a, b, func(s *search) { s.dispatcher, s.pinned, s.workers = External, true, s.workers[1:] }, "nominate [b] | " + waiting + "b"},
		"a job that has yet to be cached":  {factsAt(0, both), admittedByA, b, func(s *search) { s.jobKnown = false }, ""},
		"a Workload that is without a job": {factsAt(0), a, b, func(s *search) { s.job = job{} }, "Rejected: The Workload has no job to send to a worker | Warning event"},
		"a kind that cannot be sent": {factsAt(0), a, b, func(s *search) { s.job.kind = nil },
			"Rejected: A Job cannot be sent to a worker: it needs a JobKind with managedBy, or an entry in multiKueue.externalFrameworks | Warning event"},
		"a job that would run here too": {factsAt(0), a, b, func(s *search) { s.delegated = false },
			"Rejected: The job would run here too, because spec.managedBy is not kueue.x-k8s.io/multikueue. Create it again with that value, which is the default once its queue exists | Warning event"},
	} {
		t.Run(name, func(t *testing.T) {
			s := search{facts: test.facts, job: batchJob(t), jobKnown: true, delegated: true, workers: []workerFacts{test.a, test.b}, dispatcher: AllAtOnce}
			if test.edit != nil {
				test.edit(&s)
			}
			wantStep(t, s.facts, s.next, test.want)
		})
	}
}

func TestAWorkerIsGivenUpOnlyAtItsDeadline(t *testing.T) {
	const unreachable = "Worker a has been unreachable for 1m0s. The job is stopped there when it is back"
	var (
		a           = connected("a")
		lost        = workerFacts{name: "a", disconnectedSince: t0}
		reconnected = workerFacts{name: "a", connected: true, loopBegan: t0.Add(time.Minute)}
		unlisted    = func(f facts) facts { f.clusters = []string{"b"}; return f }
		unchecked   = func(f facts) facts { f.check, f.clusters = "", nil; return f }
	)
	for name, test := range map[string]struct {
		facts  facts
		worker workerFacts
		want   string
	}{
		"running":                   {factsAt(time.Hour, running), a, ""},
		"its loop has yet to begin": {factsAt(time.Hour, dispatched), workerFacts{name: "a", connected: true}, ""},
		"lost for a while":          {factsAt(time.Second, running), lost, "wake at 1m0s"},
		"lost for too long":         {factsAt(time.Minute, running), lost, "dispatch to nobody | Retry: " + unreachable + " | Warning event"},
		"lost, with no check left":  {unchecked(factsAt(time.Minute, running)), lost, "dispatch to nobody | Evicted AdmissionCheck | Warning event"},
		"lost after an eviction":    {factsAt(time.Minute, running, evicted), lost, "dispatch to nobody | Warning event"},
		"no longer listed":          {unlisted(factsAt(0, running)), a, "Retry: Worker a is no longer in the MultiKueueConfig | Normal event"},
		"neither listed nor there":  {unlisted(factsAt(0, running, evicted)), lost, "wake at 15s"},
		"being sent":                {factsAt(time.Minute, dispatched), a, "wake at 1m10s"},
		"sent on a new connection":  {factsAt(2*time.Minute, dispatched), reconnected, "wake at 2m10s"},
		"never taken":               {factsAt(70*time.Second, dispatched), a, "avoid until 1m40s | Retry: Worker a has not taken the job within 1m0s | Warning event"},
		"being withdrawn":           {factsAt(time.Minute, running, evicted), a, "wake at 2m10s"},
		"being deleted":             {factsAt(time.Minute, running, deleted), a, "wake at 2m10s"},
		"never given back":          {factsAt(130*time.Second, running, evicted), a, "dispatch to nobody | Warning event"},
	} {
		t.Run(name, func(t *testing.T) {
			wantStep(t, test.facts, func() step { return test.facts.supervise(test.worker) }, test.want)
		})
	}
}

package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// spender is a random run with budgets. It adds up what is used second by second, apart from the engine.
type spender struct {
	*chaos
	// truth is by LocalQueue.
	truth map[string]map[ledger.SpentKey]float64
	// uncounted means that a run was erased which no stored ledger has. The operator writes the ledger first, but an engine may see that late.
	uncounted bool
}

func cpuOf(wl *kueue.Workload) float64 {
	reserved := reservedBy(wl)
	return reserved[FlavorResource{"f1", "cpu"}] + reserved[FlavorResource{"f2", "cpu"}]
}

func (s *spender) storeLedgers() {
	for _, name := range slices.Sorted(maps.Keys(s.truth)) {
		stored := &sluice.UsageLedger{ObjectMeta: inNamespace(name), CountedUntil: metav1.NewTime(s.now), ClusterQueues: randomQueues}
		var spending []ledger.Spent
		for key, used := range s.truth[name] {
			spending = append(spending, ledger.Spent{SpentKey: key, Used: ledger.Sums{"cpu": used}})
		}
		stored.Spending = must(packed.Encode(spending))
		s.put(stored)
	}
	s.uncounted = false
}

// comeToRest stops each job at once that has to.
func (s *spender) comeToRest() {
	s.resume()
	for again := true; again; {
		s.settle()
		again = false
		for _, wl := range all[*kueue.Workload](s.world) {
			if end, limited := workload.EndsAt(wl); state(wl) == "running" && limited && !end.After(s.now) {
				s.finish(wl.Name)
				again = true
			} else if state(wl) == "leaving" {
				s.release(wl.Name)
				again, s.uncounted = true, true
			}
		}
	}
}

// pass lets time pass, and runs the engine only when it has asked for that or a job ends.
func (s *spender) pass(length time.Duration) {
	for until := s.now.Add(length); s.now.Before(until); {
		s.comeToRest()
		next := slices.MinFunc([]time.Time{until, ledger.PeriodAt(sluice.Month, s.now).End}, time.Time.Compare)
		if wake, due := s.engine.NextWake(); due && wake.Before(next) {
			next = wake
		}
		running := slices.DeleteFunc(all[*kueue.Workload](s.world), func(wl *kueue.Workload) bool { return state(wl) != "running" })
		for _, wl := range running {
			if end, limited := workload.EndsAt(wl); limited && end.Before(next) {
				next = end
			}
		}
		if !next.After(s.now) {
			s.fail("the engine asks to be woken at %v, and it is %v", next, s.now)
		}
		for _, wl := range running {
			if s.truth[wl.Spec.QueueName] == nil {
				s.truth[wl.Spec.QueueName] = map[ledger.SpentKey]float64{}
			}
			for _, kind := range ledger.Periods {
				key := ledger.SpentKey{ClusterQueue: wl.Status.Admission.ClusterQueue, User: workload.User(wl), Period: ledger.PeriodAt(kind, s.now).Name}
				s.truth[wl.Spec.QueueName][key] += cpuOf(wl) * next.Sub(s.now).Seconds()
			}
		}
		s.checkBudgets(next.Add(-time.Second))
		s.now = next
	}
	s.comeToRest()
}

// spent returns the hours of each consumer of a budget in the period of a moment.
func (s *spender) spent(queue string, budget sluice.Budget, moment time.Time) map[string]float64 {
	hours := map[string]float64{}
	for local, sums := range s.truth {
		for key, used := range sums {
			consumer := map[sluice.BudgetScope]string{sluice.PerLocalQueue: testNamespace + "/" + local, sluice.PerUser: key.User}[budget.Per]
			if key.ClusterQueue == queue && key.Period == ledger.PeriodAt(budget.Period, moment).Name && (consumer != "" || budget.Per == sluice.PerClusterQueue) {
				hours[consumer] += used / 1000 / 3600
			}
		}
	}
	return hours
}

func (s *spender) checkBudgets(moment time.Time) {
	for _, queue := range randomQueues {
		for _, budget := range s.policyOf(queue).Budgets {
			for consumer, hours := range s.spent(queue, budget, moment) {
				if hours > budget.Hours+1e-9 {
					s.fail("%q has used %v hours of %+v in %s", consumer, hours, budget, queue)
				}
			}
		}
	}
}

func (s *spender) checkBalances() {
	for _, queue := range randomQueues {
		for _, balance := range s.engine.View().Balances(queue, s.now) {
			if want := s.spent(queue, balance.Budget, s.now)[balance.Name]; math.Abs(balance.Spent-want) > 1e-9 {
				s.fail("the engine has %+v in %s, but %v hours are spent", balance, queue, want)
			}
		}
	}
}

// TestNoBudgetIsEverPassed crosses the end of a month, a quarter or a year, with crashes and with ledgers that lag.
func TestNoBudgetIsEverPassed(t *testing.T) {
	t.Parallel()
	stopped, blocked := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		s := &spender{chaos: newChaos(t, Config{}), truth: map[string]map[ledger.SpentKey]float64{}}
		s.now = time.Date(2027, pick(t, time.January, time.March, time.December)+1, 1, 0, -30, 0, 0, time.UTC)
		s.put(newLocalQueue("q4", "q1"))
		for _, queue := range randomQueues[:2] {
			spec := sluice.QueuePolicySpec{Backfill: oneIn(t, 3), DefaultRunTime: minutes(pick(t, 0, 0, 5))}
			for _, per := range pick(t, []sluice.BudgetScope{sluice.PerUser}, []sluice.BudgetScope{sluice.PerLocalQueue}, []sluice.BudgetScope{sluice.PerUser, sluice.PerClusterQueue}) {
				spec.Budgets = append(spec.Budgets, sluice.Budget{Per: per, Resource: "cpu", Hours: pick(t, 0.2, 0.5, 1), Period: pick(t, ledger.Periods...)})
			}
			s.put(&sluice.QueuePolicy{ObjectMeta: named(queue), Spec: spec})
		}
		submit := func(t *rapid.T) {
			s.submitted++
			wl := newWorkload(fmt.Sprint("w", s.submitted), pick(t, "q1", "q2", "q4"), pick[int32](t, 0, 1), newPodSet("set0", pick[int32](t, 1, 2, 3), pick(t, "cpu=1", "cpu=500m"), nil))
			wl.Spec.MaximumExecutionTimeSeconds = pick(t, nil, new(int32(120)), new(int32(600)))
			s.putAsSomebody(wl)
			s.decide()
		}
		erase := func(change func(name string)) func(*rapid.T) {
			return s.on(func(_ *rapid.T, name string) {
				// A new leader catches up with the ledgers before it decides.
				if !s.engine.leading {
					s.storeLedgers()
				}
				change(name)
				s.uncounted = true
			}, "running")
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": submit, "submit another": submit, "land": s.inFlight(s.land), "refuse": s.inFlight(s.refuse),
			"wait":       func(t *rapid.T) { s.pass(minutes(pick(t, 1, 4, 15)).Duration); s.checkBalances() },
			"checkpoint": func(*rapid.T) { s.storeLedgers() },
			"finish":     s.on(func(_ *rapid.T, name string) { s.finish(name) }, "running"),
			"delete":     erase(func(name string) { s.remove(s.workload(name)) }),
			"reclaim": erase(func(name string) {
				s.edit(name, func(wl *kueue.Workload) { wl.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "set0", Count: 1}} })
			}),
			"crash": func(t *rapid.T) {
				if s.uncounted {
					s.storeLedgers()
				}
				s.restart(rapid.Permutation(s.keys()).Draw(t, "order"))
			},
			"check": func(*rapid.T) {
				s.comeToRest()
				if !s.uncounted {
					s.checkRebuild(s.keys())
				}
			},
		})
		for _, wl := range all[*kueue.Workload](s.world) {
			stopped += int(workload.Evictions(wl, workload.ReasonBudgetSpent, ""))
			if cause.Read(workload.Condition(wl, workload.QuotaReserved)).Is(cause.Budget) {
				blocked++
			}
		}
	})
	if stopped == 0 || blocked == 0 {
		t.Errorf("budgets stopped %d Workloads and blocked %d", stopped, blocked)
	}
}

func TestABudgetCountsWhatAnEarlierReleaseOrADeletedNamespaceHasSpent(t *testing.T) {
	w := newWorld(t, Config{})
	w.put(&kueue.ResourceFlavor{ObjectMeta: named("f")})
	w.put(newClusterQueue("q", "", "f:cpu=1"))
	w.put(newLocalQueue("q", "q"))
	w.put(&sluice.QueuePolicy{ObjectMeta: named("q"), Spec: sluice.QueuePolicySpec{Budgets: []sluice.Budget{{Per: sluice.PerClusterQueue, Resource: "cpu", Hours: 9, Period: sluice.Quarter}}}})
	wantSpent := func(want float64) {
		t.Helper()
		if got := w.engine.View().Balances("q", w.now)[0].Spent; got != want {
			t.Errorf("%v hours are spent, want %v", got, want)
		}
	}
	anHour := corev1.ResourceList{"cpu": resource.MustParse("3600")}
	w.put(&sluice.UsageLedger{ObjectMeta: inNamespace("q"), Entries: []sluice.UsageEntry{
		{Month: "2001-06", Flavor: "f", ResourceSeconds: anHour}, {Month: "2001-07", Flavor: "f", ResourceSeconds: anHour}, {Month: "2001-09", Flavor: "g", ResourceSeconds: anHour},
	}})
	wantSpent(2)

	spending := must(packed.Encode([]ledger.Spent{{SpentKey: ledger.SpentKey{ClusterQueue: "q", Period: "2001-Q3"}, Used: ledger.Sums{"cpu": 3600e3}}}))
	leaving := &sluice.UsageLedger{ObjectMeta: metav1.ObjectMeta{Namespace: "gone", Name: "main"}, ClusterQueues: []string{"q"}, Spending: spending}
	w.put(leaving)
	wantSpent(3)
	w.put(&sluice.UsageLedger{ObjectMeta: inNamespace("kept"), ClusterQueues: []string{"q"}, Spending: spending, KeptFor: &sluice.KeptLedger{Namespace: "gone", Name: "main", UID: leaving.UID}})
	wantSpent(3)
	w.remove(leaving)
	wantSpent(3)

	// The engine sees a job go later than its ledger has. Only that much stays once the ledger has gone too.
	w.put(newWorkload("a", "q", 0, newPodSet("main", 1, "cpu=1", nil)))
	w.settle()
	w.now = w.now.Add(2 * time.Hour)
	own := &sluice.UsageLedger{ObjectMeta: inNamespace("q"), CountedUntil: metav1.NewTime(w.now.Add(-time.Hour))}
	w.remove(w.workload("a"))
	w.settle()
	w.put(own)
	w.remove(own)
	wantSpent(2)
}

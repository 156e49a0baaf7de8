package engine

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// judge holds each decision of a pass against the model, in the order in which they were made.
func (w *world) judge(decisions []*Decision) {
	w.t.Helper()
	m := w.model()
	var victims []*Decision
	for i, d := range decisions {
		if !w.current(d) {
			w.fail("decision %d about %s is based on an old version", d.Action, d.Workload.Name)
		}
		want := d.Apply(w.now)
		if d.Action == Admit || d.Action == Regrow {
			w.judgeCharge(m, d, want)
		}
		w.judgeRules(m, d, want)
		if d.Action == Admit || d.Action == Place {
			w.judgeSites(m, d, want)
		}
		m.workloads[want.Name] = want
		if d.Preemption != nil {
			victims = append(victims, d)
		}
		// One preemptor's evictions come together, with at most the holds that it takes in between.
		last := i+1 == len(decisions)
		if len(victims) > 0 && (last || decisions[i+1].Action != DropEarmark && !samePreemptor(victims[0], decisions[i+1])) {
			w.judgeVictims(m, victims)
			victims = nil
		}
	}
}

func samePreemptor(a, b *Decision) bool {
	return b.Preemption != nil && a.Preemption.For == b.Preemption.For
}

func (w *world) judgeCharge(m *model, d *Decision, want *kueue.Workload) {
	w.t.Helper()
	queue, need := want.Status.Admission.ClusterQueue, m.addedBy(want)
	if d.Action == Regrow {
		for fr, amount := range reservedBy(d.Workload) {
			need[fr] -= amount
		}
	} else if cq := m.queueOf(want); cq == nil || cq.Name != queue {
		w.fail("%s was admitted to %s, which may not admit it", want.Name, queue)
	}
	if m.root(queue) == "" {
		return // Below a cycle the model has no tree to ask.
	}
	if now, _ := m.usage(); !m.fits(queue, need, now) {
		w.fail("charging %v for %s takes %s past a limit; usage is %v", need, want.Name, queue, now)
	}
}

func (m *model) borrowsNow(queue string, resources load) bool {
	now, _ := m.usage()
	return m.borrows(queue, resources, nil, now)
}

// judgeVictims checks that the policy allows each victim, and that none could have stayed.
func (w *world) judgeVictims(m *model, victims []*Decision) {
	w.t.Helper()
	preemptor := victims[0].Preemption.For
	if len(all[*kueue.Topology](w)) > 0 {
		w.judgeVictimsOnNodes(m, victims)
		return
	}
	if workload.EarmarkOf(preemptor) == nil {
		w.fail("%s preempts before its hold is stored", preemptor.Name)
	}
	cq, need := m.queueOf(preemptor), m.earmarkedFor(preemptor)
	reclaims := slices.ContainsFunc(victims, func(d *Decision) bool { return d.Preemption.Reason == workload.ReasonReclamation })
	for _, d := range victims {
		victim, queue := d.Workload, d.Workload.Status.Admission.ClusterQueue
		if !mayEvict(cq, w.boosted(preemptor), w.boosted(victim)) || !m.active(queue) || m.root(queue) != m.root(cq.Name) {
			w.fail("%s may not preempt %s", preemptor.Name, victim.Name)
		}
		// The state before this pass counts too, since the model has no pods that a shrunk job is still charged for.
		if queue != cq.Name && len(w.namesIn("earmarked")) == 1 && len(w.flights) == 0 && !w.model().borrowsNow(queue, need) && !m.borrowsNow(queue, need) {
			w.fail("%s preempts %s, whose queue does not borrow", preemptor.Name, victim.Name)
		}
		_, later := m.usage()
		later.add(cq.Name, need, -1)
		later.add(queue, m.leastSpared(d), 1)
		// Its own queue's Workloads may also have to go for the preemptor not to borrow, or not to borrow more.
		limitsBorrowing := queue == cq.Name && m.borrows(queue, need, need, later) && (reclaims || m.borrows(queue, need, need, nil))
		// The model cannot see the holds that are void, or about to be taken, for the engine.
		if m.fits(cq.Name, need, later) && !limitsBorrowing && len(w.namesIn("earmarked")) == 1 && !goesWithItsJob(d, victims) {
			w.fail("%s did not need to preempt %s", preemptor.Name, victim.Name)
		}
		w.judgeSurplus(m, d, victims, need)
		w.judged++
	}
}

// boosted returns wl with the priority that it has under the world's configuration.
func (w *world) boosted(wl *kueue.Workload) *kueue.Workload {
	if boost, err := strconv.ParseInt(wl.Annotations[workload.BoostAnnotation], 10, 32); err == nil && w.config.PriorityBoost {
		wl = wl.DeepCopy()
		wl.Spec.Priority = new(workload.Priority(wl) + int32(boost))
	}
	return wl
}

func mayEvict(cq *kueue.ClusterQueue, preemptor, victim *kueue.Workload) bool {
	policies := ptr.Deref(cq.Spec.Preemption, kueue.ClusterQueuePreemption{})
	policy := policies.ReclaimWithinCohort
	if victim.Status.Admission.ClusterQueue == cq.Name {
		policy = policies.WithinClusterQueue
	}
	lower := workload.Priority(victim) < workload.Priority(preemptor)
	newer := workload.Priority(victim) == workload.Priority(preemptor) && queuedAt(preemptor).Before(queuedAt(victim))
	return policy == kueue.PreemptAny || policy == kueue.PreemptLowerPriority && lower || policy == kueue.PreemptLowerOrNewerEqualPriority && (lower || newer)
}

// checkAtRest holds for an engine that has nothing left to decide and nothing in flight.
func (w *world) checkAtRest() {
	w.t.Helper()
	m := w.model()
	w.checkStoredCauses()
	now, _ := m.usage()
	view := w.engine.View()
	for name := range m.queues {
		report, _ := view.ClusterQueue(name)
		for _, u := range report.Usage {
			if got := units(u.Reserved.Quantity(u.Resource)); got != now[name][u.FlavorResource] {
				w.fail("%s reports %v of %v, but its reservations sum to %v", name, got, u.FlavorResource, now[name][u.FlavorResource])
			}
		}
	}
	for _, name := range slices.Concat(w.namesIn("waiting"), w.namesIn("earmarked")) {
		if reserved := workload.Condition(m.workloads[name], workload.QuotaReserved); reserved == nil || reserved.Message == "Stopped" {
			w.fail("%s does not say why it waits", name)
		}
	}
	for _, name := range w.namesIn("earmarked") {
		wl := m.workloads[name]
		queue, need := workload.EarmarkOf(wl).ClusterQueue, m.earmarkedFor(wl)
		_, later := m.usage()
		later.add(queue, need, -1)
		if need == nil || !m.fits(queue, need, later) {
			w.fail("%s keeps the hold %s, which will never be an admission; usage will be %v", name, compact(workload.EarmarkOf(wl)), later)
		}
		if m.fits(queue, need, now) && !w.config.BlockAdmission {
			w.fail("%s still waits for victims although it fits", name)
		}
	}
}

// checkNothingFits finds a waiting Workload that fits, at once or by a preemption to which it plainly has the right.
func (w *world) checkNothingFits() {
	w.t.Helper()
	m := w.model()
	// While victims stop, a Workload may rightly wait for them instead of evicting more.
	settled := len(w.namesIn("leaving")) == 0 && !w.guarded()
	for _, cq := range m.queues {
		now, later := m.usage()
		m.addBlocks(now, cq)
		for _, wl := range m.contenders(cq, false) {
			for _, c := range m.leastChoices(wl, cq) {
				fitsLater := m.fits(cq.Name, c.need, later)
				if fitsLater && m.fits(cq.Name, c.need, now) {
					w.fail("%s waits although it fits %s in flavors %v", wl.Name, cq.Name, c.flavors)
				}
				if settled && !fitsLater && m.couldPreempt(wl, cq, c.need) {
					w.fail("%s waits although it could preempt for flavors %v of %s", wl.Name, c.flavors, cq.Name)
				}
			}
		}
	}
}

// couldPreempt is true for a request within the queue's own quota that fits once its lesser Workloads are
// gone, and for one that the queue has room for if it may reclaim from anybody and all borrowers can be reached.
func (m *model) couldPreempt(wl *kueue.Workload, cq *kueue.ClusterQueue, need load) bool {
	if m.borrows(cq.Name, need, need, nil) {
		return false
	}
	_, later := m.usage()
	reachable := true
	for queue := range m.queues {
		reachable = reachable && (m.active(queue) || m.root(queue) != m.root(cq.Name))
	}
	if cq.Spec.Preemption.ReclaimWithinCohort == kueue.PreemptAny && reachable && !m.borrows(cq.Name, need, need, later) {
		return true
	}
	if p := m.predecessor(wl); p != nil && workload.Is(p, workload.Shrunk) {
		return false
	}
	for _, victim := range m.workloads {
		if state(victim) == "running" && victim.Status.Admission.ClusterQueue == cq.Name && mayEvict(cq, wl, victim) && workload.RunName(victim) != workload.RunName(wl) {
			later.add(cq.Name, m.addedBy(victim), -1)
		}
	}
	return m.fits(cq.Name, need, later)
}

// contenders returns the waiting Workloads that cq may admit next. The model does not follow the order by
// usage, so for such a StrictFIFO queue it returns all or none of them, as unsure says.
func (m *model) contenders(cq *kueue.ClusterQueue, unsure bool) []*kueue.Workload {
	var queued []*kueue.Workload
	for _, wl := range m.workloads {
		if s := state(wl); (s == "waiting" || s == "earmarked") && m.queueOf(wl) == cq && (cq.Spec.QueueingStrategy != kueue.StrictFIFO || m.predecessor(wl) == nil || s == "earmarked") {
			queued = append(queued, wl)
		}
	}
	switch {
	case cq.Spec.QueueingStrategy != kueue.StrictFIFO || len(queued) == 0:
	case unsure && m.mayPassOver(cq):
	case cq.Spec.AdmissionScope == nil:
		queued = []*kueue.Workload{slices.MinFunc(queued, func(a, b *kueue.Workload) int {
			return cmp.Or(cmp.Compare(workload.Priority(b), workload.Priority(a)), queuedAt(a).Compare(queuedAt(b)), cmp.Compare(a.UID, b.UID))
		})}
	case !unsure:
		return nil
	}
	return slices.DeleteFunc(queued, func(wl *kueue.Workload) bool { return state(wl) == "earmarked" })
}

// mayPassOver reports whether a limit of a queue's policy may bar or block its first Workload, which makes a later one its head.
func (m *model) mayPassOver(cq *kueue.ClusterQueue) bool {
	policy := m.policies[cq.Name]
	return policy != nil && (policy.Spec.MaxRunTime != nil || policy.Spec.PerLocalQueue != nil || policy.Spec.PerUser != nil || len(policy.Spec.Budgets) > 0)
}

// addBlocks charges the most that the heads of the other StrictFIFO queues could keep from one queue.
func (m *model) addBlocks(now loads, except *kueue.ClusterQueue) {
	for _, cq := range m.queues {
		if cq == except || cq.Spec.QueueingStrategy != kueue.StrictFIFO {
			continue
		}
		for _, wl := range m.contenders(cq, true) {
			var counts []int32
			for _, podSet := range wl.Spec.PodSets {
				counts = append(counts, podSet.Count)
			}
			for _, c := range m.choices(wl, cq, counts) {
				now.add(cq.Name, c.need, 1)
			}
		}
	}
}

// guarded reports whether the engine remembers a cycle of preemptions, which it refuses to go round again.
func (w *world) guarded() bool {
	for preemptor, victims := range w.engine.preemptions.history {
		for victim := range victims.Set {
			if w.engine.preemptions.history.wouldRepeatCycle(preemptor, victim) {
				return true
			}
		}
	}
	return false
}

// checkRebuild replaces an engine at rest by a new one, which must report the same and have nothing to do.
func (w *world) checkRebuild(keys []string) {
	w.t.Helper()
	before, guarded := w.reports(), w.guarded()
	w.restart(keys)
	if diff := gocmp.Diff(before, w.reports()); diff != "" {
		w.fail("a rebuild reports differently (-before +after):\n%s", diff)
	}
	if w.decide() && !guarded {
		w.fail("a rebuild makes decision %d about %s", w.flights[0].Action, w.flights[0].Workload.Name)
	}
	if len(w.flights) == 0 {
		if changed := w.explain(); len(changed) > 0 {
			w.fail("a rebuild changes the cause of %v", changed)
		}
	}
}

func (w *world) reports() map[string]any {
	view, reports := w.engine.View(), map[string]any{}
	for _, name := range view.ClusterQueues() {
		report, _ := view.ClusterQueue(name)
		reports["queue "+name] = []any{report.Activity, report.Tally, report.Cohorts, report.WithQuota, report.WeightedShare}
	}
	for _, lq := range all[*kueue.LocalQueue](w) {
		report, _ := view.LocalQueue(types.NamespacedName{Namespace: lq.Namespace, Name: lq.Name})
		reports["local "+lq.Name] = []any{report.Activity, report.Tally}
	}
	for _, name := range view.Cohorts() {
		report, _ := view.Cohort(name)
		reports["cohort "+name] = []any{nonZero(report.Quota), nonZero(report.Reserved), report.WeightedShare}
	}
	return reports
}

func nonZero[K, V comparable](amounts map[K]V) map[K]V {
	maps.DeleteFunc(amounts, func(_ K, amount V) bool { return amount == *new(V) })
	return amounts
}

package engine

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// The pods that an elastic job has above its minimum are its surplus. A search for victims sees such a job as parts: one for each
// step of its surplus, and a core for the rest. It takes all steps before any core or other job, and in the end the parts that it
// has taken of one job become one victim. That is evicted if the core is among them, and otherwise only shrunk.

// mostSteps bounds the parts of one pod set. A larger surplus is taken in larger steps.
const mostSteps = 256

// surpluses has the parts of the jobs that searches have looked at, and what preemptors have marked of them.
type surpluses struct {
	partitions map[*entry]*partition
	// parts says what each entry that stands for a part is.
	parts map[*entry]*part
	// marked has the pods that preemptors have chosen as victims, and will take once their earmarks are stored.
	marked map[*entry]workload.Counts
}

func newSurpluses() surpluses {
	return surpluses{partitions: map[*entry]*partition{}, parts: map[*entry]*part{}, marked: map[*entry]workload.Counts{}}
}

// partition is the parts of one running slice. It lasts until that is next updated.
type partition struct {
	whole *entry
	// steps are in the order in which they are taken.
	steps []*part
	core  *part
	// kept has the pods that each pod set is left with in the what-if view of the nodes, and slots says where those are.
	kept  workload.Counts
	slots map[string][]int32
}

// part is a copy of the whole's entry with a share of its charges, so that a search can treat it like any Workload.
type part struct {
	entry
	of *partition
	// podSet and pods are empty for the core.
	podSet string
	pods   int32
	// needs are the parts that must be taken with this one, since a job loses its pods from the highest index down.
	// neededBy is the part that has this one among those.
	needs    []*part
	neededBy *part
	// offNodes means that the what-if view of the nodes has it gone.
	offNodes bool
}

// first reports whether v is taken before any whole job, because no job loses its run by that.
func (v *entry) first() bool { return v.surplus || v.grows }

func (x *surpluses) forget(w *entry) {
	if s := x.partitions[w]; s != nil {
		delete(x.parts, &s.core.entry)
		for _, step := range s.steps {
			delete(x.parts, &step.entry)
		}
	}
	delete(x.partitions, w)
}

// mark adds pods to those that are marked as victims in w or, with a sign of -1, takes them off.
func (x *surpluses) mark(w *entry, pods workload.Counts, sign int32) {
	if x.marked[w] == nil {
		x.marked[w] = workload.Counts{}
	}
	for podSet, count := range pods {
		x.marked[w][podSet] += sign * count
	}
	maps.DeleteFunc(x.marked[w], func(_ string, count int32) bool { return count == 0 })
	if len(x.marked[w]) == 0 {
		delete(x.marked, w)
	}
}

// limits returns how many pods are left to those pod sets of w that preemptors have shrunk or are about to. It is nil if there are none.
func (x *surpluses) limits(w *entry) workload.Counts {
	if !w.slice || !workload.HasQuota(w.obj) {
		return nil
	}
	limits := workload.CountsIn(w.obj, workload.Shrunk)
	if !w.doing(Shrink) && x.marked[w] == nil {
		return limits
	}
	granted := workload.Granted(w.obj)
	limits = workload.Counts(maps.Collect(maps.All(limits)))
	if w.doing(Shrink) {
		maps.Copy(limits, w.inFlight.Left)
		maps.Copy(granted, w.inFlight.Left)
	}
	for podSet, count := range x.marked[w] {
		limits[podSet] = max(granted[podSet]-count, 0)
	}
	return limits
}

// kept returns how many pods each pod set of w keeps quota for, once the preemptors have taken theirs.
func (x *surpluses) kept(w *entry) workload.Counts {
	kept := workload.Granted(w.obj)
	for podSet, limit := range x.limits(w) {
		kept[podSet] = min(kept[podSet], limit)
	}
	return kept
}

// stayingWithin returns a choice of pods for chargesOfPods: those that are not terminating, as far as the limits allow.
func (g *workloadPods) stayingWithin(limits workload.Counts) func(*podClass) int32 {
	if limits == nil {
		return (*podClass).onlyStaying
	}
	left, counted := maps.Clone(limits), map[*podClass]int32{}
	for _, class := range g.classes {
		counted[class] = class.staying
		if limit, limited := left[class.podSet]; limited {
			counted[class] = max(min(class.staying, limit), 0)
			left[class.podSet] -= counted[class]
		}
	}
	return func(class *podClass) int32 { return counted[class] }
}

// chargesWithin returns what w, which has quota in q, would be charged if some pod sets were left with only so many pods.
func (s *searcher) chargesWithin(w *entry, q *clusterQueue, limits workload.Counts) (cs charges) {
	for _, assigned := range w.obj.Status.Admission.PodSetAssignments {
		admitted, granted := workload.PodCounts(w.obj, assigned)
		if limit, limited := limits[assigned.Name]; limited {
			granted = min(granted, limit)
		}
		cs = cs.withPodSet(w.obj, assigned, admitted, granted)
	}
	if g := s.pods.of(w); g != nil {
		cs = cs.atLeast(s.catalog.chargesOfPods(g, q, w.obj, g.stayingWithin(limits)))
	}
	return cs
}

// lessSurplus marks the part of the charges of w as terminating that is for the pods which preemptors take.
func (e *Engine) lessSurplus(w *entry, q *clusterQueue, cs charges) charges {
	if limits := e.chains.limits(w); limits != nil && w.role == running {
		lasting := e.search.chargesWithin(w, q, limits)
		for i, c := range cs {
			cs[i].terminating = c.amount.Minus(lasting.amountOf(c.key))
		}
	}
	return cs
}

// partitionOf returns nil unless w has a surplus. A job on a worker cluster has none, since its size is agreed between two clusters.
func (s *searcher) partitionOf(w *entry) *partition {
	if !w.slice || w.role != running || w.grows || !workload.MayRun(w.obj) || workload.FromManager(w.obj) || w.obj.Status.ClusterName != "" {
		return nil
	}
	found, known := s.chains.partitions[w]
	if !known {
		found = s.partition(w)
		s.chains.partitions[w] = found
	}
	return found
}

func (s *searcher) partition(w *entry) *partition {
	parts := &partition{whole: w, kept: s.chains.kept(w), slots: map[string][]int32{}}
	limits, rest := workload.Counts(maps.Collect(maps.All(s.chains.limits(w)))), w.charges.lessTerminating()
	newPart := func(cs charges) *part {
		p := &part{entry: *w, of: parts}
		p.charges, s.chains.parts[&p.entry] = cs, p
		return p
	}
	var lastSteps []*part
	elasticity := workload.ElasticityOf(w.obj)
	for _, podSet := range w.obj.Spec.PodSets {
		declared, has := elasticity.PodSets[podSet.Name], parts.kept[podSet.Name]
		least, step := int64(max(ptr.Deref(declared.Min, has), 0)), int64(stepOf(declared, placement.RuleOf(podSet.TopologyRequest)))
		least = (least + step - 1) / step * step
		step *= 1 + max(int64(has)-least-1, 0)/step/mostSteps
		var earlier []*part
		for left := int64(has); left > least; {
			next := least + (left-least-1)/step*step
			limits[podSet.Name] = int32(next)
			freed := rest.beyond(s.chargesWithin(w, w.queue, limits))
			p := newPart(freed)
			p.surplus, p.podSet, p.pods, p.needs = true, podSet.Name, int32(left-next), earlier
			parts.steps, earlier, rest, left = append(parts.steps, p), []*part{p}, rest.beyond(freed), next
		}
		lastSteps = append(lastSteps, earlier...)
	}
	if len(parts.steps) == 0 {
		return nil
	}
	parts.core = newPart(rest)
	parts.core.needs = lastSteps
	for _, p := range append(slices.Clip(parts.steps), parts.core) {
		for _, needed := range p.needs {
			needed.neededBy = p
		}
	}
	return parts
}

// withSurplusFirst returns the candidates of a queue that has slices. Like rest, the result is in reverse order.
func (s *victimSearch) withSurplusFirst(rest []*entry) []*entry {
	var first []*entry
	wholes := make([]*entry, 0, len(rest))
	for _, v := range rest {
		switch parts := s.partitionOf(v); {
		case !v.slice || !s.queue.outranks(s.preemptor, v):
			wholes = append(wholes, v)
		case v.grows:
			first = append(first, v)
		case parts == nil:
			wholes = append(wholes, v)
		default:
			wholes = append(wholes, &parts.core.entry)
			for _, step := range slices.Backward(parts.steps) {
				first = append(first, &step.entry)
			}
		}
	}
	return append(wholes, first...)
}

// wholeOf returns the entry of which v is a part, or else v.
func (x *surpluses) wholeOf(v *entry) *entry {
	if p := x.parts[v]; p != nil {
		return p.of.whole
	}
	return v
}

// takeNeeded takes what has to go before a part can: the steps above it, and a growth of its job, which would otherwise be charged for what the part frees.
func (s *victimSearch) takeNeeded(p *part, reason string) {
	if growth := s.chains.of(p.of.whole).growthOf(p.of.whole); growth != nil && growth.role == running {
		s.take(victim{entry: growth, reason: reason})
	}
	for _, needed := range p.needs {
		s.take(victim{entry: &needed.entry, reason: reason})
	}
}

// neededByTaken reports whether v cannot be put back, because of a part that is still taken.
func (s *victimSearch) neededByTaken(v *entry) bool {
	if p := s.chains.parts[v]; p != nil {
		return p.neededBy != nil && s.took(&p.neededBy.entry)
	}
	if !v.grows || v.role != running {
		return false
	}
	parts := s.chains.partitions[s.chains.of(v).predecessorOf(v)]
	return parts != nil && slices.ContainsFunc(parts.steps, func(step *part) bool { return s.took(&step.entry) })
}

// takeAgain takes a victim that was marked earlier, as the parts that its job has now.
func (s *victimSearch) takeAgain(v victim) {
	parts := s.partitionOf(v.entry)
	switch {
	case parts == nil && v.pods == nil:
		s.take(v)
	case parts == nil:
	case v.pods == nil:
		s.take(victim{entry: &parts.core.entry, reason: v.reason})
	default:
		wanted := maps.Clone(v.pods)
		for _, step := range parts.steps {
			if wanted[step.podSet] > 0 {
				wanted[step.podSet] -= step.pods
				s.take(victim{entry: &step.entry, reason: v.reason})
			}
		}
	}
}

// victims returns what the search has taken, with the parts of each job joined.
func (s *victimSearch) victims() (victims []victim) {
	if len(s.chains.parts) == 0 {
		return s.taken
	}
	at := map[*partition]int{}
	for _, v := range s.taken {
		p := s.chains.parts[v.entry]
		if p == nil {
			victims = append(victims, v)
			continue
		}
		if _, seen := at[p.of]; !seen {
			at[p.of], victims = len(victims), append(victims, victim{entry: p.of.whole, reason: v.reason, pods: workload.Counts{}})
		}
		joined := &victims[at[p.of]]
		if p == p.of.core {
			// It is taken after all steps.
			*joined = victim{entry: p.of.whole, reason: v.reason}
			continue
		}
		joined.pods[p.podSet] += p.pods
		for _, c := range p.charges {
			joined.freed = joined.freed.with(c)
		}
	}
	return victims
}

// shrinking returns the decision that takes the pods of v.
func (v victim) shrinking(p *Preemption) Decision {
	granted, left := workload.Granted(v.obj), workload.Counts{}
	for podSet, count := range v.pods {
		left[podSet] = granted[podSet] - count
	}
	return Decision{Action: Shrink, Preemption: p, Left: left}
}

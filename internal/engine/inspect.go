package engine

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Standing is where one Workload stands, decisions in flight included.
type Standing struct {
	Workload *kueue.Workload
	// ClusterQueue is empty if it has no quota and its LocalQueue does not exist.
	ClusterQueue string
	// Admission is nil unless it has quota.
	Admission *kueue.Admission
	// Position counts from 1 in the order of its ClusterQueue. It is 0 if it is not in that order, or can
	// never start and delays nobody.
	Position int
	// Cause and Requests are what Why returns.
	Cause    *cause.Cause
	Requests []kueue.PodSetRequest
	// Unusable says, by flavor, why its pods cannot run there.
	Unusable map[string]cause.FlavorProblem
	// Charged is what it has of its queue, which is more than its admission if its pods are.
	Charged []Charge
	// Pods are its live pods, in no order, if it is stopping, has finished, or is charged more for them.
	Pods []*live.Pod
	// Predecessor is the UID of the current slice of an elastic job, if Workload is its growth.
	Predecessor types.UID
	// Stray means that Workload is not stored, and only stands for pods that have outlived their admission.
	Stray bool
}

// Why returns the cause of a Workload that waits for quota or nodes, as of the last call to Unexplained, and what it
// requests. Unlike Explain, it does not mind what is stored unless the cause is not the engine's to state.
func (v View) Why(uid types.UID) (*cause.Cause, []kueue.PodSetRequest) {
	if w := v.engine.entries[uid]; w != nil && w.line != nil {
		return v.engine.why(w)
	} else if w != nil {
		return v.engine.whyPostponed(w), nil
	}
	return nil, nil
}

func (e *Engine) why(w *entry) (*cause.Cause, []kueue.PodSetRequest) {
	why := w.cause()
	if why.Is(cause.Behind) {
		why = e.untoldCause(w.line)
	}
	if why == nil {
		why = cause.Read(workload.Condition(w.obj, workload.QuotaReserved))
	}
	why = w.line.plan.withCeilings(w.line.plan.unlessNodesAreTooSmall(why)).WithCures()
	return w.line.plan.withReservations(w.line.plan.withNodeDetails(why.WithPrices(w.line.priceSetBy).WithRemainder())), w.line.totals()
}

// The parts of a queue's standings, in their order.
const (
	partWithQuota = iota
	partInOrder
	partOutside
)

func (w *entry) part() int {
	switch {
	case w.role == running || w.role == stopping:
		return partWithQuota
	case w.role != setAside && w.line.queue != nil && (w.line.queue.spec.strict || !w.line.cause.Warning()):
		return partInOrder
	}
	return partOutside
}

// Standings has every Workload that has not finished or still has pods, by ClusterQueue: those with quota, those in its order, and
// the others. It sorts them all, so it is not for the engine that decides.
func (v View) Standings() []Standing {
	type group struct {
		queue string
		part  int
	}
	groups := map[group][]*entry{}
	entries := slices.Collect(maps.Values(v.engine.entries))
	for g := range v.engine.pods.strays {
		entries = append(entries, g.stray)
	}
	for _, w := range entries {
		if w == nil || w.role == absent {
			continue
		}
		g := group{part: w.part()}
		if w.queue != nil {
			g.queue = w.queue.name
		} else if local := w.line.local.obj; local != nil {
			g.queue = local.Spec.ClusterQueue
		}
		groups[g] = append(groups[g], w)
	}
	standings, unusable := make([]Standing, 0, len(v.engine.entries)), map[*plan]map[string]cause.FlavorProblem{}
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b group) int { return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.part, b.part)) }) {
		order := queueOrder
		if g.part == partInOrder {
			order = v.engine.forest.clusterQueues[g.queue].order
		}
		slices.SortFunc(groups[g], order)
		for i, w := range groups[g] {
			s := Standing{Workload: w.obj, ClusterQueue: g.queue}
			if predecessor := v.engine.chains.of(w).predecessorOf(w); predecessor != nil {
				s.Predecessor = predecessor.obj.UID
			}
			switch {
			case w.doing(Admit):
				s.Admission, s.Requests = w.inFlight.Admission, w.line.totals()
			case g.part == partWithQuota:
				s.Admission, s.Cause = w.obj.Status.Admission, v.engine.whyPostponed(w)
			default:
				s.Cause, s.Requests = v.engine.why(w)
			}
			if g.part == partWithQuota {
				v.describeCharges(w, &s)
			}
			if g.part == partInOrder {
				s.Position = i + 1
			}
			if s.Admission == nil && w.line.plan != nil {
				p := w.line.plan
				if _, known := unusable[p]; !known {
					unusable[p] = p.unusable()
				}
				s.Unusable = unusable[p]
			}
			standings = append(standings, s)
		}
	}
	return standings
}

func (v View) describeCharges(w *entry, s *Standing) {
	s.Charged = w.charges.exported()
	if pods := v.engine.pods.of(w); pods != nil && (w.role == stopping || v.engine.pods.extras.current[w] != nil) {
		s.Pods, s.Stray = pods.pods.UnsortedList(), pods.stray == w
	}
}

// unusable returns the flavors that none of the pod sets can have.
func (p *plan) unusable() (reasons map[string]cause.FlavorProblem) {
	usable := func(flavor string) bool {
		return slices.ContainsFunc(p.choices, func(a flavorChoice) bool {
			return slices.ContainsFunc(a.options, func(o option) bool { return o.flavor.Name == flavor && o.problem == "" })
		})
	}
	for _, choice := range p.choices {
		for _, o := range choice.options {
			if o.problem != "" && !usable(o.flavor.Name) {
				if reasons == nil {
					reasons = map[string]cause.FlavorProblem{}
				}
				reasons[o.flavor.Name] = o.problem
			}
		}
	}
	return reasons
}

// Room is one resource of one flavor at a ClusterQueue or cohort.
type Room struct {
	FlavorResource
	// Quota is its own and what its members lend. Free is what more it could use now, and Ceiling what it could
	// use if nothing else ran, both with borrowing.
	Quota, Used, Borrowed, Free, Ceiling quota.Amount
	// Kept is the part of Quota that a lendingLimit keeps from those outside.
	Kept quota.Amount
	// OnHold means that its flavor admits nothing.
	OnHold bool
}

func (v View) roomOf(key accountKey, a *quota.Account) Room {
	flavor := v.engine.catalog.flavors[key.Value().Flavor]
	return Room{
		FlavorResource: key.Value(), Quota: a.Quota(), Used: a.Used(quota.Reserved), Borrowed: a.Borrowed(quota.Reserved),
		Free: min(a.Free(quota.Reserved), a.Free(quota.Later)), Ceiling: a.Ceiling(), Kept: a.Quota().Minus(a.LendingLimit),
		OnHold: flavor != nil && workload.QueueStopped(workload.StopPolicyOf(flavor)),
	}
}

// QueueRoom has the flavors of a ClusterQueue in the order of its spec, and then those that it has dropped while
// they are in use.
func (v View) QueueRoom(name string) (rooms []Room) {
	if q := v.engine.forest.clusterQueues[name]; q != nil {
		for _, key := range q.reportedAccounts() {
			rooms = append(rooms, v.roomOf(key, q.node.accounts[key]))
		}
	}
	return rooms
}

// CohortRoom has the flavors of a cohort by name.
func (v View) CohortRoom(name string) (rooms []Room) {
	if n := v.engine.forest.cohorts[name]; n != nil {
		for key, account := range n.accounts {
			rooms = append(rooms, v.roomOf(key, account))
		}
	}
	slices.SortFunc(rooms, func(a, b Room) int { return a.compare(b.FlavorResource) })
	return rooms
}

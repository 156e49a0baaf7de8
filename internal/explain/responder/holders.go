package responder

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

// holders returns the rows of the jobs whose end would bring a waiting job nearer to its start. The first to end comes first.
func (r *report) holders(waiting *row) (rows []int) {
	// A job that backfill defers also waits for whatever the job with the slot waits for, which may be deferred in its turn.
	for seen := sets.New[*row](); waiting != nil && !seen.Has(waiting); waiting = r.deferredFor(waiting) {
		seen.Insert(waiting)
		rows = append(rows, r.directHolders(waiting)...)
	}
	slices.SortFunc(rows, func(a, b int) int {
		return cmp.Or(cmp.Compare(r.rows[a].expectedEnd(), r.rows[b].expectedEnd()), cmp.Compare(a, b))
	})
	return slices.Compact(rows)
}

// deferredFor returns the row of the job whose backfill slot keeps another from starting, or nil.
func (r *report) deferredFor(waiting *row) *row {
	if waiting.Cause == nil {
		return nil
	}
	delay, deferred := waiting.Cause.Fact.(cause.WouldDelaySlot)
	if !deferred {
		return nil
	}
	queue := cmp.Or(delay.OtherQueue, waiting.ClusterQueue)
	if at := slices.IndexFunc(r.rows, func(other row) bool { return other.Cause.HasSlot() && other.ClusterQueue == queue }); at >= 0 {
		return &r.rows[at]
	}
	return nil
}

// directHolders returns the rows of the jobs that have the quota, the nodes or the cap that a job waits for.
func (r *report) directHolders(waiting *row) (rows []int) {
	own := r.queues[waiting.ClusterQueue]
	needs := slices.DeleteFunc(r.needs(waiting, own), func(n api.Need) bool { return n.Unusable != "" })
	needs = keepIfAny(needs, func(n api.Need) bool {
		return !slices.ContainsFunc(needs, func(other api.Need) bool { return other.Flavor == n.Flavor && other.Asked.Cmp(other.Allowed) > 0 })
	})
	short := slices.DeleteFunc(slices.Clone(needs), func(n api.Need) bool { return fits(own.rooms, n) })
	shortOf := make([]string, len(short))
	for i, n := range short {
		shortOf[i] = r.highestShortCohort(own, n)
	}
	for _, q := range r.queues {
		var contested []api.Need
		for i, n := range short {
			if q == own || slices.Contains(q.Cohorts, shortOf[i]) && r.competes(q, own, n) {
				contested = append(contested, n)
			}
		}
		// All queues share the nodes of a flavor. Quota that is free may still be kept for an earlier job, which waits for any in the tree.
		if waiting.Cause.Is(cause.Nodes) || len(short) == 0 && capOf(waiting) == nil && (q == own || inSameTree(q, own)) {
			contested = slices.DeleteFunc(slices.Clone(needs), func(n api.Need) bool { return !waiting.Cause.Is(cause.Nodes) && q != own && !r.competes(q, own, n) })
		}
		// A preemptor waits for its victims, even if their queues no longer seem to compete now that the quota is kept for it.
		hasVictims := waiting.Cause.Is(cause.Victims) && (q == own || inSameTree(q, own))
		for at := q.first; at < q.first+q.withQuota; at++ {
			other := &r.rows[at]
			if chargedForAny(other.Charged, contested) || q == own && sharesCap(waiting, other) ||
				hasVictims && workload.Leaving(other.Workload) && chargedForAny(other.Charged, needs) {
				rows = append(rows, at)
			}
		}
	}
	return rows
}

// keepIfAny returns the needs that pass, or all of them if none does.
func keepIfAny(needs []api.Need, passes func(api.Need) bool) []api.Need {
	if !slices.ContainsFunc(needs, passes) {
		return needs
	}
	return slices.DeleteFunc(slices.Clone(needs), func(n api.Need) bool { return !passes(n) })
}

func roomFor(rooms []engine.Room, n api.Need) (found engine.Room) {
	if i := slices.IndexFunc(rooms, func(room engine.Room) bool { return room.Flavor == n.Flavor && room.Resource == n.Resource }); i >= 0 {
		found = rooms[i]
	}
	return found
}

func fits(rooms []engine.Room, n api.Need) bool {
	return quota.AmountOf(n.Resource, n.Asked) <= roomFor(rooms, n).Free
}

// highestShortCohort returns the highest cohort up to which a need does not fit. Above it there is room, so only a borrowingLimit is in the
// way, and the end of a job outside it would not help. It returns "" if the queue's own cohort has room.
func (r *report) highestShortCohort(own *clusterQueue, n api.Need) (highest string) {
	asked, room := quota.AmountOf(n.Resource, n.Asked), roomFor(own.rooms, n)
	for _, name := range own.Cohorts {
		// A cohort need not cover what fits into the quota that its member keeps for itself.
		asked = asked.Minus(room.Kept.Minus(room.Used))
		room = r.cohortRoom(name, n)
		if asked <= room.Free {
			break
		}
		highest = name
	}
	return highest
}

func (r *report) cohortRoom(name string, n api.Need) (found engine.Room) {
	if i := slices.IndexFunc(r.cohorts, func(c cohort) bool { return c.name == name }); i >= 0 {
		found = roomFor(r.cohorts[i].rooms, n)
	}
	return found
}

// usesSharedQuota reports whether another queue's usage reaches a cohort of own. Usage within what a lendingLimit keeps does not, so
// nobody outside gains when it ends.
func (r *report) usesSharedQuota(other, own *clusterQueue, n api.Need) bool {
	room := roomFor(other.rooms, n)
	for _, name := range other.Cohorts {
		if room.Used <= room.Kept {
			return false
		}
		if slices.Contains(own.Cohorts, name) {
			return true
		}
		room = r.cohortRoom(name, n)
	}
	return false
}

// competes reports whether another queue uses quota that own could use, and either borrows it or the waiting job would have to.
func (r *report) competes(other, own *clusterQueue, n api.Need) bool {
	if !r.usesSharedQuota(other, own, n) {
		return false
	}
	room := roomFor(own.rooms, n)
	return roomFor(other.rooms, n).Borrowed > 0 || room.Used.Plus(quota.AmountOf(n.Resource, n.Asked)) > room.Quota && room.Ceiling > room.Quota
}

// inSameTree reports whether two queues have the same root, which is the last of a queue's cohorts.
func inSameTree(a, b *clusterQueue) bool {
	return len(a.Cohorts) > 0 && len(b.Cohorts) > 0 && a.Cohorts[len(a.Cohorts)-1] == b.Cohorts[len(b.Cohorts)-1]
}

// capOf returns the cap of a QueuePolicy that a job waits for, or nil.
func capOf(waiting *row) *cause.CapReached {
	if waiting.Cause != nil {
		if reached, capped := waiting.Cause.Fact.(cause.CapReached); capped {
			return &reached
		}
	}
	return nil
}

// sharesCap reports whether another job of the same ClusterQueue counts against the cap that a job waits for.
func sharesCap(waiting, other *row) bool {
	reached := capOf(waiting)
	switch {
	case reached == nil:
		return false
	case reached.Workloads == 0 && !slices.ContainsFunc(other.Charged, func(c engine.Charge) bool { return c.Resource == reached.Resource }):
		return false
	case reached.User != "":
		return workload.User(other.Workload) == reached.User
	}
	return other.Workload.Namespace == waiting.Workload.Namespace && other.Workload.Spec.QueueName == waiting.Workload.Spec.QueueName
}

func chargedForAny(charged []engine.Charge, needs []api.Need) bool {
	return slices.ContainsFunc(charged, func(charge engine.Charge) bool {
		return slices.ContainsFunc(needs, func(n api.Need) bool { return n.Flavor == charge.Flavor && n.Resource == charge.Resource })
	})
}

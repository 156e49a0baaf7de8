package engine

import (
	"cmp"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// entry is a Workload and where the engine has put it. There may be a million, so it is kept to 128 bytes.
type entry struct {
	obj      *kueue.Workload
	priority int32
	// explainIndex is the entry's position in the list of Workloads whose cause must be checked, plus one. Zero means not listed.
	explainIndex int32
	// queuedAt orders it while it waits, and reservedAt orders it as a victim. Both are Unix seconds.
	queuedAt, reservedAt int64
	// uidPrefix is the start of the UID, which breaks most ties without a look at the object.
	uidPrefix uint64

	// inFlight is the decision that is being stored.
	inFlight *Decision
	// refusal is why the last write failed. While it is set, no decision is made about the entry.
	refusal *string
	// grace is its grace period in seconds, plus one. It is 0 until backfill or a budget has asked, since reading it scans the templates.
	grace int32
	// slice means that it is in a chain. If it grows, it is charged only what it adds to its predecessor. blockedByChain means
	// that another slice keeps it from getting quota. surplus marks a step of a job's surplus, which stands for no Workload.
	slice, grows, blockedByChain, surplus bool

	// line is set while the stored Workload has no quota.
	line *line
	booking
	// earmark is the flavors and counts that are kept for it while its victims stop.
	earmark *assignment

	role         role
	pendingState pendingState
	// markedForEviction means that a preemptor has chosen it as a victim, and will evict it once the earmark is stored.
	markedForEviction bool
	forgotten         bool
	// outgrown means that somebody took back reclaimable pods without asking, and there was no room.
	outgrown bool
	// podsGrew means that its pods have come to request more than it was charged, and that has not been judged yet.
	podsGrew bool
	// podsReturn means that it is stopping, but is counted as if it stayed, because its pods keep coming back.
	podsReturn bool
}

// role is how the engine counts a Workload, as if the decision in flight were stored already.
type role uint8

const (
	// absent has finished and has no live pods. An entry is also absent for a moment while it is being changed.
	absent role = iota
	// waiting stands in its line.
	waiting
	// setAside has no quota and cannot get any now, for example because it is deactivated or a write to it is under way.
	setAside
	// preempting has quota earmarked until its victims have stopped.
	preempting
	// running has quota, or has finished and is charged for its live pods.
	running
	// stopping is like running, but is about to give its quota back.
	stopping
)

func (w *entry) pending() bool {
	return w.role == waiting || w.role == setAside || w.role == preempting
}

func (w *entry) doing(action Action) bool { return w.inFlight != nil && w.inFlight.Action == action }

// busy means that no decision can be made about w just now.
func (w *entry) busy() bool { return w.inFlight != nil || w.refused() }

func (w *entry) refused() bool { return w.refusal != nil }

// finished reports whether w is charged only for the pods that its job has left.
func (w *entry) finished() bool { return workload.Is(w.obj, workload.Finished) }

// queueOrder is negative if a is to be admitted before b.
func queueOrder(a, b *entry) int {
	if a.priority != b.priority {
		return cmp.Compare(b.priority, a.priority)
	}
	if a.queuedAt != b.queuedAt {
		return cmp.Compare(a.queuedAt, b.queuedAt)
	}
	return uidOrder(a, b)
}

// victimOrder is negative if a is to be evicted before b: the lowest priority first, and then the latest to get quota.
func victimOrder(a, b *entry) int {
	if a.priority != b.priority {
		return cmp.Compare(a.priority, b.priority)
	}
	if a.reservedAt != b.reservedAt {
		return cmp.Compare(b.reservedAt, a.reservedAt)
	}
	// Among those that have not started, the last in the queue gives way.
	if a.reservedAt == justNow {
		return queueOrder(b, a)
	}
	return uidOrder(a, b)
}

func uidOrder(a, b *entry) int {
	if a.uidPrefix != b.uidPrefix {
		return cmp.Compare(a.uidPrefix, b.uidPrefix)
	}
	return cmp.Compare(a.obj.UID, b.obj.UID)
}

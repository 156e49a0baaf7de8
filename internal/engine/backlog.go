package engine

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/quota"
)

// pendingState is how the reports count a Workload that has no reservation.
type pendingState uint8

const (
	// inLine waits for quota, underWay for a write or its victims, and returning for a change.
	inLine pendingState = iota
	underWay
	returning
	// notPending does not count, like a deactivated Workload.
	notPending
	pendingStates
)

func pendingStateOf(r role, out exclusion, excluded bool) pendingState {
	switch {
	case r == waiting:
		return inLine
	case !excluded:
		return underWay
	case out.returns:
		return returning
	}
	return notPending
}

// backlog sums the lines of a LocalQueue. A report counts again only those that changed since the last.
type backlog struct {
	activeLines, parkedLines int32

	pending, parked int32
	requested       map[corev1.ResourceName]quota.Sum
	outdated        sets.Set[*line]
}

// backlogShare is what a line has added to its backlog.
type backlogShare struct {
	pending, parked int32
	perPod, shared  []requests
	outdated        bool
}

func (b *backlog) outdate(l *line) {
	if l.counted.outdated {
		return
	}
	if b.outdated == nil {
		b.requested, b.outdated = map[corev1.ResourceName]quota.Sum{}, sets.New[*line]()
	}
	l.counted.outdated = true
	b.outdated.Insert(l)
}

func (b *backlog) recount(l *line) {
	b.outdated.Delete(l)
	b.request(l, (*quota.Sum).Remove)
	old, n := l.counted, &l.states
	l.counted = backlogShare{pending: n[inLine] + n[underWay] + n[returning], parked: n[returning], perPod: l.perPod, shared: l.shared}
	if l.queue == nil || !l.queue.spec.strict {
		l.counted.parked += n[inLine]
	}
	b.pending, b.parked = b.pending+l.counted.pending-old.pending, b.parked+l.counted.parked-old.parked
	b.activeLines += min(l.counted.pending-l.counted.parked, 1) - min(old.pending-old.parked, 1)
	b.parkedLines += min(l.counted.parked, 1) - min(old.parked, 1)
	b.request(l, (*quota.Sum).Add)
}

func (b *backlog) request(l *line, apply func(*quota.Sum, quota.Amount)) {
	for i, perPod := range l.counted.perPod {
		for name, amount := range perPod {
			sum, total := b.requested[name], amount.Times(l.shape.PodSets[i].Count)
			if l.counted.shared != nil {
				total = total.Plus(l.counted.shared[i][name])
			}
			apply(&sum, total.Times(l.counted.pending))
			b.requested[name] = sum
			if sum.Amount() == 0 {
				delete(b.requested, name)
			}
		}
	}
}

func (t *Tally) addBacklog(b *backlog) {
	if len(b.outdated) > 0 {
		for l := range b.outdated {
			b.recount(l)
		}
		// A map that was once large stays slow to walk.
		b.outdated = sets.New[*line]()
	}
	t.Pending, t.Parked = t.Pending+b.pending, t.Parked+b.parked
	t.ActiveLines, t.ParkedLines = t.ActiveLines+b.activeLines, t.ParkedLines+b.parkedLines
	for name, sum := range b.requested {
		t.Requested[name] = t.Requested[name].Plus(sum.Amount())
	}
}

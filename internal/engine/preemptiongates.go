package engine

import (
	"github.com/sluice/sluice/internal/engine/cause"
)

// ignoringGates returns a searcher that preempts although a preemption gate is closed. It does not consult backfill, which
// would note the line as deferred for an offer that the line cannot take.
func (s *searcher) ignoringGates() *searcher {
	other := *s
	other.ignoresGates = true
	return &other
}

// mayBeBlockedOnGates reports whether any change of usage can give l the cause of gateCause, or end it.
func (l *line) mayBeBlockedOnGates() bool {
	return l.shape.PreemptionGated && l.queue.spec.preempts()
}

// gateCause is nil unless the head of l would preempt now if its gates were open. The Workloads of a gated line have
// the same priority, so each of them could take those victims.
func (e *Engine) gateCause(l *line) *cause.Cause {
	if l.head == nil || !l.mayBeBlockedOnGates() {
		return nil
	}
	if o := e.search.ignoringGates().bestOffer(l.head); o == nil || len(o.victims) == 0 {
		return nil
	}
	return cause.AwaitsPreemptionGates(l.queue.name)
}

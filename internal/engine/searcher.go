package engine

import "k8s.io/apimachinery/pkg/util/sets"

// searcher finds out how a Workload could get quota: in which flavors, and with which victims. It decides nothing. It
// changes ledgers only in what-if views, and leaves behind only timers and the lines that backfill has deferred.
type searcher struct {
	// strategies are empty without fair sharing.
	strategies  []Strategy
	time        *timeline
	nodes       *nodeLedger
	preemptions *preemptions
	catalog     *catalog
	pods        *livePods
	chains      *chains

	// version grows whenever an entry or usage changes, which outdates the offers that were found before.
	version     int
	evaluations int
	// helpfulEnd is the latest end of a run that would have escaped a backfill slot which was in the way of a search. It is
	// for the caller to reset.
	helpfulEnd instant

	// These are set only in the copies that the methods below return.
	ignoresTime, sparesRefused bool
	ignoresGates               bool
	only                       sets.Set[*entry]
}

func (s *searcher) fair() bool { return len(s.strategies) > 0 }

// ignoringTime returns a searcher that disregards minRunTime and backfill slots, and so leaves nothing behind.
func (s *searcher) ignoringTime() *searcher {
	other := *s
	other.ignoresTime = true
	return &other
}

// sparingRefused returns a searcher that takes no victim whose eviction the API server has refused.
func (s *searcher) sparingRefused() *searcher {
	other := *s
	other.sparesRefused = true
	return &other
}

// takingOnly returns a searcher that takes no victim but those.
func (s *searcher) takingOnly(candidates sets.Set[*entry]) *searcher {
	other := *s
	other.only = candidates
	return &other
}

package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/cost"
)

// Config is the policy that does not come from objects. The zero value is classic preemption and no limits.
type Config struct {
	Cost cost.Rules
	// LatePodLevelDefaults is the result of cost.DefaultsPodLevelLate for the API server.
	LatePodLevelDefaults bool
	// IgnoreUndeclared skips the resources that a queue has no quota for, instead of never fitting them.
	IgnoreUndeclared bool
	// FairSharing turns fair sharing on, with these preemption strategies in order.
	FairSharing []Strategy
	// UsageSharing turns admission fair sharing on, for the ClusterQueues that ask for it.
	UsageSharing *UsageSharing
	// BlockAdmission admits nothing while a Workload that has quota has pods that are not ready.
	BlockAdmission bool
	// KeepPositionAfterTimeout orders a Workload whose pods were not ready in time by its creation, not its eviction.
	KeepPositionAfterTimeout bool
	// PriorityBoost adds each Workload's boost to its priority.
	PriorityBoost bool
	// FinerReasons stores the finer reason of each cause of waiting.
	FinerReasons bool
	// NodeRecoveryTime is for how long, at least, a node that a Workload lists as unhealthy may recover before it is replaced.
	NodeRecoveryTime time.Duration
	// NoLedgers means that no UsageLedgers are written, so that no budget can be kept.
	NoLedgers bool
}

// Engine owns the parts below, and has the steps that change several of them. It is not safe for concurrent use.
type Engine struct {
	config Config

	// These parts keep what the objects say.
	catalog  catalog
	forest   forest
	entries  map[types.UID]*entry
	lines    lines
	nodes    nodeLedger
	pods     livePods
	chains   chains
	spending spending

	// These parts make the decisions.
	time        timeline
	agenda      agenda
	vacating    vacating
	preemptions preemptions
	search      searcher
	decisions   []*Decision

	// These parts keep track of what the owner has yet to be told.
	explanations explanations
	changes      changes

	// unready counts the Workloads that have quota and whose pods are not ready.
	unready int
	// leading is set by the first Decide. Until then stored usage statistics are the truth.
	leading bool
}

// New returns an engine that knows no objects.
func New(config Config) *Engine {
	e := &Engine{
		config: config, catalog: newCatalog(config), forest: newForest(), entries: map[types.UID]*entry{},
		lines: lines{unresolved: sets.New[*line]()}, nodes: newNodeLedger(), pods: newLivePods(), chains: newChains(),
		time: timeline{timers: map[*tree]instant{}}, agenda: newAgenda(), preemptions: newPreemptions(),
		explanations: explanations{lines: sets.New[*line](), families: sets.New[*family]()}, changes: newChanges(1),
	}
	e.search = searcher{strategies: config.FairSharing, time: &e.time, nodes: &e.nodes, preemptions: &e.preemptions, catalog: &e.catalog, pods: &e.pods, chains: &e.chains}
	e.spending = e.newSpending()
	e.nodes.pods, e.nodes.surpluses = &e.pods, &e.chains.surpluses
	return e
}

// refresh brings what is derived from the objects up to date: the trees, the charges for pods, and the plans of lines.
// It runs only before somebody reads them, so that a start with thousands of queues builds them once.
func (e *Engine) refresh() {
	rebuilt := false
	// Pods may be charged for a resource that has no account yet, which takes another rebuild.
	for e.forest.anyStale || len(e.pods.changed) > 0 {
		if e.forest.anyStale {
			e.rebuild()
			rebuilt = true
		}
		e.chargePods()
	}
	if !rebuilt && len(e.lines.unresolved) == 0 {
		return
	}
	for l := range e.lines.unresolved {
		e.resolve(l)
	}
	e.lines.unresolved = sets.New[*line]()
	// An earmark is read against the plan of its line, which may be new.
	for _, w := range e.preemptions.earmarked.UnsortedList() {
		e.update(w, func() {})
	}
	if e.lines.mustRegroup {
		e.regroup()
		e.refresh()
	}
}

// Simplify turns preemption and backfill off in all queues, for good, and reports whether any had them. They change who goes first, not
// how much can run, and their searches are most of the cost of a pass. It is for a forecast that has too far to go.
func (e *Engine) Simplify() bool {
	e.refresh()
	for _, q := range e.forest.clusterQueues {
		if q.spec.preempts() || q.rules.Backfill {
			e.catalog.simplified = true
			e.forest.markAllStaleIf(true)
			return true
		}
	}
	return false
}

// Evaluations counts how often the engine has looked for quota for a Workload.
func (e *Engine) Evaluations() int { return e.search.evaluations }

func (e *Engine) admissionBlocked() bool { return e.config.BlockAdmission && e.unready > 0 }

// Package engine decides which Workloads get quota and which lose it. It is a state machine with no
// client, lock or clock: its one owner shows it objects, calls Decide, and stores each decision.
//
// A decision is in flight from Decide until the engine sees a newer version of its Workload, or is told
// that the write was refused. Quota is taken when a decision is made, and freed only when a release is
// seen and the Workload's pods have gone. All else follows from the objects, so a new engine that is shown the same ones has the same state.
//
// Waiting Workloads stand in lines, one for each LocalQueue and shape. Only the head of a line is ever
// evaluated, only after a change that could help it, and only if the index of its lane says that it may fit.
package engine

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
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
	// BlockAdmission admits nothing while a Workload that holds quota has pods that are not ready.
	BlockAdmission bool
	// KeepPlaceAfterTimeout orders a Workload whose pods were not ready in time by its creation, not its eviction.
	KeepPlaceAfterTimeout bool
}

// Engine holds the state. It is not safe for concurrent use.
type Engine struct {
	config Config

	queues      map[string]*clusterQueue
	locals      map[string]map[string]*localQueue // by namespace, then name
	cohorts     map[string]*kueue.Cohort
	flavors     map[string]*kueue.ResourceFlavor
	checks      map[string]*kueue.AdmissionCheck
	policies    map[string]*sluice.QueuePolicy
	topologies  map[string]*kueue.Topology
	namespaces  map[string]map[string]string // labels
	limitRanges map[string][]*corev1.LimitRange
	runtimes    map[string]*nodev1.RuntimeClass
	entries     map[types.UID]*entry
	shapes      shapeReader
	linesMade   uint64
	ground      ground
	pods        livePods

	// stale means that the trees and all that points into them must be built again.
	stale       bool
	trees       []*tree
	cohortNodes map[string]*node
	// unresolved are the lines whose plan must be worked out again.
	unresolved sets.Set[*line]
	// mistimed means that some Workloads stand in lines that are split by run time, or not, and should not be.
	mistimed bool

	// preemptors have a hold, stored or in flight.
	preemptors sets.Set[*entry]
	// planned has the victims that count as leaving for a claimant, although their eviction is not decided yet.
	planned map[*entry][]victim
	// unanswered need a decision that does not depend on any order: a void hold, pods wanted back, or a second pass.
	unanswered sets.Set[*entry]
	// scalingUp run on while they wait for room to take reclaimable pods back.
	scalingUp sets.Set[*entry]
	// unready counts the Workloads that hold quota and whose pods are not ready.
	unready int
	history history

	// now is the time of the last pass, and alarms are when a minRunTime ends that a preemptor waits for.
	now    instant
	alarms map[*tree]instant
	// supposing is set while a search only asks what could be had without minRunTime and places.
	supposing bool

	// dirty are the trees that the next pass must look at.
	dirty []*tree
	// commits grows whenever a Workload moves or usage changes, which outdates the evaluations made before.
	commits     int
	decisions   []*Decision
	evaluations int
	// leading is set by the first Decide. Until then stored usage statistics are the truth.
	leading    bool
	nextSample time.Time

	unexplained  doubts
	suspectLines sets.Set[*line]
	changed      changes
}

// New returns an engine that knows no objects.
func New(config Config) *Engine {
	return &Engine{
		config:       config,
		queues:       map[string]*clusterQueue{},
		locals:       map[string]map[string]*localQueue{},
		cohorts:      map[string]*kueue.Cohort{},
		flavors:      map[string]*kueue.ResourceFlavor{},
		checks:       map[string]*kueue.AdmissionCheck{},
		policies:     map[string]*sluice.QueuePolicy{},
		alarms:       map[*tree]instant{},
		topologies:   map[string]*kueue.Topology{},
		ground:       newGround(),
		pods:         newLivePods(),
		namespaces:   map[string]map[string]string{},
		limitRanges:  map[string][]*corev1.LimitRange{},
		runtimes:     map[string]*nodev1.RuntimeClass{},
		entries:      map[types.UID]*entry{},
		unresolved:   sets.New[*line](),
		preemptors:   sets.New[*entry](),
		unanswered:   sets.New[*entry](),
		scalingUp:    sets.New[*entry](),
		planned:      map[*entry][]victim{},
		history:      history{},
		suspectLines: sets.New[*line](),
		changed:      newChanges(1),
	}
}

// refresh brings what is derived from configuration up to date. Doing that only when it is needed
// keeps a start with thousands of queues linear.
func (e *Engine) refresh() {
	rebuilt := false
	// Pods may be charged for a resource that has no account yet, which takes another rebuild.
	for e.stale || len(e.pods.changed) > 0 {
		if e.stale {
			e.rebuild()
			rebuilt = true
		}
		e.chargePods()
	}
	if !rebuilt && len(e.unresolved) == 0 {
		return
	}
	for l := range e.unresolved {
		e.resolve(l)
	}
	e.unresolved = sets.New[*line]()
	for _, w := range e.preemptors.UnsortedList() {
		e.update(w, func() {})
	}
	if e.mistimed {
		e.retime()
		e.refresh()
	}
}

// Evaluations counts how often the engine has looked for quota for a Workload.
func (e *Engine) Evaluations() int { return e.evaluations }

func (e *Engine) fair() bool { return len(e.config.FairSharing) > 0 }

func (e *Engine) blocked() bool { return e.config.BlockAdmission && e.unready > 0 }

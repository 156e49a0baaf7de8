package engine

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// clusterQueue outlives its object for as long as Workloads hold quota in it.
type clusterQueue struct {
	name  string
	obj   *kueue.ClusterQueue
	batch int
	// waitingIn starts the message of a shortage.
	waitingIn string

	holders sets.Set[*entry]
	// prey are the holders that are not leaving, and the claimants. The first victim stands last.
	prey      []*entry
	claimants []*entry

	node     *node
	policy   policy
	rules    rules
	topology queueTopology
	inactive Activity // zero while the queue admits
	locals   sets.Set[*localQueue]
	// lines are those whose Workloads may be admitted here, and lanes index them.
	lines  sets.Set[*line]
	lanes  []*lane
	gauges []gauge
	// restless are the lines whose cause no mark keeps track of.
	restless sets.Set[*line]
	// awake asks for a turn in the next round.
	awake bool
	turn  turn
	// skips counts the preemptions of the last round that an earlier decision made impossible.
	skips int

	// holdings are kept under caps, and foremost under backfill.
	holdings map[*localQueue]holding
	foremost *foremost

	// head is the first Workload of a queue with StrictFIFO or backfill, as last explained.
	head      types.UID
	headCause Cause
}

// policy is a ClusterQueue's spec with its defaults.
type policy struct {
	strict, byUsage bool

	stopAtBorrow, stopAtPreempt, lowerLevelFirst bool

	// The policies are empty for Never.
	own, reclaim kueue.PreemptionPolicy
	// borrowAndPreempt allows a borrower to preempt lower priorities up to borrowThreshold.
	borrowAndPreempt bool
	borrowThreshold  *int32
}

func (e *Engine) policyOf(spec *kueue.ClusterQueueSpec) policy {
	fungibility := ptr.Deref(spec.FlavorFungibility, kueue.FlavorFungibility{})
	preemption := ptr.Deref(spec.Preemption, kueue.ClusterQueuePreemption{})
	borrow := ptr.Deref(preemption.BorrowWithinCohort, kueue.BorrowWithinCohort{})
	p := policy{
		strict:           spec.QueueingStrategy == kueue.StrictFIFO,
		byUsage:          e.config.UsageSharing != nil && spec.AdmissionScope != nil && spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing,
		stopAtBorrow:     fungibility.WhenCanBorrow != kueue.TryNextFlavor,
		stopAtPreempt:    fungibility.WhenCanPreempt == kueue.MayStopSearch,
		lowerLevelFirst:  fungibility.Preference == kueue.PreemptionOverBorrowing,
		borrowAndPreempt: borrow.Policy == kueue.PreemptLowerPriority,
		borrowThreshold:  borrow.MaxPriorityThreshold,
	}
	if preemption.WithinClusterQueue != kueue.PreemptNever {
		p.own = preemption.WithinClusterQueue
	}
	if preemption.ReclaimWithinCohort != kueue.PreemptNever {
		p.reclaim = preemption.ReclaimWithinCohort
	}
	return p
}

func (p *policy) preempts() bool { return p.own != "" || p.reclaim != "" }

func (q *clusterQueue) active() bool { return q.obj != nil && q.inactive.Reason == "" }

func (e *Engine) clusterQueue(name string) *clusterQueue {
	q := e.queues[name]
	if q == nil {
		q = &clusterQueue{name: name, holders: sets.New[*entry](), locals: sets.New[*localQueue](), lines: sets.New[*line](), restless: sets.New[*line]()}
		q.waitingIn = fmt.Sprintf("Waiting for quota in ClusterQueue %q: ", name)
		e.queues[name] = q
		e.stale = true
	}
	return q
}

// localQueue exists for every name that a Workload gives, whether or not there is such an object.
type localQueue struct {
	name  types.NamespacedName
	obj   *kueue.LocalQueue
	batch int
	// queue is nil while either object is missing.
	queue *clusterQueue
	lines map[string]*line // by shape
	// idle are the last few lines that lost all members. They are kept, since their shapes tend to return.
	idle    []*line
	backlog backlog
	holders sets.Set[*entry]
	usage   usage
	// timed means that run times are part of the shapes.
	timed bool
}

func (e *Engine) localQueue(namespace, name string) *localQueue {
	lq := e.locals[namespace][name]
	if lq == nil {
		lq = &localQueue{name: types.NamespacedName{Namespace: namespace, Name: name}, lines: map[string]*line{}, holders: sets.New[*entry]()}
		if e.locals[namespace] == nil {
			e.locals[namespace] = map[string]*localQueue{}
		}
		e.locals[namespace][name] = lq
	}
	return lq
}

func (e *Engine) dropIfUnused(lq *localQueue) {
	if lq.obj != nil || len(lq.lines) > 0 || len(lq.holders) > 0 {
		return
	}
	siblings := e.locals[lq.name.Namespace]
	if siblings[lq.name.Name] != lq {
		return
	}
	if delete(siblings, lq.name.Name); len(siblings) == 0 {
		delete(e.locals, lq.name.Namespace)
	}
}

// attach connects lq to the ClusterQueue that it names.
func (e *Engine) attach(lq *localQueue) {
	if lq.queue != nil {
		lq.queue.locals.Delete(lq)
		e.touch(nil, orNil(lq.queue, lq.queue.obj != nil))
	}
	lq.queue = nil
	if lq.obj != nil {
		if q := e.queues[lq.obj.Spec.ClusterQueue]; q != nil && q.obj != nil {
			lq.queue = q
			q.locals.Insert(lq)
			e.nextSample = time.Time{}
		}
	}
	e.noteTimed(lq)
	e.score(lq)
	e.touch(lq, lq.queue)
	e.invalidate(lq)
}

func (e *Engine) invalidate(lq *localQueue) {
	e.dropIdle(lq, 0)
	for _, l := range lq.lines {
		e.unresolved.Insert(l)
	}
}

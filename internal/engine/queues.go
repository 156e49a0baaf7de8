package engine

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
)

// clusterQueue outlives its object for as long as Workloads have quota in it.
type clusterQueue struct {
	name string
	obj  *kueue.ClusterQueue
	// changeBatch is the last batch of changes that lists the queue.
	changeBatch int

	// withQuota are its running and stopping Workloads.
	withQuota  sets.Set[*entry]
	preemptors []*entry
	// evictable are the running Workloads and the preemptors, in reverse victim order: the first victim stands last.
	evictable []*entry
	// slices counts those of all these that belong to elastic jobs.
	slices int

	// These are set by a rebuild. The spec is the ClusterQueue's, and the rules are its QueuePolicy's.
	node      *treeNode
	spec      queueSpec
	rules     rules.Policy
	topology  queueTopology
	inactive  Activity // This is zero while the queue admits.
	resources []queueResource
	// reservations are those that affect any of its flavors.
	reservations []*reservation

	locals sets.Set[*localQueue]
	// lines are those whose Workloads may be admitted here. Each is in one of the indexes.
	lines   sets.Set[*line]
	indexes []*lineIndex
	// failedFamilies are those of several lines whose first has got nothing in this round.
	failedFamilies []*family

	// newHead asks for a turn in the next round, even if no usage has changed.
	newHead    bool
	nomination nomination
	// skips counts the preemptions of the last round that an earlier decision made impossible.
	skips          int
	recomputations Recomputations

	// unsteady are the lines whose cause can change without the free quota crossing one of their thresholds.
	unsteady sets.Set[*line]
	// first is the Workload that the others wait behind under StrictFIFO or backfill, as last explained.
	first      types.UID
	firstCause *cause.Cause
}

// queueSpec is a ClusterQueue's spec with its defaults.
type queueSpec struct {
	// strict is StrictFIFO, and byUsage is admission fair sharing. With byUser, that also orders the users of each LocalQueue.
	strict, byUsage, byUser bool
	// These are spec.flavorFungibility: whether to take the first flavor that works by borrowing, or by preempting, and
	// whether borrowing less counts for more than preempting less.
	stopAtBorrow, stopAtPreempt, lowerLevelFirst bool
	// own is withinClusterQueue and reclaim is reclaimWithinCohort. They are empty for Never.
	own, reclaim kueue.PreemptionPolicy
	// borrowAndPreempt allows a borrower to preempt lower priorities up to borrowThreshold.
	borrowAndPreempt bool
	borrowThreshold  *int32
}

func (c *Config) specOf(spec *kueue.ClusterQueueSpec) queueSpec {
	fungibility := ptr.Deref(spec.FlavorFungibility, kueue.FlavorFungibility{})
	preemption := ptr.Deref(spec.Preemption, kueue.ClusterQueuePreemption{})
	borrow := ptr.Deref(preemption.BorrowWithinCohort, kueue.BorrowWithinCohort{})
	p := queueSpec{
		strict:           spec.QueueingStrategy == kueue.StrictFIFO,
		byUsage:          c.UsageSharing != nil && spec.AdmissionScope != nil && spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing,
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

func (p *queueSpec) preempts() bool { return p.own != "" || p.reclaim != "" }

func (q *clusterQueue) active() bool { return q.obj != nil && q.inactive.Reason == "" }

// order is negative if a, which like b has no stored reservation, is to be admitted first.
func (q *clusterQueue) order(a, b *entry) int {
	if q.spec.byUsage {
		return cmp.Or(cmp.Compare(a.line.local.usage.score, b.line.local.usage.score), cmp.Compare(q.userScore(a.line), q.userScore(b.line)), cmp.Compare(q.aged(b), q.aged(a)), queueOrder(a, b))
	}
	if q.rules.Aging > 0 {
		return cmp.Or(cmp.Compare(q.aged(b), q.aged(a)), queueOrder(a, b))
	}
	return queueOrder(a, b)
}

// aged returns the priority that w has with aging, less an amount that is the same for all. Since all age alike, their order does
// not change as time passes.
func (q *clusterQueue) aged(w *entry) float64 {
	return float64(w.priority) - q.rules.Aging*float64(w.queuedAt)
}

// userScore orders the lines of one LocalQueue, the lowest first.
func (q *clusterQueue) userScore(l *line) float64 {
	if u := l.local.users[l.shape.Submitter.User]; q.spec.byUser && u != nil {
		return u.score
	}
	return 0
}

func (q *clusterQueue) lineOrder(a, b *line) int { return q.order(a.head, b.head) }

// localQueue exists for every name that a Workload gives, whether or not there is such an object.
type localQueue struct {
	name        types.NamespacedName
	obj         *kueue.LocalQueue
	changeBatch int
	// queue is nil while either object is missing.
	queue *clusterQueue
	// lines are by the key of their shape.
	lines map[string]*line
	// families are by what the keys of their lines share.
	families map[string]*family
	// emptyLines are the last few that lost all members. They are kept, since their shapes tend to return.
	emptyLines []*line
	backlog    backlog
	withQuota  sets.Set[*entry]
	usage      pastUsage
	// users has the part of that usage which is each user's. It is not stored, so a new leader begins with none.
	users map[string]*pastUsage
	grouping
}

// grouping says what tells the lines of a LocalQueue apart beside their pods, and so is part of their shapes.
type grouping struct{ byRunTime, bySubmitter, byPriority bool }

// attach connects lq to the ClusterQueue that it names.
func (e *Engine) attach(lq *localQueue) {
	if lq.queue != nil {
		lq.queue.locals.Delete(lq)
		e.changes.add(nil, orNil(lq.queue, lq.queue.obj != nil))
	}
	lq.queue = nil
	if lq.obj != nil {
		if q := e.forest.clusterQueues[lq.obj.Spec.ClusterQueue]; q != nil && q.obj != nil {
			lq.queue = q
			q.locals.Insert(lq)
			e.time.nextSample = time.Time{}
		}
	}
	e.lines.noteGrouping(lq)
	e.config.UsageSharing.score(lq)
	e.changes.add(lq, lq.queue)
	e.replan(lq)
}

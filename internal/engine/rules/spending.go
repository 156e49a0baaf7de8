package rules

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/ledger"
)

// Spending knows what has been used in the ClusterQueues that have budgets. That is what the UsageLedgers say, and the runs that they
// have not counted yet. So a budget does not depend on how far the ledgers lag, and a forecast needs no new ones. Unlike a rule, it
// outlives a rebuild.
type Spending struct {
	// NoLedgers means that the operator writes none.
	NoLedgers bool
	// clusterQueueOf returns where a LocalQueue leads now.
	clusterQueueOf func(types.NamespacedName) string

	budgets map[string]*Budgets
	// ledgers are by their LocalQueue, and kept by the UID of the deleted ledger that they stand for.
	ledgers map[types.NamespacedName]*seenLedger
	kept    map[types.UID]*seenLedger
	runs    Runs
}

// Runs are those that a ledger may not have counted wholly.
type Runs struct {
	open   map[types.UID]Run
	closed map[types.NamespacedName][]Run
}

// Run is an interval, in Unix seconds, during which a Workload was charged the same.
type Run struct {
	UID          types.UID
	ClusterQueue string
	LocalQueue   types.NamespacedName
	User         string
	// Amounts are over all flavors. They are never changed.
	Amounts map[corev1.ResourceName]quota.Amount
	// Leftover means that it is for the pods of a finished Workload.
	Leftover bool
	From, to int64
}

// seenLedger is decoded only once a budget needs it.
type seenLedger struct {
	*sluice.UsageLedger
	spending func() []ledger.Spent
}

// NewSpending returns one that knows of no ledger or budget.
func NewSpending(noLedgers bool, clusterQueueOf func(types.NamespacedName) string) *Spending {
	return &Spending{
		NoLedgers: noLedgers, clusterQueueOf: clusterQueueOf, budgets: map[string]*Budgets{},
		ledgers: map[types.NamespacedName]*seenLedger{}, kept: map[types.UID]*seenLedger{},
		runs: Runs{open: map[types.UID]Run{}, closed: map[types.NamespacedName][]Run{}},
	}
}

// Budgets are by ClusterQueue. The map must not be changed.
func (s *Spending) Budgets() map[string]*Budgets { return s.budgets }

// Attach is for the new rules of a ClusterQueue, whose budgets may be nil. It reports whether the queue had none before. Its runs
// must then be opened.
func (s *Spending) Attach(clusterQueue string, b *Budgets) (first bool) {
	had := s.budgets[clusterQueue] != nil
	if b != nil {
		s.budgets[clusterQueue], b.spending, b.clusterQueue = b, s, clusterQueue
		return !had
	}
	if had {
		delete(s.budgets, clusterQueue)
		ofQueue := func(r Run) bool { return r.ClusterQueue == clusterQueue }
		maps.DeleteFunc(s.runs.open, func(_ types.UID, r Run) bool { return ofQueue(r) })
		for name := range s.runs.closed {
			s.dropClosed(name, ofQueue)
		}
	}
	return false
}

func (s *Spending) dropClosed(localQueue types.NamespacedName, drop func(Run) bool) {
	s.runs.closed[localQueue] = slices.DeleteFunc(s.runs.closed[localQueue], drop)
	if len(s.runs.closed[localQueue]) == 0 {
		delete(s.runs.closed, localQueue)
	}
}

// trimClosed forgets what a ledger has counted of its closed runs. That must not count again if the ledger goes.
func (s *Spending) trimClosed(localQueue types.NamespacedName) {
	for i, r := range s.runs.closed[localQueue] {
		s.runs.closed[localQueue][i].From = max(r.From, s.countedUntil(r))
	}
	s.dropClosed(localQueue, func(r Run) bool { return r.From >= r.to })
}

// SetLedger takes the current version of a ledger, or forgets it. It returns the ClusterQueues whose budgets that may change.
func (s *Spending) SetLedger(stored *sluice.UsageLedger, exists bool) (changed []string) {
	name := localQueueOf(stored)
	seen := &seenLedger{UsageLedger: stored, spending: sync.OnceValue(func() []ledger.Spent {
		// What a damaged field has lost is still in the monthly entries, and counts as unattributed.
		spending, _ := ledger.SpendingOf(stored)
		return spending
	})}
	switch {
	case stored.KeptFor != nil && exists:
		s.kept[stored.KeptFor.UID] = seen
	case stored.KeptFor != nil:
		delete(s.kept, stored.KeptFor.UID)
	case exists:
		s.ledgers[name] = seen
		s.trimClosed(name)
	default:
		delete(s.ledgers, name)
	}
	for _, clusterQueue := range append([]string{s.clusterQueueOf(name)}, stored.ClusterQueues...) {
		if s.Outdate(clusterQueue) {
			changed = append(changed, clusterQueue)
		}
	}
	return changed
}

// Outdate has the spending of a ClusterQueue read again, and reports whether that has budgets.
func (s *Spending) Outdate(clusterQueue string) bool {
	b := s.budgets[clusterQueue]
	if b != nil {
		b.month = ledger.Period{}
	}
	return b != nil
}

func localQueueOf(stored *sluice.UsageLedger) types.NamespacedName {
	if kept := stored.KeptFor; kept != nil {
		return types.NamespacedName{Namespace: kept.Namespace, Name: kept.Name}
	}
	return types.NamespacedName{Namespace: stored.Namespace, Name: stored.Name}
}

func (s *Spending) countedUntil(r Run) int64 {
	if seen := s.ledgers[r.LocalQueue]; seen != nil {
		return max(ledger.CountedUntil(seen.UsageLedger, r.UID), ledger.CountedUntil(seen.UsageLedger, ledger.PodsKey(r.UID)))
	}
	return 0
}

// OpenRun returns the run that a Workload has now, if any.
func (s *Spending) OpenRun(uid types.UID) (_ Run, open bool) {
	r, open := s.runs.open[uid]
	return r, open
}

// Open begins a run in a ClusterQueue that has budgets.
func (s *Spending) Open(r Run) {
	s.runs.open[r.UID] = r
	s.flow(r, 1, r.From)
}

// Close ends the open run of a Workload.
func (s *Spending) Close(uid types.UID, at int64) {
	r := s.runs.open[uid]
	delete(s.runs.open, uid)
	r.to = max(at, r.From)
	s.flow(r, -1, r.to)
	r.From = max(r.From, s.countedUntil(r))
	if r.From < r.to {
		s.runs.closed[r.LocalQueue] = append(s.runs.closed[r.LocalQueue], r)
	}
}

// flow enters the start or the end of a run in its accounts, as far as its ledger has not counted it.
func (s *Spending) flow(r Run, sign float64, at int64) {
	if b := s.budgets[r.ClusterQueue]; b != nil && !b.month.End.IsZero() {
		for _, k := range b.kinds {
			if a := k.accountOf(r.LocalQueue, r.User); a != nil {
				a.flow(sign*float64(r.Amounts[k.resource]), max(at, s.countedUntil(r)))
			}
		}
	}
}

// load makes sure that the accounts of b have the spending of the periods in which a moment lies, which it returns in Unix seconds.
func (s *Spending) load(b *Budgets, moment time.Time) int64 {
	if !moment.Before(b.month.Start) && moment.Before(b.month.End) {
		return moment.Unix()
	}
	b.month = ledger.PeriodAt(sluice.Month, moment)
	for _, k := range b.kinds {
		k.current = ledger.PeriodAt(k.period, moment)
		for h, a := range k.accounts {
			a.settled, a.rate = 0, 0
			if len(a.bookings) == 0 {
				delete(k.accounts, h)
			}
		}
	}
	for _, seen := range s.ledgers {
		if s.kept[seen.UID] == nil {
			s.loadLedger(b, seen)
		}
	}
	for _, seen := range s.kept {
		s.loadLedger(b, seen)
	}
	for _, r := range s.runs.open {
		if r.ClusterQueue == b.clusterQueue {
			s.flow(r, 1, r.From)
		}
	}
	for _, closed := range s.runs.closed {
		for _, r := range closed {
			if r.ClusterQueue == b.clusterQueue {
				s.flow(r, 1, r.From)
				s.flow(r, -1, r.to)
			}
		}
	}
	return moment.Unix()
}

func (s *Spending) loadLedger(b *Budgets, seen *seenLedger) {
	name := localQueueOf(seen.UsageLedger)
	leadsHere := s.clusterQueueOf(name) == b.clusterQueue
	if !leadsHere && !slices.Contains(seen.ClusterQueues, b.clusterQueue) {
		return
	}
	for _, k := range b.kinds {
		add := func(user string, used ledger.Sums) {
			if a := k.accountOf(name, user); a != nil {
				a.settled += used[k.resource]
			}
		}
		for _, spent := range seen.spending() {
			if spent.ClusterQueue == b.clusterQueue && spent.Period == k.current.Name {
				add(spent.User, spent.Used)
			}
		}
		if leadsHere {
			add("", ledger.Unattributed(seen.UsageLedger, seen.spending(), k.current))
		}
	}
}

// Runs returns a copy of them.
func (s *Spending) Runs() Runs {
	runs := Runs{open: maps.Clone(s.runs.open), closed: maps.Clone(s.runs.closed)}
	for name, closed := range runs.closed {
		runs.closed[name] = slices.Clone(closed)
	}
	return runs
}

// Recall takes over what another engine, which has the same objects, knows of runs that those no longer show.
func (s *Spending) Recall(other Runs) {
	if other.open == nil {
		return
	}
	clear(s.runs.closed)
	for name, closed := range other.closed {
		s.runs.closed[name] = slices.Clone(closed)
	}
	for uid, r := range s.runs.open {
		if theirs, known := other.open[uid]; known {
			r.From = theirs.From
			s.runs.open[uid] = r
		}
	}
	for clusterQueue := range s.budgets {
		s.Outdate(clusterQueue)
	}
}

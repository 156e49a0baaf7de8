package usage

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// span is an interval, in Unix seconds, during which a resource of a flavor was used.
type span struct {
	engine.FlavorResource
	from, to int64
}

// spans has the amount that was used in each span. Jobs that start and end in the same seconds share an entry.
type spans map[span]quota.Amount

func (s spans) add(r run, to int64) {
	if to <= r.from {
		return
	}
	for _, used := range r.charges {
		key := span{used.FlavorResource, r.from, to}
		s[key] = s[key].Plus(used.Amount)
	}
}

// run is what an admitted Workload has used since it was admitted or last changed its size.
type run struct {
	from    int64
	charges []engine.Charge
}

// account has the runs of one LocalQueue.
type account struct {
	running map[types.UID]run
	ended   spans
}

// meter remembers the runs that no checkpoint has wholly counted. The zero value is ready.
type meter struct {
	mu       sync.Mutex
	accounts map[types.NamespacedName]*account
}

func admitted(wl *kueue.Workload) bool {
	return wl != nil && wl.Spec.QueueName != "" && wl.Status.Admission != nil && workload.Is(wl, workload.Admitted)
}

func running(wl *kueue.Workload) bool { return admitted(wl) && workload.HasQuota(wl) }

// changedAt returns when a condition that wl has was last changed.
func changedAt(wl *kueue.Workload, conditionType string) int64 {
	return max(workload.Condition(wl, conditionType).LastTransitionTime.Unix(), wl.CreationTimestamp.Unix())
}

// endOf returns when a run ended, given the first version of its Workload that no longer runs, or nil if that was deleted.
func endOf(wl *kueue.Workload, now int64) int64 {
	switch {
	case wl == nil:
	case workload.Condition(wl, workload.Admitted) != nil && !workload.Is(wl, workload.Admitted):
		return min(changedAt(wl, workload.Admitted), now)
	case workload.Is(wl, workload.Finished):
		return min(changedAt(wl, workload.Finished), now)
	}
	return now
}

// observe records the starts and ends that one event of the Workload informer shows. Either version may be nil.
func (m *meter) observe(old, cur *kueue.Workload, now int64) {
	if old != nil && cur != nil && old.UID != cur.UID {
		m.observe(old, nil, now)
		old = nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	sameRun := admitted(old) && admitted(cur) && changedAt(old, workload.Admitted) == changedAt(cur, workload.Admitted)
	goesOn := sameRun && running(old) && running(cur)
	if goesOn && old.Generation == cur.Generation && slices.Equal(old.Status.ReclaimablePods, cur.Status.ReclaimablePods) {
		return
	}
	if running(old) {
		end := endOf(cur, now)
		if !sameRun && admitted(cur) {
			end = min(end, changedAt(cur, workload.Admitted)) // The watch missed a release.
		}
		a := m.accountOf(old)
		a.ended.add(a.running[old.UID], end)
		delete(a.running, old.UID)
	}
	switch {
	case goesOn:
		m.accountOf(cur).running[cur.UID] = run{now, engine.ChargesOf(cur)}
	case running(cur):
		m.accountOf(cur).running[cur.UID] = run{changedAt(cur, workload.Admitted), engine.ChargesOf(cur)}
	case admitted(cur) && !sameRun && workload.Is(cur, workload.Finished):
		m.accountOf(cur).ended.add(run{changedAt(cur, workload.Admitted), engine.ChargesOf(cur)}, endOf(cur, now))
	}
}

// observeExtras keeps each Workload's extra charge as a run of its own, beside that of its admission.
func (m *meter) observeExtras(changed []engine.Extra, now int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, extra := range changed {
		if extra.LocalQueue.Name == "" {
			continue
		}
		a, key := m.accountFor(extra.LocalQueue), extra.UID+"/pods"
		a.ended.add(a.running[key], now)
		delete(a.running, key)
		switch {
		case len(extra.Charges) == 0:
		case extra.Since.IsZero():
			a.running[key] = run{now, extra.Charges}
		default:
			a.running[key] = run{min(extra.Since.Unix(), now), extra.Charges}
		}
	}
}

func (m *meter) accountOf(wl *kueue.Workload) *account {
	return m.accountFor(types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName})
}

func (m *meter) accountFor(queue types.NamespacedName) *account {
	if m.accounts == nil {
		m.accounts = map[types.NamespacedName]*account{}
	}
	if m.accounts[queue] == nil {
		m.accounts[queue] = &account{running: map[types.UID]run{}, ended: spans{}}
	}
	return m.accounts[queue]
}

// queues returns the LocalQueues that may have something to count.
func (m *meter) queues() []types.NamespacedName {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.accounts))
}

// spans returns what a queue has used. Runs that still go on are counted up to until.
func (m *meter) spans(queue types.NamespacedName, until int64) spans {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.accounts[queue]
	if a == nil {
		return nil
	}
	all := maps.Clone(a.ended)
	for _, r := range a.running {
		all.add(r, until)
	}
	return all
}

// forget drops the runs that ended by until.
func (m *meter) forget(queue types.NamespacedName, until int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.accounts[queue]
	if a == nil {
		return
	}
	// The map is replaced, because maps never shrink and the first one has a span for every stored finished Workload.
	left := spans{}
	for s, amount := range a.ended {
		if s.to > until {
			left[s] = amount
		}
	}
	a.ended = left
	if len(left) == 0 && len(a.running) == 0 {
		delete(m.accounts, queue)
	}
}

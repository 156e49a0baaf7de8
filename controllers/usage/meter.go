package usage

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/workload"
)

// run is an interval, in Unix seconds, during which a Workload was charged the same. While it lasts, to is unset.
type run struct {
	from, to int64
	charges  []engine.Charge
}

// runs are those of one LocalQueue, by key. A key is a Workload's UID, or that of extraKey.
type runs map[types.UID][]run

func (all runs) add(key types.UID, r run, to int64) {
	if r.to = to; r.from < to && len(r.charges) > 0 {
		all[key] = append(all[key], r)
	}
}

// extraKey names what a Workload's live pods are charged beyond its admission.
func extraKey(uid types.UID) types.UID { return uid + "/pods" }

// account has the runs of one LocalQueue.
type account struct {
	running map[types.UID]run
	ended   runs
}

// end moves the run that a key has now, if any, to those that have ended.
func (a *account) end(key types.UID, at int64) {
	a.ended.add(key, a.running[key], at)
	delete(a.running, key)
}

// meter remembers the runs that no checkpoint has wholly counted. The zero value is ready.
type meter struct {
	mu       sync.Mutex
	accounts map[types.NamespacedName]*account
	// version is the highest resourceVersion among the Workloads that it has observed.
	version string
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
	if cur != nil && !atLeast(m.version, cur.ResourceVersion) {
		m.version = cur.ResourceVersion
	}
	sameRun := admitted(old) && admitted(cur) && changedAt(old, workload.Admitted) == changedAt(cur, workload.Admitted)
	goesOn := sameRun && running(old) && running(cur)
	if goesOn && old.Generation == cur.Generation && !resized(old, cur) {
		return
	}
	if running(old) {
		end := endOf(cur, now)
		if !sameRun && admitted(cur) {
			end = min(end, changedAt(cur, workload.Admitted)) // The watch missed a release.
		}
		m.accountOf(old).end(old.UID, end)
	}
	switch {
	case goesOn:
		m.accountOf(cur).running[cur.UID] = run{from: now, charges: engine.ChargesOf(cur)}
	case running(cur):
		m.accountOf(cur).running[cur.UID] = run{from: changedAt(cur, workload.Admitted), charges: engine.ChargesOf(cur)}
	case admitted(cur) && !sameRun && workload.Is(cur, workload.Finished):
		m.accountOf(cur).ended.add(cur.UID, run{from: changedAt(cur, workload.Admitted), charges: engine.ChargesOf(cur)}, endOf(cur, now))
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
		a, key := m.accountFor(extra.LocalQueue), extraKey(extra.UID)
		a.end(key, now)
		switch {
		case len(extra.Charges) == 0:
		case extra.Since.IsZero():
			a.running[key] = run{from: now, charges: extra.Charges}
		default:
			a.running[key] = run{from: min(extra.Since.Unix(), now), charges: extra.Charges}
		}
	}
}

func queueOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}
}

func (m *meter) accountOf(wl *kueue.Workload) *account { return m.accountFor(queueOf(wl)) }

func (m *meter) accountFor(queue types.NamespacedName) *account {
	if m.accounts == nil {
		m.accounts = map[types.NamespacedName]*account{}
	}
	if m.accounts[queue] == nil {
		m.accounts[queue] = &account{running: map[types.UID]run{}, ended: runs{}}
	}
	return m.accounts[queue]
}

// queues returns the LocalQueues that may have something to count.
func (m *meter) queues() []types.NamespacedName {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.accounts))
}

// uncounted returns the runs of a queue that have ended, and those that go on. The latter are cut off at until, or at
// the later time that further has for their key.
func (m *meter) uncounted(queue types.NamespacedName, until int64, further map[types.UID]int64) runs {
	m.mu.Lock()
	defer m.mu.Unlock()
	a, all := m.accounts[queue], runs{}
	if a == nil {
		return nil
	}
	for key, ended := range a.ended {
		all[key] = slices.Clone(ended)
	}
	for key, r := range a.running {
		all.add(key, r, max(until, further[key]))
	}
	return all
}

// forget drops what a ledger has counted, given the result of uncounted and its time until.
func (m *meter) forget(queue types.NamespacedName, counted runs, until int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.accounts[queue]
	if a == nil {
		return
	}
	// The map is replaced, because maps never shrink and the first one has a run for every stored finished Workload.
	left := runs{}
	for key, ended := range a.ended {
		for _, r := range ended {
			r.from = max(r.from, lastEnd(counted[key]))
			left.add(key, r, r.to)
		}
	}
	a.ended = left
	for key, r := range a.running {
		if end := lastEnd(counted[key]); end > max(until, r.from) {
			a.running[key] = run{from: end, charges: r.charges}
		}
	}
	if len(left) == 0 && len(a.running) == 0 {
		delete(m.accounts, queue)
	}
}

func lastEnd(some []run) (end int64) {
	for _, r := range some {
		end = max(end, r.to)
	}
	return end
}

// owes reports whether wl has used anything before a time that is not yet in its ledger. That is known only once the
// meter has observed this version of it.
func (m *meter) owes(wl *kueue.Workload, until int64) (owes, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.accounts[queueOf(wl)]; a != nil {
		r, goesOn := a.running[wl.UID]
		owes = goesOn && r.from < until || len(a.ended[wl.UID])+len(a.ended[extraKey(wl.UID)]) > 0
	}
	return owes, atLeast(m.version, wl.ResourceVersion)
}

func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}

package usage

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// run is an interval, in Unix seconds, during which a Workload was charged the same. While it lasts, to is unset.
type run struct {
	// began stays as it is, while from moves up as a ledger counts the run.
	began, from, to int64
	charges         []engine.Charge
	// of is the latest version of its Workload, and job the ID of the record that it belongs to. That is empty for stray pods.
	of  *kueue.Workload
	job string
	// ofPods means that it is for what the pods took beyond the admission.
	ofPods bool
	// shown means that the stored Workload goes on showing the run, so that its job's record does not need it yet.
	shown bool
	// stale means that the job was over before this leader began.
	stale bool
}

func runOf(wl *kueue.Workload, from int64) run {
	return run{began: from, from: from, charges: engine.ChargesOf(wl), of: wl, job: recordID(wl)}
}

// runs are those of one LocalQueue, by key. A key is a Workload's UID, or that of ledger.PodsKey.
type runs map[types.UID][]run

// add keeps even a run of no length, which counts among the runs of its job.
func (all runs) add(key types.UID, r run, to int64) {
	if r.of != nil {
		r.to = max(to, r.began)
		r.from = min(r.from, r.to)
		all[key] = append(all[key], r)
	}
}

// account has what the ledger of one LocalQueue may lack.
type account struct {
	running map[types.UID]run
	ended   runs
	// ends are by the ID of their record.
	ends map[string]*end
}

// stop moves the run that a key has now, if any, to those that have ended.
func (a *account) stop(key types.UID, at int64) {
	a.ended.add(key, a.running[key], at)
	delete(a.running, key)
}

// meter remembers the runs and the ends of jobs that no checkpoint has wholly counted. The zero value is ready.
type meter struct {
	mu       sync.Mutex
	accounts map[types.NamespacedName]*account
	// announced has the ID of the record of each Workload whose end was noted before the write that shows it.
	announced map[types.UID]string
	// version is the highest resourceVersion among the Workloads that it has observed.
	version string
}

func admitted(wl *kueue.Workload) bool {
	return wl != nil && wl.Spec.QueueName != "" && wl.Status.Admission != nil && workload.Is(wl, workload.Admitted)
}

func running(wl *kueue.Workload) bool { return admitted(wl) && workload.HasQuota(wl) }

func admittedAt(wl *kueue.Workload) int64 { return workload.ChangedAt(wl, workload.Admitted) }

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
	m.observeRun(old, cur, now)
	m.observeEnd(old, cur, now)
}

func (m *meter) observeRun(old, cur *kueue.Workload, now int64) {
	sameRun := admitted(old) && admitted(cur) && admittedAt(old) == admittedAt(cur)
	goesOn := sameRun && running(old) && running(cur)
	if goesOn && old.Generation == cur.Generation && !resized(old, cur) {
		// The older version would otherwise stay in memory.
		r := m.accountOf(cur).running[cur.UID]
		r.of, r.job = cur, recordID(cur)
		m.accountOf(cur).running[cur.UID] = r
		return
	}
	if running(old) {
		at := workload.RunEnd(cur, now)
		if !sameRun && admitted(cur) {
			at = min(at, admittedAt(cur)) // The watch missed a release.
		}
		m.accountOf(old).stop(old.UID, at)
	}
	switch {
	case goesOn:
		m.accountOf(cur).running[cur.UID] = runOf(cur, now)
	case running(cur):
		m.accountOf(cur).running[cur.UID] = runOf(cur, admittedAt(cur))
	case admitted(cur) && !sameRun && workload.Is(cur, workload.Finished):
		r := runOf(cur, admittedAt(cur))
		r.stale = old == nil && over(cur)
		m.accountOf(cur).ended.add(cur.UID, r, workload.RunEnd(cur, now))
	}
}

// observeEnd notes the ends that were not announced, because somebody else made the write or no leader saw it.
func (m *meter) observeEnd(old, cur *kueue.Workload, now int64) {
	var e *end
	switch {
	case old == nil && over(cur) && getsRecord(cur):
		e = &end{of: cur, id: recordID(cur), at: endedAt(cur, now), stale: true}
	case old == nil:
	case ends(old, cur) && m.announced[old.UID] != recordID(cmp.Or(cur, old)):
		last := cmp.Or(cur, old)
		e = &end{of: last, id: recordID(last), at: endedAt(last, now)}
	case over(cur):
		delete(m.announced, old.UID)
	case old.Spec.QueueName != cur.Spec.QueueName && getsRecord(old) && workload.HasRun(old):
		e = &end{of: old, id: recordID(old), at: now, moved: true}
	}
	if cur == nil {
		delete(m.announced, old.UID)
	}
	if e != nil {
		m.accountOf(e.of).ends[e.id] = e
	}
}

// prepare is for a write that turns read into want, which is nil for a deletion. It notes the end of the job, if that write ends it, and
// returns up to when the ledger must have the present run.
func (m *meter) prepare(read, want *kueue.Workload, now int64) (until int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if id := recordID(cmp.Or(want, read)); ends(read, want) && m.announced[read.UID] != id {
		m.accountOf(read).ends[id] = &end{of: cmp.Or(want, read), id: id, at: now, final: true}
		m.announced[read.UID] = id
	}
	return workload.RunEnd(want, now)
}

// observeExtras keeps each Workload's extra charge as a run of its own, beside that of its admission.
func (m *meter) observeExtras(changed []engine.Extra, now int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, extra := range changed {
		wl := extra.Workload
		if wl.Spec.QueueName == "" {
			continue
		}
		a, key := m.accountOf(wl), ledger.PodsKey(wl.UID)
		a.stop(key, now)
		if len(extra.Charges) == 0 {
			continue
		}
		r := run{began: now, charges: extra.Charges, of: wl, ofPods: true}
		if !extra.Since.IsZero() {
			r.began = min(extra.Since.Unix(), now)
		}
		if !extra.Stray {
			r.job = recordID(wl)
		}
		r.from = r.began
		a.running[key] = r
	}
}

func queueOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}
}

func (m *meter) accountOf(wl *kueue.Workload) *account {
	if m.accounts == nil {
		m.accounts, m.announced = map[types.NamespacedName]*account{}, map[types.UID]string{}
	}
	queue := queueOf(wl)
	if m.accounts[queue] == nil {
		m.accounts[queue] = &account{running: map[types.UID]run{}, ended: runs{}, ends: map[string]*end{}}
	}
	return m.accounts[queue]
}

// queues returns the LocalQueues that may have something to count.
func (m *meter) queues() []types.NamespacedName {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.accounts))
}

// state reports whether the ledger of a queue may lack anything, and whether anything still runs there.
func (m *meter) state(queue types.NamespacedName) (lacks, runs bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.accounts[queue]
	return a != nil, a != nil && len(a.running) > 0
}

// batch is what one checkpoint adds to a ledger. Its runs cover all that was used before until.
type batch struct {
	until int64
	runs  runs
	ends  map[string]*end
	// ended says how many of the first runs of each key had ended.
	ended map[types.UID]int
}

// uncounted returns the runs of a queue that have ended, and those that go on. The latter are cut off at until, or at
// the time that further has for their key, since a write is about to erase them.
func (m *meter) uncounted(queue types.NamespacedName, until int64, further map[types.UID]int64) batch {
	m.mu.Lock()
	defer m.mu.Unlock()
	a, b := m.accounts[queue], batch{until: until, runs: runs{}, ended: map[types.UID]int{}}
	if a == nil {
		return b
	}
	b.ends = maps.Clone(a.ends)
	for key, ended := range a.ended {
		b.runs[key], b.ended[key] = slices.Clone(ended), len(ended)
	}
	for key, r := range a.running {
		erasedAt := further[key]
		if e := b.ends[r.job]; e != nil && e.final {
			erasedAt = e.at
		}
		r.shown = erasedAt == 0 && !r.ofPods
		if to := cmp.Or(erasedAt, until); to > r.from || erasedAt != 0 {
			b.runs.add(key, r, to)
		}
	}
	return b
}

// forget drops what a ledger has counted, given the result of uncounted.
func (m *meter) forget(queue types.NamespacedName, counted batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.accounts[queue]
	if a == nil {
		return
	}
	// The maps are replaced, because maps never shrink and the first ones have something for every stored finished Workload.
	left, endsLeft := runs{}, map[string]*end{}
	for key, ended := range a.ended {
		for _, r := range ended[counted.ended[key]:] {
			r.from = max(r.from, lastEnd(counted.runs[key]))
			left.add(key, r, r.to)
		}
	}
	for id, e := range a.ends {
		if counted.ends[id] != e {
			endsLeft[id] = e
		}
	}
	a.ended, a.ends = left, endsLeft
	for key, r := range a.running {
		if end := lastEnd(counted.runs[key]); end > max(counted.until, r.from) {
			r.from = end
			a.running[key] = r
		}
	}
	if len(left)+len(endsLeft)+len(a.running) == 0 {
		delete(m.accounts, queue)
	}
}

func lastEnd(some []run) (end int64) {
	for _, r := range some {
		end = max(end, r.to)
	}
	return end
}

// knows reports whether the meter has observed this version of a Workload.
func (m *meter) knows(wl *kueue.Workload) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return atLeast(m.version, wl.ResourceVersion)
}

// ledgerLacks reports whether the ledger of wl lacks its end, or anything that it has used before a time.
func (m *meter) ledgerLacks(wl *kueue.Workload, until int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.accounts[queueOf(wl)]
	if a == nil {
		return false
	}
	r, goesOn := a.running[wl.UID]
	uncounted := func(r run) bool { return r.from < r.to }
	return goesOn && r.from < until || a.ends[recordID(wl)] != nil ||
		slices.ContainsFunc(a.ended[wl.UID], uncounted) || slices.ContainsFunc(a.ended[ledger.PodsKey(wl.UID)], uncounted)
}

func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}

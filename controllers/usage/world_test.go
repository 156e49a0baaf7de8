package usage

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

var (
	queue    = types.NamespacedName{Namespace: "team", Name: "main"}
	february = time.Date(2026, time.February, 1, 0, 0, 0, 0, time.UTC).Unix()
)

// world stands for the API server and one leader after another. A Workload's name is its UID.
type world struct {
	now       int64
	workloads map[types.UID]*kueue.Workload
	meter     *meter
	ledger    *sluice.UsageLedger
	pages     map[string]*sluice.UsagePage
	// dies, unless it is nil, says whether the leader dies between a checkpoint and the write that has waited for it.
	dies func() bool
}

func newWorld() *world {
	return &world{now: february - 100, workloads: map[types.UID]*kueue.Workload{}, meter: new(meter), ledger: &sluice.UsageLedger{ObjectMeta: metav1.ObjectMeta{Name: queue.Name}}, pages: map[string]*sluice.UsagePage{}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) submit(uid types.UID, user string) {
	wl := &kueue.Workload{Spec: kueue.WorkloadSpec{QueueName: queue.Name, PodSets: []kueue.PodSet{{Name: "main", Count: 2}}}}
	wl.ObjectMeta = metav1.ObjectMeta{
		Namespace: queue.Namespace, Name: string(uid), UID: uid, CreationTimestamp: metav1.Unix(w.now, 0),
		Finalizers: []string{workload.Finalizer}, Annotations: map[string]string{workload.UserAnnotation: user},
	}
	w.workloads[uid] = wl
	w.meter.observe(nil, wl, w.now)
}

// edit is a write of the operator's.
func (w *world) edit(uid types.UID, change func(wl *kueue.Workload, now time.Time)) {
	old, cur := w.workloads[uid], w.workloads[uid].DeepCopy()
	change(cur, time.Unix(w.now, 0))
	w.keep(old, cur)
	w.workloads[uid] = cur
	w.meter.observe(old, cur, w.now)
}

func (w *world) admit(uid types.UID, name corev1.ResourceName, amount string) {
	if w.workloads[uid] == nil {
		w.submit(uid, "")
	}
	w.edit(uid, func(wl *kueue.Workload, now time.Time) {
		wl.Status.ReclaimablePods = nil
		workload.Reserve(wl, &kueue.Admission{ClusterQueue: "shared", PodSetAssignments: []kueue.PodSetAssignment{{
			Name: "main", Flavors: map[corev1.ResourceName]string{name: "spot"}, ResourceUsage: corev1.ResourceList{name: resource.MustParse(amount)},
		}}}, nil, now)
	})
}

func release(wl *kueue.Workload, now time.Time) { workload.Release(wl, "", "", now) }
func preempt(wl *kueue.Workload, now time.Time) { workload.Preempt(wl, "", "", now) }
func succeed(wl *kueue.Workload, now time.Time) {
	workload.Finish(wl, workload.ReasonSucceeded, "", now)
}
func letGo(wl *kueue.Workload, _ time.Time) { wl.Finalizers = nil }

func halve(wl *kueue.Workload, _ time.Time) {
	wl.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: 1}}
}

func timeOut(wl *kueue.Workload, now time.Time) {
	wl.Spec.Active = new(false)
	wl.Generation++
	workload.Evict(wl, workload.ReasonDeactivated, workload.CauseOutOfTime, "Out of time", now)
}

// keep does what Controller.Keep does before a write.
func (w *world) keep(old, cur *kueue.Workload) {
	if !erases(old, cur) && !ends(old, cur) {
		return
	}
	if until := w.meter.prepare(old, cur, w.now); w.meter.ledgerLacks(old, until) {
		further := map[types.UID]int64{}
		if running(old) {
			further[old.UID] = until
		}
		w.checkpointWith(w.now-5, stored, further, nil)
	}
	if w.dies != nil && w.dies() {
		w.restart()
		w.keep(old, cur)
	}
}

// remove deletes a Workload, and takes its finalizer off.
func (w *world) remove(uid types.UID) {
	w.edit(uid, func(wl *kueue.Workload, now time.Time) { wl.DeletionTimestamp = new(metav1.NewTime(now)) })
	old, last := w.workloads[uid], w.workloads[uid].DeepCopy()
	last.Finalizers = nil
	w.keep(old, last)
	delete(w.workloads, uid)
	w.meter.observe(old, nil, w.now)
}

func (w *world) restart() {
	w.meter = new(meter)
	for _, wl := range w.workloads {
		w.meter.observe(nil, wl, w.now)
	}
}

// fate is what becomes of the writes of a checkpoint.
type fate int

const (
	stored fate = iota
	// unanswered are stored, but the leader does not learn that.
	unanswered
	onlyPages
)

// checkpoint reports whether there was anything to write.
func (w *world) checkpoint(until int64, writes fate) bool {
	return w.checkpointWith(until, writes, nil, nil)
}

func (w *world) checkpointWith(until int64, writes fate, further map[types.UID]int64, openJobs map[string]string) bool {
	b := w.meter.uncounted(queue, until, further)
	planned := must(planCheckpoint(w.ledger, b, facts{
		now: w.now, cohortOf: func(string) string { return "lab" }, goesOn: func(*kueue.Workload) bool { return false }, openJobs: openJobs,
		workload: func(name string) *kueue.Workload { return w.workloads[types.UID(name)] },
	}))
	for _, page := range planned.pages {
		w.pages[page.Name] = page
	}
	if planned.want != nil && writes != onlyPages {
		w.ledger = new(sluice.UsageLedger)
		if err := json.Unmarshal(must(json.Marshal(planned.want)), w.ledger); err != nil {
			panic(err)
		}
	}
	if writes == stored {
		w.meter.forget(queue, b)
	}
	return planned.want != nil
}

// contents returns all stored days and records, with any duplicates.
func (w *world) contents() (days []ledger.Day, records []ledger.Record) {
	recent := must(ledger.RecentOf(w.ledger))
	days, records = recent.Days, recent.Jobs
	for _, page := range w.pages {
		var (
			ofDays ledger.DayPage
			ofJobs []ledger.Record
		)
		into := map[ledger.Content]any{ledger.Days: &ofDays, ledger.Jobs: &ofJobs}[ledger.Content(page.Labels[ledger.ContentLabel])]
		if err := packed.Decode(page.Data, into); err != nil {
			panic(err)
		}
		records = append(records, ofJobs...)
		if ofDays.Number < recent.DayPages {
			days = append(days, ofDays.Days...)
		}
	}
	return days, records
}

func (w *world) want(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, entry := range w.ledger.Entries {
		for name, seconds := range entry.ResourceSeconds {
			got = append(got, fmt.Sprint(entry.Month, " ", entry.Flavor, " ", name, " ", &seconds))
		}
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

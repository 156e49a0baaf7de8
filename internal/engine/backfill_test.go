package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/workload"
)

// timetable plays jobs that end at or before their limits, in a random tree where q1 has backfill.
type timetable struct {
	*chaos
	choices map[string][]choice
	// promised is the latest start of the job that holds the place, by the model.
	promised map[string]int64
	// backfilled counts the starts behind a held job with a finite place, and kept the promises that came due.
	backfilled, kept *int
}

const unlimited = int64(forever)

func endOf(wl *kueue.Workload) int64 {
	if limit := wl.Spec.MaximumExecutionTimeSeconds; limit != nil {
		return workload.Condition(wl, workload.Admitted).LastTransitionTime.Unix() + int64(*limit)
	}
	return unlimited
}

// usageAt counts the jobs that may still run at a time.
func (m *model) usageAt(at int64) loads {
	usage := loads{}
	for _, wl := range m.workloads {
		if workload.HasQuota(wl) && endOf(wl) > at {
			usage.add(wl.Status.Admission.ClusterQueue, reservedBy(wl), 1)
		}
	}
	return usage
}

func (tt *timetable) fitsAt(m *model, wl *kueue.Workload, at int64, extra ...func(loads)) bool {
	usage := m.usageAt(at)
	for _, add := range extra {
		add(usage)
	}
	return slices.ContainsFunc(tt.choices[wl.Name], func(c choice) bool { return m.fits(wl.Spec.QueueName, c.need, usage) })
}

// earliest returns when the limits of the running jobs first let wl start.
func (tt *timetable) earliest(m *model, wl *kueue.Workload, now int64) int64 {
	if tt.fitsAt(m, wl, now) {
		return now
	}
	first := unlimited
	for _, other := range m.workloads {
		if workload.HasQuota(other) && endOf(other) < first && tt.fitsAt(m, wl, endOf(other)) {
			first = endOf(other)
		}
	}
	return first
}

func arrivalOrder(a, b *kueue.Workload) int {
	return cmp.Or(cmp.Compare(workload.Priority(b), workload.Priority(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
}

func (tt *timetable) slotOwner(m *model) *kueue.Workload {
	for _, wl := range slices.SortedFunc(maps.Values(m.workloads), arrivalOrder) {
		if state(wl) == "waiting" && wl.Spec.QueueName == "q1" && tt.fitsAt(m, wl, unlimited) {
			return wl
		}
	}
	return nil
}

// pass decides, and checks each admission against the promise to the job that holds the place at that moment.
func (tt *timetable) pass() {
	m, now := tt.model(), tt.now.Unix()
	tt.decide()
	for _, d := range tt.flights {
		held, started := tt.slotOwner(m), d.Apply(tt.now)
		if held != nil {
			tt.promise(m, held)
		}
		before := m.usageAt(now)
		m.workloads[started.Name] = started
		if held == nil {
			continue
		}
		queue, need := started.Status.Admission.ClusterQueue, reservedBy(started)
		switch promised := tt.promised[held.Name]; {
		case held.Name == started.Name:
			if now > promised {
				tt.fail("%s starts %d s after its place", held.Name, now-promised)
			}
			*tt.kept++
		case queue != "q1" && (!m.borrows(queue, need, need, before) || arrivalOrder(started, held) < 0):
			delete(tt.promised, held.Name) // Owners and earlier borrowers are not bound.
		case tt.earliest(m, held, now) > promised:
			tt.fail("%s delays %s", started.Name, held.Name)
		case promised != unlimited:
			*tt.backfilled++
		}
	}
	tt.settle()
	m = tt.model()
	if held := tt.slotOwner(m); held != nil {
		tt.promise(m, held)
		tt.checkNothingIdles(m, held)
	}
}

// promise keeps the earliest time that wl was given since it took the place.
func (tt *timetable) promise(m *model, wl *kueue.Workload) {
	at := tt.earliest(m, wl, tt.now.Unix())
	if earlier, found := tt.promised[wl.Name]; found {
		at = min(at, earlier)
	}
	tt.promised = map[string]int64{wl.Name: at}
}

// checkNothingIdles finds a job that fits, would not delay the held one, and waits all the same.
func (tt *timetable) checkNothingIdles(m *model, held *kueue.Workload) {
	now := tt.now.Unix()
	at, usage := tt.earliest(m, held, now), m.usageAt(now)
	for _, name := range tt.namesIn("waiting") {
		wl := m.workloads[name]
		cq, limit := m.queueOf(wl), wl.Spec.MaximumExecutionTimeSeconds
		for _, c := range tt.choices[wl.Name] {
			if m.fits(cq.Name, c.need, usage) && (wl == held || limit != nil && now+int64(*limit) <= at ||
				at != unlimited && tt.fitsAt(m, held, at, func(then loads) { then.add(cq.Name, c.need, 1) })) {
				tt.fail("%s waits although it fits and would not delay %s", name, held.Name)
			}
		}
	}
}

// advance moves to the next end of a job, or by that much if it is sooner.
func (tt *timetable) advance(seconds int64) {
	next := tt.now.Unix() + seconds
	for _, name := range tt.namesIn("running") {
		next = min(next, endOf(tt.workload(name)))
	}
	tt.now = time.Unix(next, 0)
	for _, name := range tt.namesIn("running") {
		if endOf(tt.workload(name)) == next {
			tt.remove(tt.workload(name))
		}
	}
}

func (tt *timetable) arrive(t *rapid.T) {
	if len(tt.namesIn("waiting")) > 12 {
		return
	}
	tt.submitted++
	requests := pick(t, "cpu=1", "cpu=2", "cpu=1,disk=1", "cpu=1,gpu=1", "disk=2")
	wl := newWorkload(fmt.Sprint("w", tt.submitted), pick(t, "q1", "q1", "q1", "q2", "q3"), pick[int32](t, 0, 0, 0, 0, 1), newPodSet("set0", pick[int32](t, 1, 1, 2, 4), requests, nil))
	if !oneIn(t, 8) {
		wl.Spec.MaximumExecutionTimeSeconds = new(pick[int32](t, 10, 20, 30, 60, 100))
	}
	tt.put(wl)
	tt.choices[wl.Name] = tt.model().choices(wl, get[kueue.ClusterQueue](tt.world, wl.Spec.QueueName), leastCounts(wl))
}

func TestBackfillNeverDelaysTheHeldJob(t *testing.T) {
	t.Parallel()
	backfilled, kept := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		tt := &timetable{chaos: newChaos(t, Config{}), choices: map[string][]choice{}, backfilled: &backfilled, kept: &kept}
		for _, cq := range all[*kueue.ClusterQueue](tt.world) {
			cq = cq.DeepCopy()
			cq.Spec.Preemption, cq.Spec.StopPolicy, cq.Spec.QueueingStrategy = &kueue.ClusterQueuePreemption{}, "", ""
			tt.put(cq)
		}
		tt.put(&sluice.QueuePolicy{ObjectMeta: named("q1"), Spec: sluice.QueuePolicySpec{Backfill: true}})
		t.Repeat(map[string]func(*rapid.T){
			"arrive":    tt.arrive,
			"burst":     func(t *rapid.T) { tt.arrive(t); tt.arrive(t); tt.arrive(t) },
			"time":      func(t *rapid.T) { tt.advance(pick[int64](t, 1, 10, 30)) },
			"end early": tt.on(func(_ *rapid.T, name string) { tt.remove(tt.workload(name)) }, "running"),
			"crash":     func(*rapid.T) { tt.restart(tt.keys()) },
			"":          func(*rapid.T) { tt.pass() },
		})
	})
	t.Logf("%d jobs were backfilled, and %d started from a place", backfilled, kept)
	if backfilled == 0 || kept == 0 {
		t.Error("the runs show nothing")
	}
}

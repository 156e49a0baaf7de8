package multicluster

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/workload"
)

// The Workloads of these tests change at t0, and a lost worker is waited for a minute.
var t0 = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// change is something that has happened to a Workload or to its copy.
type change func(*kueue.Workload)

func with(conditionType, reason string, after time.Duration) change {
	return func(wl *kueue.Workload) { workload.SetCondition(wl, conditionType, true, reason, "why", t0.Add(after)) }
}

func checkIs(state kueue.CheckState) change {
	return func(wl *kueue.Workload) { wl.Status.AdmissionChecks[0].State = state }
}

func nominated(workers ...string) change {
	return func(wl *kueue.Workload) { wl.Status.NominatedClusterNames = workers }
}

func reserved(wl *kueue.Workload) {
	wl.Status.Admission = &kueue.Admission{}
	with(workload.QuotaReserved, "QuotaReserved", 0)(wl)
}

func admitted(wl *kueue.Workload) {
	reserved(wl)
	with(workload.Admitted, "Admitted", 0)(wl)
}

func dispatched(wl *kueue.Workload) { workload.Dispatch(wl, "a", t0) }

func running(wl *kueue.Workload) {
	dispatched(wl)
	admitted(wl)
	checkIs(kueue.CheckReady)(wl)
}

func evicted(wl *kueue.Workload)    { workload.Evict(wl, workload.ReasonPreempted, "", "why", t0) }
func deleted(wl *kueue.Workload)    { wl.DeletionTimestamp = &metav1.Time{Time: t0} }
func otherQueue(wl *kueue.Workload) { wl.Spec.QueueName = "other" }

// factsAt returns the facts about a Workload that has quota and a Pending check for the workers a and b.
func factsAt(after time.Duration, changes ...change) facts {
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "wl", UID: "uid"}}
	wl.Status.AdmissionChecks = []kueue.AdmissionCheckState{{Name: "dispatch", State: kueue.CheckPending}}
	reserved(wl)
	for _, apply := range changes {
		apply(wl)
	}
	return facts{wl: wl, check: "dispatch", clusters: []string{"a", "b"}, lostTimeout: time.Minute, now: t0.Add(after)}
}

// connected returns a worker that has been connected since t0 and has no copy.
func connected(name string) workerFacts {
	return workerFacts{name: name, connected: true, loopBegan: t0}
}

// withCopy returns a connected worker that has a copy of the Workload of factsAt.
func withCopy(t *testing.T, name string, changes ...change) workerFacts {
	t.Helper()
	copied, err := copyWorkload(factsAt(0).wl, name, "here")
	if err != nil {
		t.Fatal(err)
	}
	for _, apply := range changes {
		apply(copied)
	}
	w := connected(name)
	w.copied = copied
	return w
}

func batchJob(t *testing.T) job {
	t.Helper()
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	return job{gvk: kind.GVK, kind: kind}
}

// describe lists all that a step does to the Workload of f. Times count from t0.
func describe(f facts, s step) string {
	var parts []string
	add := func(present bool, words ...any) {
		if present {
			parts = append(parts, strings.TrimSpace(fmt.Sprintln(words...)))
		}
	}
	add(s.action != noAction, map[action]string{
		clean: "clean", createCopy: "create copy", updateCopy: "update copy", openGate: "open gate",
		deactivateCopy: "deactivate copy", sendJob: "send job", followJob: "follow job",
	}[s.action])
	add(s.warning != "", "warn")
	if s.obstacle != nil {
		add(true, "avoid until", s.obstacle.until.Sub(t0))
	}
	if want := s.want; want != nil {
		add(workload.Worker(want) != workload.Worker(f.wl), "dispatch to", cmp.Or(workload.Worker(want), "nobody"))
		add(len(want.Status.NominatedClusterNames) > 0, "nominate", want.Status.NominatedClusterNames)
		preempting, last := workload.PreemptingWorkers(want)
		add(len(preempting) > 0, "allow", preempting, "at", last.Sub(t0))
		for _, conditionType := range []string{workload.Evicted, workload.Finished} {
			if workload.Is(want, conditionType) && !workload.Is(f.wl, conditionType) {
				add(true, conditionType, workload.Condition(want, conditionType).Reason)
			}
		}
		if before, after := f.checkIn(f.wl), f.checkIn(want); after != nil {
			add(after.State != before.State || after.Message != before.Message, after.State+":", after.Message)
		}
	}
	add(s.eventType != "", s.eventType, "event")
	add(!s.deadline.IsZero(), "wake at", s.deadline.Sub(t0))
	return strings.Join(parts, " | ")
}

// wantStep also fails if deciding changes the Workload, which belongs to a cache.
func wantStep(t *testing.T, f facts, decide func() step, want string) {
	t.Helper()
	before := f.wl.DeepCopy()
	if got := describe(f, decide()); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if !reflect.DeepEqual(before, f.wl) {
		t.Error("the cached Workload was changed")
	}
}

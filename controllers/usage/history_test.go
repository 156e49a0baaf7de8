package usage

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// life is the truth about one record.
type life struct {
	User       string
	Outcome    ledger.Outcome
	RunSeconds int64
	Used       float64
}

// The truth is added up second by second. Leaders die at any point, and a checkpoint may be lost or get no answer.
func TestUsageByQueueUserAndJobIsExactAcrossCrashes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		w.dies = func() bool { return rapid.IntRange(0, 3).Draw(t, "dies") == 3 }
		var slots [3]types.UID
		lives, byUser, submitted := map[string]life{}, map[string]float64{}, 0
		conclude := func(uid types.UID, outcome ledger.Outcome) {
			if id := recordID(w.workloads[uid]); lives[id].Outcome == "" {
				lives[id] = life{workload.User(w.workloads[uid]), outcome, lives[id].RunSeconds, lives[id].Used}
			}
		}
		for range rapid.IntRange(1, 80).Draw(t, "steps") {
			slot := &slots[rapid.IntRange(0, len(slots)-1).Draw(t, "slot")]
			uid, wl := *slot, w.workloads[*slot]
			switch step := rapid.IntRange(0, 12).Draw(t, "step"); {
			case wl == nil:
				submitted++
				*slot = types.UID(fmt.Sprint("job", submitted))
				w.submit(*slot, rapid.SampledFrom([]string{"alice", "bob", ""}).Draw(t, "user"))
			case step <= 2 && !workload.Active(wl):
				w.edit(uid, func(wl *kueue.Workload, _ time.Time) { wl.Spec.Active = nil })
			case step <= 2 && !admitted(wl):
				w.admit(uid, "cpu", "2")
			case step == 3 && running(wl):
				w.edit(uid, halve)
			case step == 4 && running(wl):
				w.edit(uid, preempt)
				w.edit(uid, release)
			case step == 5 && running(wl):
				w.edit(uid, timeOut)
				conclude(uid, ledger.TimedOut)
				w.edit(uid, release)
			case step == 6 && running(wl):
				conclude(uid, ledger.Succeeded)
				w.edit(uid, succeed)
			case step <= 7 && workload.Is(wl, workload.Finished):
				w.edit(uid, letGo)
			case step == 8:
				conclude(uid, ledger.Deleted)
				w.remove(uid)
			case step == 9:
				w.checkpoint(w.now-rapid.Int64Range(0, 5).Draw(t, "lag"), rapid.SampledFrom([]fate{stored, unanswered, onlyPages}).Draw(t, "fate"))
			case step == 10:
				w.restart()
			case step == 11:
				w.edit(uid, func(wl *kueue.Workload, _ time.Time) { wl.Generation++ })
			}
			seconds := rapid.Int64Range(0, 9).Draw(t, "seconds")
			w.now += seconds
			for _, wl := range w.workloads {
				if running(wl) {
					used, l := float64(seconds)*1000*float64(2-workload.Reclaimable(wl, "main")), lives[recordID(wl)]
					l.RunSeconds, l.Used = l.RunSeconds+seconds, l.Used+used
					lives[recordID(wl)] = l
					byUser[workload.User(wl)] += used
				}
			}
		}
		for _, uid := range slices.Sorted(maps.Keys(w.workloads)) {
			conclude(uid, ledger.Deleted)
			w.remove(uid)
		}
		w.checkpoint(w.now, stored)

		days, records := w.contents()
		recorded := map[string]life{}
		for _, r := range records {
			recorded[r.ID] = life{r.User, r.Outcome, r.RunSeconds, r.Used["cpu"]}
		}
		if diff := gocmp.Diff(lives, recorded); diff != "" || len(records) != len(recorded) {
			t.Errorf("%d records (-want +got):\n%s", len(records), diff)
		}
		var ofQueue, ofUsers ledger.Sums
		for _, entry := range w.ledger.Entries {
			ofQueue.Add(ledger.SumsOf(entry))
		}
		byDay, inYear := maps.Clone(byUser), maps.Clone(byUser)
		for _, row := range days {
			ofUsers.Add(row.Used)
			byDay[row.User] -= row.Used["cpu"]
		}
		for _, row := range must(ledger.SpendingOf(w.ledger)) {
			if row.Period == "2026" {
				inYear[row.User] -= row.Used["cpu"]
			}
		}
		for user := range byDay {
			if byDay[user] != 0 || inYear[user] != 0 {
				t.Errorf("of what %q has used, the days lack %v and the spending %v", user, byDay[user], inYear[user])
			}
		}
		if ofQueue["cpu"] != ofUsers["cpu"] {
			t.Errorf("the queue has used %v, and its users %v", ofQueue, ofUsers)
		}
		if left := must(ledger.RecentOf(w.ledger)).Unfinished; len(left) > 0 {
			t.Errorf("jobs that have gone are unfinished: %v", left)
		}
	})
}

func TestARecordHasEveryRunAndEviction(t *testing.T) {
	w := newWorld()
	began := w.now
	w.submit("a", "alice")
	for range 2 {
		w.now += 10
		w.admit("a", "cpu", "2")
		w.now += 100
		w.edit("a", preempt)
		w.edit("a", release)
		w.restart()
	}
	w.admit("a", "cpu", "2")
	w.now += 50
	w.edit("a", succeed)
	// Its pods outlive it.
	extra := engine.Extra{Workload: w.workloads["a"], Charges: engine.ChargesOf(w.workloads["a"])}
	w.meter.observeExtras([]engine.Extra{extra}, w.now)
	w.now += 7
	w.edit("a", letGo)
	w.now++
	w.meter.observeExtras([]engine.Extra{{Workload: extra.Workload}}, w.now)
	w.checkpoint(w.now, stored)

	want := []ledger.Record{{
		ID: "a", APIVersion: "kueue.x-k8s.io/v1beta2", Kind: "Workload", Name: "a", Workload: "a", User: "alice", ClusterQueue: "shared", Flavors: []string{"spot"},
		QueuedAt: began, Start: began + 10, End: began + 270, Runs: 3, RunSeconds: 250, Evictions: map[string]int32{"Preempted": 2}, Used: ledger.Sums{"cpu": 2000 * 257}, Outcome: ledger.Succeeded,
	}}
	if _, got := w.contents(); !gocmp.Equal(want, got) || got[0].WaitSeconds() != 20 {
		t.Errorf("(-want +got):\n%s", gocmp.Diff(want, got))
	}
	w.want(t, "2026-01 spot cpu 180", "2026-02 spot cpu 334")
}

func TestASecondRecordBeginsWhereTheJobWasActivatedAgain(t *testing.T) {
	w := newWorld()
	run := func(stop func(*kueue.Workload, time.Time)) {
		w.now += 10
		w.admit("a", "cpu", "1")
		w.now += 100
		w.edit("a", stop)
		w.edit("a", release)
	}
	w.submit("a", "")
	run(preempt)
	run(timeOut)
	w.now += 1000
	w.edit("a", func(wl *kueue.Workload, now time.Time) {
		wl.Spec.Active = nil
		workload.SetCondition(wl, workload.Requeued, true, "Reactivated", "", now)
	})
	run(preempt)
	w.remove("a")
	var got []string
	_, records := w.contents()
	for _, r := range records {
		got = append(got, fmt.Sprint(r.Outcome, " ", r.WaitSeconds(), r.RunSeconds, r.Evictions))
	}
	if diff := gocmp.Diff([]string{"TimedOut 20 200 map[Preempted:1]", "Deleted 10 100 map[Preempted:1]"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAJobThatLeavesItsQueueLeavesItsRunsThere(t *testing.T) {
	w := newWorld()
	for _, uid := range []types.UID{"moves", "stays", "vanishes"} {
		w.admit(uid, "cpu", "1")
		w.now += 10
		w.edit(uid, release)
	}
	w.edit("moves", func(wl *kueue.Workload, _ time.Time) { wl.Spec.QueueName = "other" })
	w.checkpoint(w.now, stored)
	delete(w.workloads, "vanishes")
	w.restart()
	w.checkpointWith(w.now, stored, nil, map[string]string{"stays": queue.Name, "moves": "other"})
	var got []string
	_, records := w.contents()
	for _, r := range records {
		got = append(got, fmt.Sprint(r.Name, " ", r.Outcome, " ", r.RunSeconds))
	}
	if diff := gocmp.Diff([]string{"moves Requeued 10", "vanishes Deleted 10"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestALedgerOfTheFirstFormatCarriesOn(t *testing.T) {
	w := newWorld()
	w.admit("a", "cpu", "1")
	w.ledger.CountedUntil = metav1.Unix(w.now+40, 0)
	w.ledger.Entries = []sluice.UsageEntry{{Month: "2026-01", Flavor: "spot", ResourceSeconds: corev1.ResourceList{"cpu": resource.MustParse("1040")}}}
	w.now += 50
	w.remove("a")
	w.want(t, "2026-01 spot cpu 1050")
	if rest := ledger.Unattributed(w.ledger, must(ledger.SpendingOf(w.ledger)), ledger.PeriodAt(sluice.Year, time.Unix(w.now, 0))); rest["cpu"] != 1040e3 {
		t.Errorf("what the earlier release has counted is now %v", rest)
	}
	for range 2 {
		if err := attribute(w.ledger, "shared"); err != nil {
			t.Fatal(err)
		}
	}
	if got := fmt.Sprint(must(ledger.SpendingOf(w.ledger))[0]); got != "{{shared  2026} map[cpu:1.05e+06]}" {
		t.Errorf("once a budget goes by it, the spending has %s", got)
	}
}

// The jobs end over ten days in one LocalQueue, which is the worst case for the size of a ledger.
func TestAHundredThousandJobsOfAThousandUsersKeepEveryObjectSmall(t *testing.T) {
	t.Parallel()
	const jobs, atOnce, etcdLimit = 100_000, 1000, 1536 << 10
	w, random, largest := newWorld(), rand.New(rand.NewPCG(1, 2)), 0
	for round := range jobs / atOnce {
		var uids []types.UID
		for range atOnce {
			uid, name := uuid.NewUUID(), fmt.Sprintf("experiment-%d-%05x", random.IntN(500), random.IntN(1<<20))
			w.submit(uid, fmt.Sprintf("oidc:researcher-%d@example.com", random.IntN(1000)))
			wl := w.workloads[uid]
			wl.Name, wl.OwnerReferences = fmt.Sprintf("job-%s-%05x", name, random.IntN(1<<20)), []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: name}}
			w.now += random.Int64N(9)
			w.admit(uid, "cpu", fmt.Sprint(1+random.IntN(64)))
			uids = append(uids, uid)
		}
		for _, uid := range uids {
			w.now += random.Int64N(9)
			w.edit(uid, succeed)
			w.meter.prepare(w.workloads[uid], nil, w.now)
			delete(w.workloads, uid)
		}
		// Pages that were made for a ledger which was then not written must not count twice.
		if round%7 == 0 {
			w.checkpoint(w.now, onlyPages)
		}
		w.checkpoint(w.now-5, stored)
		largest = max(largest, len(must(json.Marshal(w.ledger))))
	}
	var history int64
	for _, page := range w.pages {
		largest = max(largest, len(must(json.Marshal(page))))
		if page.Labels[ledger.ContentLabel] == string(ledger.Jobs) {
			history += ledger.NumberIn(page, ledger.BytesLabel)
		}
	}
	t.Logf("%d pages, %d bytes for each job, and %d in the largest object", len(w.pages), history/jobs, largest)
	if largest > etcdLimit/4 || history/jobs > 150 {
		t.Error("that is too much")
	}

	days, records := w.contents()
	var ofQueue, ofDays, ofJobs ledger.Sums
	for _, entry := range w.ledger.Entries {
		ofQueue.Add(ledger.SumsOf(entry))
	}
	for _, row := range days {
		ofDays.Add(row.Used)
	}
	for _, r := range records {
		ofJobs.Add(r.Used)
	}
	if len(records) != jobs || ofDays["cpu"] != ofQueue["cpu"] || ofJobs["cpu"] != ofQueue["cpu"] || must(ledger.RecentOf(w.ledger)).DayPages == 0 {
		t.Errorf("%d jobs have used %v, their days %v, and their queue %v", len(records), ofJobs, ofDays, ofQueue)
	}
}

func TestALedgerAtAllItsLimitsFitsEtcd(t *testing.T) {
	t.Parallel()
	w, random := newWorld(), rand.New(rand.NewPCG(1, 2))
	w.now = february
	for i := range 2 * max(mostUsers, mostRecorded, mostUnfinished) {
		uid := uuid.NewUUID()
		w.submit(uid, fmt.Sprintf("https://login.example.com/#%016x", random.Uint64()))
		wl := w.workloads[uid]
		name := fmt.Sprintf("experiment-%016x", random.Uint64())
		wl.Name, wl.OwnerReferences = "job-"+name+"-12345", []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: name}}
		w.workloads[types.UID(wl.Name)] = wl
		w.admit(uid, "cpu", "1")
		assigned := w.workloads[uid].Status.Admission.PodSetAssignments[0]
		for _, name := range []corev1.ResourceName{"memory", "nvidia.com/gpu"} {
			assigned.Flavors[name], assigned.ResourceUsage[name] = "spot", resource.MustParse(fmt.Sprint(1+random.IntN(999), "Gi"))
		}
		r := runOf(w.workloads[uid], w.now)
		w.meter.accountOf(wl).stop(uid, w.now)
		w.meter.accountOf(wl).ended.add(uid, r, w.now+1+random.Int64N(9999))
		if i%2 == 0 {
			w.meter.prepare(w.workloads[uid], nil, w.now+10000)
		}
	}
	w.checkpoint(w.now+10000, stored)
	recent, size := must(ledger.RecentOf(w.ledger)), len(must(json.Marshal(w.ledger)))
	t.Logf("%d bytes", size)
	if size > 1<<20 || len(recent.Unfinished) != mostUnfinished || len(recent.Recorded) != mostRecorded || len(recent.Days) != mostUsers+1 {
		t.Errorf("it has %d unfinished jobs, %d recorded ones and %d users", len(recent.Unfinished), len(recent.Recorded), len(recent.Days))
	}
}

func TestPagesExpireByAgeAndThenFromTheLargestNamespace(t *testing.T) {
	now := time.Unix(february, 0)
	var pages []metav1.Object
	add := func(namespace string, content ledger.Content, ages ...int) {
		for _, days := range ages {
			page := must(ledger.NewPage("main", content, nil, 0, now.AddDate(0, 0, -days).Unix()))
			page.Namespace, page.Name, page.Labels[ledger.BytesLabel] = namespace, fmt.Sprint(namespace, "-", content, days), "10"
			pages = append(pages, page)
		}
	}
	add("quiet", ledger.Jobs, 80, 91)
	add("quiet", ledger.Days, 91, 801)
	add("flood", ledger.Jobs, 1, 4, 2, 3)
	var got []string
	for _, page := range expired(pages, now, 90*day, 30) {
		got = append(got, page.GetName())
	}
	if diff := gocmp.Diff([]string{"quiet-days801", "quiet-jobs91", "flood-jobs4", "flood-jobs3"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

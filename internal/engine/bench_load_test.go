package engine

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// stream is Workloads of one size that every queue gets at a steady rate. Times are in milliseconds.
type stream struct {
	count, every, runs int
	priority           int32
	cpus               int
}

// traffic is cohorts of equal queues, which have 20 CPUs, may borrow 100, reclaim from anybody and preempt
// their own lower priorities.
type traffic struct {
	cohorts, queuesEach int
	streams             []stream
}

// The numbers are those of the baseline and large-scale configurations of Kueue's scheduler benchmark.
var traffics = []traffic{
	{5, 6, []stream{{350, 100, 200, 50, 1}, {100, 500, 500, 100, 5}, {50, 1200, 1000, 200, 20}}},
	{10, 100, []stream{{35, 60, 150, 50, 1}, {11, 300, 350, 100, 5}, {4, 700, 700, 200, 20}}},
}

// The admission controller's pace for causes, in milliseconds.
const causesEvery, causesAfter = 200, 500

// replay plays traffic on a simulated clock. Writes take no time, and victims stop at once.
type replay struct {
	*rig
	clock int
	// arrivals, ends and causes are by the time at which they are due.
	arrivals, ends map[int][]*kueue.Workload
	causes         map[int][]types.UID
	runTimes       map[int32]int // by priority
	// alone gives each arrival and each end its own passes, instead of all of one instant together.
	alone bool

	unfinished, admissions, evictions int
}

func newReplay(load traffic, alone bool) *replay {
	r := &replay{
		rig: newRig(Config{}), alone: alone, runTimes: map[int32]int{},
		arrivals: map[int][]*kueue.Workload{}, ends: map[int][]*kueue.Workload{}, causes: map[int][]types.UID{},
	}
	for i := range load.cohorts * load.queuesEach {
		cq := newClusterQueue(fmt.Sprint("q", i), fmt.Sprint("c", i%load.cohorts), "f:cpu=20/borrow=100")
		cq.Spec.Preemption = &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptAny, WithinClusterQueue: kueue.PreemptLowerPriority}
		r.addQueue(cq)
		for _, s := range load.streams {
			r.runTimes[s.priority] = s.runs
			podSet := newPodSet("main", 1, fmt.Sprint("cpu=", s.cpus), nil)
			for n := range s.count {
				wl, due := r.create(cq.Name, s.priority, podSet), (n+1)*s.every
				wl.CreationTimestamp = metav1.Unix(int64(due/1000), 0)
				r.arrivals[due] = append(r.arrivals[due], wl)
				r.unfinished++
			}
		}
	}
	return r
}

func (r *replay) now() time.Time { return time.UnixMilli(int64(r.clock)) }

func (r *replay) run(tb testing.TB) {
	for ; r.unfinished > 0; r.clock += 10 {
		if r.clock > int(time.Hour.Milliseconds()) {
			tb.Fatalf("%d Workloads never finish", r.unfinished)
		}
		for _, wl := range r.ends[r.clock] {
			r.finish(wl)
			r.settleIf(r.alone)
		}
		for _, wl := range r.arrivals[r.clock] {
			r.Observe(wl)
			r.settleIf(r.alone)
		}
		r.settleIf(true)
		r.explain()
		delete(r.ends, r.clock)
		delete(r.arrivals, r.clock)
	}
}

// finish ends and deletes a Workload, unless it was evicted after this admission.
func (r *replay) finish(admitted *kueue.Workload) {
	if w := r.entries[admitted.UID]; w == nil || w.obj != admitted {
		return
	}
	wl := *admitted
	wl.Status.Conditions = slices.Clone(wl.Status.Conditions)
	workload.Finish(&wl, workload.ReasonSucceeded, "", r.now())
	r.Forget(r.store(&wl))
	r.unfinished--
}

func (r *replay) settleIf(due bool) {
	for due {
		decisions := r.Decide(r.now())
		for _, d := range decisions {
			switch wl := r.write(d); d.Action {
			case Admit:
				r.admissions++
				end := r.clock + r.runTimes[workload.Priority(wl)]
				r.ends[end] = append(r.ends[end], wl)
			case Evict:
				r.evictions++
				released := *wl
				released.Status.Conditions = slices.Clone(wl.Status.Conditions)
				workload.Release(&released, workload.ReasonPending, "Stopped", r.now())
				r.store(&released)
			}
		}
		due = len(decisions) > 0
	}
}

// write shows the engine a stored decision twice, as the reply and the watch do.
func (r *replay) write(d *Decision) *kueue.Workload {
	wl := r.stamp(d.Apply(r.now()))
	r.Settle(d, wl)
	r.Observe(wl)
	return wl
}

func (r *replay) explain() {
	if r.clock%causesEvery == 0 {
		r.causes[r.clock+causesAfter] = r.Unexplained()
		r.Changed()
	}
	for _, uid := range r.causes[r.clock] {
		if d := r.Explain(uid); d != nil {
			r.write(d)
		}
	}
	delete(r.causes, r.clock)
}

// BenchmarkTraffic counts all that happens between the arrival of the first Workload and the deletion of the
// last: passes, preemptions, causes, the making of every stored version, and observing it.
func BenchmarkTraffic(b *testing.B) {
	for _, load := range traffics {
		for _, passes := range []string{"instant", "event"} {
			b.Run(fmt.Sprintf("queues=%d/pass=%s", load.cohorts*load.queuesEach, passes), func(b *testing.B) {
				var workloads, admissions, evictions int
				b.ReportAllocs()
				for b.Loop() {
					b.StopTimer()
					r := newReplay(load, passes == "event")
					workloads += r.unfinished
					b.StartTimer()
					r.run(b)
					admissions, evictions = admissions+r.admissions, evictions+r.evictions
				}
				b.ReportMetric(float64(admissions)/b.Elapsed().Seconds(), "admissions/s")
				b.ReportMetric(float64(workloads)/b.Elapsed().Seconds(), "workloads/s")
				b.ReportMetric(float64(evictions)/float64(b.N), "evictions/op")
			})
		}
	}
}

// BenchmarkMillion measures the live heap of an engine with a million waiting Workloads in 1,000 queues, the
// objects included. Each is decoded from JSON and passed through a pool, as in the informer.
func BenchmarkMillion(b *testing.B) {
	const waiting, queues = 1_000_000, 1_000
	for _, kind := range []string{"bare", "of-job"} {
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				before, r, pool := liveHeap(), newRig(Config{}), new(workload.Pool)
				var samples [][]byte
				for i := range queues {
					cq := newClusterQueue(fmt.Sprint("q", i), fmt.Sprint("c", i%10), "f:cpu=20")
					r.addQueue(cq)
					r.submit(cq.Name, 0, newPodSet("main", 1, "cpu=20", nil))
					for _, s := range traffics[1].streams {
						samples = append(samples, sample(cq.Name, s, kind == "of-job"))
					}
				}
				r.decide(b, Admit, queues)
				for i := range waiting {
					wl := new(kueue.Workload)
					if err := json.Unmarshal(samples[i%len(samples)], wl); err != nil {
						b.Fatal(err)
					}
					r.identify(wl)
					pool.Share(wl)
					r.Observe(wl)
				}
				r.decide(b, Admit, 0)
				r.Unexplained()
				b.ReportMetric(float64(liveHeap()-before)/(1<<20), "MiB")
				runtime.KeepAlive(r)
				runtime.KeepAlive(pool)
			}
		})
	}
}

// sample returns a waiting Workload as JSON. One of a Job has its owner, label, finalizer and stored cause.
func sample(queue string, s stream, ofJob bool) []byte {
	wl := newWorkload("", queue, s.priority, newPodSet("main", 1, fmt.Sprint("cpu=", s.cpus), nil))
	if ofJob {
		const uid = "00000000-0000-0000-0000-000000000000"
		wl.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "training-0000000", UID: uid, Controller: new(true), BlockOwnerDeletion: new(true)}}
		wl.Labels, wl.Finalizers, wl.Spec.Active = map[string]string{workload.JobUIDLabel: uid}, []string{workload.Finalizer}, new(true)
		r := newRig(Config{})
		r.addQueue(newClusterQueue(queue, "", "f:cpu=20"))
		r.submit(queue, 1000, newPodSet("main", 1, "cpu=20", nil))
		r.Observe(r.identify(wl))
		r.Decide(time.Time{})
		r.Unexplained()
		wl = r.Explain(wl.UID).Apply(time.Unix(1e9, 0))
	}
	return must(json.Marshal(wl))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

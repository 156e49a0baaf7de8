package engine

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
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

// recording plays traffic on a simulated clock, and notes every call to the engine. Writes take no time,
// and victims stop at once.
type recording struct {
	*rig
	calls []call
	clock int
	// arrivals, ends and causes are by the time at which they are due.
	arrivals, ends map[int][]*kueue.Workload
	causes         map[int][]types.UID
	runTimes       map[int32]int // by priority
	// alone gives each arrival and each end its own passes, instead of all of one instant together.
	alone bool

	workloads, finished, admissions, evictions int
}

// call is made on the recording's engine, and again on each that is measured.
type call func(*player)

type player struct {
	*Engine
	// decisions are those that are not stored yet.
	decisions  []*Decision
	admissions int
}

func (load traffic) queues() *rig {
	r := newRig(Config{})
	for i := range load.cohorts * load.queuesEach {
		cq := newClusterQueue(fmt.Sprint("q", i), fmt.Sprint("c", i%load.cohorts), "f:cpu=20/borrow=100")
		cq.Spec.Preemption = &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptAny, WithinClusterQueue: kueue.PreemptLowerPriority}
		r.addQueue(cq)
	}
	return r
}

func record(tb testing.TB, load traffic, alone, causes bool) *recording {
	r := &recording{
		rig: load.queues(), alone: alone, runTimes: map[int32]int{},
		arrivals: map[int][]*kueue.Workload{}, ends: map[int][]*kueue.Workload{}, causes: map[int][]types.UID{},
	}
	for _, queue := range r.View().ClusterQueues() {
		for _, s := range load.streams {
			r.runTimes[s.priority] = s.runs
			podSet := newPodSet("main", 1, fmt.Sprint("cpu=", s.cpus), nil)
			for due := s.every; due <= s.count*s.every; due += s.every {
				wl := r.create(queue, s.priority, podSet)
				wl.CreationTimestamp = metav1.Unix(int64(due/1000), 0)
				r.arrivals[due] = append(r.arrivals[due], wl)
				r.workloads++
			}
		}
	}
	for ; r.finished < r.workloads; r.clock += 10 {
		if r.clock > int(time.Hour.Milliseconds()) {
			tb.Fatalf("%d Workloads never finish", r.workloads-r.finished)
		}
		for _, wl := range r.ends[r.clock] {
			r.finish(wl)
		}
		for _, wl := range r.arrivals[r.clock] {
			r.do(func(p *player) { p.Observe(wl) })
			r.settleIf(r.alone)
		}
		r.settleIf(true)
		if causes {
			r.explain()
		}
	}
	return r
}

func (r *recording) now() time.Time { return time.UnixMilli(int64(r.clock)) }

func (r *recording) do(c call) []*Decision {
	r.calls = append(r.calls, c)
	p := player{Engine: r.Engine}
	c(&p)
	return p.decisions
}

// finish ends and deletes a Workload, unless it was evicted after this admission.
func (r *recording) finish(admitted *kueue.Workload) {
	if w := r.entries[admitted.UID]; w == nil || w.obj != admitted {
		return
	}
	wl := r.nextVersion(admitted)
	workload.Finish(wl, workload.ReasonSucceeded, "", r.now())
	r.do(func(p *player) { p.Observe(wl); p.Forget(wl) })
	r.finished++
	r.settleIf(r.alone)
}

func (r *recording) nextVersion(wl *kueue.Workload) *kueue.Workload {
	next := *wl
	next.Status.Conditions = slices.Clone(wl.Status.Conditions)
	return r.stamp(&next)
}

func (r *recording) settleIf(due bool) {
	for now := r.now(); due; {
		decisions := r.do(func(p *player) { p.decisions = p.Decide(now) })
		for _, d := range decisions {
			switch wl := r.write(d); d.Action {
			case Admit:
				r.admissions++
				end := r.clock + r.runTimes[workload.Priority(wl)]
				r.ends[end] = append(r.ends[end], wl)
			case Evict:
				r.evictions++
				released := r.nextVersion(wl)
				workload.Release(released, workload.ReasonPending, "Stopped", now)
				r.do(func(p *player) { p.Observe(released) })
			}
		}
		due = len(decisions) > 0
	}
}

// write shows the engine a stored decision twice, as the reply and the watch do.
func (r *recording) write(d *Decision) *kueue.Workload {
	wl := r.stamp(d.Apply(r.now()))
	r.Settle(d, wl)
	r.calls = append(r.calls, func(p *player) {
		if p.decisions[0].Action == Admit {
			p.admissions++
		}
		p.Settle(p.decisions[0], wl)
		p.Observe(wl)
		p.decisions = p.decisions[1:]
	})
	return wl
}

func (r *recording) explain() {
	if r.clock%causesEvery == 0 {
		r.causes[r.clock+causesAfter] = r.Unexplained()
		r.calls = append(r.calls, func(p *player) { p.Unexplained(); p.Changed() })
	}
	for _, uid := range r.causes[r.clock] {
		if d := r.do(func(p *player) { p.decisions = append(p.decisions[:0], p.Explain(uid)) })[0]; d != nil {
			r.write(d)
		}
	}
}

// BenchmarkTraffic replays a recording, so it counts every call that the admission controller makes from the
// first arrival to the last deletion, and none of the work of making and storing the objects.
func BenchmarkTraffic(b *testing.B) {
	for _, load := range traffics {
		for _, mode := range []struct {
			name          string
			alone, causes bool
		}{{"batched", false, false}, {"causes", false, true}, {"singly", true, false}} {
			b.Run(fmt.Sprintf("queues=%d/%s", load.cohorts*load.queuesEach, mode.name), func(b *testing.B) {
				r := record(b, load, mode.alone, mode.causes)
				runtime.GC()
				start := cpuTime(b)
				b.ReportAllocs()
				for b.Loop() {
					p := &player{Engine: load.queues().Engine}
					for _, c := range r.calls {
						c(p)
					}
					if p.admissions != r.admissions || len(p.entries) > 0 {
						b.Fatalf("%d admissions with %d Workloads left, want %d with none", p.admissions, len(p.entries), r.admissions)
					}
				}
				b.ReportMetric(float64(b.N*r.admissions)/b.Elapsed().Seconds(), "admissions/s")
				b.ReportMetric(float64(b.N*r.admissions)/(cpuTime(b)-start).Seconds(), "admissions/cpu-s")
				b.ReportMetric(float64(r.admissions), "admissions/op")
				b.ReportMetric(float64(r.evictions), "evictions/op")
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
					if len(wl.Labels) > 0 {
						wl.Labels[workload.JobUIDLabel] = strings.Clone(string(wl.UID))
					}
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

// sample returns a Workload with its stored cause, as JSON. One of a Job also has an owner, a label and a finalizer.
func sample(queue string, s stream, ofJob bool) []byte {
	wl := newWorkload("", queue, s.priority, newPodSet("main", 1, fmt.Sprint("cpu=", s.cpus), nil))
	if ofJob {
		const uid = "00000000-0000-0000-0000-000000000000"
		wl.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "training-0000000", UID: uid, Controller: new(true), BlockOwnerDeletion: new(true)}}
		wl.Labels, wl.Finalizers, wl.Spec.Active = map[string]string{workload.JobUIDLabel: uid}, []string{workload.Finalizer}, new(true)
	}
	r := newRig(Config{})
	r.addQueue(newClusterQueue(queue, "", "f:cpu=20"))
	r.submit(queue, 1000, newPodSet("main", 1, "cpu=20", nil))
	r.Observe(r.identify(wl))
	r.Decide(time.Time{})
	r.Unexplained()
	return must(json.Marshal(r.Explain(wl.UID).Apply(time.Unix(1e9, 0))))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/placement"
)

// docs/planning.md has the figures of this trace. Arrivals are Poisson, and ask for the given share of the GPUs. Starts and stops
// take no time. Jobs have 1, 2, 4 and so on to 128 GPUs (35, 20, 15, 15, 7, 5, 2 and 1 % of them), cut to the largest size. They
// run for 10 minutes to 8 hours, log-uniformly, and their limits are one to three times that, rounded up to half an hour.
// Utilisation is counted until the last arrival, and waits for all jobs.
const (
	traceGPUs, traceJobs, traceSeeds = 128, 2000, 5
	largeJob                         = 32
	// On racks, a job with more GPUs than one node has is a gang that requires a rack.
	gpusOfNode, gpusOfRack = 8, 32
)

type traceJob struct {
	gpus                   int32
	arrival, length, limit int64
}

// syntheticTrace has Poisson arrivals that ask for that share of the GPUs.
func syntheticTrace(seed uint64, load float64, largest int32) []traceJob {
	random := rand.New(rand.NewPCG(seed, 0))
	sizes := slices.Concat(slices.Repeat([]int32{1}, 35), slices.Repeat([]int32{2}, 20), slices.Repeat([]int32{4}, 15),
		slices.Repeat([]int32{8}, 15), slices.Repeat([]int32{16}, 7), slices.Repeat([]int32{32}, 5), []int32{64, 64, 128})
	jobs, work := make([]traceJob, traceJobs), 0.0
	for i := range jobs {
		length := 600 * math.Pow(48, random.Float64()) // 10 minutes to 8 hours
		const step = 1800
		limit := step * math.Ceil(length*(1+2*random.Float64())/step)
		jobs[i] = traceJob{gpus: min(sizes[random.IntN(len(sizes))], largest), length: int64(length), limit: int64(limit)}
		work += float64(jobs[i].gpus) * length
	}
	at := 0.0
	for i := range jobs {
		at += random.ExpFloat64() * work / (traceGPUs * load * traceJobs)
		jobs[i].arrival = int64(at)
	}
	return jobs
}

// outcome has the GPU time until the last arrival, and each job's wait in hours.
type outcome struct {
	used, offered float64
	large, small  []float64
	// onRacks means that pods are placed, and that the gangs are the large jobs.
	onRacks bool
}

func (o *outcome) utilisation() float64 { return 100 * o.used / o.offered }

func mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}

func (o *outcome) addFlavor(e *Engine) {
	if !o.onRacks {
		e.Observe(&kueue.ResourceFlavor{ObjectMeta: named("f")})
		return
	}
	(&world{engine: e, objects: map[string]metav1.Object{}}).addTopology("f", "rack", "host")
	for i := range traceGPUs / gpusOfNode {
		node := newNode(fmt.Sprint("r", i*gpusOfNode/gpusOfRack), fmt.Sprintf("n%02d", i), "1")
		node.Status.Allocatable["gpu"] = *resource.NewQuantity(gpusOfNode, resource.DecimalSI)
		e.Observe(placement.NewNode(node))
	}
}

func (o *outcome) podSetOf(job traceJob) kueue.PodSet {
	if !o.onRacks {
		return newPodSet("main", job.gpus, "gpu=1", nil)
	}
	perPod := min(job.gpus, gpusOfNode)
	podSet := newPodSet("main", job.gpus/perPod, fmt.Sprint("gpu=", perPod), nil)
	podSet.TopologyRequest = orNil(&kueue.PodSetTopologyRequest{Required: "rack"}, podSet.Count > 1)
	return podSet
}

// replay runs a trace to its end on the engine. Starting and stopping take no time.
func (o *outcome) replay(jobs []traceJob, strategy kueue.QueueingStrategy, backfill bool) {
	e, cq := New(Config{}), newClusterQueue("q", "", fmt.Sprint("f:gpu=", traceGPUs))
	cq.Spec.QueueingStrategy = strategy
	o.addFlavor(e)
	e.Observe(cq)
	e.Observe(newLocalQueue("q", "q"))
	if backfill {
		e.Observe(&sluice.QueuePolicy{ObjectMeta: named("q"), Spec: sluice.QueuePolicySpec{Backfill: true}})
	}
	const epoch = 1e9
	last, ends := jobs[len(jobs)-1].arrival, map[*kueue.Workload]int64{}
	o.offered += float64(traceGPUs * last)
	for next := 0; next < len(jobs) || len(ends) > 0; {
		now := int64(math.MaxInt64)
		if next < len(jobs) {
			now = jobs[next].arrival
		}
		for _, end := range ends {
			now = min(now, end)
		}
		for wl, end := range ends {
			if end == now {
				e.Forget(wl)
				delete(ends, wl)
			}
		}
		for ; next < len(jobs) && jobs[next].arrival == now; next++ {
			wl := newWorkload(strconv.Itoa(next), "q", 0, o.podSetOf(jobs[next]))
			wl.UID, wl.CreationTimestamp = types.UID(wl.Name), metav1.Unix(epoch+now, 0)
			wl.Spec.MaximumExecutionTimeSeconds = new(int32(jobs[next].limit))
			e.Observe(wl)
		}
		for _, d := range e.Decide(time.Unix(epoch+now, 0)) {
			wl := d.Apply(time.Unix(epoch+now, 0))
			e.Observe(wl)
			job := jobs[must(strconv.Atoi(wl.Name))]
			ends[wl] = now + job.length
			o.used += float64(int64(job.gpus) * (min(ends[wl], last) - min(now, last)))
			if wait := float64(now-job.arrival) / 3600; job.gpus >= largeJob || o.onRacks && job.gpus > gpusOfNode {
				o.large = append(o.large, wait)
			} else {
				o.small = append(o.small, wait)
			}
		}
	}
}

func compareOnTrace(tb testing.TB, load float64, largest int32, seeds uint64, onRacks bool) (strict, bestEffort, backfill outcome) {
	strict.onRacks, bestEffort.onRacks, backfill.onRacks = onRacks, onRacks, onRacks
	for seed := range seeds {
		jobs := syntheticTrace(seed+1, load, largest)
		strict.replay(jobs, kueue.StrictFIFO, false)
		bestEffort.replay(jobs, kueue.BestEffortFIFO, false)
		backfill.replay(jobs, kueue.BestEffortFIFO, true)
	}
	for i, o := range []outcome{strict, bestEffort, backfill} {
		name := [...]string{"StrictFIFO", "BestEffortFIFO", "backfill"}[i]
		if started := len(o.large) + len(o.small); started != int(seeds)*traceJobs {
			tb.Fatalf("%s started only %d jobs", name, started)
		}
		tb.Logf("%-14s utilisation %.1f %%; large jobs wait %.1f h on average and %.1f h at most, the others %.1f h",
			name, o.utilisation(), mean(o.large), slices.Max(o.large), mean(o.small))
	}
	return strict, bestEffort, backfill
}

func TestBackfillOnASyntheticTrace(t *testing.T) {
	t.Parallel()
	strict, bestEffort, backfill := compareOnTrace(t, 0.85, traceGPUs, 1, false)
	if backfill.utilisation() < bestEffort.utilisation()-3 || mean(backfill.large) > mean(strict.large) {
		t.Error("backfill should be within 3 points of BestEffortFIFO's utilisation, and large jobs wait no longer than under StrictFIFO")
	}
}

// BenchmarkTrace is run for what it logs.
func BenchmarkTrace(b *testing.B) {
	for _, largest := range []int32{traceGPUs, largeJob} {
		for _, load := range []float64{0.85, 1} {
			b.Run(fmt.Sprintf("largest=%d/load=%g", largest, load), func(b *testing.B) {
				for b.Loop() {
					compareOnTrace(b, load, largest, traceSeeds, false)
				}
			})
		}
	}
}

func TestBackfillOnRacks(t *testing.T) {
	t.Parallel()
	_, bestEffort, backfill := compareOnTrace(t, 0.85, gpusOfRack, 1, true)
	if backfill.utilisation() < bestEffort.utilisation() || mean(backfill.large) > mean(bestEffort.large)*3/4 {
		t.Error("backfill should reach BestEffortFIFO's utilisation, and cut the wait of gangs by a quarter")
	}
}

// BenchmarkTraceOnRacks is run for what it logs.
func BenchmarkTraceOnRacks(b *testing.B) {
	for _, load := range []float64{0.7, 0.85, 1} {
		b.Run(fmt.Sprint("load=", load), func(b *testing.B) {
			for b.Loop() {
				compareOnTrace(b, load, gpusOfRack, traceSeeds, true)
			}
		})
	}
}

// BenchmarkBackfill has a held job that needs all the quota. One operation: a short job arrives, is admitted
// in the gap and ends, while 10,000 that are too long wait.
func BenchmarkBackfill(b *testing.B) {
	for _, running := range []int{100, 10_000} {
		b.Run(fmt.Sprint("running=", running), func(b *testing.B) {
			e, now, serial := New(Config{}), time.Unix(1e9, 0), 0
			e.Observe(&kueue.ResourceFlavor{ObjectMeta: named("f")})
			e.Observe(newClusterQueue("q", "", fmt.Sprint("f:gpu=", running+1)))
			e.Observe(newLocalQueue("q", "q"))
			e.Observe(&sluice.QueuePolicy{ObjectMeta: named("q"), Spec: sluice.QueuePolicySpec{Backfill: true}})
			submit := func(gpus, limit, wantAdmitted int) (stored *kueue.Workload) {
				serial++
				wl := newWorkload(strconv.Itoa(serial), "q", 0, newPodSet("main", int32(gpus), "gpu=1", nil))
				wl.UID, wl.CreationTimestamp, wl.Spec.MaximumExecutionTimeSeconds = types.UID(wl.Name), metav1.Unix(int64(serial), 0), new(int32(limit))
				e.Observe(wl)
				if wantAdmitted == 0 {
					return nil
				}
				decisions := e.Decide(now)
				if len(decisions) != wantAdmitted {
					b.Fatalf("%d decisions, want %d", len(decisions), wantAdmitted)
				}
				stored = decisions[0].Apply(now)
				e.Observe(stored)
				return stored
			}
			for i := range running {
				submit(1, 3600+i%100*60, 1)
			}
			submit(running+1, 3600, 0)
			for range 10_000 {
				submit(1, 86400, 0)
			}
			for b.Loop() {
				e.Forget(submit(1, 60, 1))
			}
		})
	}
}

package engine

import (
	"fmt"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// rig drives an engine with as little work of its own as possible.
type rig struct {
	*Engine
	serial int64
}

func newRig(config Config) *rig {
	r := &rig{Engine: New(config)}
	r.Observe(&kueue.ResourceFlavor{ObjectMeta: named("f")})
	return r
}

func (r *rig) addQueue(cq *kueue.ClusterQueue) {
	r.Observe(cq)
	r.Observe(newLocalQueue(cq.Name, cq.Name))
}

// identify gives wl what the API server does.
func (r *rig) identify(wl *kueue.Workload) *kueue.Workload {
	r.stamp(wl)
	// Like real ones, the UIDs are long and in no order, and a hundred Workloads share a timestamp.
	wl.Name, wl.UID = fmt.Sprintf("job-training-%07d-1a2b3", r.serial), types.UID(fmt.Sprintf("%016x-%019d", uint64(r.serial)*0x9e3779b97f4a7c15, r.serial))
	wl.CreationTimestamp = metav1.Unix(r.serial/100, 0)
	return wl
}

func (r *rig) stamp(wl *kueue.Workload) *kueue.Workload {
	r.serial++
	wl.ResourceVersion = strconv.FormatInt(r.serial, 10)
	return wl
}

func (r *rig) create(queue string, priority int32, podSet kueue.PodSet) *kueue.Workload {
	return r.identify(newWorkload("", queue, priority, podSet))
}

func (r *rig) submit(queue string, priority int32, podSet kueue.PodSet) {
	r.Observe(r.create(queue, priority, podSet))
}

func (r *rig) store(wl *kueue.Workload) *kueue.Workload {
	r.Observe(r.stamp(wl))
	return wl
}

// decide makes a pass and stores its decisions, which must all be of one kind.
func (r *rig) decide(tb testing.TB, action Action, count int) (stored []*kueue.Workload) {
	now := time.Unix(r.serial, 0)
	decisions := r.Decide(now)
	for _, d := range decisions {
		if d.Action != action {
			tb.Fatalf("decision %d, want %d", d.Action, action)
		}
		stored = append(stored, r.store(d.Apply(now)))
	}
	if len(decisions) != count {
		tb.Fatalf("%d decisions of kind %d, want %d", len(decisions), action, count)
	}
	return stored
}

// cpuTime counts all threads, so the collector too. On a busy machine it says more than the clock.
func cpuTime(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// crowd is a kind of backlog in queue q, in which each shape requests another amount of memory.
type crowd struct {
	name   string
	config Config
	// full makes the queues, with room for one Workload in q.
	full     func(r *rig, tb testing.TB)
	requests func(shape int) string
}

func oneCPU(shape int) string { return fmt.Sprintf("cpu=1,memory=%dMi", shape+1) }

// crowdedCohort has q and a neighbour, which borrows as much and cannot be preempted for the backlog of q.
func crowdedCohort(r *rig, tb testing.TB) {
	r.Observe(&kueue.Cohort{ObjectMeta: named("c"), Spec: kueue.CohortSpec{ResourceGroups: resourceGroups("f:cpu=2,memory=0")}})
	for _, name := range []string{"q", "neighbour"} {
		cq := newClusterQueue(name, "c", "f:cpu=0,memory=1Ti")
		cq.Spec.Preemption = &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptAny, WithinClusterQueue: kueue.PreemptLowerPriority}
		r.addQueue(cq)
	}
	r.submit("neighbour", 100, newPodSet("main", 1, "cpu=1", nil))
	r.decide(tb, Admit, 1)
}

var crowds = []crowd{
	{"plain", Config{}, func(r *rig, _ testing.TB) { r.addQueue(newClusterQueue("q", "", "f:cpu=1,memory=1Ti")) }, oneCPU},
	// Half the shapes need all CPUs and little memory, and the others the opposite.
	{"crossed", Config{}, func(r *rig, _ testing.TB) { r.addQueue(newClusterQueue("q", "", "f:cpu=16,memory=1Ti")) }, func(shape int) string {
		if shape%2 == 0 {
			return fmt.Sprintf("cpu=16,memory=%dMi", shape+1)
		}
		return fmt.Sprintf("cpu=1,memory=%dMi", 1<<20-shape)
	}},
	{"preempting", Config{}, crowdedCohort, oneCPU},
	{"fair", Config{FairSharing: []Strategy{FinalShare, InitialShare}}, crowdedCohort, oneCPU},
}

// backlog returns one hand-over behind that many waiting Workloads: the running one ends, the next is
// admitted and stored, and a new one arrives.
func (c crowd) backlog(tb testing.TB, waiting, shapes int) (r *rig, handOver func()) {
	r = newRig(c.config)
	c.full(r, tb)
	for i := range waiting + 1 {
		r.submit("q", int32(i%7), newPodSet("main", 1, c.requests(i%shapes), nil))
	}
	running := r.decide(tb, Admit, 1)[0]
	return r, func() {
		r.Forget(running)
		running = r.decide(tb, Admit, 1)[0]
		r.submit("q", workload.Priority(running), running.Spec.PodSets[0])
	}
}

// inform does what follows a pass at most five times a second, and returns how many causes are in doubt.
func (r *rig) inform() int {
	r.Changed()
	r.View().ClusterQueue("q")
	return len(r.Unexplained())
}

func TestAPassDoesNotLookAtWhatWaits(t *testing.T) {
	for _, c := range crowds {
		t.Run(c.name, func(t *testing.T) {
			r, handOver := c.backlog(t, 4_000, 2_000)
			r.inform()
			before := r.Evaluations()
			handOver()
			if evaluations := r.Evaluations() - before; evaluations == 0 || evaluations > 30 {
				t.Errorf("a hand-over takes %d evaluations behind 2,000 shapes", evaluations)
			}
			// No cause is stored here, so each line that is looked at shows. In a crossed crowd the shortage really moves.
			if doubted := r.inform(); c.name != "crossed" && doubted > 2*frontLength {
				t.Errorf("a hand-over puts the causes of %d Workloads in doubt", doubted)
			}
		})
	}
}

func BenchmarkHandOver(b *testing.B) {
	run := func(c crowd, waiting, shapes int, inform bool) {
		b.Run(fmt.Sprintf("%s/waiting=%d/shapes=%d/inform=%t", c.name, waiting, shapes, inform), func(b *testing.B) {
			r, handOver := c.backlog(b, waiting, shapes)
			r.inform()
			runtime.GC()
			start := cpuTime(b)
			b.ReportAllocs()
			for b.Loop() {
				handOver()
				if inform {
					r.inform()
				}
			}
			b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
		})
	}
	run(crowds[0], 1_000, 1, false)
	run(crowds[0], 100_000, 1, false)
	run(crowds[0], 100_000, 100, false)
	for _, c := range crowds {
		run(c, 100_000, 10_000, false)
	}
	run(crowds[0], 100_000, 10_000, true)
}

// BenchmarkPreemption has 10,000 one-CPU Workloads in 1,000 queues of one cohort, all of which borrow, so
// each is a candidate. One operation is all that the engine does for one preemptor: it finds victims, holds
// the quota, finds them again once the hold is stored, and evicts them.
func BenchmarkPreemption(b *testing.B) {
	const queues, each = 1_000, 10
	for _, mode := range []struct {
		name       string
		strategies []Strategy
		// The preemptor owns the quota that the others borrow, or has to win a share of the cohort's.
		owns bool
	}{
		{"classic", nil, true},
		{"fair-reclaim", []Strategy{FinalShare, InitialShare}, true},
		{"fair-share", []Strategy{FinalShare, InitialShare}, false},
	} {
		for _, victims := range []int{1, 100} {
			b.Run(fmt.Sprintf("%s/victims=%d", mode.name, victims), func(b *testing.B) {
				r := newRig(Config{FairSharing: mode.strategies})
				lent := fmt.Sprint("f:cpu=", queues*each/2)
				preemptor := newClusterQueue("preemptor", "c", lent)
				if !mode.owns {
					r.Observe(&kueue.Cohort{ObjectMeta: named("c"), Spec: kueue.CohortSpec{ResourceGroups: resourceGroups(lent)}})
					preemptor = newClusterQueue("preemptor", "c", "f:cpu=0")
					preemptor.Spec.FairSharing = &kueue.FairSharing{Weight: &resourceGroups("f:cpu=100")[0].Flavors[0].Resources[0].NominalQuota}
				}
				preemptor.Spec.Preemption = &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptAny}
				r.addQueue(preemptor)
				for i := range queues {
					r.addQueue(newClusterQueue(fmt.Sprint("q", i), "c", fmt.Sprint("f:cpu=", each/2)))
				}
				small, large := newPodSet("main", 1, "cpu=1", nil), newPodSet("main", int32(victims), "cpu=1", nil)
				for i := range queues {
					for priority := range int32(each) {
						r.submit(fmt.Sprint("q", i), priority, small)
					}
					r.decide(b, Admit, each)
				}
				b.ReportAllocs()
				for b.Loop() {
					r.submit("preemptor", 0, large)
					held := r.decide(b, Earmark, 1)[0]
					evicted := r.decide(b, Evict, victims)
					b.StopTimer()
					r.Forget(held)
					for _, wl := range evicted {
						r.Forget(wl)
						r.submit(wl.Spec.QueueName, workload.Priority(wl), small)
						r.decide(b, Admit, 1)
					}
					b.StartTimer()
				}
			})
		}
	}
}

package engine

import (
	"fmt"
	"strconv"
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

// behindBacklog returns one hand-over behind that many waiting Workloads: the running one ends, the next is
// admitted and stored, and a new one arrives.
func behindBacklog(tb testing.TB, waiting, shapes int) (r *rig, handOver func()) {
	r = newRig(Config{})
	r.addQueue(newClusterQueue("q", "", "f:cpu=1,memory=1Ti"))
	podSet := func(shape int) kueue.PodSet {
		return newPodSet("main", 1, fmt.Sprintf("cpu=1,memory=%dMi", shape+1), nil)
	}
	for i := range waiting + 1 {
		r.submit("q", int32(i%10), podSet(i%shapes))
	}
	running := r.decide(tb, Admit, 1)[0]
	return r, func() {
		r.Forget(running)
		running = r.decide(tb, Admit, 1)[0]
		r.submit("q", workload.Priority(running), running.Spec.PodSets[0])
	}
}

func TestAPassDoesNotLookAtWhatWaits(t *testing.T) {
	evaluations := func(waiting int) int {
		r, handOver := behindBacklog(t, waiting, 1)
		before := r.Evaluations()
		handOver()
		handOver()
		return r.Evaluations() - before
	}
	if few, many := evaluations(100), evaluations(10_000); few != many || few == 0 {
		t.Errorf("a hand-over evaluates %d Workloads behind 100, and %d behind 10,000", few, many)
	}
}

func BenchmarkHandOver(b *testing.B) {
	for _, size := range []struct{ waiting, shapes int }{{1_000, 1}, {100_000, 1}, {1_000, 100}, {100_000, 100}, {100_000, 10_000}} {
		b.Run(fmt.Sprintf("waiting=%d/shapes=%d", size.waiting, size.shapes), func(b *testing.B) {
			_, handOver := behindBacklog(b, size.waiting, size.shapes)
			b.ReportAllocs()
			for b.Loop() {
				handOver()
			}
		})
	}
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
					held := r.decide(b, Hold, 1)[0]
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

package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func (r *run) scale(job *batchv1.Job, pods int) {
	r.patchJob(job, fmt.Sprintf(`{"spec": {"parallelism": %d}}`, pods))
}

// awaitSize waits until just so many pods of a Job run, and its Workload has that count.
func (r *run) awaitSize(job *batchv1.Job, size int) (running sets.Set[types.UID]) {
	r.until(fmt.Sprint(size, " pods of ", job.Name, " to run"), func() error {
		pods, _ := r.pods.List(labels.SelectorFromSet(labels.Set{batchv1.JobNameLabel: job.Name})) // A lister's List never fails.
		running = sets.New[types.UID]()
		for _, pod := range pods {
			if runs(pod) {
				running.Insert(pod.UID)
			}
		}
		if wl := r.workloadOf(job); wl == nil || int(wl.Spec.PodSets[0].Count) != size || !is("Admitted")(wl) {
			return stateOf(wl)
		}
		return harness.Differ(len(running), size)
	})
	return running
}

func TestKillAtEveryWriteOfAGrowthAndAShrink(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=3", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	job, urgent := r.Job("job", "main", harness.Elastic(1, 1)), harness.NewJob("urgent", "main", r.PriorityOf(1))
	first := r.WantSize(batchv1.JobNameLabel+"=job", 1, 0)
	var grown, shrunk, smallest sets.Set[types.UID]
	r.live(14, func() {
		r.scale(job, 3)
		grown = r.awaitSize(job, 3)
		r.awaitPod(r.createJob(urgent), "run", runs)
		shrunk = r.awaitSize(job, 2)
		r.scale(job, 1)
		smallest = r.awaitSize(job, 1)
	})
	for _, other := range []sets.Set[types.UID]{first, shrunk, smallest} {
		r.WantSurvivors(grown, other)
	}
	r.WantEvictions()
}

func TestKillAtEveryWriteOfAnEvictionDuringAGrowth(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=2", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	job, urgent := r.Job("job", "main", harness.Elastic(1, 0)), harness.NewJob("urgent", "main", r.PriorityOf(1), harness.Requests("cpu=2"))
	r.WantSize(batchv1.JobNameLabel+"=job", 1, 0)
	r.live(9, func() {
		r.scale(job, 3)
		r.until("a growth to have quota", func() error {
			return harness.Differ(slices.ContainsFunc(r.workloads.List(), func(wl any) bool { return is("sluice.dev/Grown")(wl.(*kueue.Workload)) }), true)
		})
		r.awaitPod(r.createJob(urgent), "run", runs)
	})
	r.Finish("urgent")
	r.WantSize(batchv1.JobNameLabel+"=job", 2, 1)
}

// elastic runs a Job whose size changes a few times, while others take its surplus or evict it.
func (l *load) elastic(spec *batchv1.Job, dice *rand.Rand) {
	harness.Elastic(pick[int32](dice, 1, 2), pick[int32](dice, 0, 1, 1))(spec)
	harness.Requests("cpu=1")(spec)
	spec.Spec.BackoffLimit = new(int32(1000))
	job := l.createJob(spec)
	l.awaitPod(job, "run", runs)
	for range 1 + dice.IntN(3) {
		l.scale(job, pick(dice, 1, 2, 3, 4, 6))
		time.Sleep(time.Duration(dice.IntN(2000)) * time.Millisecond)
	}
	// It never ends by itself, and others need its quota.
	l.deleteJob(job)
	l.awaitNoWorkload(job)
}

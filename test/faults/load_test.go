package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

var (
	onlySeed    = flag.Uint64("seed", 0, "the one seed for TestRandomLoad, instead of its usual few")
	jobCount    = flag.Int("jobs", 40, "how many jobs TestRandomLoad submits")
	leastFaults = flag.Int("faults", 25, "how many faults TestRandomLoad must inject")
	podless     = flag.Float64("podless", 0.2, "the share of TestRandomLoad's jobs that are Jobs without pods, which cost the control plane less")
)

const (
	// leastWrites is what a job costs the operator. Most cost more, so there are more faults than were asked for.
	leastWrites = 5
	mostUsers   = 150
	// mostKept jobs stay to the end. Each new replica reads all that is left.
	mostKept = 50
	gates    = "kueue.x-k8s.io/admission-gated-by"
)

func TestRandomLoad(t *testing.T) {
	seeds := []uint64{1, 2, 3}
	if *onlySeed != 0 {
		seeds = []uint64{*onlySeed}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Logf("to replay: go test ./test/faults -v -timeout=1h -run=TestRandomLoad -seed=%d -jobs=%d -faults=%d -podless=%g", seed, *jobCount, *leastFaults, *podless)
			users := min(*jobCount, mostUsers)
			l := newLoad(begin(t, "--leader-elect-renew-deadline=3s"), users)
			stories := make([]func(), *jobCount)
			for i := range stories {
				name := fmt.Sprint("n", i)
				stories[i] = func() { l.story(name, diceFor(seed, name), i < 2*mostKept && i%2 == 0) }
			}
			began := time.Now()
			l.play(atRandom(seed, float64(*leastFaults)/float64(leastWrites**jobCount)), users, stories...)
			t.Logf("%d jobs in %s: %v", *jobCount, time.Since(began).Round(time.Second), l.told)
			t.Logf("%d evictions", l.evictions.Load())
			t.Logf("%d faults: %s", l.faults.count(), l.faults)
			if l.faults.count() < *leastFaults {
				t.Errorf("want at least %d faults", *leastFaults)
			}
		})
	}
}

// load is three queues that borrow from and preempt each other, with about a third of the quota that their users want,
// and a fourth that stands alone.
type load struct {
	*run
	queues     []string
	priorities []harness.JobOption

	mu   sync.Mutex
	told map[string]int
}

func newLoad(r *run, users int) *load {
	l := &load{run: r, queues: []string{"a", "b", "c"}, told: map[string]int{}}
	l.priorities = []harness.JobOption{r.PriorityOf(0), r.PriorityOf(0), r.PriorityOf(1), r.PriorityOf(2)}
	spot := map[string]string{"example.com/pool": r.Namespace}
	r.Flavor("plain", kueue.ResourceFlavorSpec{})
	r.Flavor("spot", kueue.ResourceFlavorSpec{NodeLabels: spot, Tolerations: []corev1.Toleration{{Key: "example.com/spot", Operator: corev1.TolerationOpExists}}})
	// Each flavor has room for the largest job.
	cpus := max(4, users/10)
	quota := fmt.Sprint("cpu=", cpus)
	// The racks have room for two of the three quotas, so that a placed job waits now for quota and now for nodes.
	r.TopologyFlavor("racks", harness.Rack, harness.Host)
	for _, path := range []string{"r1/n1", "r1/n2", "r2/n3", "r2/n4"} {
		r.Node("racks", path, fmt.Sprint("cpu=", cpus/2))
	}
	for name, opts := range map[string][]harness.QueueOption{
		"a": {harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptAny)},
		"b": {harness.Preemption(kueue.PreemptNever, kueue.PreemptLowerPriority), harness.BorrowingLimit("cpu=2")},
		"c": {harness.LendingLimit("cpu=2"), harness.StrictFIFO},
	} {
		r.ClusterQueue(name, append([]harness.QueueOption{r.InCohort("all"), r.Quota("plain", quota), r.Quota("spot", quota), r.Quota("racks", quota)}, opts...)...)
		r.LocalQueue(name, name)
	}
	// In the cohort, a pod that stops slowly seldom has the last quota. Here it does.
	r.ClusterQueue("alone", r.Quota("plain", quota), r.Quota("racks", quota), harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	r.LocalQueue("alone", "alone")
	return l
}

func (l *load) tell(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told[what]++
}

// story is all that one user does about one job. Unless it is kept, the last thing is to delete it.
func (l *load) story(name string, dice *rand.Rand, kept bool) {
	job := harness.NewJob(name, pick(dice, l.queues...), pick(dice, l.priorities...),
		harness.Pods(pick[int32](dice, 1, 1, 2)), harness.Requests(pick(dice, "cpu=1", "cpu=1", "cpu=2")),
		harness.Annotation("example.com/owner", name), harness.PodAnnotation("example.com/owner", name))
	remove := func() { l.deleteJob(job) }
	cheap, roll := dice.Float64() < *podless, dice.IntN(100)
	if !cheap && dice.IntN(2) == 0 {
		stopsSlowly(dice)(job)
	}
	placed := onPods(pick(dice, "kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology"), harness.Rack)
	switch {
	case cheap:
		l.tell("Job without pods")
		job.Spec.ManagedBy = new("example.com/test")
		l.job(job, dice)
	case roll < 14:
		l.tell("elastic Job")
		if dice.IntN(3) == 0 {
			placed(job)
		}
		if dice.IntN(2) == 0 {
			job.Labels[harness.QueueLabel] = "alone"
		}
		l.elastic(job, dice)
		return
	case roll < 28:
		l.tell("Job")
		sleeps(dice.IntN(3))(job)
		l.job(job, dice)
	case roll < 37:
		l.tell("placed Job")
		sleeps(dice.IntN(3))(job)
		placed(job)
		l.job(job, dice)
	case roll < 53:
		stopsSlowly(dice)(job)
		if dice.IntN(3) == 0 {
			placed(job)
		}
		l.cutShort(job, dice)
		return
	case roll < 57:
		l.tell("Job that never fits")
		job.Labels[harness.QueueLabel] = "a"
		harness.Requests("cpu=1000")(job)
		l.awaitWorkload(l.createJob(job), "explained", decided)
	case roll < 71:
		l.tell("pod")
		sleeps(dice.IntN(3))(job)
		l.pod(podLike(job))
		remove = func() { l.deletePods(podLike(job)) }
	case roll < 93:
		if roll < 83 {
			l.tell("pod group")
		} else {
			l.tell("placed pod group")
			placed(job)
		}
		sleeps(dice.IntN(3))(job)
		harness.Pods(2)(job)
		l.group(job.Name, groupLike(job))
		remove = func() { l.deletePods(groupLike(job)...) }
	default:
		l.tell("LeaderWorkerSet")
		harness.Pods(2)(job)
		set := l.createSet(job)
		l.awaitWorkload(set, "ready", is("PodsReady"))
		// It never ends by itself, and others need its quota.
		remove, kept = func() { l.deleteSet(set) }, false
	}
	if !kept {
		remove()
	}
}

func stopsSlowly(dice *rand.Rand) harness.JobOption { return stopsAfter(pick(dice, "2s", "3s", "5s")) }

// cutShort runs a Job that never ends by itself, and then a Job of the largest size that wants its quota. The first is
// either deleted or left for the second to preempt.
func (l *load) cutShort(spec *batchv1.Job, dice *rand.Rand) {
	spec.Labels[harness.QueueLabel] = "alone"
	l.priorities[0](spec)
	next := spec.DeepCopy()
	next.Name += "-next"
	for _, edit := range []harness.JobOption{harness.Pods(2), harness.Requests("cpu=2"), sleeps(0)} {
		edit(next)
	}
	l.awaitPod(l.createJob(spec), "run", runs)
	if dice.IntN(2) == 0 {
		l.tell("Job that is deleted while it runs")
		l.deleteJob(spec)
	} else {
		l.tell("Job that an urgent one follows")
		l.priorities[len(l.priorities)-1](next)
		defer l.deleteJob(spec)
	}
	l.awaitWorkload(l.createJob(next), "finished", concluded)
	l.deleteJob(next)
}

// job sees a Job through, and meddles with some on the way.
func (l *load) job(spec *batchv1.Job, dice *rand.Rand) {
	meddling := dice.IntN(20)
	pause := func() { time.Sleep(time.Duration(dice.IntN(1000)) * time.Millisecond) }
	if meddling == 0 {
		spec.Annotations[gates] = "example.com/first,example.com/second"
	}
	if meddling == 1 || meddling == 2 {
		sleeps(3)(spec)
	}
	job := l.createJob(spec)
	switch meddling {
	case 0:
		for _, left := range []string{`"example.com/second"`, "null"} {
			pause()
			l.patchJob(job, fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, gates, left))
		}
	case 1, 2:
		l.awaitWorkload(job, "admitted", is("Admitted"))
		pause()
		l.patchWorkload(job, `{"spec": {"active": false}}`)
		pause()
		l.patchWorkload(job, `{"spec": {"active": true}}`)
	case 3:
		pause()
		l.deleteJob(job)
		harness.Pods(2)(spec)
		job = l.createJob(spec)
	case 4, 5:
		l.scribble(job, pause)
	}
	if spec.Spec.ManagedBy != nil {
		l.complete(job)
	}
	l.awaitWorkload(job, "finished", concluded)
}

// scribble adds to a Job and its Workload what another controller might, while the operator works on them.
func (l *load) scribble(job *batchv1.Job, pause func()) {
	l.patchWorkload(job, `{"metadata": {"labels": {"example.com/seen": "true"}}}`)
	l.until("the Workload of "+job.Name+" to take a condition", func() error {
		wl := l.workloadOf(job).DeepCopy()
		if wl == nil {
			return stateOf(wl)
		}
		addCondition(wl, "example.com/Seen")
		_, err := l.Workloads.UpdateStatus(l.Ctx, wl, metav1.UpdateOptions{})
		return err
	})
	pause()
	l.patchJob(job, `{"metadata": {"labels": {"example.com/seen": "true"}, "annotations": {"example.com/note": "kept"}, "finalizers": ["example.com/keep"]}}`)
}

// complete does the work of the controller of a Job without pods.
func (l *load) complete(job *batchv1.Job) {
	l.until("Job "+job.Name+" to start", func() error {
		cached, err := l.jobs.Get(job.Name)
		if err != nil || cached.UID != job.UID || *cached.Spec.Suspend {
			return errors.Join(err, stateOf(l.workloadOf(job)))
		}
		done, now := cached.DeepCopy(), metav1.Now()
		done.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: *job.Spec.Completions, Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
		}}
		_, err = l.Jobs.UpdateStatus(l.Ctx, done, metav1.UpdateOptions{})
		return err
	})
}

// pod waits until a pod has succeeded, and submits it again when it is preempted.
func (l *load) pod(spec *corev1.Pod) {
	l.until("pod "+spec.Name+" to succeed", func() error {
		pod, err := l.keep(spec)
		if err != nil {
			return err
		}
		if wl := l.workloadOf(pod); wl == nil || !concluded(wl) {
			return stateOf(wl)
		}
		return nil
	})
}

// group waits until all members have succeeded, and submits those again that are preempted.
func (l *load) group(name string, members []*corev1.Pod) {
	l.until("group "+name+" to finish", func() error {
		cached, _, _ := l.workloads.GetByKey(cache.NewObjectName(l.Namespace, name).String()) // An informer's store never fails.
		wl, _ := cached.(*kueue.Workload)
		if wl != nil && concluded(wl) {
			return nil
		}
		problem := stateOf(wl)
		for _, member := range members {
			_, err := l.keep(member)
			problem = errors.Join(problem, err)
		}
		return problem
	})
}

// keep returns a pod as it is cached. If it is gone, it submits another.
func (l *load) keep(spec *corev1.Pod) (*corev1.Pod, error) {
	pod, err := l.pods.Get(spec.Name)
	if err != nil {
		_, refusal := l.Kube.CoreV1().Pods(l.Namespace).Create(l.Ctx, spec, metav1.CreateOptions{})
		return nil, errors.Join(err, refusal)
	}
	return pod, nil
}

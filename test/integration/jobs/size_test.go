package jobs

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func indexed(job *batchv1.Job) { job.Spec.CompletionMode = new(batchv1.IndexedCompletion) }

func TestPartialAdmission(t *testing.T) {
	for name, c := range map[string]struct {
		opts        []harness.JobOption
		completions int32
	}{
		"parallelism": {nil, 5},
		"completions": {[]harness.JobOption{indexed, harness.Annotation("kueue.x-k8s.io/job-completions-equal-parallelism", "true")}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			e := suite.Parallel(t)
			e.Queue("main", "cpu=3")
			created := e.Job("job", "main", append(c.opts, harness.Pods(5), harness.Annotation(minPods, "2"))...)
			runningPods(e, "job", 3)
			e.Must(harness.Differ(*harness.Get(e, e.Jobs, "job").Spec.Completions, c.completions))
			wl := e.WantCondition("job", is("PodsReady", "Started"))
			e.Must(harness.Differ(wl.Spec.PodSets[0].Count, 5))
			e.Must(harness.Differ(wl.Status.ReclaimablePods, nil))
			wantRefusal(e, tryEdit(e, "job", harness.Pods(5), func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(4)) }), "cannot change while it is running")

			setActive(e, "job", false)
			e.Must(harness.Differ(e.WantCondition("job", isNot("QuotaReserved", "")).UID, wl.UID))
			e.Must(harness.Differ(harness.Get(e, e.Jobs, "job").Spec, created.Spec))
		})
	}
}

func TestIndexesThatFailForGoodGiveTheirQuotaBack(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	e.Job("first", "main", harness.Pods(4), indexed, func(job *batchv1.Job) { job.Spec.BackoffLimit, job.Spec.BackoffLimitPerIndex = nil, new(int32(0)) })
	pods := runningPods(e, "first", 4)
	e.Job("second", "main", harness.Requests("cpu=2"))
	e.WantWaiting("second", "cpu")
	for _, pod := range pods[:2] {
		e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, pod.Name, 1))
	}
	e.WantRunning("second")
	e.Must(harness.Differ(e.WorkloadOf("first").Status.ReclaimablePods, []kueue.ReclaimablePod{{Name: "main", Count: 2}}))
}

// Its parallelism is above its completions, which must not count as pods that are done.
func TestOnlyPodsThatAreDoneAreReclaimed(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=3")
	e.Job("job", "main", harness.Pods(3), func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(10)) })
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, runningPods(e, "job", 3)[0].Name, 0))
	e.Eventually("one reclaimable pod", func() error {
		return harness.Differ(e.WorkloadOf("job").Status.ReclaimablePods, []kueue.ReclaimablePod{{Name: "main", Count: 1}})
	})

	setActive(e, "job", false)
	e.WantCondition("job", isNot("QuotaReserved", ""))
	e.Job("other", "main")
	e.WantRunning("other")
	setActive(e, "job", true)
	runningPods(e, "job", 2)
}

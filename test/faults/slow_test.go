package faults

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// whileAPodStops plays a story that leaves a Job's pod terminating, and another Job in need of its quota. The pod stops only
// once the operator has come to rest, so one that frees quota early has started the other Job by then, and the closing
// checks say so.
func (r *run) whileAPodStops(faults plan, story func() (slow, next *batchv1.Job)) {
	r.T.Helper()
	var pod *corev1.Pod
	var next *batchv1.Job
	r.play(faults, 1, func() {
		var slow *batchv1.Job
		slow, next = story()
		pod = r.awaitPod(slow, "terminate", terminates)
		r.awaitWorkload(next, "explained or admitted", decided)
	})
	r.Settle()
	r.play(faults, 1, func() {
		r.until("pod "+pod.Name+" to be let go", func() error {
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "0s"}}}`, cluster.StopAfter)
			_, err := r.Kube.CoreV1().Pods(r.Namespace).Patch(r.Ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
		r.finishJob(next)
	})
}

// slowJob runs a Job on all the quota of a new queue. Its pod never stops by itself.
func (r *run) slowJob() *batchv1.Job {
	r.Queue("main", "cpu=1", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	job := r.Job("slow", "main", stopsAfter(cluster.Never))
	r.WantCondition("slow", harness.Condition{Type: "PodsReady", Status: "True"})
	return job
}

func TestKillAtEveryWriteWhileAVictimStopsSlowly(t *testing.T) {
	r := begin(t)
	victim, urgent := r.slowJob(), harness.NewJob("urgent", "main", r.PriorityOf(1))
	r.whileAPodStops(killAtEveryWrite, func() (slow, next *batchv1.Job) { return victim, r.createJob(urgent) })
	r.WantEvictions("slow")
}

func TestKillAtEveryWriteWhileADeletedJobStopsSlowly(t *testing.T) {
	r := begin(t)
	deleted := r.slowJob()
	r.whileAPodStops(killAtEveryWrite, func() (slow, next *batchv1.Job) {
		r.deleteJob(deleted)
		return deleted, r.createJob(harness.NewJob("next", "main"))
	})
}

// An administrator removes the finalizer of a deleted Job's Workload. The leader that decides on the next Job has
// started after that, and has only the pod to go by.
func TestKillAtEveryWriteWhileAPodOutlivesItsWorkload(t *testing.T) {
	r := begin(t)
	deleted := r.slowJob()
	r.whileAPodStops(killAtEveryWrite, func() (slow, next *batchv1.Job) {
		r.deleteJob(deleted)
		r.awaitPod(deleted, "terminate", terminates)
		r.awaitWorkload(deleted, "deleted", func(wl *kueue.Workload) bool { return wl.DeletionTimestamp != nil })
		r.patchWorkload(deleted, `{"metadata": {"finalizers": null}}`)
		r.awaitNoWorkload(deleted)
		return deleted, r.createJob(harness.NewJob("next", "main"))
	})
}

// The same Job is the next one: its new pod must not start on the quota of its old one.
func TestAJobIsQueuedAgainWhileItStopsSlowly(t *testing.T) {
	r := begin(t)
	job := r.slowJob()
	r.whileAPodStops(noFaults, func() (slow, next *batchv1.Job) {
		r.patchWorkload(job, `{"spec": {"active": false}}`)
		r.awaitPod(job, "terminate", terminates)
		r.patchWorkload(job, `{"spec": {"active": true}}`)
		return job, job
	})
}

// A Job starts and is deleted, and all that time the operator's watch shows no pod of it.
func TestAJobStopsSlowlyBehindAStalledWatchOfPods(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=1")
	r.whileAPodStops(func(request request) fault {
		if request.method == http.MethodPatch && request.resource == "jobs" && request.name == "slow" && request.nth == 1 {
			return fault{kind: delayWatch, watch: "pods", stall: 5 * time.Second}
		}
		return fault{}
	}, func() (slow, next *batchv1.Job) {
		slow = r.createJob(harness.NewJob("slow", "main", stopsAfter(cluster.Never)))
		r.awaitPod(slow, "run", runs)
		next = r.createJob(harness.NewJob("next", "main"))
		r.deleteJob(slow)
		return slow, next
	})
	if r.faults.count(delayWatch) == 0 {
		t.Error("the watch was never stalled")
	}
}

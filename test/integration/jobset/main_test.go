// Package jobset tests JobSets beside the real JobSet controller and its webhooks.
package jobset

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

var suite = harness.Suite{Controllers: []cluster.Controller{cluster.JobSet}}

func TestMain(m *testing.M) { suite.Main(m) }

const (
	inMain = "{kueue.x-k8s.io/queue-name: main}"
	// The JobSet "set" has these Jobs, each with one pod of one CPU.
	leader, worker0, worker1 = "set-leader-0", "set-workers-0", "set-workers-1"
)

func jobSets(e *harness.Env) harness.Objects { return e.Objects("jobsets.v1alpha2.jobset.x-k8s.io") }

// manifest returns a JobSet with those labels, which its Jobs have too, and one more line in its spec.
func manifest(labels, more string) string {
	return fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: set, labels: %[1]s}
spec:
  %[2]s
  replicatedJobs:
  - name: leader
    replicas: 1
    template: &job
      metadata: {labels: %[1]s}
      spec:
        parallelism: 1
        completions: 1
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
  - {name: workers, replicas: 2, template: *job}
`, labels, more)
}

func is(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}

func waits(text string) harness.Condition {
	return harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: text}
}

func setActive(e *harness.Env, workload string, active bool) {
	e.T.Helper()
	harness.Update(e, e.Workloads, workload, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

// wantPods waits until so many pods of the JobSet have not ended, all of them running, and returns them.
func wantPods(e *harness.Env, count int) (pods []corev1.Pod) {
	e.T.Helper()
	e.Eventually(fmt.Sprint(count, " running pods"), func() error {
		list, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{
			LabelSelector: "jobset.sigs.k8s.io/jobset-name=set", FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		e.Must(err)
		for _, pod := range list.Items {
			if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
				return fmt.Errorf("pod %s is starting or stopping", pod.Name)
			}
		}
		pods = list.Items
		return harness.Differ(len(pods), count)
	})
	return pods
}

// wantOneWorkloadAndUnheldChildren returns the three Jobs of a running JobSet.
func wantOneWorkloadAndUnheldChildren(e *harness.Env) []batchv1.Job {
	e.T.Helper()
	wantPods(e, 3)
	e.Settle()
	e.Must(harness.Differ(len(e.AllWorkloads()), 1))
	jobs, err := e.Jobs.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	e.Must(harness.Differ(len(jobs.Items), 3))
	for _, job := range jobs.Items {
		if _, started := job.Annotations["sluice.dev/injected"]; started || *job.Spec.Suspend {
			e.T.Errorf("Job %s was queued on its own", job.Name)
		}
	}
	return jobs.Items
}

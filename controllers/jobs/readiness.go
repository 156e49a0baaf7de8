package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// reportReadiness records in wl, a copy of the Workload of a running job, whether all that should run now does.
func (c *Controller) reportReadiness(ctx context.Context, job subject, wl *kueue.Workload) error {
	found, err := c.readinessOf(ctx, job, wl)
	if err != nil {
		return err
	}
	if found.State == workloadsync.Late && workload.Worker(wl) != "" {
		if c.opts.HealthyOnWorker(wl) {
			found = workloadsync.Readiness{State: workloadsync.Excused}
		} else {
			// The worker may change its mind with no change to the job.
			c.loop.AddAfter(keyOf(job.Job), workloadsync.Recheck)
		}
	}
	if again := c.readiness.Report(wl, found, time.Now()); again > 0 {
		c.loop.AddAfter(keyOf(job.Job), again)
	}
	return nil
}

func (c *Controller) readinessOf(ctx context.Context, job subject, wl *kueue.Workload) (workloadsync.Readiness, error) {
	var pods []*live.Pod
	if !job.PodsReady || slices.ContainsFunc(job.PodSets, func(p jobkind.PodSet) bool { return p.NotDue }) {
		pods = c.opts.Pods.Started(types.NamespacedName{Namespace: wl.Namespace, Name: wl.Name})
	}
	counts := countPods(pods)
	found, onlyMissing := assess(job.Job, counts, nil)
	if !onlyMissing || len(counts) == 0 || job.Kind.CountsSucceededPods() {
		c.succeeded.Delete(wl.UID)
		return found, nil
	}
	// The missing pods may have succeeded, which neither the cache nor the status of such a job shows.
	if stored, listed := c.succeeded.Load(wl.UID); listed {
		last := stored.(succeededPods)
		if found, _ = assess(job.Job, counts, last.counts); found.State != workloadsync.Late {
			return found, nil
		}
		if wait := time.Until(last.at.Add(workloadsync.StatusLag)); wait > 0 {
			c.loop.AddAfter(keyOf(job.Job), wait)
			return found, nil
		}
	}
	succeeded, err := c.listSucceeded(ctx, wl)
	if err != nil {
		return found, err
	}
	c.succeeded.Store(wl.UID, succeeded)
	found, _ = assess(job.Job, counts, succeeded.counts)
	return found, nil
}

// succeededPods is how many pods of each pod set had succeeded at some time.
type succeededPods struct {
	counts map[string]int32
	at     time.Time
}

func (c *Controller) listSucceeded(ctx context.Context, wl *kueue.Workload) (succeededPods, error) {
	succeeded := succeededPods{map[string]int32{}, time.Now()}
	list, err := c.opts.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(wl.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: workload.LocalQueueLabel + "=" + wl.Spec.QueueName, FieldSelector: "status.phase=" + string(corev1.PodSucceeded),
	})
	if err != nil {
		return succeeded, fmt.Errorf("listing the succeeded pods of Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Annotations[workload.NameAnnotation] == wl.Name && pod.DeletionTimestamp == nil {
			succeeded.counts[pod.Labels[workload.PodSetLabel]]++
		}
	}
	return succeeded, nil
}

// podCount is of the pods of one pod set that have not ended and are not being deleted.
type podCount struct{ all, healthy, initializing int32 }

func countPods(pods []*live.Pod) map[string]podCount {
	counts := map[string]podCount{}
	for _, pod := range pods {
		if pod.Terminating() {
			continue
		}
		count := counts[pod.PodSet]
		count.all++
		switch pod.Health {
		case live.Healthy:
			count.healthy++
		case live.Initializing:
			count.initializing++
		}
		counts[pod.PodSet] = count
	}
	return counts
}

// assess judges a running job. A pod set is up if the job's status says so or its pods do: a status counts a pod with a
// finished container as unready, and a job on a worker cluster has nothing else. The second result says that the job
// is late only for pods that are not there.
func assess(job *jobkind.Job, counts map[string]podCount, succeeded map[string]int32) (found workloadsync.Readiness, onlyMissing bool) {
	var due, up, waiting, initializing, late, lateFirst, unhealthy int
	for _, podSet := range job.PodSets {
		pods, wanted := counts[podSet.Name], min(podSet.Count, podSet.Remaining)
		if podSet.NotDue && pods.all == 0 && wanted > 0 {
			waiting++
			continue
		}
		if podSet.Remaining > 0 || podSet.Count == 0 {
			due++
		}
		switch wanted = min(wanted, podSet.Count-succeeded[podSet.Name]); {
		case job.PodsReady || podSet.Up || pods.healthy >= wanted:
			up++
		case pods.healthy+pods.initializing >= wanted:
			initializing++
		default:
			late++
			unhealthy += int(pods.all - pods.healthy - pods.initializing)
			if !podSet.Staged {
				lateFirst++
			}
		}
	}
	switch {
	case lateFirst > 0:
		return workloadsync.Readiness{State: workloadsync.Late, Stage: 1}, unhealthy == 0
	case late > 0:
		return workloadsync.Readiness{State: workloadsync.Late, Stage: 1 + up}, unhealthy == 0
	case due == 0 || initializing > 0:
		return workloadsync.Readiness{State: workloadsync.Excused}, false
	case waiting > 0:
		return workloadsync.Readiness{State: workloadsync.StageReady}, false
	}
	return workloadsync.Readiness{State: workloadsync.Ready, Certain: job.PodsReady}, false
}

// gatherTime returns for how long the events of a job's pods are gathered before one sync. Since a sync may look at
// every pod, one for each event would take quadratic time.
func gatherTime(job *jobkind.Job, wl *kueue.Workload) time.Duration {
	if job != nil && !job.Suspended && job.Outcome == "" && job.DeletionTimestamp == nil && workload.MayRun(wl) {
		return 500 * time.Millisecond
	}
	// Quota may be waiting for the last pod to go. This is no time for a small job, and 100 ms for one of 10,000 pods.
	var wait time.Duration
	for _, podSet := range wl.Spec.PodSets {
		wait += time.Duration(podSet.Count) * 10 * time.Microsecond
	}
	return min(wait, 100*time.Millisecond)
}

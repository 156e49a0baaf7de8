package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// gatherReadiness finds out whether all the pods of the running job that should run now do.
func (s *syncer) gatherReadiness(ctx context.Context) error {
	var pods []*live.Pod
	if !s.job.PodsReady || slices.ContainsFunc(s.job.PodSets, func(p jobkind.PodSet) bool { return p.NotDue }) {
		pods = s.opts.Pods.Started(s.wl)
	}
	job, pods := s.withGrantedSize(pods)
	counts := countPods(pods)
	found, onlyMissing := assess(job, counts, nil)
	if onlyMissing && len(counts) > 0 && !s.job.Kind.CountsSucceededPods {
		// The missing pods may have succeeded, which neither the cache nor the status of such a job shows.
		succeeded, err := s.succeededPods(ctx, job, counts)
		if err != nil {
			return err
		}
		found, _ = assess(job, counts, succeeded)
	} else {
		s.succeeded.Delete(s.wl.UID)
	}
	if found.State == workloadsync.Late && workload.Worker(s.wl) != "" {
		if s.opts.HealthyOnWorker(s.wl) {
			found = workloadsync.Readiness{State: workloadsync.Excused}
		} else {
			// The worker's verdict can change with no event for the job or its Workload on this cluster.
			s.loop.AddAfter(s.key, workloadsync.Recheck)
		}
	}
	s.readiness = &found
	return nil
}

// succeededList is how many pods of each pod set had succeeded when they were last listed.
type succeededList struct {
	counts map[string]int32
	at     time.Time
}

// succeededPods returns how many pods of each pod set have succeeded. It lists them again only if the last answer
// leaves the job late, and at most once in StatusLag.
func (s *syncer) succeededPods(ctx context.Context, job *jobkind.Job, running map[string]podCount) (map[string]int32, error) {
	wl := s.wl
	if stored, listed := s.succeeded.Load(wl.UID); listed {
		last := stored.(succeededList)
		if found, _ := assess(job, running, last.counts); found.State != workloadsync.Late {
			return last.counts, nil
		}
		if wait := last.at.Add(workloadsync.StatusLag).Sub(s.Now); wait > 0 {
			s.loop.AddAfter(s.key, wait)
			return last.counts, nil
		}
	}
	list, err := s.podClient(wl.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: workload.LocalQueueLabel + "=" + wl.Spec.QueueName, FieldSelector: "status.phase=" + string(corev1.PodSucceeded),
	})
	if err != nil {
		return nil, fmt.Errorf("listing the succeeded pods of Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	counts := map[string]int32{}
	for i := range list.Items {
		if pod := &list.Items[i]; workload.RunNameIn(pod.Annotations) == workload.RunName(wl) && pod.DeletionTimestamp == nil {
			counts[pod.Labels[workload.PodSetLabel]]++
		}
	}
	s.succeeded.Store(wl.UID, succeededList{counts, s.Now})
	return counts, nil
}

// podCount counts the pods of one pod set that have not ended and are not being deleted.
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

// assess judges a running job. A pod set is up if either the job's status or its pods say so. Neither is enough alone: a
// status counts a pod with a finished container as unready, and a job on a worker cluster has no pods here. The second
// result says that the job is late only because of pods that do not exist.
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
		wanted = min(wanted, podSet.Count-succeeded[podSet.Name])
		switch {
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

package harness

import (
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/component-helpers/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

// SlowToStop gives a Job's pods a grace period, and has them ignore their deletion until LetStop.
func SlowToStop(graceSeconds int64) JobOption {
	return func(job *batchv1.Job) {
		PodAnnotation(cluster.StopAfter, cluster.Never)(job)
		job.Spec.Template.Spec.TerminationGracePeriodSeconds = &graceSeconds
	}
}

// CreateOwned stores a pod as a job's controller would, with an owner. Without one it would be taken for a user's copy
// of a started pod, and lose what the start added.
func (e *Env) CreateOwned(namespace string, pod *corev1.Pod) {
	e.T.Helper()
	owner := Create(e, e.Kube.CoreV1().ConfigMaps(namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner-of-" + pod.Name}})
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	Create(e, e.Kube.CoreV1().Pods(namespace), pod)
}

// LetStop lets a pod that is slow to stop end as soon as it is deleted.
func (e *Env) LetStop(pod string) {
	e.T.Helper()
	Update(e, e.Kube.CoreV1().Pods(e.Namespace), pod, func(pod *corev1.Pod) { pod.Annotations[cluster.StopAfter] = "0s" })
}

// WantTerminating waits until a pod has been deleted, and is still there.
func (e *Env) WantTerminating(pod string) {
	e.T.Helper()
	e.Eventually("pod "+pod+" to be deleted", func() error {
		if Get(e, e.Kube.CoreV1().Pods(e.Namespace), pod).DeletionTimestamp == nil {
			return errors.New("it is not")
		}
		return nil
	})
}

// WantUsage waits until the status of a ClusterQueue has these amounts, such as "cpu=2", in a flavor.
func (e *Env) WantUsage(queue, flavor, used string) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("ClusterQueue %s to use %s of %s", queue, used, flavor), func() (problem error) {
		got := totalsOf(Get(e, e.Kueue.ClusterQueues(), e.Name(queue)).Status.FlavorsUsage)
		for name, quantity := range Resources(used) {
			problem = errors.Join(problem, Differ(got[flavorResource{e.Name(flavor), name}], number(name, quantity)))
		}
		return problem
	})
}

func totalsOf(flavors []kueue.FlavorUsage) amounts {
	sum := amounts{}
	for _, flavor := range flavors {
		for _, usage := range flavor.Resources {
			sum[flavorResource{flavor.Name, usage.Name}] = number(usage.Name, usage.Total)
		}
	}
	return sum
}

// startedPods returns the pods that have been started under a Workload as they are now, for the end of a history.
func (e *Env) startedPods() (pods []change) {
	e.T.Helper()
	list, err := e.Kube.CoreV1().Pods(metav1.NamespaceAll).List(e.Ctx, metav1.ListOptions{
		LabelSelector: podSetLabel, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
	})
	e.Must(err)
	for i := range list.Items {
		pods = append(pods, change{object: &list.Items[i]})
	}
	return pods
}

// stillCounts reports whether a pod has been ungated, and has neither ended nor been written off.
func stillCounts(pod *corev1.Pod) bool {
	if podEnded(pod) || len(pod.Spec.SchedulingGates) > 0 {
		return false
	}
	if pod.DeletionTimestamp == nil {
		return true
	}
	grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
	return grace > 0 && time.Since(pod.DeletionTimestamp.Time) < max(grace, 10*time.Second)
}

// chargeWithPods is what a Workload that has an admission is charged: the larger of that and its live pods.
func (w *world) chargeWithPods(workload *kueue.Workload) amounts {
	sum := amounts{}
	if Superseded(workload) {
		return sum
	} else if predecessorIn(w.workloads, workload) != nil {
		return w.addedBy(workload)
	}
	for _, pod := range w.livePods[workload.Namespace+"/"+runName(workload)] {
		requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
		for _, assignment := range workload.Status.Admission.PodSetAssignments {
			for name, flavor := range assignment.Flavors {
				switch {
				case assignment.Name != pod.Labels[podSetLabel]:
				case name == corev1.ResourcePods:
					sum[flavorResource{flavor, name}]++
				default:
					sum[flavorResource{flavor, name}] += number(name, requests[name])
				}
			}
		}
	}
	if holdsQuota(workload) {
		for of, amount := range charge(workload) {
			sum[of] = max(sum[of], amount)
		}
	}
	return sum
}

package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	managedLabel       = "kueue.x-k8s.io/managed"
	podSetLabel        = "kueue.x-k8s.io/podset"
	workloadAnnotation = "kueue.x-k8s.io/workload"
)

// AwaitPodWebhooks waits for the entries that the operator adds once it leads, which is after it is ready.
func (e *Env) AwaitPodWebhooks() {
	e.T.Helper()
	try := func(queue string) (*corev1.Pod, error) {
		job := NewJob("probe", queue)
		pod := &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec}
		return e.Kube.CoreV1().Pods(e.Namespace).Create(e.Ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	e.Eventually("the webhooks for pods", func() error {
		pod, err := try("probe")
		if err != nil {
			return err
		}
		_, refusal := try("Not_A_Name")
		return Differ([]bool{Gated(pod), refusal != nil}, []bool{true, true})
	})
}

// WatchPods returns the client for the test's pods once those are queued, and adds to the closing
// checks that each queued pod ran only while an admission had room for it.
func (e *Env) WatchPods() coreclient.PodInterface {
	e.T.Helper()
	e.AwaitPodWebhooks()
	ctx, cancel := context.WithCancel(e.Ctx)
	seen := &history{}
	e.Must(seen.follow(ctx, coreinformers.NewPodInformer(e.Kube, e.Namespace, 0, nil)))
	e.T.Cleanup(func() {
		defer cancel()
		if !e.T.Failed() {
			// The two watches may not have come equally far.
			e.Eventually("pods to have run only with quota", func() error { return checkPods(seen.with(e.history), e.Namespace) })
		}
	})
	return e.Kube.CoreV1().Pods(e.Namespace)
}

// Gated says whether a pod waits for its queue.
func Gated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "kueue.x-k8s.io/admission"})
}

func checkPods(changes []change, namespace string) error {
	running, workloads := map[types.UID]*corev1.Pod{}, map[string]*kueue.Workload{}
	for _, c := range changes {
		if c.object.GetNamespace() != namespace {
			continue
		}
		switch object := c.object.(type) {
		case *kueue.Workload:
			store(workloads, object.Name, object, c.deleted)
		case *corev1.Pod:
			ended := object.Status.Phase == corev1.PodSucceeded || object.Status.Phase == corev1.PodFailed
			store(running, object.UID, object, c.deleted || ended || Gated(object) || object.Labels[managedLabel] == "")
		default:
			continue
		}
		if err := checkRoom(running, workloads); err != nil {
			return fmt.Errorf("at version %s, %w", c.object.GetResourceVersion(), err)
		}
	}
	return checkUngatings(changes, namespace)
}

func checkRoom(running map[types.UID]*corev1.Pod, workloads map[string]*kueue.Workload) error {
	taken := map[[2]string]int32{}
	for _, pod := range running {
		// Such a pod never had a node, or has been confirmed stopped.
		if pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds == 0 {
			continue
		}
		name, podSet := pod.Annotations[workloadAnnotation], pod.Labels[podSetLabel]
		workload := currentSlice(workloads, name)
		if workload == nil || !holdsQuota(workload) || !is(workload, admitted) {
			return fmt.Errorf("pod %s ran without an admitted Workload", pod.Name)
		}
		taken[[2]string{name, podSet}]++
		if !slices.ContainsFunc(workload.Status.Admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool {
			return a.Name == podSet && *a.Count >= taken[[2]string{name, podSet}]
		}) {
			return fmt.Errorf("more pods ran than pod set %s of Workload %s was admitted with", podSet, name)
		}
	}
	return nil
}

// WantPods waits until exactly so many of the test's pods run and are gated, and no
// others are there but those that have ended.
func (e *Env) WantPods(running, gated int) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%d running and %d gated pods", running, gated), func() error {
		list, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		states := map[string][]string{}
		for _, pod := range list.Items {
			state := "changing"
			switch {
			case pod.DeletionTimestamp != nil:
			case Gated(&pod):
				state = "gated"
			case pod.Status.Phase != corev1.PodPending:
				state = string(pod.Status.Phase)
			}
			states[state] = append(states[state], pod.Name)
		}
		if len(states[string(corev1.PodRunning)]) != running || len(states["gated"]) != gated || len(states["changing"]) > 0 {
			return fmt.Errorf("they are %v", states)
		}
		return nil
	})
}

// WantWorkloads waits until there are so many Workloads in the test's namespace, and returns them.
func (e *Env) WantWorkloads(count int) (workloads []kueue.Workload) {
	e.T.Helper()
	e.Eventually(fmt.Sprint(count, " Workloads"), func() error {
		workloads = e.AllWorkloads()
		return Differ(len(workloads), count)
	})
	for i := range workloads {
		e.order.saw(&workloads[i])
	}
	return workloads
}

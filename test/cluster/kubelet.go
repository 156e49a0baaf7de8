package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// A bound pod runs and is ready at once, until it is deleted or given to EndPod.
// A container or init container whose command is "sleep N" succeeds after N seconds,
// and the pod does once all its containers have. These pod annotations,
// which may change while it runs, hold a duration such as "2s", or Never.
const (
	// ReadyAfter is how long after its start a pod becomes ready.
	ReadyAfter = "simulated.sluice.dev/ready-after"
	// StopAfter is how long a deleted pod takes to stop.
	StopAfter = "simulated.sluice.dev/stop-after"
	// Never is longer than any test.
	Never = "10000h"
)

// Unanswered is a pod annotation. Once a pod that has it is deleted, it is treated as on a node that cannot be reached:
// its status stays, and nobody confirms that it has gone.
const Unanswered = "simulated.sluice.dev/unanswered"

// AddNode adds a simulated node with room for whatever a test asks of its
// CPUs, memory and GPUs. Every cluster starts with one that has no special labels.
func (c *Cluster) AddNode(ctx context.Context, name string, nodeLabels map[string]string) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("100k"),
		corev1.ResourceMemory:           resource.MustParse("1Pi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Pi"),
		corev1.ResourcePods:             resource.MustParse("100k"),
		"nvidia.com/gpu":                resource.MustParse("100k"),
		"example.com/gpu":               resource.MustParse("100k"),
	}
	_, err := c.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: labels.Merge(labels.Set{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}, nodeLabels),
		},
		Status: corev1.NodeStatus{
			Capacity:    room,
			Allocatable: room,
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	return err
}

// EndPod makes a pod's containers exit with the given code, unless they already have.
func (c *Cluster) EndPod(ctx context.Context, namespace, name string, exitCode int32) error {
	pods := c.Client.CoreV1().Pods(namespace)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil || ended(pod) {
			return err
		}
		setEnded(pod, exitCode)
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

// kubelet serves the pods of every node.
type kubelet struct {
	client kubernetes.Interface
	pods   corelisters.PodLister
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func (c *Cluster) startKubelet(ctx context.Context) error {
	informer := coreinformers.NewFilteredPodInformer(c.Client, metav1.NamespaceAll, 0, cache.Indexers{},
		func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName!=" })
	k := &kubelet{
		client: c.Client,
		pods:   corelisters.NewPodLister(informer.GetIndexer()),
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[cache.ObjectName]()),
	}
	enqueue := func(pod any) { k.queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod))) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, pod any) { enqueue(pod) },
	})
	if err != nil {
		return err
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { informer.RunWithContext(running) })
	for range 4 {
		workers.Go(func() { k.work(running) })
	}
	c.onStop(func() {
		cancel()
		k.queue.ShutDown()
		workers.Wait()
	})
	return c.AddNode(ctx, "node", nil)
}

func (k *kubelet) work(ctx context.Context) {
	for {
		name, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		// After a conflict, the newer pod is on its way through the informer.
		if err := k.sync(ctx, name); err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || ctx.Err() != nil {
			k.queue.Forget(name)
		} else {
			klog.FromContext(ctx).Error(err, "Cannot simulate a pod", "pod", name)
			k.queue.AddRateLimited(name)
		}
		k.queue.Done(name)
	}
}

func (k *kubelet) sync(ctx context.Context, name cache.ObjectName) error {
	stored, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	if stored.DeletionTimestamp != nil && metav1.HasAnnotation(stored.ObjectMeta, Unanswered) {
		return nil
	}
	pods := k.client.CoreV1().Pods(name.Namespace)
	if ended(stored) {
		if stored.DeletionTimestamp == nil || *stored.DeletionGracePeriodSeconds == 0 {
			return nil
		}
		return pods.Delete(ctx, name.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(stored.UID)),
		})
	}
	pod := stored.DeepCopy()
	if err := k.advance(pod); err != nil || equality.Semantic.DeepEqual(pod.Status, stored.Status) {
		return err
	}
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// advance sets the status that a pod should have by now, and arranges to see it
// again when that changes.
func (k *kubelet) advance(pod *corev1.Pod) error {
	readyAfter, readyErr := annotatedDuration(pod, ReadyAfter)
	stopAfter, stopErr := annotatedDuration(pod, StopAfter)
	if err := errors.Join(readyErr, stopErr); err != nil {
		return err
	}
	passed := func(since *metav1.Time, d time.Duration) bool {
		left := time.Until(since.Add(d))
		if left > 0 {
			k.queue.AddAfter(cache.MetaObjectToName(pod), left)
		}
		return left <= 0
	}
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = new(metav1.Now())
	}
	const terminated = 128 + 15
	// The deletion timestamp is the end of the grace period, not its start.
	if pod.DeletionTimestamp != nil && passed(pod.DeletionTimestamp, stopAfter-time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second) {
		setEnded(pod, terminated)
	} else {
		runContainers(pod, readyAfter, func(d time.Duration) bool { return passed(pod.Status.StartTime, d) })
	}
	return nil
}

// runContainers sets the status of a pod that has not been stopped. As on a real node, a pod with a completed container
// is Running and not Ready. passed says whether so much time has gone by since the pod's start.
func runContainers(pod *corev1.Pod, readyAfter time.Duration, passed func(time.Duration) bool) {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}}
	completed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
	var initTime time.Duration
	pod.Status.InitContainerStatuses = nil
	for _, container := range pod.Spec.InitContainers {
		runFor, sleeps := sleepTime(container)
		if !sleeps || container.RestartPolicy != nil {
			continue
		}
		initTime += runFor
		status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, State: completed, Ready: passed(initTime)}
		if !status.Ready {
			status.State = running
		}
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, status)
		if !status.Ready {
			setStatus(pod, corev1.PodPending, waiting, false)
			return
		}
	}
	var done []int
	for i, container := range pod.Spec.Containers {
		if runFor, sleeps := sleepTime(container); sleeps && passed(initTime+runFor) {
			done = append(done, i)
		}
	}
	if len(done) == len(pod.Spec.Containers) {
		setEnded(pod, 0)
		return
	}
	ready := passed(readyAfter)
	setStatus(pod, corev1.PodRunning, running, ready && len(done) == 0)
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		status.Ready = ready
		if slices.Contains(done, i) {
			status.State, status.Ready = completed, false
		}
	}
}

func annotatedDuration(pod *corev1.Pod, key string) (time.Duration, error) {
	value, ok := pod.Annotations[key]
	if !ok {
		return 0, nil
	}
	d, err := time.ParseDuration(value)
	if err != nil {
		return 0, fmt.Errorf("annotation %s: %w", key, err)
	}
	return d, nil
}

func sleepTime(container corev1.Container) (time.Duration, bool) {
	command := slices.Concat(container.Command, container.Args)
	if len(command) != 2 || command[0] != "sleep" {
		return 0, false
	}
	d, err := time.ParseDuration(command[1] + "s")
	return d, err == nil
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func setEnded(pod *corev1.Pod, exitCode int32) {
	phase, reason := corev1.PodSucceeded, "Completed"
	if exitCode != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	state := &corev1.ContainerStateTerminated{ExitCode: exitCode, Reason: reason, FinishedAt: metav1.Now()}
	setStatus(pod, phase, corev1.ContainerState{Terminated: state}, false)
}

func setStatus(pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState, ready bool) {
	status := &pod.Status
	status.Phase, status.ContainerStatuses = phase, nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: container.Name, Image: container.Image, State: state, Ready: ready, Resources: container.Resources.DeepCopy()})
	}
	condition := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if ready {
		condition.Status = corev1.ConditionTrue
	}
	switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); {
	case i < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[i].Status != condition.Status:
		status.Conditions[i] = condition
	}
}

package faults

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// These are the steps of which stories are made. They read caches, so that waiting costs the API server nothing.

const leaderWorkerSets = "leaderworkersets.v1.leaderworkerset.x-k8s.io"

func (r *run) createJob(job *batchv1.Job) (stored *batchv1.Job) {
	r.until("Job "+job.Name+" to be created", func() (err error) {
		stored, err = r.Jobs.Create(r.Ctx, job, metav1.CreateOptions{})
		return err
	})
	return stored
}

func (r *run) createPod(pod *corev1.Pod) (stored *corev1.Pod) {
	r.until("pod "+pod.Name+" to be created", func() (err error) {
		stored, err = r.Kube.CoreV1().Pods(r.Namespace).Create(r.Ctx, pod, metav1.CreateOptions{})
		return err
	})
	return stored
}

// podLike returns a pod with the name, labels, annotations and template of a Job.
func podLike(job *batchv1.Job) *corev1.Pod {
	job = job.DeepCopy()
	return &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec}
}

// groupLike returns a pod group with as many members as a Job has pods.
func groupLike(job *batchv1.Job) (members []*corev1.Pod) {
	size := int(*job.Spec.Parallelism)
	for i := range size {
		pod := podLike(job)
		pod.Name = fmt.Sprint(job.Name, "-", i)
		pod.Labels["kueue.x-k8s.io/pod-group-name"] = job.Name
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kueue.x-k8s.io/pod-group-total-count", strconv.Itoa(size))
		members = append(members, pod)
	}
	return members
}

// createSet creates a LeaderWorkerSet with one group, which is like a Job.
func (r *run) createSet(job *batchv1.Job) (stored *unstructured.Unstructured) {
	r.until("LeaderWorkerSet "+job.Name+" to be created", func() error {
		template, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.PodTemplateSpec{
			Spec: corev1.PodSpec{Containers: job.Spec.Template.Spec.Containers},
		})
		if err != nil {
			return err
		}
		set := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet",
			"spec": map[string]any{"replicas": 1, "leaderWorkerTemplate": map[string]any{"size": *job.Spec.Parallelism, "workerTemplate": template}},
		}}
		set.SetName(job.Name)
		set.SetLabels(job.Labels)
		stored, err = r.Objects(leaderWorkerSets).Client.Create(r.Ctx, set, metav1.CreateOptions{})
		return err
	})
	return stored
}

func (r *run) deleteSet(set metav1.Object) {
	r.until("LeaderWorkerSet "+set.GetName()+" to be deleted", func() error {
		return r.Objects(leaderWorkerSets).Client.Delete(r.Ctx, set.GetName(), inBackground)
	})
	r.awaitNoWorkload(set)
}

var inBackground = metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}

// workloadOf returns the cached Workload that an object owns, or nil. That of an elastic Job is its current slice.
func (r *run) workloadOf(owner metav1.Object) *kueue.Workload {
	owned, _ := r.workloads.ByIndex(byOwner, string(owner.GetUID())) // The index exists.
	for _, object := range owned {
		wl := object.(*kueue.Workload)
		if !harness.Superseded(wl) && !slices.ContainsFunc(owned, func(other any) bool { return harness.IsGrowthOf(wl, other.(*kueue.Workload)) }) {
			return wl
		}
	}
	return nil
}

func is(condition string) func(*kueue.Workload) bool {
	return func(wl *kueue.Workload) bool { return meta.IsStatusConditionTrue(wl.Status.Conditions, condition) }
}

func addCondition(wl *kueue.Workload, condition string) {
	meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue, Reason: "Seen"})
}

func exists(*kueue.Workload) bool { return true }

func decided(wl *kueue.Workload) bool { return len(wl.Status.Conditions) > 0 }

func released(wl *kueue.Workload) bool { return !is("QuotaReserved")(wl) || is("Finished")(wl) }

func concluded(wl *kueue.Workload) bool {
	return is("Finished")(wl) && !slices.Contains(wl.Finalizers, "kueue.x-k8s.io/resource-in-use")
}

func stateOf(wl *kueue.Workload) error {
	if wl == nil {
		return errors.New("there is no Workload")
	}
	return fmt.Errorf("it has finalizers %q and conditions %v", wl.Finalizers, wl.Status.Conditions)
}

func (r *run) awaitWorkload(owner metav1.Object, what string, is func(*kueue.Workload) bool) (wl *kueue.Workload) {
	r.until("the Workload of "+owner.GetName()+" to be "+what, func() error {
		wl = r.workloadOf(owner)
		if wl == nil || !is(wl) {
			return stateOf(wl)
		}
		return nil
	})
	return wl
}

func (r *run) awaitNoWorkload(owner metav1.Object) {
	r.until("the Workload of "+owner.GetName()+" to go", func() error {
		if wl := r.workloadOf(owner); wl != nil {
			return stateOf(wl)
		}
		return nil
	})
}

func (r *run) patchWorkload(owner metav1.Object, patch string) {
	name := r.awaitWorkload(owner, "created", exists).Name
	r.until("Workload "+name+" to take "+patch, func() error {
		_, err := r.Workloads.Patch(r.Ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
}

func (r *run) patchJob(job *batchv1.Job, patch string) {
	r.until("Job "+job.Name+" to take "+patch, func() error {
		_, err := r.Jobs.Patch(r.Ctx, job.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
}

func (r *run) deleteJob(job *batchv1.Job) {
	r.until("Job "+job.Name+" to be deleted", func() error { return r.Jobs.Delete(r.Ctx, job.Name, inBackground) })
}

func (r *run) deletePods(pods ...*corev1.Pod) {
	for _, pod := range pods {
		r.until("pod "+pod.Name+" to be deleted", func() error {
			if err := r.Kube.CoreV1().Pods(r.Namespace).Delete(r.Ctx, pod.Name, inBackground); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
}

func (r *run) endPod(name string) {
	r.until("pod "+name+" to succeed", func() error { return r.Cluster.EndPod(r.Ctx, r.Namespace, name, 0) })
}

// finishJob lets the one pod of a running Job succeed.
func (r *run) finishJob(job *batchv1.Job) {
	r.awaitWorkload(job, "ready", is("PodsReady"))
	r.endPod(r.awaitPod(job, "run", runs).Name)
	r.awaitWorkload(job, "finished", concluded)
}

func sleeps(seconds int) harness.JobOption {
	return func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Command = []string{"sleep", strconv.Itoa(seconds)}
	}
}

// stopsAfter makes the simulated kubelet keep a deleted pod for that long. It suits podLike and groupLike too.
func stopsAfter(duration string) harness.JobOption {
	return func(job *batchv1.Job) {
		onPods(cluster.StopAfter, duration)(job)
		// No test lasts until such a pod is taken for one on a dead node.
		job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	}
}

// onPods annotates a Job's pods, and those that podLike and groupLike make of it.
func onPods(key, value string) harness.JobOption {
	return func(job *batchv1.Job) {
		harness.Annotation(key, value)(job)
		harness.PodAnnotation(key, value)(job)
	}
}

// awaitPod waits for a pod of a Job that is as wanted.
func (r *run) awaitPod(job *batchv1.Job, what string, is func(*corev1.Pod) bool) (found *corev1.Pod) {
	r.until("a pod of "+job.Name+" to "+what, func() error {
		pods, _ := r.pods.List(labels.SelectorFromSet(labels.Set{batchv1.JobNameLabel: job.Name})) // A lister's List never fails.
		for _, found = range pods {
			if is(found) {
				return nil
			}
		}
		return errors.New("none does")
	})
	return found
}

func runs(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

func terminates(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

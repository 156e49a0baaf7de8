package gatedpods

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Annotations on the Workload of a parent. They outlive its owner reference.
const (
	OwnerKindAnnotation = "kueue.x-k8s.io/job-owner-gvk"
	OwnerNameAnnotation = "kueue.x-k8s.io/job-owner-name"
	IndexAnnotation     = "kueue.x-k8s.io/component-workload-index"
)

// Want describes the one Workload that a pod, a pod group or a parent should have.
type Want struct {
	// Workload is the name that a new Workload gets.
	Workload string
	// OlderWorkload is the name that older releases of Kueue gave it. Only a StatefulSet has one.
	OlderWorkload string
	// Ask has no pod sets while the pods do not tell what they are.
	Ask workloadsync.Desired

	// These tie the Workload to its pods or their parent. A pod group has no UID.
	UID         types.UID
	owners      []metav1.OwnerReference
	annotations map[string]string

	// Since is when the pods could first have had a Workload. It may be zero.
	Since time.Time
	// Obstacle says why no Workload can be made. It may be nil.
	Obstacle *Obstacle
	// Paused is for a StatefulSet without replicas, whose Workload is kept out of the queue.
	Paused bool
}

// Obstacle says why a Workload cannot be made. It becomes a warning on the job, and on the Culprit if there is one.
type Obstacle struct {
	Reason, Message string
	Culprit         *Pod
	// QuietUntil delays the warning, for an obstacle that usually goes away at once.
	QuietUntil time.Time
	// NewOnly means that the obstacle does not affect a Workload that already exists.
	NewOnly bool
	// Unequal means that no pod set can be made which covers all pods of a role.
	Unequal bool
}

func invalid(err error) *Obstacle {
	if err == nil {
		return nil
	}
	return &Obstacle{Reason: "InvalidJob", Message: "The job cannot be queued: " + err.Error()}
}

// Present reports whether the pod waits or runs, and is not being deleted.
func (p *Pod) Present() bool { return p.DeletionTimestamp == nil && !p.Ended() }

// Want returns the Workload that a pod should have which is in no group and has no parent that asks for it.
func (p *Pod) Want() *Want {
	w := &Want{
		Workload: jobkind.WorkloadName(jobkind.PodKind, p.Name, p.UID), Ask: askOf(p),
		UID: p.UID, owners: []metav1.OwnerReference{p.AsOwner()}, Since: p.CreationTimestamp.Time,
	}
	w.owners[0].Controller = new(true)
	if w.Ask.Prebuilt {
		w.Workload = p.Prebuilt()
	}
	if p.Waiting() {
		w.Obstacle = invalid(p.Check())
		podSet, _ := p.ownPodSet() // Check reports it.
		w.Ask.Spec.PodSets = []kueue.PodSet{podSet}
	}
	return w
}

func askOf(pod *Pod) workloadsync.Desired {
	return workloadsync.Desired{
		Ref: pod.Ref(), Labels: pod.Labels, Annotations: pod.Annotations, PodClass: pod.PriorityClassName, Prebuilt: pod.Prebuilt() != "",
		Spec: kueue.WorkloadSpec{QueueName: pod.Labels[workload.QueueLabel], MaximumExecutionTimeSeconds: jobkind.TimeLimit(pod.Labels)},
	}
}

// AsOwner names the pod as an owner of its Workload.
func (p *Pod) AsOwner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: jobkind.PodKind.Kind, Name: p.Name, UID: p.UID}
}

// Want returns the Workload that a StatefulSet should have, or the group of a LeaderWorkerSet that has that index.
func (p *Parent) Want(index int) *Want {
	ref := write.Ref(p.Kind.GVK, p)
	w := &Want{
		Workload: p.Kind.WorkloadName(p, index), UID: p.UID, owners: []metav1.OwnerReference{{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}}, Obstacle: invalid(p.Check()),
		annotations: map[string]string{workload.GroupAnnotation: "true", OwnerKindAnnotation: p.Kind.GVK.String(), OwnerNameAnnotation: p.Name},
		Ask: workloadsync.Desired{
			Ref: ref, Labels: p.Labels, Annotations: p.Annotations, PodClass: p.PriorityClassName,
			Spec: kueue.WorkloadSpec{QueueName: p.Labels[workload.QueueLabel], PodSets: p.PodSets},
		},
	}
	if p.Generation == 1 {
		w.Since = p.CreationTimestamp.Time
	}
	if p.Kind == StatefulSet {
		w.Paused, w.OlderWorkload = p.Replicas == 0, jobkind.WorkloadName(jobkind.StatefulSetKind, p.Name, "")
	} else {
		w.annotations[IndexAnnotation] = strconv.Itoa(index)
	}
	return w
}

// Attach gives wl the owners, label, annotations and finalizer that tie it to the pods or their parent.
func (w *Want) Attach(wl *kueue.Workload) {
	known := make(map[types.UID]bool, len(wl.OwnerReferences))
	for _, owner := range wl.OwnerReferences {
		known[owner.UID] = true
	}
	for _, owner := range w.owners {
		if !known[owner.UID] {
			wl.OwnerReferences = append(wl.OwnerReferences, owner)
		}
	}
	if w.UID != "" {
		metav1.SetMetaDataLabel(&wl.ObjectMeta, workload.JobUIDLabel, string(w.UID))
	}
	for key, value := range w.annotations {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, key, value)
	}
	if !slices.Contains(wl.Finalizers, workload.Finalizer) {
		wl.Finalizers = append(wl.Finalizers, workload.Finalizer)
	}
}

package pods

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/gated"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/steward"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/write"
)

// set is some pods and what they want of their one Workload.
type set struct {
	key
	// workload is the name that a new Workload gets.
	workload string
	// ask has no pod sets while the pods do not tell what they are.
	ask  steward.Ask
	pods []*gated.Pod

	// What marks the Workload as that of this set. A group has no UID.
	uid         types.UID
	owners      []metav1.OwnerReference
	annotations map[string]string

	// since is when the set could first have had a Workload. It may be zero.
	since time.Time
	// parentCreated is zero unless the set is a parent's.
	parentCreated metav1.Time
	// obstacle says why no Workload can be made. It may be nil.
	obstacle *obstacle
	// paused is for a StatefulSet without replicas, whose Workload is kept out of the queue.
	paused bool
}

// obstacle is a warning for a set's job and for another pod, if one is to blame.
type obstacle struct {
	reason, message string
	culprit         *gated.Pod
	// quietUntil spares the warning for what is usually over at once.
	quietUntil time.Time
	// newOnly means that a Workload which exists is not affected.
	newOnly bool
}

func invalid(err error) *obstacle {
	if err == nil {
		return nil
	}
	return &obstacle{reason: "InvalidJob", message: "The job cannot be queued: " + err.Error()}
}

// setOf returns the set that k names, or nil if nothing wants a Workload under that key.
func (c *Controller) setOf(ctx context.Context, k key, pods []*gated.Pod, workloads []*kueue.Workload) (*set, error) {
	switch {
	case k.group:
		return groupSet(k, pods, c.opts.LabelKeysToCopy), nil
	case k.parent != nil:
		parent, err := c.parentOf(ctx, k)
		if parent == nil || !parent.Marked || parent.DeletionTimestamp != nil {
			return nil, err
		}
		// A group beyond the replicas is a surge, of whatever size the rollout chose, or is being scaled away.
		if k.parent == gated.LeaderWorkerSet && k.index >= parent.Replicas && !slices.ContainsFunc(pods, present) {
			// The pods of an evicted surge come back, and must find its deactivation or backoff.
			if !parent.RollingOut || !slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool {
				return ownedBy(wl, parent.UID) && (workload.Leaving(wl) || !workload.HoldsQuota(wl))
			}) {
				return nil, nil
			}
			c.loop.AddAfter(k, recheck)
		}
		return parentSet(k, parent, pods), nil
	case len(pods) == 0 || pods[0].DeletionTimestamp != nil && !pods[0].Active():
		return nil, nil
	default:
		return podSet(k, pods[0]), nil
	}
}

func podSet(k key, pod *gated.Pod) *set {
	s := &set{
		key: k, workload: jobkind.WorkloadName(jobkind.PodKind, pod.Name, pod.UID), ask: askOf(pod), pods: []*gated.Pod{pod},
		uid: pod.UID, owners: []metav1.OwnerReference{ownerRef(pod.Ref())}, since: pod.CreationTimestamp.Time,
	}
	s.owners[0].Controller = new(true)
	if s.ask.Prebuilt {
		s.workload = pod.Prebuilt()
	}
	if pod.Waiting() {
		s.obstacle = invalid(pod.Check())
		s.ask.Spec.PodSets = []kueue.PodSet{{Name: gated.MainRole, Count: 1, Template: runtime.RawExtension{Raw: pod.Template}}}
	}
	return s
}

func askOf(pod *gated.Pod) steward.Ask {
	return steward.Ask{
		Ref: pod.Ref(), Labels: pod.Labels, Annotations: pod.Annotations, PodClass: pod.PriorityClassName, Prebuilt: pod.Prebuilt() != "",
		Spec: kueue.WorkloadSpec{QueueName: pod.Labels[workload.QueueLabel], MaximumExecutionTimeSeconds: jobkind.TimeLimit(pod.Labels)},
	}
}

func ownerRef(ref *corev1.ObjectReference) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
}

func parentSet(k key, parent *gated.Parent, pods []*gated.Pod) *set {
	ref, name := write.Ref(parent.Kind.GVK, parent), parent.Name
	s := &set{
		key: k, pods: pods, uid: parent.UID, owners: []metav1.OwnerReference{ownerRef(ref)}, obstacle: invalid(parent.Check()), parentCreated: parent.CreationTimestamp,
		annotations: map[string]string{workload.GroupAnnotation: "true", ownerKindAnnotation: parent.Kind.GVK.String(), ownerNameAnnotation: parent.Name},
		ask: steward.Ask{
			Ref: ref, Labels: parent.Labels, Annotations: parent.Annotations, PodClass: parent.PriorityClassName,
			Spec: kueue.WorkloadSpec{QueueName: parent.Labels[workload.QueueLabel], PodSets: parent.PodSets},
		},
	}
	if parent.Generation == 1 {
		s.since = parent.CreationTimestamp.Time
	}
	if parent.Kind == gated.StatefulSet {
		s.paused = parent.Replicas == 0
	} else {
		name, s.annotations[indexAnnotation] = fmt.Sprintf("%s-%d", name, k.index), strconv.Itoa(k.index)
	}
	s.workload = jobkind.WorkloadName(parent.Kind.GVK.GroupKind(), name, parent.UID)
	return s
}

// present reports whether a pod waits or runs, and is not being deleted.
func present(pod *gated.Pod) bool { return pod.DeletionTimestamp == nil && !pod.Ended() }

// has reports whether wl, which has the key of the set, is its own and not that of a namesake.
func (s *set) has(wl *kueue.Workload) bool {
	return s.group || ownedBy(wl, s.uid) && (s.parent != nil || wl.Name == s.workload)
}

// inherits reports whether wl was left behind by an earlier parent of the same name, and asks for what this one does.
func (s *set) inherits(wl *kueue.Workload) bool {
	return s.parent != nil && len(wl.OwnerReferences) == 0 && wl.Labels[workload.JobUIDLabel] != string(s.uid) && !workload.Is(wl, workload.Finished) &&
		wl.Spec.QueueName == s.ask.Spec.QueueName && steward.Fits(s.ask.Spec, wl, gated.Alike)
}

func ownedBy(wl *kueue.Workload, uid types.UID) bool {
	return slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}

// attach makes wl belong to the set.
func (s *set) attach(wl *kueue.Workload) {
	known := make(map[types.UID]bool, len(wl.OwnerReferences))
	for _, owner := range wl.OwnerReferences {
		known[owner.UID] = true
	}
	for _, owner := range s.owners {
		if !known[owner.UID] {
			wl.OwnerReferences = append(wl.OwnerReferences, owner)
		}
	}
	if s.uid != "" {
		metav1.SetMetaDataLabel(&wl.ObjectMeta, workload.JobUIDLabel, string(s.uid))
	}
	for key, value := range s.annotations {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, key, value)
	}
	if !slices.Contains(wl.Finalizers, workload.Finalizer) {
		wl.Finalizers = append(wl.Finalizers, workload.Finalizer)
	}
}

// askOf returns what the set wants of wl. What its pods do not tell stays as it is.
func (s *set) askOf(wl *kueue.Workload) steward.Ask {
	ask := s.ask
	if ask.Ref == nil {
		ask.Ref, ask.Annotations, ask.Prebuilt = write.WorkloadRef(wl), wl.Annotations, wl.Annotations[jobkind.PrebuiltKey] != ""
	}
	if ask.Spec.QueueName == "" {
		ask.Spec.QueueName = wl.Spec.QueueName
	}
	if ask.Spec.PodSets == nil || ask.Prebuilt || s.paused || len(wl.Status.ReclaimablePods) > 0 {
		ask.Spec.PodSets, ask.Spec.MaximumExecutionTimeSeconds = wl.Spec.PodSets, wl.Spec.MaximumExecutionTimeSeconds
	}
	return ask
}

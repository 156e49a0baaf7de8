package insight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/workload"
)

// Address names a job as kubectl does.
func (o Object) Address() string {
	name := strings.ToLower(o.Kind) + "/" + o.Name
	if o.Part != "" {
		name += " (" + o.Part + ")"
	}
	return name
}

// AddressFrom is Address for somebody in a namespace, which may be another.
func (o Object) AddressFrom(namespace string) string {
	if o.Namespace != namespace {
		return o.Address() + " in namespace " + o.Namespace
	}
	return o.Address()
}

// ObjectOf names the job of a Workload, or the Workload itself if it has none or stands for a group of pods.
func ObjectOf(wl *kueue.Workload) Object {
	job := Object{APIVersion: kueue.SchemeGroupVersion.String(), Kind: "Workload", Namespace: wl.Namespace, Name: wl.Name}
	if len(wl.OwnerReferences) > 0 && (!workload.OfGroup(wl) || wl.Annotations[gatedpods.OwnerKindAnnotation] != "") {
		owner := cmp.Or(metav1.GetControllerOfNoCopy(wl), &wl.OwnerReferences[0])
		job.APIVersion, job.Kind, job.Name = owner.APIVersion, owner.Kind, owner.Name
	}
	if index := wl.Annotations[gatedpods.IndexAnnotation]; index != "" {
		job.Part = "group " + index
	}
	return job
}

// Known returns nil for the zero time.
func Known(moment time.Time) *metav1.Time {
	if moment.IsZero() {
		return nil
	}
	return new(metav1.NewTime(moment))
}

// Total adds up what the pod sets request.
func Total(podSets []kueue.PodSetRequest) corev1.ResourceList {
	if len(podSets) == 1 {
		return podSets[0].Resources
	}
	total := corev1.ResourceList{}
	for _, podSet := range podSets {
		for name, amount := range podSet.Resources {
			sum := total[name].DeepCopy()
			sum.Add(amount)
			total[name] = sum
		}
	}
	return total
}

// Stored returns what a Workload itself says.
func Stored(wl *kueue.Workload) Job {
	job := Job{
		Object: ObjectOf(wl), Workload: wl.Name, UID: wl.UID, LocalQueue: wl.Spec.QueueName, Priority: new(workload.Priority(wl)),
		Worker: workload.Worker(wl), QueuedAt: Known(wl.CreationTimestamp.Time),
	}
	job.State, job.Cause = stateOf(wl)
	if requeued := workload.Condition(wl, workload.Requeued); requeued != nil {
		job.QueuedAt = Known(requeued.LastTransitionTime.Time)
	}
	requests := wl.Status.ResourceRequests
	if admission := wl.Status.Admission; admission != nil {
		job.ClusterQueue, requests = admission.ClusterQueue, nil
		for _, assigned := range admission.PodSetAssignments {
			requests = append(requests, kueue.PodSetRequest{Resources: assigned.ResourceUsage})
			job.Flavors = slices.AppendSeq(job.Flavors, maps.Values(assigned.Flavors))
		}
		slices.Sort(job.Flavors)
		job.Flavors = slices.Compact(job.Flavors)
	}
	job.Requests = Total(requests)
	if workload.Is(wl, workload.Admitted) {
		job.Start = Known(workload.Condition(wl, workload.Admitted).LastTransitionTime.Time)
	}
	if end, ends := workload.EndsAt(wl); ends && job.State == Running {
		job.End = Known(end)
	}
	return job
}

// stateOf returns the stored state of a Workload, and its cause. It is not Never, which only the engine can tell.
func stateOf(wl *kueue.Workload) (State, string) {
	reserved := workload.Condition(wl, workload.QuotaReserved)
	switch {
	case workload.Is(wl, workload.Finished):
		finished := workload.Condition(wl, workload.Finished)
		return Finished, cmp.Or(finished.Message, finished.Reason)
	case workload.MayRun(wl):
		return Running, ""
	case workload.HasQuota(wl) && workload.Is(wl, workload.Evicted):
		return Stopping, workload.Condition(wl, workload.Evicted).Message
	case workload.HasQuota(wl) && workload.Leaving(wl):
		return Stopping, "Its Workload is deactivated or being deleted"
	case workload.HasQuota(wl):
		return Starting, awaitedChecks(wl)
	case reserved == nil && workload.Active(wl):
		return Waiting, "The operator has given no cause yet"
	case reserved == nil:
		return Blocked, "The Workload is deactivated"
	case !workload.Active(wl) || reserved.Reason != workload.ReasonPending && reserved.Reason != workload.ReasonWaiting:
		return Blocked, reserved.Message
	}
	return Waiting, reserved.Message
}

func awaitedChecks(wl *kueue.Workload) string {
	var awaited []string
	for _, check := range wl.Status.AdmissionChecks {
		if check.State != kueue.CheckReady {
			awaited = append(awaited, strings.TrimSuffix(fmt.Sprintf("admission check %q is %s: %s", check.Name, check.State, check.Message), ": "))
		}
	}
	if len(awaited) == 0 {
		return "It has quota, and is about to be admitted"
	}
	return "It has quota, but " + strings.Join(awaited, "; ")
}

// HoldsQuota reports whether a job in that state counts against its queue.
func (s State) HoldsQuota() bool {
	return s == Starting || s == Running || s == PodsPending || s == Stopping || s == Leftover
}

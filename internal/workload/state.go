package workload

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Condition returns the condition of that type, or nil.
func Condition(wl *kueue.Workload, conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(wl.Status.Conditions, conditionType)
}

// Is reports whether the condition of that type is True.
func Is(wl *kueue.Workload, conditionType string) bool {
	return meta.IsStatusConditionTrue(wl.Status.Conditions, conditionType)
}

// HasQuota reports whether wl counts towards its queue's usage. Eviction, deactivation and deletion
// do not end that, because the pods may still run.
func HasQuota(wl *kueue.Workload) bool {
	return wl.Status.Admission != nil && Is(wl, QuotaReserved) && !Is(wl, Finished)
}

// Active reports whether nobody has deactivated wl.
func Active(wl *kueue.Workload) bool {
	return ptr.Deref(wl.Spec.Active, true)
}

// Leaving reports whether the job of a Workload that has quota has to stop and give it back.
func Leaving(wl *kueue.Workload) bool {
	return Is(wl, Evicted) || !Active(wl) || wl.DeletionTimestamp != nil
}

// WhyLeaving says why the job of an evicted or deactivated Workload is stopped.
func WhyLeaving(wl *kueue.Workload) string {
	if Is(wl, Evicted) {
		evicted := Condition(wl, Evicted)
		return cmp.Or(evicted.Message, evicted.Reason)
	}
	return "Its Workload was deactivated"
}

// MayRun reports whether the job of wl is allowed to have pods.
func MayRun(wl *kueue.Workload) bool {
	return HasQuota(wl) && Is(wl, Admitted) && !Leaving(wl)
}

// OnHold reports whether wl is kept out of its queue until the controller of its job lets it back.
func OnHold(wl *kueue.Workload) bool {
	reserved := Condition(wl, QuotaReserved)
	return reserved != nil && reserved.Reason == ReasonOnHold
}

// Waits reports whether wl, which may be nil, counts towards its LocalQueue's maxWaiting. The growth of a job that runs does not.
func Waits(wl *kueue.Workload) bool {
	return wl != nil && wl.DeletionTimestamp == nil && Active(wl) && !Is(wl, Finished) && !HasQuota(wl) && !OnHold(wl) && !IsGrowth(wl)
}

// OfGroup reports whether wl stands for a set of pods. Such a Workload may have no owners.
func OfGroup(wl *kueue.Workload) bool {
	return wl.Annotations[GroupAnnotation] == "true"
}

// OfOnePod reports whether wl is for a pod that is in no group. No controller would recreate such a pod.
func OfOnePod(wl *kueue.Workload) bool {
	owner := metav1.GetControllerOfNoCopy(wl)
	return owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod"
}

// OwnedBy reports whether an object is among the owners of wl, as its controller or not.
func OwnedBy(wl *kueue.Workload, uid types.UID) bool {
	return slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}

// Ownerless reports whether no job's controller looks after wl. The Workload of a pod group is looked after even when
// it has no owners, since it may outlive its pods.
func Ownerless(wl *kueue.Workload) bool {
	return len(wl.OwnerReferences) == 0 && (!OfGroup(wl) || Unadopted(wl))
}

// Orphaned reports whether wl was made for a job that was then deleted without its dependents.
func Orphaned(wl *kueue.Workload) bool {
	return Ownerless(wl) && wl.Labels[JobUIDLabel] != ""
}

// Priority returns the priority of wl, which is 0 if it has none.
func Priority(wl *kueue.Workload) int32 {
	return ptr.Deref(wl.Spec.Priority, 0)
}

// Gates returns the names in the admission gate annotation of a job or a Workload.
func Gates(annotations map[string]string) []string {
	value := annotations[GatesAnnotation]
	if strings.TrimSpace(value) == "" {
		return nil
	}
	gates := strings.Split(value, ",")
	for i := range gates {
		gates[i] = strings.TrimSpace(gates[i])
	}
	return gates
}

// Reclaimable returns how many pods of a pod set are done and need no quota.
func Reclaimable(wl *kueue.Workload, podSet string) int32 {
	for _, pods := range wl.Status.ReclaimablePods {
		if pods.Name == podSet {
			return pods.Count
		}
	}
	return 0
}

// QueueStopped reports whether a queue with that policy admits nothing.
func QueueStopped(policy kueue.StopPolicy) bool {
	return policy == kueue.Hold || policy == kueue.HoldAndDrain
}

// StopPolicyAnnotation puts a ResourceFlavor on hold, for which it has no field. Its values are those of a queue's stopPolicy.
const StopPolicyAnnotation = "sluice.dev/stop-policy"

// StopPolicyOf returns that of a flavor.
func StopPolicyOf(flavor *kueue.ResourceFlavor) kueue.StopPolicy {
	return kueue.StopPolicy(flavor.Annotations[StopPolicyAnnotation])
}

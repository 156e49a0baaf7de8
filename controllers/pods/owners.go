package pods

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// disownedAnnotation, on a group's Workload, has the last digits of the UIDs of the members that were last taken
// off its owners, with commas between. One of them may yet succeed before it is deleted. It is a stored format.
const disownedAnnotation = "sluice.dev/disowned-pods"

// disown takes every pod off the owners of wl.
func disown(wl *kueue.Workload) {
	var members []string
	wl.OwnerReferences = slices.DeleteFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool {
		member := ref.APIVersion == "v1" && ref.Kind == jobkind.PodKind.Kind
		if member {
			members = append(members, lastDigits(ref.UID))
		}
		return member
	})
	if len(members) > 0 {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, disownedAnnotation, strings.Join(members, ","))
	}
}

func disowned(wl *kueue.Workload, pod *gatedpods.Pod) bool {
	return strings.Contains(wl.Annotations[disownedAnnotation], lastDigits(pod.UID))
}

// owners is for asking about many pods, since a group's Workload has an owner for each.
func owners(wl *kueue.Workload) sets.Set[types.UID] {
	uids := make(sets.Set[types.UID], len(wl.OwnerReferences))
	for _, ref := range wl.OwnerReferences {
		uids.Insert(ref.UID)
	}
	return uids
}

// recordMembers stores which members of a group have succeeded, and makes the others owners of its Workload, so that the
// garbage collector deletes it with the last of them. Members that we are about to delete stop being owners, so that the
// Workload stays for their replacements. So do those of a group that supersedes it, which would be deleted with it.
func (m *members) recordMembers() plan {
	if !m.group {
		return nil
	}
	want := *m.wl
	want.ObjectMeta = *m.wl.ObjectMeta.DeepCopy()
	if len(m.succeeded) > 0 {
		encoded, _ := json.Marshal(m.succeeded) // Strings always encode.
		want.Annotations[succeededAnnotation] = string(encoded)
	}
	m.recordExits(want.Annotations)
	if len(m.active) > 0 && workload.Leaving(m.wl) && !m.unretriable() || m.superseded() {
		disown(&want)
	} else {
		m.Attach(&want)
		repeats := sets.New[types.UID]()
		for _, pod := range m.repeats {
			repeats.Insert(pod.UID)
		}
		want.OwnerReferences = slices.DeleteFunc(want.OwnerReferences, func(ref metav1.OwnerReference) bool { return repeats.Has(ref.UID) })
	}
	if slices.EqualFunc(want.OwnerReferences, m.wl.OwnerReferences, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }) &&
		maps.Equal(want.Annotations, m.wl.Annotations) && slices.Equal(want.Finalizers, m.wl.Finalizers) {
		return nil
	}
	var effects []write.Effect
	if len(want.OwnerReferences) > len(m.wl.OwnerReferences) {
		effects = append(effects, write.Detail(write.Normal(write.WorkloadRef(m.wl), "OwnerReferencesAdded", "New pods have joined the group")))
	}
	return plan{workloadsync.Update{Read: m.wl, Want: &want, Effects: effects}}
}

// restoreOwners gives a Workload back to the members that ended before they could be stopped, so that it is deleted with them.
func (m *members) restoreOwners() plan {
	if len(m.wl.OwnerReferences) > 0 || m.wl.DeletionTimestamp != nil {
		return nil
	}
	want := *m.wl
	want.OwnerReferences = nil
	for _, pod := range m.pods {
		if disowned(m.wl, pod) {
			want.OwnerReferences = append(want.OwnerReferences, pod.AsOwner())
		}
	}
	return plan{workloadsync.Update{Read: m.wl, Want: &want}}
}

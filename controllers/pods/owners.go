package pods

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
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

// reown gives a Workload back to the members that ended before they could be stopped, so that it goes with them.
func (c *Controller) reown(ctx context.Context, r *roster) error {
	if len(r.wl.OwnerReferences) > 0 || r.wl.DeletionTimestamp != nil {
		return nil
	}
	want := r.wl.DeepCopy()
	for _, pod := range r.pods {
		if disowned(r.wl, pod) {
			want.OwnerReferences = append(want.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: jobkind.PodKind.Kind, Name: pod.Name, UID: pod.UID})
		}
	}
	_, err := c.writes.Update(ctx, r.wl, want)
	return err
}

package pods

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/workload"
)

// Older releases of Kueue ran a StatefulSet as a pod group, under a name that was hashed without the UID. Such a Workload lives
// as long as its StatefulSet. It may lack the annotations that name its parent, and then has the key of a group until it is adopted.

// adoptsOlder reports whether the set, which has no Workload under its key, is to take over the one with the older name.
func (s *set) adoptsOlder() bool {
	wl := s.older
	if wl == nil || wl.DeletionTimestamp != nil || workload.Is(wl, workload.Finished) || metav1.GetControllerOfNoCopy(wl) != nil {
		return false
	}
	for _, owner := range wl.OwnerReferences {
		// That of an earlier StatefulSet of this name is about to be collected.
		if owner.Kind == gatedpods.StatefulSet.GVK.Kind && owner.UID != s.UID {
			return false
		}
	}
	k, ours := keyOfWorkload(wl)
	return ours && k.group
}

// madeFromPod reports whether a pod set of wl stands for the parent's although it differs. Under the older name it was made from a pod,
// and so has the tolerations and defaults that the API server adds.
func (s *set) madeFromPod(wl *kueue.Workload, stored, own kueue.PodSet) bool {
	return wl.Name == s.OlderWorkload && gatedpods.Covers(stored.Template.Raw, own.Template.Raw)
}

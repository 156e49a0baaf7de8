package workload

import (
	"strconv"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// ScalesUp reports whether wl asks for reclaimable pods back with WantedAnnotation.
func ScalesUp(wl *kueue.Workload) bool {
	_, asks := stillReclaimable(wl)
	return asks
}

// stillReclaimable returns how many pods WantedAnnotation leaves reclaimable, and whether that is fewer than now.
func stillReclaimable(wl *kueue.Workload) (count int32, fewer bool) {
	if len(wl.Status.ReclaimablePods) != 1 || len(wl.Spec.PodSets) != 1 || Is(wl, PodsWanted) {
		return 0, false
	}
	wanted, err := strconv.ParseUint(wl.Annotations[WantedAnnotation], 10, 31)
	count = max(wl.Spec.PodSets[0].Count-int32(wanted), 0)
	return count, err == nil && count < wl.Status.ReclaimablePods[0].Count
}

// WithWantedPods returns a shallow copy of wl in which the pods that it wants back are no longer reclaimable. Those are
// as many as WantedAnnotation says if it ScalesUp, and otherwise all.
func WithWantedPods(wl *kueue.Workload) *kueue.Workload {
	grown := *wl
	grown.Status.ReclaimablePods = nil
	if count, asks := stillReclaimable(wl); asks && count > 0 {
		grown.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: wl.Spec.PodSets[0].Name, Count: count}}
	}
	return &grown
}

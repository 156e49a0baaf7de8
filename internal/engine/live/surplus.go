package live

import (
	"cmp"
	"math"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// SortByIndex sorts the pods of one pod set of an elastic job into the order in which they start: by the index in that
// label, and then by age. A shrink takes them from the end.
func SortByIndex(pods []*Pod, indexLabel string) {
	indexOf := func(pod *Pod) int {
		if index, valid := pod.Index(indexLabel); valid {
			return index
		}
		return math.MaxInt
	}
	slices.SortFunc(pods, func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(indexOf(a), indexOf(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// Staying returns those of the pods that belong to a pod set, have been let start, and are not being deleted.
func Staying(pods []*Pod, podSet string) (staying []*Pod) {
	for _, pod := range pods {
		if pod.PodSet == podSet && !pod.AwaitsRoom() && !pod.Terminating() {
			staying = append(staying, pod)
		}
	}
	return staying
}

// Surplus returns those pods of a slice that have to go because a preemptor has shrunk it.
func Surplus(wl *kueue.Workload, pods []*Pod) (surplus []*Pod) {
	for podSet, left := range workload.CountsIn(wl, workload.Shrunk) {
		if staying := Staying(pods, podSet); len(staying) > int(left) {
			SortByIndex(staying, workload.ElasticityOf(wl).PodSets[podSet].IndexLabel)
			surplus = append(surplus, staying[max(left, 0):]...)
		}
	}
	return surplus
}

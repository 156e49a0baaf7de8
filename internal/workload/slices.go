package workload

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// An elastic job changes its size while it runs. An admission cannot grow, so the job has a chain of Workloads, which
// Kueue calls slices. The current slice has the job's quota. A growth is a larger slice that names the current one as its
// predecessor, and is charged only the difference. Once the growth is admitted, the engine finishes the predecessor, and with
// that one write the growth becomes the current slice. Until then no pod runs under it, so losing it costs the job nothing.

const (
	// ElasticAnnotation, if "true", marks an elastic job and each of its slices.
	ElasticAnnotation = "kueue.x-k8s.io/elastic-job"
	// ChainAnnotation, on a slice or a pod, is the name of the chain's first slice, which may be gone.
	ChainAnnotation = "kueue.x-k8s.io/workload-slice-name"
	// PredecessorAnnotation is the namespace and name of the slice that this one was made to replace.
	PredecessorAnnotation = "kueue.x-k8s.io/workload-slice-replacement-for"
	// ElasticGate keeps a pod of an elastic job from being scheduled until the current slice has room for it.
	ElasticGate = "kueue.x-k8s.io/elastic-job"
	// ReasonReplaced is the reason of Finished=True on a slice whose growth has taken over.
	ReasonReplaced = "WorkloadSliceReplaced"
)

// The message of each of these conditions is Counts as JSON, which is a stored format.
const (
	// Grown marks a slice that got its quota as a growth. It has the pods that the predecessor had quota for, and the time
	// of its transition is when the job's run began.
	Grown = "sluice.dev/Grown"
	// Shrunk marks a slice from which a preemptor has taken pods. It has the pods that are left to those pod sets.
	// A growth that brings back only some of them has the mark too, with no pod sets.
	Shrunk = "sluice.dev/Shrunk"
)

// Counts are numbers of pods, by pod set.
type Counts map[string]int32

// Total adds up all pod sets.
func (c Counts) Total() (total int64) {
	for _, count := range c {
		total += int64(count)
	}
	return total
}

// CountsIn returns the counts in Grown or Shrunk, or nil if wl has no such condition that can be read.
func CountsIn(wl *kueue.Workload, conditionType string) (counts Counts) {
	if !Is(wl, conditionType) || json.Unmarshal([]byte(Condition(wl, conditionType).Message), &counts) != nil {
		return nil
	}
	return counts
}

func setCounts(wl *kueue.Workload, conditionType, reason string, counts Counts, at time.Time) {
	message, _ := json.Marshal(counts) // Strings and numbers always encode.
	SetCondition(wl, conditionType, true, reason, string(message), at)
}

// Elastic reports whether obj is an elastic job, or a slice of one.
func Elastic(obj metav1.Object) bool { return obj.GetAnnotations()[ElasticAnnotation] == "true" }

// RunName returns the name by which the pods of wl refer to it. All slices of a chain have the same.
func RunName(wl *kueue.Workload) string {
	if !Elastic(wl) {
		return wl.Name
	}
	return cmp.Or(wl.Annotations[ChainAnnotation], wl.Name)
}

// RunNameIn returns the RunName in the annotations of a pod.
func RunNameIn(annotations map[string]string) string {
	return cmp.Or(annotations[ChainAnnotation], annotations[NameAnnotation])
}

// Predecessor returns the name of the slice that wl was made to replace, or "".
func Predecessor(wl *kueue.Workload) string {
	name, sameNamespace := strings.CutPrefix(wl.Annotations[PredecessorAnnotation], wl.Namespace+"/")
	if !sameNamespace || !Elastic(wl) || name == wl.Name {
		return ""
	}
	return name
}

// IsGrowth reports whether wl was made to replace another slice, and has never been admitted.
func IsGrowth(wl *kueue.Workload) bool {
	return Predecessor(wl) != "" && !HasRun(wl)
}

// Replaces reports whether wl was made to replace other, and is a slice of the same job in the same queue. On a worker
// cluster a growth arrives before any job has adopted it.
func Replaces(wl, other *kueue.Workload) bool {
	sameJob := wl.Labels[JobUIDLabel] == other.Labels[JobUIDLabel] || FromManager(wl) && FromManager(other)
	return Predecessor(wl) == other.Name && RunName(wl) == RunName(other) && wl.Spec.QueueName == other.Spec.QueueName && sameJob
}

// Replaced reports whether the growth of wl has taken over.
func Replaced(wl *kueue.Workload) bool {
	return Is(wl, Finished) && Condition(wl, Finished).Reason == ReasonReplaced
}

// Superseded reports whether wl is a slice that has ended while its job goes on: it was replaced, or was a growth that is no longer wanted.
func Superseded(wl *kueue.Workload) bool {
	return Elastic(wl) && (Replaced(wl) || Is(wl, Finished) && Condition(wl, Finished).Reason == ReasonOutOfSync)
}

// HasPods reports whether the pods that have the RunName of wl are its own, and not those of another slice.
func HasPods(wl *kueue.Workload) bool {
	return !Superseded(wl) && (!Is(wl, Grown) || Is(wl, Admitted))
}

// PodsIn returns how many pods the pod sets have in all.
func PodsIn(podSets []kueue.PodSet) (total int) {
	for _, podSet := range podSets {
		total += int(podSet.Count)
	}
	return total
}

// Granted returns for how many pods of each pod set wl, which has an admission, has quota.
func Granted(wl *kueue.Workload) Counts {
	granted := make(Counts, len(wl.Spec.PodSets))
	for _, assigned := range wl.Status.Admission.PodSetAssignments {
		_, granted[assigned.Name] = PodCounts(wl, assigned)
	}
	return granted
}

// PodCounts returns how many pods of a pod set were admitted, and for how many of those wl still has quota.
func PodCounts(wl *kueue.Workload, assigned kueue.PodSetAssignment) (admitted, granted int32) {
	for _, podSet := range wl.Spec.PodSets {
		if podSet.Name == assigned.Name {
			admitted, granted = ptr.Deref(assigned.Count, podSet.Count), max(podSet.Count-Reclaimable(wl, podSet.Name), 0)
		}
	}
	if left, shrunk := CountsIn(wl, Shrunk)[assigned.Name]; shrunk {
		granted = min(granted, max(left, 0))
	}
	return admitted, min(admitted, granted)
}

// ContinueRun makes wl, which has just got its quota as a growth, part of the run of its predecessor.
func ContinueRun(wl, predecessor *kueue.Workload, now time.Time) {
	setCounts(wl, Grown, "ElasticJob", Granted(predecessor), RunStart(predecessor))
	granted := Granted(wl)
	if Is(predecessor, Shrunk) && slices.ContainsFunc(wl.Spec.PodSets, func(podSet kueue.PodSet) bool { return granted[podSet.Name] < podSet.Count }) {
		setCounts(wl, Shrunk, Condition(predecessor, Shrunk).Reason, Counts{}, now)
	}
	wl.Status.AccumulatedPastExecutionTimeSeconds = predecessor.Status.AccumulatedPastExecutionTimeSeconds
	SetDefaultRunTime(wl, defaultRunTime(predecessor), now)
	continueExtension(wl, predecessor, now)
	for _, past := range ptr.Deref(predecessor.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		if missing := past.Count - Evictions(wl, past.Reason, past.UnderlyingCause); missing > 0 {
			countEvictions(wl, past.Reason, past.UnderlyingCause, missing)
		}
	}
	wl.Status.RequeueState = predecessor.Status.RequeueState
}

// RunStart returns when the present run of an admitted Workload or of a growth began.
func RunStart(wl *kueue.Workload) time.Time {
	return cmp.Or(Condition(wl, Grown), Condition(wl, Admitted)).LastTransitionTime.Time
}

// Replace finishes wl in favour of its growth, which is admitted. It ends when that began, so that no second is counted for both.
func Replace(wl, growth *kueue.Workload) {
	Finish(wl, ReasonReplaced, "Replaced by Workload "+growth.Name, Condition(growth, Admitted).LastTransitionTime.Time)
}

// Shrink leaves some pod sets of wl with quota for only so many pods. The reason is one of those of the Preempted condition.
func Shrink(wl *kueue.Workload, left Counts, reason string, now time.Time) {
	all := Counts{}
	maps.Copy(all, CountsIn(wl, Shrunk))
	maps.Copy(all, left)
	setCounts(wl, Shrunk, reason, all, now)
}

// PodsTaken returns how many pods a write to the status of a slice has taken for a preemptor.
func PodsTaken(before, after *kueue.Workload) int64 {
	if !Is(after, Shrunk) || before.Status.Admission == nil || maps.Equal(CountsIn(before, Shrunk), CountsIn(after, Shrunk)) {
		return 0
	}
	return Granted(before).Total() - Granted(after).Total()
}

package pods

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// A member of a group that exits with 0 after it was deleted has the phase Succeeded, although it may only have saved its state.
// Some owners create such a pod again. Others, as Kueue expects of them, replace only failed pods. So the group does not wait
// for a replacement, but keeps the quota for one. The first that comes shows which kind of owner it has.

// cleanExitsAnnotation, on a group's Workload, is the JSON of its cleanExits. It is a stored format.
const cleanExitsAnnotation = "sluice.dev/clean-exits"

// replacementTime is how long a controller has to replace a clean exit that was the last thing to happen in its group.
const replacementTime = time.Minute

// cleanExits are the members that exited with 0 after they were deleted, and have not been replaced.
type cleanExits struct {
	Pods succeededPods `json:"pods"`
	// Bare means that one of them had no controller. A person may take any time to create it again.
	Bare bool `json:"bare,omitempty"`
	// At is when the last of them was stored, and Successes is how many members had succeeded by then.
	At        metav1.Time `json:"at"`
	Successes int         `json:"successes,omitempty"`
}

func storedExits(wl *kueue.Workload) (stored cleanExits) {
	_ = json.Unmarshal([]byte(wl.Annotations[cleanExitsAnnotation]), &stored) // Without them the group waits for replacements.
	return stored
}

// with returns the exits of both, and leaves e as it is.
func (e cleanExits) with(more cleanExits) cleanExits {
	pods := succeededPods{}
	maps.Copy(pods, e.Pods)
	maps.Copy(pods, more.Pods)
	e.Pods, e.Bare = pods, e.Bare || more.Bare
	return e
}

// excuseCleanExits lets the clean exits stand in for missing pods, unless the owner turns out to replace them.
func (m *members) excuseCleanExits() {
	m.exits = storedExits(m.wl)
	seen := m.seenExits
	// A pod that had succeeded may be deleted afterwards.
	seen.Pods = maps.Clone(seen.Pods)
	maps.DeleteFunc(seen.Pods, func(key, _ string) bool { _, done := m.succeeded[key]; return done })
	if len(seen.Pods) > 0 {
		// They are stored first even if they have been replaced, since only then are the events forgotten.
		m.exits = m.exits.with(seen)
		m.exits.At, m.exits.Successes = metav1.NewTime(m.Now), len(m.succeeded)
	}
	if len(m.exits.Pods) == 0 {
		return
	}
	byRole, names := map[string]int{}, m.exits.Pods.names()
	for _, name := range m.exits.Pods {
		byRole[name]++
	}
	replaced := slices.ContainsFunc(m.roles, func(role role) bool { return byRole[role.Name] > max(role.missing(), 0) }) ||
		slices.ContainsFunc(m.pods, func(pod *gatedpods.Pod) bool { return pod.Present() && names[digest(pod.Name)] })
	switch {
	case !replaced:
		for i := range m.roles {
			m.roles[i].excused = byRole[m.roles[i].Name]
		}
	case len(seen.Pods) == 0:
		m.exits = cleanExits{}
	}
}

// recordExits puts the clean exits in the annotations of a group's Workload.
func (m *members) recordExits(annotations map[string]string) {
	delete(annotations, cleanExitsAnnotation)
	if len(m.exits.Pods) > 0 {
		encoded, _ := json.Marshal(m.exits) // Strings, numbers and times always encode.
		annotations[cleanExitsAnnotation] = string(encoded)
	}
}

// untilExitsCount returns how long it is until a group in which only clean exits are left to do has succeeded. It reports
// false for any other group, and for one that waits for their replacements without end.
func (m *members) untilExitsCount() (_ time.Duration, counts bool) {
	excused := m.sum(func(role role) int { return role.excused })
	switch {
	case excused == 0 || excused+m.sum(func(role role) int { return role.succeeded }) < m.size():
		return 0, false
	case len(m.succeeded) > m.exits.Successes:
		// The group has gone on without them.
		return 0, true
	}
	// An owner cannot create pods while no operator answers the webhook, and may not try to while the Workload is out of its queue.
	since, queued := []time.Time{m.exits.At.Time, m.leadingSince}, workload.Active(m.wl)
	if requeued := workload.Condition(m.wl, workload.Requeued); requeued != nil {
		since, queued = append(since, requeued.LastTransitionTime.Time), queued && workload.Is(m.wl, workload.Requeued)
	}
	return slices.MaxFunc(since, time.Time.Compare).Add(replacementTime).Sub(m.Now), !m.exits.Bare && queued
}

// awaitReplacements asks for a sync when the clean exits come to count.
func (m *members) awaitReplacements() plan {
	if left, counts := m.untilExitsCount(); counts && left > 0 {
		return plan{workloadsync.SyncAfter{Delay: left}}
	}
	return nil
}

// deleteIfOwnerless deletes the finished Workload of a group whose last members were evicted and never came back. It has no
// owner with which the garbage collector would delete it, and would keep its name from a new group.
func deleteIfOwnerless(wl *kueue.Workload) plan {
	if wl.Annotations[cleanExitsAnnotation] == "" || len(wl.OwnerReferences) > 0 || wl.DeletionTimestamp != nil {
		return nil
	}
	return plan{workloadsync.Delete{Workload: wl}}
}

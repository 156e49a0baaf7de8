package pods

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// members sorts the pods of a set into the pod sets of its Workload.
type members struct {
	*set
	wl *kueue.Workload
	// desired is what the set wants of wl.
	desired workloadsync.Desired
	roles   []role
	// active pods were started under wl and may be using a node.
	active []*gatedpods.Pod
	// unmatched are waiting pods that no pod set covers.
	unmatched []*gatedpods.Pod
	oversized []oversizedPod
	// repeats are waiting pods with the name of a member that has succeeded.
	repeats   []*gatedpods.Pod
	succeeded succeededPods
	exits     cleanExits
}

// role is one pod set and its pods.
type role struct {
	kueue.PodSet
	// size reads the template when it is first needed.
	size    func() *gatedpods.Size
	waiting []*gatedpods.Pod
	// active counts the pods that take up quota, and staying those of them that are not being deleted.
	active, staying, succeeded int
	// excused counts the clean exits that the role does not wait for, although it keeps their quota.
	excused int
}

// missing returns how many pods the role lacks, and is negative if it has too many.
func (r role) missing() int {
	return int(r.Count) - r.succeeded - r.excused - r.staying - len(r.waiting)
}

func (r role) covers(pod *gatedpods.Pod) bool {
	return bytes.Equal(r.Template.Raw, pod.Template) || r.size().Covers(pod.Size())
}

func (s *set) membersOf(wl *kueue.Workload) *members {
	m := &members{set: s, wl: wl, desired: s.desiredOf(wl), active: s.activeUnder(s.pods, wl)}
	for _, podSet := range wl.Spec.PodSets {
		m.roles = append(m.roles, role{PodSet: podSet, size: sync.OnceValue(func() *gatedpods.Size { return gatedpods.SizeOf(podSet.Template.Raw) })})
	}
	m.keepSizeWhileStopped()
	for _, pod := range m.active {
		if role := m.roleOf(pod); role != nil {
			role.active++
			if pod.DeletionTimestamp == nil {
				role.staying++
			}
		}
	}
	if s.group {
		m.succeeded = s.allSucceeded(wl)
		for _, name := range m.succeeded {
			if i := slices.IndexFunc(m.roles, func(role role) bool { return role.Name == name }); i >= 0 {
				// Whatever has been recorded, a pod that runs keeps its quota.
				m.roles[i].succeeded = min(m.roles[i].succeeded+1, max(int(m.roles[i].Count)-m.roles[i].staying, 0))
			}
		}
	}
	m.sortWaiting()
	if s.group {
		m.excuseCleanExits()
	}
	if m.incomplete() || m.lacksGated() {
		// A missing member may be the one that has a gate, and lifting a gate cannot be undone.
		m.desired.Annotations = wl.Annotations
	}
	return m
}

func (m *members) sortWaiting() {
	// Where a parent's pods may run is judged by its templates, not by the pods, to which Kubernetes and webhooks add constraints.
	same := m.parent == nil || sameShapes(m.desired.Spec.PodSets, m.wl.Spec.PodSets)
	size, done := m.size(), m.succeeded.names()
	for _, pod := range gatedpods.Filter(m.pods, (*gatedpods.Pod).Waiting) {
		switch role := m.roleOf(pod); {
		// A pod that names another size is the beginning of a new group under the old name.
		case m.composed() && pod.Total() != size:
			m.unmatched = append(m.unmatched, pod)
		case m.composed() && len(done) > 0 && done[digest(pod.Name)]:
			m.repeats = append(m.repeats, pod)
		case role != nil && same && m.madeForParent(pod) && workload.HasQuota(m.wl) && !m.onWorker():
			if excess, cost := m.excessOf(pod, role, m.wl); excess != "" {
				m.oversized = append(m.oversized, oversizedPod{pod, excess, cost})
			} else {
				role.waiting = append(role.waiting, pod)
			}
		case role != nil && same && (m.madeForParent(pod) || role.covers(pod)):
			role.waiting = append(role.waiting, pod)
		default:
			m.unmatched = append(m.unmatched, pod)
		}
	}
}

func (f *facts) activeUnder(pods []*gatedpods.Pod, wl *kueue.Workload) []*gatedpods.Pod {
	return gatedpods.Filter(pods, func(pod *gatedpods.Pod) bool { return pod.Workload() == workload.RunName(wl) && pod.Active(f.Now) })
}

func (m *members) roleOf(pod *gatedpods.Pod) *role {
	for i := range m.roles {
		if m.roles[i].Name == pod.Role() || len(m.roles) == 1 && !m.group {
			return &m.roles[i]
		}
	}
	return nil
}

// any reports whether a pod of the set has an annotation with that value.
func (s *set) any(annotation, value string) bool {
	return slices.ContainsFunc(s.pods, func(pod *gatedpods.Pod) bool { return pod.Annotations[annotation] == value })
}

func (m *members) sum(of func(role) int) (total int) {
	for _, role := range m.roles {
		total += of(role)
	}
	return total
}

func (m *members) size() int { return workload.PodsIn(m.wl.Spec.PodSets) }

// composed reports whether the Workload was made from the members of a group.
func (m *members) composed() bool { return m.group && !m.desired.Prebuilt }

// incomplete reports whether a group lacks pods without which it is not queued.
func (m *members) incomplete() bool {
	if len(m.exits.Pods) > 0 && m.sum(func(role role) int { return role.staying + len(role.waiting) }) == 0 {
		// Nothing would run unless the clean exits are replaced.
		return m.composed()
	}
	fast := m.any(gatedpods.FastAnnotation, "true")
	return m.composed() && slices.ContainsFunc(m.roles, func(role role) bool { return role.missing() > 0 && (!fast || role.missing() == int(role.Count)) })
}

// whyNotQueued says why the Workload must not be in its queue, or returns "".
func (m *members) whyNotQueued() string {
	switch {
	case m.Paused:
		return "The StatefulSet has no replicas"
	case m.Obstacle != nil && m.Obstacle.Unequal && len(m.unmatched) > 0:
		// Only a part of the group would start.
		return m.Obstacle.Message
	}
	return ""
}

func (m *members) unretriable() bool {
	return m.wl.Annotations[gatedpods.RetriableAnnotation] == "false" || m.any(gatedpods.RetriableAnnotation, "false")
}

// superseded reports whether a whole new group of another size has the name of one that had successes. It
// cannot take over the Workload, which counts those.
func (m *members) superseded() bool {
	podSets := m.Ask.Spec.PodSets
	return m.composed() && len(m.active) == 0 && len(m.succeeded)+len(m.wl.Status.ReclaimablePods) > 0 && podSets != nil && workload.PodsIn(podSets) != m.size()
}

// outcome returns the reason and the message with which the set has ended, if it has.
func (m *members) outcome() (reason, message string) {
	switch {
	case m.parent != nil:
		return "", ""
	case !m.group && m.pods[0].Succeeded():
		return workload.ReasonSucceeded, "The pod has succeeded"
	case !m.group && m.pods[0].Ended():
		return workload.ReasonFailed, "The pod has failed"
	case !m.group || m.any(gatedpods.ServingAnnotation, "true") || len(m.active) > 0:
		return "", ""
	}
	succeeded := m.sum(func(role role) int { return role.succeeded })
	message = fmt.Sprintf("%d of %d pods have succeeded", succeeded, m.size())
	switch left, exitsCount := m.untilExitsCount(); {
	case succeeded >= m.size():
		return workload.ReasonSucceeded, message
	case exitsCount && left <= 0 && !m.unretriable():
		return workload.ReasonSucceeded, message + ", and the others exited with 0 when they were stopped"
	case m.unretriable() && !slices.ContainsFunc(m.pods, (*gatedpods.Pod).Present):
		return workload.ReasonFailed, message
	default:
		return "", ""
	}
}

// fits reports whether the Workload asks for what the set does.
func (m *members) fits() bool {
	return workloadsync.Fits(m.desired.Spec, m.wl, gatedpods.SameShape) && !m.superseded()
}

// excess returns the newest waiting members of a group for which its pod sets have no room.
func (m *members) excess() []*gatedpods.Pod {
	var excess []*gatedpods.Pod
	for _, role := range m.roles {
		if over := min(-role.missing(), len(role.waiting)); over > 0 && m.composed() {
			excess = append(excess, role.waiting[len(role.waiting)-over:]...)
		}
	}
	return excess
}

// reportMembers records in want, a copy of the Workload, which members are done and whether any is missing.
func (m *members) reportMembers(want *kueue.Workload) {
	if m.parent == gatedpods.StatefulSet {
		m.reportScale(want)
	}
	if m.group {
		want.Status.ReclaimablePods = nil
		for _, role := range m.roles {
			// Quota that was given back may be another job's by now.
			if done := max(int32(role.succeeded), workload.Reclaimable(m.wl, role.Name)); done > 0 {
				want.Status.ReclaimablePods = append(want.Status.ReclaimablePods, kueue.ReclaimablePod{Name: role.Name, Count: done})
			}
		}
	}
	// A parent is never incomplete, but may have adopted a Workload that was a group's and has the condition.
	const message = "The group waits for its missing pods to be created again"
	switch incomplete := m.incomplete(); {
	case incomplete && workload.Is(want, workload.Evicted):
		workload.SetCondition(want, workload.WaitingForReplacementPods, true, workload.Condition(want, workload.Evicted).Reason, message, m.Now)
	case incomplete:
		workload.SetCondition(want, workload.WaitingForReplacementPods, true, "PodsFailed", message, m.Now)
	case workload.Is(want, workload.WaitingForReplacementPods):
		workload.SetCondition(want, workload.WaitingForReplacementPods, false, workload.PodsReady, "No pod is missing", m.Now)
	}
}

package pods

import (
	"fmt"
	"slices"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// roster sorts the pods of a set into the pod sets of its Workload.
type roster struct {
	*set
	wl *kueue.Workload
	// ask is what the set wants of wl.
	ask   workloadsync.Desired
	roles []role
	// active pods were started under wl. The strangers are waiting pods that no pod set covers.
	active, strangers []*gatedpods.Pod
	unpaid            []unpaidPod
	// repeats are waiting pods with the name of a member that has succeeded.
	repeats   []*gatedpods.Pod
	succeeded tally
}

type role struct {
	kueue.PodSet
	waiting []*gatedpods.Pod
	// active counts the pods that take up quota, and staying those of them that are not being deleted.
	active, staying, succeeded int
}

// vacant returns how many pods the role lacks, and is negative if it has too many.
func (r role) vacant() int { return int(r.Count) - r.succeeded - r.staying - len(r.waiting) }

func (c *Controller) rosterOf(s *set, wl *kueue.Workload) *roster {
	r := &roster{set: s, wl: wl, ask: s.askOf(wl), active: activeUnder(s.pods, wl)}
	for _, podSet := range wl.Spec.PodSets {
		r.roles = append(r.roles, role{PodSet: podSet})
	}
	for _, pod := range r.active {
		if role := r.roleOf(pod); role != nil {
			role.active++
			if pod.DeletionTimestamp == nil {
				role.staying++
			}
		}
	}
	if s.group {
		r.succeeded = c.successes.of(wl, s.pods)
		for _, name := range r.succeeded {
			if i := slices.IndexFunc(r.roles, func(role role) bool { return role.Name == name }); i >= 0 {
				// Whatever the tally says, a pod that runs keeps its quota.
				r.roles[i].succeeded = min(r.roles[i].succeeded+1, max(int(r.roles[i].Count)-r.roles[i].staying, 0))
			}
		}
	}
	c.placeWaiting(r)
	if r.short() || r.lacksGated() {
		// A missing member may be the one that has a gate, and lifting a gate cannot be undone.
		r.ask.Annotations = wl.Annotations
	}
	return r
}

func (c *Controller) placeWaiting(r *roster) {
	// Where a parent's pods may run is judged by its templates, since Kubernetes and webhooks add to that in every pod.
	same := r.parent == nil || alike(r.ask.Spec.PodSets, r.wl.Spec.PodSets)
	size, done := r.size(), r.succeeded.names()
	for _, pod := range gatedpods.Filter(r.pods, (*gatedpods.Pod).Waiting) {
		switch role := r.roleOf(pod); {
		// A pod that names another size is the beginning of a new group under the old name.
		case r.composed() && pod.Total() != size:
			r.strangers = append(r.strangers, pod)
		case r.composed() && done[digest(pod.Name)]:
			r.repeats = append(r.repeats, pod)
		case role != nil && same && r.ownPod(pod) && workload.HasQuota(r.wl) && !r.away():
			if excess, cost := c.excessOf(pod, role.PodSet, r.wl); excess != "" {
				r.unpaid = append(r.unpaid, unpaidPod{pod, excess, cost})
			} else {
				role.waiting = append(role.waiting, pod)
			}
		case role != nil && same && (r.ownPod(pod) || gatedpods.Covers(role.Template.Raw, pod.Template)):
			role.waiting = append(role.waiting, pod)
		default:
			r.strangers = append(r.strangers, pod)
		}
	}
}

func activeUnder(pods []*gatedpods.Pod, wl *kueue.Workload) []*gatedpods.Pod {
	return gatedpods.Filter(pods, func(pod *gatedpods.Pod) bool { return pod.Workload() == wl.Name && pod.Active(time.Now()) })
}

func (r *roster) roleOf(pod *gatedpods.Pod) *role {
	for i := range r.roles {
		if r.roles[i].Name == pod.Role() || len(r.roles) == 1 && !r.group {
			return &r.roles[i]
		}
	}
	return nil
}

// any reports whether a pod of the set has an annotation with that value.
func (s *set) any(annotation, value string) bool {
	return slices.ContainsFunc(s.pods, func(pod *gatedpods.Pod) bool { return pod.Annotations[annotation] == value })
}

func (r *roster) sum(of func(role) int) (total int) {
	for _, role := range r.roles {
		total += of(role)
	}
	return total
}

func (r *roster) size() int { return podsIn(r.wl.Spec.PodSets) }

func podsIn(podSets []kueue.PodSet) (total int) {
	for _, podSet := range podSets {
		total += int(podSet.Count)
	}
	return total
}

// composed reports whether the Workload was made from the members of a group.
func (r *roster) composed() bool { return r.group && !r.ask.Prebuilt }

// short reports whether a group lacks pods without which it is not queued.
func (r *roster) short() bool {
	fast := r.any(gatedpods.FastAnnotation, "true")
	return r.composed() && slices.ContainsFunc(r.roles, func(role role) bool { return role.vacant() > 0 && (!fast || role.vacant() == int(role.Count)) })
}

// keptOut says why the Workload must not be in its queue, or returns "".
func (r *roster) keptOut() string {
	switch {
	case r.Paused:
		return noReplicas
	case r.Obstacle != nil && r.Obstacle.Unequal && len(r.strangers) > 0:
		// Only a part of the group would start.
		return r.Obstacle.Message
	}
	return ""
}

func (r *roster) unretriable() bool {
	return r.wl.Annotations[gatedpods.RetriableAnnotation] == "false" || r.any(gatedpods.RetriableAnnotation, "false")
}

// superseded reports whether a whole new group of another size has the name of one that had successes. It
// cannot take over the Workload, which counts those.
func (r *roster) superseded() bool {
	podSets := r.Ask.Spec.PodSets
	return r.composed() && len(r.active) == 0 && len(r.succeeded)+len(r.wl.Status.ReclaimablePods) > 0 && podSets != nil && podsIn(podSets) != r.size()
}

// outcome returns the reason and the message with which the set has ended, if it has.
func (r *roster) outcome() (reason, message string) {
	switch {
	case r.parent != nil:
		return "", ""
	case !r.group && r.pods[0].Succeeded():
		return workload.ReasonSucceeded, "The pod has succeeded"
	case !r.group && r.pods[0].Ended():
		return workload.ReasonFailed, "The pod has failed"
	case !r.group || r.any(gatedpods.ServingAnnotation, "true") || len(r.active) > 0:
		return "", ""
	}
	succeeded := r.sum(func(role role) int { return role.succeeded })
	message = fmt.Sprintf("%d of %d pods have succeeded", succeeded, r.size())
	switch {
	case succeeded >= r.size():
		return workload.ReasonSucceeded, message
	case r.unretriable() && !slices.ContainsFunc(r.pods, (*gatedpods.Pod).Present):
		return workload.ReasonFailed, message
	default:
		return "", ""
	}
}

// fits reports whether the Workload asks for what the set does.
func (r *roster) fits() bool {
	return workloadsync.Fits(r.ask.Spec, r.wl, gatedpods.SameShape) && !r.superseded()
}

// excess returns the newest waiting members of a group for which there is no place.
func (r *roster) excess() []*gatedpods.Pod {
	var excess []*gatedpods.Pod
	for _, role := range r.roles {
		if over := min(-role.vacant(), len(role.waiting)); over > 0 && r.composed() {
			excess = append(excess, role.waiting[len(role.waiting)-over:]...)
		}
	}
	return excess
}

// reportMembers records in want, a copy of a group's Workload, which members are done and whether any is missing.
func (r *roster) reportMembers(want *kueue.Workload) {
	if r.parent == gatedpods.StatefulSet {
		r.reportScale(want)
	}
	if !r.group {
		return
	}
	want.Status.ReclaimablePods = nil
	for _, role := range r.roles {
		// Quota that was given back may be another job's by now.
		if done := max(int32(role.succeeded), workload.Reclaimable(r.wl, role.Name)); done > 0 {
			want.Status.ReclaimablePods = append(want.Status.ReclaimablePods, kueue.ReclaimablePod{Name: role.Name, Count: done})
		}
	}
	const message = "The group waits for its missing pods to be created again"
	switch short := r.short(); {
	case short && workload.Is(want, workload.Evicted):
		workload.SetCondition(want, workload.WaitingForReplacementPods, true, workload.Condition(want, workload.Evicted).Reason, message, time.Now())
	case short:
		workload.SetCondition(want, workload.WaitingForReplacementPods, true, "PodsFailed", message, time.Now())
	case workload.Is(want, workload.WaitingForReplacementPods):
		workload.SetCondition(want, workload.WaitingForReplacementPods, false, workload.PodsReady, "No pod is missing", time.Now())
	}
}

package pods

import (
	"fmt"
	"maps"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const reasonNoMatch = "NoMatchingWorkload"

// start lifts the gates of the oldest waiting pods, as far as the admission has room beside the pods that have not stopped.
func (m *members) start() (steps plan) {
	if m.sum(func(role role) int { return len(role.waiting) }) == 0 {
		return nil
	}
	if m.inDoubt.repeats(m.wl) {
		return plan{m.inDoubt}
	}
	flavors, ifMissing := m.FlavorsOf(m.desired.Ref, m.wl)
	if ifMissing != nil {
		return ifMissing
	}
	starting := startPods{wl: m.wl, ops: map[*gatedpods.Pod][]write.Op{}}
	var toPlace []*live.Pod
	for _, role := range m.roles {
		add, injectionErr := workloadsync.InjectionFor(role.PodSet, m.wl, flavors)
		room := m.quotaFor(role) - role.active
		if m.scalable() {
			// The quota beyond its replicas is about to be given back.
			room = min(room, int(m.replicas())-role.active)
		}
		approved, warnings := m.approved(role.waiting)
		steps = append(steps, warnings)
		for _, pod := range approved[:min(max(room, 0), len(approved))] {
			err := injectionErr
			if err == nil {
				starting.ops[pod], err = pod.Start(add)
			}
			switch {
			case err == nil:
				starting.pods = append(starting.pods, pod)
				if add.Placed && len(m.active) == 0 {
					toPlace = append(toPlace, pod.AfterStart(add))
				}
			case len(m.active) == 0:
				return append(steps, m.fail(workload.ReasonFailedToStart, "Pod "+pod.Name+" cannot start: "+err.Error()))
			default:
				steps = append(steps, workloadsync.Warn{About: pod.Ref(), Reason: workload.ReasonFailedToStart, Message: "The pod cannot start: " + err.Error()})
			}
		}
	}
	if len(toPlace) > 0 {
		starting.firstToPlace, starting.domains = true, m.placeFirst(m.wl, toPlace)
	}
	return append(steps, starting)
}

// approved leaves out the members of a fast-admission group that have an admission gate, and warns them.
// They may have come after the Workload, to which no gate can be added.
func (m *members) approved(waiting []*gatedpods.Pod) (_ []*gatedpods.Pod, warnings plan) {
	if !m.group || !m.any(gatedpods.FastAnnotation, "true") {
		return waiting, nil
	}
	open := func(pod *gatedpods.Pod) bool { return len(workload.Gates(pod.Annotations)) == 0 }
	return gatedpods.Filter(waiting, open),
		warnWaiting(slices.DeleteFunc(slices.Clone(waiting), open), workload.ReasonAdmissionGated, "The pod stays gated until its annotation "+workload.GatesAnnotation+" is empty")
}

// rejectSurplus warns or deletes the waiting pods that the Workload does not cover.
func (m *members) rejectSurplus() plan {
	steps := append(warnWaiting(m.unmatched, reasonNoMatch, "The pod stays gated, because Workload "+m.wl.Name+" has no pod set that covers it"), m.warnOversized())
	if m.parent == gatedpods.StatefulSet && int(m.replicas()) > m.size() && workload.HasQuota(m.wl) && (m.onWorker() || m.fromManager()) {
		steps = append(steps, m.warn(reasonNoMatch, fmt.Sprintf("Only the %d replicas that were admitted can run: for more, scale to 0 first", m.size())))
	}
	if len(m.repeats) > 0 {
		steps = append(steps, deleteSurplus{m.repeats, "had a pod of this name that succeeded"})
	}
	if excess := m.excess(); len(excess) > 0 {
		steps = append(steps, deleteSurplus{excess, "has all the pods of this kind that it asked for"})
	}
	return steps
}

// stopUnadmitted stops the pods of a Workload that does not let them run.
func stopUnadmitted(pods []*gatedpods.Pod, wl *kueue.Workload) plan {
	switch {
	case workload.Is(wl, workload.Evicted):
		return plan{stopPods{pods, "WorkloadEvictedDueTo" + workload.Condition(wl, workload.Evicted).Reason, workload.WhyLeaving(wl)}}
	case workload.Leaving(wl) && workload.HasQuota(wl):
		return workloadsync.AwaitEviction()
	default:
		// The cache of pods may show a start before that of Workloads shows the admission.
		return plan{workloadsync.Confirm(wl), stopPods{pods, "NotAdmitted", "Its Workload is not admitted"}}
	}
}

// planSinglePods does what pods need whatever their set. It stops those that run under none of the workloads, lets those go
// that Kueue gave a finalizer, and asks for a sync when a deleted one stops counting although its node has not answered.
func (f *facts) planSinglePods(workloads []*kueue.Workload) (steps plan) {
	strays := map[string][]*gatedpods.Pod{}
	var finalized []*gatedpods.Pod
	for _, pod := range f.pods {
		switch name := pod.Workload(); {
		case pod.Present():
			if name != "" && !slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return workload.RunName(wl) == name }) {
				strays[name] = append(strays[name], pod)
			}
		case slices.Contains(pod.Finalizers, gatedpods.KueueFinalizer):
			finalized = append(finalized, pod)
		case pod.Active(f.Now):
			steps = append(steps, workloadsync.SyncAfter{Delay: pod.WrittenOff().Sub(f.Now)})
		}
	}
	if len(finalized) > 0 {
		steps = append(steps, dropKueueFinalizers{finalized})
	}
	for _, name := range slices.Sorted(maps.Keys(strays)) {
		steps = append(steps, stopStrays{strays[name], name})
	}
	return steps
}

package pods

import (
	"fmt"
	"slices"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

type plan = workloadsync.Plan

// facts are all that a decision about one key rests on. Their methods, and those of set and members, send no request
// and read no clock.
type facts struct {
	workloadsync.Planner
	key
	// pods and workloads are those that have the key, oldest first.
	pods      []*gatedpods.Pod
	workloads []*kueue.Workload
	// parentObject is the StatefulSet or LeaderWorkerSet that the key names, or nil. Unless parentWatched, it was read live.
	parentObject  *gatedpods.Parent
	parentWatched bool
	// named is the Workload that has the name which a set without one wants, or nil.
	named *kueue.Workload
	// older is the Workload that has the name which older releases of Kueue gave the set's, or nil.
	older *kueue.Workload
	// seenSucceeded and seenExits are the members of a group that events have shown to succeed, and to exit cleanly.
	seenSucceeded succeededPods
	seenExits     cleanExits
	// leadingSince is set with those.
	leadingSince time.Time
	// inDoubt has the writes of an earlier sync that may yet be stored, and give their pods a domain.
	inDoubt    startPods
	placeFirst PlaceFirst

	// These say what a pod is charged, as they do for admission.
	cost             cost.Rules
	ignoreUndeclared bool
	queues           kueuelisters.ClusterQueueLister
}

// decide returns the plans for the key, whose set s may be nil.
func (f *facts) decide(s *set) []plan {
	if i := slices.IndexFunc(f.workloads, s.isOffered); i >= 0 {
		return []plan{workloadsync.Adopt(f.workloads[i], s.Attach)}
	}
	workloads, plans, settled := f.settleChains(s, slices.DeleteFunc(slices.Clone(f.workloads), workload.Unadopted))
	if !settled {
		return plans
	}
	var own *kueue.Workload
	if s != nil {
		if i := slices.IndexFunc(workloads, s.owns); i >= 0 {
			own = workloads[i]
		} else if i := slices.IndexFunc(workloads, s.inherits); i >= 0 {
			return []plan{workloadsync.Adopt(workloads[i], s.Attach)}
		} else if s.adoptsOlder() {
			return []plan{workloadsync.Adopt(s.older, s.Attach)}
		}
	}
	plans = append(plans, f.planSinglePods(workloads))
	for _, wl := range workloads {
		if wl != own {
			plans = append(plans, f.planUnwanted(wl))
		}
	}
	if s != nil && s.idleSurge && !f.parentWatched {
		// The Workload is kept only until the rollout ends, and a parent that is not cached sends no event then.
		plans = append(plans, plan{workloadsync.SyncAfter{Delay: workloadsync.Recheck}})
	}
	switch {
	case s == nil && f.parent != nil:
		return append(plans, warnWaiting(f.pods, "ParentNotFound", fmt.Sprintf("The pod stays gated, because there is no queued %s named %s", f.parent.GVK.Kind, f.Name)))
	case s == nil:
		return plans
	case own == nil && f.parent != nil && s.fromManager():
		return append(plans, warnWaiting(f.pods, "WorkloadNotFound", "The pod stays gated until the manager cluster sends Workload "+s.Workload))
	case own == nil:
		return append(plans, s.planWithoutWorkload())
	default:
		return append(plans, s.planWithWorkload(own))
	}
}

func (s *set) planWithWorkload(wl *kueue.Workload) plan {
	if workload.Is(wl, workload.Finished) {
		message := "The pod stays gated, because its Workload " + wl.Name + " has finished: " + workload.Condition(wl, workload.Finished).Message
		return plan{warnWaiting(s.pods, "WorkloadFinished", message), workloadsync.DropFinalizer{Workload: wl}, deleteIfOwnerless(wl)}
	}
	m := s.membersOf(wl)
	if reason, message := m.outcome(); reason != "" {
		return plan{m.restoreOwners(), s.Conclude(wl, reason, message, workloadsync.FinishedEvent(write.JobRef(wl), wl))}
	}
	if wl.DeletionTimestamp != nil && !workload.LeavingWorker(wl) {
		return s.planDeleting(s.pods, wl)
	}
	steps := append(m.awaitReplacements(), m.recordMembers()...)
	if s.Obstacle != nil && !s.Obstacle.NewOnly {
		steps = append(steps, s.warnOfObstacle())
	}
	return append(steps, m.planUnfinished())
}

func (m *members) planUnfinished() plan {
	wl, running := m.wl, len(m.active) > 0
	moved := m.desired.Spec.QueueName != wl.Spec.QueueName
	switch {
	case workload.LeavingWorker(wl):
		return workloadsync.AwaitWorker()
	case running && !workload.MayRun(wl):
		return stopUnadmitted(m.active, wl)
	case running && moved:
		return plan{stopPods{m.active, reasonNoMatch, "The job moves to another queue"}}
	case !workload.HasQuota(wl):
		return m.planWaiting()
	case workload.Is(wl, workload.Evicted):
		return m.release(moved || m.whyNotQueued() != "" || !m.fits(), workload.WhyLeaving(wl))
	case workload.Leaving(wl):
		return workloadsync.AwaitEviction()
	case !running && m.whyNotQueued() != "":
		return m.release(true, m.whyNotQueued())
	case !running && (moved || !m.fits() && !m.onlyScaled()):
		return m.release(true, "The job was edited")
	case !running && m.undersized():
		return m.release(true, "The pods request more than their template")
	case running && slices.ContainsFunc(m.oversized, m.needsEviction):
		return m.evictForOversized()
	default:
		return m.planReserved()
	}
}

// planWaiting keeps a Workload without quota in line with its set, of which no pod runs.
func (m *members) planWaiting() plan {
	var expired bool
	var timer workloadsync.Step
	if m.parent == nil {
		// A parent would only get a new Workload, so retention does not apply to it.
		expired, timer = m.Expired(m.desired, m.wl)
	}
	switch {
	case expired || m.superseded() || m.returnsToFirstName():
		return plan{workloadsync.Delete{Workload: m.wl}}
	case m.parent != nil && len(m.wl.Status.ReclaimablePods) > 0:
		// Another controller released the Workload and left these counts, which would be taken off its new size.
		want := workload.EditStatus(m.wl)
		m.reportScale(want)
		return plan{workloadsync.WriteStatus{Read: m.wl, Want: want}}
	}
	want := m.QueuedUnless(m.wl, m.whyNotQueued())
	m.reportMembers(want)
	return plan{timer, m.Align(m.desired, m.wl), m.rejectSurplus(), workloadsync.WriteStatus{Read: m.wl, Want: want}}
}

// planReserved starts as many pods as the Workload, which has quota, lets run.
func (m *members) planReserved() plan {
	steps := plan{m.Align(m.desired, m.wl), m.askForReplicas()}
	if m.desired.Prebuilt && len(m.unmatched) > 0 && len(m.active) == 0 {
		return append(steps, m.fail(workload.ReasonOutOfSync, "The prebuilt Workload "+m.wl.Name+" has no pod set that covers pod "+m.unmatched[0].Name))
	}
	steps = append(steps, m.rejectSurplus())
	if workload.MayRun(m.wl) && !m.Paused && !m.onWorker() {
		steps = append(steps, m.start())
	}
	steps = append(steps, m.planGrowth())
	want := workload.EditStatus(m.wl)
	m.reportMembers(want)
	if m.PodsReady != nil && workload.MayRun(m.wl) {
		steps = append(steps, workloadsync.ReportReadiness{Want: want, Found: m.readiness()})
	}
	return append(steps, workloadsync.WriteStatus{Read: m.wl, Want: want})
}

// warnWaiting warns those of the pods that wait to start.
func warnWaiting(pods []*gatedpods.Pod, reason, message string) (warnings plan) {
	for _, pod := range gatedpods.Filter(pods, (*gatedpods.Pod).Waiting) {
		warnings = append(warnings, workloadsync.Warn{About: pod.Ref(), Reason: reason, Message: message})
	}
	return warnings
}

func (s *set) warnOfObstacle() plan {
	obstacle := s.Obstacle
	if quiet := obstacle.QuietUntil.Sub(s.Now); quiet > 0 {
		return plan{workloadsync.SyncAfter{Delay: quiet}}
	}
	warnings := plan{workloadsync.Warn{About: s.Ask.Ref, Reason: obstacle.Reason, Message: obstacle.Message}}
	if obstacle.Culprit != nil {
		warnings = append(warnings, workloadsync.Warn{About: obstacle.Culprit.Ref(), Reason: obstacle.Reason, Message: obstacle.Message})
	}
	return warnings
}

package workloadsync

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// PodsState is the state of the pods of a running job.
type PodsState int

const (
	// Late means that a pod which should run now is missing or unhealthy.
	Late PodsState = iota
	// Excused means that no pod is late, but some run init containers, or the job is ending, or only its worker cluster can tell.
	Excused
	// StageReady means that all pods which should exist now are healthy, and others come later.
	StageReady
	// Ready means that all pods are healthy or have succeeded.
	Ready
)

// Readiness is what one sync has found out about the pods of a running job.
type Readiness struct {
	State PodsState
	// Stage is how far a Late job has got. It is above 1 only if the late pods had to wait for others, which are up.
	Stage int
	// Certain means that this was read from one cache, so it cannot be a brief disagreement between the caches of jobs and pods.
	Certain bool
}

// ReadinessTimeouts are those after which an unready job is evicted. A Recovery of 0 is no limit.
type ReadinessTimeouts struct{ Start, Recovery time.Duration }

const (
	// StatusLag is how long a job's status is given to catch up with its pods. The Job controller gathers their events for a second.
	StatusLag = 2 * time.Second
	// shortStage is how long a stage may last without being reported. Under blockAdmission, a report lets the next
	// job in, which would compete for nodes with the pods that are about to follow.
	shortStage = 30 * time.Second
)

// ReadinessReporter keeps the PodsReady condition of running Workloads. It delays each write that a healthy job
// would soon make needless, but never for so long that the job is evicted because of the delay. It remembers only since
// when a write has been delayed, so a new leader merely begins that wait again.
type ReadinessReporter struct {
	timeouts ReadinessTimeouts

	mu         sync.Mutex
	unreported map[types.UID]observation
}

type observation struct {
	Readiness
	since time.Time
}

// NewReadinessReporter returns nil if there are no timeouts, since readiness is then not reported.
func NewReadinessReporter(timeouts *ReadinessTimeouts) *ReadinessReporter {
	if timeouts == nil {
		return nil
	}
	return &ReadinessReporter{timeouts: *timeouts, unreported: map[types.UID]observation{}}
}

// Report records found in wl, which is admitted and may be changed. If it delays that, it returns when to ask again.
func (r *ReadinessReporter) Report(wl *kueue.Workload, found Readiness, now time.Time) (again time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reported(wl, found) {
		delete(r.unreported, wl.UID)
		return 0
	}
	seen, known := r.unreported[wl.UID]
	if !known || seen.Readiness != found {
		seen = observation{found, now}
		r.unreported[wl.UID] = seen
	}
	at, needed := r.timeouts.reportAt(wl, seen)
	if !needed {
		return 0
	}
	if at.After(now) {
		return at.Sub(now)
	}
	record(wl, seen, now)
	return 0
}

// WorkloadChanged forgets a Workload whose run has ended. It may be called on a nil reporter.
func (r *ReadinessReporter) WorkloadChanged(old, cur *kueue.Workload) {
	if r != nil && old != nil && (cur == nil || cur.UID != old.UID || !workload.MayRun(cur)) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.unreported, old.UID)
	}
}

// reported reports whether wl already has the condition that found calls for.
func reported(wl *kueue.Workload, found Readiness) bool {
	if !workload.Is(wl, workload.PodsReady) {
		// Only a stage that is further than all before it gets a new timeout, so pods that come and go cannot delay an eviction.
		return found.State == Late && (workload.AwaitsRecovery(wl) || found.Stage <= max(workload.AwaitedStage(wl), 1))
	}
	return found.State == Excused || found.State == StageReady && progressing(wl) || found.State == Ready && !progressing(wl)
}

func progressing(wl *kueue.Workload) bool {
	return workload.Is(wl, workload.PodsReady) && workload.Condition(wl, workload.PodsReady).Reason == workload.ReasonProgressing
}

// reportAt returns when to write what has been seen and is not reported, if it is still so then.
func (t ReadinessTimeouts) reportAt(wl *kueue.Workload, seen observation) (at time.Time, needed bool) {
	switch {
	case seen.State == StageReady:
		at = seen.since.Add(shortStage)
	case seen.Certain:
		at = seen.since
	default:
		at = seen.since.Add(StatusLag)
	}
	if workload.Is(wl, workload.PodsReady) {
		return at, true
	}
	timeout := t.Start
	if workload.AwaitsRecovery(wl) {
		timeout = t.Recovery
	}
	// While the condition is false, these states are worth a write only to prevent an eviction.
	onlyIfUrgent := seen.State == Excused || seen.State == Late
	if timeout == 0 {
		return at, !onlyIfUrgent
	}
	if halfway := workload.UnreadySince(wl).Add(timeout / 2); onlyIfUrgent || halfway.Before(at) {
		return halfway, true
	}
	return at, true
}

func record(wl *kueue.Workload, seen observation, now time.Time) {
	switch {
	case seen.State == Late && workload.Is(wl, workload.PodsReady) && !progressing(wl):
		workload.SetUnready(wl, workload.ReasonWaitForRecovery, "Not all pods are ready any more", seen.since)
	case seen.State == Late:
		workload.SetUnready(wl, workload.ReasonWaitForStage(max(seen.Stage, 1)), "Not all pods that should run by now are ready", seen.since)
	case seen.State != Ready:
		workload.SetCondition(wl, workload.PodsReady, true, workload.ReasonProgressing, "All that should run now is running", now)
	case workload.AwaitsRecovery(wl):
		workload.SetCondition(wl, workload.PodsReady, true, workload.ReasonRecovered, "All pods are ready again", now)
	default:
		workload.SetCondition(wl, workload.PodsReady, true, workload.ReasonStarted, "All pods are ready", now)
	}
}

// Package workloadsync has what the jobs and pods controllers both do to keep a Workload in line with its job.
//
// A sync has three parts. The controller gathers objects. Pure functions then turn those into a Plan, using a Planner for
// the steps that are the same for every job: making a Workload, updating it, releasing its quota and ending it. Last, a
// Runner carries the Plan out. A Plan also lists the live reads that must confirm its decision before anything is written.
package workloadsync

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
)

// Plan is what a sync does about one Workload. Its steps are taken in order, and a step may end the plan. A check ends it
// if it fails, so each check guards all the steps after it.
type Plan []Step

// Step is a value of one of the types below, or of a type that the controller carries out itself. It may also be a
// nested Plan, nil for nothing, or an error, which makes the sync fail and be tried again but does not end the plan.
type Step any

// The steps that a Runner carries out.
type (
	// Warn emits a warning event, unless that repeats the last one about the same object.
	Warn struct {
		About           *corev1.ObjectReference
		Reason, Message string
	}
	// Aside is a plan within a plan, which goes on whatever becomes of this one.
	Aside struct{ Plan Plan }
	// Wait does nothing but log why, where nothing stored says so.
	Wait struct{ For string }
	// SyncAfter asks for another sync at a moment that no event marks.
	SyncAfter struct{ Delay time.Duration }
	// SyncOnChange asks for another sync once a Workload changes or goes. The events of another job's Workload would
	// otherwise not lead to this job.
	SyncOnChange struct{ Workload *kueue.Workload }

	// ConfirmWorkload checks that no other version than Cached, which may be nil, is stored under the name.
	ConfirmWorkload struct {
		Name   cache.ObjectName
		Cached *kueue.Workload
	}
	// ReportReadiness lets the ReadinessReporter edit Want, which a later WriteStatus stores.
	ReportReadiness struct {
		Want  *kueue.Workload
		Found Readiness
	}

	// Create stores a new Workload. Since is when the job could first have had it, or zero if that is not known.
	Create struct {
		Job      *corev1.ObjectReference
		Workload *kueue.Workload
		Since    time.Time
	}
	// Update stores the spec and metadata of Want. If that changes the Workload it ends the plan, whose later steps
	// were decided for the old version.
	Update struct {
		Read, Want *kueue.Workload
		Effects    []write.Effect
	}
	// WriteStatus stores the status of Want if it differs. It always ends the plan.
	WriteStatus Update
	// Delete deletes a Workload.
	Delete struct {
		Workload *kueue.Workload
		Effects  []write.Effect
	}
	// DropFinalizer removes our finalizer, unless the Workload has an admission and live pods. Only that admission says
	// where those pods are charged.
	DropFinalizer struct{ Workload *kueue.Workload }
)

// Recheck is the interval at which a sync looks again at something that sends no event. Each use says why there is none.
const Recheck = 2 * time.Second

// Confirm returns the check that wl is the stored version.
func Confirm(wl *kueue.Workload) ConfirmWorkload {
	return ConfirmWorkload{cache.MetaObjectToName(wl), wl}
}

// Steps returns the steps of the plan and of the plans nested in it, in order.
func (p Plan) Steps() []Step {
	steps := make([]Step, 0, len(p))
	for _, step := range p {
		if nested, isPlan := step.(Plan); isPlan {
			steps = append(steps, nested.Steps()...)
		} else if step != nil {
			steps = append(steps, step)
		}
	}
	return steps
}

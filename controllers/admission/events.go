package admission

import (
	"fmt"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const secondPassFailed = "SecondPassFailed"

// effects returns what to say and count once d, which turns its Workload into want, is stored.
func (c *Controller) effects(d *engine.Decision, want *kueue.Workload) []write.Effect {
	self := write.WorkloadRef(want)
	effects := causeEvents(d, want)
	switch d.Action {
	case engine.Admit:
		effects = append(effects, write.Detail(write.Normal(self, workload.QuotaReserved, workload.Condition(want, workload.QuotaReserved).Message)))
		if workload.Is(want, workload.Admitted) {
			effects = append(effects, write.Detail(write.Normal(self, workload.Admitted, "Admitted by ClusterQueue "+d.Admission.ClusterQueue)))
		}
	case engine.Place:
		if !workload.Is(d.Workload, workload.Admitted) && workload.Is(want, workload.Admitted) {
			effects = append(effects, write.Detail(write.Normal(self, workload.Admitted, "Admitted by ClusterQueue "+d.Admission.ClusterQueue)))
		}
	case engine.Postpone:
		if d.Cause.Warning() {
			effects = append(effects, write.Warning(self, secondPassFailed, d.Cause.Message()))
		}
	case engine.Replace:
		effects = append(effects, write.Normal(self, workload.ReasonReplaced, workload.Condition(want, workload.Finished).Message))
	case engine.Extend:
		if d.Cause != nil {
			return append(effects, write.Warning(write.JobRef(want), d.Cause.Reason(), d.Cause.Message()))
		}
		end, _ := workload.EndsAt(want)
		message := fmt.Sprintf("The time limit is extended by %s, until %s", d.MoreTime, end.UTC().Format(time.RFC3339))
		effects = append(effects, write.Normal(write.JobRef(want), workload.ReasonExtended, message))
	case engine.Shrink:
		message := fmt.Sprintf("Shrunk from %d to %d pods %s. It grows back by itself",
			workload.Granted(d.Workload).Total(), workload.Granted(want).Total(), d.Preemption.ForWhom(want))
		effects = append(effects, write.Normal(write.JobRef(want), "Shrunk", message))
	case engine.Evict:
		evicted := workload.Condition(want, workload.Evicted)
		effects = append(effects, write.Detail(write.Normal(self, "EvictedDueTo"+evicted.Reason, evicted.Message)))
		if evicted.Reason == workload.ReasonNodeFailures {
			effects = append(effects, write.Warning(self, secondPassFailed, evicted.Message))
		}
		if d.Cause.Is(cause.ExcessPods) || d.Cause.Is(cause.NodesReserved) || d.Cause.Is(cause.FlavorDrained) {
			effects = append(effects, write.Warning(write.JobRef(want), evicted.Reason, evicted.Message))
		}
		if p := d.Preemption; p != nil {
			effects = append(effects,
				write.Normal(self, workload.Preempted, evicted.Message),
				write.Detail(write.Normal(write.WorkloadRef(p.For), "PreemptedWorkload",
					fmt.Sprintf("Preempted a Workload in ClusterQueue %q (UID %s)", want.Status.Admission.ClusterQueue, want.UID))),
				write.Then(func() { c.opts.Preempted(p.ClusterQueue, p.Reason) }))
			if p.Last {
				target := workload.Condition(want, workload.DeactivationTarget)
				effects = append(effects, write.Warning(write.JobRef(want), target.Reason, target.Message))
			}
		}
	}
	return effects
}

// causeEvents tells the job of each change of cause, and the Workload of its gates.
func causeEvents(d *engine.Decision, want *kueue.Workload) []write.Effect {
	before, after := workload.Condition(d.Workload, workload.QuotaReserved), workload.Condition(want, workload.QuotaReserved)
	if after == nil || before != nil && before.Reason == after.Reason && before.Message == after.Message {
		return nil
	}
	self, job := write.WorkloadRef(want), write.JobRef(want)
	var events []write.Effect
	wasGated, gated := before != nil && before.Reason == workload.ReasonAdmissionGated, after.Reason == workload.ReasonAdmissionGated
	if wasGated && !gated {
		events = append(events, write.Normal(self, "AdmissionGateCleared", "No admission gate is left"))
	}
	switch {
	case d.Action == engine.Admit:
		return events
	case d.Cause.Warning():
		events = append(events, write.Warning(job, after.Reason, after.Message))
	default:
		events = append(events, write.Normal(job, after.Reason, after.Message))
	}
	switch {
	case job.UID == self.UID:
	case gated && !wasGated:
		events = append(events, write.Normal(self, after.Reason, after.Message))
	case !gated:
		events = append(events, write.Detail(write.Warning(self, workload.ReasonPending, after.Message)))
	}
	return events
}

package workloads

import (
	"slices"
	"strings"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// syncChecks keeps the admission checks of the Workload those that its ClusterQueue asks for.
func (p *plan) syncChecks() {
	if p.clusterQueue == nil {
		return
	}
	have := p.want.Status.AdmissionChecks
	names := workload.RequiredChecks(p.clusterQueue, p.want.Status.Admission)
	for _, check := range have {
		// While it waits, a Workload keeps the checks of a flavor that counted retries, or a limit on
		// retries would never be reached.
		if check.RetryCount != nil && p.want.Status.Admission == nil && lists(p.clusterQueue, check.Name) {
			names = append(names, check.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if !slices.EqualFunc(have, names, func(check kueue.AdmissionCheckState, name string) bool { return check.Name == name }) {
		workload.SyncChecks(p.edit(), names, p.now)
	}
}

func lists(cq *kueue.ClusterQueue, check string) bool {
	strategy := cq.Spec.AdmissionChecksStrategy
	return strategy != nil && slices.ContainsFunc(strategy.AdmissionChecks, func(rule kueue.AdmissionCheckStrategyRule) bool { return rule.Name == check })
}

// rejected starts to deactivate a Workload that a check has rejected, and reports whether it did.
func (p *plan) rejected() bool {
	if workload.CheckInState(p.want, kueue.CheckRejected) == nil {
		return false
	}
	p.target(workload.ReasonAdmissionCheck, "AdmissionCheckRejected", verdicts(p.want, kueue.CheckRejected, "rejected the Workload"))
	return true
}

// retry evicts at once for a check in Retry, and delays only the return to the queue. A Workload without
// quota stays out of the queue until the delay is over or, if there is none, until the check relents.
func (p *plan) retry() {
	if workload.CheckInState(p.want, kueue.CheckRetry) == nil {
		return
	}
	due := true
	for _, check := range p.want.Status.AdmissionChecks {
		if check.State != kueue.CheckRetry {
			continue
		}
		if check.RequeueAfterSeconds == nil {
			due = false
		} else if until := check.LastTransitionTime.Add(seconds(*check.RequeueAfterSeconds)); !p.reached(until) {
			due = false
			p.delay(until)
		}
	}
	switch {
	case workload.HasQuota(p.want):
		p.evict(workload.ReasonAdmissionCheck, "", verdicts(p.want, kueue.CheckRetry, "asked for a retry"))
	case due:
		workload.ResetChecks(p.edit(), p.now)
	}
}

// admit lets a Workload that holds quota run once its checks are Ready.
func (p *plan) admit() {
	if !workload.HasQuota(p.want) || workload.Is(p.want, workload.Admitted) {
		return
	}
	workload.AdmitIfReady(p.edit(), p.now)
	if workload.Is(p.want, workload.Admitted) {
		p.tell(workload.Admitted, "Admitted by ClusterQueue "+p.want.Status.Admission.ClusterQueue)
	}
}

// verdicts repeats what the checks in a state said, since resetting them replaces their messages.
func verdicts(wl *kueue.Workload, state kueue.CheckState, did string) string {
	var said []string
	for _, check := range wl.Status.AdmissionChecks {
		if check.State != state {
			continue
		}
		verdict := "AdmissionCheck " + check.Name + " " + did
		if check.Message != "" {
			verdict += ": " + check.Message
		}
		said = append(said, verdict)
	}
	return strings.Join(said, "; ")
}

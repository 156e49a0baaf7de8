package lifecycle

import (
	"slices"
	"strings"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// syncChecks keeps the admission checks of the Workload those that its ClusterQueue asks for.
func (p *plan) syncChecks() {
	if p.ClusterQueue == nil {
		return
	}
	have := p.Want.Status.AdmissionChecks
	names := workload.RequiredChecks(p.ClusterQueue, p.Want.Status.Admission)
	for _, check := range have {
		// A check for one flavor does not apply to a waiting Workload. If it has counted retries it is kept all the
		// same, because otherwise the count would be lost and a limit on retries would never be reached.
		if check.RetryCount != nil && p.Want.Status.Admission == nil && lists(p.ClusterQueue, check.Name) {
			names = append(names, check.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if !slices.EqualFunc(have, names, func(check kueue.AdmissionCheckState, name string) bool { return check.Name == name }) {
		workload.SyncChecks(p.edit(), names, p.Now)
	}
}

func lists(cq *kueue.ClusterQueue, check string) bool {
	strategy := cq.Spec.AdmissionChecksStrategy
	return strategy != nil && slices.ContainsFunc(strategy.AdmissionChecks, func(rule kueue.AdmissionCheckStrategyRule) bool { return rule.Name == check })
}

// retry evicts at once for a check in Retry, and delays only the return to the queue. A Workload without
// quota stays out of the queue until the delay is over or, if there is none, until the check leaves that state.
func (p *plan) retry() {
	if workload.CheckInState(p.Want, kueue.CheckRetry) == nil {
		return
	}
	due := true
	for _, check := range p.Want.Status.AdmissionChecks {
		if check.State != kueue.CheckRetry {
			continue
		}
		if check.RequeueAfterSeconds == nil {
			due = false
		} else if until := check.LastTransitionTime.Add(seconds(*check.RequeueAfterSeconds)); !p.reached(until) {
			due = false
			p.delayRequeue(until)
		}
	}
	switch {
	case workload.HasQuota(p.Want):
		p.evict(workload.ReasonAdmissionCheck, "", checkMessages(p.Want, kueue.CheckRetry, "asked for a retry"))
	case due:
		workload.ResetChecks(p.edit(), p.Now)
	}
}

// admit lets a Workload that has quota run once its checks are Ready.
func (p *plan) admit() {
	if !workload.HasQuota(p.Want) || workload.Is(p.Want, workload.Admitted) {
		return
	}
	workload.AdmitIfReady(p.edit(), p.Now)
	if workload.Is(p.Want, workload.Admitted) {
		p.inform(workload.Admitted, "Admitted by ClusterQueue "+p.Want.Status.Admission.ClusterQueue)
	}
}

// checkMessages joins the messages of the checks in a state. Resetting the checks would otherwise lose them.
func checkMessages(wl *kueue.Workload, state kueue.CheckState, did string) string {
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

package engine

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// Activity is the Active condition of a queue.
type Activity struct {
	Active          bool
	Reason, Message string
}

// Reasons of the Active condition that others act on.
const (
	ReasonTerminating = "Terminating"
	ReasonStopped     = "Stopped"
	reasonCohortCycle = "CohortCycle"
)

const (
	multiClusterController = "kueue.x-k8s.io/multikueue"
	provisioningController = "kueue.x-k8s.io/provisioning-request"
)

// problems collects all that is wrong with a queue. The first gives the reason.
type problems struct {
	reason   string
	messages []string
}

func (p *problems) add(found bool, reason, message string) {
	if !found {
		return
	}
	if p.reason == "" {
		p.reason = reason
	}
	p.messages = append(p.messages, message)
}

func (p *problems) addNamed(names []string, reason, format string) {
	if len(names) > 0 {
		p.add(true, reason, fmt.Sprintf(format, quoted(names)))
	}
}

func quoted(names []string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf("%q", name)
	}
	return cause.List(parts, ", ")
}

// whyInactive returns the zero Activity if nothing keeps cq from admitting.
func (cat *catalog) whyInactive(cq *kueue.ClusterQueue, cycle []string) Activity {
	if cq.DeletionTimestamp != nil {
		return Activity{Reason: ReasonTerminating, Message: "it is being deleted"}
	}
	var missingFlavors, missingTopologies []string
	for _, group := range cq.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			if flavor := cat.flavors[quotas.Name]; flavor == nil {
				missingFlavors = append(missingFlavors, quotas.Name)
			} else if name := flavor.Spec.TopologyName; name != "" && cat.topologies[name] == nil {
				missingTopologies = append(missingTopologies, name)
			}
		}
	}
	var found problems
	found.add(workload.QueueStopped(cq.Spec.StopPolicy), ReasonStopped, "its stopPolicy is "+string(cq.Spec.StopPolicy))
	found.addNamed(missingFlavors, "FlavorNotFound", "ResourceFlavor %s does not exist")
	if dispatches := cat.checkProblems(cq, &found); !dispatches {
		found.addNamed(missingTopologies, "TopologyNotFound", "Topology %s does not exist")
	}
	found.addNamed(cycle, reasonCohortCycle, "the parents of Cohort %s form a cycle")
	return Activity{Reason: found.reason, Message: strings.Join(found.messages, "; ")}
}

// checkProblems adds what is wrong with the admission checks, and reports whether one dispatches to other clusters.
func (cat *catalog) checkProblems(cq *kueue.ClusterQueue, found *problems) (dispatches bool) {
	if cq.Spec.AdmissionChecksStrategy == nil {
		return false
	}
	var missing, inactive, dispatching, perFlavor []string
	provisions := false
	for _, rule := range cq.Spec.AdmissionChecksStrategy.AdmissionChecks {
		check := cat.checks[rule.Name]
		if check == nil {
			missing = append(missing, rule.Name)
			continue
		}
		if !checkActive(check) {
			inactive = append(inactive, rule.Name)
		}
		provisions = provisions || check.Spec.ControllerName == provisioningController
		if check.Spec.ControllerName == multiClusterController {
			dispatching = append(dispatching, rule.Name)
			if !workload.SpansAllFlavors(cq, rule) {
				perFlavor = append(perFlavor, rule.Name)
			}
		}
	}
	found.addNamed(missing, "AdmissionCheckNotFound", "AdmissionCheck %s does not exist")
	found.addNamed(inactive, "AdmissionCheckInactive", "AdmissionCheck %s is not Active, and kubectl get admissionchecks says why")
	found.add(len(dispatching) > 1, "MultipleMultiKueueAdmissionChecks", "it has more than one MultiKueue check: "+quoted(dispatching))
	found.addNamed(perFlavor, "MultiKueueAdmissionCheckAppliedPerFlavor", "MultiKueue check %s must apply to every flavor")
	found.add(len(dispatching) > 0 && provisions, "MultiKueueWithProvisioningRequest", "it has both a MultiKueue and a provisioning check")
	return len(dispatching) > 0
}

func checkActive(check *kueue.AdmissionCheck) bool {
	return meta.IsStatusConditionTrue(check.Status.Conditions, "Active")
}

func (q *clusterQueue) activity() Activity {
	if !q.active() {
		return Activity{Reason: q.inactive.Reason, Message: fmt.Sprintf("ClusterQueue %q admits nothing: %s", q.name, q.inactive.Message)}
	}
	message := "Admits Workloads"
	if q.obj.Spec.NamespaceSelector == nil {
		message += ", but from no namespace: spec.namespaceSelector is absent, and {} would select all"
	}
	if q.obj.Spec.ConcurrentAdmissionPolicy != nil {
		message += "; spec.concurrentAdmissionPolicy is not supported and has no effect"
	}
	if scope := q.obj.Spec.AdmissionScope; scope != nil && scope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing && !q.spec.byUsage {
		message += "; spec.admissionScope has no effect until the operator's configuration has admissionFairSharing"
	}
	return Activity{Active: true, Reason: "Ready", Message: message}
}

func (lq *localQueue) activity() Activity {
	switch {
	case workload.QueueStopped(lq.obj.Spec.StopPolicy):
		return Activity{Reason: ReasonStopped, Message: fmt.Sprintf("LocalQueue %q admits nothing: its stopPolicy is %s", lq.name.Name, lq.obj.Spec.StopPolicy)}
	case lq.queue == nil:
		return Activity{Reason: "ClusterQueueDoesNotExist", Message: fmt.Sprintf("ClusterQueue %q, which LocalQueue %q names, does not exist", lq.obj.Spec.ClusterQueue, lq.name.Name)}
	case !lq.queue.active():
		return Activity{Reason: "ClusterQueueIsInactive", Message: lq.queue.activity().Message}
	}
	return Activity{Active: true, Reason: "Ready", Message: "Accepts Workloads"}
}

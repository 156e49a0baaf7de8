package cause

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/workload"
)

// The causes of this file have no amounts, so their kind is all that code needs and their fact is a sentence.

type sentence string

func (s sentence) text() string { return string(s) }

func plain(kind Kind, format string, args ...any) *Cause {
	return New(kind, "", sentence(fmt.Sprintf(format, args...)))
}

// These causes have no particulars.
var (
	NotActive          = plain(Deactivated, "The Workload is deactivated, and is queued again when spec.active is set to true")
	AwaitsReplacements = plain(ReplacementPods, "Waiting for replacement pods")
	CheckNotPassed     = plain(AdmissionCheck, "An admission check is in state Retry or Rejected")
	AwaitsRequeueTime  = plain(Backoff, "Waiting to be queued again at status.requeueState.requeueAt")
	AdmissionBlocked   = plain(OtherPodsNotReady, "There is quota, but blockAdmission is on and the pods of another Workload are not ready yet")
	AwaitsFreedNodes   = plain(VictimsOnNodes, "The admission checks have passed, and the pods are placed once the preempted Workloads have stopped")
	GatedAfterChecks   = plain(GateOnNodes, "The admission checks have passed, and the Workload would preempt others for their nodes, but one of its spec.preemptionGates is closed")
)

// AwaitsTurn is for a Workload behind the first one of a StrictFIFO queue.
func AwaitsTurn(clusterQueue string, resources []string) *Cause {
	return plain(Turn, turnOpening+" for quota (%s) in ClusterQueue %q, which is StrictFIFO: an earlier Workload has not started", List(resources, ", "), clusterQueue)
}

// BehindSameSize is for a Workload whose own cause is not stored, because it changes too often.
func BehindSameSize(clusterQueue string) *Cause {
	return plain(Behind, "Waiting in ClusterQueue %q, as is an earlier Workload of the same size; kubectl sluice why says what this one lacks", clusterQueue)
}

// AwaitsVictims is for a preemptor that has quota earmarked.
func AwaitsVictims(clusterQueue string) *Cause {
	return plain(Victims, "Quota in ClusterQueue %q is kept for this job until the preempted ones have stopped", clusterQueue)
}

// AwaitsPreemptionGates is for a Workload that has found victims, and may not preempt them.
func AwaitsPreemptionGates(clusterQueue string) *Cause {
	return plain(PreemptionGate, "It could start in ClusterQueue %q by preempting others, but one of its spec.preemptionGates is closed", clusterQueue)
}

// GatedBy is for a Workload with admission gates.
func GatedBy(gates []string) *Cause {
	return plain(Gated, "Admission is gated by %s", strings.Join(gates, ", "))
}

// AwaitsRequeue is for a Workload that was evicted for that reason.
func AwaitsRequeue(reason string) *Cause {
	return plain(Backoff, "Waiting to be queued again after an eviction (%s)", reason)
}

// Refused is for a Workload whose last decision could not be stored.
func Refused(refusal string) *Cause {
	return plain(WriteRefused, "The API server refused a decision about this Workload, which is tried again: %s", refusal)
}

// NoQueueNamed is for a Workload without a queue name.
func NoQueueNamed(namespace string) *Cause {
	return plain(Inadmissible, `No queue is named: set the label %s, or ask for a LocalQueue "default" in namespace %q`, workload.QueueLabel, namespace)
}

// NoLocalQueue is for a Workload that names a missing LocalQueue.
func NoLocalQueue(name types.NamespacedName) *Cause {
	return plain(Inadmissible, "LocalQueue %q does not exist in namespace %q", name.Name, name.Namespace)
}

// LocalQueueDeleted is for a Workload whose LocalQueue is terminating.
func LocalQueueDeleted(name string) *Cause {
	return plain(Inadmissible, "LocalQueue %q is being deleted", name)
}

// These sentences have a finer reason than their kind.
type (
	inactiveQueue struct{ sentence }
	notCovered    struct{ sentence }
)

// InactiveQueue repeats the message of a queue's Active condition.
func InactiveQueue(kind Kind, message string) *Cause {
	return New(kind, "", inactiveQueue{sentence(message)})
}

// NoClusterQueue repeats that of a LocalQueue whose ClusterQueue is missing.
func NoClusterQueue(message string) *Cause { return plain(Inadmissible, "%s", message) }

// NamespaceNotSelected is for a ClusterQueue with that namespaceSelector.
func NamespaceNotSelected(clusterQueue, namespace string, wanted *metav1.LabelSelector) *Cause {
	selector, err := metav1.LabelSelectorAsSelector(wanted)
	why := fmt.Sprintf("its namespaceSelector asks for %s", selector)
	if wanted == nil {
		why = "it has no namespaceSelector, and {} would select all"
	} else if err != nil {
		why = fmt.Sprintf("its namespaceSelector is invalid: %v", err)
	}
	return plain(NotAccepted, "ClusterQueue %q does not accept namespace %q: %s", clusterQueue, namespace, why)
}

// NotCovered is for resources that a ClusterQueue does not list.
func NotCovered(clusterQueue string, resources []string) *Cause {
	text := fmt.Sprintf("ClusterQueue %q has no quota for %s: add that to its coveredResources, or to resources.excludeResourcePrefixes in the operator's configuration",
		clusterQueue, List(resources, ", "))
	return New(NotAccepted, "", notCovered{sentence(text)})
}

// Unreadable is for a Workload whose pod sets cannot be decoded.
func Unreadable(problem string) *Cause {
	return plain(Inadmissible, "The Workload cannot be read: %s", problem)
}

// InvalidPods is for a template whose pods the API server would refuse.
func InvalidPods(podSet string, err error) *Cause {
	return plain(NotAccepted, "The pods of pod set %q could not be created: %v", podSet, err)
}

// NoClaim is for pods that name a missing ResourceClaim or template.
func NoClaim(podSet string, key device.Key) *Cause {
	return plain(Inadmissible, "The resourceClaims of pod set %q name the %s %q, which does not exist in namespace %q%s", podSet, key.Kind(), key.Name, key.Namespace,
		map[bool]string{false: ", or was made for another pod"}[key.Template])
}

// UnpaidClaim is for a Workload whose template or claim has been replaced while it runs.
func UnpaidClaim(key device.Key, clusterQueue string) *Cause {
	return plain(ExcessPods, "Its pods have devices from the %s %q for which ClusterQueue %q has no quota", key.Kind(), key.Name, clusterQueue)
}

// UnusableClaim is for a claim or template that has no price, or whose devices the cluster lacks.
func UnusableClaim(podSet string, key device.Key, problem string) *Cause {
	return plain(Inadmissible, "Pod set %q cannot use the %s %q: %s", podSet, key.Kind(), key.Name, problem)
}

// MeteredResource is for an extended resource whose class is not charged by the number of devices.
func MeteredResource(podSet string, resource corev1.ResourceName, class string) *Cause {
	return plain(Inadmissible, "Pod set %q requests %s, but its DeviceClass %q is charged by counters or capacity: ask for it with a ResourceClaimTemplate", podSet, resource, class)
}

// GroupTooLarge is for a group of pod sets that cannot be placed together.
func GroupTooLarge(group string) *Cause {
	return plain(Inadmissible, "More than two pod sets are in the group %q, but placement by topology joins only a leader and its workers", group)
}

// NoFlavorToPlaceIn is for pods that are to be placed, but draw on no resource group.
func NoFlavorToPlaceIn(podSet, clusterQueue string) *Cause {
	return plain(NotAccepted, "Pod set %q requests nothing that ClusterQueue %q has quota for, so it has no flavor and no topology to be placed in", podSet, clusterQueue)
}

// CannotBePlaced is for a Workload with quota whose flavors or Topology no longer allow any placement.
func CannotBePlaced(err error) *Cause { return plain(NotPlaced, "The pods cannot be placed: %v", err) }

// NoRoomAfterChecks is for a Workload with quota whose nodes have that lack.
func NoRoomAfterChecks(podSet, lack string) *Cause {
	return plain(NotPlaced, "The admission checks have passed, but for pod set %q there is %s", podSet, lack)
}

// NodesFailed is for a Workload whose pods cannot be moved off those nodes.
func NodesFailed(nodes []string, err error) *Cause {
	return plain(NodeFailure, "Node %s has failed, and %v", strings.Join(nodes, ", "), err)
}

// RunsElsewhere is for the growth of a job whose LocalQueue has come to lead to another ClusterQueue than the one that it runs in.
func RunsElsewhere(clusterQueue string) *Cause {
	return plain(Inadmissible, "The job runs in ClusterQueue %q, to which its LocalQueue no longer leads, so it cannot grow", clusterQueue)
}

package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Workload is a job's request for quota: the pods that must be able to start together.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=kwl;kueueworkload;kueueworkloads
// +kubebuilder:selectablefield:JSONPath=".status.admission.clusterQueue"
// +kubebuilder:printcolumn:name="Queue",type=string,JSONPath=".spec.queueName"
// +kubebuilder:printcolumn:name="Reserved in",type=string,JSONPath=".status.admission.clusterQueue"
// +kubebuilder:printcolumn:name="Admitted",type=string,JSONPath=".status.conditions[?(@.type=='Admitted')].status"
// +kubebuilder:printcolumn:name="Finished",type=string,JSONPath=".status.conditions[?(@.type=='Finished')].status"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.queueName) ? has(oldSelf.spec.queueName) && self.spec.queueName == oldSelf.spec.queueName : !has(oldSelf.spec.queueName)) || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True'))",fieldPath=".spec.queueName",message="cannot change while quota is reserved"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.priorityClassRef) ? has(oldSelf.spec.priorityClassRef) && self.spec.priorityClassRef.kind == oldSelf.spec.priorityClassRef.kind && (self.spec.priorityClassRef.kind == 'WorkloadPriorityClass' || self.spec.priorityClassRef.name == oldSelf.spec.priorityClassRef.name) : !has(oldSelf.spec.priorityClassRef)) || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True'))",fieldPath=".spec.priorityClassRef",message="while quota is reserved, can only change from one WorkloadPriorityClass to another"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.maximumExecutionTimeSeconds) ? has(oldSelf.spec.maximumExecutionTimeSeconds) && self.spec.maximumExecutionTimeSeconds == oldSelf.spec.maximumExecutionTimeSeconds : !has(oldSelf.spec.maximumExecutionTimeSeconds)) || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == 'Admitted' && c.status == 'True'))",fieldPath=".spec.maximumExecutionTimeSeconds",message="cannot change while the Workload is admitted"
// +kubebuilder:validation:XValidation:rule="!(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True')) || (has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True')) || !has(self.status.admission) || (has(self.spec.podSets) && has(self.status.admission.podSetAssignments) ? size(self.spec.podSets) == size(self.status.admission.podSetAssignments) && self.spec.podSets.all(p, self.status.admission.podSetAssignments.exists(a, a.name == p.name)) : has(self.spec.podSets) == has(self.status.admission.podSetAssignments))",fieldPath=".status.admission.podSetAssignments",message="must have one entry for each of spec.podSets"
// +kubebuilder:validation:XValidation:rule="!has(self.status) || !has(self.status.reclaimablePods) || self.status.reclaimablePods.all(r, (has(oldSelf.status) && has(oldSelf.status.reclaimablePods) && r in oldSelf.status.reclaimablePods) || (has(self.spec.podSets) && self.spec.podSets.exists(p, p.name == r.name && r.count <= p.count)))",fieldPath=".status.reclaimablePods",message="each entry must name one of spec.podSets and not exceed its count"
// +kubebuilder:validation:XValidation:rule="!has(self.status) || !has(self.status.admissionChecks) || self.status.admissionChecks.all(c, !has(c.podSetUpdates) || (has(oldSelf.status) && has(oldSelf.status.admissionChecks) && c in oldSelf.status.admissionChecks) || c.podSetUpdates.all(u, has(self.spec.podSets) && self.spec.podSets.exists(p, p.name == u.name)))",fieldPath=".status.admissionChecks",message="each of podSetUpdates must name one of spec.podSets"
// +kubebuilder:validation:XValidation:rule="!has(self.status) || !has(self.status.clusterName) || (has(oldSelf.status) && (has(oldSelf.status.clusterName) ? self.status.clusterName == oldSelf.status.clusterName : has(oldSelf.status.nominatedClusterNames) && self.status.clusterName in oldSelf.status.nominatedClusterNames))",fieldPath=".status.clusterName",message="must be taken from nominatedClusterNames, and cannot change while it is set"
type Workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec   WorkloadSpec   `json:"spec"`
	Status WorkloadStatus `json:"status,omitempty"`
}

// WorkloadList is a list of Workloads.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type WorkloadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Workload `json:"items"`
}

// WorkloadSpec is what a Workload asks for.
// +kubebuilder:validation:XValidation:rule="!has(self.priorityClassRef) || has(self.priority)",fieldPath=".priority",reason=FieldValueRequired,message="must be set when priorityClassRef is"
type WorkloadSpec struct {
	// The groups of identical pods. While quota is reserved, the only change allowed is a lower count.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=18
	// +kubebuilder:validation:XValidation:rule="size(self) == 1 || self.filter(p, has(p.minCount)).size() <= 1",message="at most one pod set may have a minCount"
	PodSets []PodSet `json:"podSets,omitempty"`

	// The LocalQueue to wait in. It cannot change while quota is reserved.
	QueueName ObjectName `json:"queueName,omitempty"`

	// The class that priority was taken from.
	PriorityClassRef *PriorityClassRef `json:"priorityClassRef,omitempty"`

	// Higher goes first. Unset counts as 0.
	Priority *int32 `json:"priority,omitempty"`

	// False takes the Workload out of its queue, and evicts it if it is running.
	// +kubebuilder:default=true
	Active *bool `json:"active,omitempty"`

	// The Workload is deactivated once it has been admitted for this long, over all its runs.
	// +kubebuilder:validation:Minimum=1
	MaximumExecutionTimeSeconds *int32 `json:"maximumExecutionTimeSeconds,omitempty"`

	// The Workload preempts no other until status.preemptionGates shows each of these as open.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	PreemptionGates []PreemptionGate `json:"preemptionGates,omitempty"`
}

// PodSet is a group of identical pods.
// +kubebuilder:validation:XValidation:rule="!has(self.minCount) || self.minCount <= self.count",fieldPath=".minCount",message="must not exceed count"
type PodSet struct {
	// The name of the pod set, unique in the Workload.
	// +kubebuilder:default=main
	Name PodSetName `json:"name,omitempty"`

	// A pod template, as in a Job. It is stored as it is given.
	Template runtime.RawExtension `json:"template"`

	// The number of pods.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +optional
	Count int32 `json:"count"`

	// The fewest pods worth starting when count does not fit. Only one pod set may have it.
	// +kubebuilder:validation:Minimum=1
	MinCount *int32 `json:"minCount,omitempty"`

	// How close together the pods must be.
	TopologyRequest *PodSetTopologyRequest `json:"topologyRequest,omitempty"`
}

// PriorityClassRef refers to a WorkloadPriorityClass or to a pod PriorityClass.
// +kubebuilder:validation:XValidation:rule="(self.group == 'kueue.x-k8s.io') == (self.kind == 'WorkloadPriorityClass')",fieldPath=".kind",message="must be WorkloadPriorityClass in group kueue.x-k8s.io, and PriorityClass in scheduling.k8s.io"
type PriorityClassRef struct {
	// The API group of the class.
	// +kubebuilder:validation:Enum=kueue.x-k8s.io;scheduling.k8s.io
	Group string `json:"group"`

	// The kind of the class.
	// +kubebuilder:validation:Enum=WorkloadPriorityClass;PriorityClass
	Kind string `json:"kind"`

	// The name of the class.
	// +kubebuilder:validation:MinLength=1
	Name ObjectName `json:"name"`
}

// PreemptionGate keeps a Workload from preempting until a controller opens it.
type PreemptionGate struct {
	// The name of the gate.
	Name GateName `json:"name"`
}

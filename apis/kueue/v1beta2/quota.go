package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ResourceGroup gives quota for resources that a pod set must take from one flavor, such as the CPU and
// memory of one kind of node.
// +kubebuilder:validation:XValidation:rule="self.flavors.all(f, f.resources.map(r, r.name) == self.coveredResources)",fieldPath=".flavors",message="the resources of each flavor must be exactly coveredResources, in the same order"
type ResourceGroup struct {
	// The resources of this group, such as cpu, memory or nvidia.com/gpu.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Type=string
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`
	CoveredResources []corev1.ResourceName `json:"coveredResources"`

	// The flavors that offer these resources, in the order in which they are tried.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Flavors []FlavorQuotas `json:"flavors"`
}

// ResourceGroups is all the quota of a ClusterQueue or Cohort.
// +listType=atomic
// +kubebuilder:validation:MaxItems=16
// +kubebuilder:validation:XValidation:rule="self.all(i, g, self.all(j, h, j <= i || !sets.intersects(g.coveredResources, h.coveredResources)))",message="a resource may be in the coveredResources of only one group"
// +kubebuilder:validation:XValidation:rule="self.all(i, g, self.all(j, h, j <= i || !sets.intersects(g.flavors.map(f, f.name), h.flavors.map(f, f.name))))",message="a flavor may be in the flavors of only one group"
type ResourceGroups []ResourceGroup

// FlavorQuotas is the quota in one flavor.
type FlavorQuotas struct {
	// The name of a ResourceFlavor. A ClusterQueue is inactive while one of its flavors is missing.
	Name ObjectName `json:"name"`

	// One entry for each of the group's coveredResources, in the same order.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Resources []ResourceQuota `json:"resources"`
}

// ResourceQuota is the quota for one resource in one flavor.
type ResourceQuota struct {
	// The name of the resource.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=317
	Name corev1.ResourceName `json:"name"`

	// The amount that is owned. Zero still allows borrowing.
	NominalQuota resource.Quantity `json:"nominalQuota"`

	// The most that may be borrowed from the cohort on top of nominalQuota. Unset means no limit.
	BorrowingLimit *resource.Quantity `json:"borrowingLimit,omitempty"`

	// The most that others in the cohort may borrow while it is unused. Unset means all of it.
	LendingLimit *resource.Quantity `json:"lendingLimit,omitempty"`
}

// FairSharing sets the claim of a queue or cohort against its siblings.
type FairSharing struct {
	// Twice the weight earns twice the share. With weight 0, everyone else goes first.
	// +kubebuilder:default=1
	Weight *resource.Quantity `json:"weight,omitempty"`
}

// FairSharingStatus is the standing of a ClusterQueue or Cohort under fair sharing.
type FairSharingStatus struct {
	// The largest borrowed fraction of any resource that the cohort can lend, in thousandths, divided by
	// the weight. It is 0 when nothing is borrowed.
	WeightedShare int64 `json:"weightedShare"`
}

// StopPolicy says whether a queue admits Workloads, and what happens to the admitted ones if not.
// +kubebuilder:validation:Enum=None;Hold;HoldAndDrain
type StopPolicy string

// The stop policies.
const (
	StopPolicyNone StopPolicy = "None"
	Hold           StopPolicy = "Hold"
	HoldAndDrain   StopPolicy = "HoldAndDrain"
)

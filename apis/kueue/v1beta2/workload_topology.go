package v1beta2

// PodSetTopologyRequest says how close together the pods of a pod set must be. A level is named by its
// node label.
// +kubebuilder:validation:XValidation:rule="has(self.podSetSliceSize) == has(self.podSetSliceRequiredTopology)",fieldPath=".podSetSliceSize",message="must be set together with podSetSliceRequiredTopology"
type PodSetTopologyRequest struct {
	// All pods must be in one domain of this level.
	// +kubebuilder:validation:MaxLength=63
	Required string `json:"required,omitempty"`

	// All pods should be in one domain of this level. Wider levels are tried if they do not fit.
	// +kubebuilder:validation:MaxLength=63
	Preferred string `json:"preferred,omitempty"`

	// The pods may go wherever there is room.
	Unconstrained *bool `json:"unconstrained,omitempty"`

	// The pod label that holds each pod's index.
	// +kubebuilder:validation:MaxLength=317
	PodIndexLabel string `json:"podIndexLabel,omitempty"`

	// The pod label that holds the index of each pod's subgroup, such as one Job of a JobSet.
	// +kubebuilder:validation:MaxLength=317
	SubGroupIndexLabel string `json:"subGroupIndexLabel,omitempty"`

	// The number of subgroups.
	// +kubebuilder:validation:Minimum=0
	SubGroupCount *int32 `json:"subGroupCount,omitempty"`

	// Pod sets with the same group name get the same flavor and domain.
	// +kubebuilder:validation:MaxLength=256
	PodSetGroupName string `json:"podSetGroupName,omitempty"`

	// Each slice of podSetSliceSize pods must be in one domain of this level.
	// +kubebuilder:validation:MaxLength=63
	PodSetSliceRequiredTopology string `json:"podSetSliceRequiredTopology,omitempty"`

	// The number of pods in a slice.
	// +kubebuilder:validation:Minimum=1
	PodSetSliceSize *int32 `json:"podSetSliceSize,omitempty"`

	// Slices within slices, from the widest level to the narrowest.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=3
	PodsetSliceRequiredTopologyConstraints []SliceConstraint `json:"podsetSliceRequiredTopologyConstraints,omitempty"`
}

// SliceConstraint keeps each slice of a pod set in one domain.
type SliceConstraint struct {
	// The level of that domain.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Topology string `json:"topology"`

	// The number of pods in a slice.
	// +kubebuilder:validation:Minimum=1
	Size int32 `json:"size"`
}

// TopologyAssignment says how many pods go to each domain. It is stored by column, to stay small.
// +kubebuilder:validation:XValidation:rule="self.slices.all(s, size(s.valuesPerLevel) == size(self.levels))",fieldPath=".slices",message="valuesPerLevel must have one entry for each of levels"
type TopologyAssignment struct {
	// The node labels that identify a domain, from the widest level to the narrowest.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=317
	Levels []string `json:"levels"`

	// The domains, in batches.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	Slices []TopologySlice `json:"slices"`
}

// TopologySlice is a batch of domains with their pod counts.
// +kubebuilder:validation:XValidation:rule="!has(self.podCounts.individual) || size(self.podCounts.individual) == self.domainCount",fieldPath=".podCounts.individual",message="must have domainCount entries"
// +kubebuilder:validation:XValidation:rule="self.valuesPerLevel.all(v, !has(v.individual) || size(v.individual.roots) == self.domainCount)",fieldPath=".valuesPerLevel",message="individual.roots must have domainCount entries"
type TopologySlice struct {
	// The number of domains in the batch.
	// +kubebuilder:validation:Minimum=1
	DomainCount int32 `json:"domainCount"`

	// The label values of the domains, with one entry for each level.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	ValuesPerLevel []TopologyLevelValues `json:"valuesPerLevel"`

	// The number of pods in each domain.
	PodCounts TopologyPodCounts `json:"podCounts"`
}

// TopologyLevelValues holds the label values of a batch of domains at one level.
// +kubebuilder:validation:XValidation:rule="has(self.universal) != has(self.individual)",message="set exactly one of universal and individual"
type TopologyLevelValues struct {
	// The value that all the domains share.
	// +kubebuilder:validation:MaxLength=63
	Universal *string `json:"universal,omitempty"`

	// A value for each domain.
	Individual *TopologyIndividualValues `json:"individual,omitempty"`
}

// TopologyIndividualValues holds label values, each of which is prefix, a root and suffix joined.
type TopologyIndividualValues struct {
	// The start that the values share.
	// +kubebuilder:validation:MaxLength=63
	Prefix string `json:"prefix,omitempty"`

	// The end that the values share.
	// +kubebuilder:validation:MaxLength=63
	Suffix string `json:"suffix,omitempty"`

	// The rest of each value.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100000
	// +kubebuilder:validation:items:MaxLength=63
	Roots []string `json:"roots"`
}

// TopologyPodCounts holds the pod counts of a batch of domains.
// +kubebuilder:validation:XValidation:rule="has(self.universal) != has(self.individual)",message="set exactly one of universal and individual"
type TopologyPodCounts struct {
	// The count that all the domains share.
	// +kubebuilder:validation:Minimum=1
	Universal *int32 `json:"universal,omitempty"`

	// A count for each domain.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100000
	// +kubebuilder:validation:items:Minimum=1
	Individual []int32 `json:"individual,omitempty"`
}

// DelayedTopologyState says whether a postponed topology assignment has been made.
// +kubebuilder:validation:Enum=Pending;Ready
// +kubebuilder:validation:MaxLength=7
type DelayedTopologyState string

// The states of a postponed topology assignment.
const (
	DelayedTopologyPending DelayedTopologyState = "Pending"
	DelayedTopologyReady   DelayedTopologyState = "Ready"
)

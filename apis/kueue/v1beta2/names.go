package v1beta2

// These aliases are plain strings in Go. They exist so that each kind of name has its rules in one place.

// ObjectName is the name of another object: a DNS subdomain.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type ObjectName = string

// PodSetName is the name of one of a Workload's pod sets: a DNS label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
type PodSetName = string

// CheckName is the name of an AdmissionCheck.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=316
type CheckName = string

// GateName is the name of a preemption gate.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=63
type GateName = string

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$`
type LabelValue = string

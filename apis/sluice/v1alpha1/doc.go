// Package v1alpha1 holds the sluice.dev/v1alpha1 API: what Sluice offers beyond Kueue's.
//
// +k8s:deepcopy-gen=package
// +groupName=sluice.dev
package v1alpha1

// Package v1beta2 holds the kueue.x-k8s.io/v1beta2 API, which Sluice serves so that objects written for
// Kueue work unchanged.
//
// The markers on these types become the CRDs in manifests/base/crds. Whatever those CRDs let the API server
// store decodes into these types, so one odd object cannot break a list or a watch.
//
// +k8s:deepcopy-gen=package
// +groupName=kueue.x-k8s.io
package v1beta2

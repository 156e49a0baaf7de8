package jobkind

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that are queued through their pods.
var (
	PodKind             = schema.GroupKind{Kind: "Pod"}
	DeploymentKind      = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	StatefulSetKind     = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	LeaderWorkerSetKind = schema.GroupKind{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}
)

// Name returns the resource and group of the kind, which is also the name of its CRD.
func (k *Kind) Name() string { return k.GVR.GroupResource().String() }

// NamesOnly returns a Kind that has no descriptor, so that its objects cannot be read as jobs.
func NamesOnly(kind schema.GroupVersionKind, resource string) *Kind {
	return &Kind{GVK: kind, GVR: kind.GroupVersion().WithResource(resource)}
}

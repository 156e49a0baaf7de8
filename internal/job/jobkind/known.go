package jobkind

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/workload"
)

// The kinds that are queued through their pods.
var (
	PodKind             = schema.GroupKind{Kind: "Pod"}
	DeploymentKind      = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	StatefulSetKind     = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	LeaderWorkerSetKind = schema.GroupKind{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}
)

// builtinKind is a kind that the operator knows without a JobKind, whether or not it is enabled.
type builtinKind struct {
	*Kind
	framework string
	// described is false for a kind with no suspend switch, whose Kind has only its names.
	described, enabled bool
}

func (k *Kind) name() string { return k.GVR.GroupResource().String() }

func namesOnly(kind schema.GroupVersionKind, resource string) *Kind {
	return &Kind{GVK: kind, GVR: kind.GroupVersion().WithResource(resource)}
}

// hasCRD is false for Kubernetes' own kinds, which are always installed.
func hasCRD(resource schema.GroupVersionResource) bool { return strings.Contains(resource.Group, ".") }

func podKinds() []builtinKind {
	return []builtinKind{
		{framework: "pod", Kind: namesOnly(PodKind.WithVersion("v1"), "pods")},
		{framework: "deployment", Kind: namesOnly(DeploymentKind.WithVersion("v1"), "deployments")},
		{framework: "statefulset", Kind: namesOnly(StatefulSetKind.WithVersion("v1"), "statefulsets")},
		{framework: "leaderworkerset.x-k8s.io/leaderworkerset", Kind: namesOnly(LeaderWorkerSetKind.WithVersion("v1"), "leaderworkersets")},
	}
}

// PodFrameworks returns the names of the kinds that are queued through their pods.
func PodFrameworks() []string {
	var names []string
	for _, kind := range podKinds() {
		names = append(names, kind.framework)
	}
	return names
}

func builtinKinds(enabled []string) (map[schema.GroupKind]builtinKind, error) {
	// A ReplicaSet is never queued, but stands between a Deployment and its pods.
	all := append(podKinds(), builtinKind{Kind: namesOnly(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}, "replicasets")})
	for _, d := range builtin() {
		kind, err := d.compile()
		if err != nil {
			return nil, err
		}
		all = append(all, builtinKind{Kind: kind, framework: d.Builtin.Framework, described: true})
	}
	kinds := map[schema.GroupKind]builtinKind{}
	for _, kind := range all {
		kind.enabled = slices.Contains(enabled, kind.framework)
		kinds[kind.GVK.GroupKind()] = kind
	}
	return kinds, nil
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// Fate says what has become of the kind of a Workload's job.
type Fate int

const (
	// Tended means that the jobs controller, or somebody else's, looks after the Workload.
	Tended Fate = iota
	// Dropped means that the job may exist, but can be neither started nor stopped.
	Dropped
	// Uninstalled means that the job has gone with its CRD.
	Uninstalled
)

// FateOf judges a Workload. It is meaningful only once the kinds have been surveyed.
func (r *Registry) FateOf(wl metav1.Object) Fate {
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil {
		return Tended
	}
	kind := kindOf(owner)
	if store := r.Store(kind); store != nil && store.permitted || slices.Contains(r.external, kind) {
		return Tended
	}
	name, b := wl.GetAnnotations()[workload.KindAnnotation], r.builtin[kind]
	if b.described {
		name = b.name()
	}
	switch {
	case name == "":
		return Tended
	case b.described && !hasCRD(b.GVR) || r.discovery.sawCRD(name):
		return Dropped
	default:
		return Uninstalled
	}
}

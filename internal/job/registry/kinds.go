package registry

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// KindState says what has become of the kind of a Workload's job.
type KindState int

const (
	// KindHandled means that a controller, Sluice's or another, looks after the Workload.
	KindHandled KindState = iota
	// KindNotQueued means that the job may exist, but can be neither started nor stopped.
	KindNotQueued
	// KindUninstalled means that the job has gone with its CRD.
	KindUninstalled
)

// KindStateOf returns the state of the kind that owns a Workload. It is meaningful only once Discovered is closed.
func (r *Registry) KindStateOf(wl metav1.Object) KindState {
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil {
		return KindHandled
	}
	kind := kindOf(owner)
	if store := r.Store(kind); store != nil && store.permitted || slices.Contains(r.external, kind) {
		return KindHandled
	}
	name, b := wl.GetAnnotations()[workload.KindAnnotation], r.catalog.Builtin[kind]
	if b.Suspendable() {
		name = b.Kind.Name()
	}
	switch {
	case name == "":
		return KindHandled
	case b.Suspendable() && !hasCRD(b.Kind.GVR) || r.discovery.sawCRD(name):
		return KindNotQueued
	default:
		return KindUninstalled
	}
}

// Known returns the built-in kinds, enabled or not, and those that a JobKind describes, sorted by name.
func (r *Registry) Known() (kinds []*jobkind.Kind) {
	for _, listing := range r.catalog.Builtin {
		if listing.Framework != "" {
			kinds = append(kinds, listing.Kind)
		}
	}
	for _, store := range r.Stores() {
		kinds = append(kinds, store.Kind)
	}
	slices.SortFunc(kinds, func(a, b *jobkind.Kind) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(kinds, func(a, b *jobkind.Kind) bool { return a.Name() == b.Name() })
}

// Listing returns what is known of a kind now.
func (r *Registry) Listing(kind schema.GroupKind) jobkind.Listing {
	listing := r.catalog.Lookup(kind)
	if store := r.Store(kind); store != nil && !listing.Queued {
		return jobkind.Listing{Kind: store.Kind, Queued: true, Custom: true}
	}
	return listing
}

// Dispatchable returns the Kind if its jobs can be dispatched to a worker cluster, or else nil.
func (r *Registry) Dispatchable(kind schema.GroupKind) *jobkind.Kind {
	switch kind {
	case jobkind.PodKind, jobkind.StatefulSetKind, jobkind.LeaderWorkerSetKind:
		return r.catalog.Builtin[kind].Kind
	}
	if store := r.Store(kind); store != nil && store.ManagedByPath != nil {
		return store.Kind
	}
	return nil
}

// DispatchableKinds returns the kinds that are queued now and can be dispatched.
func (r *Registry) DispatchableKinds() []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, store := range r.Stores() {
		if store.ManagedByPath != nil {
			kinds = append(kinds, store.GVK)
		}
	}
	for _, kind := range []schema.GroupKind{jobkind.PodKind, jobkind.StatefulSetKind, jobkind.LeaderWorkerSetKind} {
		if r.Queues(kind) || kind == jobkind.PodKind && r.Queues(jobkind.DeploymentKind) {
			kinds = append(kinds, r.catalog.Builtin[kind].Kind.GVK)
		}
	}
	return kinds
}

// DispatchableFramework returns the framework of a built-in kind that is enabled and can be dispatched, or else "".
func (r *Registry) DispatchableFramework(kind schema.GroupKind) string {
	if b := r.catalog.Builtin[kind]; b.Queued && (b.Kind.ManagedByPath != nil || !b.Suspendable()) {
		return b.Framework
	}
	return ""
}

// External returns a Kind that has only its names and spec.managedBy, or nil if the API server does not serve it.
func (r *Registry) External(gvk schema.GroupVersionKind) (*jobkind.Kind, error) {
	kind, err := r.externalKind(gvk)
	if kind != nil {
		kind.ManagedByPath = jsondoc.Pointer{"spec", "managedBy"}
	}
	return kind, err
}

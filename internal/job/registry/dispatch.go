package registry

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Dispatchable returns a kind whose jobs can be sent to another cluster, or nil.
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

// DispatchableKinds returns those that are queued now.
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

// DispatchableFramework returns the framework under which a kind is enabled and can be sent, or "".
func (r *Registry) DispatchableFramework(kind schema.GroupKind) string {
	if b := r.catalog.Builtin[kind]; b.Queued && (b.Kind.ManagedByPath != nil || !b.Suspendable()) {
		return b.Framework
	}
	return ""
}

// External returns a kind of which we know only that it has spec.managedBy, or nil if its group lacks it.
func (r *Registry) External(gvk schema.GroupVersionKind) (*jobkind.Kind, error) {
	kind, err := r.externalKind(gvk)
	if kind != nil {
		kind.ManagedByPath = jsondoc.Pointer{"spec", "managedBy"}
	}
	return kind, err
}

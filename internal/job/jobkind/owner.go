package jobkind

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ResourceOf returns the resource of an owner whose kind Claim follows. It is empty if that is not installed.
func (r *Registry) ResourceOf(owner *metav1.OwnerReference) (schema.GroupResource, error) {
	kind, err := r.builtin[kindOf(owner)].Kind, error(nil)
	if store := r.Store(kindOf(owner)); store != nil {
		kind = store.Kind
	} else if kind == nil {
		kind, err = r.externalKind(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
	}
	if kind == nil {
		return schema.GroupResource{}, err
	}
	return kind.GVR.GroupResource(), nil
}

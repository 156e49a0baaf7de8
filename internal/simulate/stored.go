package simulate

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// CheckStored says why the shipped CRDs would refuse, as a new object, one of our kinds that others have let in.
func CheckStored(ctx context.Context, stored *unstructured.Unstructured) error {
	resource, _ := meta.UnsafeGuessKindToResource(stored.GroupVersionKind())
	definition, err := shippedDefinition(stored.GroupVersionKind(), resource.Resource)
	if err != nil {
		return err
	}
	obj := stored.DeepCopy()
	delete(obj.Object, "status")
	return definition.admit(ctx, obj, false)
}

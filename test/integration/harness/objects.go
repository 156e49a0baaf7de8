package harness

import (
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Differ returns nil if got equals want, and otherwise the difference.
func Differ[T any](got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

// Objects are those of one kind, for which the tests have no Go type, in the test's namespace.
type Objects struct {
	Client dynamic.ResourceInterface
	all    dynamic.ResourceInterface
	e      *Env
}

// Objects returns the objects of a resource such as "jobsets.v1alpha2.jobset.x-k8s.io".
func (e *Env) Objects(resource string) Objects {
	gvr, _ := schema.ParseResourceArg(resource)
	all := dynamic.NewForConfigOrDie(e.Cluster.Config).Resource(*gvr)
	return Objects{all.Namespace(e.Namespace), all, e}
}

// Cluster returns the same objects, for a kind that has no namespace.
func (o Objects) Cluster() Objects { return Objects{o.all, o.all, o.e} }

// Create stores an object given as YAML, and returns what was stored.
func (o Objects) Create(manifest string) *unstructured.Unstructured {
	o.e.T.Helper()
	stored, err := o.TryCreate(manifest)
	o.e.Must(err)
	return stored
}

// TryCreate is Create for an object that may be refused.
func (o Objects) TryCreate(manifest string, dryRun ...string) (*unstructured.Unstructured, error) {
	o.e.T.Helper()
	object := new(unstructured.Unstructured)
	o.e.Must(yaml.Unmarshal([]byte(manifest), object))
	o.e.order.keep()
	return o.Client.Create(o.e.Ctx, object, metav1.CreateOptions{DryRun: dryRun})
}

// Field returns a field of a stored object, or nil.
func (o Objects) Field(name string, path ...string) any {
	o.e.T.Helper()
	object, err := o.Client.Get(o.e.Ctx, name, metav1.GetOptions{})
	o.e.Must(err)
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return value
}

// WantField waits until a field of an object has a value.
func (o Objects) WantField(name string, want any, path ...string) {
	o.e.T.Helper()
	o.e.Eventually(fmt.Sprint(path, " of ", name), func() error { return Differ(o.Field(name, path...), want) })
}

// Merge applies a JSON merge patch.
func (o Objects) Merge(name, patch string) {
	o.e.T.Helper()
	_, err := o.Client.Patch(o.e.Ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	o.e.Must(err)
}

// Delete deletes an object as kubectl would, without waiting for it to go.
func (o Objects) Delete(name string) {
	o.e.T.Helper()
	o.e.Must(o.Client.Delete(o.e.Ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

// Workload waits for the one Workload of an object, and returns its name.
func (o Objects) Workload(name string) (workload string) {
	o.e.T.Helper()
	object, err := o.Client.Get(o.e.Ctx, name, metav1.GetOptions{})
	o.e.Must(err)
	o.e.Eventually("the Workload of "+name, func() error {
		owned := slices.DeleteFunc(o.e.AllWorkloads(), func(w kueue.Workload) bool { return !ownedBy(&w, object) })
		owned = withoutOtherSlices(owned)
		if len(owned) != 1 {
			return fmt.Errorf("it has %d", len(owned))
		}
		workload = owned[0].Name
		o.e.order.saw(&owned[0])
		return nil
	})
	return workload
}

// AllWorkloads returns the Workloads in the test's namespace.
func (e *Env) AllWorkloads() []kueue.Workload {
	e.T.Helper()
	list, err := e.Workloads.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	return list.Items
}

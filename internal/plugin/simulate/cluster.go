package simulate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"

	"github.com/sluice/sluice/internal/kube/codec"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// readCluster adds the cluster's objects. It needs those of all namespaces, since a part of them would give wrong times.
func (w *world) readCluster(ctx context.Context) error {
	kinds := slices.SortedFunc(maps.Keys(stateKinds), func(a, b schema.GroupVersionKind) int { return strings.Compare(a.Kind, b.Kind) })
	documents, failures := make([][]*document, len(kinds)), make([]error, len(kinds))
	var lists sync.WaitGroup
	for i, kind := range kinds {
		lists.Go(func() { documents[i], failures[i] = w.readKind(ctx, kind) })
	}
	lists.Wait()
	for i, kind := range kinds {
		for _, doc := range documents[i] {
			w.put(doc)
		}
		switch resource, err := resourceOf(kind), failures[i]; {
		case err == nil, stateKinds[kind].optional && apierrors.IsForbidden(err), stateKinds[kind].ofDevices && apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err):
			return fmt.Errorf("simulating the live state takes the right to read all queues and Workloads, which the role sluice-batch-admin has: %w", err)
		case apierrors.IsNotFound(err):
			return fmt.Errorf("the cluster does not serve %s: is Sluice installed?", resource.GroupResource())
		default:
			return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
	}
	return nil
}

// readKind returns the cluster's objects of one kind. It changes nothing in w, so all kinds can be read at once.
func (w *world) readKind(ctx context.Context, kind schema.GroupVersionKind) (documents []*document, _ error) {
	err := w.list(ctx, resourceOf(kind), metav1.ListOptions{}, func(text []byte) error {
		doc := &document{Unstructured: &unstructured.Unstructured{Object: jsondoc.Decode(text)}, fromCluster: true}
		doc.SetGroupVersionKind(kind) // The items of a list of a built-in kind have none.
		documents = append(documents, doc)
		return doc.fail(w.decode(doc, text, false))
	})
	return documents, err
}

// resourceOf guesses the plural of a kind. The guess is right for the few kinds that are read, and saves discovery.
func resourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource
}

// list visits the JSON of the cluster's objects that are selected, page by page. The dynamic client would go through each page several
// times, and decode the managed fields, which are half of it.
func (w *world) list(ctx context.Context, resource schema.GroupVersionResource, selection metav1.ListOptions, visit func(text []byte) error) error {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		result := w.opts.Cluster.Get().AbsPath(root, resource.Group, resource.Version, resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON).
			SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		body, _ := result.Raw()
		if !json.Valid(body) {
			return nil, errors.New("the answer is not JSON")
		}
		page := &metav1.List{ListMeta: metav1.ListMeta{Continue: jsondoc.Peek[string](body, "metadata", "continue")}}
		for _, item := range jsondoc.Peek[[]json.RawMessage](body, "items") {
			page.Items = append(page.Items, runtime.RawExtension{Object: &runtime.Unknown{Raw: codec.WithoutManagedFields(item)}})
		}
		return page, nil
	})
	return pages.EachListItem(ctx, selection, func(obj runtime.Object) error { return visit(obj.(*runtime.Unknown).Raw) })
}

// get returns an object from the files or else the cluster, or nil.
func (w *world) get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	if doc := w.byKey[key{kind.GroupKind(), namespace, name}]; doc != nil {
		return doc.Unstructured, nil
	}
	if w.opts.Cluster == nil {
		return nil, nil
	}
	obj, err := dynamic.New(w.opts.Cluster).Resource(resourceOf(kind)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}

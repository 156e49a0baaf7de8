package migrate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/sluice/sluice/internal/kube/write"
)

const fieldManager = "kubectl-sluice-migrate"

type (
	document = unstructured.Unstructured
	object   = map[string]any
)

var (
	crdKind        = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	apiServiceKind = schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
	mutatingKind   = schema.GroupVersionKind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "MutatingWebhookConfiguration"}
	validatingKind = mutatingKind.GroupVersion().WithKind("ValidatingWebhookConfiguration")
	podKind        = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
)

func decode[T any](doc *document) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, typed); err != nil {
		return nil, fmt.Errorf("reading %s: %w", nameOf(doc), err)
	}
	return typed, nil
}

func nameOf(doc *document) string { return doc.GetKind() + " " + cache.MetaObjectToName(doc).String() }

func ofKind(docs []*document, kinds ...schema.GroupVersionKind) (found []*document) {
	for _, kind := range kinds {
		for _, doc := range docs {
			if doc.GroupVersionKind() == kind {
				found = append(found, doc)
			}
		}
	}
	return found
}

func (m *Migration) resource(kind schema.GroupVersionKind) dynamic.NamespaceableResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return m.dynamic.Resource(resource)
}

func (m *Migration) clientOf(doc *document) dynamic.ResourceInterface {
	return m.resource(doc.GroupVersionKind()).Namespace(doc.GetNamespace())
}

// each visits the objects of a kind in all namespaces. A kind that is not installed has none.
func (m *Migration) each(ctx context.Context, kind schema.GroupVersionKind, selector string, visit func(*document) error) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		list, err := m.resource(kind).List(ctx, opts)
		if apierrors.IsNotFound(err) {
			return new(unstructured.UnstructuredList), nil
		} else if err != nil {
			return nil, fmt.Errorf("listing each %s: %w", kind.Kind, err)
		}
		return list, nil
	})
	// Fetch the pages far ahead. After a slow visit, the server's continue token could have expired.
	pages.PageBufferSize = 1 << 10
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(obj runtime.Object) error { return visit(obj.(*document)) })
}

// list returns the objects of several kinds. It is for kinds with few objects, since it keeps them all in memory.
func (m *Migration) list(ctx context.Context, selector string, kinds ...schema.GroupVersionKind) (docs []*document, err error) {
	for _, kind := range kinds {
		if err := m.each(ctx, kind, selector, func(doc *document) error { docs = append(docs, doc); return nil }); err != nil {
			return nil, err
		}
	}
	return docs, nil
}

// edit applies the JSON patch that change makes for an object. On a conflict it reads the object and calls change again. An object that has
// been deleted is no error.
func (m *Migration) edit(ctx context.Context, doc *document, change func(*document) ([]write.Op, error)) error {
	name, client := nameOf(doc), m.clientOf(doc)
	err := retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Jitter: 5}, func() error {
		ops, err := change(doc.DeepCopy())
		if err == nil {
			_, err = write.Patch(ctx, m.writer, client, doc, write.Spec, ops)
		}
		if write.Stale(err) {
			newer, readErr := client.Get(ctx, doc.GetName(), metav1.GetOptions{})
			if readErr != nil {
				return readErr
			}
			doc = newer
		}
		return err
	})
	return failed("changing", name, cmp.Or(ctx.Err(), ignoreAbsent(err)))
}

func (m *Migration) apply(ctx context.Context, docs ...*document) error {
	for _, doc := range docs {
		if _, err := m.clientOf(doc).Apply(ctx, doc.GetName(), doc, metav1.ApplyOptions{FieldManager: fieldManager, Force: true}); err != nil {
			return failed("applying", nameOf(doc), err)
		}
	}
	return nil
}

// replace creates or overwrites whole objects. An apply would keep the fields that other managers own.
func (m *Migration) replace(ctx context.Context, docs ...*document) error {
	for _, doc := range docs {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			live, err := m.clientOf(doc).Get(ctx, doc.GetName(), metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				_, err = m.clientOf(doc).Create(ctx, doc, metav1.CreateOptions{FieldManager: fieldManager})
			} else if err == nil {
				want := doc.DeepCopy()
				want.SetResourceVersion(live.GetResourceVersion())
				_, err = m.clientOf(doc).Update(ctx, want, metav1.UpdateOptions{FieldManager: fieldManager})
			}
			return err
		})
		if err != nil {
			return failed("replacing", nameOf(doc), err)
		}
	}
	return nil
}

func (m *Migration) delete(ctx context.Context, docs ...*document) error {
	for _, doc := range docs {
		if err := ignoreAbsent(m.clientOf(doc).Delete(ctx, doc.GetName(), metav1.DeleteOptions{})); err != nil {
			return failed("deleting", nameOf(doc), err)
		}
	}
	return nil
}

func failed(doing, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, name, err)
}

func ignoreAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// await calls check until it returns nil, for at most Options.Timeout.
func (m *Migration) await(ctx context.Context, what string, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, m.opts.Timeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("waiting %s for %s: %w", m.opts.Timeout, what, last))
	}
	return nil
}

// inOrder returns a function that calls the parts in order, and stops at the first failure.
func inOrder(parts ...func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, part := range parts {
			if err := part(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

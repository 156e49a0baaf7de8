package simulate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/server/conversion"
	"github.com/sluice/sluice/internal/spelling"
)

// apply does to an object from a file what kubectl apply and the API server would. A kind that has nothing to do with queueing is stored
// without checks.
func (w *world) apply(ctx context.Context, doc *document) error {
	if err := w.upgrade(ctx, doc); err != nil {
		return err
	}
	gvk := doc.GroupVersionKind()
	if err := w.checkKind(doc); err != nil {
		return err
	}
	_, isState := stateKinds[gvk]
	if !isState && !ours(gvk) && w.catalog.Lookup(gvk.GroupKind()).Kind == nil {
		doc.SetNamespace(cmp.Or(doc.GetNamespace(), w.opts.Namespace))
		if gvk.GroupKind() == crdKind || gvk.Kind == "ClusterTrainingRuntime" {
			doc.SetNamespace("")
		}
		w.put(doc)
		return nil
	}
	definition, err := w.definitionOf(gvk)
	if err != nil {
		return err
	}
	if err := w.setIdentity(doc, definition != nil && !definition.namespaced || stateKinds[gvk].clusterWide); err != nil {
		return err
	}
	if err := checkAmounts(doc); err != nil {
		return err
	}
	w.inherit(doc)
	if definition != nil {
		if err := definition.admit(ctx, doc.Unstructured, doc.GetUID() != ""); err != nil {
			return err
		}
	}
	if doc.GetUID() == "" {
		doc.SetUID(w.newUID())
		doc.SetCreationTimestamp(metav1.NewTime(w.opts.Now))
	}
	if gvk.Group == "batch" && jsondoc.At[any](doc.Object, "spec", "parallelism") == nil {
		_ = unstructured.SetNestedField(doc.Object, int64(1), "spec", "parallelism") // Decoding reports a spec that is no mapping.
	}
	if err := w.decode(doc, jsondoc.Encode(doc.Object), !doc.fromCluster); err != nil {
		return err
	}
	w.put(doc)
	return nil
}

// upgrade validates an object of v1beta1 against the schema of that version, and converts it to v1beta2.
func (w *world) upgrade(ctx context.Context, doc *document) error {
	if doc.GetAPIVersion() != conversion.Old {
		return nil
	}
	warning := conversion.Old + " is deprecated: use " + kueue.SchemeGroupVersion.String()
	if doc.GetKind() == "Workload" {
		warning += ", in which alone the base installation serves Workloads"
	} else if w.scheme.Recognizes(kueue.SchemeGroupVersion.WithKind(doc.GetKind())) {
		if err := CheckStored(ctx, doc.Unstructured); err != nil {
			return err
		}
	}
	w.warn(doc, lint.OldVersion, warning)
	return conversion.Up(doc.Unstructured)
}

func ours(gvk schema.GroupVersionKind) bool {
	return gvk.Group == kueue.GroupName || gvk.Group == sluice.GroupName
}

// checkKind refuses an unknown kind in our own API groups, or in a group without a dot, which only Kubernetes itself has.
func (w *world) checkKind(doc *document) error {
	gvk := doc.GroupVersionKind()
	job := w.catalog.Lookup(gvk.GroupKind()).At(gvk.Version).Kind
	switch {
	case gvk.Kind == "" || gvk.Version == "":
		return errors.New("it needs both an apiVersion and a kind")
	case job != nil && job.GVK != gvk:
		return fmt.Errorf("a %s is read only as apiVersion %s", gvk.Kind, job.GVK.GroupVersion())
	case w.scheme.Recognizes(gvk) || !ours(gvk) && strings.Contains(gvk.Group, "."):
		return nil
	case gvk.Group == kueue.GroupName && w.scheme.Recognizes(kueue.SchemeGroupVersion.WithKind(gvk.Kind)):
		return fmt.Errorf("apiVersion %s is not read: write %s", doc.GetAPIVersion(), kueue.SchemeGroupVersion)
	}
	return fmt.Errorf("apiVersion %s has no kind %s%s", doc.GetAPIVersion(), gvk.Kind,
		spelling.Hint(gvk.Kind, slices.Collect(maps.Keys(w.scheme.KnownTypes(gvk.GroupVersion())))))
}

// definitionOf returns nil for a kind that is not ours and whose CRD is not in the files.
func (w *world) definitionOf(gvk schema.GroupVersionKind) (d *definition, err error) {
	d = w.definitions[gvk]
	if d != nil {
		return d, nil
	}
	if ours(gvk) {
		d, err = shippedDefinition(gvk)
	} else if kind := w.catalog.Lookup(gvk.GroupKind()).Kind; kind != nil {
		if crd := w.crdNamed(kind.GVR.GroupResource().String()); crd != nil {
			d, err = define(jsondoc.Encode(crd.Object), gvk.Version)
		}
	}
	w.definitions[gvk] = d
	return d, err
}

// setIdentity gives an object its namespace and name, and validates its metadata.
func (w *world) setIdentity(doc *document, clusterWide bool) error {
	for _, section := range []string{"labels", "annotations"} {
		byKey := jsondoc.At[map[string]any](doc.Object, "metadata", section)
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			if _, isText := byKey[key].(string); byKey[key] == nil {
				byKey[key] = ""
			} else if !isText {
				return fmt.Errorf("metadata.%s[%s] is %v, but must be text: put it in quotes", section, key, byKey[key])
			}
		}
	}
	var metadata metav1.ObjectMeta
	if err := unmarshal(jsondoc.Encode(doc.Object["metadata"]), &metadata, true); err != nil {
		return fmt.Errorf("in metadata: %w", err)
	}
	metadata.Namespace = cmp.Or(metadata.Namespace, w.opts.Namespace)
	if clusterWide {
		metadata.Namespace = ""
	}
	if metadata.Name == "" && metadata.GenerateName != "" {
		metadata.Name = fmt.Sprintf("%s%05d", metadata.GenerateName, len(w.documents))
	}
	metadata.ManagedFields = nil
	doc.SetNamespace(metadata.Namespace)
	doc.SetName(metadata.Name)
	return validation.ValidateObjectMeta(&metadata, !clusterWide, validation.NameIsDNSSubdomain, field.NewPath("metadata")).ToAggregate()
}

// inherit carries over from an existing object what applying a file does not change: its UID, creation time and status.
func (w *world) inherit(doc *document) {
	if doc.fromCluster {
		return
	}
	if doc.GetKind() != "Node" {
		delete(doc.Object, "status")
	}
	old := w.byKey[keyOf(doc)]
	if old == nil || !old.fromCluster {
		return
	}
	doc.fromCluster = true
	doc.SetUID(old.GetUID())
	doc.SetCreationTimestamp(old.GetCreationTimestamp())
	if status := old.Object["status"]; status != nil {
		doc.Object["status"] = status
	}
	if doc.GetKind() == "Namespace" {
		doc.SetLabels(withDefaults(doc.GetLabels(), old.GetLabels()))
	}
}

// newUIDPrefix begins the UIDs of new objects, so that they sort after real ones and in the order of the files.
const newUIDPrefix = "ffffffff-ffff-ffff-ffff-"

func (w *world) newUID() types.UID {
	w.uids++
	return types.UID(fmt.Sprintf("%s%012d", newUIDPrefix, w.uids))
}

// decode checks the JSON of a document against its Go type, if it has one. For the stateKinds it keeps the result in doc.typed.
func (w *world) decode(doc *document, text []byte, strict bool) error {
	obj, err := w.scheme.New(doc.GroupVersionKind())
	if err != nil {
		return nil //nolint:nilerr // Other people's kinds have no Go type.
	}
	if err := unmarshal(text, obj, strict); err != nil {
		return err
	}
	if _, isState := stateKinds[doc.GroupVersionKind()]; isState {
		doc.typed = obj.(metav1.Object)
	}
	switch obj := obj.(type) {
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&obj.ObjectMeta, corev1.LabelMetadataName, obj.Name)
	case *corev1.LimitRange:
		for i := range obj.Spec.Limits {
			if limits := &obj.Spec.Limits[i]; limits.Type == corev1.LimitTypeContainer {
				limits.Default = withDefaults(limits.Default, limits.Max)
				limits.DefaultRequest = withDefaults(withDefaults(limits.DefaultRequest, limits.Default), limits.Min)
			}
		}
	case *kueue.AdmissionCheck:
		if !doc.fromCluster {
			obj.Status.Conditions = []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue}}
		}
	}
	return nil
}

// withDefaults returns a new map with all of values, and the defaults for other keys.
func withDefaults[M ~map[K]V, K comparable, V any](values, defaults M) M {
	both := M{}
	maps.Copy(both, defaults)
	maps.Copy(both, values)
	return both
}

func unmarshal(text []byte, into any, strict bool) error {
	unknown, err := kjson.UnmarshalStrict(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("%s is a %s, but must be of type %s", wrong.Field, wrong.Value, wrong.Type)
	}
	if err != nil || !strict {
		return err
	}
	return errors.Join(unknown...)
}

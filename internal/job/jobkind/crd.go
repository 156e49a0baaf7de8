package jobkind

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/spelling"
)

// CRD is what we read of a CRD.
type CRD struct {
	Spec struct {
		Scope string `json:"scope"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
			Schema struct {
				OpenAPIV3Schema map[string]any `json:"openAPIV3Schema"`
			} `json:"schema"`
			Subresources map[string]any `json:"subresources"`
		} `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// ParseCRD reads a CustomResourceDefinition. The result shares memory with doc.
func ParseCRD(doc *unstructured.Unstructured) (*CRD, error) {
	crd := new(CRD)
	return crd, runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, crd)
}

// Accepted reports whether objects of the kind can be stored. That begins when the CRD's names are accepted,
// which with several API servers is seconds before it is established.
func (crd *CRD) Accepted() bool {
	return meta.IsStatusConditionTrue(crd.Status.Conditions, "NamesAccepted") || meta.IsStatusConditionTrue(crd.Status.Conditions, "Established")
}

// CheckServes fails unless the CRD serves gvk in namespaces.
func (crd *CRD) CheckServes(gvk schema.GroupVersionKind) error {
	_, err := crd.schemaOf(gvk)
	return err
}

// schemaOf fails unless the CRD serves gvk in namespaces.
func (crd *CRD) schemaOf(gvk schema.GroupVersionKind) (outline, error) {
	if crd.Spec.Names.Kind != gvk.Kind {
		return nil, fmt.Errorf("spec.kind: the CRD's kind is %s, not %s", crd.Spec.Names.Kind, gvk.Kind)
	}
	if crd.Spec.Scope != "Namespaced" {
		return nil, fmt.Errorf("spec.kind: %s is cluster-scoped, and only a job in a namespace can have a queue", gvk.Kind)
	}
	var served []string
	for _, version := range crd.Spec.Versions {
		if version.Served && version.Name == gvk.Version {
			// A CRD from before apiextensions.k8s.io/v1 may have no schema.
			root := version.Schema.OpenAPIV3Schema
			if root != nil {
				root[embedded] = true
			}
			return root, nil
		}
		if version.Served {
			served = append(served, version.Name)
		}
	}
	return nil, fmt.Errorf("spec.version: the CRD serves %v, not %s", served, gvk.Version)
}

// keepsStatusApart reports whether a version has the status subresource.
func (crd *CRD) keepsStatusApart(name string) bool {
	for _, version := range crd.Spec.Versions {
		if version.Name == name {
			return version.Subresources["status"] != nil
		}
	}
	return false
}

const (
	// embedded marks an object whose apiVersion, kind and metadata are kept although no schema has them.
	embedded  = "x-kubernetes-embedded-resource"
	preserved = "x-kubernetes-preserve-unknown-fields"
)

// outline is a node of a CRD's schema. Nil allows anything.
type outline map[string]any

func (s outline) part(key string) outline {
	part, _ := s[key].(map[string]any)
	return part
}

// element returns the outline of the items of a list or map.
func (s outline) element() outline {
	if s["type"] != "array" {
		return s.part("additionalProperties")
	}
	items := maps.Clone(s.part("items"))
	if items != nil && s[preserved] == true {
		items[preserved] = true // On a list, the API server takes it to speak of the items.
	}
	return items
}

// at follows keys, and fails at the first that the API server would not store.
func (s outline) at(keys ...string) (outline, error) {
	for _, key := range keys {
		switch properties := s.part("properties"); {
		case s == nil, s[embedded] == true && slices.Contains([]string{"apiVersion", "kind", "metadata"}, key):
			return nil, nil
		case properties[key] != nil:
			s = properties.part(key)
		case s["additionalProperties"] != nil, s["type"] == "array" && jsondoc.IsIndex(key):
			s = s.element()
		case s[preserved] == true:
			return nil, nil
		default:
			return nil, fmt.Errorf("the CRD's schema has no field %q there%s", key, spelling.Hint(key, slices.Sorted(maps.Keys(properties))))
		}
	}
	return s, nil
}

package jobkind

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// Catalog says which kinds are queued, without a cluster. Unlike a Registry, it takes every CRD to be installed.
type Catalog struct {
	// Namespaces matches the labels of the namespaces whose jobs are queued.
	Namespaces labels.Selector

	external []schema.GroupKind
	builtin  map[schema.GroupKind]builtinKind
	custom   map[schema.GroupKind]*Kind
}

// Listing is what a Catalog knows of a kind. It is zero for one that is no job.
type Listing struct {
	// Kind has only its names if the kind is queued through its pods.
	Kind *Kind
	// Framework is the name that enables a built-in kind.
	Framework string
	// Queued means by us. External means that another controller makes the Workloads.
	Queued, Custom, External bool
}

// NewCatalog returns a Catalog of the built-in kinds.
func NewCatalog(opts Options) (*Catalog, error) {
	selector, err := metav1.LabelSelectorAsSelector(opts.Selector())
	if err != nil {
		return nil, fmt.Errorf("managedJobsNamespaceSelector: %w", err)
	}
	builtin, err := builtinKinds(opts.Frameworks)
	return &Catalog{Namespaces: selector, external: opts.External, builtin: builtin, custom: map[schema.GroupKind]*Kind{}}, err
}

// Add compiles a JobKind, and checks it against its CRD unless that is nil.
func (c *Catalog) Add(custom *sluice.JobKind, crd *unstructured.Unstructured) error {
	var read *definition
	if crd != nil {
		read = new(definition)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(crd.DeepCopy().Object, read); err != nil {
			return fmt.Errorf("reading its CRD: %w", err)
		}
		for _, version := range read.Spec.Versions {
			if version.Schema.OpenAPIV3Schema == nil {
				return fmt.Errorf("its CRD has no schema for version %s", version.Name)
			}
		}
	}
	kind, _, err := compileFor(read, custom)
	if err == nil {
		c.custom[kind.GVK.GroupKind()] = kind
	}
	return err
}

// Described returns the enabled built-in kinds that have a suspend switch, by name.
func (c *Catalog) Described() []*Kind {
	var kinds []*Kind
	for _, kind := range c.builtin {
		if kind.described && kind.enabled {
			kinds = append(kinds, kind.Kind)
		}
	}
	slices.SortFunc(kinds, func(a, b *Kind) int { return strings.Compare(a.name(), b.name()) })
	return kinds
}

// Lookup returns what is known of a kind.
func (c *Catalog) Lookup(kind schema.GroupKind) Listing {
	builtin, external := c.builtin[kind], slices.Contains(c.external, kind)
	if custom := c.custom[kind]; custom != nil && !builtin.enabled && !external {
		return Listing{Kind: custom, Queued: true, Custom: true}
	}
	return builtin.listing(external)
}

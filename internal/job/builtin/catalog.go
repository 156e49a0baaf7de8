package builtin

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
)

// Catalog says which kinds are queued, without a cluster. Unlike a Registry, it takes every CRD to be installed.
type Catalog struct {
	// Namespaces matches the labels of the namespaces whose jobs are queued.
	Namespaces labels.Selector
	// Builtin has every built-in kind, of which the enabled ones are Queued. It also has ReplicaSet, with no Framework.
	Builtin map[schema.GroupKind]jobkind.Listing

	external []schema.GroupKind
	custom   map[schema.GroupKind]*jobkind.Kind
}

// NewCatalog returns a Catalog of the built-in kinds.
func NewCatalog(opts jobkind.Options) (*Catalog, error) {
	selector, err := metav1.LabelSelectorAsSelector(opts.Selector())
	if err != nil {
		return nil, fmt.Errorf("managedJobsNamespaceSelector: %w", err)
	}
	c := &Catalog{Namespaces: selector, Builtin: map[schema.GroupKind]jobkind.Listing{}, external: opts.External, custom: map[schema.GroupKind]*jobkind.Kind{}}
	kinds, err := allKinds()
	for _, listing := range kinds {
		listing.Queued = slices.Contains(opts.Frameworks, listing.Framework)
		c.Builtin[listing.Kind.GVK.GroupKind()] = listing
	}
	return c, err
}

// Add compiles a JobKind, and checks it against its CRD unless that is nil.
func (c *Catalog) Add(custom *sluice.JobKind, crd *unstructured.Unstructured) error {
	var read *jobkind.CRD
	if crd != nil {
		var err error
		if read, err = jobkind.ParseCRD(crd.DeepCopy()); err != nil {
			return fmt.Errorf("reading its CRD: %w", err)
		}
		for _, version := range read.Spec.Versions {
			if version.Schema.OpenAPIV3Schema == nil {
				return fmt.Errorf("its CRD has no schema for version %s", version.Name)
			}
		}
	}
	kind, _, err := jobkind.CompileFor(read, custom)
	if err == nil {
		c.custom[kind.GVK.GroupKind()] = kind
	}
	return err
}

// Suspendable returns the enabled built-in kinds that have a suspend switch, by name.
func (c *Catalog) Suspendable() []*jobkind.Kind {
	var kinds []*jobkind.Kind
	for _, listing := range c.Builtin {
		if listing.Suspendable() && listing.Queued {
			kinds = append(kinds, listing.Kind)
		}
	}
	slices.SortFunc(kinds, func(a, b *jobkind.Kind) int { return strings.Compare(a.Name(), b.Name()) })
	return kinds
}

// Lookup returns what is known of a kind.
func (c *Catalog) Lookup(kind schema.GroupKind) jobkind.Listing {
	listing := c.Builtin[kind]
	if listing.Framework == "" {
		listing = jobkind.Listing{}
	}
	listing.External = slices.Contains(c.external, kind)
	if custom := c.custom[kind]; custom != nil && !listing.Queued && !listing.External {
		return jobkind.Listing{Kind: custom, Queued: true, Custom: true}
	}
	return listing
}

// Package builtin has the job kinds that Sluice knows without a JobKind. Each is a descriptor in one of the YAML files
// here. A kind whose pods are not simply made from templates in the job also has a jobkind.Hook, which is Go code.
//
// # Adding a kind
//
//  1. Add its descriptor to a YAML file here. If its pods cannot be described as data, add a hook beside it, and list that in hooks.
//  2. Add its API group to builtinGroups in internal/workload/source.go, and its rights to manifests/base/rbac/kinds.yaml. Run
//     make generate.
//  3. Add a sample to test/samples, which the tests of test/integration/kinds run. Run the suite of test/frameworks with the kind's
//     controller, and list the kind in docs/kinds.md.
package builtin

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

//go:embed *.yaml
var files embed.FS

// hooks has the values that a descriptor's builtin.hook can name.
var hooks = map[string]jobkind.Hook{"": jobkind.Templates{}, "ray": ray{}, "spark": spark{}, "appwrapper": appWrapper{}, "trainjob": trainJob{}, "jobset": jobSet{}}

// descriptors reads the YAML files. They are part of the program, so one that cannot be read is a bug.
func descriptors() []jobkind.Descriptor {
	names, _ := fs.Glob(files, "*.yaml") // Only a malformed pattern fails.
	var all []jobkind.Descriptor
	for _, name := range names {
		var some []jobkind.Descriptor
		text, err := files.ReadFile(name)
		if err == nil {
			err = yaml.UnmarshalStrict(text, &some)
		}
		if err != nil {
			panic(fmt.Sprintf("reading %s: %v", name, err))
		}
		all = append(all, some...)
	}
	return all
}

// Frameworks returns the names of the built-in kinds that have a suspend switch.
func Frameworks() []string {
	var names []string
	for _, d := range descriptors() {
		names = append(names, d.Builtin.Framework)
	}
	return slices.Compact(names)
}

// AllFrameworks is Frameworks followed by the names of the kinds that are queued through their pods.
func AllFrameworks() []string {
	names := Frameworks()
	for _, kind := range podKinds() {
		names = append(names, kind.Framework)
	}
	return names
}

// Kind compiles the kind that has one of the names that Frameworks returns, in its newest API version.
func Kind(framework string) (*jobkind.Kind, error) {
	for _, d := range descriptors() {
		if d.Builtin.Framework == framework {
			return d.Compile(hooks[d.Builtin.HookName])
		}
	}
	return nil, fmt.Errorf("unknown framework %q: the known ones are %q", framework, Frameworks())
}

// podKinds returns the kinds that have no suspend switch, and are queued through their pods.
func podKinds() []jobkind.Listing {
	sets := jobkind.NamesOnly(jobkind.LeaderWorkerSetKind.WithVersion("v1"), "leaderworkersets")
	sets.Forwarded = []jsondoc.Pointer{{"spec", "replicas"}}
	return []jobkind.Listing{
		{Framework: "pod", Kind: jobkind.NamesOnly(jobkind.PodKind.WithVersion("v1"), "pods")},
		{Framework: "deployment", Kind: jobkind.NamesOnly(jobkind.DeploymentKind.WithVersion("v1"), "deployments")},
		{Framework: "statefulset", Kind: jobkind.NamesOnly(jobkind.StatefulSetKind.WithVersion("v1"), "statefulsets")},
		{Framework: "leaderworkerset.x-k8s.io/leaderworkerset", Kind: sets},
	}
}

// object is a decoded JSON object.
type object = map[string]any

// Catalog says which kinds a configuration queues, without a cluster. It assumes that every CRD is installed.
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
	// A ReplicaSet is never queued, but stands between a Deployment and its pods.
	kinds := append(podKinds(), jobkind.Listing{Kind: jobkind.NamesOnly(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}, "replicasets")})
	for _, d := range descriptors() {
		kind, err := d.Compile(hooks[d.Builtin.HookName])
		if err != nil {
			return nil, err
		}
		// The descriptor of an older API version follows that of the newer one.
		if last := &kinds[len(kinds)-1]; last.Framework == kind.Framework {
			last.Older = kind
		} else {
			kinds = append(kinds, jobkind.Listing{Kind: kind, Framework: kind.Framework})
		}
	}
	for _, listing := range kinds {
		listing.Queued = slices.Contains(opts.Frameworks, listing.Framework)
		c.Builtin[listing.Kind.GVK.GroupKind()] = listing
	}
	return c, nil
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

// Suspendable returns the enabled built-in kinds that have a suspend switch, sorted by name.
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

// Package builtin has the job kinds that Sluice knows without a JobKind. Each is a descriptor in one of the YAML files
// here. A kind whose pods are not simply made from templates in the job also has a jobkind.Hook, which is Go code.
package builtin

import (
	"embed"
	"fmt"
	"io/fs"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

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
	return names
}

// AllFrameworks is Frameworks followed by the names of the kinds that are queued through their pods.
func AllFrameworks() []string {
	names := Frameworks()
	for _, kind := range podKinds() {
		names = append(names, kind.Framework)
	}
	return names
}

// Kind compiles the kind that has one of the names that Frameworks returns.
func Kind(framework string) (*jobkind.Kind, error) {
	for _, d := range descriptors() {
		if d.Builtin.Framework == framework {
			return d.Compile(hooks[d.Builtin.Hook])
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

// allKinds returns every built-in kind, with none enabled.
func allKinds() ([]jobkind.Listing, error) {
	// A ReplicaSet is never queued, but stands between a Deployment and its pods.
	all := append(podKinds(), jobkind.Listing{Kind: jobkind.NamesOnly(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}, "replicasets")})
	for _, d := range descriptors() {
		kind, err := d.Compile(hooks[d.Builtin.Hook])
		if err != nil {
			return nil, err
		}
		all = append(all, jobkind.Listing{Kind: kind, Framework: d.Builtin.Framework})
	}
	return all, nil
}

// object is a decoded JSON object.
type object = map[string]any

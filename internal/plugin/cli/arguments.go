package cli

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// This file finds the objects that the arguments of a command name.

// withJobType makes a name without a type that of a Job. Arguments of the form TYPE NAME... stay as they are.
func (s *session) withJobType(args []string) []string {
	if len(args) > 1 && !strings.Contains(strings.Join(args, ""), "/") {
		// This only resolves the type, and reads no object.
		if resource.NewBuilder(s.flags).Unstructured().NamespaceParam(metav1.NamespaceDefault).ResourceTypeOrNameArgs(false, withWorkloadGroup(args...)...).Do().Err() == nil {
			return args
		}
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if !strings.Contains(arg, "/") {
			args[i] = "jobs.batch/" + arg
		}
	}
	return args
}

// namedObjects returns those that exist, and an error for the others.
func (s *session) namedObjects(namespace string, args []string) ([]*resource.Info, error) {
	return resource.NewBuilder(s.flags).Unstructured().NamespaceParam(namespace).DefaultNamespace().
		ResourceTypeOrNameArgs(false, withWorkloadGroup(args...)...).ContinueOnError().Flatten().Do().Infos()
}

// withWorkloadGroup adds the API group to the type "workload" in arguments of the form TYPE/NAME... or TYPE NAME... Where
// Kubernetes' own gangs are turned on, that word would otherwise mean the Workloads of scheduling.k8s.io.
func withWorkloadGroup(args ...string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		kind, _, named := strings.Cut(arg, "/")
		if (named || i == 0) && strings.TrimSuffix(strings.ToLower(kind), "s") == "workload" {
			args[i] = "workloads." + kueue.GroupName + arg[len(kind):]
		}
	}
	return args
}

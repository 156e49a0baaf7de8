package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"
)

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, with); err != nil {
		panic(err) // The flag does not exist.
	}
}

func (s *session) completeKubeFlags(root *cobra.Command) {
	complete(root, "namespace", s.completeNames("namespaces"))
	complete(root, "context", func(_ *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
		config, _ := s.flags.ToRawKubeConfigLoader().RawConfig() // A completion has no way to report an error.
		return beginning(slices.Sorted(maps.Keys(config.Contexts)), begun), cobra.ShellCompDirectiveNoFileComp
	})
}

// completeNames completes the name of an object of one type.
func (s *session) completeNames(kind string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
		return beginning(s.names(kind, ""), begun), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeTarget completes TYPE/NAME. Names are completed for any type.
func (s *session) completeTarget(_ *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
	if kind, _, typed := strings.Cut(begun, "/"); typed {
		return beginning(s.names(kind, kind+"/"), begun), cobra.ShellCompDirectiveNoFileComp
	}
	types := []string{"clusterqueue/", "job/", "jobset/", "localqueue/", "pod/", "pytorchjob/", "rayjob/", "resourceflavor/", "statefulset/", "workload/"}
	return beginning(types, begun), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func (s *session) names(kind, prefix string) (names []string) {
	namespace, _ := s.namespace()
	// A completion has no way to report an error.
	infos, _ := resource.NewBuilder(s.flags).Unstructured().NamespaceParam(namespace).ResourceTypeOrNameArgs(true, withWorkloadGroup(kind)...).Flatten().Do().Infos()
	for _, info := range infos {
		names = append(names, prefix+info.Name)
	}
	return names
}

func beginning(words []string, begun string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, begun) })
}

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plugin/client"
)

// lister is what the commands queues and jobs share.
type lister struct {
	*session
	scope  client.Scope
	output format
	layout layout
}

func (l *lister) command(cmd *cobra.Command, run func(*cobra.Command, *client.Client) error, more ...format) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, namespace, err := l.open()
		if err != nil {
			return err
		}
		l.scope.Namespace = namespace
		return run(cmd, cluster)
	}
	cmd.Flags().BoolVarP(&l.scope.AllNamespaces, "all-namespaces", "A", false, "Cover every namespace, if you may list them all")
	l.output.addFlag(cmd, more...)
	return cmd
}

func (l *lister) none(what string) {
	if l.scope.AllNamespaces {
		fmt.Fprintf(l.ErrOut, "No %s found.\n", what)
	} else {
		fmt.Fprintf(l.ErrOut, "No %s found in namespace %s.\n", what, l.scope.Namespace)
	}
}

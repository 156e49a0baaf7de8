package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plugin/dashboard"
)

func (s *session) dashboardCommand() *cobra.Command {
	var (
		opts dashboard.Options
		all  bool
	)
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Show queues and jobs in a browser",
		Long: `Serve a read-only page on 127.0.0.1 that shows queues, jobs, users, nodes and usage, with your own rights.

It covers every namespace if you may list their Workloads, and otherwise yours.`,
		Example: "  kubectl sluice dashboard\n  kubectl sluice dashboard -n team-a --port 8470",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := s.restConfig()
			if err != nil {
				return err
			}
			if opts.Namespace, err = s.namespace(); err != nil {
				return err
			}
			kubeconfig, err := s.flags.ToRawKubeConfigLoader().RawConfig()
			if err != nil {
				return err
			}
			opts.Context = cmp.Or(*s.flags.APIServer, *s.flags.Context, kubeconfig.CurrentContext, config.Host)
			opts.Widen = all || *s.flags.Namespace == ""

			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			server, err := dashboard.Listen(ctx, config, opts)
			if err != nil {
				return err
			}
			fmt.Fprintln(s.Out, server.URL())
			fmt.Fprintln(s.ErrOut, "Open that address in a browser, and keep its key to yourself. Ctrl-C ends the dashboard.")
			return server.Serve(ctx)
		},
	}
	cmd.Flags().Uint16Var(&opts.Port, "port", 0, "The port on 127.0.0.1. By default a free one is taken")
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "Cover every namespace that you may, even with --namespace")
	return cmd
}

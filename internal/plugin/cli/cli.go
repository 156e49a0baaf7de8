// Package cli is kubectl sluice: its commands, their flags and what they print. A command parses its arguments, gets a result from another
// package under internal/plugin, and prints that as a table or as JSON or YAML.
//
// # Adding a command
//
//  1. Write it in a new file here, and register it in cli.go. It gets a client from connect, and prints with printTable or
//     output.print.
//  2. If it needs what only the engine knows, add the answer's type to internal/explain/api, a case to Responder.Answer, and a method
//     to internal/plugin/client.
//  3. Describe it in docs/cli.md, which a test compares with the flags.
package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/version"
)

// The exit codes. Go itself exits with 2 on a crash.
const (
	exitFailure   = 1
	exitNeverFits = 3
)

var errNeverFits = errors.New("can never start")

// session is what all commands share.
type session struct {
	genericiooptions.IOStreams
	flags *genericclioptions.ConfigFlags
}

// Run runs one command line, and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	s := &session{IOStreams: streams, flags: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use:           "kubectl-sluice",
		Short:         "See, try out and control the jobs in Sluice's queues",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl sluice"},
		Version:       version.String(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(
		s.whyCommand(), s.jobsCommand(), s.queuesCommand(), s.nodesCommand(), s.submitCommand(), s.rulesCommand(), s.simulateCommand(),
		s.holdCommand(), s.releaseCommand(), s.extendCommand(), s.historyCommand(), s.usageCommand(), s.dashboardCommand(), s.migrateCommand(),
	)
	s.flags.AddFlags(root.PersistentFlags())
	s.completeKubeFlags(root)
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would read the process's own.
	root.SetIn(s.In)
	root.SetOut(s.Out)
	root.SetErr(s.ErrOut)

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errNeverFits):
		fmt.Fprintln(s.ErrOut, err)
		return exitNeverFits
	default:
		if lacksOurAPI(err) {
			err = fmt.Errorf("%w: is Sluice installed in this cluster?", err)
		}
		// Each line that begins an error gets the prefix. An error's further lines are indented, or follow a blank line.
		goesOn := false
		for line := range strings.Lines(strings.TrimSpace(err.Error()) + "\n") {
			blank := strings.TrimSpace(line) == ""
			if !blank && !goesOn && strings.TrimLeft(line, " \t") == line {
				line = "error: " + line
			}
			goesOn = blank
			fmt.Fprint(s.ErrOut, printers.EscapeTerminal(line))
		}
		return exitFailure
	}
}

// lacksOurAPI reports whether err says that the server does not serve one of our kinds, as opposed to lacking one object.
func lacksOurAPI(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || status.ErrStatus.Details == nil {
		return false
	}
	missing := status.ErrStatus.Details
	return missing.Name == "" && (missing.Group == kueue.SchemeGroupVersion.Group || missing.Group == sluice.SchemeGroupVersion.Group)
}

// namespace returns the namespace of the flags or the kubeconfig. It works without a cluster, and without a kubeconfig too.
func (s *session) namespace() (string, error) {
	namespace, _, err := s.flags.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "default", nil
	}
	return namespace, err
}

func (s *session) restConfig() (*rest.Config, error) {
	config, err := s.flags.ToRESTConfig()
	if err == nil {
		config.QPS = -1 // A command makes few requests at a time, and the default rate would slow a long list.
		// Otherwise the API server's warnings would be printed as log lines.
		config.WarningHandler, config.WarningHandlerWithContext = rest.NewWarningWriter(s.ErrOut, rest.WarningWriterOptions{Deduplicate: true}), nil
	}
	return config, err
}

// connect calls the constructor of a client with the session's configuration.
func connect[Client any](s *session, newClient func(*rest.Config) (Client, error)) (none Client, _ error) {
	config, err := s.restConfig()
	if err != nil {
		return none, err
	}
	return newClient(config)
}

// open returns the client that most commands need, and the namespace in which they work.
func (s *session) open() (cluster *client.Client, namespace string, err error) {
	if namespace, err = s.namespace(); err == nil {
		cluster, err = connect(s, client.New)
	}
	return cluster, namespace, err
}

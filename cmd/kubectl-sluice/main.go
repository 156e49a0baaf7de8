// Command kubectl-sluice is the kubectl plugin for Sluice's queues.
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The same authentication plugins as in kubectl.

	"github.com/sluice/sluice/internal/plugin/cli"
)

// gcPercent is higher than Go's default, at which collecting garbage is over a quarter of the CPU time of a large simulation.
const gcPercent = 200

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// Discovery would log each failed attempt, ahead of the error that the command prints.
	utilruntime.ErrorHandlers = nil
	args := os.Args[1:]
	// kubectl completes a plugin's arguments by running a program of this name, which may be a link to us.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	os.Exit(cli.Run(context.Background(), args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}

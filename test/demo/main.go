// Demo shows Sluice at work on a local control plane. It is what "make demo", "make up"
// and "make demo-multicluster" run. It fails if what it sets out to show does not happen.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/sluice/sluice/test/cluster"
)

func main() {
	up := flag.Bool("up", false, "keep an empty cluster running instead of playing the scenes")
	multicluster := flag.Bool("multicluster", false, "play the scene of a manager and two workers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	if *multicluster {
		err = runMulticluster(ctx)
	} else {
		err = run(ctx, *up)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, up bool) (err error) {
	fmt.Println("Starting a Kubernetes control plane on 127.0.0.1 and installing manifests/ (about 15 s).")
	fmt.Println("Only the nodes are simulated: pods are scheduled and said to run, but no container starts.")
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	defer func() { err = shutDown(ctx, c, err) }()

	if up {
		return stayUp(ctx, c, os.Stdout)
	}
	fmt.Println("Building the operator (a few minutes the first time) and running it under its own service account.")
	operator, err := c.StartOperator(ctx, cluster.OperatorOptions{})
	if err != nil {
		return err
	}
	for _, s := range []scene{queueing(), asking(), sharing()} {
		if err := s.perform(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
	}
	fmt.Println("\nDone. For a cluster like this to try things on, run: make up")
	return operator.Stop()
}

// shutDown stops a cluster. After a failure it keeps the logs, and adds where they are to err.
func shutDown(ctx context.Context, c *cluster.Cluster, err error) error {
	if err == nil || ctx.Err() != nil {
		c.Stop()
		return err
	}
	c.StopKeepingLogs()
	return fmt.Errorf("%w\nThe logs are in %s", err, c.Dir)
}

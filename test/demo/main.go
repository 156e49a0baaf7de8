// Demo shows Sluice at work on a local control plane. It is what "make demo" and
// "make up" run. It fails if what it sets out to show does not happen.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sluice/sluice/test/cluster"
)

func main() {
	up := flag.Bool("up", false, "keep an empty cluster running instead of playing the scenes")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *up)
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
	defer func() {
		if err == nil || ctx.Err() != nil {
			c.Stop()
			return
		}
		c.StopKeepingLogs()
		err = fmt.Errorf("%w\nThe logs are in %s", err, c.Dir)
	}()

	fmt.Println("Building the operator (a few minutes the first time) and running it under its own service account.")
	operator, err := c.StartOperator(ctx, cluster.OperatorOptions{})
	if err != nil {
		return err
	}
	if up {
		return stayUp(ctx, c, operator)
	}
	for _, s := range []scene{queueing(), sharing()} {
		if err := s.perform(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
	}
	fmt.Println("\nDone. For a cluster like this to try things on, run: make up")
	return operator.Stop()
}

func stayUp(ctx context.Context, c *cluster.Cluster, operator *cluster.Operator) error {
	fmt.Printf(`
Sluice is running. In another terminal:

  export KUBECONFIG=%q
  export PATH=%q:"$PATH"
  kubectl apply -f manifests/examples
  kubectl get jobs,workloads

A pod whose command is "sleep N" succeeds after N seconds; others run until deleted.
The operator's log is %s
Press Ctrl-C to stop and remove the cluster.
`, c.Kubeconfig, filepath.Dir(c.KubectlPath), operator.LogPath())
	for operator.Alive() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
	return fmt.Errorf("the operator %w", operator.Alive())
}

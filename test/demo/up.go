package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
)

const welcome = `
Sluice is running. In another terminal, in this folder:

  export KUBECONFIG=%q
  export PATH=%q:"$PATH"
  kubectl apply -f manifests/examples/queues.yaml -f manifests/examples/jobs.yaml
  kubectl sluice jobs

For a longer tour, follow docs/guides/administrator.md.
A pod whose command is "sleep N" succeeds after N seconds; others run until deleted.
The operator's log is %s
Press Ctrl-C to stop and remove the cluster.
`

// stayUp runs the operator until ctx ends.
func stayUp(ctx context.Context, c *cluster.Cluster, out io.Writer) error {
	fmt.Fprintln(out, "Building the operator and the kubectl plugin (a few minutes the first time).")
	bin := filepath.Join(c.Dir, "bin")
	defer func() { _ = os.RemoveAll(bin) }()
	if err := buildPrograms(ctx, c, bin); err != nil {
		return err
	}
	// The optional pending-workloads API needs it.
	if err := c.AddEndpoint(ctx, cluster.Namespace); err != nil {
		return err
	}
	return followDeployment(ctx, c, bin, out)
}

// followDeployment replaces the operator's process whenever Kubernetes would replace its pods,
// so that a configuration or an uninstall can be tried with the commands of a real cluster.
func followDeployment(ctx context.Context, c *cluster.Cluster, bin string, out io.Writer) error {
	running, err := podTemplate(ctx, c)
	if err != nil {
		return err
	}
	opts := cluster.OperatorOptions{Program: filepath.Join(bin, "sluice")}
	operator, err := c.StartOperator(ctx, opts)
	if err != nil {
		return err
	}
	// The guides switch its context, so it is not the file that the control plane reads.
	kubeconfig := filepath.Join(c.Dir, "user.kubeconfig")
	if err := c.WriteGuideKubeconfig(kubeconfig); err != nil {
		return err
	}
	fmt.Fprintf(out, welcome, kubeconfig, bin, operator.LogPath())
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if operator != nil && operator.Alive() != nil {
			return fmt.Errorf("the operator %w", operator.Alive())
		}
		wanted, err := podTemplate(ctx, c)
		if err != nil || equality.Semantic.DeepEqual(wanted, running) {
			continue
		}
		running = wanted
		var next *cluster.Operator
		news := "The operator has stopped, until its Deployment has pods again."
		if wanted != nil {
			if next, err = c.StartOperator(ctx, opts); err != nil {
				fmt.Fprintf(out, "\nThe new operator did not start, and so replaces nothing: %v\n", err)
				continue
			}
			news = "The operator has restarted. Its log is " + next.LogPath()
		}
		if operator != nil {
			_ = operator.Stop() // It ends either way, but after an uninstall not cleanly.
		}
		operator = next
		fmt.Fprintf(out, "\n%s\n", news)
	}
}

// buildPrograms fills a folder with the programs that the docs use.
func buildPrograms(ctx context.Context, c *cluster.Cluster, bin string) error {
	build := exec.CommandContext(ctx, "go", "build", "-C", c.Root, "-buildvcs=false", "-o", bin+"/", "./cmd/...")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("building the programs: %w", err)
	}
	return os.Symlink(c.KubectlPath, filepath.Join(bin, "kubectl"))
}

// podTemplate returns nil if the operator is to have no pods.
func podTemplate(ctx context.Context, c *cluster.Cluster) (*corev1.PodTemplateSpec, error) {
	deployment, err := c.Client.AppsV1().Deployments(cluster.Namespace).Get(ctx, "sluice", metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil || *deployment.Spec.Replicas == 0:
		return nil, err
	}
	return &deployment.Spec.Template, nil
}

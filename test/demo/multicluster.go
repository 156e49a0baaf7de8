package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/test/cluster"
)

// runMulticluster plays the scene that needs a manager and two workers.
func runMulticluster(ctx context.Context) (err error) {
	fmt.Println("Starting three Kubernetes control planes on 127.0.0.1, each with Sluice (about a minute).")
	fmt.Println("Only the nodes are simulated: pods are scheduled and said to run, but no container starts.")
	clusters, err := cluster.StartWithWorkers(ctx, cluster.Options{}, 2)
	if err != nil {
		return err
	}
	defer func() {
		for _, c := range clusters {
			err = shutDown(ctx, c, err)
		}
	}()
	for _, c := range clusters {
		if _, err := c.StartOperator(ctx, cluster.OperatorOptions{}); err != nil {
			return err
		}
	}
	return spilling(clusters[1], clusters[2]).perform(ctx, clusters[0])
}

func spilling(east, west *cluster.Cluster) scene {
	const examples = "manifests/examples/multicluster/"
	return scene{title: "A Job spills over to a second cluster", namespace: "spilling", play: func(ctx context.Context, s *stage) error {
		fmt.Println("The workers east and west have 2 CPUs each. The manager has a kubeconfig for each, and runs no job itself.")
		workers := []struct {
			name string
			*cluster.Cluster
		}{{"east", east}, {"west", west}}
		for _, w := range workers {
			if err := s.enlist(ctx, w.name, w.Cluster); err != nil {
				return err
			}
		}
		for _, args := range [][]string{
			{"apply", "-f", examples + "manager.yaml"},
			{"wait", "--for=condition=Active", "--timeout=2m", "multikueuecluster/east", "multikueuecluster/west", "localqueue/user-queue"},
			{"apply", "-f", examples + "jobs.yaml"},
		} {
			if err := s.kubectl(ctx, args...); err != nil {
				return err
			}
		}
		if err := s.followUntil(ctx, running, "first", "second"); err != nil {
			return err
		}
		if s.last("first").detail == s.last("second").detail {
			return errors.New("the Jobs do not run on two workers")
		}
		for _, w := range workers {
			out, err := w.Kubectl(ctx, "--namespace", s.namespace, "get", "jobs")
			if err != nil {
				return err
			}
			fmt.Printf("\n$ kubectl --context %s get jobs\n%s\n", w.name, out)
		}
		if err := s.followUntil(ctx, finished, "first", "second"); err != nil {
			return err
		}
		return s.kubectl(ctx, "get", "jobs,workloads")
	}}
}

// enlist gives a worker the namespace and its queues, and the manager a Secret with the worker's kubeconfig.
func (s *stage) enlist(ctx context.Context, name string, worker *cluster.Cluster) error {
	link, err := worker.NewProxy("")
	if err != nil {
		return err
	}
	kubeconfig, err := link.Kubeconfig(ctx, cluster.Namespace, cluster.ManagerAccount)
	if err != nil {
		return err
	}
	file := filepath.Join(s.cluster.Dir, name+".kubeconfig")
	errs := [4]error{os.WriteFile(file, kubeconfig, 0o600)}
	_, errs[1] = worker.Kubectl(ctx, "create", "namespace", s.namespace)
	_, errs[2] = worker.Kubectl(ctx, "--namespace", s.namespace, "apply", "-f", "manifests/examples/queues.yaml")
	_, errs[3] = s.cluster.Kubectl(ctx, "--namespace", cluster.Namespace, "create", "secret", "generic", name, "--from-file=kubeconfig="+file)
	return errors.Join(errs[:]...)
}

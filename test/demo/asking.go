package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sluice/sluice/internal/plugin/cli"
)

func asking() scene {
	const examples = "manifests/examples/planning/"
	return scene{title: "Why a job waits, and until when", namespace: "asking", play: func(ctx context.Context, s *stage) error {
		fmt.Println("The queue has 4 CPUs. Job pretrain takes 3, for two hours at most. Job finetune wants 2, and huge 6.")
		if err := s.kubectl(ctx, "apply", "-f", examples+"backfill.yaml", "-f", examples+"running.yaml"); err != nil {
			return err
		}
		if err := s.followUntil(ctx, running, "pretrain"); err != nil {
			return err
		}
		if err := s.kubectl(ctx, "apply", "-f", examples+"waiting.yaml"); err != nil {
			return err
		}
		if err := s.followUntil(ctx, waiting, "finetune", "huge"); err != nil {
			return err
		}
		for _, step := range [][2]string{{"why job/finetune", "Start:   in "}, {"why job/huge", "Start:   never"}, {"jobs", "job/pretrain"}, {"queues", "clusterqueue/planned"}} {
			if err := s.plugin(ctx, step[0], step[1]); err != nil {
				return err
			}
		}
		return s.kubectl(ctx, "delete", "jobs", "--all")
	}}
}

// plugin shows a command of kubectl sluice and its output, which must contain want.
func (s *stage) plugin(ctx context.Context, command, want string) error {
	fmt.Println("\n$ kubectl sluice", command)
	var out strings.Builder
	args := append(strings.Fields(command), "--namespace", s.namespace, "--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", filepath.Join(s.cluster.Dir, "cache"))
	code := cli.Run(ctx, args, genericiooptions.IOStreams{Out: &out, ErrOut: os.Stderr})
	fmt.Print(out.String())
	if code != 0 || !strings.Contains(out.String(), want) {
		return fmt.Errorf("kubectl sluice %s did not say %q", command, want)
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

func queueing() scene {
	return scene{title: "Jobs take turns", namespace: "queueing", play: func(ctx context.Context, s *stage) error {
		fmt.Println("The queue has 2 CPUs. Job train wants both; evaluate and report want one each.")
		if err := s.kubectl(ctx, "apply", "-f", "manifests/examples/queues.yaml"); err != nil {
			return err
		}
		if err := s.kubectl(ctx, "apply", "-f", "manifests/examples/jobs.yaml"); err != nil {
			return err
		}
		jobs := []string{"train", "evaluate", "report"}
		if err := s.followUntil(ctx, finished, jobs...); err != nil {
			return err
		}
		if !slices.ContainsFunc(jobs, func(job string) bool { return s.went(job, waiting, running, finished) }) {
			return errors.New("no Job waited for its turn")
		}
		return s.kubectl(ctx, "get", "jobs,workloads")
	}}
}

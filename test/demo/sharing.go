package main

import (
	"context"
	"fmt"
)

func sharing() scene {
	const examples = "manifests/examples/sharing/"
	return scene{title: "Idle quota is lent, and taken back", namespace: "sharing", play: func(ctx context.Context, s *stage) error {
		fmt.Println("Research and production own 2 CPUs each. Job sweep, from research, wants 4, so it borrows.")
		if err := s.kubectl(ctx, "apply", "-f", examples+"cohort.yaml", "-f", examples+"borrower.yaml"); err != nil {
			return err
		}
		if err := s.followUntil(ctx, running, "sweep"); err != nil {
			return err
		}
		fmt.Println("\nNow production needs its CPUs. Job sweep is preempted, and runs again once they are idle.")
		if err := s.kubectl(ctx, "apply", "-f", examples+"owner.yaml"); err != nil {
			return err
		}
		if err := s.followUntil(ctx, waiting, "sweep"); err != nil {
			return err
		}
		if err := s.kubectl(ctx, "get", "events", "--field-selector=reason=Preempted", "-o=custom-columns=EVENT:.message"); err != nil {
			return err
		}
		if err := s.followUntil(ctx, finished, "release"); err != nil {
			return err
		}
		return s.followUntil(ctx, running, "sweep")
	}}
}

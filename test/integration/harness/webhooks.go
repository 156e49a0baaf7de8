package harness

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AwaitAddedWebhooks waits for the entries that fail open, which the operator adds once it leads.
func (e *Env) AwaitAddedWebhooks() {
	e.T.Helper()
	e.Eventually("the webhook for copies that are not queued", func() error {
		probe := NewJob("probe", "", PodAnnotation(workloadAnnotation, "gone"))
		stored, err := e.Jobs.Create(e.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && stored.Spec.Template.Annotations[workloadAnnotation] != "" {
			err = errors.New("a Job keeps the name of another's Workload")
		}
		return err
	})
}

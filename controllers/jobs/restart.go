package jobs

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/write"
)

// followFinished handles a finished Workload whose job shows no outcome. A job that has been restarted is
// stopped and queued afresh. Any other is left as it is.
func (c *Controller) followFinished(ctx context.Context, job subject, wl *kueue.Workload) error {
	switch restarted, err := c.restarted(ctx, job, wl); {
	case err != nil:
		return err
	case restarted && !job.Stopped():
		return c.stop(ctx, job, "It was restarted after its Workload had finished")
	case restarted && job.Prebuilt() == "":
		return c.discard(ctx, job, wl, true)
	default:
		return c.writes.DropFinalizer(ctx, wl)
	}
}

// restarted reports whether we have seen job end, although it has no outcome now.
func (c *Controller) restarted(ctx context.Context, job subject, wl *kueue.Workload) (bool, error) {
	// It ended on a worker, whose last status may never have got here.
	if wl.Status.ClusterName != "" {
		return false, nil
	}
	// The read that fails may be that of the outcome.
	if reason := workload.Condition(wl, workload.Finished).Reason; job.Unreadable != nil || reason != workload.ReasonSucceeded && reason != workload.ReasonFailed {
		return false, nil
	}
	// The cache keeps no managed fields.
	live, err := c.writes.Live(ctx, wl.Namespace, wl.Name)
	if err != nil || live == nil || live.UID != wl.UID || !slices.ContainsFunc(live.ManagedFields, isOurFinish) {
		return false, err
	}
	_, err = c.confirmJob(ctx, job)
	return err == nil, err
}

func isOurFinish(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == write.FieldManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"k:{\"type\":\"Finished\"}"`)
}

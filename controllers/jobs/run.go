package jobs

import (
	"context"
	"fmt"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/steward"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/write"
)

func (c *Controller) patch(ctx context.Context, job subject, part write.Part, ops []write.Op, effects ...write.Effect) error {
	// The reply is only read for its version.
	client := c.opts.Metadata.Resource(job.Kind.GVR).Namespace(job.Namespace)
	if err := write.Patch(ctx, c.writes.Writer, client, job, part, ops, effects...); err != nil {
		return fmt.Errorf("patching %s %s/%s: %w", job.Kind.GVK.Kind, job.Namespace, job.Name, err)
	}
	return nil
}

// start lets a stopped job run under the admission of wl.
func (c *Controller) start(ctx context.Context, job subject, wl *kueue.Workload) error {
	if wl.Status.ClusterName == "" && job.Delegated() {
		return c.fail(ctx, job, wl, workload.ReasonFailedToStart, "The job cannot start: "+job.Kind.ManagedByField()+
			" names MultiKueue, but the queue has no such admission check. Give it a queue that has one, then delete Workload "+wl.Name)
	}
	flavors, err := c.writes.Flavors(job.ref(), wl)
	if err != nil {
		return err
	}
	ops, final, err := startOps(job.Job, wl, flavors)
	if err != nil {
		message := "The job cannot start: " + err.Error()
		return c.fail(ctx, job, wl, workload.ReasonFailedToStart, message)
	}
	var effects []write.Effect
	if final {
		effects = append(effects, c.mended(job), write.Normal(job.ref(), "Started", "Admitted by ClusterQueue "+wl.Status.Admission.ClusterQueue))
	}
	err = c.patch(ctx, job, write.Spec, ops, effects...)
	c.writes.WarnIfRefused(job.ref(), "FailedStart", err)
	return err
}

func startOps(job *jobkind.Job, wl *kueue.Workload, flavors map[string]*kueue.ResourceFlavor) (ops []write.Op, final bool, err error) {
	injections := make([]jobkind.Injection, len(wl.Spec.PodSets))
	for i, podSet := range wl.Spec.PodSets {
		if injections[i], err = steward.InjectionFor(podSet, wl, flavors); err != nil {
			return nil, false, err
		}
	}
	return job.Start(injections)
}

// stop makes the next write towards a stopped job. The cause goes into the event of the first.
func (c *Controller) stop(ctx context.Context, job subject, cause string) error {
	part, ops := job.NextStop()
	if job.Suspended {
		return c.patch(ctx, job, part, ops)
	}
	return c.patch(ctx, job, part, ops, write.Normal(job.ref(), "Stopped", cause))
}

// stopUnadmitted stops a job whose Workload of that name is cached as wl, which is nil or not admitted.
func (c *Controller) stopUnadmitted(ctx context.Context, job subject, name string, wl *kueue.Workload) error {
	if !job.Suspended {
		// The cache of jobs may be ahead of that of Workloads.
		if err := c.writes.Confirm(ctx, job.Namespace, name, wl); err != nil {
			return err
		}
	}
	return c.stop(ctx, job, "It has no admitted Workload")
}

package jobs

import (
	"context"
	"fmt"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

func (c *Controller) patch(ctx context.Context, job subject, part write.Part, ops []write.Op, effects ...write.Effect) error {
	// The reply is only read for its version.
	client := c.opts.Metadata.Resource(job.Kind.GVR).Namespace(job.Namespace)
	if _, err := write.Patch(ctx, c.writes.Writer, client, job, part, ops, effects...); err != nil {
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
	var ops []write.Op
	var final bool
	injections, err := injectionsOf(wl, flavors)
	if err == nil {
		ops, final, err = job.Start(injections)
	}
	if err != nil {
		message := "The job cannot start: " + err.Error()
		return c.fail(ctx, job, wl, workload.ReasonFailedToStart, message)
	}
	var effects []write.Effect
	if final {
		if clean, err := c.stripChildren(ctx, job, wl, injections); !clean {
			c.writes.WarnIfRefused(job.ref(), "FailedStart", err)
			return err
		}
		effects = append(effects, c.mended(job), write.Normal(job.ref(), "Started", "Admitted by ClusterQueue "+wl.Status.Admission.ClusterQueue))
	}
	err = c.patch(ctx, job, write.Spec, ops, effects...)
	c.writes.WarnIfRefused(job.ref(), "FailedStart", err)
	return err
}

func injectionsOf(wl *kueue.Workload, flavors map[string]*kueue.ResourceFlavor) (injections []jobkind.Injection, err error) {
	injections = make([]jobkind.Injection, len(wl.Spec.PodSets))
	for i, podSet := range wl.Spec.PodSets {
		if injections[i], err = workloadsync.InjectionFor(podSet, wl, flavors); err != nil {
			return nil, err
		}
	}
	return injections, nil
}

// stripChildren makes the next write to each child Job that has something of an earlier start which the coming one
// would not add again. It reports whether there is no such child.
func (c *Controller) stripChildren(ctx context.Context, job subject, wl *kueue.Workload, injections []jobkind.Injection) (clean bool, err error) {
	children, err := c.kinds.KeptChildren(ctx, job.Job)
	if err != nil || len(children) == 0 {
		return err == nil, err
	}
	flavors, err := c.writes.FlavorInjections()
	if err != nil {
		return false, err
	}
	next := make(map[string]jobkind.Injection, len(injections))
	for i, podSet := range wl.Spec.PodSets {
		next[podSet.Name] = injections[i]
	}
	type step struct {
		child *jobkind.Job
		part  write.Part
		ops   []write.Op
	}
	var steps []step
	var running bool
	for _, child := range children {
		part, ops, stale := child.NextStrip(next, flavors)
		if len(ops) > 0 {
			steps = append(steps, step{child, part, ops})
		} else if stale {
			running = true
		}
	}
	err = write.Each(ctx, steps, func(s step) error { return c.patch(ctx, subject{Job: s.child}, s.part, s.ops) })
	// No event of a child asks for a sync of its parent.
	if err == nil && len(steps) > 0 {
		c.loop.Add(keyOf(job.Job))
	} else if running {
		c.loop.AddAfter(keyOf(job.Job), workloadsync.Recheck)
	}
	return len(steps) == 0 && !running, err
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

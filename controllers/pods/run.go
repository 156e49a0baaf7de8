package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const noPlace = "NoMatchingWorkload"

// each makes one write for each pod, and names those that fail.
func each(ctx context.Context, pods []*gatedpods.Pod, do func(*gatedpods.Pod) error) error {
	return write.Each(ctx, pods, func(pod *gatedpods.Pod) error {
		if err := do(pod); err != nil {
			return fmt.Errorf("writing pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		return nil
	})
}

func (c *Controller) patch(ctx context.Context, pod *gatedpods.Pod, part write.Part, ops []write.Op, effects ...write.Effect) error {
	_, err := write.Patch(ctx, c.writes.Writer, c.podClient(pod.Namespace), pod, part, ops, effects...)
	return err
}

func (c *Controller) delete(ctx context.Context, pod *gatedpods.Pod, reason, message string) error {
	return write.Delete(ctx, c.writes.Writer, pod, func(ctx context.Context, opts metav1.DeleteOptions) error {
		return c.podClient(pod.Namespace).Delete(ctx, pod.Name, opts)
	}, write.Normal(pod.Ref(), reason, message))
}

// start lifts the gates of the oldest waiting pods, as far as the admission has room beside those that
// have not stopped.
func (c *Controller) start(ctx context.Context, r *roster) error {
	if r.sum(func(role role) int { return len(role.waiting) }) == 0 {
		return nil
	}
	flavors, err := c.writes.Flavors(r.ask.Ref, r.wl)
	if err != nil {
		return err
	}
	var starting []*gatedpods.Pod
	ops := map[*gatedpods.Pod][]write.Op{}
	for _, role := range r.roles {
		add, fault := workloadsync.InjectionFor(role.PodSet, r.wl, flavors)
		room := r.paidFor(role) - role.active
		if r.scalable() {
			// The quota beyond its replicas is about to be given back.
			room = min(room, int(r.replicas())-role.active)
		}
		approved := c.approved(r, role.waiting)
		for _, pod := range approved[:min(max(room, 0), len(approved))] {
			err := fault
			if err == nil {
				ops[pod], err = pod.Start(add)
			}
			switch {
			case err == nil:
				starting = append(starting, pod)
			case len(r.active) == 0:
				return c.fail(ctx, r, workload.ReasonFailedToStart, "Pod "+pod.Name+" cannot start: "+err.Error())
			default:
				c.writes.Writer.Warn(pod.Ref(), workload.ReasonFailedToStart, "The pod cannot start: "+err.Error())
			}
		}
	}
	return each(ctx, starting, func(pod *gatedpods.Pod) error {
		err := c.patch(ctx, pod, write.Spec, ops[pod], write.Normal(pod.Ref(), "Started", "Admitted by ClusterQueue "+r.wl.Status.Admission.ClusterQueue),
			write.Then(func() { c.opts.Ungated(gatedpods.Gate, r.wl) }))
		c.writes.WarnIfRefused(pod.Ref(), "FailedStart", err)
		return err
	})
}

// approved leaves out the members of a fast-admission group that have an admission gate, and tells them so.
// They may have come after the Workload, to which no gate can be added.
func (c *Controller) approved(r *roster, waiting []*gatedpods.Pod) []*gatedpods.Pod {
	if !r.group || !r.any(gatedpods.FastAnnotation, "true") {
		return waiting
	}
	open := func(pod *gatedpods.Pod) bool { return len(workload.Gates(pod.Annotations)) == 0 }
	c.warnWaiting(slices.DeleteFunc(slices.Clone(waiting), open), workload.ReasonAdmissionGated, "The pod stays gated until its annotation "+workload.GatesAnnotation+" is empty")
	return gatedpods.Filter(waiting, open)
}

// turnAway deals with the waiting pods for which the Workload has no place.
func (c *Controller) turnAway(ctx context.Context, r *roster) error {
	c.warnWaiting(r.strangers, noPlace, "The pod stays gated, because Workload "+r.wl.Name+" has no pod set that covers it")
	c.warnUnpaid(r)
	if r.parent == gatedpods.StatefulSet && int(r.ask.Spec.PodSets[0].Count) > r.size() && workload.HasQuota(r.wl) {
		c.writes.Writer.Warn(r.ask.Ref, noPlace, fmt.Sprintf("Only the %d replicas that were admitted can run: for more, scale to 0 first", r.size()))
	}
	remove := func(pods []*gatedpods.Pod, why string) error {
		return each(ctx, pods, func(pod *gatedpods.Pod) error {
			return c.delete(ctx, pod, "ExcessPodDeleted", "Deleted, because group "+r.Name+" "+why)
		})
	}
	return errors.Join(remove(r.repeats, "had a pod of this name that succeeded"), remove(r.excess(), "has all the pods of this kind that it asked for"))
}

// stop makes the next write towards the end of each pod: say why in its status, then delete it.
func (c *Controller) stop(ctx context.Context, pods []*gatedpods.Pod, reason, message string) error {
	return each(ctx, gatedpods.Filter(pods, (*gatedpods.Pod).Present), func(pod *gatedpods.Pod) error {
		if !pod.HasTerminationTarget {
			return c.patch(ctx, pod, write.Status, []write.Op{pod.SetTerminationTarget(reason, message, time.Now())})
		}
		return c.delete(ctx, pod, "Stopped", message)
	})
}

// stopUnadmitted stops the pods of a Workload that does not let them run.
func (c *Controller) stopUnadmitted(ctx context.Context, pods []*gatedpods.Pod, wl *kueue.Workload) error {
	switch {
	case workload.Is(wl, workload.Evicted):
		return c.stop(ctx, pods, "WorkloadEvictedDueTo"+workload.Condition(wl, workload.Evicted).Reason, workloadsync.WhyLeaving(wl))
	case workload.Leaving(wl) && workload.HasQuota(wl):
		// A deactivation is recorded as an eviction first, so that it is counted.
		return nil
	}
	if err := c.writes.Confirm(ctx, wl.Namespace, wl.Name, wl); err != nil {
		return err
	}
	return c.stop(ctx, pods, "NotAdmitted", "Its Workload is not admitted")
}

// tidy does what single pods need whatever their set: it stops those whose Workload is gone or another's, lets
// those go that Kueue gave a finalizer, and arranges to look again when a deleted one is written off.
func (c *Controller) tidy(ctx context.Context, k key, pods []*gatedpods.Pod, workloads []*kueue.Workload) error {
	strays := map[string][]*gatedpods.Pod{}
	var held []*gatedpods.Pod
	for _, pod := range pods {
		switch name := pod.Workload(); {
		case pod.Present():
			if name != "" && !slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return wl.Name == name }) {
				strays[name] = append(strays[name], pod)
			}
		case slices.Contains(pod.Finalizers, gatedpods.KueueFinalizer):
			held = append(held, pod)
		case pod.Active(time.Now()):
			c.loop.AddAfter(k, time.Until(pod.WrittenOff()))
		}
	}
	failures := []error{each(ctx, held, func(pod *gatedpods.Pod) error {
		return c.patch(ctx, pod, write.Spec, []write.Op{{Op: "remove", Path: fmt.Sprintf("/metadata/finalizers/%d", slices.Index(pod.Finalizers, gatedpods.KueueFinalizer))}})
	})}
	for name, pods := range strays {
		live, err := c.writes.Live(ctx, k.Namespace, name)
		if err == nil && live == nil {
			err = c.stop(ctx, pods, noPlace, "Its Workload "+name+" no longer exists")
		} else if err == nil {
			if owner, ours := keyOfWorkload(live); !ours || owner != k {
				err = c.stop(ctx, pods, noPlace, "Workload "+name+" no longer belongs to it")
			}
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

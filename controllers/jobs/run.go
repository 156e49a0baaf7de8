package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/write"
)

// The labels that a start puts on pod templates.
const (
	podSetLabel       = "kueue.x-k8s.io/podset"
	localQueueLabel   = "kueue.x-k8s.io/local-queue-name"
	clusterQueueLabel = "kueue.x-k8s.io/cluster-queue-name"
)

func (c *Controller) patch(ctx context.Context, job subject, part write.Part, ops []write.Op, effects ...write.Effect) error {
	if err := write.Patch(ctx, c.writes.Writer, job.store.Client.Namespace(job.Namespace), job, part, ops, effects...); err != nil {
		return fmt.Errorf("patching %s %s/%s: %w", job.Kind.GVK.Kind, job.Namespace, job.Name, err)
	}
	return nil
}

// start lets a stopped job run under the admission of wl.
func (c *Controller) start(ctx context.Context, job subject, wl *kueue.Workload) error {
	flavors := map[string]*kueue.ResourceFlavor{}
	for _, assignment := range wl.Status.Admission.PodSetAssignments {
		for _, name := range assignment.Flavors {
			var err error
			if flavors[name], err = c.flavors.Get(name); err != nil {
				c.writes.Writer.Warn(job.ref(), "FailedStart", fmt.Sprintf("The job was admitted to ResourceFlavor %q, which does not exist", name))
				return err
			}
		}
	}
	ops, err := startOps(job.Job, wl, flavors)
	if err != nil {
		message := "The job cannot start: " + err.Error()
		return c.fail(ctx, job, wl, workload.ReasonFailedToStart, message)
	}
	err = c.patch(ctx, job, write.Spec, ops, write.Normal(job.ref(), "Started", "Admitted by ClusterQueue "+wl.Status.Admission.ClusterQueue))
	c.warnIfRefused(job, "FailedStart", err)
	return err
}

// warnIfRefused tells the job's author of a refusal that trying again will not lift by itself.
func (c *Controller) warnIfRefused(job subject, reason string, err error) {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		c.writes.Writer.Warn(job.ref(), reason, "The API server refused a write, which is being tried again: "+err.Error())
	} else if err == nil {
		c.writes.Writer.Mended(job.UID)
	}
}

func startOps(job *jobkind.Job, wl *kueue.Workload, flavors map[string]*kueue.ResourceFlavor) ([]write.Op, error) {
	injections := make([]jobkind.Injection, len(wl.Spec.PodSets))
	for i, podSet := range wl.Spec.PodSets {
		var err error
		if injections[i], err = injectionFor(podSet, wl, flavors); err != nil {
			return nil, err
		}
	}
	return job.Start(injections)
}

// assignmentOf returns what a pod set of a Workload that holds quota was given, or nil.
func assignmentOf(wl *kueue.Workload, podSet string) *kueue.PodSetAssignment {
	for i, assignment := range wl.Status.Admission.PodSetAssignments {
		if assignment.Name == podSet {
			return &wl.Status.Admission.PodSetAssignments[i]
		}
	}
	return nil
}

// admittedCount returns for how many pods of a pod set quota was reserved.
func admittedCount(wl *kueue.Workload, podSet kueue.PodSet) int32 {
	if assignment := assignmentOf(wl, podSet.Name); assignment != nil && assignment.Count != nil {
		return *assignment.Count
	}
	return podSet.Count
}

func injectionFor(podSet kueue.PodSet, wl *kueue.Workload, flavors map[string]*kueue.ResourceFlavor) (jobkind.Injection, error) {
	add := jobkind.Injection{
		Labels:       map[string]string{podSetLabel: podSet.Name, localQueueLabel: wl.Spec.QueueName},
		Annotations:  map[string]string{jobkind.WorkloadAnnotation: wl.Name},
		NodeSelector: map[string]string{},
	}
	assignment := assignmentOf(wl, podSet.Name)
	if assignment == nil {
		return add, fmt.Errorf("the admission has nothing for pod set %s", podSet.Name)
	}
	if queue := wl.Status.Admission.ClusterQueue; len(validation.IsDNS1123Label(queue)) == 0 {
		add.Labels[clusterQueueLabel] = queue
	}
	// Pods that are done make the admitted count smaller too, but those need no smaller job.
	if count := admittedCount(wl, podSet); podSet.MinCount != nil && count < podSet.Count-workload.Reclaimable(wl, podSet.Name) {
		add.Count = count
	}
	for _, name := range slices.Sorted(maps.Values(assignment.Flavors)) {
		flavor := flavors[name].Spec
		if err := merge(&add, kueue.PodSetUpdate{NodeSelector: flavor.NodeLabels, Tolerations: flavor.Tolerations}); err != nil {
			return add, fmt.Errorf("ResourceFlavor %s %w", name, err)
		}
	}
	for _, check := range wl.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if update.Name != podSet.Name {
				continue
			}
			if err := merge(&add, update); err != nil {
				return add, fmt.Errorf("admission check %s %w", check.Name, err)
			}
		}
	}
	return add, nil
}

func merge(add *jobkind.Injection, update kueue.PodSetUpdate) error {
	add.Tolerations = append(add.Tolerations, update.Tolerations...)
	for _, part := range []struct {
		what       string
		into, from map[string]string
	}{
		{"label", add.Labels, update.Labels},
		{"annotation", add.Annotations, update.Annotations},
		{"node selector", add.NodeSelector, update.NodeSelector},
	} {
		for _, key := range slices.Sorted(maps.Keys(part.from)) {
			if earlier, taken := part.into[key]; taken && earlier != part.from[key] {
				return fmt.Errorf("sets the %s %s to %q, but it is already %q", part.what, key, part.from[key], earlier)
			}
			part.into[key] = part.from[key]
		}
	}
	return nil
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
		if err := c.confirmWorkload(ctx, job.Namespace, name, wl); err != nil {
			return err
		}
	}
	return c.stop(ctx, job, "It has no admitted Workload")
}

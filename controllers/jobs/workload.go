package jobs

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/write"
)

// provide gets a Workload for a job that has none in the cache.
func (c *Controller) provide(ctx context.Context, job subject) error {
	k, name := keyOf(job.Job), job.WorkloadName()
	problem := job.Check()
	if problem != nil {
		c.writes.Writer.Warn(job.ref(), "InvalidJob", "The job cannot be queued: "+problem.Error())
	}
	switch {
	case !job.Stopped():
		return c.stopUnadmitted(ctx, job, name, nil)
	case problem != nil:
		return nil
	case job.Prebuilt() != "":
		return c.adopt(ctx, job)
	}
	if _, created := c.created.Load(k); created {
		live, err := c.liveWorkload(ctx, job.Namespace, name)
		if err != nil || live != nil {
			c.loop.AddAfter(k, recheck)
			return err
		}
	}
	if wl := c.cachedWorkload(job.Namespace, name); wl != nil {
		if !metav1.IsControlledBy(wl, job) {
			c.writes.Writer.Warn(job.ref(), "WorkloadNameConflict", "The job waits for Workload "+name+" to be deleted, which has the name of its own but is not")
		}
		c.loop.AddAfter(k, recheck)
		return nil
	}
	return c.create(ctx, job)
}

func (c *Controller) create(ctx context.Context, job subject) error {
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.WorkloadName(), Labels: map[string]string{}},
		Spec:       job.Request(),
	}
	if !c.setPriority(job, &wl.Spec) {
		return nil
	}
	for _, key := range c.opts.LabelKeysToCopy {
		if value, set := job.Labels[key]; set {
			wl.Labels[key] = value
		}
	}
	for key, value := range job.Annotations {
		if strings.HasPrefix(key, jobkind.ProvisioningPrefix) || key == workload.GatesAnnotation && len(workload.Gates(job.Annotations)) > 0 {
			metav1.SetMetaDataAnnotation(&wl.ObjectMeta, key, value)
		}
	}
	attach(job.Job, wl)
	_, err := c.writes.Create(ctx, wl, write.Detail(write.Normal(job.ref(), "CreatedWorkload", "Created Workload "+wl.Name)), write.Then(func() {
		if c.opts.WorkloadCreated != nil && job.Generation == 1 {
			c.opts.WorkloadCreated(job.Kind.GVK.Kind, time.Since(job.CreationTimestamp.Time))
		}
	}))
	if !write.Refused(err) {
		c.created.Store(keyOf(job.Job), struct{}{})
	}
	c.warnIfRefused(job, "FailedCreate", err)
	return err
}

// attach makes wl belong to job. The reference does not block the job's deletion, so that a job deleted in
// the foreground goes exactly when its pods have, and its Workload can wait for that.
func attach(job *jobkind.Job, wl *kueue.Workload) {
	apiVersion, kind := job.Kind.GVK.ToAPIVersionAndKind()
	wl.OwnerReferences = append(slices.DeleteFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == job.UID }),
		metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: job.Name, UID: job.UID, Controller: new(true)})
	metav1.SetMetaDataLabel(&wl.ObjectMeta, workload.JobUIDLabel, string(job.UID))
	if !slices.Contains(wl.Finalizers, workload.Finalizer) {
		wl.Finalizers = append(wl.Finalizers, workload.Finalizer)
	}
}

// adopt makes the prebuilt Workload that a job names its own.
func (c *Controller) adopt(ctx context.Context, job subject) error {
	wl := c.cachedWorkload(job.Namespace, job.Prebuilt())
	if wl == nil || wl.DeletionTimestamp != nil {
		if err := c.confirmWorkload(ctx, job.Namespace, job.Prebuilt(), wl); err != nil {
			return err
		}
		c.writes.Writer.Warn(job.ref(), "WorkloadNotFound", fmt.Sprintf("The job waits for its prebuilt Workload %q, which does not exist", job.Prebuilt()))
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(wl); owner != nil {
		if owner.UID != job.UID {
			c.writes.Writer.Warn(job.ref(), "WorkloadNameConflict", fmt.Sprintf("The prebuilt Workload %q belongs to %s %s", wl.Name, owner.Kind, owner.Name))
		}
		return nil
	}
	want := wl.DeepCopy()
	attach(job.Job, want)
	_, err := c.writes.Update(ctx, wl, want, write.Then(func() { c.writes.Writer.Mended(job.UID) }))
	return err
}

// fits reports whether admitting wl is the same as admitting job, which asks for request.
func fits(job *jobkind.Job, request kueue.WorkloadSpec, wl *kueue.Workload) bool {
	same := ptr.Equal(request.MaximumExecutionTimeSeconds, wl.Spec.MaximumExecutionTimeSeconds) &&
		slices.EqualFunc(request.PodSets, wl.Spec.PodSets, func(a, b kueue.PodSet) bool {
			return a.Count == b.Count && ptr.Equal(a.MinCount, b.MinCount) && jobkind.SameToAdmission(a.Template.Raw, b.Template.Raw)
		})
	if !same || job.Suspended || !workload.HoldsQuota(wl) {
		return same
	}
	// The request of a job that was started smaller is still its full size, whatever it has grown to since.
	for i, podSet := range wl.Spec.PodSets {
		if podSet.MinCount != nil && min(job.PodSets[i].Count, job.PodSets[i].Remaining) > admittedCount(wl, podSet) {
			return false
		}
	}
	return true
}

// update brings the queue, gates, priority and pod sets of wl in line with its job, in one write, as far
// as its reservation allows. It reports whether there was nothing to do.
func (c *Controller) update(ctx context.Context, job subject, request kueue.WorkloadSpec, wl *kueue.Workload) (upToDate bool, err error) {
	want := *wl
	want.Spec.QueueName = request.QueueName
	if job.Prebuilt() == "" {
		if !workload.HoldsQuota(wl) {
			want.Spec.PodSets, want.Spec.MaximumExecutionTimeSeconds = request.PodSets, request.MaximumExecutionTimeSeconds
		}
		want.Annotations = withGates(wl.Annotations, job.Annotations)
		if needsClass(job.Job, wl) && !c.setPriority(job, &want.Spec) {
			return false, nil
		}
	}
	if reflect.DeepEqual(&want, wl) {
		return true, nil
	}
	stored, err := c.writes.Update(ctx, wl, &want, write.Normal(job.ref(), "UpdatedWorkload", "Updated Workload "+wl.Name+" to match the job"),
		write.Then(func() { c.writes.Writer.Mended(job.UID) }))
	return err == nil && stored.ResourceVersion == wl.ResourceVersion, err
}

// withGates returns a Workload's annotations with the gates of its job. A gate that was lifted on the
// Workload alone stays lifted, since lifting one cannot be undone.
func withGates(annotations, ofJob map[string]string) map[string]string {
	closed := workload.Gates(annotations)
	if len(closed) == 0 {
		return annotations
	}
	annotations = maps.Clone(annotations)
	gates := workload.Gates(ofJob)
	both := slices.DeleteFunc(slices.Clone(gates), func(gate string) bool { return !slices.Contains(closed, gate) })
	switch len(both) {
	case 0:
		delete(annotations, workload.GatesAnnotation)
	case len(gates):
		annotations[workload.GatesAnnotation] = ofJob[workload.GatesAnnotation]
	default:
		annotations[workload.GatesAnnotation] = strings.Join(both, ",")
	}
	return annotations
}

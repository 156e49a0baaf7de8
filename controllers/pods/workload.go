package pods

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// provide gets a Workload for a set that has none in the cache.
func (c *Controller) provide(ctx context.Context, s *set) error {
	switch {
	case s.Ask.Prebuilt && slices.ContainsFunc(s.pods, (*gatedpods.Pod).Waiting):
		return c.adopt(ctx, s)
	case s.Obstacle != nil:
		c.report(s)
		return nil
	case s.Ask.Spec.PodSets == nil || s.Paused:
		return nil
	}
	taken, err := c.writes.Named(ctx, s.Namespace, s.Workload)
	if err != nil {
		return err
	}
	if taken == nil {
		return c.create(ctx, s)
	}
	if k, _ := keyOfWorkload(taken); k != s.key {
		c.writes.Writer.Warn(s.Ask.Ref, "WorkloadNameConflict", "The pods wait for Workload "+s.Workload+" to be deleted, which has the name of their own but is not")
	}
	c.loop.AddAfter(s.key, workloadsync.Recheck)
	return nil
}

func (c *Controller) create(ctx context.Context, s *set) error {
	wl := c.writes.Draft(s.Ask, s.Workload, c.opts.LabelKeysToCopy)
	if wl == nil {
		c.loop.AddAfter(s.key, workloadsync.Recheck)
		return nil
	}
	s.Attach(wl)
	s.noteGated(wl)
	return c.writes.Submit(ctx, s.Ask.Ref, wl, write.Then(func() {
		if c.opts.WorkloadCreated != nil && !s.Since.IsZero() {
			c.opts.WorkloadCreated(s.Ask.Ref.Kind, time.Since(s.Since))
		}
	}))
}

// adopt makes the prebuilt Workload that a set names its own.
func (c *Controller) adopt(ctx context.Context, s *set) error {
	wl := c.writes.Cached(s.Namespace, s.Workload)
	c.loop.AddAfter(s.key, workloadsync.Recheck)
	switch {
	case wl == nil || wl.DeletionTimestamp != nil:
		c.writes.Writer.Warn(s.Ask.Ref, "WorkloadNotFound", fmt.Sprintf("The pod waits for its prebuilt Workload %q, which does not exist", s.Workload))
		return nil
	case metav1.GetControllerOfNoCopy(wl) != nil || workload.OfGroup(wl) || workload.Orphaned(wl):
		if k, ours := keyOfWorkload(wl); !ours || k != s.key || !s.has(wl) {
			c.writes.Writer.Warn(s.Ask.Ref, "WorkloadNameConflict", fmt.Sprintf("The prebuilt Workload %q belongs to another job", wl.Name))
		}
		return nil
	}
	return c.take(ctx, s, wl)
}

func (c *Controller) take(ctx context.Context, s *set, wl *kueue.Workload) error {
	want := wl.DeepCopy()
	s.Attach(want)
	_, err := c.writes.Update(ctx, wl, want)
	return err
}

// recordMembers stores which members of a group have succeeded, and makes the others owners of its Workload,
// which is thus collected with the last of them. Members that we are about to delete stop being owners, so
// that it stays for their replacements. So do those of a group that supersedes it, which would be deleted with it.
func (c *Controller) recordMembers(ctx context.Context, r *roster) error {
	if !r.group {
		return nil
	}
	want := *r.wl
	want.ObjectMeta = *r.wl.ObjectMeta.DeepCopy()
	if len(r.succeeded) > 0 {
		encoded, _ := json.Marshal(r.succeeded) // Strings always encode.
		want.Annotations[succeededAnnotation] = string(encoded)
	}
	if len(r.active) > 0 && workload.Leaving(r.wl) && !r.unretriable() || r.superseded() {
		disown(&want)
	} else {
		r.Attach(&want)
		for _, pod := range r.repeats {
			want.OwnerReferences = slices.DeleteFunc(want.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == pod.UID })
		}
	}
	if equality.Semantic.DeepEqual(want.ObjectMeta, r.wl.ObjectMeta) {
		return nil
	}
	var effects []write.Effect
	if len(want.OwnerReferences) > len(r.wl.OwnerReferences) {
		effects = append(effects, write.Detail(write.Normal(write.WorkloadRef(r.wl), "OwnerReferencesAdded", "New pods have joined the group")))
	}
	_, err := c.writes.Update(ctx, r.wl, &want, effects...)
	return err
}

// release gives back the quota of a set whose pods have stopped. With onHold the Workload is not queued
// again until it has been brought up to date.
func (c *Controller) release(ctx context.Context, r *roster, onHold bool, message string) error {
	// Other pods than the set's own may be charged to its Workload.
	gone, err := c.opts.Pods.Stop(ctx, c.writes.Writer, r.wl, message, func() error { return c.writes.Confirm(ctx, r.wl.Namespace, r.wl.Name, r.wl) })
	if !gone {
		return err
	}
	if err := c.confirmStopped(ctx, r.key, r.wl); err != nil {
		return err
	}
	want, reason := workload.EditStatus(r.wl), workload.ReasonPending
	if onHold {
		reason = workload.ReasonOnHold
	}
	workload.Release(want, reason, message, time.Now())
	r.reportMembers(want)
	return c.writes.WriteStatus(ctx, r.wl, want)
}

// fail finishes the Workload of a set that will never start.
func (c *Controller) fail(ctx context.Context, r *roster, reason, message string) error {
	if err := c.confirmStopped(ctx, r.key, r.wl); err != nil {
		return err
	}
	return c.writes.Finish(ctx, r.wl, reason, message, write.Warning(r.ask.Ref, reason, message))
}

func finishedEvent(wl *kueue.Workload) write.Effect {
	return write.Detail(write.Normal(write.JobRef(wl), "FinishedWorkload", "Workload "+wl.Name+" is finished"))
}

// discard deletes the pods of a Workload that is being deleted, and lets it go once they have stopped. The
// waiting pods of a parent are spared: it asks for a new Workload.
func (c *Controller) discard(ctx context.Context, k key, pods []*gatedpods.Pod, wl *kueue.Workload) error {
	doomed := append(activeUnder(pods, wl), gatedpods.Filter(pods, func(pod *gatedpods.Pod) bool {
		return k.parent == nil && pod.Waiting() && workload.OwnedBy(wl, pod.UID)
	})...)
	if len(doomed) > 0 {
		return c.stop(ctx, doomed, "WorkloadDeleted", "Its Workload was deleted")
	}
	if workload.HasQuota(wl) {
		if err := c.confirmStopped(ctx, k, wl); err != nil {
			return err
		}
		if workloadsync.OthersKeep(wl) {
			want := workload.EditStatus(wl)
			workload.Release(want, workload.ReasonOnHold, "The Workload is being deleted", time.Now())
			return c.writes.WriteStatus(ctx, wl, want)
		}
	}
	return c.writes.DropFinalizer(ctx, wl)
}

// drain ends a Workload that nothing wants any more. Pods that were left behind run on and stay charged,
// and can still be evicted.
func (c *Controller) drain(ctx context.Context, k key, pods []*gatedpods.Pod, wl *kueue.Workload) error {
	active := activeUnder(pods, wl)
	switch {
	case workload.Is(wl, workload.Finished):
		return c.writes.DropFinalizer(ctx, wl)
	case wl.DeletionTimestamp != nil:
		return c.discard(ctx, k, pods, wl)
	case len(active) > 0 && !workload.MayRun(wl):
		return c.stopUnadmitted(ctx, active, wl)
	case len(active) > 0:
		return nil
	case k.parent != nil && len(wl.OwnerReferences) > 0:
		return c.writes.Delete(ctx, wl, write.Detail(write.Normal(write.JobRef(wl), "DeletedWorkload", "Deleted Workload "+wl.Name+", which has no pods any more")))
	}
	if leave, err := c.notForUs(ctx, pods, wl); leave || err != nil {
		return err
	}
	if workload.HasQuota(wl) {
		if err := c.confirmStopped(ctx, k, wl); err != nil {
			return err
		}
	}
	return c.writes.Conclude(ctx, wl, workload.ReasonOwnerNotFound, "The job was deleted")
}

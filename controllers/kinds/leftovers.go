package kinds

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/workload"
)

// noPodsLongEnough is for how long a Workload must have had no pods before its quota is given back. One look is not
// enough, since a job that has just started, or is between two pods, has none either.
const noPodsLongEnough = 5 * time.Second

// leftover is all that the decision about a Workload rests on.
type leftover struct {
	wl      *kueue.Workload
	kind    registry.KindState
	hasPods bool
	// noPodsSince is that of the last step, or zero.
	noPodsSince time.Time
}

// action is a write that a leftover Workload needs.
type action int

const (
	noWrite action = iota
	stopPods
	takeOutOfQueue
	deleteWorkload
	removeFinalizer
)

// step is what to do next about a leftover Workload.
type step struct {
	action action
	// noPodsSince says since when a Workload that has quota has had no pods. It is zero for any other.
	noPodsSince time.Time
	// wait is the time until the next look, or zero.
	wait time.Duration
}

// decide keeps a Workload whose job we can no longer read charged for as long as it has pods, and
// then out of its queue. If the kind returns, the jobs controller carries on from there.
func (l leftover) decide(now time.Time) step {
	switch {
	case l.kind == registry.KindHandled:
		return step{}
	case !workload.HasQuota(l.wl):
		return step{action: l.actionWithoutPods()}
	case l.kind == registry.KindNotQueued && workload.Worker(l.wl) != "":
		// The pods of a job on a worker cluster do not show here. The multicluster controller sees it to its end.
		return step{}
	case l.hasPods && workload.Is(l.wl, workload.Evicted):
		// The job cannot be suspended, and others may wait for its quota.
		return step{action: stopPods}
	case l.hasPods:
		return step{}
	}
	since := cmp.Or(l.noPodsSince, now)
	if left := noPodsLongEnough - now.Sub(since); left > 0 {
		return step{noPodsSince: since, wait: left}
	}
	return step{action: l.actionWithoutPods(), noPodsSince: since}
}

// actionWithoutPods takes the Workload out of its queue, or one step towards its deletion.
func (l leftover) actionWithoutPods() action {
	over := workload.Is(l.wl, workload.Finished) || l.wl.DeletionTimestamp != nil
	switch {
	case l.kind == registry.KindUninstalled && l.wl.DeletionTimestamp == nil:
		// The garbage collector gives up on an owner whose kind it cannot find.
		return deleteWorkload
	case !over && workload.OnHold(l.wl):
		return noWrite
	case !over || workload.HasQuota(l.wl):
		return takeOutOfQueue
	default:
		return removeFinalizer
	}
}

func (c *Controller) syncLeftover(ctx context.Context, key cache.ObjectName) (err error) {
	noPodsSince := c.noPodsSince[key]
	delete(c.noPodsSince, key)
	wl, _ := c.workloads.Workloads(key.Namespace).Get(key.Name) // A lister fails only for an object that does not exist.
	if wl == nil {
		return nil
	}
	now := c.opts.Clock.Now()
	next := leftover{wl: wl, kind: c.kinds.KindStateOf(wl), hasPods: c.opts.Pods.AnyLive(wl), noPodsSince: noPodsSince}.decide(now)
	if !next.noPodsSince.IsZero() {
		c.noPodsSince[key] = next.noPodsSince
	}
	if next.wait > 0 {
		c.leftoverLoop.AddAfter(key, next.wait)
	}
	switch next.action {
	case stopPods:
		_, err = c.opts.Pods.Stop(ctx, c.writes.Writer, wl, workload.WhyLeaving(wl), func() error { return c.writes.ConfirmVersion(ctx, wl) })
	case takeOutOfQueue:
		want := workload.EditStatus(wl)
		workload.Release(want, workload.ReasonOnHold, "The kind "+metav1.GetControllerOfNoCopy(wl).Kind+
			" is not queued now: see its JobKind, integrations.frameworks and the operator's rights", now)
		_, err = c.writes.Status(ctx, wl, want)
	case deleteWorkload:
		err = c.writes.Delete(ctx, wl)
	case removeFinalizer:
		err = c.writes.RemoveFinalizer(ctx, wl)
	}
	return err
}

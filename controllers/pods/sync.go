package pods

import (
	"context"
	"slices"

	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

func (c *Controller) sync(ctx context.Context, k key) (err error) {
	f := &facts{
		Planner: c.runner.Planner(), key: k, pods: indexed[*gatedpods.Pod](c.pods.GetIndexer(), k), workloads: indexed[*kueue.Workload](c.workloads, k),
		cost: c.opts.Cost(), ignoreUndeclared: c.opts.IgnoreUndeclared, queues: c.queues, placeFirst: c.opts.PlaceFirst,
	}
	// The cache does not show one of our own writes yet. Its event will bring another sync.
	if i := slices.IndexFunc(f.pods, func(pod *gatedpods.Pod) bool { return c.runner.Writer.Outdated(pod) }); i >= 0 {
		// An event that came before the write's reply may have been passed over.
		if loop.Cached[gatedpods.Pod](c.pods.GetStore(), cache.MetaObjectToName(f.pods[i])) != f.pods[i] {
			c.loop.Add(k)
		}
		return nil
	}
	if slices.ContainsFunc(f.workloads, func(wl *kueue.Workload) bool { return c.runner.Writer.Outdated(wl) }) {
		return nil
	}
	f.inDoubt = c.startInDoubt(k, f.pods)
	if k.parent != nil {
		if f.parentObject, f.parentWatched, err = c.parentOf(ctx, k); err != nil {
			return err
		}
	}
	if k.group && len(f.workloads) > 0 {
		// The Workload has the name of its group, so there is at most one.
		f.seenSucceeded, f.seenExits = c.successes.of(f.workloads[0])
		f.leadingSince = c.leadingSince
	}
	s := f.set()
	if s != nil && s.OlderWorkload != "" {
		f.older = c.runner.Cached(k.Namespace, s.OlderWorkload)
	}
	if name, prebuilt := s.wantedName(); prebuilt {
		f.named = c.runner.Cached(k.Namespace, name)
	} else if name != "" && !slices.ContainsFunc(f.workloads, func(wl *kueue.Workload) bool { return s.owns(wl) && !workload.Superseded(wl) }) {
		if f.named, err = c.runner.Named(ctx, k.Namespace, name); err != nil {
			return err
		}
	}
	return c.runner.Run(ctx, k, func(ctx context.Context, step workloadsync.Step) (bool, error) { return c.do(ctx, k, step) }, f.decide(s)...)
}

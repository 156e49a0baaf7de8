package multicluster

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// sync is the manager's loop.
func (c *Controller) sync(ctx context.Context, k key) error {
	workloads := c.siblings(k)
	if wl := c.writes.Cached(k.Namespace, k.Name); !k.set && wl != nil {
		workloads = []*kueue.Workload{wl}
	}
	// The newer version will bring its own event.
	if slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return c.writes.Writer.Outdated(wl) }) {
		return nil
	}
	// A LeaderWorkerSet is one object on a worker, so all its groups must go to the same one. Only one group is offered
	// at first, and the others are pinned to the worker that gets it.
	pinned, offered := "", false
	for _, wl := range workloads {
		pinned = cmp.Or(pinned, workload.Worker(wl))
		if f := c.factsOf(wl); f.grows() {
			pinned = workload.Worker(f.chain.Current)
		}
		offered = offered || len(wl.Status.NominatedClusterNames) > 0 && c.factsOf(wl).needsWorker()
	}
	var failures []error
	for _, wl := range workloads {
		var next step
		var err error
		switch f := c.factsOf(wl); {
		case workload.Worker(wl) != "":
			next = f.supervise(c.gatherWorker(workload.Worker(wl), wl))
		case f.assigned():
			next = f.takeOver()
		case f.needsWorker() && (pinned != "" || !offered || len(wl.Status.NominatedClusterNames) > 0):
			next, err = c.findWorker(ctx, f, pinned)
			offered = true
		}
		if !next.deadline.IsZero() {
			c.loop.AddAfter(k, next.deadline.Sub(c.clock.Now()))
		}
		if w := c.worker(workload.Worker(wl)); w != nil {
			w.noteObstacle(wl, next.obstacle)
		}
		wrote, writeErr := c.store(ctx, wl, next)
		err = cmp.Or(err, writeErr)
		// That write may have chosen the worker, so the other groups wait for the next sync.
		if pinned == "" && (err != nil || wrote) {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (c *Controller) gatherWorker(name string, wl *kueue.Workload) workerFacts {
	state, found := c.remotes.Get(name), workerFacts{name: name}
	if w := c.worker(name); w != nil {
		found = w.gather(wl)
	}
	found.connected, found.failed, found.disconnectedSince = state.Link != nil, state.Link == nil && state.Reason != "", state.DisconnectedSince
	return found
}

// findWorker gathers the job and the workers, and decides on them. Unless pinned is empty, no other worker is considered.
func (c *Controller) findWorker(ctx context.Context, f facts, pinned string) (_ step, err error) {
	s := search{facts: f, dispatcher: c.opts.Dispatcher, stepSize: c.opts.StepSize, pinned: pinned != ""}
	if s.job, err = c.resolve(f.wl); err != nil {
		return step{}, err
	}
	if s.jobKnown, s.delegated, err = c.inspect(ctx, f.wl, s.job); err != nil {
		return step{}, err
	} else if !s.jobKnown {
		klog.FromContext(ctx).V(3).Info("Waiting for the job to be cached before it is dispatched", "workload", klog.KObj(f.wl))
	}
	c.addCandidates(&s, pinned)
	return s.next(), nil
}

// Nominate adds the first nominees to a Workload whose reservation is about to be stored, which spares them a write of their own.
// It reads only caches, and leaves to the manager's loop every Workload for which that is not enough.
func (c *Controller) Nominate(reserved *kueue.Workload) {
	if c.checkOf(reserved) == nil {
		return
	}
	s := search{facts: c.factsOf(reserved), job: jobOf(reserved), dispatcher: c.opts.Dispatcher, stepSize: c.opts.StepSize}
	if cached := c.cachedJob(reserved); cached != nil && cached.Outcome == "" && cached.Delegated() && s.needsWorker() {
		s.job.gvk = cached.Kind.GVK
		c.addCandidates(&s, "")
		if next := s.nominate(); next.want != nil {
			reserved.Status = next.want.Status
		}
	}
}

// addCandidates gives s the listed workers or, unless pinned is empty, only that one.
func (c *Controller) addCandidates(s *search, pinned string) {
	for _, name := range s.clusters {
		if pinned != "" && name != pinned {
			continue
		}
		w := c.gatherWorker(name, s.wl)
		w.kindErr = remote.ErrPending
		if link := c.remotes.Get(name).Link; link != nil {
			_, w.kindErr = link.Jobs(s.job.gvk)
		}
		s.workers = append(s.workers, w)
	}
}

// inspect reports whether the job's own controller on the manager leaves it to MultiKueue. While that is not known, an event is to come.
func (c *Controller) inspect(ctx context.Context, wl *kueue.Workload, j job) (known, delegated bool, err error) {
	switch {
	case j.kind == nil:
		return j.gvk.Empty() || c.kinds.KindStateOf(wl) == registry.KindHandled, false, nil
	case j.kind.ManagedByPath.Field() == "":
		return true, true, nil
	}
	if store := c.kinds.Store(j.gvk.GroupKind()); store != nil && store.Kind == j.kind {
		cached := store.Cached(j.ObjectName)
		known = cached != nil && cached.Whole && cached.Outcome == "" && cached.UID == write.JobRef(wl).UID
		return known, known && cached.Delegated(), nil
	}
	originals, err := c.originals(ctx, wl, j)
	return len(originals) > 0, len(originals) > 0 && j.kind.ManagedBy(originals[0].Object) == workload.MultiKueue, err
}

// store makes the write to the manager that a step of any loop asks for, and reports whether the Workload changed.
func (c *Controller) store(ctx context.Context, wl *kueue.Workload, s step) (wrote bool, err error) {
	if s.want == nil || reflect.DeepEqual(wl.Status, s.want.Status) {
		return false, nil
	}
	// Before a dispatch ends, the job must stop showing the worker's pods, or it would keep its quota for ever.
	if workload.Worker(wl) != "" && workload.Worker(s.want) == "" && workload.HasPods(wl) {
		if err := c.clearMirroredStatus(ctx, wl); err != nil {
			return false, err
		}
	}
	var events []write.Effect
	switch s.eventType {
	case corev1.EventTypeNormal:
		event := write.Normal(write.WorkloadRef(wl), eventReason, s.eventMessage)
		if s.routine {
			event = write.Detail(event)
		}
		events = append(events, event)
	case corev1.EventTypeWarning:
		events = append(events, write.Warning(write.WorkloadRef(wl), eventReason, s.eventMessage))
	}
	if !workload.Is(wl, workload.Admitted) && workload.Is(s.want, workload.Admitted) {
		events = append(events, write.Detail(write.Normal(write.WorkloadRef(wl), workload.Admitted, "Admitted by ClusterQueue "+wl.Status.Admission.ClusterQueue)))
	}
	if s.turnsReady {
		events = append(events, write.Then(func() { c.opts.Admitted(wl.Status.Admission.ClusterQueue, wl.Status.ClusterName) }))
	}
	return c.writes.Status(ctx, wl, s.want, events...)
}

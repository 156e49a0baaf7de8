package multicluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// round is how long the incremental dispatcher waits before it nominates more workers.
	round = 5 * time.Minute
	// dismissedTimeout replaces a longer LostTimeout for a worker that has been taken out of the MultiKueueConfig.
	// It only leaves time to connect after a restart.
	dismissedTimeout = 15 * time.Second
)

func (c *Controller) sync(ctx context.Context, k key) error {
	workloads := c.siblings(k)
	if wl := c.writes.Cached(k.Namespace, k.Name); !k.set && wl != nil {
		workloads = []*kueue.Workload{wl}
	}
	// The newer version will bring its own event.
	if slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return c.writes.Writer.Outdated(wl) }) {
		return nil
	}
	// The groups of a LeaderWorkerSet are one object on a worker, so one goes ahead and decides for all.
	pinned, offered := "", false
	for _, wl := range workloads {
		pinned, offered = cmp.Or(pinned, workload.Worker(wl)), offered || c.seeks(wl) && len(wl.Status.NominatedClusterNames) > 0
	}
	var failures []error
	for _, wl := range workloads {
		var err error
		switch {
		case workload.Worker(wl) != "":
			err = c.oversee(ctx, wl)
		case c.assigned(wl):
			// Kueue has placed it.
			want := workload.EditStatus(wl)
			workload.Dispatch(want, wl.Status.ClusterName, time.Now())
			err = c.writes.WriteStatus(ctx, wl, want)
		case c.seeks(wl) && (pinned != "" || !offered || len(wl.Status.NominatedClusterNames) > 0):
			err, offered = c.place(ctx, wl, pinned), true
		}
		// That write may have chosen the worker.
		if pinned == "" && (err != nil || c.writes.Writer.Outdated(wl)) {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// place nominates workers for wl, and chooses one that has admitted it. Unless pinned is empty, it is the only one to consider.
func (c *Controller) place(ctx context.Context, wl *kueue.Workload, pinned string) error {
	j, err := c.resolve(wl)
	if err != nil {
		return err
	}
	if problem, known, err := c.whyUnsendable(ctx, wl, j); !known || err != nil {
		return err
	} else if problem != "" {
		return c.tell(ctx, wl, kueue.CheckRejected, write.Warning, problem)
	}
	clusters := c.clustersOf(wl)
	if pinned != "" {
		clusters = slices.DeleteFunc(slices.Clone(clusters), func(name string) bool { return name != pinned })
	}
	want := workload.EditStatus(wl)
	if winner := c.winner(wl, j, clusters); winner != "" {
		workload.Dispatch(want, winner, time.Now())
		c.answer(want, kueue.CheckPending, "Worker "+winner+" has admitted the Workload, and is being sent the job")
		return c.writes.WriteStatus(ctx, wl, want)
	}
	switch {
	case c.opts.Dispatcher == External && pinned == "":
		// A write now would only get in the way of the other controller's.
		return nil
	case c.opts.Dispatcher == Incremental:
		want.Status.NominatedClusterNames = c.nominateInRounds(wl, clusters)
	default:
		want.Status.NominatedClusterNames = c.nominateAll(wl, j, clusters)
	}
	nominees := want.Status.NominatedClusterNames
	switch causes, heard := c.hindrances(wl, nominees); {
	case len(nominees) == 0:
		c.answer(want, kueue.CheckPending, "Waiting for a worker: none in the MultiKueueConfig is connected and serves "+j.gvk.Kind)
	case heard || !slices.Equal(nominees, wl.Status.NominatedClusterNames):
		// While a nominee has not been heard, as after a restart, what was said of it stands.
		c.answer(want, kueue.CheckPending, "Waiting for a nominated worker to admit the Workload: "+strings.Join(causes, "; "))
	}
	return c.writes.WriteStatus(ctx, wl, want)
}

// hindrances names each nominee, with what somebody must mend before it can admit wl. A wait for quota there is left
// out, as it would cost a write here for each worker.
func (c *Controller) hindrances(wl *kueue.Workload, nominees []string) (causes []string, heard bool) {
	heard = true
	for _, name := range nominees {
		cause := ""
		if w := c.worker(name); w == nil {
			state := c.remotes.Get(name)
			cause, heard = "not connected", heard && state.Link == nil && state.Reason != ""
		} else if copied := w.cachedCopy(wl.Namespace, wl.Name); isCurrent(copied, wl, name) && !drifted(copied, wl) {
			if reserved := workload.Condition(copied, workload.QuotaReserved); reserved != nil && reserved.Reason == workload.ReasonInadmissible {
				cause = reserved.Message
			}
		} else if last, known := w.obstacles.Get(wl.UID); known {
			cause = last.(obstacle).cause
		} else {
			heard = false
		}
		if cause != "" {
			name += " (" + cause + ")"
		}
		causes = append(causes, name)
	}
	return causes, heard
}

// whyUnsendable says what keeps the job of wl from being dispatched, for good. While that is not known, an event is to come.
func (c *Controller) whyUnsendable(ctx context.Context, wl *kueue.Workload, j job) (problem string, known bool, err error) {
	switch {
	case j.gvk.Empty():
		return "The Workload has no job to send to a worker", true, nil
	case j.kind == nil:
		return fmt.Sprintf("A %s cannot be sent to a worker: it needs a JobKind with managedBy, or an entry in multiKueue.externalFrameworks", j.gvk.Kind),
			c.kinds.KindStateOf(wl) == registry.KindHandled, nil
	case j.kind.ManagedByField() == "":
		return "", true, nil
	}
	var delegated bool
	if store := c.kinds.Store(j.gvk.GroupKind()); store != nil && store.Kind == j.kind {
		cached := store.Cached(j.ObjectName)
		known = cached != nil && cached.Whole && cached.Outcome == "" && cached.UID == write.JobRef(wl).UID
		delegated = known && cached.Delegated()
	} else {
		var originals []object
		originals, err = c.originals(ctx, wl, j)
		known = len(originals) > 0
		delegated = known && j.kind.ManagedBy(originals[0].Object) == workload.MultiKueue
	}
	if !delegated {
		problem = fmt.Sprintf("The job would run here too, because %s is not %s. Create it again with that value, which is the default once its queue exists",
			j.kind.ManagedByField(), workload.MultiKueue)
	}
	return problem, known, err
}

// winner returns the nominee that was the first to admit its copy, or "".
func (c *Controller) winner(wl *kueue.Workload, j job, clusters []string) (winner string) {
	var earliest time.Time
	for _, name := range clusters {
		w := c.worker(name)
		if w == nil || !slices.Contains(wl.Status.NominatedClusterNames, name) {
			continue
		}
		copied := w.cachedCopy(wl.Namespace, wl.Name)
		if _, err := w.Jobs(j.gvk); err != nil || !isCurrent(copied, wl, name) || !workload.MayRun(copied) || w.Writer.Outdated(copied) || drifted(copied, wl) {
			continue
		}
		if at := workload.Condition(copied, workload.Admitted).LastTransitionTime.Time; winner == "" || at.Before(earliest) {
			winner, earliest = name, at
		}
	}
	return winner
}

// nominateAll keeps a nominee of which nothing is known for the moment, as after a restart.
func (c *Controller) nominateAll(wl *kueue.Workload, j job, clusters []string) (nominees []string) {
	for _, name := range clusters {
		state := c.remotes.Get(name)
		usable, unknown := false, state.Reason == ""
		if state.Link != nil {
			_, err := state.Link.Jobs(j.gvk)
			usable, unknown = err == nil, errors.Is(err, remote.ErrPending)
		}
		if usable || unknown && slices.Contains(wl.Status.NominatedClusterNames, name) {
			nominees = append(nominees, name)
		}
	}
	return nominees
}

// nominateInRounds counts the rounds from stored times, so that a restart neither repeats nor skips one.
func (c *Controller) nominateInRounds(wl *kueue.Workload, clusters []string) (nominees []string) {
	began := workload.Condition(wl, workload.QuotaReserved).LastTransitionTime.Time
	for _, check := range wl.Status.AdmissionChecks {
		if check.LastTransitionTime.After(began) {
			began = check.LastTransitionTime.Time
		}
	}
	waited := max(time.Since(began), 0)
	due := c.opts.StepSize * (1 + int(waited/round))
	for i, name := range clusters {
		if i < due || slices.Contains(wl.Status.NominatedClusterNames, name) {
			nominees = append(nominees, name)
		}
	}
	if len(nominees) < len(clusters) {
		c.loop.AddAfter(keyOf(wl), round-waited%round)
	}
	return nominees
}

// oversee does for a dispatched Workload what the loop of its worker cannot: it takes the job away from one that is
// no longer listed, and stops waiting for one that is lost, or does not take the job or give it back.
func (c *Controller) oversee(ctx context.Context, wl *kueue.Workload) error {
	name, clusters, patience := workload.Worker(wl), c.clustersOf(wl), c.opts.LostTimeout
	if clusters != nil && !slices.Contains(clusters, name) {
		if c.assigned(wl) {
			return c.tell(ctx, wl, kueue.CheckRetry, write.Normal, "Worker "+name+" is no longer in the MultiKueueConfig")
		}
		patience = min(patience, dismissedTimeout)
	}
	state := c.remotes.Get(name)
	switch w := c.worker(name); {
	case state.Link == nil:
	case w == nil:
		// It is about to be served, or to be announced as lost.
		return nil
	case c.assigned(wl) && c.unsent(wl):
		return c.limitSending(ctx, wl, w)
	default:
		return c.limitRecall(ctx, wl, w)
	}
	if left := patience - time.Since(state.DisconnectedSince); left > 0 {
		c.loop.AddAfter(keyOf(wl), left)
		return nil
	}
	want := workload.EditStatus(wl)
	message := fmt.Sprintf("Worker %s has been unreachable for %s. The job is stopped there when it is back", name, patience)
	if c.assigned(wl) {
		c.answer(want, kueue.CheckRetry, message)
	}
	return c.vacate(ctx, wl, want, write.Warning(write.WorkloadRef(wl), eventReason, message))
}

// limitSending frees the quota of a job that a connected worker neither takes nor refuses, as when a webhook is down there.
func (c *Controller) limitSending(ctx context.Context, wl *kueue.Workload, w *worker) error {
	if left := w.timeLeft(workload.Condition(wl, workload.Dispatched).LastTransitionTime, c.opts.LostTimeout); left > 0 {
		c.loop.AddAfter(keyOf(wl), left)
		return nil
	}
	cause := fmt.Sprintf("has not taken the job within %s", c.opts.LostTimeout)
	w.shun(wl, shunTime, "it "+cause)
	return c.tell(ctx, wl, kueue.CheckRetry, write.Warning, "Worker "+w.Name+" "+cause)
}

// limitRecall stops waiting for a connected worker once both waits of withdraw should have been over.
func (c *Controller) limitRecall(ctx context.Context, wl *kueue.Workload, w *worker) error {
	began, patience := wl.DeletionTimestamp, 2*c.opts.LostTimeout
	if workload.Is(wl, workload.Evicted) {
		began = &workload.Condition(wl, workload.Evicted).LastTransitionTime
	}
	if began == nil {
		return nil
	}
	if left := w.timeLeft(*began, patience); left > 0 {
		c.loop.AddAfter(keyOf(wl), left)
		return nil
	}
	message := fmt.Sprintf("Worker %s has not given the job back within %s. It may still run there, and is removed when the worker allows", w.Name, patience)
	return c.vacate(ctx, wl, workload.EditStatus(wl), write.Warning(write.WorkloadRef(wl), eventReason, message))
}

// vacate ends the dispatch of wl, and with that stores the status of want. First the job stops showing pods, or it
// would keep its quota for ever.
func (c *Controller) vacate(ctx context.Context, wl, want *kueue.Workload, effects ...write.Effect) error {
	j, err := c.resolve(wl)
	var originals []object
	if j.kind != nil && !isParent(j.gvk) {
		originals, err = c.originals(ctx, wl, j)
	}
	if err == nil {
		err = write.Each(ctx, originals, func(original object) error { return c.mirror(ctx, wl, j, original, nil) })
	}
	if err != nil {
		return err
	}
	workload.Undispatch(want)
	return c.writes.WriteStatus(ctx, wl, want, effects...)
}

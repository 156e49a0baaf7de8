package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/leader"
	"github.com/sluice/sluice/internal/kube/loop"
)

// probeAPIServer returns the probe of the outage gate. It reads the present version of the Workloads, and calls abort if the
// cache has a later one. The gate then stays closed, so that nothing is written from memories of a lost past.
func (o *operator) probeAPIServer(abort context.CancelCauseFunc) func(context.Context) error {
	workloads, restored := o.caches.kueue.Kueue().V1beta2().Workloads().Informer(), false
	return func(ctx context.Context) error {
		if restored {
			return leader.ErrRestored
		}
		seen := workloads.LastSyncResourceVersion()
		// A list of one name costs the server no more than a get.
		body, err := o.clients.probes.Get().Namespace(o.settings.Namespace).Resource("workloads").Param("fieldSelector", "metadata.name=probe").MaxRetries(0).Do(ctx).Get()
		if err != nil {
			return err
		}
		restored = leader.WentBack(seen, body.(metav1.ListInterface).GetResourceVersion())
		if restored {
			abort(leader.ErrRestored)
			return leader.ErrRestored
		}
		return nil
	}
}

// watchForRestore calls abort if a new list shows a Workload at an earlier version than the cache had. A restore that raises
// etcd's revision hides from the probe, but ends every watch.
func (o *operator) watchForRestore(abort context.CancelCauseFunc) error {
	_, err := loop.Watch(o.caches.kueue.Kueue().V1beta2().Workloads().Informer(), func(old, cur *kueue.Workload) {
		if old != nil && cur != nil && leader.WentBack(old.ResourceVersion, cur.ResourceVersion) {
			abort(leader.ErrRestored)
		}
	})
	return err
}

// stall returns for how long this replica has been at its oldest piece of work, and what that is. Time in which it could
// not have worked does not count, since a restart would not have helped.
func (o *operator) stall() (time.Duration, string) {
	oldest := o.tracker.Longest()
	began, what := oldest.Began, fmt.Sprintf("the sync of %s in the loop %s", oldest.Key, oldest.Loop)
	if since := o.catchingUp.Load(); since != nil {
		began, what = *since, "the catching up of the caches"
	}
	if began.IsZero() {
		return 0, ""
	}
	return min(time.Since(began), time.Since(o.clients.gate.LastClosed()), time.Since(o.election.LastPaused())), what
}

// live returns why this replica should be restarted, or nil.
func (o *operator) live() error {
	if took, what := o.stall(); took > o.settings.StallTimeout {
		return fmt.Errorf("%s has taken %s, which is more than --stall-timeout", what, took.Round(time.Second))
	}
	return nil
}

// ready returns why this replica should not be sent webhook requests, or nil.
func (o *operator) ready(working context.Context) error {
	if working.Err() != nil {
		return errors.New("shutting down")
	}
	if !o.synced.Load() {
		return errors.New("the caches have not synced")
	}
	_, err := o.serving.Get(nil)
	return err
}

// writes reports whether this replica runs the controllers, has the right to write, and reaches the API server.
func (o *operator) writes() bool {
	return o.leading.Load() && time.Until(o.election.Until()) > 0 && !o.clients.gate.Closed()
}

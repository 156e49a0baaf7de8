package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/test/cluster"
)

const (
	// The operator is not idle while a timer of at most this length runs. These are the delays with which it gathers
	// changes, and its first retries. A longer timer is a deadline, which a test waits for by itself.
	shortTimer = 1500 * time.Millisecond
	// handlerLag is allowed for what the operator cannot list: an event on its way from a cache to a handler or from
	// a worker cluster, and the reactions of Kubernetes' own controllers.
	handlerLag = 200 * time.Millisecond
	// lookPause is the least time between two looks at the operator's work.
	lookPause = 30 * time.Millisecond
)

// Settle waits until the operator is idle as far as this test is concerned. Call it before counting writes, or before
// asserting that something did not happen. Idle means that, in this order:
//
//  1. The leader's caches have caught up with everything that was stored.
//  2. It has finished each round of its periodic work that was due, and has no key of this test queued, in progress or
//     behind a short timer.
//  3. Meanwhile it has sent no write for this test, and nobody has changed the test's Jobs, Workloads or queues.
//     Otherwise the steps begin again.
//
// Where no leader can be asked, as with an earlier release, its writes must instead pause for longer than a short timer.
func (e *Env) Settle() {
	e.T.Helper()
	settle(func() error { return nil }, e)
}

// Outlast lets time go by and then settles. Call it before asserting that a timer of that length changed nothing.
func (e *Env) Outlast(d time.Duration) {
	e.T.Helper()
	time.Sleep(d)
	e.Settle()
}

// WantSilence waits until the operator has sent no write for this test for that long, counted from the call at the
// earliest. It suits what no loop of the leader does, such as a standby's tries for the Lease.
func (e *Env) WantSilence(d time.Duration) {
	e.T.Helper()
	time.Sleep(d)
	e.Eventually("the operator's writes to end", func() error { return checkSilence(e.allWrites(), time.Now().Add(-d)) })
}

// settle waits until the operators of all clusters are idle at the same time, and check passes.
func settle(check func() error, clusters ...*Env) {
	clusters[0].T.Helper()
	var rounds []*round
	for _, e := range clusters {
		rounds = append(rounds, &round{Env: e})
	}
	clusters[0].Eventually("the test's objects to come to rest in good order", func() error {
		ctx, cancel := context.WithTimeout(clusters[0].Ctx, patience)
		defer cancel()
		for _, r := range rounds {
			r.begin()
		}
		for _, step := range []func(*round, context.Context) error{(*round).catchUp, (*round).awaitIdle, (*round).checkStill} {
			for _, r := range rounds {
				if err := step(r, ctx); err != nil {
					return err
				}
			}
		}
		return check()
	})
}

// round is the current try at seeing the operator of one cluster idle.
type round struct {
	*Env
	began time.Time
	// changes is how many of the test's changes the history had when the round began.
	changes changeCount
	// fresh means that the leader's caches have caught up since the test's Jobs and Workloads last changed. Catching up
	// is costly, and most rounds fail only for the status of a queue, so that does not call for it again.
	fresh bool
	// leader is nil if no replica answers as one.
	leader *cluster.Operator
	// informed is when the leader's handlers have been told of everything that was stored before the round.
	informed time.Time
}

func (r *round) begin() {
	changes := r.history.count(r.owns)
	r.fresh = r.fresh && changes.jobsAndWorkloads == r.changes.jobsAndWorkloads
	r.began, r.changes, r.leader = time.Now(), changes, nil
}

// catchUp gives a replica that has just started the length of a short timer to become the leader.
func (r *round) catchUp(ctx context.Context) error {
	for ; time.Since(r.began) < shortTimer; time.Sleep(lookPause) {
		for _, operator := range r.Cluster.Operators() {
			pending, err := operator.Pending(ctx, !r.fresh)
			if err != nil && !errors.Is(err, cluster.ErrNotLeading) {
				return err
			}
			// A leader's loops start a moment after its term. That of the engine's passes always has a key.
			if slices.ContainsFunc(pending.Work, func(w cluster.Work) bool { return w.Loop == "passes" }) {
				r.leader, r.fresh, r.informed = operator, true, time.Now().Add(handlerLag)
				return nil
			}
		}
	}
	return nil
}

// awaitIdle looks twice, since one look can miss a key that is passing from one loop to another.
func (r *round) awaitIdle(ctx context.Context) error {
	if r.leader == nil {
		return r.checkNotBusy()
	}
	for idleLooks, next := 0, r.informed; idleLooks < 2; {
		time.Sleep(time.Until(next))
		pending, err := r.leader.Pending(ctx, false)
		if err != nil {
			return err
		}
		if pending.Busy {
			return errors.New("the operator is so busy that it postpones events and the status of queues")
		}
		work := awaited(pending.Work, r.Namespace, r.otherNames(), r.informed)
		idleLooks++
		next = time.Now()
		for _, w := range work {
			idleLooks = 0
			if w.Due.After(next) {
				next = w.Due
			}
		}
		if len(work) > 0 && time.Since(r.began) > patience/2 {
			return fmt.Errorf("the operator has work left: %+v", work)
		}
		next = next.Add(lookPause)
	}
	return nil
}

// otherNames returns the keys of the test's objects that do not have its namespace in them.
func (r *round) otherNames() sets.Set[string] {
	return r.history.uids(r.owns).Union(r.applied)
}

// awaited returns the work that a test must wait for. The timers of shared work, such as a periodic pass, are set
// again for ever. So they count only if they were set before the operator was informed.
func awaited(all []cluster.Work, namespace string, otherNames sets.Set[string], informed time.Time) []cluster.Work {
	return slices.DeleteFunc(all, func(w cluster.Work) bool {
		ours := strings.Contains(w.Key, namespace) || slices.ContainsFunc(strings.FieldsFunc(w.Key, separatesNames), otherNames.Has)
		switch {
		case w.Due.Sub(w.Set) > shortTimer:
			return true
		case ours:
			return false
		default:
			return strings.Contains(w.Key, namespacePrefix) || w.Set.After(informed)
		}
	})
}

func separatesNames(r rune) bool { return strings.ContainsRune("{} /", r) }

func (r *round) checkStill(context.Context) error {
	if err := checkSilence(r.allWrites(), r.began); err != nil {
		return err
	}
	if r.history.count(r.owns) != r.changes {
		return errors.New("the test's objects keep changing")
	}
	return nil
}

func checkSilence(writes cluster.Writes, since time.Time) error {
	if recent := writes.Like(cluster.Write{At: since}); len(recent) > 0 {
		return fmt.Errorf("the operator keeps writing: %v", recent[:min(5, len(recent))])
	}
	return nil
}

// So many writes within that time make the operator busy. They are spelt out, since the checks share no code with it.
const (
	busyWrites = 240
	busyWindow = 3 * time.Second
)

// checkNotBusy tells from the writes for all tests whether an operator that cannot be asked is postponing some.
func (r *round) checkNotBusy() error {
	writes, err := r.Cluster.Writes()
	if recent := writes.Like(cluster.Write{At: r.began.Add(-busyWindow)}); len(recent) >= busyWrites {
		return fmt.Errorf("the operator is busy, with %d recent writes", len(recent))
	}
	return err
}

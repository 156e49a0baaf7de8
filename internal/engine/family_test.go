package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// TestFamiliesAgainstTheModel submits sweeps of jobs that differ only in their limits, which the other random runs seldom have.
func TestFamiliesAgainstTheModel(t *testing.T) {
	t.Parallel()
	terse := 0
	rapid.Check(t, func(t *rapid.T) {
		c := newChaos(t, Config{FairSharing: pick(t, nil, []Strategy{FinalShare, InitialShare})})
		queues := randomQueues[:2]
		for _, queue := range queues {
			c.putPolicy(t, queue)
		}
		actions := c.actions()
		for _, name := range []string{"submit", "submit, decide", "burst"} {
			delete(actions, name)
		}
		actions["sweep"] = func(t *rapid.T) {
			if len(c.namesIn("waiting")) < 10 {
				c.submitSweep(t, pick(t, queues...))
			}
			c.decide()
		}
		actions["policy"] = func(t *rapid.T) { c.putPolicy(t, pick(t, queues...)) }
		actions["wait"] = func(t *rapid.T) { c.now = c.now.Add(minutes(pick(t, 1, 3)).Duration); c.decide() }
		actions["check"] = func(*rapid.T) {
			c.resume()
			c.settle()
			c.checkAtRest()
			terse += c.checkTerseCauses()
			c.checkSkippedLines()
		}
		t.Repeat(actions)
	})
	if terse == 0 {
		t.Error("no Workload has stored that it is behind another")
	}
}

func (c *chaos) submitSweep(t *rapid.T, queue string) {
	podSet := newPodSet("set0", pick[int32](t, 1, 2, 3), pick(t, "cpu=1", "cpu=2"), nil)
	for range pick(t, 8, 3) {
		c.submitted++
		c.now = c.now.Add(time.Second)
		wl := newWorkload(fmt.Sprint("w", c.submitted), queue, pick[int32](t, 1, 1, 0, 2), podSet)
		wl.Spec.MaximumExecutionTimeSeconds = new(pick[int32](t, 60, 240, 500, 900) + int32(c.submitted))
		c.put(wl)
	}
}

// checkTerseCauses checks that each Workload which says that it is behind another is, and that Why knows more. It counts them.
func (w *world) checkTerseCauses() (count int) {
	w.t.Helper()
	waiting := w.namesIn("waiting")
	for _, name := range waiting {
		wl := w.workload(name)
		stored := workload.Condition(wl, workload.QuotaReserved).Message
		i := slices.IndexFunc(randomQueues, func(queue string) bool { return stored == cause.BehindSameSize(queue).Message() })
		if i < 0 {
			continue
		}
		count++
		self := w.engine.entries[wl.UID]
		isAhead := func(name string) bool {
			other := w.workload(name)
			return other.Spec.QueueName == wl.Spec.QueueName && queueOrder(w.engine.entries[other.UID], self) < 0 &&
				sameRequests(other.Status.ResourceRequests, wl.Status.ResourceRequests)
		}
		if get[kueue.LocalQueue](w, wl.Spec.QueueName).Spec.ClusterQueue != randomQueues[i] || !slices.ContainsFunc(waiting, isAhead) {
			w.fail("%s is not behind a Workload of its size in %s", name, randomQueues[i])
		}
		if why, _ := w.engine.View().Why(wl.UID); why == nil || why.Message() == stored {
			w.fail("Why says no more of %s than is stored", name)
		}
	}
	return count
}

// checkSkippedLines evaluates the lines that a round may skip for their family. At rest none may have an offer.
func (w *world) checkSkippedLines() {
	w.t.Helper()
	for _, q := range w.engine.forest.clusterQueues {
		for l := range q.lines {
			if l.behind && !q.spec.strict && w.engine.search.bestOffer(l.head) != nil {
				w.fail("%s waits although it has an offer", l.head.obj.Name)
			}
		}
	}
}

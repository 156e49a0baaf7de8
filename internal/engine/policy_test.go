package engine

import (
	"cmp"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/workload"
)

func (w *world) policyOf(queue string) sluice.QueuePolicySpec {
	return ptr.Deref(get[sluice.QueuePolicy](w, queue), sluice.QueuePolicy{}).Spec
}

// judgeRules holds a decision, which is not in the model yet, against the QueuePolicies.
func (w *world) judgeRules(m *model, d *Decision, want *kueue.Workload) {
	w.t.Helper()
	if want.Status.Admission == nil {
		return
	}
	queue := want.Status.Admission.ClusterQueue
	spec := w.policyOf(queue)
	if d.Preemption != nil {
		least := spec.MinRunTime
		if d.Preemption.ClusterQueue != queue {
			least = cmp.Or(spec.MinRunTimeBeforeReclaim, least)
		}
		if least != nil && w.now.Sub(workload.RunStart(want)) < least.Duration {
			w.fail("%s is preempted within its minRunTime", want.Name)
		}
		preemptions := workload.Evictions(want, workload.ReasonPreempted, "")
		if last := d.Action == Evict && spec.MaxPreemptions != nil && preemptions >= *spec.MaxPreemptions; last != workload.Is(want, workload.DeactivationTarget) {
			w.fail("after %d preemptions, %s has conditions %s", preemptions, want.Name, compact(want.Status.Conditions))
		}
	}
	if d.Action != Admit {
		return
	}
	if length, limited := workload.RunTime(want); spec.MaxRunTime != nil && m.predecessor(want) == nil && (!limited || length-workload.ExtensionOf(want).Added() > spec.MaxRunTime.Duration) {
		w.fail("%s is admitted for longer than maxRunTime", want.Name)
	}
	w.judgeCaps(m, want, "LocalQueue", spec.PerLocalQueue, func(wl *kueue.Workload) string { return wl.Spec.QueueName })
	w.judgeCaps(m, want, "user", (*sluice.LocalQueueCaps)(spec.PerUser), func(wl *kueue.Workload) string { return workload.User(wl) })
}

// judgeCaps checks an admission against the caps on all Workloads that have the same consumer.
func (w *world) judgeCaps(m *model, want *kueue.Workload, consumer string, caps *sluice.LocalQueueCaps, consumerOf func(*kueue.Workload) string) {
	w.t.Helper()
	if caps == nil || consumerOf(want) == "" {
		return
	}
	running, held := int32(0), map[corev1.ResourceName]float64{}
	for _, wl := range append(slices.Collect(maps.Values(m.workloads)), want) {
		if workload.HasQuota(wl) && consumerOf(wl) == consumerOf(want) && wl.Status.Admission.ClusterQueue == want.Status.Admission.ClusterQueue {
			if m.predecessor(wl) == nil {
				running++
			}
			for fr, amount := range m.addedBy(wl) {
				held[fr.Resource] += amount
			}
		}
	}
	for fr, amount := range m.addedBy(want) {
		if most, capped := caps.MaxResources[fr.Resource]; capped && amount > 0 && held[fr.Resource] > units(most) {
			w.fail("%s takes its %s past the cap on %s", want.Name, consumer, fr.Resource)
		}
	}
	if running > ptr.Deref(caps.MaxRunning, running) && m.predecessor(want) == nil {
		w.fail("%s takes its %s past maxRunning", want.Name, consumer)
	}
}

func minutes(n int) *metav1.Duration {
	return orNil(&metav1.Duration{Duration: time.Duration(n) * time.Minute}, n > 0)
}

func (c *chaos) putPolicy(t *rapid.T, queue string) {
	spec := sluice.QueuePolicySpec{
		Backfill: pick(t, true, true, false), DefaultRunTime: minutes(pick(t, 0, 5)), MaxRunTime: minutes(pick(t, 0, 0, 10)),
		MinRunTime: minutes(pick(t, 0, 2)), MinRunTimeBeforeReclaim: pick(t, nil, &metav1.Duration{}, minutes(3)), MaxPreemptions: pick(t, nil, nil, new(int32(1))),
	}
	if oneIn(t, 3) {
		spec.PerLocalQueue = &sluice.LocalQueueCaps{MaxRunning: pick(t, nil, new(int32(2))), MaxResources: pick(t, nil, corev1.ResourceList{"cpu": resource.MustParse("4")})}
	}
	if oneIn(t, 3) {
		spec.PerUser = &sluice.UserCaps{MaxRunning: pick(t, new(int32(1)), nil), MaxResources: pick(t, nil, corev1.ResourceList{"cpu": resource.MustParse("3")})}
	}
	c.put(&sluice.QueuePolicy{ObjectMeta: named(queue), Spec: spec})
}

// TestPoliciesAgainstTheModel adds policies, limits and time to the random runs. A new engine that decides
// something shows a missed wake-up, and Workloads that are left in an idle cluster a deadlock.
func TestPoliciesAgainstTheModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		c := newChaos(t, Config{FairSharing: pick(t, nil, []Strategy{FinalShare, InitialShare})})
		for _, queue := range randomQueues[:pick(t, 4, 2, 1)] {
			c.putPolicy(t, queue)
		}
		actions := c.actions()
		actions["policy"] = func(t *rapid.T) { c.putPolicy(t, pick(t, randomQueues...)) }
		actions["wait"] = func(t *rapid.T) { c.now = c.now.Add(minutes(pick(t, 1, 3)).Duration); c.decide() }
		actions["limit"] = c.on(func(t *rapid.T, name string) {
			c.edit(name, func(wl *kueue.Workload) { wl.Spec.MaximumExecutionTimeSeconds = new(pick[int32](t, 120, 400, 900)) })
		}, "waiting")
		actions["check"] = func(*rapid.T) {
			c.resume()
			c.settle()
			c.checkAtRest()
			if len(c.namesIn("leaving")) == 0 {
				c.checkRebuild(c.keys())
			}
		}
		t.Repeat(actions)
		c.drain()
	})
}

// drain lets the QuotaOverrides end, and ends every job that starts. What is left must have a reason that waiting does not cure.
func (c *chaos) drain() {
	c.resume()
	for _, override := range all[*sluice.QuotaOverride](c.world) {
		if override.Spec.Until.After(c.now) {
			c.now = override.Spec.Until.Time
		}
	}
	for c.settle(); len(c.namesIn("running"))+len(c.namesIn("leaving")) > 0; c.settle() {
		for _, name := range slices.Concat(c.namesIn("running"), c.namesIn("leaving")) {
			c.finish(name)
		}
	}
	for _, name := range c.namesIn("waiting") {
		if wl := c.workload(name); c.barredByRules(wl) || workload.Is(wl, workload.DeactivationTarget) || outOfTime(wl) {
			c.remove(wl)
		}
	}
	if c.decide() {
		c.fail("%s waited for a Workload that could not start", c.flights[0].Workload.Name)
	}
	c.checkNothingFits()
}

func (c *chaos) barredByRules(wl *kueue.Workload) bool {
	m := c.model()
	cq := m.queueOf(wl)
	if cq == nil {
		return false
	}
	spec := c.policyOf(cq.Name)
	if limit := wl.Spec.MaximumExecutionTimeSeconds; limit != nil && spec.MaxRunTime != nil && float64(*limit) > spec.MaxRunTime.Seconds() {
		return true
	}
	most, capped := ptr.Deref(spec.PerLocalQueue, sluice.LocalQueueCaps{}).MaxResources["cpu"]
	// A user's cap is the lower one.
	if ofUser, set := ptr.Deref(spec.PerUser, sluice.UserCaps{}).MaxResources["cpu"]; set && workload.User(wl) != "" {
		most, capped = ofUser, true
	}
	return capped && slices.ContainsFunc(m.choices(wl, cq, leastCounts(wl)), func(c choice) bool {
		return c.need[FlavorResource{"f1", "cpu"}]+c.need[FlavorResource{"f2", "cpu"}] > units(most)
	})
}

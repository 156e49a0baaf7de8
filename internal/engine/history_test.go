package engine

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestAnEvictionThatWasNotStoredDoesNotCountTowardsACycle(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"refused": func(w *world) { w.refuse(0); w.resume() },
		"conflict": func(w *world) {
			w.edit("low", func(wl *kueue.Workload) { wl.Labels = map[string]string{"edited": "yes"} })
			w.land(0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Config{})
			cq := newClusterQueue("q", "", "f:cpu=1")
			cq.Spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority}
			w.put(&kueue.ResourceFlavor{ObjectMeta: named("f")})
			w.put(cq)
			w.put(newLocalQueue("q", "q"))
			w.put(newWorkload("low", "q", 0, newPodSet("main", 1, "cpu=1", nil)))
			w.settle()
			w.put(newWorkload("high", "q", 1, newPodSet("main", 1, "cpu=1", nil)))
			// The victim has once preempted the preemptor, so a second eviction of it would repeat a cycle.
			w.engine.Recall(Memory{history: history{w.workload("low").UID: {sets.New(w.workload("high").UID), "q"}}})
			w.decide()
			w.land(0)
			w.decide()
			if action := w.flights[0].Action; action != Evict {
				t.Fatalf("the decision after the earmark is %d, and not the eviction", action)
			}
			fail(w)
			w.settle()
			if got := state(w.workload("low")); got != "leaving" {
				t.Errorf("the victim is %s, so its eviction was not tried again", got)
			}
			if !w.guarded() {
				t.Error("the eviction that was stored is not remembered")
			}
		})
	}
}

func TestOnlyNewTermsOfItsOwnTreeWipeTheMemoryOfACycle(t *testing.T) {
	for edit, wiped := range map[string]bool{
		"queue other in=elsewhere f:cpu=7":                                      false,
		"cohort elsewhere f:cpu=1":                                              false,
		"flavor f {spec: {nodeLabels: {pool: new}}}":                            false,
		"queue sibling in=c f:cpu=0 {namespaceSelector: {matchLabels: {a: b}}}": false,
		"policy q {backfill: true}":                                             false,
		"queue sibling in=c f:cpu=0/borrow=1":                                   true,
		"queue sibling in=c reclaim=Any f:cpu=0":                                true,
		"queue other in=c f:cpu=1":                                              true,
		"cohort c f:cpu=1":                                                      true,
		"override more from=0s until=1h q/f:cpu=2":                              true,
	} {
		t.Run(edit, func(t *testing.T) {
			w := play(t, `queue q in=c own=LowerPriority f:cpu=1
				queue sibling in=c f:cpu=0
				queue other in=elsewhere f:cpu=1
				submit low q cpu=1
				submit high q priority=1 elastic=fixed cpu=1
				release low
				`+edit)
			if remembers := len(w.engine.preemptions.history) > 0; remembers == wiped {
				t.Errorf("the preemption is remembered: %t", remembers)
			}
		})
	}
}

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
			w.engine.Recall(Memory{history: history{w.workload("low").UID: sets.New(w.workload("high").UID)}})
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

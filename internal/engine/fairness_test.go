package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

var bothStrategies = Config{FairSharing: []Strategy{FinalShare, InitialShare}}

// A second world is shown all that the first is, with the ClusterQueues and cohorts under other names.
func TestNoDecisionDependsOnNames(t *testing.T) {
	for name, config := range map[string]Config{"classic": {}, "fair": bothStrategies} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			evictions := 0
			rapid.Check(t, func(t *rapid.T) {
				c, twin := newChaos(t, config), newWorld(t, config)
				// Equal shares are where a name could decide, so the weights are left out and the cohorts made siblings.
				for _, cohort := range randomCohorts[1:] {
					c.put(&kueue.Cohort{ObjectMeta: named(cohort), Spec: kueue.CohortSpec{ParentName: randomCohorts[0]}})
				}
				names := slices.Concat(randomQueues, randomCohorts)
				other := map[string]string{}
				for i, name := range rapid.Permutation(names).Draw(t, "names") {
					other[names[i]] = name
				}
				for _, key := range c.keys() {
					twin.put(renamed(c.objects[key], other))
				}
				for range 30 {
					if leaving := c.namesIn("leaving"); len(leaving) > 0 && oneIn(t, 2) {
						name := pick(t, leaving...)
						c.release(name)
						twin.release(name)
						evictions++
					} else {
						// Each comes in a second of its own, since the UIDs that would break a tie differ.
						c.now = c.now.Add(time.Second)
						c.submit(t)
						twin.now = c.now
						twin.put(c.workload(fmt.Sprint("w", c.submitted)).DeepCopy())
					}
					c.settle()
					twin.settle()
					for _, s := range []string{"running", "leaving", "earmarked"} {
						if !slices.Equal(c.namesIn(s), twin.namesIn(s)) {
							c.fail("with the names %v, %s are %v", other, s, twin.namesIn(s))
						}
					}
				}
			})
			if evictions == 0 {
				t.Error("nobody was evicted")
			}
		})
	}
}

func renamed(obj metav1.Object, other map[string]string) metav1.Object {
	switch obj := obj.(type) {
	case *kueue.Cohort:
		cohort := obj.DeepCopy()
		cohort.Name, cohort.Spec.ParentName = other[obj.Name], other[obj.Spec.ParentName]
		return cohort
	case *kueue.ClusterQueue:
		cq := obj.DeepCopy()
		cq.Name, cq.Spec.CohortName = other[obj.Name], other[obj.Spec.CohortName]
		return cq
	case *kueue.LocalQueue:
		return newLocalQueue(obj.Name, other[obj.Spec.ClusterQueue])
	}
	return &kueue.ResourceFlavor{ObjectMeta: named(obj.GetName())}
}

// The tree is made so that each queue's fair part of the root's quota is a whole number: each weight is the sum of the parts below it.
// Old jobs fill the quota in any way. Then more than enough equal jobs arrive for each queue, in any order.
func TestEachQueueGetsItsFairPartInAnyOrderOfArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, bothStrategies)
		// A job that has started can only be displaced by an equal one under the policy Any.
		policy := pick(t, kueue.PreemptLowerPriority, kueue.PreemptAny)
		parts := putFairTree(t, w, policy)
		queues := slices.Sorted(maps.Keys(parts))
		submit := func(queue string, priority int32) {
			w.now = w.now.Add(time.Second)
			w.put(newWorkload(fmt.Sprint(queue, "-", w.version), queue, priority, newPodSet("main", 1, "cpu=1", nil)))
			w.settle()
		}
		var arrivals []string
		had, needed := map[string]int{}, 0
		for _, queue := range queues {
			for range parts[queue] {
				old := pick(t, queues...)
				submit(old, -1)
				had[old]++
			}
			arrivals = append(arrivals, slices.Repeat([]string{queue}, parts[queue]+2)...)
		}
		for _, queue := range queues {
			needed += max(had[queue]-parts[queue], 0)
		}
		releaseAll := func() {
			for leaving := w.namesIn("leaving"); len(leaving) > 0; leaving = w.namesIn("leaving") {
				w.release(pick(t, leaving...))
				w.settle()
			}
		}
		for _, queue := range rapid.Permutation(arrivals).Draw(t, "order") {
			submit(queue, 100)
			if policy == kueue.PreemptAny && oneIn(t, 4) {
				releaseAll()
			}
		}
		releaseAll()
		got, evicted := map[string]int{}, 0
		for _, name := range w.namesIn("running") {
			queue, _, _ := strings.Cut(name, "-")
			got[queue]++
		}
		for _, wl := range all[*kueue.Workload](w) {
			evicted += int(workload.Evictions(wl, workload.ReasonPreempted, ""))
		}
		if !maps.Equal(got, parts) {
			w.fail("the queues run %v, but their fair parts are %v", got, parts)
		}
		if policy == kueue.PreemptLowerPriority && evicted != needed {
			w.fail("there were %d evictions, where %d would have done", evicted, needed)
		}
	})
}

// putFairTree stores a tree of up to three levels below its root, and returns the fair part of each queue.
func putFairTree(t *rapid.T, w *world, policy kueue.PreemptionPolicy) map[string]int {
	parts := map[string]int{}
	weight := func(part int) *kueue.FairSharing {
		return &kueue.FairSharing{Weight: resource.NewQuantity(int64(part), resource.DecimalSI)}
	}
	var putChildren func(parent string, depth int) int
	putChildren = func(parent string, depth int) (sum int) {
		for i := range pick(t, 2, 3-min(depth, 1)) {
			name := fmt.Sprint(parent, i)
			if depth < 2 && oneIn(t, 2) {
				part := putChildren(name, depth+1)
				w.put(&kueue.Cohort{ObjectMeta: named(name), Spec: kueue.CohortSpec{ParentName: parent, FairSharing: weight(part)}})
				sum += part
				continue
			}
			parts[name] = pick(t, 1, 2, 3)
			cq := newClusterQueue(name, parent, "f:cpu=0")
			cq.Spec.FairSharing, cq.Spec.Preemption = weight(parts[name]), &kueue.ClusterQueuePreemption{ReclaimWithinCohort: policy}
			w.put(cq)
			w.put(newLocalQueue(name, name))
			sum += parts[name]
		}
		return sum
	}
	w.put(&kueue.ResourceFlavor{ObjectMeta: named("f")})
	w.put(&kueue.Cohort{ObjectMeta: named("root"), Spec: kueue.CohortSpec{ResourceGroups: resourceGroups(fmt.Sprint("f:cpu=", putChildren("root", 0)))}})
	return parts
}

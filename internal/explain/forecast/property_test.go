package forecast

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// cluster is what really happens. It shares no code with a play: one engine lives through every second,
// stores causes and versions as the operator does, and each job counts for itself how long it has run.
type cluster struct {
	engine  *engine.Engine
	second  int
	version int
	stored  map[types.UID]*kueue.Workload
	// left is how long each job still runs, and is not above 0 if it never ends.
	left map[types.UID]int
	// events are the starts and evictions of each job.
	events map[types.UID][]string
	// defaults are the seconds that each run of a job without a limit gets, by queue.
	defaults map[string]int
}

func (c *cluster) write(wl *kueue.Workload) *kueue.Workload {
	c.version++
	wl.ResourceVersion, c.stored[wl.UID] = strconv.Itoa(c.version), wl
	return wl
}

func (c *cluster) workloads() []*kueue.Workload {
	var all []*kueue.Workload
	for _, uid := range slices.Sorted(maps.Keys(c.stored)) {
		all = append(all, c.stored[uid])
	}
	return all
}

func (c *cluster) rest() {
	now := at(c.second)
	for busy := true; busy; {
		decisions := c.engine.Decide(now)
		for _, d := range decisions {
			c.engine.Settle(d, c.write(d.Apply(now)))
			if d.Action == engine.Admit && d.Workload.Spec.MaximumExecutionTimeSeconds == nil {
				c.left[d.Workload.UID] = c.defaults[d.Admission.ClusterQueue]
			}
			if what := map[engine.Action]string{engine.Admit: "start", engine.Evict: "stop"}[d.Action]; what != "" {
				c.events[d.Workload.UID] = append(c.events[d.Workload.UID], event(what, now))
			}
		}
		busy = len(decisions) > 0
		if busy {
			continue
		}
		for _, wl := range c.workloads() {
			if workload.HasQuota(wl) && workload.Leaving(wl) {
				wl, busy = workload.EditStatus(wl), true
				workload.Release(wl, workload.ReasonPending, "stopped", now)
				c.engine.Observe(c.write(wl))
			}
		}
	}
	for _, uid := range c.engine.Unexplained() {
		if d := c.engine.Explain(uid); d != nil {
			c.engine.Settle(d, c.write(d.Apply(now)))
		}
	}
}

func (c *cluster) tick() {
	c.second++
	for _, wl := range c.workloads() {
		if !workload.MayRun(wl) {
			continue
		}
		c.left[wl.UID]--
		if c.left[wl.UID] == 0 {
			wl = workload.EditStatus(wl)
			workload.Finish(wl, workload.ReasonSucceeded, "done", at(c.second))
			c.engine.Observe(c.write(wl))
		}
	}
	c.rest()
}

func event(what string, when time.Time) string {
	return fmt.Sprintf("%s at %.0f", what, when.Sub(epoch).Seconds())
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomQueues(random *rand.Rand) (objects []metav1.Object) {
	for _, name := range []string{"a", "b", "c"} {
		objects = append(objects, queue(name, 1+random.IntN(6), func(spec *kueue.ClusterQueueSpec) {
			spec.CohortName = pick(random, "", "all", "all")
			spec.QueueingStrategy = pick(random, kueue.StrictFIFO, kueue.BestEffortFIFO, kueue.BestEffortFIFO)
			spec.Preemption = &kueue.ClusterQueuePreemption{
				WithinClusterQueue:  pick(random, kueue.PreemptNever, kueue.PreemptLowerPriority, kueue.PreemptLowerOrNewerEqualPriority),
				ReclaimWithinCohort: pick(random, kueue.PreemptNever, kueue.PreemptLowerPriority, kueue.PreemptAny),
			}
		})...)
	}
	return objects
}

func randomPolicy(random *rand.Rand, name string, defaultSeconds int) *sluice.QueuePolicy {
	policy := &sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: sluice.QueuePolicySpec{
		Backfill: pick(random, true, true, false), MinRunTime: pick(random, nil, &metav1.Duration{Duration: 3 * time.Second}),
		MaxPreemptions: pick(random, nil, new(int32(1))), PerLocalQueue: pick(random, nil, nil, &sluice.LocalQueueCaps{MaxRunning: new(int32(2))}),
	}}
	if random.IntN(4) == 0 {
		policy.Spec.Aging = &sluice.Aging{Every: metav1.Duration{Duration: 2 * time.Second}, By: 1}
	}
	if defaultSeconds > 0 {
		policy.Spec.DefaultRunTime = &metav1.Duration{Duration: time.Duration(defaultSeconds) * time.Second}
	}
	return policy
}

// randomCalendar puts the flavor on two racks, and adds an override. The first object is a reservation.
func randomCalendar(random *rand.Rand) []metav1.Object {
	window := func() sluice.Window {
		from := random.IntN(20)
		return sluice.Window{From: new(metav1.NewTime(at(from))), Until: metav1.NewTime(at(from + 1 + random.IntN(20)))}
	}
	objects := []metav1.Object{
		&sluice.NodeReservation{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: sluice.NodeReservationSpec{
			Window: window(), NodeSelector: metav1.LabelSelector{MatchLabels: pick(random, nil, map[string]string{"rack": "r0"})}, LocalQueues: pick(random, nil, []string{"ns/a"}),
		}},
		&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}, Spec: kueue.ResourceFlavorSpec{TopologyName: "racks"}},
		&kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "racks"}, Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: "rack"}, {NodeLabel: corev1.LabelHostname}}}},
		&sluice.QuotaOverride{ObjectMeta: metav1.ObjectMeta{Name: "o"}, Spec: sluice.QuotaOverrideSpec{Window: window(), Quotas: []sluice.OverriddenQuota{
			{ClusterQueue: "a", Flavor: "f", Resource: corev1.ResourceCPU, NominalQuota: resource.MustParse("8")},
			{ClusterQueue: "b", Flavor: "f", Resource: corev1.ResourceCPU, NominalQuota: resource.MustParse("1")},
		}}},
	}
	for i := range 4 {
		name := fmt.Sprint("n", i)
		objects = append(objects, placement.NewNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": fmt.Sprint("r", i/2), corev1.LabelHostname: name}},
			Status: corev1.NodeStatus{
				Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourcePods: resource.MustParse("110")},
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		}))
	}
	return objects
}

func TestEstimatesComeTrue(t *testing.T) {
	const jobs, longest = 16, 12
	seen := map[string]int{}
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 0))
		in := Input{Objects: randomQueues(random), Config: engine.Config{FairSharing: pick(random, nil, []engine.Strategy{"LessThanOrEqualToFinalShare", "LessThanInitialShare"})}}
		c := &cluster{engine: engine.New(in.Config), stored: map[types.UID]*kueue.Workload{}, left: map[types.UID]int{}, events: map[types.UID][]string{}}
		c.defaults = map[string]int{}
		if seed%4 >= 2 {
			for _, name := range []string{"a", "b", "c"} {
				c.defaults[name] = pick(random, 0, 0, 7)
				in.Objects = append(in.Objects, randomPolicy(random, name, c.defaults[name]))
			}
		}
		// The reservation is announced once jobs run, so that it has some to stop.
		var late []metav1.Object
		if seed%3 == 0 {
			calendar := randomCalendar(random)
			late, in.Objects = calendar[:1], append(in.Objects, calendar[1:]...)
		}
		for _, obj := range in.Objects {
			c.engine.Observe(obj)
		}
		for i := range jobs {
			seconds := 1 + random.IntN(longest)
			if seed%2 == 0 && random.IntN(5) == 0 {
				seconds = 0
			}
			wl := newWorkload(fmt.Sprintf("w%02d", i), pick(random, "a", "b", "c"), 1+random.IntN(4), seconds)
			wl.CreationTimestamp, wl.Spec.Priority, c.left[wl.UID] = metav1.NewTime(at(c.second)), new(random.Int32N(3)), seconds
			if seed%3 == 0 && random.IntN(3) == 0 {
				wl.Spec.PodSets[0].Count, wl.Spec.PodSets[0].TopologyRequest = 2, &kueue.PodSetTopologyRequest{Required: "rack"}
			}
			c.engine.Observe(c.write(wl))
			c.rest()
			if random.IntN(3) == 0 {
				c.tick()
			}
		}

		for _, obj := range late {
			in.Objects = append(in.Objects, obj)
			c.engine.Observe(obj)
			c.rest()
		}
		in.Now, in.Memory = at(c.second), c.engine.Memory()
		for _, wl := range c.workloads() {
			in.Objects = append(in.Objects, wl)
		}
		forecast, err := Play(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		clear(c.events)
		for range jobs * longest {
			c.tick()
		}

		for _, e := range forecast.Estimates {
			var told []string
			for _, run := range e.Runs {
				if run.Start.After(in.Now) {
					told = append(told, event("start", run.Start))
				}
				if run.Eviction != nil {
					told = append(told, event("stop", run.End))
					seen["evicted"]++
					seen[run.Eviction.Reason]++
				}
			}
			happened := c.events[e.Workload.UID]
			seen[string(e.Outcome)]++
			switch {
			case !slices.Equal(told, happened):
				t.Errorf("seed %d: %s was told %q, but what happened is %q", seed, e.Workload.Name, told, happened)
			case e.Outcome == Waits && (len(happened) == 0 || happened[0] != event("start", e.Start)):
				t.Errorf("seed %d: %s, but what happened is %q", seed, summary(e), happened)
			case e.Outcome == Running != workload.MayRun(e.Workload), e.Outcome == Starts, e.Outcome != Running && e.Outcome != Waits && len(happened) > 0:
				t.Errorf("seed %d: %s is the wrong outcome", seed, summary(e))
			case e.Outcome == Unknown && e.Blocker != nil && e.Blocker.Spec.MaximumExecutionTimeSeconds != nil:
				t.Errorf("seed %d: %s, which has a limit", seed, summary(e))
			}
		}
	}
	for _, what := range []Outcome{Running, Waits, Unknown, Blocked, Never, "evicted", workload.ReasonNodesReserved} {
		if seen[string(what)] == 0 {
			t.Errorf("no Workload was ever %s", what)
		}
	}
	t.Log(seen)
}

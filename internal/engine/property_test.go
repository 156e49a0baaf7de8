package engine

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// The defaults make a quick run that repeats. For a long one: -rapid.checks=100000 -rapid.seed=0.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.steps": "50", "rapid.nofailfile": "true", "rapid.shrinktime": "3s"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

var (
	randomQueues  = []string{"q1", "q2", "q3", "q4"}
	randomCohorts = []string{"c1", "c2", "c3"}
	randomFlavors = []string{"f1", "f2", "g1"}
)

// chaos changes a world at random.
type chaos struct {
	*world
	submitted int
}

func TestAgainstTheModel(t *testing.T) {
	for name, config := range map[string]Config{
		"classic":       {},
		"final share":   {FairSharing: []Strategy{FinalShare}},
		"initial share": {FairSharing: []Strategy{InitialShare}},
		"both shares":   {FairSharing: []Strategy{FinalShare, InitialShare}, UsageSharing: &UsageSharing{Interval: time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judged, causesJudged := 0, 0
			rapid.Check(t, func(t *rapid.T) {
				c := newChaos(t, config)
				t.Repeat(c.actions())
				c.comeToRest(t)
				judged, causesJudged = judged+c.judged, causesJudged+c.causesJudged
			})
			if judged == 0 || causesJudged == 0 {
				t.Errorf("the runs judged %d victims and %d causes", judged, causesJudged)
			}
		})
	}
}

func newChaos(t *rapid.T, config Config) *chaos {
	c := &chaos{world: newWorld(t, config)}
	for _, name := range randomFlavors {
		c.put(&kueue.ResourceFlavor{ObjectMeta: named(name)})
	}
	for i, name := range randomCohorts {
		c.putCohort(t, name, pick(t, append([]string{""}, randomCohorts[:i]...)...))
	}
	for _, name := range randomQueues {
		c.putQueue(t, name)
		c.put(newLocalQueue(name, name))
	}
	return c
}

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "pick") }

func oneIn(t *rapid.T, n int) bool {
	return rapid.Uint32().Draw(t, "chance")*2654435761>>16%uint32(n) == uint32(n-1)
}

func randomQuota(t *rapid.T, name string, limits bool) string {
	nominal := pick(t, 4, 0, 2, 6)
	text := fmt.Sprintf("%s=%d", name, nominal)
	if limits && oneIn(t, 5) {
		text += fmt.Sprintf("/borrow=%d", pick(t, 0, 2, 4))
	}
	if limits && oneIn(t, 5) {
		text += fmt.Sprintf("/lend=%d", min(nominal, pick(t, 0, 1, 3)))
	}
	return text
}

func randomQuotas(t *rapid.T, limits bool) []string {
	var quotas []string
	for _, flavor := range pick(t, []string{"f1"}, []string{"f1", "f2"}, []string{"f2", "f1"}) {
		quotas = append(quotas, flavor+":"+randomQuota(t, "cpu", limits)+","+randomQuota(t, "disk", limits))
	}
	if !oneIn(t, 4) {
		quotas = append(quotas, "g1:"+randomQuota(t, "gpu", limits))
	}
	return quotas
}

func (c *chaos) putCohort(t *rapid.T, name, parent string) {
	cohort := &kueue.Cohort{ObjectMeta: named(name), Spec: kueue.CohortSpec{ParentName: parent, FairSharing: randomWeight(t)}}
	if oneIn(t, 3) {
		cohort.Spec.ResourceGroups = resourceGroups(randomQuotas(t, parent != "")...)
	}
	c.put(cohort)
}

func randomWeight(t *rapid.T) *kueue.FairSharing {
	return &kueue.FairSharing{Weight: new(resource.MustParse(pick(t, "1", "2", "0.5", "0")))}
}

func (c *chaos) putQueue(t *rapid.T, name string) {
	cohort := pick(t, "c1", "c2", "c3", "c1", "")
	cq := newClusterQueue(name, cohort, randomQuotas(t, cohort != "")...)
	spec := &cq.Spec
	spec.FairSharing = randomWeight(t)
	spec.Preemption = &kueue.ClusterQueuePreemption{
		WithinClusterQueue:  pick(t, kueue.PreemptLowerPriority, kueue.PreemptLowerOrNewerEqualPriority, kueue.PreemptNever),
		ReclaimWithinCohort: pick(t, kueue.PreemptAny, kueue.PreemptLowerPriority, kueue.PreemptNever),
	}
	if spec.Preemption.ReclaimWithinCohort != kueue.PreemptNever && oneIn(t, 3) {
		spec.Preemption.BorrowWithinCohort = &kueue.BorrowWithinCohort{Policy: kueue.PreemptLowerPriority, MaxPriorityThreshold: pick(t, nil, new(int32(1)))}
	}
	spec.FlavorFungibility = &kueue.FlavorFungibility{
		WhenCanBorrow: pick(t, kueue.MayStopSearch, kueue.TryNextFlavor), WhenCanPreempt: pick(t, kueue.TryNextFlavor, kueue.MayStopSearch),
	}
	if *spec.FlavorFungibility == (kueue.FlavorFungibility{WhenCanBorrow: kueue.TryNextFlavor, WhenCanPreempt: kueue.TryNextFlavor}) {
		spec.FlavorFungibility.Preference = pick(t, kueue.BorrowingOverPreemption, kueue.PreemptionOverBorrowing)
	}
	if oneIn(t, 5) {
		spec.QueueingStrategy = kueue.StrictFIFO
	}
	if oneIn(t, 5) {
		spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
	}
	if oneIn(t, 20) {
		spec.StopPolicy = kueue.Hold
	}
	c.put(cq)
}

func (c *chaos) submit(t *rapid.T) {
	c.submitted++
	c.now = c.now.Add(time.Duration(pick(t, 1, 0)) * time.Second)
	var podSets []kueue.PodSet
	for i := range pick(t, 1, 1, 1, 2) {
		var extra map[string]any
		if oneIn(t, 3) {
			extra = map[string]any{"tolerations": []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
		}
		requests := pick(t, "cpu=1", "cpu=2", "cpu=1,disk=1", "cpu=2,disk=1", "disk=2", "cpu=1,gpu=1", "gpu=2")
		podSets = append(podSets, newPodSet(fmt.Sprint("set", i), pick[int32](t, 1, 2, 3), requests, extra))
	}
	if oneIn(t, 6) {
		podSets[0].MinCount = new(int32(1))
	}
	c.putAsSomebody(newWorkload(fmt.Sprint("w", c.submitted), pick(t, randomQueues...), pick[int32](t, 0, 1, 2, 3), podSets...))
}

// putAsSomebody gives most Workloads one of two users.
func (c *chaos) putAsSomebody(wl *kueue.Workload) {
	if user := []string{"", "alice", "bob", "alice"}[c.submitted%4]; user != "" {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.UserAnnotation, user)
	}
	c.put(wl)
}

// on applies act to a random Workload in one of the states.
func (c *chaos) on(act func(t *rapid.T, name string), states ...string) func(*rapid.T) {
	return func(t *rapid.T) {
		var names []string
		for _, s := range states {
			names = append(names, c.namesIn(s)...)
		}
		if len(names) > 0 {
			act(t, pick(t, names...))
		}
	}
}

func (c *chaos) inFlight(act func(int)) func(*rapid.T) {
	return func(t *rapid.T) {
		if len(c.flights) > 0 {
			act(rapid.IntRange(0, len(c.flights)-1).Draw(t, "flight"))
		}
		c.decide()
	}
}

func (c *chaos) actions() map[string]func(*rapid.T) {
	submitAndDecide := func(t *rapid.T) { c.submit(t); c.decide() }
	return map[string]func(*rapid.T){
		"submit": c.submit, "submit, decide": submitAndDecide,
		"submit, settle": func(t *rapid.T) { c.submit(t); c.settle() },
		"burst":          func(t *rapid.T) { c.submit(t); c.submit(t); submitAndDecide(t) },
		"land":           c.inFlight(c.land),
		"land another":   c.inFlight(c.land),
		"refuse":         c.inFlight(c.refuse),
		"release":        c.on(func(_ *rapid.T, name string) { c.release(name) }, "leaving"),
		"finish":         c.on(func(_ *rapid.T, name string) { c.finish(name) }, "running", "leaving"),
		"edit":           c.on(c.editWorkload, "running", "leaving", "earmarked", "waiting"),
		"configure":      c.configure,
		"check": func(*rapid.T) {
			c.resume()
			c.settle()
			c.checkAtRest()
			c.checkNothingFits()
		},
		"crash": func(t *rapid.T) {
			if oneIn(t, 3) {
				c.restart(rapid.Permutation(c.keys()).Draw(t, "order"))
			}
		},
	}
}

func (c *chaos) editWorkload(t *rapid.T, name string) {
	change := pick(t, "priority", "active", "queue", "reclaim", "want", "take back", "delete")
	if change == "delete" {
		c.remove(c.workload(name))
		return
	}
	c.edit(name, func(wl *kueue.Workload) {
		switch holds := workload.HasQuota(wl); {
		case change == "priority":
			wl.Spec.Priority = new(pick[int32](t, 0, 1, 2, 3))
		case change == "active":
			wl.Spec.Active = new(!workload.Active(wl))
		case change == "queue" && !holds:
			wl.Spec.QueueName = pick(t, randomQueues...)
		case change == "reclaim":
			wl.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "set0", Count: 1}}
		case change == "want" && holds:
			workload.SetCondition(wl, workload.PodsWanted, true, "Restarted", "", c.now)
		case change == "take back":
			wl.Status.ReclaimablePods = nil
		}
	})
}

func (c *chaos) configure(t *rapid.T) {
	queue, cohort, flavor := pick(t, randomQueues...), pick(t, randomCohorts...), pick(t, randomFlavors...)
	switch pick(t, "nothing", "queue", "cohort", "taint", "untaint", "local", "delete", "override", "nothing") {
	case "override":
		c.addOverride(pick(t, "o1", "o2"), c.windowIn(pick[int64](t, 0, 2), pick[int64](t, 3, 6)), fmt.Sprintf("%s/f1:cpu=%d", queue, pick(t, 0, 3, 8)))
	case "queue":
		c.putQueue(t, queue)
	case "cohort":
		c.putCohort(t, cohort, pick(t, append([]string{""}, randomCohorts...)...))
	case "taint":
		c.put(&kueue.ResourceFlavor{ObjectMeta: named(flavor), Spec: kueue.ResourceFlavorSpec{NodeTaints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}}})
	case "untaint":
		c.put(&kueue.ResourceFlavor{ObjectMeta: named(flavor)})
	case "local":
		lq := newLocalQueue(queue, pick(t, randomQueues...))
		lq.Spec.StopPolicy = pick(t, "", "", kueue.Hold)
		c.put(lq)
	case "delete":
		keys := slices.DeleteFunc(c.keys(), func(key string) bool { _, isWorkload := c.objects[key].(*kueue.Workload); return isWorkload })
		if len(keys) > 0 {
			c.remove(c.objects[pick(t, keys...)])
		}
	}
}

// comeToRest lets every victim stop, with no more input, and checks that evictions end.
func (c *chaos) comeToRest(t *rapid.T) {
	c.resume()
	for released := 0; ; released++ {
		c.settle()
		c.checkAtRest()
		leaving := c.namesIn("leaving")
		if len(leaving) == 0 {
			break
		}
		if released > 10*c.submitted {
			c.fail("evictions do not stop: %v are leaving", leaving)
		}
		c.release(pick(t, leaving...))
	}
	c.checkNothingFits()
	c.checkRebuild(rapid.Permutation(c.keys()).Draw(t, "order"))
}

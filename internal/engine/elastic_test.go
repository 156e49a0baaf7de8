package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// markSlice makes wl the first slice of a job whose pod sets are all elastic in one way.
func markSlice(wl *kueue.Workload, declared workload.ElasticPodSet) {
	elasticity := workload.Elasticity{PodSets: map[string]workload.ElasticPodSet{}}
	for _, podSet := range wl.Spec.PodSets {
		elasticity.PodSets[podSet.Name] = declared
	}
	wl.Annotations = map[string]string{workload.ElasticAnnotation: "true", workload.ChainAnnotation: wl.Name, workload.ElasticityAnnotation: elasticity.String()}
}

func (s *script) elasticPodSet() *workload.ElasticPodSet {
	least, step := s.option("elastic", ""), s.number("step", 0)
	if least == "" {
		return nil
	}
	declared := &workload.ElasticPodSet{Step: step}
	if least != "fixed" {
		declared.Min = new(int32(must(strconv.Atoi(least))))
	}
	return declared
}

func (s *script) grow() {
	s.now = s.now.Add(time.Second)
	s.putGrowth(s.words[1], s.workload(s.words[0]), s.words[2:]...)
}

func setCounts(wl *kueue.Workload, counts []string) {
	for i, count := range counts {
		wl.Spec.PodSets[i].Count = int32(must(strconv.Atoi(count)))
	}
}

func (w *world) resize(name string, counts ...string) {
	w.edit(name, func(wl *kueue.Workload) { setCounts(wl, counts) })
}

func (w *world) putGrowth(name string, current *kueue.Workload, counts ...string) {
	growth := &kueue.Workload{ObjectMeta: inNamespace(name), Spec: *current.Spec.DeepCopy()}
	elasticity := workload.ElasticityOf(current)
	elasticity.QueuedAt = cmp.Or(elasticity.QueuedAt, current.CreationTimestamp)
	growth.Annotations = maps.Clone(current.Annotations)
	growth.Annotations[workload.PredecessorAnnotation], growth.Annotations[workload.ElasticityAnnotation] = testNamespace+"/"+current.Name, elasticity.String()
	setCounts(growth, counts)
	w.put(growth)
}

func (w *world) drop(name string) {
	w.edit(name, func(wl *kueue.Workload) { workload.Finish(wl, workload.ReasonOutOfSync, "", w.now) })
}

func (w *world) dropGrowthOf(name string) {
	for _, wl := range all[*kueue.Workload](w) {
		if workload.Predecessor(wl) == name && state(wl) != "finished" {
			w.drop(wl.Name)
		}
	}
}

// follow takes one step of the controller of an elastic job, and reports whether there was any.
func (w *world) follow(job string) bool {
	chain := workload.ChainOf(slices.DeleteFunc(all[*kueue.Workload](w), func(wl *kueue.Workload) bool { return workload.RunName(wl) != job }))
	current, growth, wanted := chain.Current, chain.Growth, w.wanted[job]
	if current == nil || chain.HandsOver() {
		return false
	}
	var granted int32
	if workload.MayRun(current) {
		granted = workload.Granted(current)["set0"]
	}
	switch {
	case len(chain.Extra) > 0:
		w.drop(chain.Extra[0].Name)
	case growth != nil && (!workload.MayRun(current) || wanted <= granted):
		w.drop(growth.Name)
	case !workload.MayRun(current):
		return false
	case current.Spec.PodSets[0].Count > min(wanted, granted):
		w.resize(current.Name, fmt.Sprint(min(wanted, granted)))
	case growth == nil && wanted > granted:
		w.putGrowth(fmt.Sprint(job, "-", w.version), current, fmt.Sprint(wanted))
	case growth != nil && !workload.HasQuota(growth) && growth.Spec.PodSets[0].Count != wanted:
		w.resize(growth.Name, fmt.Sprint(wanted))
	default:
		return false
	}
	return true
}

func (w *world) followAll() bool {
	return slices.ContainsFunc(slices.Sorted(maps.Keys(w.wanted)), w.follow)
}

// predecessor returns the slice that has the quota of the job whose growth wl is, or nil.
func (m *model) predecessor(wl *kueue.Workload) *kueue.Workload {
	p := m.workloads[strings.TrimPrefix(wl.Annotations[workload.PredecessorAnnotation], testNamespace+"/")]
	return orNil(p, p != nil && workload.HasQuota(p))
}

// addedBy returns what wl has reserved beyond its predecessor.
func (m *model) addedBy(wl *kueue.Workload) load {
	added := reservedBy(wl)
	if p := m.predecessor(wl); p != nil {
		for fr, amount := range reservedBy(p) {
			added[fr] = max(added[fr]-amount, 0)
		}
	}
	return added
}

func queuedAt(wl *kueue.Workload) time.Time {
	if first := workload.ElasticityOf(wl).QueuedAt; !first.IsZero() && workload.Condition(wl, workload.Admitted) != nil {
		return first.Time
	}
	return wl.CreationTimestamp.Time
}

// withJobsFlavor leaves a growth only the flavor that its pod set runs in.
func (m *model) withJobsFlavor(wl *kueue.Workload, podSet int, group kueue.ResourceGroup) kueue.ResourceGroup {
	if p := m.predecessor(wl); p != nil {
		group.Flavors = slices.DeleteFunc(slices.Clone(group.Flavors), func(flavor kueue.FlavorQuotas) bool {
			return !slices.Contains(slices.Collect(maps.Values(p.Status.Admission.PodSetAssignments[podSet].Flavors)), flavor.Name)
		})
	}
	return group
}

// leastChoices returns the choices for the least that wl would take. For a growth that is one pod.
func (m *model) leastChoices(wl *kueue.Workload, cq *kueue.ClusterQueue) []choice {
	if m.predecessor(wl) != nil {
		return m.choices(wl, cq, []int32{1})
	}
	return m.choices(wl, cq, leastCounts(wl))
}

func perPod(wl *kueue.Workload) load {
	each, assigned := load{}, wl.Status.Admission.PodSetAssignments[0]
	for name, flavor := range assigned.Flavors {
		each[FlavorResource{flavor, name}] = units(assigned.ResourceUsage[name]) / float64(*assigned.Count)
	}
	return each
}

// leastSpared returns the least that would come back if a decision took less of its victim.
func (m *model) leastSpared(d *Decision) load {
	if d.Action == Shrink {
		step := load{}
		for fr, amount := range perPod(d.Workload) {
			step[fr] = amount * float64(max(workload.ElasticityOf(d.Workload).PodSets["set0"].Step, 1))
		}
		return step
	}
	return m.addedBy(d.Workload)
}

// goesWithItsJob reports whether the victim is a growth that must go because its job loses pods or stops.
func goesWithItsJob(d *Decision, victims []*Decision) bool {
	return slices.ContainsFunc(victims, func(other *Decision) bool { return workload.Replaces(d.Workload, other.Workload) })
}

// judgeSurplus checks that a shrink leaves a job its minimum, and that no elastic job is evicted whose surplus would have been enough.
func (w *world) judgeSurplus(m *model, d *Decision, victims []*Decision, need load) {
	w.t.Helper()
	victim, cq := d.Workload, m.queueOf(d.Preemption.For)
	least := workload.ElasticityOf(victim).PodSets["set0"].Min
	if d.Action == Shrink {
		w.shrinks++
		if least == nil || d.Left["set0"] < *least || d.Left["set0"] >= workload.Granted(victim)["set0"] {
			w.fail("%s is shrunk to %v", victim.Name, d.Left)
		}
		return
	}
	if least == nil || len(victims) > 1 || m.predecessor(victim) != nil || len(w.namesIn("earmarked")) > 1 {
		return
	}
	_, later := m.usage()
	later.add(cq.Name, need, -1)
	later.add(victim.Status.Admission.ClusterQueue, perPod(victim), float64(min(*least, workload.Granted(victim)["set0"])))
	if m.fits(cq.Name, need, later) && !m.borrows(cq.Name, need, need, later) {
		w.fail("%s is evicted although its surplus is enough for %s", victim.Name, d.Preemption.For.Name)
	}
}

func (c *chaos) submitElastic(t *rapid.T) {
	c.submitted++
	c.now = c.now.Add(time.Second)
	podSet := newPodSet("set0", pick[int32](t, 2, 3, 4, 1), pick(t, "cpu=1", "cpu=1", "cpu=1,disk=1", "cpu=1,gpu=1", "cpu=2"), nil)
	wl := newWorkload(fmt.Sprint("e", c.submitted), pick(t, randomQueues...), pick[int32](t, 0, 0, 1, 2), podSet)
	markSlice(wl, workload.ElasticPodSet{Min: pick(t, new(int32(1)), new(int32(2)), nil)})
	c.wanted[wl.Name] = pick(t, podSet.Count, 6)
	c.putAsSomebody(wl)
}

// TestElasticJobsAgainstTheModel adds jobs that grow and shrink to the random runs. Their controller is as slow as any other writer.
func TestElasticJobsAgainstTheModel(t *testing.T) {
	t.Parallel()
	shrinks, replaced := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		c := newChaos(t, Config{FairSharing: pick(t, nil, []Strategy{FinalShare, InitialShare})})
		onJob := func(act func(t *rapid.T, job string)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(c.wanted) > 0 {
					act(t, pick(t, slices.Sorted(maps.Keys(c.wanted))...))
					c.decide()
				}
			}
		}
		actions := c.actions()
		actions["submit elastic"] = c.submitElastic
		actions["submit elastic, settle"] = func(t *rapid.T) { c.submitElastic(t); c.settle() }
		actions["follow"] = onJob(func(_ *rapid.T, job string) { c.follow(job) })
		actions["scale"] = onJob(func(t *rapid.T, job string) {
			c.wanted[job] = pick[int32](t, 1, 2, 4, 6, 9)
			c.follow(job)
		})
		actions["edit"] = c.on(func(t *rapid.T, name string) {
			switch {
			case !workload.Elastic(c.workload(name)):
				c.editWorkload(t, name)
			case oneIn(t, 2):
				c.edit(name, func(wl *kueue.Workload) { wl.Spec.Active = new(!workload.Active(wl)) })
			default:
				c.dropGrowthOf(name)
				c.remove(c.workload(name))
			}
		}, "running", "leaving", "earmarked", "waiting")
		t.Repeat(actions)
		c.comeToRest(t)
		shrinks += c.shrinks
		replaced += len(slices.DeleteFunc(all[*kueue.Workload](c.world), func(wl *kueue.Workload) bool { return !workload.Replaced(wl) }))
	})
	if shrinks == 0 || replaced == 0 {
		t.Errorf("the runs had %d shrinks and %d growths", shrinks, replaced)
	}
}

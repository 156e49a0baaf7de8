package responder

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
	_ "github.com/sluice/sluice/test/fixedseed"
)

func mayBorrow(cpus int64) func(*kueue.ClusterQueueSpec) {
	return func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit = resource.NewQuantity(cpus, resource.DecimalSI)
	}
}

func mayLend(cpus int64) func(*kueue.ClusterQueueSpec) {
	return func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups[0].Flavors[0].Resources[0].LendingLimit = resource.NewQuantity(cpus, resource.DecimalSI)
	}
}

func (r *report) whyOf(name string, readsAll bool) *api.Why {
	return r.why(r.find(r.named(name)), func(string) bool { return readsAll })
}

// onRack puts the flavor on one rack of two nodes with 4 CPUs, of which the second is as edit leaves it.
func (w *world) onRack(edit func(*corev1.Node)) {
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}, Spec: kueue.ResourceFlavorSpec{TopologyName: "racks"}},
		&kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "racks"}, Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: "rack"}, {NodeLabel: corev1.LabelHostname}}}})
	for _, name := range []string{"n1", "n2"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": "r", corev1.LabelHostname: name}}, Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourcePods: resource.MustParse("110")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}}
		if name == "n2" {
			edit(node)
		}
		w.add(placement.NewNode(node))
	}
}

func cordon(node *corev1.Node) {
	node.Spec = corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}}
}

func TestEndingTheJobsInTheWayLetsAJobStart(t *testing.T) {
	seen := map[api.State]int{}
	rapid.Check(t, func(rt *rapid.T) {
		w, queues := newWorld(), []string{"a", "b", "c"}
		placed, borrowingLimits := rapid.Bool().Draw(rt, "placed"), rapid.Bool().Draw(rt, "borrowingLimits")
		if placed {
			w.onRack(func(*corev1.Node) {})
		}
		w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "g"}})
		w.add(&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: "inner"}, Spec: kueue.CohortSpec{ParentName: "all"}})
		for _, name := range queues {
			cpus := rapid.Int64Range(1, 5).Draw(rt, "quota")
			w.queue(name, cpus, func(spec *kueue.ClusterQueueSpec) {
				spec.QueueingStrategy = rapid.SampledFrom([]kueue.QueueingStrategy{kueue.BestEffortFIFO, kueue.StrictFIFO}).Draw(rt, "strategy")
				spec.CohortName = rapid.SampledFrom([]string{"all", "inner", ""}).Draw(rt, "cohort")
				if spec.CohortName != "" && borrowingLimits && rapid.Bool().Draw(rt, "limited") {
					mayBorrow(rapid.Int64Range(0, 2).Draw(rt, "borrowingLimit"))(spec)
				}
				if spec.CohortName != "" && rapid.Bool().Draw(rt, "keeps") {
					mayLend(rapid.Int64Range(0, cpus).Draw(rt, "lendingLimit"))(spec)
				}
				if group := &spec.ResourceGroups[0]; !placed && rapid.Bool().Draw(rt, "twoFlavors") {
					second := *resource.NewQuantity(rapid.Int64Range(0, 3).Draw(rt, "secondQuota"), resource.DecimalSI)
					group.Flavors = append(group.Flavors, kueue.FlavorQuotas{Name: "g", Resources: []kueue.ResourceQuota{{Name: "cpu", NominalQuota: second}}})
				}
			})
			if rapid.Bool().Draw(rt, "capped") {
				w.policy(name, sluice.QueuePolicySpec{PerLocalQueue: &sluice.LocalQueueCaps{MaxRunning: new(int32(2))}})
			}
		}
		for i := range rapid.IntRange(2, 9).Draw(rt, "jobs") {
			w.run(rapid.SampledFrom(queues).Draw(rt, "queue"), fmt.Sprint("job-", i), rapid.IntRange(1, 3).Draw(rt, "cpus"), 60)
		}
		// Other waiting jobs could take what is freed, which is not what the advice is about.
		for _, row := range w.report(t.Context()).rows {
			if row.Admission == nil {
				w.engine.Forget(row.Workload)
			}
		}
		w.run("a", "it", rapid.IntRange(1, 5).Draw(rt, "asked"), 60)
		r := w.report(t.Context())
		why := r.whyOf("it", true)
		seen[why.State]++
		if why.State == api.Running {
			return
		}
		ending := r.holders(&r.rows[r.find(why.UID)], r.queues["a"], why.Needs)
		// Where quota alone is in the way, the end of any one of them frees some.
		if !placed && !borrowingLimits && r.queues["a"].Policy == nil && why.State == api.Waiting && len(ending) > 0 {
			first := r.rows[rapid.SampledFrom(ending).Draw(rt, "first")].Workload
			w.engine.Forget(first)
			sameFree := func(a, b api.Need) bool { return a.Free.Cmp(b.Free) == 0 }
			if slices.EqualFunc(why.Needs, w.report(t.Context()).whyOf("it", true).Needs, sameFree) {
				rt.Fatalf("it was told %q, but the end of %s frees nothing for it", r.brief("it"), first.Name)
			}
		}
		for at, row := range r.rows {
			if row.Admission != nil && (why.State == api.Never || slices.Contains(ending, at)) {
				w.engine.Forget(row.Workload)
			}
		}
		w.settle()
		// An answer is about one cause, and a job that has got its quota may then find the nodes full.
		if next := w.report(t.Context()); why.State == api.Waiting && why.Reason != "Nodes" && next.whyOf("it", true).Reason == "Nodes" {
			for _, at := range next.holders(&next.rows[next.find(why.UID)], next.queues["a"], next.whyOf("it", true).Needs) {
				w.engine.Forget(next.rows[at].Workload)
			}
			w.settle()
		}
		if started := w.report(t.Context()).whyOf("it", true).State == api.Running; started == (why.State == api.Never) || why.Reason == "" {
			rt.Fatalf("it was told %q for the reason %q, and afterwards it has started: %v", r.brief("it"), why.Reason, started)
		}
	})
	if seen[api.Waiting] == 0 || seen[api.Never] == 0 {
		t.Errorf("the cases were only %v", seen)
	}
}

func TestAtABorrowingLimitOnlyTheQueuesOwnJobsAreInTheWay(t *testing.T) {
	w := newWorld()
	w.queue("a", 1, inCohort, mayBorrow(1))
	w.queue("b", 9, inCohort)
	w.run("b", "bystander", 1, 60)
	w.run("a", "own", 2, 60)
	w.run("a", "it", 1, 60)
	if got := w.report(t.Context()).brief("it"); !strings.Contains(got, "1 hold: own(Running) |") {
		t.Error(got)
	}
}

func TestAJobWithinQuotaThatIsNotLentIsInNobodysWay(t *testing.T) {
	w := newWorld()
	w.queue("a", 1, inCohort)
	w.queue("b", 4, inCohort, mayLend(1))
	w.run("b", "bystander", 3, 60)
	w.run("a", "own", 2, 60)
	w.run("a", "it", 1, 60)
	if got := w.report(t.Context()).brief("it"); !strings.Contains(got, "1 hold: own(Running) |") {
		t.Error(got)
	}
}

func TestACohortThatCoversTheRestOfAJobIsNotInItsWay(t *testing.T) {
	w := newWorld()
	w.queue("a", 4, inCohort, mayLend(0), mayBorrow(1))
	w.queue("b", 4, inCohort)
	w.run("b", "bystander", 1, 60)
	w.run("a", "own", 2, 60)
	w.run("a", "it", 4, 60)
	if got := w.report(t.Context()).brief("it"); !strings.Contains(got, "1 hold: own(Running) |") {
		t.Error(got)
	}
}

func TestAGangIsBlockedUntilItsNodesReturn(t *testing.T) {
	for _, edit := range []func(*corev1.Node){cordon, func(node *corev1.Node) { node.Status.Conditions = nil }} {
		w := newWorld()
		w.onRack(edit)
		w.queue("a", 99)
		for name, pods := range map[string]int32{"fits": 2, "huge": 3} {
			w.run("a", name, 4, 60, func(wl *kueue.Workload) {
				wl.Spec.PodSets[0].Count, wl.Spec.PodSets[0].TopologyRequest = pods, &kueue.PodSetTopologyRequest{Required: "rack"}
			})
		}
		r := w.report(t.Context())
		if why := r.whyOf("fits", true); why.State != api.Blocked || why.Reason != api.ReasonNodesDown || strings.Contains(why.Cause, "never") {
			t.Errorf("got %s, %s: %s", why.State, why.Reason, why.Cause)
		}
		if why := r.whyOf("huge", true); why.State != api.Never {
			t.Errorf("a gang that would not fit all nodes is %s", why.State)
		}
	}
}

func TestACohortReclaimsForASmallJobAndTheVictimIsToldSo(t *testing.T) {
	w := newWorld()
	w.add(&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: "inner"}, Spec: kueue.CohortSpec{ParentName: "all"}})
	inner := func(spec *kueue.ClusterQueueSpec) {
		spec.CohortName, spec.Preemption = "inner", &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptAny}
	}
	w.queue("a", 0, inner)
	w.queue("idle", 4, inner)
	w.queue("b", 4, inCohort)
	w.run("b", "large", 8, 60, func(wl *kueue.Workload) { wl.Spec.Priority = new(int32(100)) })
	w.run("a", "small", 1, 60)
	r := w.report(t.Context())
	why := r.whyOf("large", true)
	if why.Reason != workload.ReasonPreempted || why.Preemptor == nil || why.Preemptor.Name != "small" || !strings.Contains(fmt.Sprint(why.Notes), "whatever its priority") {
		t.Fatalf("got %+v", why)
	}
	if by := r.whyOf("large", false).Preemptor; !by.Hidden || by.Name != "" {
		t.Errorf("somebody who may not read the preemptor sees %+v", by)
	}
}

func TestACauseLeadsWithAFlavorThatTheJobCouldUse(t *testing.T) {
	w := newWorld()
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "spot"}, Spec: kueue.ResourceFlavorSpec{NodeTaints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}}})
	w.queue("a", 1, func(spec *kueue.ClusterQueueSpec) {
		own := spec.ResourceGroups[0].Flavors[0]
		spec.ResourceGroups[0].Flavors = []kueue.FlavorQuotas{{Name: "spot", Resources: own.Resources}, own}
	})
	w.run("a", "other", 1, 60)
	w.run("a", "it", 1, 60)
	if why := w.report(t.Context()).whyOf("it", true); why.Reason != "Quota" || !strings.Contains(why.Cause, `"a": flavor "f" has too little cpu free (1 needed); flavor "spot"`) {
		t.Errorf("got %s: %s", why.Reason, why.Cause)
	}
}

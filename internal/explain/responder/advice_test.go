package responder

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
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

func addFlavor(spec *kueue.ClusterQueueSpec, name string, cpus int64) {
	group, nominal := &spec.ResourceGroups[0], *resource.NewQuantity(cpus, resource.DecimalSI)
	group.Flavors = append(group.Flavors, kueue.FlavorQuotas{Name: name, Resources: []kueue.ResourceQuota{{Name: "cpu", NominalQuota: nominal}}})
}

func (r *report) whyOf(name string) *api.Why {
	return r.why(r.find(r.named(name)), func(string) bool { return true })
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

func TestAJobWhoseEndWouldNotHelpIsNotInTheWay(t *testing.T) {
	type limits = []func(*kueue.ClusterQueueSpec)
	for name, c := range map[string]struct {
		own, other                             limits
		ownQuota, otherQuota, bystander, asked int
	}{
		"at a borrowingLimit":            {own: limits{mayBorrow(1)}, ownQuota: 1, otherQuota: 9, bystander: 1, asked: 1},
		"within quota that is not lent":  {other: limits{mayLend(1)}, ownQuota: 1, otherQuota: 4, bystander: 3, asked: 1},
		"the cohort covers what it must": {own: limits{mayLend(0), mayBorrow(1)}, ownQuota: 4, otherQuota: 4, bystander: 1, asked: 4},
	} {
		w := newWorld()
		w.queue("a", int64(c.ownQuota), append(c.own, inCohort)...)
		w.queue("b", int64(c.otherQuota), append(c.other, inCohort)...)
		w.run("b", "bystander", c.bystander, 60)
		w.run("a", "own", 2, 60)
		w.run("a", "it", c.asked, 60)
		if got := w.report(t.Context()).brief("it"); !strings.Contains(got, "1 hold: own(Running) |") {
			t.Errorf("%s: %s", name, got)
		}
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
		if why := r.whyOf("fits"); why.State != api.Blocked || why.Reason != api.ReasonNodesDown || strings.Contains(why.Cause, "never") {
			t.Errorf("got %s, %s: %s", why.State, why.Reason, why.Cause)
		}
		if why := r.whyOf("huge"); why.State != api.Never {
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
	if why := w.report(t.Context()).whyOf("large"); why.Reason != workload.ReasonPreempted || !strings.Contains(fmt.Sprint(why.Notes), "whatever its priority") {
		t.Errorf("got %+v", why)
	}
}

func TestACauseLeadsWithAFlavorThatTheJobCouldUse(t *testing.T) {
	w := newWorld()
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "spot"}, Spec: kueue.ResourceFlavorSpec{NodeTaints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}}})
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "tiny"}})
	w.queue("a", 1, func(spec *kueue.ClusterQueueSpec) {
		own := spec.ResourceGroups[0].Flavors[0]
		spec.ResourceGroups[0].Flavors = []kueue.FlavorQuotas{{Name: "spot", Resources: own.Resources}, {Name: "tiny", Resources: []kueue.ResourceQuota{{Name: "cpu"}}}, own}
	})
	w.run("a", "other", 1, 60)
	w.run("a", "it", 1, 60)
	const want = `"a": flavor "f" has too little cpu free (1 needed); flavor "tiny" is too small, with at most 0 cpu (1 needed); flavor "spot"`
	if why := w.report(t.Context()).whyOf("it"); why.Reason != "Quota" || !strings.Contains(why.Cause, want) {
		t.Errorf("got %s: %s", why.Reason, why.Cause)
	}
}

func TestAPlainJobAmongTopologiesIsToldTheCuresOnce(t *testing.T) {
	w := newWorld()
	w.onRack(func(*corev1.Node) {})
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "plain"}})
	w.queue("a", 4, func(spec *kueue.ClusterQueueSpec) { addFlavor(spec, "plain", 0) })
	w.run("a", "it", 1, 60)
	why := w.report(t.Context()).whyOf("it")
	for _, cure := range []string{"give every flavor a topologyName", "podset-unconstrained-topology=true", "one resource group"} {
		if why.State != api.Never || strings.Count(fmt.Sprint(why.Cause, why.Needs), cure) != 1 {
			t.Errorf("got %s and %q, want %q once", why.State, why.Cause, cure)
		}
	}
}

func TestAJobThatIsOutOfTheQueueIsToldNothingOfQuota(t *testing.T) {
	for name, edit := range map[string]func(*kueue.Workload){
		"after another": func(wl *kueue.Workload) {
			wl.Annotations = map[string]string{workload.AfterAnnotation: "workload/other"}
		},
		"held": func(wl *kueue.Workload) { wl.Spec.Active = new(false) },
	} {
		w := newWorld()
		w.queue("a", 1)
		w.run("a", "other", 1, 60)
		w.run("a", "it", 1, 60, edit)
		if why := w.report(t.Context()).whyOf("it"); why.Needs != nil || why.Holders.Count > 0 {
			t.Errorf("%s: got %+v", name, why)
		}
	}
}

func TestAJobThatBackfillDefersIsToldWhomTheEarlierJobWaitsFor(t *testing.T) {
	w := newWorld()
	w.queue("a", 1, inCohort)
	w.queue("b", 2, inCohort)
	w.queue("c", 2, inCohort, mayLend(0))
	w.policy("c", sluice.QueuePolicySpec{Backfill: true})
	w.run("c", "unlent", 2, 60)
	w.run("c", "earlier", 5, 60)
	w.run("a", "it", 3, 600)
	if why := w.report(t.Context()).whyOf("it"); why.Reason != "Backfill" || why.Holders.Count != 1 || why.Holders.Items[0].Name != "unlent" {
		t.Errorf("got %+v", why)
	}
}

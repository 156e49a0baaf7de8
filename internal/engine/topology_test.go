package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

func levelLabel(level string) string { return strings.Replace(level, "host", corev1.LabelHostname, 1) }

func (w *world) addTopology(name string, levels ...string) {
	topology := &kueue.Topology{ObjectMeta: named(name)}
	for _, level := range levels {
		topology.Spec.Levels = append(topology.Spec.Levels, kueue.TopologyLevel{NodeLabel: levelLabel(level)})
	}
	w.put(topology)
	w.put(&kueue.ResourceFlavor{ObjectMeta: named(name), Spec: kueue.ResourceFlavorSpec{TopologyName: name, NodeLabels: map[string]string{"pool": "p"}}})
}

// newNode also writes the CPUs in a label, from which the judge reads them.
func newNode(rack, name, cpus string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: named(name), Status: corev1.NodeStatus{
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus), corev1.ResourcePods: resource.MustParse("110")},
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	node.Labels = map[string]string{"pool": "p", "rack": rack, corev1.LabelHostname: name, "cpus": cpus}
	return node
}

func (w *world) addPod(name, node, cpus string) {
	pod := placement.NewPod(&corev1.Pod{ObjectMeta: inNamespace(name), Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}},
	}}}})
	pod.Labels = map[string]string{"cpus": cpus}
	w.put(pod)
}

func (w *world) listUnhealthy(name, node string) {
	w.edit(name, func(wl *kueue.Workload) { wl.Status.UnhealthyNodes = []kueue.UnhealthyNode{{Name: node}} })
}

func (s *script) putTopology() { s.addTopology(s.words[0], s.words[1:]...) }
func (s *script) putPod()      { s.addPod(s.words[0], s.words[1], s.words[2]) }
func (s *script) failNode()    { s.listUnhealthy(s.words[0], s.words[1]) }

func (s *script) putNodes() {
	for _, word := range s.words {
		rack, rest, _ := strings.Cut(word, "/")
		name, cpus, _ := strings.Cut(rest, "=")
		s.put(placement.NewNode(decodeInto(s, newNode(rack, name, cpus))))
	}
}

func (s *script) topologyRequest(group string) *kueue.PodSetTopologyRequest {
	request := &kueue.PodSetTopologyRequest{PodSetGroupName: group, Required: levelLabel(s.option("required", "")), Preferred: levelLabel(s.option("preferred", ""))}
	if level, size, found := strings.Cut(s.option("slices", ""), ":"); found {
		request.PodSetSliceRequiredTopology, request.PodSetSliceSize = levelLabel(level), new(int32(must(strconv.Atoi(size))))
	}
	return orNil(request, group != "" || placement.RuleOf(request) != nil)
}

// describeSites returns text such as "n1=1 | n1=3 n2=1", with a part for each pod set.
func describeSites(wl *kueue.Workload) string {
	var parts []string
	for _, assigned := range ptr.Deref(wl.Status.Admission, kueue.Admission{}).PodSetAssignments {
		var items []string
		for _, d := range workload.DecodeTopology(assigned.TopologyAssignment) {
			items = append(items, fmt.Sprintf("%s=%d", strings.Join(d.Values, "/"), d.Count))
		}
		parts = append(parts, strings.TrimSpace(strings.Join(items, " ")+" "+string(assigned.DelayedTopologyRequest)))
	}
	return cmp.Or(strings.Join(parts, " | "), "none")
}

func cpusOf(podSet kueue.PodSet) int {
	return int(must(must(workload.ReadPod(podSet.Template.Raw)).Spec()).Containers[0].Resources.Requests.Cpu().Value())
}

// cpusByHost returns what a Workload takes of each node.
func cpusByHost(wl *kueue.Workload) map[string]int { return cpusByHostWithout(wl, nil) }

// cpusByHostWithout leaves out the last pods of an elastic job.
func cpusByHostWithout(wl *kueue.Workload, last workload.Counts) map[string]int {
	cpus := map[string]int{}
	for i := 0; workload.HasQuota(wl) && i < len(wl.Spec.PodSets); i++ {
		if stored := wl.Status.Admission.PodSetAssignments[i].TopologyAssignment; stored != nil && workload.ByHost(stored.Levels) {
			// An elastic job that has no pods keeps its first domains.
			left := int32(math.MaxInt32)
			if workload.Elastic(wl) {
				left = workload.Granted(wl)[wl.Spec.PodSets[i].Name] - last[wl.Spec.PodSets[i].Name]
			}
			for _, d := range workload.DecodeTopology(stored) {
				cpus[d.Values[0]] += int(min(d.Count, left)) * cpusOf(wl.Spec.PodSets[i])
				left -= min(d.Count, left)
			}
		}
	}
	return cpus
}

// freeCPUs counts anew what each node has left beside the foreign pods and the Workloads that stay.
func (w *world) freeCPUs(m *model, stays func(*kueue.Workload) bool) map[string]int {
	free := map[string]int{}
	for _, node := range all[*placement.Node](w) {
		free[node.Name] = must(strconv.Atoi(node.Labels["cpus"]))
	}
	for _, pod := range all[*placement.Pod](w) {
		free[pod.NodeName] -= must(strconv.Atoi(pod.Labels["cpus"]))
	}
	for _, wl := range m.workloads {
		for host, cpus := range cpusByHost(wl) {
			if p := m.predecessor(wl); p != nil {
				cpus = max(cpus-cpusByHost(p)[host], 0)
			}
			if stays(wl) {
				free[host] -= cpus
			}
		}
	}
	return free
}

func anybody(*kueue.Workload) bool { return true }

// judgeSites checks that new pods go only where there is room, and that all pods have a place.
func (w *world) judgeSites(m *model, d *Decision, want *kueue.Workload) {
	w.t.Helper()
	before := cpusByHost(cmp.Or(m.predecessor(want), d.Workload))
	for host, cpus := range cpusByHost(want) {
		if free := w.freeCPUs(m, anybody)[host]; cpus > before[host] && cpus-before[host] > free {
			w.fail("%s puts %d CPUs on %s, which has %d", want.Name, cpus-before[host], host, free)
		}
	}
	for _, assigned := range want.Status.Admission.PodSetAssignments {
		placed := int32(0)
		for _, domain := range workload.DecodeTopology(assigned.TopologyAssignment) {
			placed += domain.Count
		}
		if assigned.TopologyAssignment != nil && placed != *assigned.Count && placed != workload.Granted(want)[assigned.Name] {
			w.fail("%s has a place for %d of %d pods", want.Name, placed, *assigned.Count)
		}
	}
}

// rackHolds reports whether a rack has room for a Workload's only pod set, or the nodes have if it needs no rack.
func (w *world) rackHolds(wl *kueue.Workload, free map[string]int) bool {
	podSet, slots := wl.Spec.PodSets[0], map[string]int{}
	count := ptr.Deref(podSet.MinCount, podSet.Count)
	if workload.HasQuota(wl) {
		count = *wl.Status.Admission.PodSetAssignments[0].Count
	}
	if workload.Predecessor(wl) != "" {
		count = 1
	}
	for _, node := range all[*placement.Node](w) {
		rack := node.Labels[ptr.Deref(podSet.TopologyRequest, kueue.PodSetTopologyRequest{}).Required]
		slots[rack] += max(free[node.Name], 0) / cpusOf(podSet)
		if slots[rack] >= int(count) {
			return true
		}
	}
	return false
}

// judgeVictimsOnNodes checks that the policy allows each victim, and that they make room.
func (w *world) judgeVictimsOnNodes(m *model, victims []*Decision) {
	w.t.Helper()
	preemptor := victims[0].Preemption.For
	if workload.EarmarkOf(preemptor) == nil && !workload.HasQuota(preemptor) {
		w.fail("%s preempts before its hold is stored", preemptor.Name)
	}
	for _, d := range victims {
		if !mayEvict(m.queueOf(preemptor), preemptor, d.Workload) {
			w.fail("%s may not preempt %s", preemptor.Name, d.Workload.Name)
		}
	}
	// It may also count on the surplus pods that other preemptors have marked.
	free := w.freeCPUs(m, w.outlastsPass)
	for victim, marked := range w.engine.chains.marked {
		if wl := m.workloads[victim.obj.Name]; w.outlastsPass(wl) {
			left := cpusByHostWithout(wl, marked)
			for host, cpus := range cpusByHost(wl) {
				free[host] += cpus - left[host]
			}
		}
	}
	// A preemptor whose placement is put off preempts for quota alone.
	if (workload.HasQuota(preemptor) || m.queueOf(preemptor).Spec.AdmissionChecksStrategy == nil) && !w.rackHolds(preemptor, free) {
		w.fail("%s preempts in vain", preemptor.Name)
	}
}

// outlastsPass is false for the victims of other preemptors too, on whose room this one may count.
func (w *world) outlastsPass(wl *kueue.Workload) bool {
	return w.engine.entries[wl.UID].role == running
}

// checkNodesAtRest holds once nobody is stopping: a Workload waits only for quota or for nodes.
func (w *world) checkNodesAtRest(exact bool) {
	w.t.Helper()
	m := w.model()
	now, _ := m.usage()
	if held := w.namesIn("earmarked"); len(held) > 0 {
		w.fail("%v wait for victims, and there are none", held)
	}
	for held := range w.engine.nodes.earmarked {
		w.fail("%s keeps nodes, and waits for no victim", held.obj.Name)
	}
	for name, wl := range m.workloads {
		if state(wl) == "running" && len(wl.Status.UnhealthyNodes) > 0 && workload.Is(wl, workload.Admitted) {
			w.fail("%s is neither repaired nor evicted", name)
		}
		w.checkOneRack(wl)
		if !exact || len(wl.Spec.PodSets) > 1 {
			continue
		}
		if state(wl) == "running" && workload.AwaitsTopology(wl) && workload.ChecksReady(wl) && w.rackHolds(wl, w.freeCPUs(m, anybody)) {
			w.fail("%s is not placed although its checks have passed and there are nodes", name)
		}
		if state(wl) != "waiting" {
			continue
		}
		cq := m.queueOf(wl)
		for _, c := range m.choices(wl, cq, leastCounts(wl)) {
			if m.fits(cq.Name, c.need, now) && w.rackHolds(wl, w.freeCPUs(m, anybody)) {
				w.fail("%s waits although it has quota and nodes", name)
			}
		}
	}
}

// checkOneRack is for an elastic job, whose pods are placed at different times.
func (w *world) checkOneRack(wl *kueue.Workload) {
	if request := wl.Spec.PodSets[0].TopologyRequest; !workload.Elastic(wl) || request == nil || request.Required == "" {
		return
	}
	racks := sets.New[string]()
	for host := range cpusByHost(wl) {
		if node := get[placement.Node](w, host); node != nil {
			racks.Insert(node.Labels["rack"])
		}
	}
	if len(racks) > 1 {
		w.fail("%s is in the racks %v", wl.Name, racks)
	}
}

// TestModelOnNodes mixes queues of several trees on the same nodes with failing nodes, foreign pods, late writes and crashes.
func TestModelOnNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, Config{FairSharing: rapid.SampledFrom([][]Strategy{nil, {FinalShare, InitialShare}}).Draw(t, "fair")})
		number := func(label string, least, most int) int { return rapid.IntRange(least, most).Draw(t, label) }
		pick := func(names []string, act func(string)) {
			if len(names) > 0 {
				act(rapid.SampledFrom(names).Draw(t, "name"))
			}
		}
		putNode := func(n int) {
			w.put(placement.NewNode(newNode(fmt.Sprint("r", n%2), fmt.Sprint("n", n), strconv.Itoa(number("cpus", 2, 6)))))
		}
		w.addTopology("f", "rack", "host")
		// With these a Workload may rightly wait although the model finds room for it.
		twist := rapid.SampledFrom([]string{"", "", "", "racks only", "strict", "backfill", "elastic", "elastic"}).Draw(t, "twist")
		if twist == "racks only" {
			w.addTopology("g", "rack")
		} else {
			w.addTopology("g", "rack", "host")
		}
		w.put(&kueue.AdmissionCheck{
			ObjectMeta: named("grow"), Spec: kueue.AdmissionCheckSpec{ControllerName: provisioningController},
			Status: kueue.AdmissionCheckStatus{Conditions: []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue}}},
		})
		for n := range 4 {
			putNode(n)
		}
		for i, cohort := range []string{"c", "c", ""} {
			cq := newClusterQueue(fmt.Sprint("q", i), cohort, fmt.Sprintf("%c:cpu=%d", "ffg"[i], number("quota", 4, 16)))
			cq.Spec.Preemption = &kueue.ClusterQueuePreemption{
				WithinClusterQueue:  rapid.SampledFrom([]kueue.PreemptionPolicy{kueue.PreemptLowerPriority, kueue.PreemptNever}).Draw(t, "own"),
				ReclaimWithinCohort: rapid.SampledFrom([]kueue.PreemptionPolicy{kueue.PreemptAny, kueue.PreemptLowerPriority, kueue.PreemptNever}).Draw(t, "reclaim"),
			}
			if number("provisions", 0, 3) == 3 {
				cq.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: "grow"}}}
			}
			switch twist {
			case "strict":
				cq.Spec.QueueingStrategy = kueue.StrictFIFO
			case "backfill":
				w.put(&sluice.QueuePolicy{ObjectMeta: named(cq.Name), Spec: sluice.QueuePolicySpec{Backfill: true}})
			}
			w.put(cq)
			w.put(newLocalQueue(cq.Name, cq.Name))
		}
		rest := func() {
			w.resume()
			w.settle()
			for rounds := 0; len(w.namesIn("leaving")) > 0; rounds++ {
				if rounds > 50 {
					w.fail("the preemptions do not end")
				}
				w.release(w.namesIn("leaving")[0])
				w.settle()
			}
			w.checkNodesAtRest(twist == "")
		}
		for step := range number("steps", 10, 60) {
			w.now = w.now.Add(time.Second)
			switch action := number("action", 0, 20); action {
			case 0, 1, 2, 3, 4, 5:
				var podSets []kueue.PodSet
				for i := range 1 + action/5 {
					podSet := newPodSet(fmt.Sprint("set", i), int32(number("count", 1, 4)), fmt.Sprint("cpu=", number("cpu", 1, 3)), nil)
					podSet.TopologyRequest = rapid.SampledFrom([]*kueue.PodSetTopologyRequest{{Required: "rack"}, {Preferred: "rack"}, nil}).Draw(t, "request")
					podSet.MinCount = orNil(new(int32(1)), action == 4)
					podSets = append(podSets, podSet)
				}
				wl := newWorkload(fmt.Sprint("w", step), fmt.Sprint("q", number("queue", 0, 2)), int32(number("priority", 0, 3)), podSets...)
				if twist == "elastic" && action < 3 {
					markSlice(wl, workload.ElasticPodSet{Min: new(int32(1))})
					w.wanted[wl.Name] = int32(number("wanted", 1, 6))
				}
				w.put(wl)
			case 6:
				pick(w.namesIn("running"), w.finish)
			case 7:
				pick(w.namesIn("leaving"), w.release)
			case 8:
				w.addPod(fmt.Sprint("p", number("pod", 0, 1)), fmt.Sprint("n", number("node", 0, 4)), strconv.Itoa(number("cpus", 0, 2)))
			case 9:
				putNode(number("node", 0, 4))
			case 10:
				if node := get[placement.Node](w, fmt.Sprint("n", number("node", 0, 4))); node != nil {
					w.remove(node)
					for _, name := range w.namesIn("running") {
						if cpusByHost(w.workload(name))[node.Name] > 0 {
							w.listUnhealthy(name, node.Name)
						}
					}
				}
			case 11:
				w.restart(rapid.Permutation(w.keys()).Draw(t, "order"))
			case 12, 13:
				w.decide()
			case 14:
				if len(w.flights) > 0 {
					w.land(number("flight", 0, len(w.flights)-1))
				}
			case 15, 16:
				w.settle()
			case 17, 18:
				pick(w.namesIn("running"), func(name string) {
					w.edit(name, func(wl *kueue.Workload) {
						for i := range wl.Status.AdmissionChecks {
							wl.Status.AdmissionChecks[i].State = kueue.CheckReady
						}
					})
				})
			case 19:
				if len(w.flights) > 0 {
					w.refuse(number("flight", 0, len(w.flights)-1))
				}
			default:
				rest()
			}
		}
		rest()
		keys := w.keys()
		slices.Reverse(keys)
		w.checkRebuild(keys)
	})
}

func TestAHeartbeatWakesNobody(t *testing.T) {
	w := newWorld(t, Config{})
	w.addTopology("f", "host")
	w.put(newClusterQueue("q", "", "f:cpu=9"))
	w.put(newLocalQueue("q", "q"))
	w.put(placement.NewNode(newNode("r1", "n1", "1")))
	w.put(newWorkload("big", "q", 0, newPodSet("main", 1, "cpu=2", nil)))
	w.settle()
	w.settle() // Storing the cause was news.
	before := w.engine.Evaluations()
	w.put(placement.NewNode(newNode("r1", "n1", "1")))
	w.settle()
	if w.engine.Evaluations() != before {
		t.Error("an unchanged node led to an evaluation")
	}
	w.put(placement.NewNode(newNode("r1", "n1", "2")))
	w.settle()
	if state(w.workload("big")) != "running" {
		t.Error("a larger node did not start the Workload")
	}
}

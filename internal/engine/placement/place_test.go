package placement

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

const hostLevel = corev1.LabelHostname

var (
	byHost = scopeOf("block", "rack", hostLevel)
	byRack = scopeOf("block", "rack")
)

func scopeOf(levels ...string) *Scope {
	topology := &kueue.Topology{}
	for _, level := range levels {
		topology.Spec.Levels = append(topology.Spec.Levels, kueue.TopologyLevel{NodeLabel: level})
	}
	return NewScope(topology, map[string]string{"pool": "p"})
}

func cpus(n int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

// nodeAt reads a path such as "b1/r1/n1".
func nodeAt(path string, cores int) *corev1.Node {
	values := strings.Split(path, "/")
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-" + values[2], Labels: map[string]string{"pool": "p", "block": values[0], "rack": values[1], hostLevel: values[2]}},
		Status:     corev1.NodeStatus{Allocatable: cpus(cores), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	return node
}

func (c *Cluster) add(node *corev1.Node) { c.SetNode(node.Name, NewNode(node)) }

func (c *Cluster) run(pod *corev1.Pod) { c.SetPod(types.NamespacedName{Name: pod.Name}, NewPod(pod)) }

func clusterOf(nodes string) *Cluster {
	c := NewCluster()
	for word := range strings.FieldsSeq(nodes) {
		path, text, _ := strings.Cut(word, "=")
		cores, _ := strconv.Atoi(text)
		c.add(nodeAt(path, cores))
	}
	return c
}

func podOn(name, node string, cores int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		NodeName: "node-" + node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(cores)}}},
	}}
}

func podsOf(cores int, spec corev1.PodSpec) *Pods {
	return NewPods(map[corev1.ResourceName]quota.Amount{corev1.ResourceCPU: quota.Amount(cores * 1000)}, &spec, nil)
}

func request(count int32, cores int, rule Rule) Request {
	return Request{Scope: byHost, Pods: podsOf(cores, corev1.PodSpec{}), Count: count, Rule: rule}
}

func required(level string, layers ...kueue.SliceConstraint) Rule { return Rule{level, true, layers} }

func preferred(level string, layers ...kueue.SliceConstraint) Rule { return Rule{level, false, layers} }

func per(size int32, level string) kueue.SliceConstraint {
	return kueue.SliceConstraint{Topology: level, Size: size}
}

func describe(bookings []*Booking) string {
	var parts []string
	for _, b := range bookings {
		var items []string
		for _, d := range b.Domains {
			items = append(items, fmt.Sprintf("%s=%d", d.Values[len(d.Values)-1], d.Count))
		}
		parts = append(parts, strings.Join(items, " "))
	}
	return strings.Join(parts, " | ")
}

func wantPlaced(t *testing.T, c *Cluster, want string, requests ...Request) []*Booking {
	t.Helper()
	bookings := c.Place(requests, AtOnce)
	if got := describe(bookings); got != want {
		t.Errorf("placed as %q, want %q", got, want)
	}
	return bookings
}

func (c *Cluster) start(bookings ...*Booking) {
	for _, b := range bookings {
		c.Book(b, Now)
		c.Book(b, Later)
	}
}

const sixNodes = "b1/r1/n1=4 b1/r1/n2=2 b1/r2/n3=3 b1/r2/n4=1 b2/r3/n5=5 b2/r3/n6=3"

func TestPacking(t *testing.T) {
	for _, tc := range []struct {
		name  string
		rule  Rule
		count int32
		want  string
	}{
		{"the tightest rack", required("rack"), 5, "n1=4 n2=1"},
		{"no rack is large enough", required("rack"), 9, ""},
		{"up to a block", preferred("rack"), 9, "n1=4 n2=2 n3=3"},
		{"over both blocks", preferred("rack"), 12, "n3=3 n4=1 n5=5 n6=3"},
		{"the smallest node that holds all", Rule{}, 3, "n3=3"},
		{"from the smallest node up", Rule{}, 7, "n2=2 n3=3 n4=1 n6=1"},
		{"slices on hosts", required("block", per(2, hostLevel)), 8, "n1=4 n2=2 n3=2"},
		{"slices alone", preferred("", per(4, "rack")), 4, "n5=1 n6=3"},
		{"slices in slices", preferred("block", per(4, "rack"), per(2, hostLevel)), 8, "n1=2 n2=2 n5=2 n6=2"},
		{"three layers", preferred("", per(6, "block"), per(2, "rack"), per(2, hostLevel)), 12, "n1=2 n2=2 n3=2 n5=4 n6=2"},
		{"a last slice that is not whole", required("block", per(2, hostLevel)), 7, "n6=2 n5=5"},
		{"a short slice in a short slice", preferred("", per(4, "rack"), per(2, hostLevel)), 11, "n5=2 n6=2 n1=2 n2=2 n3=2 n4=1"},
	} {
		t.Run(tc.name, func(t *testing.T) { wantPlaced(t, clusterOf(sixNodes), tc.want, request(tc.count, 1, tc.rule)) })
	}
}

func grouped(requests ...Request) []Request {
	for i := range requests {
		requests[i].Group = "g"
	}
	return requests
}

func onto(hostname string, r Request) Request {
	r.Pods = podsOf(1, corev1.PodSpec{NodeSelector: map[string]string{hostLevel: hostname}})
	return r
}

func TestLeaders(t *testing.T) {
	rack := required("rack")
	wantPlaced(t, clusterOf(sixNodes), "n1=1 | n1=3 n2=1", grouped(request(1, 1, rack), request(4, 1, rack))...)
	wantPlaced(t, clusterOf("b/r/n2=2 b/r/n3=3 b/r/n4=4"), "n2=1 n3=1 n4=2 | n3=1", grouped(request(4, 2, rack), request(1, 1, rack))...)
	wantPlaced(t, clusterOf(sixNodes), "n6=1 | n5=2 n6=2", grouped(onto("n6", request(1, 1, rack)), request(4, 1, rack))...)
}

func TestRoomIsAllocatableLessForeignPodsAndAssignments(t *testing.T) {
	c := clusterOf("b/r/n=16")
	c.run(podOn("daemon", "n", 1))
	ended := podOn("ended", "n", 9)
	ended.Status.Phase = corev1.PodSucceeded
	c.run(ended)
	booked := wantPlaced(t, c, "n=2", request(2, 4, Rule{}))
	c.start(booked...)
	wantPlaced(t, c, "n=3", request(3, 2, Rule{}))
	wantPlaced(t, c, "", request(4, 2, Rule{}))

	ours := types.NamespacedName{Name: "ours"}
	c.SetPod(ours, StartedPod("node-n", sizeOf(4), nil))
	wantPlaced(t, c, "", request(3, 2, Rule{}))
	c.SetPod(ours, StartedPod("node-n", sizeOf(4), booked[0]))
	wantPlaced(t, c, "n=3", request(3, 2, Rule{}))
	// A pod that has grown takes the difference too.
	c.SetPod(ours, StartedPod("node-n", sizeOf(6), booked[0]))
	wantPlaced(t, c, "", request(3, 2, Rule{}))
	wantPlaced(t, c, "n=2", request(2, 2, Rule{}))
}

func sizeOf(cores int) Size { return SizeOf(cpus(cores)) }

func TestNodesThatTakeNoPod(t *testing.T) {
	taint := func(effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k", Effect: effect}} }
	}
	affinity := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "ssd", Operator: corev1.NodeSelectorOpExists}}}},
	}}}
	for _, tc := range []struct {
		edit func(*corev1.Node)
		spec corev1.PodSpec
		want string
	}{
		{edit: func(n *corev1.Node) { n.Status.Conditions = nil }, want: "1 not ready"},
		{edit: func(n *corev1.Node) { n.Spec.Unschedulable = true }, want: "1 cordoned"},
		{edit: func(n *corev1.Node) { delete(n.Labels, "rack") }, want: "1 without the label rack"},
		{edit: func(n *corev1.Node) { delete(n.Labels, "pool") }, want: "No node has the flavor's nodeLabels"},
		{edit: func(n *corev1.Node) { delete(n.Status.Allocatable, corev1.ResourcePods) }, want: "too little pods"},
		{edit: taint(corev1.TaintEffectNoSchedule), want: "1 with the taint k:NoSchedule"},
		{edit: taint(corev1.TaintEffectPreferNoSchedule)},
		{edit: taint(corev1.TaintEffectNoExecute), spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "k"}}}},
		{edit: taint(corev1.TaintEffectNoExecute), spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "k", TolerationSeconds: new(int64(9))}}}, want: "the taint"},
		{spec: corev1.PodSpec{NodeSelector: map[string]string{"ssd": "yes"}}, want: "1 outside the nodeSelector"},
		{spec: corev1.PodSpec{Affinity: affinity}, want: "1 outside the node affinity"},
		{spec: corev1.PodSpec{Affinity: affinity}, edit: func(n *corev1.Node) { n.Labels["ssd"] = "" }},
	} {
		for _, scope := range []*Scope{byHost, byRack} {
			c, node := NewCluster(), nodeAt("b/r/n", 4)
			if tc.edit != nil {
				tc.edit(node)
			}
			c.add(node)
			misfit := c.Explain([]Request{{Scope: scope, Pods: podsOf(1, tc.spec), Count: 1}}, AtOnce, true)
			if misfit == nil != (tc.want == "") || misfit != nil && !strings.Contains(misfit.Detail, tc.want) {
				t.Errorf("in %v got %+v, want %q", scope.Levels, misfit, tc.want)
			}
		}
	}
}

func TestSelectorsFollowTheLabelsOfEachNode(t *testing.T) {
	c, r := clusterOf(sixNodes), request(5, 1, Rule{})
	r.Pods = podsOf(1, corev1.PodSpec{NodeSelector: map[string]string{"disk": "ssd"}})
	label := func(path string, cores int, disk string) {
		node := nodeAt(path, cores)
		node.Labels["disk"] = disk
		c.add(node)
	}
	label("b1/r1/n2", 2, "ssd")
	label("b1/r2/n3", 3, "hdd")
	wantPlaced(t, c, "", r)
	label("b1/r2/n3", 3, "ssd")
	wantPlaced(t, c, "n2=2 n3=3", r)
}

func TestBoundPodsCountOnTheirNodesWhereOnlyRacksAreAssigned(t *testing.T) {
	c := clusterOf("b/r/n1=8 b/r/n2=8")
	small, big := request(2, 2, Rule{}), request(1, 8, Rule{})
	small.Scope, small.Owner, big.Scope = byRack, Owner{Workload: "w", PodSet: "main"}, byRack
	booked := wantPlaced(t, c, "r=2", small)
	c.start(booked...)
	wantPlaced(t, c, "r=1", big)
	for _, node := range []string{"n1", "n2"} {
		c.SetPod(types.NamespacedName{Name: node}, StartedPod("node-"+node, sizeOf(2), booked[0]))
	}
	wantPlaced(t, c, "", big)
	wantPlaced(t, c, "n1=1 n2=1", request(2, 6, Rule{}))
	c.Unbook(booked[0], Now)
	c.Unbook(booked[0], Later)
	wantPlaced(t, c, "r=1", big)
}

func TestRulesThatCannotBeFollowed(t *testing.T) {
	for want, rule := range map[string]Rule{
		"no level zone":        required("zone"),
		"no level shelf":       required("rack", per(2, "shelf")),
		"slices of 0":          required("rack", per(0, "rack")),
		"above":                required("rack", per(2, "block")),
		"level rack below":     required("block", per(4, "rack"), per(2, "rack")),
		"as whole slices of 3": required("block", per(4, "rack"), per(3, hostLevel)),
	} {
		if err := rule.Check(byHost); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReplacement(t *testing.T) {
	for _, tc := range []struct {
		name, nodes      string
		requests         []Request
		placed, replaced string
	}{
		{"a pod set with no other node goes anywhere", "b/r1/bad=2 b/r2/n2=3", []Request{request(2, 1, required("rack"))}, "bad=2", "n2=2"},
		{"onto nodes in use", "b/r1/bad=2 b/r1/n1=3 b/r1/n2=1", []Request{request(4, 1, preferred("", per(1, "rack")))}, "bad=2 n1=1 n2=1", "n1=3 n2=1"},
		{
			"a broken slice is mended in its rack", "b/r1/bad=1 b/r1/n1=1 b/r1/n2=9 b/r2/n3=1",
			[]Request{request(2, 1, preferred("", per(2, "rack")))}, "bad=1 n1=1", "n1=1 n2=1",
		},
		{"or not at all", "b/r1/bad=1 b/r1/n1=1 b/r2/n3=1", []Request{request(2, 1, preferred("", per(2, "rack")))}, "bad=1 n1=1", ""},
		{
			"a leader stays with its workers", "b/r1/bad=1 b/r1/n1=4 b/r1/n2=5 b/r2/n3=1",
			grouped(onto("bad", request(1, 1, required("rack"))), request(2, 4, required("rack"))), "bad=1 | n1=1 n2=1", "n2=1",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := clusterOf(tc.nodes)
			bookings := wantPlaced(t, c, tc.placed, tc.requests...)
			c.start(bookings...)
			c.SetNode("node-bad", nil)
			tc.requests[0].Pods = podsOf(1, corev1.PodSpec{})
			if replaced, err := c.Replace(tc.requests, bookings, []string{"bad"}); describe(replaced) != tc.replaced {
				t.Errorf("got %q, %v; want %q", describe(replaced), err, tc.replaced)
			}
		})
	}
}

func TestRepairsTellAShortSliceFromABrokenOne(t *testing.T) {
	repair := func(c *Cluster, r Request, bookings []*Booking, failed, want string) []*Booking {
		t.Helper()
		c.start(bookings...)
		c.SetNode("node-"+failed, nil)
		replaced, err := c.Replace([]Request{r}, bookings, []string{failed})
		if describe(replaced) != want {
			t.Fatalf("without %s got %q, %v; want %q", failed, describe(replaced), err, want)
		}
		c.Unbook(bookings[0], Now)
		c.Unbook(bookings[0], Later)
		return replaced
	}
	c, r := clusterOf("b/r1/n1=2 b/r2/n2=2 b/r2/n3=2"), request(6, 1, preferred("", per(4, "rack")))
	bookings := wantPlaced(t, c, "n2=2 n3=2 n1=2", r)
	c.add(nodeAt("b/r1/n4", 2))
	c.add(nodeAt("b/r2/n5", 2))
	bookings = repair(c, r, bookings, "n2", "n3=2 n5=2 n1=2")
	c.add(nodeAt("b/r2/n6", 2))
	bookings = repair(c, r, bookings, "n3", "n5=2 n6=2 n1=2")
	c.add(nodeAt("b/r0/n7", 2))
	repair(c, r, bookings, "n1", "n5=2 n6=2 n7=2")

	// The four pods that are left look like a whole slice, but the first two ranks were lost.
	c = clusterOf("b/r1/n1=2 b/r1/n2=4")
	bookings = wantPlaced(t, c, "n1=2 n2=4", r)
	c.add(nodeAt("b/r0/n3", 2))
	c.add(nodeAt("b/r1/n4", 3))
	repair(c, r, bookings, "n1", "n2=4 n4=2")
}

func TestAHeartbeatIsNoChange(t *testing.T) {
	node := nodeAt("b/r/n", 4)
	node.Spec.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.Now())}}
	later := node.DeepCopy()
	later.ResourceVersion, later.Status.Conditions[0].LastHeartbeatTime = "2", metav1.Now()
	if !NewNode(node).Equal(NewNode(later)) {
		t.Error("a heartbeat changed the node")
	}
}

// BenchmarkPlace puts 1,000 pods on 50,000 nodes, a third of which are partly taken. Nothing is known of the
// pods' size beforehand, so each run counts the room on every node. With "selector" the filter is new too, and with
// "arrival" a node has just joined. "first" has no index at all.
func BenchmarkPlace(b *testing.B) {
	c := NewCluster()
	for n := range 50_000 {
		node := nodeAt(fmt.Sprintf("b%d/r%d/gpu-%d", n/2000, n/40, n), 96)
		node.Status.Allocatable[corev1.ResourceMemory], node.Labels["disk"] = resource.MustParse("1Ti"), "ssd"
		c.add(node)
		if n%3 == 0 {
			c.run(podOn(node.Name, node.Labels[hostLevel], n%90))
		}
	}
	for _, tc := range []struct {
		name     string
		rule     Rule
		leader   bool
		selector bool
		arrival  bool
		first    bool
	}{
		{name: "required", rule: required("block")},
		{name: "preferred", rule: preferred("rack")},
		{name: "unconstrained"},
		{name: "slices", rule: preferred("block", per(20, "rack"), per(2, hostLevel))},
		{name: "short", rule: preferred("block", per(48, "rack"), per(2, hostLevel))},
		{name: "leader", rule: required("block"), leader: true},
		{name: "selector", rule: required("block"), selector: true},
		{name: "arrival", rule: required("block"), arrival: true},
		{name: "first", rule: required("block"), first: true},
	} {
		b.Run(tc.name, func(b *testing.B) {
			place := func(n int) {
				var spec corev1.PodSpec
				if tc.selector {
					spec = corev1.PodSpec{NodeSelector: map[string]string{"disk": "ssd"}, Tolerations: []corev1.Toleration{{Key: strconv.Itoa(n)}}}
				}
				if tc.first {
					c.DropIndexes()
				}
				if tc.arrival {
					c.add(nodeAt(fmt.Sprint("b0/r0/new-", n), 96))
				}
				pods := NewPods(map[corev1.ResourceName]quota.Amount{corev1.ResourceCPU: 48_000, corev1.ResourceMemory: quota.Amount(1<<30 + n)}, &spec, nil)
				requests := []Request{{Scope: byHost, Pods: pods, Count: 1000, Rule: tc.rule}}
				if tc.leader {
					requests = grouped(requests[0], request(1, 1, tc.rule))
				}
				bookings := c.Place(requests, AtOnce)
				if bookings == nil {
					b.Fatal("no room")
				}
				workload.EncodeTopology(bookings[0].Levels, bookings[0].Domains)
			}
			c.DropIndexes()
			place(0)
			runtime.GC()
			start := cpuTime(b)
			for n := 1; b.Loop(); n++ {
				place(n)
			}
			b.ReportMetric((cpuTime(b)-start).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

package placement

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

// The defaults make a quick run that repeats. For a long one: -rapid.checks=20000 -rapid.seed=0.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// model is a small cluster that shares no arithmetic with the real one.
type model struct {
	nodes    map[string]*corev1.Node
	pods     map[string]*corev1.Pod
	bookings []*Booking
}

// spot is a node as the checker sees it.
type spot struct {
	labels map[string]string
	free   int
}

func coresOf(p *Pods) int { return int(p.need.of(corev1.ResourceCPU) / 1000) }

// spots has the nodes that take pods, with the CPUs left by the foreign pods and the bookings that name hosts.
func (m *model) spots() (spots []spot) {
	for _, name := range slices.Sorted(maps.Keys(m.nodes)) {
		node := m.nodes[name]
		s := spot{node.Labels, int(node.Status.Allocatable.Cpu().Value())}
		for _, pod := range m.pods {
			if pod.Spec.NodeName == name {
				s.free -= int(pod.Spec.Containers[0].Resources.Requests.Cpu().Value())
			}
		}
		for _, b := range m.bookings {
			for _, d := range b.Domains {
				if len(d.Values) == 3 && d.Values[2] == node.Labels[hostLevel] {
					s.free -= int(d.Count) * coresOf(b.Pods)
				}
			}
		}
		s.free = max(s.free, 0)
		if !node.Spec.Unschedulable && len(node.Spec.Taints) == 0 {
			spots = append(spots, s)
		}
	}
	return spots
}

func (s spot) domain(level string) string {
	path := ""
	for _, each := range byHost.Levels[:slices.Index(byHost.Levels, level)+1] {
		path += s.labels[each] + "/"
	}
	return path
}

// valid checks so many workers on each spot, and a leader on one unless that is -1.
func valid(spots []spot, requests []Request, counts []int, leader int) bool {
	r, total, domains := requests[0], 0, map[string]bool{}
	for i, s := range spots {
		used := counts[i] * coresOf(r.Pods)
		if i == leader {
			used += coresOf(requests[1].Pods)
		}
		total += counts[i]
		if used > s.free {
			return false
		} else if used > 0 {
			domains[s.domain(r.Level)] = true
		}
	}
	// Only the last slice of a layer may be short, and it lies in the last of the layer before.
	short := ""
	for _, layer := range r.Slices {
		inDomain := map[string]int{}
		for i, s := range spots {
			inDomain[s.domain(layer.Topology)] += counts[i]
		}
		maps.DeleteFunc(inDomain, func(_ string, count int) bool { return count%int(layer.Size) == 0 })
		for domain := range inDomain {
			if len(inDomain) > 1 || !strings.HasPrefix(domain, short) {
				return false
			}
			short = domain
		}
	}
	return total == int(r.Count) && (!r.Required || len(domains) == 1)
}

// exists tries every way to put the pods on the spots, and keeps to those that pass.
func exists(spots []spot, requests []Request, passes func(counts []int, leader int) bool) bool {
	counts := make([]int, len(spots))
	var try func(i, rest int) bool
	try = func(i, rest int) bool {
		if i == len(spots) {
			for leader := -1; rest == 0 && leader < len(spots); leader++ {
				if leader >= 0 == (len(requests) == 2) && valid(spots, requests, counts, leader) && passes(counts, leader) {
					return true
				}
			}
			return false
		}
		for counts[i] = 0; counts[i] <= rest && counts[i]*coresOf(requests[0].Pods) <= spots[i].free; counts[i]++ {
			if try(i+1, rest-counts[i]) {
				return true
			}
		}
		return false
	}
	return try(0, int(requests[0].Count))
}

// agrees reports whether pods on spots are what the bookings say.
func agrees(spots []spot, bookings []*Booking, counts []int, leader int) bool {
	level := bookings[0].Levels[len(bookings[0].Levels)-1]
	rest := map[string]int{}
	for _, d := range bookings[0].Domains {
		rest[strings.Join(d.Values, "/")+"/"] += int(d.Count)
	}
	for i, s := range spots {
		rest[s.domain(level)] -= counts[i]
	}
	maps.DeleteFunc(rest, func(_ string, count int) bool { return count == 0 })
	return len(rest) == 0 && (leader < 0 || spots[leader].domain(level) == strings.Join(bookings[1].Domains[0].Values, "/")+"/")
}

// checkRanks fills the domains in their order, and wants each run of ranks in one domain of its layer.
func checkRanks(t *rapid.T, r Request, bookings []*Booking) {
	var paths [][]string
	for _, d := range bookings[0].Domains {
		paths = append(paths, slices.Repeat([][]string{d.Values}, int(d.Count))...)
	}
	if len(paths) != int(r.Count) {
		t.Fatalf("%+v is placed as %q", r, describe(bookings))
	}
	for _, layer := range r.Slices {
		depth := slices.Index(r.Scope.Levels, layer.Topology) + 1
		for rank, path := range paths {
			if !slices.Equal(path[:depth], paths[rank-rank%int(layer.Size)][:depth]) {
				t.Fatalf("%+v is placed as %q, which parts rank %d from its slice", r, describe(bookings), rank)
			}
		}
	}
}

// checkRepairs fails one node of a pod set after another, in a cluster of its own.
func (m *model) checkRepairs(t *rapid.T, requests []Request, bookings []*Booking) {
	for c := m.rebuilt(t); bookings != nil; {
		checkRanks(t, requests[0], bookings)
		failed, old := rapid.SampledFrom(bookings[0].Domains).Draw(t, "failed").Values[2], bookings[0]
		c.start(old)
		c.SetNode("node-"+failed, nil)
		bookings, _ = c.Replace(requests, bookings, []string{failed})
		c.Unbook(old, Now)
		c.Unbook(old, Later)
	}
}

func drawRequests(t *rapid.T, scope *Scope) []Request {
	var rule Rule
	depth := rapid.IntRange(0, len(scope.Levels)).Draw(t, "level")
	if depth > 0 {
		rule.Level, rule.Required = scope.Levels[depth-1], rapid.Bool().Draw(t, "required")
	}
	size := int32(1)
	for _, level := range slices.Backward(scope.Levels[max(depth-1, 0):]) {
		if rapid.Bool().Draw(t, "sliced") {
			size *= rapid.Int32Range(1, 3).Draw(t, "factor")
			rule.Slices = slices.Insert(rule.Slices, 0, per(size, level))
		}
	}
	requests := []Request{request(rapid.Int32Range(1, 7).Draw(t, "count"), rapid.IntRange(1, 3).Draw(t, "cores"), rule)}
	if requests[0].Count%size == 0 && rapid.IntRange(0, 2).Draw(t, "leader") == 2 {
		requests = grouped(requests[0], request(1, rapid.IntRange(1, 4).Draw(t, "leader's cores"), rule))
	}
	for i := range requests {
		requests[i].Scope, requests[i].Owner.Workload = scope, rapid.StringMatching("[a-z]{8}").Draw(t, "name")
	}
	return requests
}

func (m *model) rebuilt(t *rapid.T) *Cluster {
	c := NewCluster()
	c.start(rapid.Permutation(m.bookings).Draw(t, "order")...)
	for _, pod := range m.pods {
		c.run(pod)
	}
	for _, node := range m.nodes {
		c.add(node)
	}
	return c
}

// TestPlacementsAgainstBruteForce changes a cluster step by step. Every placement must be valid, a request
// is refused only if no placement exists, and a cluster that is built anew gives the same answer.
func TestPlacementsAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, m := NewCluster(), &model{nodes: map[string]*corev1.Node{}, pods: map[string]*corev1.Pod{}}
		number := func(label string, most int) int { return rapid.IntRange(0, most).Draw(t, label) }
		putNode := func(n int) {
			node := nodeAt(fmt.Sprintf("b%d/r%d/n%d", number("block", 1), number("rack", 1), n), 8-number("cores", 7))
			switch number("state", 9) {
			case 8:
				node.Spec.Unschedulable = true
			case 9:
				node.Spec.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
			}
			m.nodes[node.Name] = node
			c.add(node)
		}
		for n := range 6 {
			putNode(n)
		}
		for range 30 {
			switch n := number("node", 6); number("action", 9) {
			case 5:
				putNode(n)
			case 6:
				delete(m.nodes, fmt.Sprint("node-n", n))
				c.SetNode(fmt.Sprint("node-n", n), nil)
			case 7:
				pod := podOn(fmt.Sprint(number("pod", 2)), fmt.Sprint("n", n), number("cores", 3))
				m.pods[pod.Name] = pod
				c.run(pod)
			case 8:
				delete(m.pods, fmt.Sprint(n))
				c.SetPod(types.NamespacedName{Name: fmt.Sprint(n)}, nil)
			case 9:
				if n < len(m.bookings) {
					c.Unbook(m.bookings[n], Now)
					c.Unbook(m.bookings[n], Later)
					m.bookings = slices.Delete(m.bookings, n, n+1)
				}
			default:
				m.placeAndJudge(t, c)
			}
		}
	})
}

func (m *model) placeAndJudge(t *rapid.T, c *Cluster) {
	requests := drawRequests(t, rapid.SampledFrom([]*Scope{byHost, byHost, byRack}).Draw(t, "scope"))
	bookings, spots := c.Place(requests, AtOnce), m.spots()
	if anew := m.rebuilt(t).Place(requests, AtOnce); describe(anew) != describe(bookings) || c.HasRoom(requests, AtOnce) != (bookings != nil) {
		t.Fatalf("placed as %q, but as %q in a new cluster, and HasRoom says %v", describe(bookings), describe(anew), c.HasRoom(requests, AtOnce))
	}
	// The model does not know where the pods of a booking without hosts are, and takes their room to be free.
	exact := !slices.ContainsFunc(m.bookings, func(b *Booking) bool { return len(b.Levels) < 3 })
	if bookings == nil {
		if exact && exists(spots, requests, func([]int, int) bool { return true }) {
			t.Fatalf("%+v is refused, but fits %v", requests, spots)
		}
		return
	}
	if !exists(spots, requests, func(counts []int, leader int) bool { return agrees(spots, bookings, counts, leader) }) {
		t.Fatalf("%+v is placed as %q, which does not fit %v", requests, describe(bookings), spots)
	}
	checkRanks(t, requests[0], bookings)
	if len(requests) == 1 && requests[0].Scope == byHost {
		m.checkRepairs(t, requests, bookings)
	}
	if strict := slices.Clone(requests); exact && strict[0].Level != "" && !strict[0].Required {
		strict[0].Required = true
		if exists(spots, strict, func([]int, int) bool { return true }) && !exists(spots, strict, func(counts []int, leader int) bool { return agrees(spots, bookings, counts, leader) }) {
			t.Fatalf("%+v is spread as %q, although one domain of %v holds it", requests, describe(bookings), spots)
		}
	}
	if rapid.Bool().Draw(t, "starts") {
		c.start(bookings...)
		m.bookings = append(m.bookings, bookings...)
	}
}

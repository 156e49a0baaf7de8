package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Misfit says which request Place fails on, and why.
type Misfit struct {
	Owner Owner
	// Lack says what is missing. It has no number that changes with the free room, so it can be stored without constant rewrites.
	Lack string
	// Detail says how many pods fit, and why the other nodes take none.
	Detail string
}

// Explain says why the requests do not fit, or returns nil if they do. Detail visits every node, so it is set only if detailed is.
func (c *Cluster) Explain(requests []Request, ledger Ledger, detailed bool) (misfit *Misfit) {
	c.place(requests, ledger, func(workers, leader *Request) {
		misfit = &Misfit{Owner: workers.Owner, Lack: workers.describeLack(leader)}
		if detailed {
			misfit.Detail = c.detail(workers, leader, ledger)
		}
	})
	return misfit
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (r *Request) describeLack(leader *Request) string {
	pods := counted(int(r.Count), "pod")
	for _, layer := range r.Slices {
		pods += fmt.Sprintf(", in slices of %d to a %s", layer.Size, layer.Topology)
	}
	if leader != nil && int(r.Count)%r.unit() != 0 {
		pods += ", where the shorter last slice needs the room of a whole one"
	}
	if leader != nil {
		pods += ", and their leader"
	}
	if r.Required {
		return fmt.Sprintf("no %s with room for %s", r.Level, pods)
	}
	return "no room for " + pods
}

func (c *Cluster) detail(r, leader *Request, ledger Ledger) string {
	p := c.packer(r, nil, ledger)
	tree, depth, best := p.tree, 0, int32(0)
	if r.Required && len(tree.members) > 0 {
		depth = tree.scope.depthOf(r.Level)
	}
	for d := range int32(len(p.sums[depth])) {
		if p.room(depth, d) > p.room(depth, best) {
			best = d
		}
	}
	room := p.room(depth, best)
	text := fmt.Sprintf("%d of %s fit", min(room, int(r.Count)), counted(int(r.Count), "pod"))
	if r.unit() > 1 {
		text += " in whole slices"
	}
	if depth > 0 && room > 0 {
		text += fmt.Sprintf(" in the roomiest %s (%s)", r.Level, strings.Join(tree.pathTo(depth, best), "/"))
	}
	if room >= p.count && leader != nil {
		text += ", but not with their leader"
	}
	nodes, causes := c.countNodesByObstacle(r, ledger)
	if nodes == 0 {
		return text + ". No node has the flavor's nodeLabels"
	}
	var parts []string
	if causes[""] > 0 {
		total := 0
		for _, pods := range p.sums[tree.nodes()] {
			total += pods
		}
		parts = append(parts, fmt.Sprintf("%d with room for %s in all", causes[""], counted(total, "pod")))
	}
	delete(causes, "")
	const maxCauses = 8
	order := slices.SortedFunc(maps.Keys(causes), func(a, b string) int { return cmp.Or(causes[b]-causes[a], cmp.Compare(a, b)) })
	for _, cause := range order[:min(len(order), maxCauses)] {
		parts = append(parts, fmt.Sprint(causes[cause], " ", cause))
	}
	if len(order) > maxCauses {
		parts = append(parts, "and more")
	}
	return fmt.Sprintf("%s. Of %s: %s", text, counted(nodes, "node"), strings.Join(parts, ", "))
}

// countNodesByObstacle counts the flavor's nodes by the reason why they take no pod. Those that do take one count under "".
func (c *Cluster) countNodesByObstacle(r *Request, ledger Ledger) (nodes int, causes map[string]int) {
	causes = map[string]int{}
	for _, h := range c.byID {
		if h.node != nil && hasAll(h.node.Labels, r.Scope.Labels) {
			nodes++
			causes[r.obstacle(h, ledger)]++
		}
	}
	return nodes, causes
}

func (r *Request) obstacle(h *host, ledger Ledger) string {
	for _, level := range r.Scope.Levels {
		if _, found := h.node.Labels[level]; !found {
			return "without the label " + level
		}
	}
	if why := r.Pods.exclusion(h.node); why != "" {
		return why
	}
	for _, a := range r.Pods.need {
		if h.available(a, Bare) < a.value {
			return "with " + a.lack() + " even when empty"
		}
	}
	for _, f := range r.Fences {
		if f.covers(h.node) {
			return f.why
		}
	}
	for _, a := range r.Pods.need {
		if h.available(a, ledger) < a.value {
			return "with " + a.lack() + " free"
		}
	}
	return ""
}

func (a amount) lack() string {
	if a.demand != nil {
		return "too few matching devices"
	}
	return "too little " + string(a.name)
}

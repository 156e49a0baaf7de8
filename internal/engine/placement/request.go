package placement

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
)

// Scope is the nodes of a flavor, as a Topology groups them.
type Scope struct {
	Levels []string
	Labels map[string]string
	key    string
}

// NewScope returns the scope of the nodes that have all these labels, and a label for each level.
func NewScope(topology *kueue.Topology, labels map[string]string) *Scope {
	s := &Scope{Labels: labels}
	for _, level := range topology.Spec.Levels {
		s.Levels = append(s.Levels, level.NodeLabel)
	}
	s.key = fmt.Sprintf("%q%q", s.Levels, labels)
	return s
}

// pathOf returns a node's value at each level. It is nil if the node, which may be nil, is out of scope.
func (s *Scope) pathOf(node *Node) []string {
	if node == nil || !hasAll(node.Labels, s.Labels) {
		return nil
	}
	path := make([]string, len(s.Levels))
	for i, level := range s.Levels {
		var found bool
		path[i], found = node.Labels[level]
		if !found {
			return nil
		}
	}
	return path
}

// depthOf returns the depth of a level, where the whole scope has depth 0. It also returns 0 for an unknown level.
func (s *Scope) depthOf(level string) int { return slices.Index(s.Levels, level) + 1 }

func hasAll(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if got, found := labels[key]; !found || got != value {
			return false
		}
	}
	return true
}

// Pods says what each of a set of identical pods needs of its node.
type Pods struct {
	need        amounts
	selector    map[string]string
	affinity    *nodeaffinity.LazyErrorNodeSelector
	tolerations []corev1.Toleration
	// reach selects the nodes that can use each of their shared claims that has devices already.
	reach []*nodeaffinity.LazyErrorNodeSelector
	avoid []string
	// keys are the node labels that the selector and affinity read. byName means that the pods also choose nodes by name.
	keys   []string
	byName bool
	// filter is a cache key: pods with the same filter are accepted by the same nodes.
	filter string
	// ignoresDown means that cordoned and unready nodes count as usable.
	ignoresDown bool
}

// NewPods reads the selector, required node affinity and tolerations of spec. The pods keep off the hostnames in avoid.
func NewPods(requests map[corev1.ResourceName]quota.Amount, spec *corev1.PodSpec, avoid []string) *Pods {
	p := &Pods{need: amounts{{name: corev1.ResourcePods, value: 1}}, selector: spec.NodeSelector, tolerations: spec.Tolerations, avoid: avoid}
	for name, value := range requests {
		if name != corev1.ResourcePods {
			p.need = append(p.need, amount{name: name, value: value})
		}
	}
	p.need = p.need.normalized()
	var required *corev1.NodeSelector
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		required = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	p.keys, p.byName = slices.Collect(maps.Keys(p.selector)), len(avoid) > 0
	if required != nil {
		p.affinity = nodeaffinity.NewLazyErrorNodeSelector(required)
		for _, term := range required.NodeSelectorTerms {
			p.byName = p.byName || len(term.MatchFields) > 0
			for _, expression := range term.MatchExpressions {
				p.keys = append(p.keys, expression.Key)
			}
		}
	}
	filter, _ := json.Marshal([]any{p.selector, required, p.tolerations, avoid}) // They were decoded from JSON.
	p.filter = string(filter)
	return p
}

// onNodesThatAreDown returns a copy of p that may also go to cordoned and unready nodes, which Kubernetes marks with taints as well.
func (p *Pods) onNodesThatAreDown() *Pods {
	lenient := *p
	lenient.ignoresDown, lenient.filter, lenient.tolerations = true, "down"+p.filter, slices.Clone(p.tolerations)
	for _, key := range []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		lenient.tolerations = append(lenient.tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return &lenient
}

// unusable says why no pod can go to n, or returns "". The text continues a phrase such as "3 nodes".
func (n *Node) unusable() string {
	switch {
	case n.Ready != corev1.ConditionTrue:
		return "not ready"
	case n.Unschedulable:
		return "cordoned"
	}
	return ""
}

// exclusion says why the pods cannot go to n however empty it is, or returns "". The text continues a phrase such as "3 nodes".
func (p *Pods) exclusion(n *Node) string {
	if why := n.unusable(); why != "" && !p.ignoresDown {
		return why
	}
	for i := range n.Taints {
		if !Tolerates(p.tolerations, &n.Taints[i]) {
			return "with the taint " + n.Taints[i].ToString()
		}
	}
	if len(p.avoid) > 0 && slices.Contains(p.avoid, n.Hostname()) {
		return "failed"
	}
	if len(p.selector) > 0 && !hasAll(n.Labels, p.selector) {
		return "outside the nodeSelector"
	}
	if p.affinity != nil {
		// A term that does not parse matches no node in the scheduler either.
		if matches, _ := p.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}); !matches {
			return "outside the node affinity"
		}
	}
	if !p.reachesClaims(n) {
		return "out of reach of a shared claim's devices"
	}
	return ""
}

// Rule says how close together the pods of a pod set must be. The zero value lets them go anywhere.
type Rule struct {
	// Level is that of a required or preferred domain.
	Level    string
	Required bool
	// Slices go from the widest level to the narrowest.
	Slices []kueue.SliceConstraint
}

// RuleOf returns nil if the request, which may be nil, asks for no placement.
func RuleOf(request *kueue.PodSetTopologyRequest) *Rule {
	if request == nil {
		return nil
	}
	rule := Rule{Level: request.Preferred, Slices: request.PodsetSliceRequiredTopologyConstraints}
	if request.Required != "" {
		rule.Level, rule.Required = request.Required, true
	}
	if len(rule.Slices) == 0 && request.PodSetSliceRequiredTopology != "" {
		rule.Slices = []kueue.SliceConstraint{{Topology: request.PodSetSliceRequiredTopology, Size: ptr.Deref(request.PodSetSliceSize, 0)}}
	}
	if rule.Level == "" && len(rule.Slices) == 0 && !ptr.Deref(request.Unconstrained, false) {
		return nil
	}
	return &rule
}

// Check says why r cannot be followed in s. The error's text continues the name of the Topology.
func (r *Rule) Check(s *Scope) error {
	if r.Level != "" && s.depthOf(r.Level) == 0 {
		return fmt.Errorf("has no level %s", r.Level)
	}
	for i, layer := range r.Slices {
		switch depth := s.depthOf(layer.Topology); {
		case depth == 0:
			return fmt.Errorf("has no level %s", layer.Topology)
		case layer.Size < 1:
			return fmt.Errorf("cannot hold slices of %d pods", layer.Size)
		case depth < s.depthOf(r.Level):
			return fmt.Errorf("has the slices' level %s above the pod set's level %s", layer.Topology, r.Level)
		case i > 0 && depth <= s.depthOf(r.Slices[i-1].Topology):
			return fmt.Errorf("does not have the slice level %s below %s", layer.Topology, r.Slices[i-1].Topology)
		case i > 0 && r.Slices[i-1].Size%layer.Size != 0:
			return fmt.Errorf("cannot hold slices of %d pods as whole slices of %d", r.Slices[i-1].Size, layer.Size)
		}
	}
	return nil
}

// Request is a pod set that is to be placed. Its Rule must have passed Check.
type Request struct {
	Owner Owner
	Scope *Scope
	Pods  *Pods
	Count int32
	Rule
	// Group pairs a leader with its workers. The leader is the smaller pod set, or the second of two equal ones, and goes to one node.
	Group string
	// Fences keep its pods off some nodes, however empty those are.
	Fences []*Fence
	// within is the path of the domain that replacements, or the new pods of a growing job, must go to.
	within []string
}

func (r *Request) booking() *Booking {
	return &Booking{Owner: r.Owner, Pods: r.Pods, Labels: r.Scope.Labels, Levels: r.Scope.Levels}
}

// unit is the size of the outermost slices.
func (r *Request) unit() int {
	if len(r.Slices) == 0 {
		return 1
	}
	return int(r.Slices[0].Size)
}

package inventory

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/device"
)

const (
	answersKept = 8192
	// mostPods is more than a node runs. It ends the count for claims that take nothing.
	mostPods = 256
)

// room is one version of the devices that a node can reach, and of their allocations.
type room struct {
	pools       []*pool
	allocations []*allocation
	// answers has the result for each question's key. All rooms share it.
	answers *lru.Cache
}

// question is how many more pods with some asks fit on a node.
type question struct {
	node  *corev1.Node
	pools []*pool
	// taken are allocated already. pending has the asks of each booked pod that has no devices yet.
	taken   []resourcev1.DeviceRequestAllocationResult
	pending [][]device.Ask
	// Each further pod needs each, and the first of them also needs once.
	once, each []device.Ask
}

// Slots implements device.Room.
func (r *room) Slots(host device.Host, demand *device.Demand) int {
	q := r.question(host, demand)
	if len(q.once)+len(q.each) == 0 {
		return mostPods
	}
	key := q.key()
	if answer, found := r.answers.Get(key); found {
		return answer.(int)
	}
	answer := q.answer()
	r.answers.Add(key, answer)
	return answer
}

// question sorts the host's pods into those that have their devices, and those that have yet to get them.
func (r *room) question(host device.Host, demand *device.Demand) *question {
	q := &question{node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: host.Name, Labels: host.Labels}}, pools: r.pools}
	allocations := r.allocations
	if host.Bare {
		allocations = nil
	}
	taken, served := make([]bool, len(allocations)), map[corev1.ResourceName]int{}
	for _, pod := range host.Started {
		has := false
		for i, allocated := range allocations {
			if slices.Contains(allocated.startedPods, pod.Name) {
				taken[i], has = true, true
			}
		}
		if has {
			served[pod.BookedAs]++
		}
	}
	var shared []string
	// met reports whether an ask needs no further devices.
	met := func(ask device.Ask) bool {
		if ask.Shared == "" {
			return ask.InsteadOf != "" && host.Advertises(ask.InsteadOf)
		}
		if i := slices.IndexFunc(allocations, func(a *allocation) bool { return a.claim == ask.Shared }); i >= 0 {
			taken[i] = true
			return true
		}
		shared = append(shared, ask.Shared)
		return slices.Index(shared, ask.Shared) < len(shared)-1
	}
	for _, b := range slices.SortedFunc(slices.Values(host.Booked), func(a, b device.Booked) int { return cmp.Compare(a.Demand.Name, b.Demand.Name) }) {
		for range min(b.Pods, mostPods) {
			if served[b.Demand.Name] > 0 {
				served[b.Demand.Name]--
			} else if asks := slices.DeleteFunc(slices.Clone(b.Demand.Asks), met); len(asks) > 0 {
				q.pending = append(q.pending, asks)
			}
		}
	}
	for _, ask := range demand.Asks {
		switch {
		case met(ask):
		case ask.Shared != "":
			q.once = append(q.once, ask)
		default:
			q.each = append(q.each, ask)
		}
	}
	for i, allocated := range allocations {
		for _, result := range allocated.results {
			// The pod that has a device of several nodes may be on another, of which the host says nothing.
			if taken[i] || len(allocated.startedPods) == 0 || !r.isLocal(result) {
				q.taken = append(q.taken, result)
			}
		}
	}
	return q
}

func (r *room) isLocal(result resourcev1.DeviceRequestAllocationResult) bool {
	return slices.ContainsFunc(r.pools, func(p *pool) bool { return p.node != "" && p.id == poolID{result.Driver, result.Pool} })
}

// key is the same for questions with the same answer. It leaves out the names of nodes and devices, and has what the asks
// make of a device's attributes in place of those. So a thousand like nodes need the allocator once.
func (q *question) key() string {
	key := make([]byte, 0, 256)
	var distinct []device.Ask
	for _, asks := range append([][]device.Ask{q.once, q.each}, q.pending...) {
		for _, ask := range asks {
			key = append(key, ask.Digest...)
			if !slices.ContainsFunc(distinct, func(other device.Ask) bool { return other.Digest == ask.Digest }) {
				distinct = append(distinct, ask)
			}
		}
		key = append(key, ';')
	}
	for _, p := range q.pools {
		key = q.appendUse(append(key, p.layout[:]...), p)
	}
	for _, ask := range distinct {
		for _, a := range alternativesOf(ask.Devices) {
			for _, p := range q.pools {
				m := p.match(a.selection)
				key = binary.AppendUvarint(appendFlag(key, m.err != nil || p.classes[a.class] == nil), uint64(len(m.devices)))
				for _, index := range m.devices {
					key = binary.AppendUvarint(key, uint64(index))
				}
			}
		}
		for _, constraint := range ask.Devices.Constraints {
			key = q.appendGroups(key, string(ptr.Deref(cmp.Or(constraint.MatchAttribute, constraint.DistinctAttribute), "")))
		}
	}
	return string(key)
}

// appendUse appends, for each device of p, whether the node reaches it and how it is taken.
func (q *question) appendUse(key []byte, p *pool) []byte {
	for _, d := range p.devices {
		key = appendFlag(key, p.node != "" || d.reaches(q.node))
		for _, result := range q.taken {
			if result.Device == d.Name && result.Pool == p.id.name && result.Driver == p.id.driver {
				key = append(key, 't')
				if result.ShareID != nil {
					consumed, _ := json.Marshal(result.ConsumedCapacity) // Quantities always encode.
					key = append(key, consumed...)
				}
			}
		}
	}
	return key
}

func (d poolDevice) onAllNodes() bool {
	return ptr.Deref(d.slice.Spec.AllNodes, false) || ptr.Deref(d.AllNodes, false)
}

func (d poolDevice) reaches(node *corev1.Node) bool {
	name, all, selector := d.slice.Spec.NodeName, d.slice.Spec.AllNodes, d.slice.Spec.NodeSelector
	if ptr.Deref(d.slice.Spec.PerDeviceNodeSelection, false) {
		name, all, selector = d.NodeName, d.AllNodes, d.NodeSelector
	}
	reaches, _ := structured.NodeMatches(features, node, ptr.Deref(name, ""), ptr.Deref(all, false), selector) // One that does not parse matches no node.
	return reaches
}

// appendGroups appends which devices have the same value of an attribute, by numbering the values as they appear.
func (q *question) appendGroups(key []byte, attribute string) []byte {
	groups := map[string]int{}
	for _, p := range q.pools {
		for _, d := range p.devices {
			value, has := d.Attributes[resourcev1.QualifiedName(attribute)]
			if short, own := strings.CutPrefix(attribute, p.id.driver+"/"); !has && own {
				value, has = d.Attributes[resourcev1.QualifiedName(short)]
			}
			encoded, _ := value.Marshal() // It has only plain fields.
			if has && groups[string(encoded)] == 0 {
				groups[string(encoded)] = len(groups) + 1
			}
			key = binary.AppendUvarint(key, uint64(groups[string(encoded)]))
		}
	}
	return key
}

func appendFlag(key []byte, set bool) []byte {
	if set {
		return append(key, 1)
	}
	return append(key, 0)
}

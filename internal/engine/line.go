package engine

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"k8s.io/utils/third_party/forked/golang/btree"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// shape is all that admission reads of a Workload, apart from its queue and its place in the order.
// Priority is not in it: whatever a line's head cannot get by preemption, nobody behind it can.
type shape struct {
	PodSets []podSetShape
	// PreemptionGated keeps the Workload from preempting.
	PreemptionGated bool `json:",omitempty"`
	// Problem says why the Workload cannot be read.
	Problem string `json:",omitempty"`
}

type podSetShape struct {
	Name string
	// Count leaves out reclaimable pods. MinCount equals it without partial admission.
	Count, MinCount int32
	// Group joins the pod sets that must get the same flavors.
	Group         string `json:",omitempty"`
	WantsTopology bool   `json:",omitempty"`
	Pod           workload.Pod
}

func shapeOf(wl *kueue.Workload) shape {
	s := shape{PreemptionGated: preemptionGated(wl)}
	if len(wl.Spec.PodSets) == 0 {
		s.Problem = "spec.podSets is empty"
	}
	for i, podSet := range wl.Spec.PodSets {
		pod, err := workload.ReadPod(podSet.Template.Raw)
		if err != nil {
			return shape{Problem: fmt.Sprintf("spec.podSets[%d].template: %v", i, err)}
		}
		count := max(podSet.Count-workload.Reclaimable(wl, podSet.Name), 0)
		topology := ptr.Deref(podSet.TopologyRequest, kueue.PodSetTopologyRequest{})
		s.PodSets = append(s.PodSets, podSetShape{
			Name: podSet.Name, Count: count, MinCount: min(ptr.Deref(podSet.MinCount, count), count), Pod: pod,
			Group: topology.PodSetGroupName,
			WantsTopology: topology.Required != "" || topology.Preferred != "" || ptr.Deref(topology.Unconstrained, false) ||
				topology.PodSetSliceRequiredTopology != "" || len(topology.PodsetSliceRequiredTopologyConstraints) > 0,
		})
	}
	return s
}

func preemptionGated(wl *kueue.Workload) bool {
	return slices.ContainsFunc(wl.Spec.PreemptionGates, func(gate kueue.PreemptionGate) bool {
		return !slices.ContainsFunc(wl.Status.PreemptionGates, func(state kueue.PreemptionGateState) bool {
			return state.Name == gate.Name && state.Position == kueue.GateOpen
		})
	})
}

// sameShape saves reading the templates again at every status change.
func sameShape(a, b *kueue.Workload) bool {
	return a.Spec.QueueName == b.Spec.QueueName && preemptionGated(a) == preemptionGated(b) &&
		slices.Equal(a.Status.ReclaimablePods, b.Status.ReclaimablePods) && reflect.DeepEqual(a.Spec.PodSets, b.Spec.PodSets)
}

// line is the Workloads of one LocalQueue and shape that have no stored reservation.
type line struct {
	local *localQueue
	key   string
	shape shape
	specs []*corev1.PodSpec

	members int
	waiting *btree.BTree[*entry]
	head    *entry
	aside   sets.Set[*entry]

	// perPod is what one pod of each pod set costs, or nil if that is not known.
	perPod []requests
	// A line either has a queue and a plan, or is barred: no quota could help it.
	queue  *clusterQueue
	plan   *plan
	barred Cause
	// cause is why it waits, as last explained.
	cause Cause
}

const lineDegree = 32

func (e *Engine) joinLine(w *entry) {
	if w.line != nil {
		return
	}
	lq, s := e.localQueue(w.obj.Namespace, w.obj.Spec.QueueName), shapeOf(w.obj)
	key, _ := json.Marshal(s) // All raw parts of a shape were decoded from JSON.
	l := lq.lines[string(key)]
	if l == nil {
		l = newLine(lq, string(key), s)
		lq.lines[l.key] = l
		e.unresolved.Insert(l)
	}
	l.members++
	w.line = l
}

func newLine(lq *localQueue, key string, s shape) *line {
	l := &line{local: lq, key: key, shape: s, aside: sets.New[*entry]()}
	l.waiting = btree.New(lineDegree, func(a, b *entry) bool { return queueOrder(a, b) < 0 })
	for i, podSet := range s.PodSets {
		spec, err := podSet.Pod.Spec()
		if err != nil {
			l.shape.Problem = fmt.Sprintf("spec.podSets[%d].template: %v", i, err)
			break
		}
		l.specs = append(l.specs, spec)
	}
	return l
}

// leaveLine is for an entry that has been lifted.
func (e *Engine) leaveLine(w *entry) {
	l := w.line
	if l == nil {
		return
	}
	w.line = nil
	if l.members--; l.members > 0 {
		return
	}
	e.withdraw(l)
	delete(l.local.lines, l.key)
	e.unresolved.Delete(l)
	e.suspectLines.Delete(l)
	e.dropIfUnused(l.local)
}

func (l *line) add(w *entry) {
	if w.role != waiting {
		l.aside.Insert(w)
		return
	}
	l.waiting.ReplaceOrInsert(w)
	if l.head == nil || queueOrder(w, l.head) < 0 {
		l.head = w
	}
}

func (l *line) remove(w *entry) {
	switch {
	case w.role != waiting:
		l.aside.Delete(w)
	case w == l.head:
		l.waiting.DeleteMin()
		l.head, _ = l.waiting.Min()
	default:
		l.waiting.Delete(w)
	}
}

// wakeLine asks for the head of l to be evaluated.
func (e *Engine) wakeLine(l *line) {
	if l.queue != nil {
		l.queue.awake.Insert(l)
		e.visit(l.queue.node.tree)
	}
}

// withdraw takes l out of its ClusterQueue.
func (e *Engine) withdraw(l *line) {
	q := l.queue
	if q == nil {
		return
	}
	q.lines.Delete(l)
	q.awake.Delete(l)
	l.queue, l.plan = nil, nil
	// The line may have had the head, which held up the others.
	if q.policy.strict && !e.stale && e.queues[q.name] == q {
		e.wake(q.node.tree, false)
	}
}

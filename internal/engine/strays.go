package engine

import (
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// The controllers keep a Workload's admission until its pods have gone. A stray pod is one that has outlived it all the
// same: its job's controller made it a moment too late, or another controller, an earlier release or an administrator
// took the admission away. Strays are charged to an entry that stands for no stored object. It counts as stopping, so no
// decision is ever made about it.

// strayPrefix begins the UID of a stand-in.
const strayPrefix = "pods/"

// leftoverPriority is that of the pods of a job that has ended. They have no work to lose, and are the first victims.
const leftoverPriority = math.MinInt32

// chargesStaying reports whether even the strays of g that are not terminating are charged. They are while the Workload
// that was released under them exists, since its controller is about to stop them. Any other pod that names no admitted
// Workload is no queue's, like a pod without labels, and nobody would ever stop it if it were charged.
func (e *Engine) chargesStaying(g *workloadPods) bool {
	return g.released != nil && e.entries[g.released.UID] != nil
}

// chargeStray returns the entry that is charged for a group without an admitted Workload, or nil.
func (e *Engine) chargeStray(g *workloadPods) *entry {
	wl := e.standInFor(g)
	switch {
	case wl == nil:
		e.dropStray(g)
	case g.stray == nil:
		g.stray = &entry{obj: wl, priority: leftoverPriority}
	}
	if len(g.pods) > 0 {
		e.pods.strays.Insert(g)
	}
	if w := g.stray; w != nil {
		e.update(w, func() { w.obj = wl })
	}
	return g.stray
}

func (e *Engine) dropStray(g *workloadPods) {
	e.pods.strays.Delete(g)
	if w := g.stray; w != nil {
		e.update(w, func() { w.forgotten = true })
		g.stray = nil
	}
}

// standInFor returns a finished and evicted Workload whose admission says where the strays of g are charged, or nil if
// none is.
func (e *Engine) standInFor(g *workloadPods) *kueue.Workload {
	var wl *kueue.Workload
	switch {
	case len(g.pods) == 0 || g.name.Name == "" || !e.chargesStaying(g) && !g.anyTerminating():
		return nil
	case g.released != nil:
		wl = workload.EditStatus(g.released)
	default:
		wl = e.inferWorkload(g)
	}
	if wl != nil {
		wl.UID = types.UID(strayPrefix + g.name.String())
		const message = "Its pods have not stopped yet"
		workload.SetCondition(wl, workload.Evicted, true, workload.ReasonOwnerNotFound, message, time.Time{})
		workload.Finish(wl, workload.ReasonOwnerNotFound, message, time.Time{})
	}
	return wl
}

// inferWorkload goes by the LocalQueue that the pods name in their own namespace, and by their node selector. The label
// that names a ClusterQueue is not believed, since it could name any.
func (e *Engine) inferWorkload(g *workloadPods) *kueue.Workload {
	lq := e.forest.localQueues[g.name.Namespace][g.classes[0].example.LocalQueue]
	if lq == nil || lq.queue == nil || lq.queue.obj == nil || !e.catalog.accepts(lq.queue.obj, g.name.Namespace) {
		return nil
	}
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.name.Namespace, Name: g.name.Name},
		Spec:       kueue.WorkloadSpec{QueueName: lq.name.Name},
		Status:     kueue.WorkloadStatus{Admission: &kueue.Admission{ClusterQueue: lq.queue.name}},
	}
}

func (g *workloadPods) anyTerminating() bool {
	for _, class := range g.classes {
		if class.terminating > 0 {
			return true
		}
	}
	return false
}

// reviewStrays is for a namespace whose labels or LocalQueues have changed.
func (p *livePods) reviewStrays(namespace string) {
	for g := range p.strays {
		if g.name.Namespace == namespace {
			p.changed.Insert(g)
		}
	}
}

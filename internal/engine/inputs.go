package engine

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// Input is a kind of stored object that the engine reads.
type Input struct {
	Kind        schema.GroupVersionKind
	ClusterWide bool

	goType reflect.Type
	set    func(e *Engine, obj metav1.Object, exists bool)
}

// Inputs is the one list of those kinds: the operator watches them, and a simulation reads them. Workloads come last, so
// that an owner who follows this order shows them to an engine that knows their queues.
var Inputs = []Input{
	clusterWide(corev1.SchemeGroupVersion, (*Engine).setNamespace),
	namespaced(corev1.SchemeGroupVersion, (*Engine).setLimitRange),
	clusterWide(nodev1.SchemeGroupVersion, func(e *Engine, obj *nodev1.RuntimeClass, exists bool) {
		e.forest.markAllStaleIf(store(e.catalog.runtimeClasses, obj, exists, func(c *nodev1.RuntimeClass) any { return [2]any{c.Overhead, c.Scheduling} }))
	}),
	clusterWide(kueue.SchemeGroupVersion, func(e *Engine, obj *kueue.ResourceFlavor, exists bool) {
		e.forest.markAllStaleIf(store(e.catalog.flavors, obj, exists, func(f *kueue.ResourceFlavor) any { return [2]any{f.Spec, workload.StopPolicyOf(f)} }))
	}),
	clusterWide(kueue.SchemeGroupVersion, func(e *Engine, obj *kueue.Topology, exists bool) {
		e.forest.markAllStaleIf(store(e.catalog.topologies, obj, exists, func(t *kueue.Topology) any { return t.Spec }))
	}),
	clusterWide(kueue.SchemeGroupVersion, func(e *Engine, obj *kueue.AdmissionCheck, exists bool) {
		e.forest.markAllStaleIf(store(e.catalog.checks, obj, exists, func(c *kueue.AdmissionCheck) any { return [2]any{c.Spec, checkActive(c)} }))
	}),
	clusterWide(kueue.SchemeGroupVersion, (*Engine).setCohort),
	clusterWide(sluice.SchemeGroupVersion, (*Engine).setQueuePolicy),
	clusterWide(sluice.SchemeGroupVersion, func(e *Engine, obj *sluice.QuotaOverride, exists bool) {
		e.forest.markAllStaleIf(store(e.catalog.calendar.overrides, obj, exists, func(o *sluice.QuotaOverride) any { return o.Spec }))
	}),
	clusterWide(sluice.SchemeGroupVersion, func(e *Engine, obj *sluice.NodeReservation, exists bool) {
		e.forest.markAllStaleIf(store(e.catalog.calendar.reservations, obj, exists, func(r *sluice.NodeReservation) any { return r.Spec }))
	}),
	clusterWide(kueue.SchemeGroupVersion, (*Engine).setClusterQueue),
	namespaced(kueue.SchemeGroupVersion, (*Engine).setLocalQueue),
	namespaced(sluice.SchemeGroupVersion, (*Engine).setLedger),
	namespaced(kueue.SchemeGroupVersion, (*Engine).setWorkload),
}

func namespaced[T metav1.Object](version schema.GroupVersion, set func(*Engine, T, bool)) Input {
	goType := reflect.TypeFor[T]()
	return Input{Kind: version.WithKind(goType.Elem().Name()), goType: goType, set: func(e *Engine, obj metav1.Object, exists bool) { set(e, obj.(T), exists) }}
}

func clusterWide[T metav1.Object](version schema.GroupVersion, set func(*Engine, T, bool)) Input {
	input := namespaced(version, set)
	input.ClusterWide = true
	return input
}

// Observe shows the engine the current version of an object, which it keeps and never changes. Beside the Inputs it
// reads trimmed forms: the objects of package device, the Nodes and foreign Pods of package placement, and the Pods of package live.
// The owner shows it one of the last only for as long as that is Live.
func (e *Engine) Observe(obj metav1.Object) { e.set(obj, true) }

// Forget tells the engine that an object is gone.
func (e *Engine) Forget(obj metav1.Object) { e.set(obj, false) }

func (e *Engine) set(obj metav1.Object, exists bool) {
	switch obj := obj.(type) {
	case *placement.Node:
		e.nodes.setNode(obj.Name, orNil(obj, exists))
	case *placement.Pod:
		e.nodes.setPod(types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}, orNil(obj, exists))
	case *live.Pod:
		e.setLivePod(types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}, orNil(obj, exists))
	case *device.Claim:
		e.setClaim(obj.Key(), orNil(obj, exists))
	case *device.Extended:
		e.setBacked(orNil(obj, exists))
	case *device.Node:
		e.nodes.setDevices(obj.Name, orNil(obj, exists))
	default:
		for i := len(Inputs) - 1; i >= 0; i-- {
			if Inputs[i].goType == reflect.TypeOf(obj) {
				Inputs[i].set(e, obj, exists)
				return
			}
		}
		panic(fmt.Sprintf("the engine does not read %T", obj))
	}
}

func orNil[T any](obj *T, keep bool) *T {
	if keep {
		return obj
	}
	return nil
}

// differs reports whether an object came, went, or changed in the part that matters.
func differs[T any](old, cur *T, matters func(*T) any) bool {
	if old == nil || cur == nil {
		return old != cur
	}
	return !equality.Semantic.DeepEqual(matters(old), matters(cur))
}

// store keeps obj by its name, or forgets it, and reports whether that differs from before.
func store[T any, P interface {
	*T
	metav1.Object
}](objects map[string]*T, obj P, exists bool, matters func(*T) any) bool {
	old := objects[obj.GetName()]
	if exists {
		objects[obj.GetName()] = obj
	} else {
		delete(objects, obj.GetName())
	}
	return differs(old, objects[obj.GetName()], matters)
}

func (e *Engine) setWorkload(wl *kueue.Workload, exists bool) {
	if exists {
		e.observeWorkload(wl)
	} else {
		e.forgetWorkload(wl.UID)
	}
}

// setCohort rebuilds all trees, since a cohort's parent can join two trees, split one, or close a cycle.
func (e *Engine) setCohort(obj *kueue.Cohort, exists bool) {
	e.changes.cohorts.Insert(obj.Name)
	e.forest.markAllStaleIf(store(e.catalog.cohorts, obj, exists, func(c *kueue.Cohort) any { return c.Spec }))
}

func (e *Engine) setQueuePolicy(obj *sluice.QueuePolicy, exists bool) {
	changed := store(e.catalog.policies, obj, exists, func(p *sluice.QueuePolicy) any { return p.Spec })
	if q := e.forest.clusterQueues[obj.Name]; changed && q != nil {
		e.forest.markStale(q)
	}
}

func (e *Engine) setClusterQueue(obj *kueue.ClusterQueue, exists bool) {
	q, cur := e.forest.clusterQueue(obj.Name), orNil(obj, exists)
	if differs(q.obj, cur, func(cq *kueue.ClusterQueue) any { return [2]any{cq.Spec, cq.DeletionTimestamp != nil} }) {
		e.forest.markStale(q)
	}
	q.obj = cur
	e.changes.queues.Insert(q.name)
}

func (e *Engine) setLocalQueue(obj *kueue.LocalQueue, exists bool) {
	lq := e.forest.localQueue(obj.Namespace, obj.Name)
	old := lq.obj
	lq.obj = orNil(obj, exists)
	e.changes.locals.Insert(lq.name)
	if !e.leading || old == nil || !exists || old.UID != obj.UID {
		e.config.UsageSharing.load(lq)
	}
	if differs(old, lq.obj, func(lq *kueue.LocalQueue) any { return [2]any{lq.Spec, lq.DeletionTimestamp != nil} }) {
		e.attach(lq)
		// What an earlier release has counted goes with the LocalQueue.
		for _, version := range []*kueue.LocalQueue{old, lq.obj} {
			if version != nil && e.spending.Outdate(version.Spec.ClusterQueue) {
				e.spendingChanged(version.Spec.ClusterQueue)
			}
		}
		e.pods.reviewStrays(obj.Namespace)
	}
	if !exists {
		// Nobody takes the changes of a follower, which must not collect every name there ever was.
		e.changes.locals.Delete(lq.name)
	}
	e.forest.dropIfUnused(lq)
}

func (e *Engine) setNamespace(obj *corev1.Namespace, exists bool) {
	old, known := e.catalog.namespaceLabels[obj.Name]
	if exists {
		e.catalog.namespaceLabels[obj.Name] = obj.Labels
	} else {
		delete(e.catalog.namespaceLabels, obj.Name)
	}
	if known != exists || !maps.Equal(old, obj.Labels) {
		e.replanNamespace(obj.Name)
		e.pods.reviewStrays(obj.Name)
	}
}

func (e *Engine) setLimitRange(obj *corev1.LimitRange, exists bool) {
	ranges := slices.DeleteFunc(e.catalog.limitRanges[obj.Namespace], func(r *corev1.LimitRange) bool { return r.Name == obj.Name })
	if exists {
		ranges = append(ranges, obj)
		slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return cmp.Compare(a.Name, b.Name) })
	}
	e.catalog.limitRanges[obj.Namespace] = ranges
	if len(ranges) == 0 {
		delete(e.catalog.limitRanges, obj.Namespace)
	}
	// Defaults change what placed pods take of their nodes.
	e.forest.markAllStaleIf(e.nodes.inUse())
	e.replanNamespace(obj.Namespace)
}

func (e *Engine) replanNamespace(namespace string) {
	for _, lq := range e.forest.localQueues[namespace] {
		e.replan(lq)
	}
}

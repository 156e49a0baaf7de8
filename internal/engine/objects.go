package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
)

// Observe shows the engine the current version of an object, which it keeps and never changes. It reads
// Workloads, ClusterQueues, LocalQueues, Cohorts, ResourceFlavors, AdmissionChecks, Topologies,
// QueuePolicies, Namespaces, LimitRanges, RuntimeClasses, the Nodes and foreign Pods of package placement, and the
// Pods of package live. Its owner shows it one of those only for as long as that is Live.
func (e *Engine) Observe(obj metav1.Object) { e.set(obj, true) }

// Forget tells the engine that an object is gone.
func (e *Engine) Forget(obj metav1.Object) { e.set(obj, false) }

func (e *Engine) set(obj metav1.Object, exists bool) {
	switch obj := obj.(type) {
	case *kueue.Workload:
		if exists {
			e.observeWorkload(obj)
		} else {
			e.forgetWorkload(obj.UID)
		}
	case *kueue.ClusterQueue:
		e.setClusterQueue(obj.Name, orNil(obj, exists))
	case *kueue.LocalQueue:
		e.setLocalQueue(obj.Namespace, obj.Name, orNil(obj, exists))
	case *kueue.Cohort:
		e.changed.cohorts.Insert(obj.Name)
		setConfig(e, e.cohorts, obj.Name, orNil(obj, exists), func(c *kueue.Cohort) any { return c.Spec })
	case *kueue.ResourceFlavor:
		setConfig(e, e.flavors, obj.Name, orNil(obj, exists), func(f *kueue.ResourceFlavor) any { return f.Spec })
	case *kueue.AdmissionCheck:
		setConfig(e, e.checks, obj.Name, orNil(obj, exists), func(c *kueue.AdmissionCheck) any { return [2]any{c.Spec, checkActive(c)} })
	case *sluice.QueuePolicy:
		setConfig(e, e.policies, obj.Name, orNil(obj, exists), func(p *sluice.QueuePolicy) any { return p.Spec })
	case *kueue.Topology:
		setConfig(e, e.topologies, obj.Name, orNil(obj, exists), func(t *kueue.Topology) any { return t.Spec })
	case *placement.Node:
		e.setNode(obj.Name, orNil(obj, exists))
	case *placement.Pod:
		e.setPod(types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}, orNil(obj, exists))
	case *live.Pod:
		e.setLivePod(types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}, orNil(obj, exists))
	case *corev1.Namespace:
		e.setNamespace(obj, exists)
	case *corev1.LimitRange:
		e.setLimitRange(obj, exists)
	case *nodev1.RuntimeClass:
		setConfig(e, e.runtimes, obj.Name, orNil(obj, exists), func(c *nodev1.RuntimeClass) any { return [2]any{c.Overhead, c.Scheduling} })
	default:
		panic(fmt.Sprintf("the engine does not read %T", obj))
	}
}

func orNil[T any](obj *T, exists bool) *T {
	if exists {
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

func setConfig[T any](e *Engine, objects map[string]*T, name string, obj *T, matters func(*T) any) {
	e.stale = e.stale || differs(objects[name], obj, matters)
	if delete(objects, name); obj != nil {
		objects[name] = obj
	}
}

func (e *Engine) setClusterQueue(name string, obj *kueue.ClusterQueue) {
	q := e.clusterQueue(name)
	e.stale = e.stale || differs(q.obj, obj, func(cq *kueue.ClusterQueue) any { return [2]any{cq.Spec, cq.DeletionTimestamp != nil} })
	q.obj = obj
	e.changed.queues.Insert(name)
}

func (e *Engine) setLocalQueue(namespace, name string, obj *kueue.LocalQueue) {
	lq := e.localQueue(namespace, name)
	old := lq.obj
	lq.obj = obj
	e.changed.locals.Insert(lq.name)
	if !e.leading || old == nil || obj == nil || old.UID != obj.UID {
		e.loadUsage(lq)
	}
	if differs(old, obj, func(lq *kueue.LocalQueue) any { return [2]any{lq.Spec, lq.DeletionTimestamp != nil} }) {
		e.attach(lq)
		e.reviewStrays(namespace)
	}
	if obj == nil {
		// Nobody takes the changes of a follower, which must not collect every name there ever was.
		e.changed.locals.Delete(lq.name)
	}
	e.dropIfUnused(lq)
}

func (e *Engine) setNamespace(obj *corev1.Namespace, exists bool) {
	old, known := e.namespaces[obj.Name]
	if delete(e.namespaces, obj.Name); exists {
		e.namespaces[obj.Name] = obj.Labels
	}
	if known != exists || !maps.Equal(old, obj.Labels) {
		e.invalidateNamespace(obj.Name)
		e.reviewStrays(obj.Name)
	}
}

func (e *Engine) setLimitRange(obj *corev1.LimitRange, exists bool) {
	ranges := slices.DeleteFunc(e.limitRanges[obj.Namespace], func(r *corev1.LimitRange) bool { return r.Name == obj.Name })
	if exists {
		ranges = append(ranges, obj)
		slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return cmp.Compare(a.Name, b.Name) })
	}
	if delete(e.limitRanges, obj.Namespace); len(ranges) > 0 {
		e.limitRanges[obj.Namespace] = ranges
	}
	// Defaults change what placed pods take of their nodes.
	e.stale = e.stale || e.ground.inUse()
	e.invalidateNamespace(obj.Namespace)
}

func (e *Engine) invalidateNamespace(namespace string) {
	for _, lq := range e.locals[namespace] {
		e.invalidate(lq)
	}
}

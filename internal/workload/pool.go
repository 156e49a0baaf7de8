package workload

import (
	"bytes"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"sync"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// A pool keeps at most this many Workloads alive.
const poolSize = 4096

// Pool lets cached Workloads share the parts that are equal, which in a backlog is most of them. The zero
// value is ready, and safe for concurrent use.
type Pool struct {
	mu   sync.Mutex
	hash maphash.Hash
	// latest has one Workload for each queue and set of pod templates.
	latest map[uint64]*kueue.Workload
}

// Share replaces parts of wl by equal ones of an earlier Workload. Nobody else may have wl yet, and nobody
// may change it afterwards.
func (p *Pool) Share(wl *kueue.Workload) {
	like := p.swap(wl)
	if like == nil {
		return
	}
	share(&wl.TypeMeta, like.TypeMeta)
	share(&wl.Namespace, like.Namespace)
	share(&wl.Spec.QueueName, like.Spec.QueueName)
	shareIf(&wl.Finalizers, like.Finalizers, slices.Equal)
	shareIf(&wl.Labels, like.Labels, maps.Equal)
	shareIf(&wl.Annotations, like.Annotations, maps.Equal)
	shareIf(&wl.Spec.PodSets, like.Spec.PodSets, SamePodSets)
	shareIf(&wl.Spec.Priority, like.Spec.Priority, identical)
	shareIf(&wl.Spec.PriorityClassRef, like.Spec.PriorityClassRef, identical)
	shareIf(&wl.Spec.Active, like.Spec.Active, identical)
	shareIf(&wl.Status.ResourceRequests, like.Status.ResourceRequests, identical)
	for i := range min(len(wl.Status.Conditions), len(like.Status.Conditions)) {
		c, other := &wl.Status.Conditions[i], &like.Status.Conditions[i]
		share(&c.Type, other.Type)
		share(&c.Status, other.Status)
		share(&c.Reason, other.Reason)
		share(&c.Message, other.Message)
	}
}

// swap makes wl the latest of its sort, and returns the one before.
func (p *Pool) swap(wl *kueue.Workload) *kueue.Workload {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hash.Reset()
	maphash.WriteComparable(&p.hash, [2]string{wl.Namespace, wl.Spec.QueueName})
	for _, podSet := range wl.Spec.PodSets {
		_, _ = p.hash.Write(podSet.Template.Raw) // It never fails.
	}
	key := p.hash.Sum64()
	like := p.latest[key]
	if p.latest == nil || like == nil && len(p.latest) == poolSize {
		p.latest = map[uint64]*kueue.Workload{}
	}
	p.latest[key] = wl
	return like
}

func share[T comparable](part *T, other T) {
	if *part == other {
		*part = other
	}
}

func shareIf[T any](part *T, other T, equal func(a, b T) bool) {
	if equal(*part, other) {
		*part = other
	}
}

func identical[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

// SamePodSets reports whether both lists say the same, with templates that are equal byte for byte.
func SamePodSets(a, b []kueue.PodSet) bool {
	return slices.EqualFunc(a, b, func(a, b kueue.PodSet) bool {
		return a.Name == b.Name && a.Count == b.Count && bytes.Equal(a.Template.Raw, b.Template.Raw) &&
			identical(a.MinCount, b.MinCount) && identical(a.TopologyRequest, b.TopologyRequest)
	})
}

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

// A Pool keeps at most this many Workloads from being garbage collected.
const poolSize = 4096

// Pool lets cached Workloads share the parts that are equal, which in a backlog is most of them. The zero
// value is ready, and safe for concurrent use.
type Pool struct {
	mu   sync.Mutex
	hash maphash.Hash
	// latest has one Workload for each queue and set of pod templates, and one for each queue and number of conditions.
	latest map[uint64]*kueue.Workload
}

// Share replaces parts of wl by equal ones of an earlier Workload. Nobody else may have wl yet, and nobody
// may change it afterwards.
func (p *Pool) Share(wl *kueue.Workload) {
	// Equal templates are not enough to find a similar Workload: a batch Job's template contains the Job's name, so
	// only an earlier version of the same Workload has an equal one.
	for _, like := range p.swap(wl) {
		if like != nil {
			shareWith(wl, like)
		}
	}
}

func shareWith(wl, like *kueue.Workload) {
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

// swap stores wl under both of its keys, and returns the Workloads that it replaces. The closer match comes last.
func (p *Pool) swap(wl *kueue.Workload) [2]*kueue.Workload {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hash.Reset()
	maphash.WriteComparable(&p.hash, [2]string{wl.Namespace, wl.Spec.QueueName})
	byConditions := p.hash.Sum64() + uint64(len(wl.Status.Conditions))
	for _, podSet := range wl.Spec.PodSets {
		_, _ = p.hash.Write(podSet.Template.Raw) // It never fails.
	}
	byTemplates := p.hash.Sum64()
	before := [2]*kueue.Workload{p.latest[byConditions], p.latest[byTemplates]}
	if p.latest == nil || len(p.latest) > poolSize-len(before) {
		p.latest = map[uint64]*kueue.Workload{}
	}
	p.latest[byConditions], p.latest[byTemplates] = wl, wl
	return before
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

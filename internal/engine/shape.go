package engine

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// shape is all that admission reads of a Workload, apart from its queue and its position in the order.
// Priority is in it only under aging or a preemption gate. Otherwise, whatever a line's head cannot get by preemption, nobody behind it can.
type shape struct {
	PodSets []podSetShape
	// PreemptionGated keeps the Workload from preempting.
	PreemptionGated bool
	traits
	// LargerPods is the message of that condition, if it applies.
	LargerPods string
	// Growth is set if the pod sets have only what a growth adds.
	Growth *growth
	// Problem says why the Workload cannot be read.
	Problem string
}

// traits are the parts of a shape that are zero unless a QueuePolicy or a NodeReservation makes them matter.
type traits struct {
	Run       runLimit
	Submitter workload.Submitter
	Priority  int32
}

type podSetShape struct {
	Name string
	// Count leaves out reclaimable pods. MinCount equals it without partial admission.
	Count, MinCount int32
	// Group joins the pod sets that must get the same flavors.
	Group string
	// Topology is nil if the pods ask for no placement.
	Topology *placement.Rule
	pod      *pod
	source   workload.Source
}

// pod is what admission reads of a template.
type pod struct {
	// key is the same for templates that are the same to admission.
	key  string
	spec *corev1.PodSpec
	err  error
	// namesImage is false for a template that only states amounts.
	namesImage bool
	// class is the PriorityClass that it names.
	class string
}

// mostTemplateBytes bounds the bytes of the templates that a shapeReader remembers.
const mostTemplateBytes = 256 << 10

// shapeReader decodes a template only if it has not lately seen the same bytes.
type shapeReader struct {
	byTemplate, byKey map[string]*pod
	bytes             int
	podSets           []podSetShape
}

func (r *shapeReader) podOf(template []byte) *pod {
	if p := r.byTemplate[string(template)]; p != nil {
		return p
	}
	picked, err := workload.ReadPod(template)
	if err != nil {
		return &pod{err: err}
	}
	r.bytes += len(template)
	if r.byKey == nil || r.bytes > mostTemplateBytes {
		*r = shapeReader{byTemplate: map[string]*pod{}, byKey: map[string]*pod{}, bytes: len(template)}
	}
	key, _ := json.Marshal(picked) // All its raw parts were decoded from JSON.
	namesImage := workload.NamesImage(template)
	key = appendFlag(key, namesImage)
	// A forecast gives all Workloads of one key the same template, and needs each one's grace period.
	key = binary.AppendVarint(key, int64(workload.GraceOf(template)))
	class := workload.PodClassOf(template)
	key = appendText(key, class)
	p := r.byKey[string(key)]
	if p == nil {
		p = &pod{key: string(key), namesImage: namesImage, class: class}
		p.spec, p.err = picked.Spec()
		r.byKey[p.key] = p
	}
	r.byTemplate[string(template)] = p
	return p
}

// shapeOf reuses the pod sets of the shape that it returned before.
func (r *shapeReader) shapeOf(wl *kueue.Workload) shape {
	s := shape{PodSets: r.podSets[:0], PreemptionGated: preemptionGated(wl), LargerPods: workload.LargerPodsOf(wl)}
	if len(wl.Spec.PodSets) == 0 {
		s.Problem = "spec.podSets is empty"
	}
	for i, podSet := range wl.Spec.PodSets {
		pod := r.podOf(podSet.Template.Raw)
		if pod.err != nil {
			return shape{Problem: fmt.Sprintf("spec.podSets[%d].template: %v", i, pod.err)}
		}
		count := max(podSet.Count-workload.Reclaimable(wl, podSet.Name), 0)
		s.PodSets = append(s.PodSets, podSetShape{
			Name: podSet.Name, Count: count, MinCount: min(ptr.Deref(podSet.MinCount, count), count), pod: pod, source: workload.SourceOf(wl),
			Group: ptr.Deref(podSet.TopologyRequest, kueue.PodSetTopologyRequest{}).PodSetGroupName, Topology: placement.RuleOf(podSet.TopologyRequest),
		})
	}
	r.podSets = s.PodSets
	return s
}

// appendKey appends bytes that only an equal shape has. It must cover every field.
func (s *shape) appendKey(key []byte) []byte {
	key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, uint64(s.Run.Whole)), uint64(s.Run.Left))
	key = appendText(appendFlag(key, s.PreemptionGated), s.Problem)
	key = appendText(binary.AppendVarint(key, int64(s.Run.Grace)), s.LargerPods)
	key = binary.AppendVarint(appendText(key, s.Submitter.Key()), int64(s.Priority))
	key = appendFlag(key, s.Growth != nil)
	if s.Growth != nil {
		key = appendText(key, s.Growth.key)
	}
	for _, podSet := range s.PodSets {
		key = appendText(appendText(appendText(key, podSet.Name), podSet.Group), podSet.pod.key)
		key = append(key, byte(podSet.source))
		key = binary.AppendVarint(binary.AppendVarint(key, int64(podSet.Count)), int64(podSet.MinCount))
		key = appendFlag(key, podSet.Topology != nil)
		if podSet.Topology != nil {
			key = appendText(key, fmt.Sprintf("%#v", *podSet.Topology))
		}
	}
	return key
}

// withoutRunTime returns the part of a key that shapes share if they differ only in their run time limits.
func withoutRunTime(key string) string { return key[2*8:] }

func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}

func appendFlag(key []byte, set bool) []byte {
	if set {
		return append(key, 1)
	}
	return append(key, 0)
}

func preemptionGated(wl *kueue.Workload) bool {
	return len(workload.ClosedPreemptionGates(wl)) > 0
}

// sameShape saves reading the templates again at every status change.
func sameShape(a, b *kueue.Workload) bool {
	return a.Spec.QueueName == b.Spec.QueueName && preemptionGated(a) == preemptionGated(b) && runLimitOf(a) == runLimitOf(b) &&
		workload.SourceOf(a) == workload.SourceOf(b) && workload.LargerPodsOf(a) == workload.LargerPodsOf(b) && workload.SubmitterOf(a) == workload.SubmitterOf(b) &&
		slices.Equal(a.Status.ReclaimablePods, b.Status.ReclaimablePods) && workload.SamePodSets(a.Spec.PodSets, b.Spec.PodSets)
}

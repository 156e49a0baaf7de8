package cost

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	podresources "k8s.io/component-helpers/resource"
)

// Surroundings is everything besides the template that decides which pod the API server stores.
type Surroundings struct {
	// LimitRanges are those of the pod's namespace, as the API server stores them.
	LimitRanges []*corev1.LimitRange
	// RuntimeClass is the one that the template names, or nil if that does not exist.
	RuntimeClass *nodev1.RuntimeClass
	// LatePodLevelDefaults is the result of DefaultsPodLevelLate for the API server.
	LatePodLevelDefaults bool
	// Lenient is for a template from which this cluster creates no pod as it stands, such as one that only states amounts. Such a template
	// is refused only for an amount that is above its limit or outside a LimitRange.
	Lenient bool
}

// DefaultsPodLevelLate reports whether an API server fills in pod-level resources after LimitRanges have applied, as
// Kubernetes does from 1.37 on. Earlier releases do it before, and never arrive at a smaller request.
func DefaultsPodLevelLate(server *version.Info) bool {
	release := server.GitVersion
	if server.EmulationMinor != "" {
		release = server.EmulationMajor + "." + server.EmulationMinor
	}
	parsed, err := utilversion.ParseGeneric(release)
	return err == nil && parsed.AtLeast(utilversion.MajorMinor(1, 37))
}

// StoredPod returns the pod that the API server would store for a template, as far as resources go, taking the same
// steps in the same order. The error says why it would refuse the pod, which is returned all the same.
func StoredPod(spec *corev1.PodSpec, around Surroundings) (*corev1.Pod, error) {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}

	// Decoding applies Kubernetes' own defaults.
	for _, c := range containers(pod) {
		fill(&c.Requests, c.Limits)
	}
	if !around.LatePodLevelDefaults {
		defaultPodLevel(pod, false)
	}
	roundUp(pod)

	// The admission plugins LimitRanger and RuntimeClass add theirs.
	for _, item := range limitsOf(around.LimitRanges, corev1.LimitTypeContainer) {
		for _, c := range containers(pod) {
			fill(&c.Limits, item.Default)
			fill(&c.Requests, item.DefaultRequest)
		}
	}
	if len(pod.Spec.Overhead) == 0 {
		pod.Spec.Overhead = overheadOf(around.RuntimeClass).DeepCopy()
	}
	if around.LatePodLevelDefaults {
		defaultPodLevel(pod, true)
	}
	refusal := validate(pod, around)

	// The pod is decoded again whenever it is read.
	if !around.LatePodLevelDefaults {
		defaultPodLevel(pod, false)
	}
	return pod, refusal
}

// Requests returns what the stored pod of a template requests, and why it would be refused.
//
// Where LimitRanges give different defaults, the API server may choose differently for each pod. The result is then the most that an
// accepted pod requests, and there is a refusal only if every choice is refused.
func Requests(spec *corev1.PodSpec, around Surroundings) (corev1.ResourceList, error) {
	var most corev1.ResourceList
	var refusal error
	for around.LimitRanges = range orders(around.LimitRanges) {
		pod, err := StoredPod(spec, around)
		requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
		switch {
		case most == nil || refusal != nil && err == nil:
			most, refusal = requests, err
		case err == nil:
			for name, quantity := range requests {
				if quantity.Cmp(most[name]) >= 0 {
					most[name] = quantity
				}
			}
		}
	}
	return most, refusal
}

// defaultPodLevel completes spec.resources from the containers, if the pod sets any of it.
func defaultPodLevel(pod *corev1.Pod, late bool) {
	whole := pod.Spec.Resources
	if whole == nil || len(whole.Requests)+len(whole.Limits) == 0 {
		return
	}
	requests, limits := containerTotals(pod)
	for name, total := range limits {
		if isHugePages(name) && !has(whole.Requests, name) {
			fillOne(&whole.Limits, name, total)
		}
	}
	if late || len(whole.Limits) > 0 {
		for _, name := range cpuAndMemory {
			if has(requests, name) {
				fillOne(&whole.Requests, name, requests[name])
			}
		}
		fill(&whole.Requests, whole.Limits)
	}
	if !late {
		return
	}
	for name, limit := range whole.Requests {
		if total := limits[name]; allHaveLimit(pod, name) {
			if total.Cmp(limit) > 0 {
				limit = total
			}
			fillOne(&whole.Limits, name, limit)
		}
	}
}

// allHaveLimit reports whether every container has a limit for a resource.
func allHaveLimit(pod *corev1.Pod, name corev1.ResourceName) bool {
	for _, c := range containers(pod) {
		if !has(c.Limits, name) {
			return false
		}
	}
	return true
}

// containerTotals returns the most that the containers request, and may use, at one time.
func containerTotals(pod *corev1.Pod) (requests, limits corev1.ResourceList) {
	return podresources.AggregateContainerRequests(pod, podresources.PodResourcesOptions{}),
		podresources.AggregateContainerLimits(pod, podresources.PodResourcesOptions{})
}

func overheadOf(class *nodev1.RuntimeClass) corev1.ResourceList {
	if class == nil || class.Overhead == nil {
		return nil
	}
	return class.Overhead.PodFixed
}

// subject names a container, or the whole pod, in a message. It is formatted lazily, since most pods cause no message.
type subject struct {
	list  string
	index int
}

var wholePod subject

func (s subject) String() string {
	if s == wholePod {
		return "the pod"
	}
	return fmt.Sprintf("%s[%d]", s.list, s.index)
}

// containers yields the resources of every container, init containers included.
func containers(pod *corev1.Pod) iter.Seq2[subject, *corev1.ResourceRequirements] {
	return func(yield func(subject, *corev1.ResourceRequirements) bool) {
		for i := range pod.Spec.InitContainers {
			if !yield(subject{"initContainers", i}, &pod.Spec.InitContainers[i].Resources) {
				return
			}
		}
		for i := range pod.Spec.Containers {
			if !yield(subject{"containers", i}, &pod.Spec.Containers[i].Resources) {
				return
			}
		}
	}
}

// roundUp rounds each amount of a pod to thousandths.
func roundUp(pod *corev1.Pod) {
	round := func(lists ...corev1.ResourceList) {
		for _, list := range lists {
			for name, quantity := range list {
				quantity.RoundUp(resource.Milli)
				list[name] = quantity
			}
		}
	}
	round(pod.Spec.Overhead)
	for _, c := range containers(pod) {
		round(c.Requests, c.Limits)
	}
	if whole := pod.Spec.Resources; whole != nil {
		round(whole.Requests, whole.Limits)
	}
}

func fill(list *corev1.ResourceList, defaults corev1.ResourceList) {
	for name, quantity := range defaults {
		fillOne(list, name, quantity)
	}
}

func fillOne(list *corev1.ResourceList, name corev1.ResourceName, quantity resource.Quantity) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	if !has(*list, name) {
		(*list)[name] = quantity.DeepCopy()
	}
}

func has(list corev1.ResourceList, name corev1.ResourceName) bool {
	_, set := list[name]
	return set
}

// namesIn is sorted, so that the same pod always gets the same message.
func namesIn(list corev1.ResourceList) []corev1.ResourceName {
	if len(list) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(list))
}

func text(list corev1.ResourceList, name corev1.ResourceName) string {
	return new(list[name]).String()
}

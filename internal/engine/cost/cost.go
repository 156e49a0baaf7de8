// Package cost turns a pod into its effective request. It is the only place that does, so quota and
// status cannot disagree about what a pod costs.
package cost

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresources "k8s.io/component-helpers/resource"

	"github.com/sluice/sluice/internal/engine/quota"
)

// Rules are the administrator's changes to what pods request.
type Rules struct {
	// ExcludePrefixes drops the resources whose names start with one of them.
	ExcludePrefixes []string
	Transformations []Transformation
}

// Transformation charges Outputs for each unit of Input.
type Transformation struct {
	Input corev1.ResourceName
	// Replace drops the input, which is otherwise charged as well.
	Replace bool
	// MultiplyBy, if the pod requests it, scales the outputs.
	MultiplyBy corev1.ResourceName
	Outputs    corev1.ResourceList
}

// Surroundings is what the cluster adds to a pod when it is created.
type Surroundings struct {
	// LimitRanges are those of the pod's namespace. The first default wins.
	LimitRanges []*corev1.LimitRange
	// Overhead is that of the pod's RuntimeClass.
	Overhead corev1.ResourceList
}

// PerPod returns what one pod is charged. The error says why the cluster would refuse to create it.
func (r Rules) PerPod(spec *corev1.PodSpec, around Surroundings) (map[corev1.ResourceName]quota.Amount, error) {
	pod := around.podOf(spec)
	applyDefaults(&pod.Spec, around.LimitRanges)
	requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
	problem := checkLimits(&pod.Spec, requests, around.LimitRanges)
	for name := range requests {
		if slices.ContainsFunc(r.ExcludePrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) }) {
			delete(requests, name)
		}
	}
	return amountsOf(r.transform(requests)), problem
}

// OnNode returns what one pod takes of its node. No rule applies to that, and a container requests its own limit
// rather than a LimitRange's default, as Kubernetes has it. Quota takes the default, as in Kueue.
func OnNode(spec *corev1.PodSpec, around Surroundings) map[corev1.ResourceName]quota.Amount {
	pod := around.podOf(spec)
	for _, resources := range containers(&pod.Spec) {
		fill(&resources.Requests, resources.Limits)
	}
	applyDefaults(&pod.Spec, around.LimitRanges)
	return amountsOf(podresources.PodRequests(pod, podresources.PodResourcesOptions{}))
}

func (s Surroundings) podOf(spec *corev1.PodSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	if len(pod.Spec.Overhead) == 0 {
		pod.Spec.Overhead = s.Overhead
	}
	return pod
}

func amountsOf(list corev1.ResourceList) map[corev1.ResourceName]quota.Amount {
	amounts := make(map[corev1.ResourceName]quota.Amount, len(list))
	for name, quantity := range list {
		amounts[name] = quota.AmountOf(name, quantity)
	}
	return amounts
}

// transform makes one pass, so an output is never the input of another transformation.
func (r Rules) transform(requests corev1.ResourceList) corev1.ResourceList {
	result, kept := corev1.ResourceList{}, requests.DeepCopy()
	for _, t := range r.Transformations {
		input, requested := requests[t.Input]
		if !requested {
			continue
		}
		if factor, ok := requests[t.MultiplyBy]; ok {
			input = multiply(input, factor)
		}
		for name, factor := range t.Outputs {
			add(result, name, multiply(input, factor))
		}
		if t.Replace {
			delete(kept, t.Input)
		}
	}
	for name, generated := range result {
		if generated.Sign() < 0 {
			result[name] = resource.Quantity{}
		}
	}
	for name, quantity := range kept {
		add(result, name, quantity)
	}
	return result
}

func add(list corev1.ResourceList, name corev1.ResourceName, quantity resource.Quantity) {
	sum := list[name].DeepCopy()
	sum.Add(quantity)
	list[name] = sum
}

func multiply(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	product := a.AsDec()
	return *resource.NewDecimalQuantity(*product.Mul(product, b.AsDec()), resource.DecimalSI)
}

// Package cost says what a pod is charged. StoredPod predicts the pod that the API server makes of a template, and
// Rules turn that pod's requests into a charge. No other package defaults a request, so quota, placement and
// warnings cannot disagree with each other or with the cluster.
package cost

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/quota"
)

// Rules are the administrator's changes to what pods request.
type Rules struct {
	// ExcludePrefixes drops the resources whose names start with one of them.
	ExcludePrefixes []string
	Transformations []Transformation
	// Backed are the extended resources that stand for devices of a DeviceClass. They come from the cluster, not the configuration.
	Backed map[corev1.ResourceName]device.Backing
}

// Transformation charges Outputs for each unit of Input.
type Transformation struct {
	Input corev1.ResourceName
	// Replace drops the input, which is otherwise charged as well.
	Replace bool
	// MultiplyBy, if the pod requests it, scales the outputs. It does so even if it is excluded from the charge.
	MultiplyBy corev1.ResourceName
	Outputs    corev1.ResourceList
}

// PerPod returns what one pod of a template is charged. The error says why the cluster would refuse to create it.
func (r Rules) PerPod(spec *corev1.PodSpec, around Surroundings) (map[corev1.ResourceName]quota.Amount, error) {
	requests, refusal := Requests(spec, around)
	return r.Charge(requests), refusal
}

// OnNode returns what one pod of a template takes of its node. Rules change only the charge, so they do not apply.
func OnNode(spec *corev1.PodSpec, around Surroundings) map[corev1.ResourceName]quota.Amount {
	requests, _ := Requests(spec, around) // PerPod reports it.
	return amountsOf(requests)
}

// Charge applies the exclusions, transformations and device mappings to the requests of one pod, which it does not change.
// It makes one pass, so an output is never the input of another transformation.
func (r Rules) Charge(requests corev1.ResourceList) map[corev1.ResourceName]quota.Amount {
	charged := corev1.ResourceList{}
	for _, t := range r.Transformations {
		input, requested := requests[t.Input]
		if !requested || r.excludes(t.Input) {
			continue
		}
		if factor, ok := requests[t.MultiplyBy]; ok {
			input = multiply(input, factor)
		}
		for name, factor := range t.Outputs {
			add(charged, name, multiply(input, factor))
		}
	}
	for name, generated := range charged {
		if generated.Sign() < 0 {
			charged[name] = resource.Quantity{}
		}
	}
	for name, quantity := range requests {
		switch backing := r.Backed[name]; {
		case r.replaces(name) && !r.excludes(name), backing.Free:
		case backing.ChargedAs != "" && !backing.Metered:
			// An excluded prefix is no way around the quota that claims for the same devices have.
			add(charged, backing.ChargedAs, quantity)
		case !r.excludes(name):
			add(charged, name, quantity)
		}
	}
	return amountsOf(charged)
}

// Outputs reports whether some transformation charges that resource.
func (r Rules) Outputs(name corev1.ResourceName) bool {
	return slices.ContainsFunc(r.Transformations, func(t Transformation) bool { _, charges := t.Outputs[name]; return charges })
}

func (r Rules) excludes(name corev1.ResourceName) bool {
	return slices.ContainsFunc(r.ExcludePrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
}

func (r Rules) replaces(name corev1.ResourceName) bool {
	return slices.ContainsFunc(r.Transformations, func(t Transformation) bool { return t.Replace && t.Input == name })
}

func amountsOf(list corev1.ResourceList) map[corev1.ResourceName]quota.Amount {
	amounts := make(map[corev1.ResourceName]quota.Amount, len(list))
	for name, quantity := range list {
		amounts[name] = quota.AmountOf(name, quantity)
	}
	return amounts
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

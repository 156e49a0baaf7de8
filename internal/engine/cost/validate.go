package cost

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	podresources "k8s.io/component-helpers/resource"

	"github.com/sluice/sluice/internal/workload"
)

var cpuAndMemory = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// validate says why the API server would refuse a pod that has all its defaults. Kubernetes' own checks are in k8s.io/kubernetes, which
// cannot be imported, so a property test compares these with a real API server.
func validate(pod *corev1.Pod, around Surroundings) error {
	// LimitRanges come first, since a default of theirs may be what makes the pod invalid.
	if err := checkLimitRanges(pod, around); err != nil {
		return err
	}
	for who, c := range containers(pod) {
		if err := checkResources(*c, checkContainerName, around); err != nil {
			return fmt.Errorf("%s %w", who, err)
		}
	}
	if whole := pod.Spec.Resources; whole != nil {
		if err := checkResources(*whole, checkPodLevelName, Surroundings{Lenient: around.Lenient}); err != nil {
			return fmt.Errorf("%s %w", wholePod, err)
		}
	}
	if around.Lenient {
		return nil
	}
	return cmp.Or(checkPodLevelCovers(pod), checkRuntimeClass(&pod.Spec, around.RuntimeClass))
}

// checkResources checks the requests and limits of a container or pod. The caller puts the subject before the error's text.
func checkResources(resources corev1.ResourceRequirements, checkName func(corev1.ResourceName) error, around Surroundings) error {
	requests, limits := resources.Requests, resources.Limits
	if name, found := firstAbove(requests, limits); found {
		return fmt.Errorf("requests %s %s, above its limit of %s%s", text(requests, name), name, text(limits, name), asDefaultIn(around.LimitRanges, name, limits[name]))
	}
	if around.Lenient {
		return nil
	}
	// Defaulting has given a request to every resource that has a limit.
	for _, name := range namesIn(requests) {
		if err := cmp.Or(checkName(name), checkUnit(name, requests[name])); err != nil {
			return err
		}
		switch {
		case !isExtended(name) && !isHugePages(name):
		case !has(limits, name) || !limits[name].Equal(requests[name]):
			return fmt.Errorf("requests %s %s, and must have the same amount as its limit", text(requests, name), name)
		case isHugePages(name) && !has(requests, corev1.ResourceCPU) && !has(requests, corev1.ResourceMemory):
			return fmt.Errorf("asks for %s, and must then ask for cpu or memory too", name)
		}
	}
	return nil
}

// asDefaultIn names the LimitRange from which a limit may have come, since the user never wrote such a limit.
func asDefaultIn(ranges []*corev1.LimitRange, name corev1.ResourceName, limit resource.Quantity) string {
	for limitRange, item := range limitsOf(ranges, corev1.LimitTypeContainer) {
		if has(item.Default, name) && limit.Equal(item.Default[name]) {
			return fmt.Sprintf(", which is the default in LimitRange %q", limitRange)
		}
	}
	return ""
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// isExtended reports whether a resource is named in a domain other than Kubernetes' own.
func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func checkContainerName(name corev1.ResourceName) error {
	qualified := func(name string) bool { return len(validation.IsQualifiedName(name)) == 0 }
	var valid bool
	switch text := string(name); {
	case slices.Contains(cpuAndMemory, name) || name == corev1.ResourceEphemeralStorage:
		valid = true
	case isExtended(name):
		// A ResourceQuota must be able to name it, which it does with this prefix.
		valid = qualified(text) && qualified(corev1.DefaultResourceRequestsPrefix+text) && !strings.HasPrefix(text, corev1.DefaultResourceRequestsPrefix)
	default:
		valid = (isHugePages(name) || strings.Contains(text, "/")) && qualified(text)
	}
	if !valid {
		return fmt.Errorf("asks for %.100q, which is not cpu, memory, ephemeral-storage, huge pages or a name such as example.com/gpu", name)
	}
	return nil
}

func checkPodLevelName(name corev1.ResourceName) error {
	if !podresources.IsSupportedPodLevelResource(name) {
		return fmt.Errorf("has %.100q in spec.resources, which may have only cpu, memory and huge pages", name)
	}
	return checkContainerName(name)
}

// checkUnit refuses a part of a device or of a page.
func checkUnit(name corev1.ResourceName, quantity resource.Quantity) error {
	switch {
	case isExtended(name) && !isWhole(quantity):
		return fmt.Errorf("asks for %s %s, which must be a whole number", quantity.String(), name)
	case isHugePages(name):
		size, err := workload.ParseAmount([]byte(strings.TrimPrefix(string(name), corev1.ResourceHugePagesPrefix)))
		if err != nil || !isWhole(size) || size.Value() <= 0 || quantity.Value()%size.Value() != 0 {
			return fmt.Errorf("asks for %s %s, which is not a whole number of pages", quantity.String(), name)
		}
	}
	return nil
}

func isWhole(quantity resource.Quantity) bool {
	rounded := quantity.DeepCopy()
	rounded.RoundUp(0)
	return rounded.Equal(quantity)
}

// checkPodLevelCovers refuses pod-level resources that are smaller than the containers'.
func checkPodLevelCovers(pod *corev1.Pod) error {
	whole := pod.Spec.Resources
	if whole == nil {
		return nil
	}
	requests, limits := containerTotals(pod)
	if name, found := firstAbove(requests, whole.Requests); found {
		return fmt.Errorf("the containers request %s %s together, above the pod-level request of %s", text(requests, name), name, text(whole.Requests, name))
	}
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool { return !isHugePages(name) })
	if name, found := firstAbove(limits, whole.Limits); found {
		return fmt.Errorf("the containers may use %s %s together, above the pod-level limit of %s", text(limits, name), name, text(whole.Limits, name))
	}
	// Kubernetes does not check this for init containers.
	for i, c := range pod.Spec.Containers {
		if name, found := firstAbove(c.Resources.Limits, whole.Limits); found {
			return fmt.Errorf("containers[%d] has a limit of %s %s, above the pod-level limit of %s", i, text(c.Resources.Limits, name), name, text(whole.Limits, name))
		}
	}
	return nil
}

func checkRuntimeClass(spec *corev1.PodSpec, class *nodev1.RuntimeClass) error {
	if class == nil && spec.RuntimeClassName != nil {
		return fmt.Errorf("RuntimeClass %q does not exist", *spec.RuntimeClassName)
	}
	if !maps.EqualFunc(spec.Overhead, overheadOf(class), resource.Quantity.Equal) {
		return errors.New("spec.overhead must be left out, or be that of the pod's RuntimeClass")
	}
	if class == nil || class.Scheduling == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(class.Scheduling.NodeSelector)) {
		if own, set := spec.NodeSelector[key]; set && own != class.Scheduling.NodeSelector[key] {
			return fmt.Errorf("the nodeSelector has %s=%s, and RuntimeClass %q has %s=%s", key, own, class.Name, key, class.Scheduling.NodeSelector[key])
		}
	}
	return nil
}

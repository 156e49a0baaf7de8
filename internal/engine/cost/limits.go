package cost

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// containers yields the path and the resources of every container, init containers included.
func containers(spec *corev1.PodSpec) iter.Seq2[string, *corev1.ResourceRequirements] {
	return func(yield func(string, *corev1.ResourceRequirements) bool) {
		for i := range spec.InitContainers {
			if !yield(fmt.Sprintf("initContainers[%d]", i), &spec.InitContainers[i].Resources) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(fmt.Sprintf("containers[%d]", i), &spec.Containers[i].Resources) {
				return
			}
		}
	}
}

// limitsOf yields the items of one type, each with the name of its LimitRange.
func limitsOf(ranges []*corev1.LimitRange, limitType corev1.LimitType) iter.Seq2[string, corev1.LimitRangeItem] {
	return func(yield func(string, corev1.LimitRangeItem) bool) {
		for _, limitRange := range ranges {
			for _, item := range limitRange.Spec.Limits {
				if item.Type == limitType && !yield(limitRange.Name, item) {
					return
				}
			}
		}
	}
}

func applyDefaults(spec *corev1.PodSpec, ranges []*corev1.LimitRange) {
	for _, resources := range containers(spec) {
		for _, item := range limitsOf(ranges, corev1.LimitTypeContainer) {
			fill(&resources.Limits, item.Default)
			fill(&resources.Requests, item.DefaultRequest)
		}
		fill(&resources.Requests, resources.Limits)
	}
	// The API server lets no LimitRange have defaults for a whole pod.
	if spec.Resources != nil {
		fill(&spec.Resources.Requests, spec.Resources.Limits)
	}
}

func fill(list *corev1.ResourceList, defaults corev1.ResourceList) {
	for name, quantity := range defaults {
		if _, set := (*list)[name]; !set {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name] = quantity.DeepCopy()
		}
	}
}

func checkLimits(spec *corev1.PodSpec, total corev1.ResourceList, ranges []*corev1.LimitRange) error {
	for path, resources := range containers(spec) {
		if err := checkRequestsWithinLimits(path, resources); err != nil {
			return err
		}
		for limitRange, item := range limitsOf(ranges, corev1.LimitTypeContainer) {
			for _, amounts := range []corev1.ResourceList{resources.Requests, resources.Limits} {
				if err := checkRange(path, amounts, limitRange, item); err != nil {
					return err
				}
			}
		}
	}
	if spec.Resources != nil {
		if err := checkRequestsWithinLimits("the pod", spec.Resources); err != nil {
			return err
		}
	}
	for limitRange, item := range limitsOf(ranges, corev1.LimitTypePod) {
		if err := checkRange("the pod", total, limitRange, item); err != nil {
			return err
		}
	}
	return nil
}

func checkRequestsWithinLimits(subject string, resources *corev1.ResourceRequirements) error {
	if name, found := firstAbove(resources.Requests, resources.Limits); found {
		return fmt.Errorf("%s requests %s %s, above its limit of %s", subject, text(resources.Requests, name), name, text(resources.Limits, name))
	}
	return nil
}

func checkRange(subject string, amounts corev1.ResourceList, limitRange string, item corev1.LimitRangeItem) error {
	if name, found := firstAbove(amounts, item.Max); found {
		return fmt.Errorf("%s asks for %s %s, above the maximum of %s in LimitRange %q", subject, text(amounts, name), name, text(item.Max, name), limitRange)
	}
	if name, found := firstAbove(item.Min, amounts); found {
		return fmt.Errorf("%s asks for %s %s, below the minimum of %s in LimitRange %q", subject, text(amounts, name), name, text(item.Min, name), limitRange)
	}
	return nil
}

// firstAbove compares only the resources that both lists name.
func firstAbove(amounts, bounds corev1.ResourceList) (corev1.ResourceName, bool) {
	for _, name := range slices.Sorted(maps.Keys(bounds)) {
		if amount, set := amounts[name]; set && amount.Cmp(bounds[name]) > 0 {
			return name, true
		}
	}
	return "", false
}

func text(list corev1.ResourceList, name corev1.ResourceName) string {
	return new(list[name]).String()
}

package cost

import (
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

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

// maxFirst bounds how many LimitRanges are tried in first position, so that one namespace cannot stall the engine's one goroutine.
const maxFirst = 8

// orders yields the orders in which the API server may apply some LimitRanges, as far as they make a difference.
// Each comes first once with the others forwards and once with them backwards, which for up to three is every order.
func orders(ranges []*corev1.LimitRange) iter.Seq[[]*corev1.LimitRange] {
	return func(yield func([]*corev1.LimitRange) bool) {
		if len(ranges) < 2 || !defaultsConflict(ranges) {
			yield(ranges)
			return
		}
		for first := range min(len(ranges), maxFirst) {
			order := slices.Concat(ranges[first:], ranges[:first])
			reversed := slices.Clone(order)
			slices.Reverse(reversed[1:])
			if !yield(order) || len(order) > 2 && !yield(reversed) {
				return
			}
		}
	}
}

func defaultsConflict(ranges []*corev1.LimitRange) bool {
	differ := func(seen *corev1.ResourceList, defaults corev1.ResourceList) bool {
		for name, quantity := range defaults {
			fillOne(seen, name, quantity)
			if !quantity.Equal((*seen)[name]) {
				return true
			}
		}
		return false
	}
	var requests, limits corev1.ResourceList
	for _, item := range limitsOf(ranges, corev1.LimitTypeContainer) {
		if differ(&requests, item.DefaultRequest) || differ(&limits, item.Default) {
			return true
		}
	}
	return false
}

func checkLimitRanges(pod *corev1.Pod, around Surroundings) error {
	for limitRange, item := range limitsOf(around.LimitRanges, corev1.LimitTypeContainer) {
		for who, c := range containers(pod) {
			if err := checkItem(*c, item, around.Lenient); err != nil {
				return fmt.Errorf("%s %w in LimitRange %q", who, err, limitRange)
			}
		}
	}
	for limitRange, item := range limitsOf(around.LimitRanges, corev1.LimitTypePod) {
		if err := checkItem(podTotalsForLimitRange(pod), item, around.Lenient); err != nil {
			return fmt.Errorf("%s %w in LimitRange %q", wholePod, err, limitRange)
		}
	}
	return nil
}

// podTotalsForLimitRange returns what a LimitRange of type Pod bounds. Unlike the scheduler, it counts neither the overhead nor
// pod-level huge pages.
func podTotalsForLimitRange(pod *corev1.Pod) (totals corev1.ResourceRequirements) {
	totals.Requests, totals.Limits = containerTotals(pod)
	if whole := pod.Spec.Resources; whole != nil {
		for _, name := range cpuAndMemory {
			if has(whole.Requests, name) {
				totals.Requests[name] = whole.Requests[name]
			}
			if has(whole.Limits, name) {
				totals.Limits[name] = whole.Limits[name]
			}
		}
	}
	return totals
}

// checkItem checks resources against one item. The error's text is meant to stand between a subject and the LimitRange's name.
func checkItem(resources corev1.ResourceRequirements, item corev1.LimitRangeItem, lenient bool) error {
	for _, amounts := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		if name, found := firstAbove(amounts, item.Max); found {
			return fmt.Errorf("asks for %s %s, above the maximum of %s", text(amounts, name), name, text(item.Max, name))
		}
		if name, found := firstAbove(item.Min, amounts); found {
			return fmt.Errorf("asks for %s %s, below the minimum of %s", text(amounts, name), name, text(item.Min, name))
		}
	}
	if lenient {
		return nil
	}
	for _, name := range namesIn(item.Min) {
		if !has(resources.Requests, name) {
			return fmt.Errorf("requests no %s, which has a minimum of %s", name, text(item.Min, name))
		}
	}
	for _, name := range namesIn(item.Max) {
		if !has(resources.Limits, name) {
			return fmt.Errorf("has no limit for %s, which has a maximum of %s", name, text(item.Max, name))
		}
	}
	for _, name := range namesIn(item.MaxLimitRequestRatio) {
		request, limit, most := resources.Requests[name], resources.Limits[name], item.MaxLimitRequestRatio[name]
		if request.IsZero() || limit.IsZero() {
			return fmt.Errorf("needs a request and a limit above 0 for %s, which has a maxLimitRequestRatio of %s", name, most.String())
		}
		if thousandths(limit)/thousandths(request)*1000 > thousandths(most) {
			return fmt.Errorf("requests %s %s with a limit of %s, above the maxLimitRequestRatio of %s", request.String(), name, limit.String(), most.String())
		}
	}
	return nil
}

// thousandths is a float because Kubernetes works out ratios with floats, whose rounding decides a ratio that is
// just at the maximum.
func thousandths(quantity resource.Quantity) float64 {
	if quantity.CmpInt64(resource.MaxMilliValue) > 0 {
		return quantity.AsApproximateFloat64() * 1000
	}
	return float64(quantity.MilliValue())
}

// firstAbove returns the alphabetically first resource whose amount exceeds its bound. Only resources in both lists are compared.
func firstAbove(amounts, bounds corev1.ResourceList) (first corev1.ResourceName, found bool) {
	for name, bound := range bounds {
		if amount, set := amounts[name]; set && amount.Cmp(bound) > 0 && (!found || name < first) {
			first, found = name, true
		}
	}
	return first, found
}

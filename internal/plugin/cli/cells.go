package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/explain/api"
)

func number(n *int32) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

func amounts(list corev1.ResourceList) string {
	const mebibyte = 1 << 20
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		amount := list[name]
		text := amount.String()
		// Bytes that are no multiple of a binary unit would be printed as ten digits.
		if bytes := amount.Value(); amount.Format == resource.BinarySI && bytes > mebibyte && bytes%mebibyte != 0 {
			text = fmt.Sprintf("%.1fMi", float64(bytes)/mebibyte)
		}
		pairs = append(pairs, string(name)+"="+text)
	}
	return strings.Join(pairs, ",")
}

// inUnitOf formats an amount so that it is easy to compare with like: as a decimal, and for bytes in the unit that suits like.
func inUnitOf(name corev1.ResourceName, amount, like resource.Quantity) string {
	value, unit, suffix := amount.AsApproximateFloat64(), 1.0, ""
	// A size under another name, such as a device's memory, is known by its notation.
	if quota.CountsBytes(name) || like.Format == resource.BinarySI {
		for _, larger := range []string{"Ki", "Mi", "Gi"} {
			if cmp.Or(like.AsApproximateFloat64(), value) >= 1024*unit {
				unit, suffix = 1024*unit, larger
			}
		}
	}
	text := strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value/unit, 'f', 3, 64), "0"), ".")
	if text == "0" {
		return amount.String()
	}
	return text + suffix
}

var withoutZeros = strings.NewReplacer("h0m0s", "h", "m0s", "m")

func lengthOf(seconds int64) string {
	return withoutZeros.Replace((time.Duration(seconds) * time.Second).String())
}

// relative formats a time as a distance from now. It does not round, since rounded times would not add up.
func relative(moment *metav1.Time, now time.Time) string {
	if moment == nil {
		return ""
	}
	ahead := moment.Sub(now)
	length := withoutZeros.Replace(ahead.Abs().String())
	switch {
	case ahead > 0:
		return "in " + length
	case ahead < 0:
		return length + " ago"
	}
	return "now"
}

// due is like relative, for something that has not happened yet. If its time has passed, it is due "now" rather than "ago".
func due(moment *metav1.Time, now time.Time) string {
	now = now.Truncate(time.Second)
	if moment != nil && moment.Time.Before(now) {
		return "now"
	}
	return relative(moment, now)
}

// expected is like due, for a start that is forecast. A tilde marks a rough one, as in "in ~3h".
func expected(start *metav1.Time, rough bool, now time.Time) string {
	if rough {
		return strings.Replace(due(start, now), " ", " ~", 1)
	}
	return due(start, now)
}

func estimate(job api.Job, now time.Time) string {
	switch {
	case job.EstimatedStart != nil:
		return expected(job.EstimatedStart, job.RoughEstimate, now)
	case job.Start != nil:
		return relative(job.Start, now.Truncate(time.Second))
	case job.State == api.Never:
		return "never"
	case job.State == gone:
		return ""
	}
	return "unknown"
}

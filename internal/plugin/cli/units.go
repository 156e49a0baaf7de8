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

// inUnitOf writes an amount so that it can be compared with another: as a decimal, and bytes in that one's binary unit.
func inUnitOf(name corev1.ResourceName, amount, like resource.Quantity) string {
	value, unit, suffix := amount.AsApproximateFloat64(), 1.0, ""
	if quota.Amount(0).Quantity(name).Format == resource.BinarySI {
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

// relative is exact, since a rounded time would not add up with the others.
func relative(moment *metav1.Time, now time.Time) string {
	if moment == nil {
		return ""
	}
	ahead := moment.Sub(now)
	length := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(ahead.Abs().String())
	switch {
	case ahead > 0:
		return "in " + length
	case ahead < 0:
		return length + " ago"
	}
	return "now"
}

// due is for a moment that is still to come, although the clock may say otherwise.
func due(moment *metav1.Time, now time.Time) string {
	if now = now.Truncate(time.Second); moment != nil && moment.Time.Before(now) {
		return "now"
	}
	return relative(moment, now)
}

func estimate(job api.Job, now time.Time) string {
	switch {
	case job.EstimatedStart != nil:
		return due(job.EstimatedStart, now)
	case job.Start != nil:
		return relative(job.Start, now.Truncate(time.Second))
	case job.State == api.Never:
		return "never"
	}
	return "unknown"
}

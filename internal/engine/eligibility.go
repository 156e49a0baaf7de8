package engine

import (
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
)

// flavorProblem says why a pod cannot run on the nodes of a flavor, if there is a reason.
func flavorProblem(pod *corev1.PodSpec, flavor *kueue.ResourceFlavor) cause.FlavorProblem {
	keepsOff := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	tolerations := slices.Concat(pod.Tolerations, flavor.Spec.Tolerations)
	if taint, found := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), flavor.Spec.NodeTaints, tolerations, keepsOff, true); found {
		return cause.UntoleratedTaint(taint)
	}
	if key, found := firstDifference(flavor.Spec.NodeLabels, pod.NodeSelector); found {
		return cause.SelectorMismatch(key, flavor.Spec.NodeLabels[key], pod.NodeSelector[key])
	}
	if !matchesAffinity(pod.Affinity, flavor.Spec.NodeLabels) {
		return cause.AffinityMismatch
	}
	return ""
}

// matchesAffinity judges only the keys that the flavor defines: its nodes may have any other label.
func matchesAffinity(affinity *corev1.Affinity, nodeLabels map[string]string) bool {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	var known corev1.NodeSelector
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		expressions := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool {
			_, defined := nodeLabels[r.Key]
			return !defined
		})
		if len(expressions) == 0 {
			return true
		}
		known.NodeSelectorTerms = append(known.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	// A term that does not parse matches no node in the scheduler either.
	matches, _ := scheduling.MatchNodeSelectorTerms(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}}, &known)
	return matches || len(known.NodeSelectorTerms) == 0
}

// firstDifference returns the first key to which both give different values.
func firstDifference(a, b map[string]string) (string, bool) {
	if len(b) > 0 {
		for _, key := range slices.Sorted(maps.Keys(a)) {
			if value, set := b[key]; set && value != a[key] {
				return key, true
			}
		}
	}
	return "", false
}

package placement

import (
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Started returns a template's spec with the node selector and tolerations that its pods get from their
// RuntimeClass, which may be nil, and from admission checks, and with the tolerations of their flavors.
func Started(spec corev1.PodSpec, class *nodev1.RuntimeClass, updates []kueue.PodSetUpdate, flavors ...*kueue.ResourceFlavor) *corev1.PodSpec {
	add := func(selector map[string]string, tolerations []corev1.Toleration) {
		spec.Tolerations = slices.Concat(spec.Tolerations, tolerations)
		if len(selector) > 0 {
			own := spec.NodeSelector
			spec.NodeSelector = maps.Clone(selector)
			maps.Copy(spec.NodeSelector, own)
		}
	}
	for _, flavor := range flavors {
		add(nil, flavor.Spec.Tolerations)
	}
	for _, update := range updates {
		add(update.NodeSelector, update.Tolerations)
	}
	if class != nil && class.Scheduling != nil {
		add(class.Scheduling.NodeSelector, class.Scheduling.Tolerations)
	}
	return &spec
}

// UpdatesFor returns what the admission checks that have passed add to a pod set.
func UpdatesFor(wl *kueue.Workload, podSet string) (updates []kueue.PodSetUpdate) {
	for _, check := range wl.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if check.State == kueue.CheckReady && update.Name == podSet {
				updates = append(updates, update)
			}
		}
	}
	return updates
}

// Tolerates reports whether a pod may come to a node with that taint, and stay.
func Tolerates(tolerations []corev1.Toleration, taint *corev1.Taint) bool {
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(logr.Discard(), taint, true) && (t.TolerationSeconds == nil || taint.Effect != corev1.TaintEffectNoExecute)
	})
}

package harness

import (
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
)

// foreign says whether a key is not Sluice's to change.
func foreign(key string) bool {
	return !strings.HasPrefix(key, "kueue.x-k8s.io/") && !strings.HasPrefix(key, "sluice.dev/")
}

func (a *auditor) keepsMetadata(old, cur metav1.Object) {
	keeps := func(what string, before, after map[string]string) {
		for key, value := range before {
			now, kept := after[key]
			a.forbid(foreign(key) && key != cluster.StopAfter && (!kept || now != value), cur, "lost the foreign %s %s", what, key)
		}
	}
	keeps("label", old.GetLabels(), cur.GetLabels())
	keeps("annotation", old.GetAnnotations(), cur.GetAnnotations())
	for _, finalizer := range old.GetFinalizers() {
		// The Job controller takes its own off a pod that has ended.
		lost := foreign(finalizer) && finalizer != batchv1.JobTrackingFinalizer && !slices.Contains(cur.GetFinalizers(), finalizer)
		a.forbid(lost && cur.GetDeletionTimestamp() == nil, cur, "lost the foreign finalizer %s", finalizer)
	}
}

// foreignToJob returns a Job's spec without what starting and stopping it may change.
func (a *auditor) foreignToJob(job *batchv1.Job) *batchv1.JobSpec {
	spec := job.Spec.DeepCopy()
	ours := func(key, _ string) bool { return !foreign(key) }
	maps.DeleteFunc(spec.Template.Labels, ours)
	maps.DeleteFunc(spec.Template.Annotations, ours)
	if job.Annotations[ElasticKey] != "" {
		spec.Parallelism, spec.Completions = nil, nil // The test scales it.
	}
	spec.Suspend, spec.Template.Spec = nil, *a.foreignToPod(spec.Template.Spec)
	return spec
}

// foreignToPod returns a pod's spec without its node, Sluice's gates, its domain and what any flavor adds.
func (a *auditor) foreignToPod(stored corev1.PodSpec) *corev1.PodSpec {
	spec := stored.DeepCopy()
	spec.NodeName = ""
	spec.SchedulingGates = slices.DeleteFunc(spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool { return !foreign(gate.Name) })
	for _, level := range []string{Block, Rack, Host} {
		delete(spec.NodeSelector, level)
	}
	for _, flavor := range a.flavors {
		maps.DeleteFunc(spec.NodeSelector, func(key, value string) bool { return flavor.Spec.NodeLabels[key] == value })
		spec.Tolerations = slices.DeleteFunc(spec.Tolerations, func(t corev1.Toleration) bool { return slices.Contains(flavor.Spec.Tolerations, t) })
	}
	return spec
}

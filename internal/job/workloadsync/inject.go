package workloadsync

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// FlavorsOf returns the flavors that wl was admitted to, by name. If one is missing, it returns a plan instead that
// warns the job and has the sync tried again.
func (p Planner) FlavorsOf(job *corev1.ObjectReference, wl *kueue.Workload) (_ map[string]*kueue.ResourceFlavor, ifMissing Plan) {
	flavors := map[string]*kueue.ResourceFlavor{}
	for _, assignment := range wl.Status.Admission.PodSetAssignments {
		for _, name := range assignment.Flavors {
			var err error
			if flavors[name], err = p.Flavors.Get(name); err != nil {
				return nil, Plan{Warn{job, "FailedStart", fmt.Sprintf("The job was admitted to ResourceFlavor %q, which does not exist", name)}, err}
			}
		}
	}
	return flavors, nil
}

// FlavorInjections returns what each flavor that exists would add to pods.
func (p Planner) FlavorInjections() []jobkind.Injection {
	flavors, _ := p.Flavors.List(labels.Everything()) // A lister never fails to list.
	injections := make([]jobkind.Injection, len(flavors))
	for i, flavor := range flavors {
		injections[i] = jobkind.Injection{NodeSelector: flavor.Spec.NodeLabels, Tolerations: flavor.Spec.Tolerations}
	}
	return injections
}

// AssignmentOf returns what a pod set of a Workload that has quota was given, or nil.
func AssignmentOf(wl *kueue.Workload, podSet string) *kueue.PodSetAssignment {
	for i, assignment := range wl.Status.Admission.PodSetAssignments {
		if assignment.Name == podSet {
			return &wl.Status.Admission.PodSetAssignments[i]
		}
	}
	return nil
}

// AdmittedCount returns for how many pods of a pod set quota was reserved.
func AdmittedCount(wl *kueue.Workload, podSet kueue.PodSet) int32 {
	if assignment := AssignmentOf(wl, podSet.Name); assignment != nil && assignment.Count != nil {
		return *assignment.Count
	}
	return podSet.Count
}

// InjectionFor returns what the admission of wl gives the pods of one pod set. Trying again will not mend an error.
func InjectionFor(podSet kueue.PodSet, wl *kueue.Workload, flavors map[string]*kueue.ResourceFlavor) (jobkind.Injection, error) {
	add := jobkind.Injection{
		Labels:       map[string]string{workload.PodSetLabel: podSet.Name, workload.LocalQueueLabel: wl.Spec.QueueName},
		Annotations:  map[string]string{workload.NameAnnotation: workload.RunName(wl)},
		NodeSelector: map[string]string{},
	}
	if workload.FromManager(wl) {
		add.Labels[workload.WorkerPodLabel] = "true"
	}
	assignment := AssignmentOf(wl, podSet.Name)
	if assignment == nil {
		return add, fmt.Errorf("the admission has nothing for pod set %s", podSet.Name)
	}
	if placed := assignment.TopologyAssignment; placed != nil {
		add.Placed, add.Levels = true, placed.Levels
	}
	if queue := wl.Status.Admission.ClusterQueue; len(validation.IsDNS1123Label(queue)) == 0 {
		add.Labels[workload.ClusterQueueLabel] = queue
	}
	// Pods that are done make the admitted count smaller too, but those need no smaller job.
	if count := AdmittedCount(wl, podSet); podSet.MinCount != nil && count < podSet.Count-workload.Reclaimable(wl, podSet.Name) {
		add.Count = count
	}
	for _, name := range slices.Sorted(maps.Values(assignment.Flavors)) {
		flavor := flavors[name].Spec
		if err := merge(&add, kueue.PodSetUpdate{NodeSelector: flavor.NodeLabels, Tolerations: flavor.Tolerations}); err != nil {
			return add, fmt.Errorf("ResourceFlavor %s %w", name, err)
		}
	}
	for _, check := range wl.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if update.Name != podSet.Name {
				continue
			}
			if err := merge(&add, update); err != nil {
				return add, fmt.Errorf("admission check %s %w", check.Name, err)
			}
		}
	}
	return add, nil
}

// SplitForElastic divides what a slice gives the pods of a pod set between their template and each pod as it is ungated. The
// template gets only what is true of every later slice. So it has nothing from admission checks and, with anyFlavor, nothing from flavors.
func SplitForElastic(podSet kueue.PodSet, wl *kueue.Workload, flavors map[string]*kueue.ResourceFlavor, anyFlavor bool) (template, pod jobkind.Injection, err error) {
	if pod, err = InjectionFor(podSet, wl, flavors); err != nil {
		return template, pod, err
	}
	unchecked := *wl
	unchecked.Status.AdmissionChecks = nil
	template, _ = InjectionFor(podSet, &unchecked, flavors) // It has succeeded with more.
	template.Elastic, template.AnyFlavor, template.Annotations[workload.ChainAnnotation] = true, anyFlavor, workload.RunName(wl)
	if AdmittedCount(wl, podSet) == 0 {
		// A gate cannot be added to a pod later, so the template gets it if its pods may come to be placed.
		template.Placed = placement.RuleOf(podSet.TopologyRequest) != nil
		for _, name := range AssignmentOf(wl, podSet.Name).Flavors {
			template.Placed = template.Placed || flavors[name].Spec.TopologyName != ""
		}
	}
	if anyFlavor {
		template.NodeSelector, template.Tolerations = nil, nil
	}
	pod.Tolerations = pod.Tolerations[len(template.Tolerations):]
	return template, pod, nil
}

func merge(add *jobkind.Injection, update kueue.PodSetUpdate) error {
	add.Tolerations = append(add.Tolerations, update.Tolerations...)
	for _, part := range []struct {
		what       string
		into, from map[string]string
	}{
		{"label", add.Labels, update.Labels},
		{"annotation", add.Annotations, update.Annotations},
		{"node selector", add.NodeSelector, update.NodeSelector},
	} {
		for _, key := range slices.Sorted(maps.Keys(part.from)) {
			if earlier, taken := part.into[key]; taken && earlier != part.from[key] {
				return fmt.Errorf("sets the %s %s to %q, but it is already %q", part.what, key, part.from[key], earlier)
			}
			part.into[key] = part.from[key]
		}
	}
	return nil
}

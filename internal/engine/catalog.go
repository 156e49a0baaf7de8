package engine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/workload"
)

// catalog has the objects that configure queueing, apart from the queues themselves. Its methods work out what does not
// depend on usage: whether a queue is active, what pods cost, and which flavors they can have.
type catalog struct {
	// simplified is set by Engine.Simplify.
	simplified bool

	config          Config
	cohorts         map[string]*kueue.Cohort
	flavors         map[string]*kueue.ResourceFlavor
	checks          map[string]*kueue.AdmissionCheck
	policies        map[string]*sluice.QueuePolicy
	topologies      map[string]*kueue.Topology
	runtimeClasses  map[string]*nodev1.RuntimeClass
	namespaceLabels map[string]map[string]string
	// limitRanges are by namespace, and sorted by name.
	limitRanges map[string][]*corev1.LimitRange
	shapes      shapeReader
	claims      map[device.Key]*device.Claim
	calendar    calendar
}

func newCatalog(config Config) catalog {
	return catalog{
		config: config, cohorts: map[string]*kueue.Cohort{}, flavors: map[string]*kueue.ResourceFlavor{}, checks: map[string]*kueue.AdmissionCheck{},
		policies: map[string]*sluice.QueuePolicy{}, topologies: map[string]*kueue.Topology{}, runtimeClasses: map[string]*nodev1.RuntimeClass{},
		namespaceLabels: map[string]map[string]string{}, limitRanges: map[string][]*corev1.LimitRange{},
		claims: map[device.Key]*device.Claim{}, calendar: newCalendar(),
	}
}

// cycleAbove returns the sorted cohorts of the cycle that the parents of a cohort lead into, or nil.
func (cat *catalog) cycleAbove(name string) []string {
	var path []string
	for ; cat.cohorts[name] != nil; name = cat.cohorts[name].Spec.ParentName {
		if i := slices.Index(path, name); i >= 0 {
			return slices.Sorted(slices.Values(path[i:]))
		}
		path = append(path, name)
	}
	return nil
}

// hasCheck reports whether that controller has a say about a flavor of cq, or about any if none is named.
func (cat *catalog) hasCheck(cq *kueue.ClusterQueue, controller, flavor string) bool {
	strategy := cq.Spec.AdmissionChecksStrategy
	return strategy != nil && slices.ContainsFunc(strategy.AdmissionChecks, func(rule kueue.AdmissionCheckStrategyRule) bool {
		check := cat.checks[rule.Name]
		return check != nil && check.Spec.ControllerName == controller && (flavor == "" || len(rule.OnFlavors) == 0 || slices.Contains(rule.OnFlavors, flavor))
	})
}

// accepts reports whether the namespaceSelector of cq selects a namespace. An absent or invalid one selects none.
func (cat *catalog) accepts(cq *kueue.ClusterQueue, namespace string) bool {
	selector, err := metav1.LabelSelectorAsSelector(cq.Spec.NamespaceSelector)
	// A namespace that has not been seen yet would pass a NotIn that its labels fail.
	set, known := cat.namespaceLabels[namespace]
	return err == nil && (selector.Empty() || known && selector.Matches(labels.Set(set)))
}

// surroundings returns what the API server would apply to the pods of a pod set.
func (cat *catalog) surroundings(namespace string, podSet podSetShape) cost.Surroundings {
	around := cost.Surroundings{
		RuntimeClass: cat.runtimeClassOf(podSet.pod.spec), LatePodLevelDefaults: cat.config.LatePodLevelDefaults,
		Lenient: podSet.source != workload.Template || !podSet.pod.namesImage,
	}
	// A LimitRange does nothing to a pod that exists.
	if podSet.source != workload.ExistingPod {
		around.LimitRanges = cat.limitRanges[namespace]
	}
	return around
}

func (cat *catalog) runtimeClassOf(spec *corev1.PodSpec) *nodev1.RuntimeClass {
	return cat.runtimeClasses[ptr.Deref(spec.RuntimeClassName, "")]
}

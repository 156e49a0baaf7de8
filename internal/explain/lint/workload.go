package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// request is what a Workload asks of its ClusterQueue.
type request struct {
	wl *kueue.Workload
	cq *kueue.ClusterQueue
	// pods has the decoded template of each pod set. Decoding is most of the cost of a check, so the checks share it.
	pods []*corev1.PodSpec
}

// InWorkload checks what a job asks for against the queue that it names.
func (c Cluster) InWorkload(wl *kueue.Workload) []Mistake {
	return c.check(wl, c.inResources)
}

// InNewWorkload is InWorkload for a job that the engine has not seen, and so has not yet judged by its size.
func (c Cluster) InNewWorkload(wl *kueue.Workload) []Mistake {
	return c.check(wl, c.inResources, c.inSize)
}

func (c Cluster) check(wl *kueue.Workload, checks ...func(*findings, request)) []Mistake {
	var found findings
	if wl.Spec.QueueName == "" {
		found.add(NoQueueNamed, "it waits without a queue: set the label %s, or have a LocalQueue named default created in namespace %s", workload.QueueLabel, wl.Namespace)
		return found
	}
	local := mustExist(c, &found, c.LocalQueues.LocalQueues(wl.Namespace), "LocalQueue", wl.Spec.QueueName)
	if local == nil {
		return found
	}
	cq, err := c.ClusterQueues.Get(local.Spec.ClusterQueue)
	if err != nil {
		return found // That is the LocalQueue's mistake.
	}
	r := request{wl: wl, cq: cq}
	for _, podSet := range wl.Spec.PodSets {
		pod, err := jobkind.PodSpec(podSet.Template.Raw)
		if err != nil {
			return found // The job is told so when it is stored.
		}
		r.pods = append(r.pods, pod)
	}
	for _, check := range checks {
		check(&found, r)
	}
	return slices.Compact(found)
}

// inResources finds requests that the queue does not cover or that use other units, and selectors that its flavors ignore.
func (c Cluster) inResources(found *findings, r request) {
	wl, cq := r.wl, r.cq
	origins, claims := map[corev1.ResourceName]string{}, false
	for _, pod := range r.pods {
		asked := c.origins(pod, wl.Namespace)
		maps.Copy(origins, asked)
		claims = claims || len(pod.ResourceClaims) > 0
		found.inUnits(pod, cq)
		c.inSelector(found, pod, asked, cq)
	}
	var uncovered []string
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		if groupOf(cq, name) == nil && !c.Config.IgnoreUndeclared {
			uncovered = append(uncovered, fmt.Sprintf("%s (%s)", name, origins[name]))
		}
	}
	if len(uncovered) > 0 {
		found.add(UncoveredResources, "ClusterQueue %q has no quota for %s: add them to its coveredResources, or to resources.excludeResourcePrefixes in the operator's configuration",
			cq.Name, strings.Join(uncovered, ", "))
	}
	if len(origins) == 0 && !claims && len(wl.Spec.PodSets) > 0 && groupOf(cq, corev1.ResourcePods) == nil {
		found.add(NoRequests, "its pods request nothing, so they use no quota, get no flavor and may land on any node: set resources.requests")
	}
}

// Surroundings returns the LimitRanges and the RuntimeClass that would change a new pod.
func (c Cluster) Surroundings(namespace string, pod *corev1.PodSpec) cost.Surroundings {
	around := cost.Surroundings{LimitRanges: all(c.LimitRanges.LimitRanges(namespace)), LatePodLevelDefaults: c.Config.LatePodLevelDefaults}
	slices.SortFunc(around.LimitRanges, func(a, b *corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	around.RuntimeClass, _ = c.RuntimeClasses.Get(ptr.Deref(pod.RuntimeClassName, "")) // It is nil if there is none.
	return around
}

// origins says where each resource that a pod is charged for comes from.
func (c Cluster) origins(pod *corev1.PodSpec, namespace string) map[corev1.ResourceName]string {
	origins := map[corev1.ResourceName]string{}
	whole := c.Surroundings(namespace, pod)
	around := cost.Surroundings{LatePodLevelDefaults: whole.LatePodLevelDefaults, Lenient: true}
	charged := func(rules cost.Rules) []corev1.ResourceName {
		amounts, _ := rules.PerPod(pod, around) // The engine reports pods that could not be created.
		return slices.DeleteFunc(slices.Collect(maps.Keys(amounts)), func(name corev1.ResourceName) bool { return amounts[name] == 0 })
	}
	credit := func(rules cost.Rules, origin string) {
		for _, name := range charged(rules) {
			if origins[name] == "" {
				origins[name] = origin
			}
		}
	}
	credit(cost.Rules{}, "requested by the pods")
	for _, limits := range whole.LimitRanges {
		around.LimitRanges = append(around.LimitRanges, limits)
		credit(cost.Rules{}, fmt.Sprintf("added by LimitRange %q", limits.Name))
	}
	if class := whole.RuntimeClass; class != nil {
		around.RuntimeClass = class
		credit(cost.Rules{}, fmt.Sprintf("the overhead of RuntimeClass %q", class.Name))
	}
	credit(c.Config.Cost, "added by resources.transformations")
	credit(c.Cost(), "the name that resources.deviceClassMappings gives an extended resource")
	final := charged(c.Cost())
	maps.DeleteFunc(origins, func(name corev1.ResourceName, _ string) bool { return !slices.Contains(final, name) })
	return origins
}

func groupOf(cq *kueue.ClusterQueue, name corev1.ResourceName) *kueue.ResourceGroup {
	for i, group := range cq.Spec.ResourceGroups {
		if slices.Contains(group.CoveredResources, name) {
			return &cq.Spec.ResourceGroups[i]
		}
	}
	return nil
}

func countsBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

// inBytes writes a size in the binary unit that suits another, so that the two can be compared.
func inBytes(size, like resource.Quantity) string {
	if like.AsApproximateFloat64() < gibibyte {
		return fmt.Sprintf("%.2fMi", size.AsApproximateFloat64()/mebibyte)
	}
	return fmt.Sprintf("%.2fGi", size.AsApproximateFloat64()/gibibyte)
}

// inMillibytes finds a size such as 512m, where the suffix for thousandths was meant as mega. It reports whether it found one.
func (f *findings) inMillibytes(what string, name corev1.ResourceName, size resource.Quantity) bool {
	const leastPlausible = 1 << 10
	tooSmall := countsBytes(name) && size.Sign() > 0 && size.CmpInt64(leastPlausible) < 0
	if tooSmall {
		f.add(MixedUnits, "%s of %s is %s, which is less than 1Ki: write Mi or Gi after the number", what, name, size.String())
	}
	return tooSmall
}

// inUnits finds a request in powers of 1000 against a quota in powers of 1024, and the reverse.
func (f *findings) inUnits(pod *corev1.PodSpec, cq *kueue.ClusterQueue) {
	stored, _ := cost.StoredPod(pod, cost.Surroundings{Lenient: true}) // The engine reports pods that could not be created.
	for _, container := range stored.Spec.Containers {
		requests := container.Resources.Requests
		for _, name := range slices.Sorted(maps.Keys(requests)) {
			request, group := requests[name], groupOf(cq, name)
			if !countsBytes(name) || request.IsZero() || f.inMillibytes("the request", name, request) || group == nil {
				continue
			}
			otherUnit := func(quota kueue.ResourceQuota) bool {
				return quota.Name == name && decimal(quota.NominalQuota) != decimal(request) && !quota.NominalQuota.IsZero()
			}
			for _, flavor := range group.Flavors {
				if i := slices.IndexFunc(flavor.Resources, otherUnit); i >= 0 {
					f.add(MixedUnits, "G and M are smaller than Gi and Mi: a container requests %s of %s, and flavor %q has %s in ClusterQueue %q",
						inBytes(request, request), name, flavor.Name, inBytes(flavor.Resources[i].NominalQuota, request), cq.Name)
					break
				}
			}
		}
	}
}

// decimal reports whether a size was written with M, G or T. The format alone does not tell: 1.1Gi is stored in decimal millibytes.
func decimal(size resource.Quantity) bool {
	return size.Format == resource.DecimalSI && size.Value()%1e6 == 0
}

// selectorKeys maps each node label that a pod depends on to the field of the pod that names it.
func selectorKeys(pod *corev1.PodSpec) map[string]string {
	keys := map[string]string{}
	if a := pod.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, requirement := range term.MatchExpressions {
				keys[requirement.Key] = "node affinity"
			}
		}
	}
	for key := range pod.NodeSelector {
		keys[key] = "nodeSelector"
	}
	return keys
}

// inSelector finds a key of the pod's node selector or affinity that some flavors of a group set and others lack. A flavor that lacks it
// can be chosen although its nodes may not match.
func (c Cluster) inSelector(found *findings, pod *corev1.PodSpec, asked map[corev1.ResourceName]string, cq *kueue.ClusterQueue) {
	keys := selectorKeys(pod)
	for _, group := range cq.Spec.ResourceGroups {
		if len(keys) == 0 || !slices.ContainsFunc(group.CoveredResources, func(name corev1.ResourceName) bool { return asked[name] != "" }) {
			continue
		}
		flavors := c.flavorsOf(group)
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			lacks := func(flavor *kueue.ResourceFlavor) bool {
				_, set := flavor.Spec.NodeLabels[key]
				return !set
			}
			if i := slices.IndexFunc(flavors, lacks); i >= 0 && len(slices.DeleteFunc(slices.Clone(flavors), lacks)) > 0 {
				found.add(IgnoredSelectorKey, "flavor %q has no nodeLabels entry for %s, so it can be chosen whatever the %s says: give it that key", flavors[i].Name, key, keys[key])
			}
		}
	}
}

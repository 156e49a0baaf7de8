package lint

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// inSize finds a job that is too long or too large for its queue, or asks for a topology level that the queue lacks. It errs towards
// silence: only the engine knows of every reason for which a job can never start.
func (c Cluster) inSize(found *findings, r request) {
	wl, cq := r.wl, r.cq
	if policy, err := c.Policies.Get(cq.Name); err == nil && policy.Spec.MaxRunTime != nil {
		limit, most := time.Duration(ptr.Deref(wl.Spec.MaximumExecutionTimeSeconds, 0))*time.Second, policy.Spec.MaxRunTime.Duration
		if most > 0 && limit-most >= time.Second {
			found.add(TooLong, "its time limit of %s is above the maxRunTime of %s in ClusterQueue %q: lower the label %s", limit, most, cq.Name, workload.MaxExecTimeLabel)
		}
	}
	for i, podSet := range wl.Spec.PodSets {
		pod := r.pods[i]
		perPod, _ := c.Cost().PerPod(pod, c.Surroundings(wl.Namespace, pod)) // The engine reports pods that could not be created.
		for _, name := range slices.Sorted(maps.Keys(perPod)) {
			group, total := groupOf(cq, name), perPod[name].Times(ptr.Deref(podSet.MinCount, podSet.Count))
			if group == nil || total == 0 {
				continue
			}
			if most := c.reach(cq, group, name, total); total > most {
				found.add(TooLarge, "it needs %s of %s, and ClusterQueue %q can give at most %s in one flavor: ask for less, or use another queue",
					new(total.Quantity(name)), name, cq.Name, new(most.Quantity(name)))
			} else if most := c.largestNode(group, name, perPod[name]); most > 0 && perPod[name] > most {
				found.add(LargerThanNodes, "a pod needs %s of %s, and the largest node of its flavors has %s: use more pods that are smaller",
					new(perPod[name].Quantity(name)), name, new(most.Quantity(name)))
			}
		}
		c.inLevels(found, podSet.TopologyRequest, cq)
	}
}

// reach returns an upper bound on what a queue can have of a resource in one flavor. It stops looking once that is enough.
func (c Cluster) reach(cq *kueue.ClusterQueue, group *kueue.ResourceGroup, name corev1.ResourceName, enough quota.Amount) (most quota.Amount) {
	for _, flavor := range group.Flavors {
		most = max(most, nominalIn(cq.Spec.ResourceGroups, flavor.Name, name))
	}
	if most >= enough {
		return most
	}
	for _, override := range all(c.Overrides) {
		if override.Spec.Until.After(c.Now) && slices.ContainsFunc(override.Spec.Quotas, func(q sluice.OverriddenQuota) bool {
			return q.Resource == name && slices.ContainsFunc(group.Flavors, func(f kueue.FlavorQuotas) bool { return f.Name == q.Flavor })
		}) {
			return quota.Unlimited
		}
	}
	if cq.Spec.CohortName == "" {
		return most
	}
	tree := c.quotasInTree(cq.Spec.CohortName)
	for _, flavor := range group.Flavors {
		sum := nominalIn(tree, flavor.Name, name)
		for _, own := range flavor.Resources {
			if own.Name == name && own.BorrowingLimit != nil {
				sum = min(sum, quota.AmountOf(name, own.NominalQuota).Plus(quota.AmountOf(name, *own.BorrowingLimit)))
			}
		}
		most = max(most, sum)
	}
	return most
}

// quotasInTree returns the resource groups of all queues and cohorts that have the same root as a cohort.
func (c Cluster) quotasInTree(cohort string) (groups kueue.ResourceGroups) {
	root := c.rootOf(cohort)
	for _, other := range all(c.ClusterQueues) {
		if c.rootOf(other.Spec.CohortName) == root {
			groups = append(groups, other.Spec.ResourceGroups...)
		}
	}
	for _, other := range all(c.Cohorts) {
		if c.rootOf(other.Name) == root {
			groups = append(groups, other.Spec.ResourceGroups...)
		}
	}
	return groups
}

func (c Cluster) rootOf(cohort string) string {
	for seen := sets.New[string](); !seen.Has(cohort); {
		seen.Insert(cohort)
		if obj, err := c.Cohorts.Get(cohort); err == nil {
			cohort = cmp.Or(obj.Spec.ParentName, cohort)
		}
	}
	return cohort
}

func nominalIn(groups kueue.ResourceGroups, flavor string, name corev1.ResourceName) (sum quota.Amount) {
	for _, group := range groups {
		for _, listed := range group.Flavors {
			for _, has := range listed.Resources {
				if listed.Name == flavor && has.Name == name {
					sum = sum.Plus(quota.AmountOf(name, has.NominalQuota))
				}
			}
		}
	}
	return sum
}

// largestNode returns the most that a node of a group's flavors has of a resource. It returns 0 if that is not known, as for a flavor that
// has no nodes yet. Nodes are read from the API server, so a pod of an ordinary size is taken to fit.
func (c Cluster) largestNode(group *kueue.ResourceGroup, name corev1.ResourceName, needed quota.Amount) (most quota.Amount) {
	const ordinaryMillicores, ordinaryBytes = 8000, 32 * gibibyte
	if c.Nodes == nil || needed <= 1 || name == corev1.ResourceCPU && needed <= ordinaryMillicores || countsBytes(name) && needed <= ordinaryBytes {
		return 0
	}
	for _, flavor := range c.flavorsOf(*group) {
		nodes, _ := c.Nodes.List(labels.SelectorFromSet(flavor.Spec.NodeLabels)) // A lister never fails to list.
		for _, node := range nodes {
			most = max(most, quota.AmountOf(name, node.Status.Allocatable[name]))
		}
		if len(nodes) == 0 || most >= needed {
			return 0
		}
	}
	return most
}

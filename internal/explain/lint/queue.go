package lint

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

// InQueue checks a ClusterQueue, Cohort, LocalQueue, QueuePolicy, QuotaOverride or NodeReservation. It finds nothing in other objects.
func (c Cluster) InQueue(obj metav1.Object) []Mistake {
	var found findings
	switch obj := obj.(type) {
	case *kueue.ClusterQueue:
		if obj.Spec.NamespaceSelector == nil {
			found.add(NoNamespaceSelector, "without spec.namespaceSelector it admits jobs from no namespace: write namespaceSelector: {} for all")
		}
		if strategy := obj.Spec.AdmissionChecksStrategy; strategy != nil {
			for _, rule := range strategy.AdmissionChecks {
				mustExist(c, &found, c.Checks, "AdmissionCheck", rule.Name)
			}
		}
		c.inQuotas(&found, obj.Spec.ResourceGroups, obj.Spec.CohortName != "")
		c.inFlavorPairs(&found, obj.Spec.ResourceGroups)
		c.inTopologyMix(&found, obj.Spec.ResourceGroups)
		c.inCohortName(&found, obj, obj.Spec.CohortName)
	case *kueue.Cohort:
		c.inQuotas(&found, obj.Spec.ResourceGroups, obj.Spec.ParentName != "")
		c.inCohortName(&found, obj, obj.Spec.ParentName)
	case *kueue.LocalQueue:
		mustExist(c, &found, c.ClusterQueues, "ClusterQueue", obj.Spec.ClusterQueue)
		if obj.Name == "default" {
			found.add(DefaultQueue, "a LocalQueue named default takes every new job in this namespace that has no label %s", workload.QueueLabel)
		}
	case *sluice.QueuePolicy:
		mustExist(c, &found, c.ClusterQueues, "ClusterQueue", obj.Name)
	case *sluice.QuotaOverride:
		c.inOverride(&found, obj)
	case *sluice.NodeReservation:
		c.inReservation(&found, obj)
	}
	return found
}

// flavorsOf returns those flavors of a group that exist.
func (c Cluster) flavorsOf(group kueue.ResourceGroup) (flavors []*kueue.ResourceFlavor) {
	for _, listed := range group.Flavors {
		if flavor, err := c.Flavors.Get(listed.Name); err == nil {
			flavors = append(flavors, flavor)
		}
	}
	return flavors
}

// inCohortName finds a cohort that only member names, if another has nearly that name. A cohort needs no object, so a new name alone is
// no mistake.
func (c Cluster) inCohortName(found *findings, member metav1.Object, name string) {
	_, isQueue := member.(*kueue.ClusterQueue)
	known := sets.New[string]()
	for _, other := range all(c.ClusterQueues) {
		if !isQueue || other.Name != member.GetName() || other.Spec.CohortName != name {
			known.Insert(other.Spec.CohortName)
		}
	}
	for _, other := range all(c.Cohorts) {
		if isQueue || other.Name != member.GetName() {
			known.Insert(other.Name, other.Spec.ParentName)
		}
	}
	if !isQueue {
		known.Delete(member.GetName())
	}
	if name == "" || known.Has(name) {
		return
	}
	if hint := spelling.Hint(name, sets.List(known.Delete(""))); hint != "" && (c.Stored == nil || !c.Stored("Cohort", name)) {
		found.add(MisspeltCohort, "nothing else is in cohort %q, so no quota is shared there%s", name, hint)
	}
}

// inQuotas does not compare the quotas of a cohort's member with the nodes, since its share may well be one node's worth.
func (c Cluster) inQuotas(found *findings, groups kueue.ResourceGroups, inCohort bool) {
	for _, group := range groups {
		for _, listed := range group.Flavors {
			var nodes []*corev1.Node
			if flavor := mustExist(c, found, c.Flavors, "ResourceFlavor", listed.Name); flavor != nil && c.Nodes != nil && !inCohort {
				nodes, _ = c.Nodes.List(labels.SelectorFromSet(flavor.Spec.NodeLabels)) // A lister never fails to list.
			}
			for _, quota := range listed.Resources {
				if !found.inMillibytes("the quota", quota.Name, quota.NominalQuota) {
					found.inQuotaSize(listed.Name, quota, nodes)
				}
			}
		}
	}
}

// inQuotaSize finds a quota that equals the number of nodes, or what one node has, where their sum was probably meant. One that
// fills several whole nodes is taken to be meant, even if it equals their number.
func (f *findings) inQuotaSize(flavor string, quota kueue.ResourceQuota, nodes []*corev1.Node) {
	var total resource.Quantity
	count, ofOne, wholeNodes, nominal := int64(0), false, false, quota.NominalQuota
	for _, node := range nodes {
		if has := node.Status.Allocatable[quota.Name]; has.Sign() > 0 {
			total.Add(has)
			count, ofOne = count+1, ofOne || has.Cmp(nominal) == 0
			wholeNodes = wholeNodes || nominal.Value()%has.Value() == 0
		}
	}
	if count < 2 || nominal.Cmp(total) >= 0 || !ofOne && (wholeNodes || nominal.CmpInt64(count) != 0) {
		return
	}
	quotaText, totalText := nominal.String(), total.String()
	if countsBytes(quota.Name) {
		quotaText, totalText = inBytes(nominal, nominal), inBytes(total, nominal)
	}
	f.add(QuotaUnlikeNodes, "the quota of %s in flavor %q is %s, and its %d nodes have %s: a quota is a sum over all nodes, not a number of nodes or an amount for each",
		quota.Name, flavor, quotaText, count, totalText)
}

// inFlavorPairs finds a flavor that shares no node with any flavor of another group.
func (c Cluster) inFlavorPairs(found *findings, groups kueue.ResourceGroups) {
	for i, group := range groups {
		for j, other := range groups {
			partners := c.flavorsOf(other)
			for _, flavor := range c.flavorsOf(group) {
				if i != j && len(partners) > 0 && !slices.ContainsFunc(partners, func(partner *kueue.ResourceFlavor) bool { return clash(flavor, partner) == "" }) {
					found.add(ClashingFlavors, "flavor %q sets %s differently from flavor %q and suits no other for %s, so no pod gets both: list these resources in one group",
						flavor.Name, clash(flavor, partners[0]), partners[0].Name, other.CoveredResources[0])
				}
			}
		}
	}
}

// clash returns the first node label to which two flavors give different values.
func clash(a, b *kueue.ResourceFlavor) string {
	for _, key := range slices.Sorted(maps.Keys(a.Spec.NodeLabels)) {
		if value, set := b.Spec.NodeLabels[key]; set && value != a.Spec.NodeLabels[key] {
			return key
		}
	}
	return ""
}

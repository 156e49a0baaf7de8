package api

import (
	"fmt"
	"strings"
	"testing"
)

const quotaPath = "spec.resourceGroups[0].flavors[0].resources[0]"

// cpuQuota is a resourceGroups field with one flavor and one resource.
func cpuQuota(quota string) string {
	return "resourceGroups: [{coveredResources: [cpu], flavors: [{name: spot, resources: [{name: cpu, " + quota + "}]}]}]"
}

// groups returns n resource groups that share nothing. Flavor j of group i is called fi-j.
func groups(n, flavors, resources int) string {
	var all []string
	for i := range n {
		quotas := numbered(resources, fmt.Sprintf("{name: r%d-#, nominalQuota: 2k, lendingLimit: 1k, borrowingLimit: 1k}", i))
		all = append(all, fmt.Sprintf("{coveredResources: [%s], flavors: [%s]}",
			numbered(resources, fmt.Sprintf("r%d-#", i)), numbered(flavors, fmt.Sprintf("{name: f%d-#, resources: [%s]}", i, quotas))))
	}
	return strings.Join(all, ", ")
}

// quotaRules are the rules that ClusterQueues and Cohorts share.
func quotaRules(parentField string) []rule {
	spec := func(fields string) string { return "spec: {" + parentField + ": all, " + fields + "}" }
	const cpu, memory = "{name: cpu, nominalQuota: 1}", "{name: memory, nominalQuota: 1}"
	rules := []rule{
		{name: "parent name", object: "spec: {" + parentField + ": $}",
			good: values("a.b-c"), bad: values("A", "a_b", strings.Repeat("a", 254)), field: "spec." + parentField},
		{name: "negative nominalQuota", object: spec(cpuQuota("nominalQuota: $")),
			good: values("0", "'0'", "500m"), bad: values("-1", "'-1'", "-1Gi"), field: quotaPath + ".nominalQuota"},
		{name: "negative said plainly", object: spec(cpuQuota("nominalQuota: $")),
			good: values("1Gi"), bad: values("-1Gi"), field: quotaPath + ".nominalQuota", says: "must not be negative"},
		{name: "flavor lists the covered resources",
			object: spec("resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: spot, resources: [$]}]}]"),
			good:   values(cpu + "," + memory), bad: values(cpu, memory+","+cpu, cpu+",{name: pods, nominalQuota: 1}"),
			field: "spec.resourceGroups[0].flavors", says: "coveredResources"},
		{name: "resource name",
			object: spec("resourceGroups: [{coveredResources: [$], flavors: [{name: spot, resources: [{name: $, nominalQuota: 1}]}]}]"),
			good:   values("nvidia.com/gpu", "hugepages-2Mi"), bad: values("'@cpu'", "a/b/c", "''"), field: "spec.resourceGroups[0].coveredResources[0]"},
		{name: "flavor name", object: spec("resourceGroups: [{coveredResources: [cpu], flavors: [{name: $, resources: [" + cpu + "]}]}]"),
			good: values("a100"), bad: values("A100", "''"), field: "spec.resourceGroups[0].flavors[0].name"},
		{name: "resource in one group",
			object: spec("resourceGroups: [" + groups(2, 1, 2) + ", {coveredResources: [$], flavors: [{name: spot, resources: [{name: $, nominalQuota: 1}]}]}]"),
			good:   values("cpu"), bad: values("r0-1", "r1-0"), field: "spec.resourceGroups", says: "a resource may"},
		{name: "flavor in one group",
			object: spec("resourceGroups: [" + groups(2, 2, 1) + ", {coveredResources: [cpu], flavors: [{name: $, resources: [" + cpu + "]}]}]"),
			good:   values("spot"), bad: values("f0-1", "f1-0"), field: "spec.resourceGroups", says: "a flavor may"},
		{name: "number of groups", object: spec("resourceGroups: [$]"),
			good: values(groups(16, 1, 1)), bad: values(groups(17, 1, 1)), field: "spec.resourceGroups"},
		{name: "flavors in a group", object: spec("resourceGroups: [$]"),
			good: values(groups(1, 64, 1)), bad: values(groups(1, 65, 1), groups(1, 0, 1)), field: "spec.resourceGroups[0].flavors"},
		weightRule(),
	}
	for _, limit := range []string{"borrowingLimit", "lendingLimit"} {
		rules = append(rules,
			rule{name: "negative " + limit, object: spec(cpuQuota("nominalQuota: 1, " + limit + ": $")),
				good: values("0"), bad: values("-1", "-1m"), field: quotaPath + "." + limit},
			rule{name: limit + " needs a parent", object: "spec: {$" + cpuQuota("nominalQuota: 1, "+limit+": 1") + "}",
				good: values(parentField + ": all, "), bad: values(""), field: "spec.resourceGroups", says: limit})
	}
	return rules
}

func weightRule() rule {
	return rule{name: "weight", object: "spec: {fairSharing: {weight: $}}",
		good: values("0", "'0'", "2", "'0.5'", "2n"), bad: values("-1", "'-0.5'", "1n", "'1e-10'", "'1e-999999999'"),
		field: "spec.fairSharing.weight"}
}

func TestClusterQueueRules(t *testing.T) {
	t.Parallel()
	const concurrent = "concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors}}"
	checkRules(t, "ClusterQueue", append(quotaRules("cohortName"), []rule{
		{name: "lendingLimit within nominalQuota", object: "spec: {cohortName: all, " + cpuQuota("$") + "}",
			good:  values("nominalQuota: 2, lendingLimit: 2000m", "nominalQuota: 1Ki, lendingLimit: 1024", "nominalQuota: 1Ei, lendingLimit: 1E"),
			bad:   values("nominalQuota: 2, lendingLimit: 3", "nominalQuota: 2, lendingLimit: 2001m", "nominalQuota: 1G, lendingLimit: 1Gi"),
			field: quotaPath + ".lendingLimit", says: "nominalQuota"},
		{name: "huge exponent in a comparison", object: "spec: {cohortName: all, " + cpuQuota("lendingLimit: 1, nominalQuota: $") + "}",
			good: values("'1e99'"), bad: values("'1e999999999'", "'1e-999999999'"), field: quotaPath + ".nominalQuota"},
		{name: "flavors in all", object: "spec: {cohortName: all, resourceGroups: [$]}",
			good: values(groups(16, 16, 16)), bad: values(groups(5, 52, 1)), field: "spec.resourceGroups", says: "256 flavors"},
		{name: "resources in all", object: "spec: {cohortName: all, resourceGroups: [$]}",
			good: values(groups(4, 1, 64)), bad: values(groups(5, 1, 52)), field: "spec.resourceGroups", says: "256 coveredResources"},
		{name: "pairs in a group", object: "spec: {cohortName: all, resourceGroups: [$]}",
			good: values(groups(1, 64, 8)), bad: values(groups(1, 57, 9)), field: "spec.resourceGroups", says: "512"},
		{name: "onFlavors", object: "spec: {cohortName: all, resourceGroups: [" + groups(4, 64, 1) + "], admissionChecksStrategy: {admissionChecks: [$]}}",
			good: values("{name: a}", "{name: a, onFlavors: [f0-0, f3-63]}", numbered(64, "{name: c#, onFlavors: ["+numbered(64, "f3-#")+"]}")),
			bad:  values("{name: a}, {name: b, onFlavors: [f0-0, spot]}"), field: "spec.admissionChecksStrategy.admissionChecks", says: "onFlavors"},
		{name: "onFlavors without quota", object: "spec: {admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: $}]}}",
			good: values("[]"), bad: values("[spot]"), field: "spec.admissionChecksStrategy.admissionChecks"},
		{name: "preference", object: "spec: {flavorFungibility: {preference: PreemptionOverBorrowing, $}}",
			good: values("whenCanBorrow: TryNextFlavor"), bad: values("", "whenCanBorrow: TryNextFlavor, whenCanPreempt: MayStopSearch"),
			field: "spec.flavorFungibility.preference"},
		{name: "borrowWithinCohort", object: "spec: {preemption: {borrowWithinCohort: {policy: LowerPriority}, $}}",
			good: values("reclaimWithinCohort: Any"), bad: values("", "reclaimWithinCohort: Never"), field: "spec.preemption.borrowWithinCohort"},
		{name: "withinClusterQueue", object: "spec: {preemption: {withinClusterQueue: $}}",
			good: values("LowerOrNewerEqualPriority"), bad: values("Any"), field: "spec.preemption.withinClusterQueue"},
		{name: "reclaimWithinCohort", object: "spec: {preemption: {reclaimWithinCohort: $}}",
			good: values("Any"), bad: values("LowerOrNewerEqualPriority"), field: "spec.preemption.reclaimWithinCohort"},
		{name: "queueingStrategy", object: "spec: {queueingStrategy: $}", good: values("StrictFIFO"), bad: values("FIFO"), field: "spec.queueingStrategy"},
		{name: "selector label", object: "spec: {namespaceSelector: {matchLabels: {$: a}}}",
			good: values("example.com/team"), bad: values("no spaces"), field: "spec.namespaceSelector.matchLabels"},
		{name: "selector value", object: "spec: {namespaceSelector: {matchLabels: {team: $}}}",
			good: values("''"), bad: values("no spaces"), field: "spec.namespaceSelector.matchLabels.team"},
		{name: "selector operator", object: "spec: {namespaceSelector: {matchExpressions: [{key: a, operator: $}]}}",
			good: values("Exists"), bad: values("Gt"), field: "spec.namespaceSelector.matchExpressions[0].operator"},
		{name: "selector values", object: "spec: {namespaceSelector: {matchExpressions: [{key: a, operator: $}]}}",
			good: values("In, values: [b]"), bad: values("In", "Exists, values: [b]"), field: "spec.namespaceSelector.matchExpressions[0].values"},
		{name: "concurrentAdmissionPolicy stays", object: "spec: {" + concurrent + "}", patch: "spec: {$}",
			good: values("stopPolicy: Hold"), field: "spec.concurrentAdmissionPolicy",
			bad: values("concurrentAdmissionPolicy: null", "concurrentAdmissionPolicy: {migration: {mode: RetainFirstAdmission}}")},
		{name: "concurrentAdmissionPolicy is not added", object: "spec: {}", patch: "spec: {$}",
			good: values("stopPolicy: Hold"), bad: values(concurrent), field: "spec.concurrentAdmissionPolicy"},
		flavorStatusRule("flavorsReservation"), flavorStatusRule("flavorsUsage"),
	}...))
}

// flavorStatusRule shows that a queue's status has room for every flavor that a ClusterQueue may list.
func flavorStatusRule(field string) rule {
	const flavor = "{name: f#, resources: [{name: cpu, total: 0}]}"
	return rule{name: field, object: "status: {" + field + ": [$]}",
		good: values(numbered(256, flavor)), bad: values(numbered(257, flavor)), field: "status." + field}
}

func TestCohortRules(t *testing.T) {
	t.Parallel()
	checkRules(t, "Cohort", quotaRules("parentName"))
}

func TestCohortIsNotHeldToTheLimitsOfAClusterQueue(t *testing.T) {
	t.Parallel()
	create(t, "Cohort", "spec: {parentName: all, "+cpuQuota("nominalQuota: 1, lendingLimit: 2")+"}")
	for _, quota := range []string{groups(16, 64, 1), groups(16, 1, 64), groups(1, 64, 64)} {
		create(t, "Cohort", "spec: {parentName: all, resourceGroups: ["+quota+"]}")
	}
}

func TestLocalQueueRules(t *testing.T) {
	t.Parallel()
	checkRules(t, "LocalQueue", []rule{
		{name: "clusterQueue name", object: "spec: {clusterQueue: $}", good: values("team-a"), bad: values("Team_A"), field: "spec.clusterQueue"},
		{name: "clusterQueue stays", object: "spec: {clusterQueue: a}", patch: "spec: $",
			good: values("{stopPolicy: Hold}"), bad: values("{clusterQueue: b}", "{clusterQueue: null}", "null"), field: "spec.clusterQueue"},
		{name: "stopPolicy", object: "spec: {stopPolicy: $}", good: values("HoldAndDrain"), bad: values("Drain"), field: "spec.stopPolicy"},
		weightRule(), flavorStatusRule("flavorsReservation"), flavorStatusRule("flavorsUsage"),
	})
}

package api

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	since      = "lastTransitionTime: '2026-01-02T03:04:05Z'"
	podSets    = "podSets: [{name: main, count: 4, template: {}}]"
	waiting    = "spec: {" + podSets + "}"
	assignment = "{name: main, count: 4, flavors: {cpu: spot}, resourceUsage: {cpu: 2000m}}"
	admission  = "admission: {clusterQueue: a, podSetAssignments: [" + assignment + "]}"

	assignmentPath = "status.admission.podSetAssignments[0]"
)

func condition(conditionType, status string) string {
	return "{type: " + conditionType + ", status: '" + status + "', reason: Test, message: '', " + since + "}"
}

// reserved is a Workload that holds quota, with more fields in its spec.
func reserved(spec string) string {
	return "spec: {" + podSets + ", " + spec + "}, status: {" + admission + ", conditions: [" + condition("QuotaReserved", "True") + "]}"
}

func TestWorkloadSpecRules(t *testing.T) {
	t.Parallel()
	const (
		ours   = "priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: low}"
		theirs = "priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: low}"
		rename = "priorityClassRef: {name: high}"
	)
	admitted := strings.Replace(reserved("maximumExecutionTimeSeconds: 5"), "conditions: [", "conditions: ["+condition("Admitted", "True")+",", 1)
	checkRules(t, "Workload", []rule{
		{name: "number of pod sets", object: "spec: {podSets: [$]}",
			good: values(numbered(18, "{name: p#, template: {}}")), bad: values("", numbered(19, "{name: p#, template: {}}")), field: "spec.podSets"},
		{name: "pod set name", object: "spec: {podSets: [{name: $, template: {}}]}", good: values("a-1"), bad: values("a.b", "A"), field: "spec.podSets[0].name"},
		{name: "repeated pod set", object: "spec: {podSets: [{template: {}}, {name: $, template: {}}]}", good: values("b"), bad: values("main"), field: "spec.podSets[1]"},
		{name: "template", object: "spec: {podSets: [{$}]}", good: values("template: {}"), bad: values("", "template: text", "template: []"), field: "spec.podSets[0].template"},
		{name: "count", object: "spec: {podSets: [{count: $, template: {}}]}", good: values("0"), bad: values("-1"), field: "spec.podSets[0].count"},
		{name: "minCount", object: "spec: {podSets: [{count: 4, minCount: $, template: {}}]}", good: values("1", "4"), bad: values("0", "5"), field: "spec.podSets[0].minCount"},
		{name: "one minCount", object: "spec: {podSets: [{minCount: 1, template: {}}, {name: b, template: {}, $}]}",
			good: values(""), bad: values("minCount: 1"), field: "spec.podSets", says: "minCount"},
		{name: "slice size", object: "spec: {podSets: [{template: {}, topologyRequest: {$}}]}",
			good:  values("required: rack", "podSetSliceRequiredTopology: rack, podSetSliceSize: 1"),
			bad:   values("podSetSliceSize: 1", "podSetSliceRequiredTopology: rack", "podSetSliceRequiredTopology: rack, podSetSliceSize: 0"),
			field: "spec.podSets[0].topologyRequest.podSetSliceSize"},
		{name: "queue name", object: "spec: {" + podSets + ", queueName: $}", good: values("a.b"), bad: values("A"), field: "spec.queueName"},
		{name: "class needs a priority", object: "spec: {" + podSets + ", " + ours + ", $}", good: values("priority: 0"), bad: values(""), field: "spec.priority"},
		{name: "class kind", object: "spec: {" + podSets + ", priority: 1, priorityClassRef: {name: a, $}}",
			good:  values("group: scheduling.k8s.io, kind: PriorityClass"),
			bad:   values("group: scheduling.k8s.io, kind: WorkloadPriorityClass", "group: kueue.x-k8s.io, kind: PriorityClass"),
			field: "spec.priorityClassRef.kind"},
		{name: "anything changes while waiting", object: "spec: {" + podSets + ", queueName: a, priority: 1, " + theirs + "}", patch: "spec: {$}",
			good: values("queueName: b", ours, rename, "priorityClassRef: null", "maximumExecutionTimeSeconds: 1"),
			bad:  values("maximumExecutionTimeSeconds: 0"), field: "spec.maximumExecutionTimeSeconds"},
		{name: "queue stays while reserved", object: reserved("queueName: a"), patch: "spec: {$}",
			good: values("priority: 7", "active: false", "maximumExecutionTimeSeconds: 9"), bad: values("queueName: b", "queueName: null"), field: "spec.queueName"},
		{name: "no class is added while reserved", object: reserved(""), patch: "spec: {priority: 1, $}", good: values(""), bad: values(ours), field: "spec.priorityClassRef"},
		{name: "workload class while reserved", object: reserved("priority: 1, " + ours), patch: "spec: {$}",
			good: values(rename), bad: values(theirs, "priorityClassRef: null"), field: "spec.priorityClassRef"},
		{name: "pod class while reserved", object: reserved("priority: 1, " + theirs), patch: "spec: {$}",
			good: values("priority: 2"), bad: values(rename, ours), field: "spec.priorityClassRef"},
		{name: "time limit stays while admitted", object: admitted, patch: "spec: {maximumExecutionTimeSeconds: $}",
			good: values("5"), bad: values("6", "null"), field: "spec.maximumExecutionTimeSeconds"},
	})
}

func TestWorkloadAdmissionRules(t *testing.T) {
	t.Parallel()
	reserve := "status: {conditions: [" + condition("QuotaReserved", "True") + "], admission: {clusterQueue: a, podSetAssignments: [$]}}"
	const edit = "status: {admission: {podSetAssignments: [$]}}"
	edited := func(from, to string) string { return strings.Replace(assignment, from, to, 1) }
	placed := func(slice string) string {
		return strings.Replace(reserve, "$", "{name: main, topologyAssignment: {levels: [rack], slices: [{domainCount: 2, "+slice+"}]}}", 1)
	}
	const slicePath = assignmentPath + ".topologyAssignment.slices"
	checkRules(t, "Workload", []rule{
		{name: "release", object: reserved(""), patch: "status: {admission: null, conditions: [$]}",
			good: values(condition("QuotaReserved", "False") + "," + condition("sluice.dev/Something", "True")),
			bad:  values(condition("QuotaReserved", "True")), field: "status.admission"},
		{name: "one assignment for each pod set", object: waiting, patch: reserve,
			good: values(assignment), bad: values("", "{name: other}", "{name: main}, {name: other}"), field: "status.admission.podSetAssignments"},
		{name: "usage divides by count", object: waiting, patch: strings.Replace(reserve, "$", "{name: main, count: 3, resourceUsage: {cpu: $}}", 1),
			good: values("0", "3", "300m", "'0.003'", "3Ei", "999999999999", "'9223372036854775807'"), bad: values("1", "100m", "1Gi"), field: assignmentPath + ".resourceUsage"},
		{name: "queue stays", object: reserved(""), patch: "status: {admission: {clusterQueue: $}}",
			good: values("a"), bad: values("b", "null"), field: "status.admission.clusterQueue"},
		{name: "assignments stay", object: reserved(""), patch: edit,
			good: values(edited("count", "delayedTopologyRequest: Ready, topologyAssignment: {levels: [rack], slices: []}, count")),
			bad:  values("", edited("main", "other"), assignment+", {name: other}"), field: "status.admission.podSetAssignments"},
		{name: "count and flavors stay", object: reserved(""), patch: edit,
			good: values(assignment), bad: values(edited("4", "2"), edited("count: 4,", ""), edited("spot", "other")), field: assignmentPath},
		{name: "usage stays", object: reserved(""), patch: edit,
			good:  values(edited("2000m", "2"), edited("2000m", "'2'")),
			bad:   values(edited("2000m", "4"), edited("2000m", "2, pods: 4"), edited("cpu: 2000m", "pods: 2"), edited("cpu: 2000m", "")),
			field: assignmentPath + ".resourceUsage"},
		{name: "values for each level", object: waiting, patch: placed("podCounts: {universal: 2}, valuesPerLevel: [$]"),
			good: values("{universal: a}"), bad: values("{universal: a}, {universal: b}"), field: slicePath},
		{name: "one form of values", object: waiting, patch: placed("podCounts: {universal: 2}, valuesPerLevel: [{$}]"),
			good: values("universal: ''"), bad: values("", "universal: a, individual: {roots: [a, b]}"), field: slicePath + "[0].valuesPerLevel[0]"},
		{name: "value for each domain", object: waiting, patch: placed("podCounts: {universal: 2}, valuesPerLevel: [{individual: {roots: [$]}}]"),
			good: values("a, b"), bad: values("a"), field: slicePath + "[0].valuesPerLevel"},
		{name: "one form of counts", object: waiting, patch: placed("podCounts: {$}, valuesPerLevel: [{universal: a}]"),
			good: values("universal: 2"), bad: values("", "universal: 2, individual: [2, 2]"), field: slicePath + "[0].podCounts"},
		{name: "count for each domain", object: waiting, patch: placed("podCounts: {individual: [$]}, valuesPerLevel: [{universal: a}]"),
			good: values("1, 3"), bad: values("4"), field: slicePath + "[0].podCounts.individual"},
	})
}

func TestWorkloadStatusRules(t *testing.T) {
	t.Parallel()
	check := func(state, updates string) string {
		return "{name: c#, state: " + state + ", message: '', " + since + ", podSetUpdates: [" + updates + "]}"
	}
	checks := func(list string) string { return "status: {admissionChecks: [" + list + "]}" }
	one := func(state, updates string) string { return numbered(1, check(state, updates)) }
	const updatePath = "status.admissionChecks[0].podSetUpdates"
	rules := []rule{
		{name: "reclaimable pods", object: strings.Replace(reserved(""), "status: {", "status: {reclaimablePods: [{name: main, count: 2}], ", 1),
			patch: "status: {reclaimablePods: $}", good: values("[{name: main, count: 4}]", "[{name: main, count: 1}]", "null"),
			bad: values("[{name: main, count: 5}]", "[{name: other, count: 1}]"), field: "status.reclaimablePods"},
		{name: "number of checks", object: waiting, patch: checks("$"),
			good: values(numbered(64, check("Ready", "{name: main}"))), bad: values(numbered(65, check("Ready", ""))), field: "status.admissionChecks"},
		{name: "updates name a pod set", object: waiting, patch: checks(one("Ready", "{name: $}")),
			good: values("main"), bad: values("other"), field: "status.admissionChecks", says: "podSetUpdates"},
		{name: "updates stay while ready", object: waiting + ", " + checks(one("Ready", "{name: main, labels: {a: b}}")), patch: checks("$"),
			good:  values(one("Pending", ""), one("Ready", "{name: main, labels: {a: b}}")),
			bad:   values(one("Ready", ""), one("Ready", "{name: main, labels: {a: c}}"), one("Ready", "{name: main, labels: {a: b}, tolerations: [{key: a}]}")),
			field: updatePath},
		{name: "cluster is nominated", object: waiting + ", status: {nominatedClusterNames: [a, b]}", patch: "status: {nominatedClusterNames: null, clusterName: $}",
			good: values("b"), bad: values("c"), field: "status.clusterName"},
		{name: "cluster ends the nomination", object: waiting + ", status: {nominatedClusterNames: [a]}", patch: "status: {clusterName: a, nominatedClusterNames: $}",
			good: values("[]"), bad: values("[a]"), field: "status.nominatedClusterNames"},
	}
	for _, field := range []string{"labels", "annotations", "nodeSelector"} {
		rules = append(rules, rule{name: "keys of " + field, object: waiting, patch: checks(one("Ready", "{name: main, "+field+": {$: a}}")),
			good: values("example.com/Zone"), bad: values("no spaces"), field: updatePath + "[0]." + field})
	}
	rules = append(rules, tolerationRules(waiting+", "+checks(one("Ready", "{name: main, tolerations: [$]}")), updatePath+"[0].tolerations[0]")...)
	checkRules(t, "Workload", rules)
}

func mustPatch(t *testing.T, o object, patches ...string) {
	t.Helper()
	for _, p := range patches {
		if err := o.patch(t, p); err != nil {
			t.Fatalf("%s was refused: %v", p, err)
		}
	}
}

func TestClusterNameChangesOnlyByBeingCleared(t *testing.T) {
	t.Parallel()
	w := create(t, "Workload", waiting+", status: {nominatedClusterNames: [a, b]}")
	mustPatch(t, w, "status: {clusterName: a, nominatedClusterNames: null}")
	if err := w.patch(t, "status: {clusterName: b}"); !(rule{field: "status.clusterName"}).refusedBy(err) {
		t.Errorf("changing clusterName: got %v, want a refusal", err)
	}
	mustPatch(t, w, "status: {clusterName: null, nominatedClusterNames: [b]}", "status: {clusterName: b, nominatedClusterNames: null}")
}

func TestStaleStatusBlocksNeitherOtherWritesNorDeletion(t *testing.T) {
	t.Parallel()
	w := create(t, "Workload", "metadata: {finalizers: [example.com/hold]}, "+waiting+", status: {reclaimablePods: [{name: main, count: 4}], "+
		"admissionChecks: [{name: c, state: Ready, message: '', "+since+", podSetUpdates: [{name: main}]}]}")
	mustPatch(t, w, "spec: {podSets: [{name: other, template: {}}]}", "status: {conditions: ["+condition("Finished", "True")+"]}")
	if err := w.client.Delete(t.Context(), w.GetName(), metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	mustPatch(t, w, "metadata: {finalizers: null}")
}

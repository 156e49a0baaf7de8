package api

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// place is a field of some kind, marked by the $ in object.
type place struct{ kind, object, field string }

// checkDecoding shows that in each place the bad values are refused, and that a typed list reads the good ones.
func checkDecoding(t *testing.T, good, bad []string, places []place) {
	for _, p := range places {
		checkRules(t, p.kind, []rule{{name: p.kind + "." + p.field, object: p.object, good: good, bad: bad, field: p.field}})
	}
	// Cleanups run once the parallel subtests have stored their objects.
	t.Cleanup(func() {
		for _, resource := range []string{"clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloadpriorityclasses", "workloads"} {
			if _, err := typed.KueueV1beta2().RESTClient().Get().Resource(resource).Do(context.Background()).Get(); err != nil {
				t.Errorf("listing %s: %v", resource, err)
			}
		}
	})
}

func TestStoredQuantitiesDecode(t *testing.T) {
	t.Parallel()
	good := values("0", "'1.'", "'.5'", "'+1'", "1Ei", "1E", "'1E3'", "'1e+99'", "'1e-8'", "2n", "'"+strings.Repeat("9", 32)+"'")
	bad := values("'1e1.5'", "'1e'", "'1e100'", "'1e-999999999'", "''", "'.'", "1K", "1ki", "' 1'", `"1\n"`, "-1", "'-1'", "0.5", "1e19", "true", "[]",
		"'"+strings.Repeat("9", 33)+"'")
	const usage = "status: {flavorsUsage: [{name: a, resources: [{name: cpu, total: $}]}]}"
	checkDecoding(t, good, bad, []place{
		{"ClusterQueue", "spec: {" + cpuQuota("nominalQuota: $") + "}", quotaPath + ".nominalQuota"},
		{"ClusterQueue", usage, "status.flavorsUsage[0].resources[0].total"},
		{"Cohort", "spec: {fairSharing: {weight: $}}", "spec.fairSharing.weight"},
		{"LocalQueue", "status: {fairSharing: {weightedShare: 0, admissionFairSharingStatus: {lastUpdate: '2026-01-02T03:04:05Z', consumedResources: {cpu: $}}}}",
			"status.fairSharing.admissionFairSharingStatus.consumedResources.cpu"},
		{"Workload", waiting + ", status: {resourceRequests: [{name: main, resources: {cpu: $}}]}", "status.resourceRequests[0].resources.cpu"},
		{"Workload", waiting + ", status: {admission: {podSetAssignments: [{count: 1, resourceUsage: {cpu: $}}]}}", assignmentPath + ".resourceUsage.cpu"},
	})
}

func TestStoredTimesDecode(t *testing.T) {
	t.Parallel()
	good := values("'2026-01-02T03:04:05Z'", "'2024-02-29T23:59:59.1234567891-23:59'")
	bad := values("'2026-01-02t03:04:05Z'", "'2026-01-02T03:04:05z'", "'2026-01-02T03:04:05+99:00'", "'2026-01-02T03:04:05x1Z'", "'2026-01-02T03:04:05ZT'",
		"'2026-02-30T03:04:05Z'", "'2026-01-02T24:00:00Z'", "'2026-01-02T23:59:60Z'", "'0001-01-01T00:00:00Z'", "'2026-01-02'", "''", "7")
	checkDecoding(t, good, bad, []place{
		{"Workload", waiting + ", status: {requeueState: {requeueAt: $}}", "status.requeueState.requeueAt"},
		{"ClusterQueue", "status: {conditions: [{type: Active, status: 'True', reason: Test, message: '', lastTransitionTime: $}]}", "status.conditions[0].lastTransitionTime"},
		{"ResourceFlavor", "spec: {nodeTaints: [{key: a, effect: NoExecute, timeAdded: $}]}", "spec.nodeTaints[0].timeAdded"},
	})
}

func TestStoredIntegersDecode(t *testing.T) {
	t.Parallel()
	checkDecoding(t, values("2147483647", "-2147483648"), values("2147483648", "-2147483649", "1.5", "'1'"), []place{
		{"WorkloadPriorityClass", "value: $", "value"},
		{"Workload", "spec: {" + podSets + ", priority: $}", "spec.priority"},
		{"ClusterQueue", "status: {pendingWorkloads: $}", "status.pendingWorkloads"},
	})
	checkDecoding(t, values("9007199254740991"), values("1e19", "-1e19", "1.5"), []place{
		{"Cohort", "status: {fairSharing: {weightedShare: $}}", "status.fairSharing.weightedShare"},
	})
}

func TestMalformedTemplateSurvivesATypedClient(t *testing.T) {
	t.Parallel()
	const template = "metadata: 7, fromANewerRelease: [{a: null}], spec: {containers: [{resources: {requests: {cpu: '1e1.5'}}}, text]}"
	name := create(t, "Workload", "spec: {podSets: [{template: {"+template+"}}]}").GetName()

	client := typed.KueueV1beta2().Workloads(namespace)
	list, err := client.List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		t.Fatal(err)
	}
	w := &list.Items[0]
	w.Spec.QueueName = "a"
	if w, err = client.Update(t.Context(), w, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	var got map[string]any
	if err := json.Unmarshal(w.Spec.PodSets[0].Template.Raw, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(parse(t, template), got); diff != "" {
		t.Errorf("template (-want +got):\n%s", diff)
	}
	for _, entry := range w.ManagedFields {
		if fields := entry.FieldsV1.String(); strings.Contains(fields, "f:containers") {
			t.Errorf("the server tracks fields inside the template: %s", fields)
		}
	}
}

// A Go client drops empty fields and rewrites quantities, which the rules against changes must not mind.
func TestTypedClientMayWriteBackWhatItRead(t *testing.T) {
	t.Parallel()
	const update = "{name: main, labels: {}, annotations: {}, nodeSelector: {}, tolerations: [{key: a, operator: '', value: '', effect: ''}]}, {name: main, tolerations: []}"
	client := typed.KueueV1beta2().Workloads(namespace)
	for _, status := range []string{
		admission,
		"admission: {podSetAssignments: []}",
		"admission: {podSetAssignments: [{flavors: {}, resourceUsage: {}}]}",
		"admissionChecks: [{name: c, state: Ready, message: '', " + since + ", podSetUpdates: []}]",
		"admissionChecks: [{name: c, state: Ready, message: '', " + since + ", podSetUpdates: [" + update + "]}]",
	} {
		w, err := client.Get(t.Context(), create(t, "Workload", waiting+", status: {"+status+"}").GetName(), metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := client.UpdateStatus(t.Context(), w, metav1.UpdateOptions{}); err != nil {
			t.Errorf("%s: %v", status, err)
		}
	}
}

package api

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestDefaults(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ kind, object, wantSpec string }{
		{"ClusterQueue", "", `queueingStrategy: BestEffortFIFO, stopPolicy: None,
			flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor},
			preemption: {reclaimWithinCohort: Never, withinClusterQueue: Never, borrowWithinCohort: {policy: Never}}`},
		{"Cohort", "spec: {fairSharing: {}}", "fairSharing: {weight: 1}"},
		{"LocalQueue", "spec: {fairSharing: {}}", "stopPolicy: None, fairSharing: {weight: 1}"},
		{"Workload", "spec: {podSets: [{template: {}}]}", "active: true, podSets: [{name: main, count: 1, template: {}}]"},
		{"MultiKueueCluster", "spec: {clusterSource: {kubeConfig: {location: a}}}", "clusterSource: {kubeConfig: {location: a, locationType: Secret}}"},
		{"ProvisioningRequestConfig", "spec: {provisioningClassName: a}",
			"provisioningClassName: a, retryStrategy: {backoffLimitCount: 3, backoffBaseSeconds: 60, backoffMaxSeconds: 1800}"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			t.Parallel()
			got, _ := json.Marshal(create(t, c.kind, c.object).Object["spec"])
			want, _ := json.Marshal(parse(t, c.wantSpec))
			if diff := cmp.Diff(string(want), string(got)); diff != "" {
				t.Errorf("spec (-want +got):\n%s", diff)
			}
		})
	}
}

func TestShortNames(t *testing.T) {
	t.Parallel()
	list, err := typed.Discovery().ServerResourcesForGroupVersion(kueue.SchemeGroupVersion.String())
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			got[r.Name] = strings.Join(r.ShortNames, " ")
		}
	}
	want := map[string]string{
		"admissionchecks": "ac", "clusterqueues": "cq", "cohorts": "co", "localqueues": "queue queues lq",
		"multikueueclusters": "mkc", "multikueueconfigs": "mkconf", "provisioningrequestconfigs": "prc",
		"resourceflavors": "flavor flavors rf", "topologies": "topo", "workloadpriorityclasses": "wpc",
		"workloads": "kwl kueueworkload kueueworkloads",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("short names (-want +got):\n%s", diff)
	}
}

func TestColumns(t *testing.T) {
	t.Parallel()
	const counts = ", status: {pendingWorkloads: 3, admittedWorkloads: 0}"
	done := "status: {" + admission + ", conditions: [" + condition("Admitted", "True") + "," + condition("Finished", "False") + "]}"
	const active = ", status: {conditions: [{type: Active, status: 'True', reason: Test, message: fine, " + since + "}]}"
	for _, c := range []struct{ kind, object, want string }{
		{"ClusterQueue", "spec: {cohortName: all}" + counts, `NAME COHORT STRATEGY PENDING WORKLOADS ADMITTED WORKLOADS \S+ all BestEffortFIFO 3 0`},
		{"LocalQueue", "spec: {clusterQueue: a}" + counts, `NAME CLUSTERQUEUE PENDING WORKLOADS ADMITTED WORKLOADS \S+ a 3 0`},
		{"Workload", "spec: {queueName: q, " + podSets + "}, " + done, `NAME QUEUE RESERVED IN ADMITTED FINISHED AGE \S+ q a True False \w+`},
		{"WorkloadPriorityClass", "value: 7", `NAME VALUE \S+ 7`},
		{"MultiKueueCluster", "spec: {clusterSource: {kubeConfig: {location: a}}}" + active, `NAME CONNECTED AGE MESSAGE \S+ True \w+ fine`},
		{"AdmissionCheck", "spec: {controllerName: a}" + active, `NAME ACTIVE MESSAGE AGE \S+ True fine \w+`},
	} {
		t.Run(c.kind, func(t *testing.T) {
			t.Parallel()
			out, err := server.Kubectl(t.Context(), "get", c.kind, create(t, c.kind, c.object).GetName(), "--output=wide", "--namespace", namespace)
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(strings.Fields(out), " "); !regexp.MustCompile("^" + c.want + "$").MatchString(got) {
				t.Errorf("kubectl printed %q, want %q", got, c.want)
			}
		})
	}
}

func TestWorkloadsAreSelectableByClusterQueue(t *testing.T) {
	t.Parallel()
	create(t, "Workload", reserved(""))
	want := create(t, "Workload", strings.Replace(reserved(""), "clusterQueue: a", "clusterQueue: selected", 1)).GetName()
	list, err := typed.KueueV1beta2().Workloads(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.admission.clusterQueue=selected"})
	if err != nil {
		t.Fatal(err)
	}
	if len(list.Items) != 1 || list.Items[0].Name != want {
		t.Errorf("selected %d Workloads, want only %s", len(list.Items), want)
	}
}

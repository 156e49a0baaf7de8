package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/plugin/simulate"
)

func racks(more ...string) []string {
	return append([]string{
		ours("Topology", "racks", "spec: {levels: [{nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]}"),
		ours("ResourceFlavor", "spot", "spec: {topologyName: racks, nodeLabels: {pool: a}}"),
		clusterQueue("namespaceSelector: {}, " + strings.Replace(quotas, "nominalQuota: 2", "nominalQuota: 99", 1)),
		ours("LocalQueue", "main", "spec: {clusterQueue: main}"),
	}, more...)
}

func node(name, rack, spec string) string {
	return object("v1", "Node", name, "pool: a, rack: "+rack, spec) + "\nstatus: {capacity: {cpu: 4}}"
}

func gang(name string, count int) string {
	return ours("Workload", name, fmt.Sprintf(
		"spec: {queueName: main, maximumExecutionTimeSeconds: 600, podSets: [{name: main, count: %d, topologyRequest: {required: rack}, template: {spec: %s}}]}", count, podSpec("cpu: 2")))
}

func TestSimulatingPlacement(t *testing.T) {
	daemon := object("v1", "Pod", "daemon", "", "{nodeName: n3, containers: [{name: main, image: busybox, resources: {limits: {cpu: 1}}}]}")
	report := simulateText(t, racks(
		node("n1", "r1", "{}"), node("n2", "r1", "{}"), node("n3", "r2", "{}"), node("n4", "r2", "{unschedulable: true}"), daemon,
		gang("first", 4), gang("second", 2), gang("huge", 5),
	), "-o", "json").report(t)
	jobs := map[string]simulate.Job{}
	for _, job := range report.Jobs {
		jobs[job.Name] = job
	}
	expect(t, jobs["first"].Runs[0].PodSets[0].Domains, []simulate.Domain{{Values: []string{"n1"}, Count: 2}, {Values: []string{"n2"}, Count: 2}})
	expect(t, jobs["second"].EstimatedStart.Sub(report.Time.Time), 10*time.Minute+30*time.Second)
	expect(t, jobs["second"].Cause, `Waiting for nodes in ClusterQueue "main": flavor "spot" has no rack with room for 2 pods. In flavor "spot", `+
		"1 of 2 pods fit in the roomiest rack (r2). Of 4 nodes: 1 with room for 1 pod in all, 2 with too little cpu free, 1 cordoned")
	if huge := jobs["huge"]; huge.Outcome != "Never" || !strings.Contains(huge.Cause, "4 of 5 pods fit") {
		t.Errorf("a gang larger than any rack is %s: %s", huge.Outcome, huge.Cause)
	}
}

func TestSimulatingATopologyWithoutNodes(t *testing.T) {
	report := simulateText(t, racks(gang("first", 1)), "-o", "json").report(t)
	if !strings.Contains(strings.Join(report.Assumptions, "\n"), "No Node") || !strings.Contains(report.Jobs[0].Cause, "No node has the flavor's nodeLabels") {
		t.Errorf("got %+v", report)
	}
}

func TestSimulatingAGangThatNeedsACordonedNode(t *testing.T) {
	report := simulateText(t, racks(node("n1", "r1", "{}"), node("n2", "r1", "{unschedulable: true}"), gang("wide", 4)), "-o", "json").report(t)
	if job := report.Jobs[0]; job.Outcome != "Blocked" || !strings.HasPrefix(job.Cause, "Waiting for cordoned or unready nodes") {
		t.Errorf("it is %s: %s", job.Outcome, job.Cause)
	}
}

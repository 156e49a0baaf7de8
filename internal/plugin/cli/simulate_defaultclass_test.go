package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestSimulateGivesTheDefaultPriorityClass(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	text := "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, featureGates: {WorkloadPriorityClassDefaulting: true}}"
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	job := func(user, labels string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %[1]s, annotations: {sluice.dev/user: %[1]s}, labels: {kueue.x-k8s.io/queue-name: main, %s}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}}}}`, user, labels)
	}
	documents := []string{
		ours("ResourceFlavor", "spot", ""), ours("ClusterQueue", "main", "spec: {namespaceSelector: {}, "+quotas+"}"), ours("LocalQueue", "main", "spec: {clusterQueue: main}"),
		ours("WorkloadPriorityClass", "default", "value: 7"), ours("WorkloadPriorityClass", "low", "value: 3"),
		job("alice", "kueue.x-k8s.io/priority-class: low"), job("bob", ""),
	}
	priorities := func(documents []string, args ...string) (all []int32) {
		for _, job := range simulateText(t, documents, append(args, "-o", "json")...).report(t).Jobs {
			expect(t, job.Outcome, "Starts")
			all = append(all, *job.Priority)
		}
		return all
	}
	keptFor := func(user string) []string {
		return append([]string{"{apiVersion: sluice.dev/v1alpha1, kind: QueuePolicy, metadata: {name: main}, spec: {restrictedPriorities: [{priorityClass: default, users: [" + user + "]}]}}"}, documents...)
	}
	expect(t, priorities(documents), []int32{3, 0})
	expect(t, priorities(documents, "--config", config), []int32{3, 7})
	expect(t, priorities(keptFor("bob"), "--config", config), []int32{3, 7})
	expect(t, priorities(keptFor("carol"), "--config", config), []int32{3, 0})
}

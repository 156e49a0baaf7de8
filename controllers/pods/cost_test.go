package pods

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// Decoding one template takes dozens of allocations.
func TestASyncOfAWaitingGroupDecodesNoPodAgain(t *testing.T) {
	const size = 200
	var pods []string
	for i := range size {
		pods = append(pods, "metadata: {annotations: {"+gatedpods.TotalAnnotation+": '"+strconv.Itoa(size)+"'}}, "+
			"spec: {containers: [{name: main, args: [shard-"+strconv.Itoa(i)+"], resources: {requests: {cpu: 1}}}]}")
	}
	f := scene{kind: member, pods: pods}.facts(t, "")
	f.workloads = []*kueue.Workload{f.set().planWithoutWorkload()[0].(workloadsync.Create).Workload}
	if each := testing.AllocsPerRun(3, func() { f.decide(f.set()) }) / size; each > 10 {
		t.Errorf("a sync made %.1f allocations for each pod", each)
	}
}

func TestOnlyAnUpdateThatCanChangeADecisionCounts(t *testing.T) {
	const pod = "kind: Pod, metadata: {uid: a, resourceVersion: '1'}, spec: {containers: [{name: main}]}, status: {phase: Pending}"
	old := gatedpods.ReadPod(read(t, pod, member))
	for edit, want := range map[string]bool{
		"metadata: {resourceVersion: '2'}":                                            false,
		"metadata: {annotations: {example.com/step: '7'}}":                            false,
		"status: {podIP: 127.0.0.9, conditions: [{type: Scheduled, status: 'True'}]}": false,

		"metadata: {uid: b}":                    true,
		"metadata: {labels: {team: a}}":         true,
		"metadata: {finalizers: [example.com]}": true,
		"spec: {nodeName: n1}":                  true,
		"status: {phase: Failed}":               true,

		"metadata: {deletionTimestamp: '2026-01-01T00:00:30Z'}":                               true,
		"metadata: {annotations: {" + workload.MoreTimeAnnotation + ": 1h}}":                  true,
		"metadata: {annotations: {" + gatedpods.RoleAnnotation + ": null}}":                   true,
		"status: {conditions: [{type: Ready, status: 'True'}]}":                               true,
		"status: {conditions: [{type: " + gatedpods.TerminationTarget + ", status: 'True'}]}": true,
	} {
		if got := gatedpods.ReadPod(read(t, pod, member, edit)).DiffersFrom(old); got != want {
			t.Errorf("%s: got %t", edit, got)
		}
	}
}

func TestTheEndOfAGroupListsOnlyItsOwnPods(t *testing.T) {
	const byAnnotation = "metadata: {labels: {" + gatedpods.GroupKey + ": null}, annotations: {" + gatedpods.GroupKey + ": train}}"
	stored := []struct{ name, group, phase string }{{"own", "train", "Running"}, {"done", "train", "Succeeded"}, {"other", "other", "Running"}, {"unlabelled", "", "Running"}}
	for _, test := range []struct{ cached, want string }{
		{gated, "own"},
		{failed + ", " + byAnnotation, "own"},
		// It may have been started, and has no label to be found by.
		{byAnnotation, "own other unlabelled"},
	} {
		f := scene{kind: member, pods: []string{test.cached}}.facts(t, "train")
		opts := startedOf(f.key, f.pods)
		selector, err := labels.Parse(opts.LabelSelector)
		if err != nil {
			t.Fatal(err)
		}
		var listed []string
		for _, pod := range stored {
			if selector.Matches(labels.Set{workload.PodSetLabel: "main", gatedpods.GroupKey: pod.group}) &&
				fields.ParseSelectorOrDie(opts.FieldSelector).Matches(fields.Set{"status.phase": pod.phase}) {
				listed = append(listed, pod.name)
			}
		}
		if !slices.Equal(listed, strings.Fields(test.want)) {
			t.Errorf("beside the cached pod {%s}: listed %v, want %s", test.cached, listed, test.want)
		}
	}
}

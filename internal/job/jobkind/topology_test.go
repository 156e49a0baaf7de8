package jobkind_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/jobtest"
)

// wishing returns the YAML of annotations that are given without their common prefix, such as "slice-size: '2'".
func wishing(annotations string) string {
	return "{" + "kueue.x-k8s.io/podset-" + strings.ReplaceAll(annotations, "; ", ", "+"kueue.x-k8s.io/podset-") + "}"
}

func TestAnnotationsBecomeATopologyRequest(t *testing.T) {
	for annotations, want := range map[string]string{
		"required-topology: rack":                        "required: rack",
		"unconstrained-topology: 'true'":                 "unconstrained: true",
		"slice-required-topology: host; slice-size: '4'": "podSetSliceRequiredTopology: host, podSetSliceSize: 4",
		`preferred-topology: block; slice-required-topology-constraints: '[{"topology": "rack", "size": 4}, {"topology": "host", "size": 2}]'`: `
			preferred: block, podsetSliceRequiredTopologyConstraints: [{topology: rack, size: 4}, {topology: host, size: 2}]`,
	} {
		job := batchKind(t).Read(jobWith(t, "spec: {template: {metadata: {annotations: "+wishing(annotations)+"}}}"))
		jobtest.WantError(t, annotations, job.Check(), "")
		request := jobtest.FromYAML[*kueue.PodSetTopologyRequest](t, "{podIndexLabel: batch.kubernetes.io/job-completion-index, "+strings.TrimSpace(want)+"}")
		if diff := cmp.Diff(request, job.Request().PodSets[0].TopologyRequest); diff != "" {
			t.Errorf("%s: %s", annotations, diff)
		}
	}
}

func TestAMalformedTopologyRequestIsRefused(t *testing.T) {
	const layers = "slice-required-topology-constraints: "
	for annotations, want := range map[string]string{
		"required-topology: a; preferred-topology: a":                             "only one of",
		"required-topology: ''":                                                   "the key of a node label",
		"preferred-topology: example.com/" + strings.Repeat("a", 52):              "at most 63",
		"unconstrained-topology: maybe":                                           "true or false",
		"require-topology: rack":                                                  `did you mean "kueue.x-k8s.io/podset-required-topology"`,
		"slice-size: '2'":                                                         "must be set together",
		"slice-required-topology: a; slice-size: '0'":                             "above 0",
		"slice-required-topology: a; slice-size: '3'":                             "",
		"slice-required-topology: a; slice-size: '8'":                             "pod set main has only 4",
		layers + "'[]'":                                                           "1 to 3 items",
		layers + `'[{"topology": "a", "size": 2}] more'`:                          "1 to 3 items",
		layers + `'[{"level": "a", "size": 2}]'`:                                  "1 to 3 items",
		layers + `'[{"topology": "a"}]'`:                                          "above 0",
		layers + `'[{"size": 2}]'`:                                                "the key of a node label",
		layers + `'[{"topology": "a", "size": 5}]'`:                               "pod set main has only 4",
		layers + `'[{"topology": "a", "size": 4}, {"topology": "b", "size": 3}]'`: "divide the one before",
		layers + `'[{"topology": "a", "size": 4}, {"topology": "a", "size": 2}]'`: "twice",
		layers + `'[{"topology": "a", "size": 4}]'; slice-size: '2'`:              "cannot be set together",
		"group-name: g":                                               "needs",
		"group-name: '12'; required-topology: a":                      "not a number",
		"group-name: g; required-topology: a":                         "must be two",
		"group-name: g; required-topology: a; slice-size: '2'":        "together with slices",
		"required-topology: a, kueue.x-k8s.io/pod-index-offset: '-1'": "a whole number from 0",
	} {
		jobtest.WantError(t, annotations, batchKind(t).Read(jobWith(t, "spec: {template: {metadata: {annotations: "+wishing(annotations)+"}}}")).Refusal(), want)
	}
}

func TestALeaderAndItsWorkersAreGrouped(t *testing.T) {
	s := jobtest.SpecimenOf(t, "MPIJob")
	read := func(launcher string, edits ...string) *jobkind.Job {
		const at = "/spec/mpiReplicaSpecs/%s/template/metadata: {annotations: %s}"
		return s.Read(jobtest.Edited(t, s.New(), append(edits, fmt.Sprintf(at, "Launcher", wishing(launcher)), fmt.Sprintf(at, "Worker", wishing("group-name: g; required-topology: rack")))...))
	}
	jobtest.WantError(t, "levels", read("group-name: g; preferred-topology: rack").Refusal(), "the same level")
	jobtest.WantError(t, "counts", read("group-name: g; required-topology: rack", "/spec/mpiReplicaSpecs/Launcher/replicas: 2").Refusal(), "a leader of one pod")
	for asWorker, want := range map[string]string{"false": "0", "true": "1"} {
		job := read("group-name: g; required-topology: rack", "/spec/runLauncherAsWorker: "+asWorker)
		jobtest.WantError(t, "Check", job.Check(), "")
		workers := job.Request().PodSets[1]
		if got := gjson.GetBytes(workers.Template.Raw, "metadata.annotations").Map()[jobkind.OffsetAnnotation].Str; got != want || workers.TopologyRequest.PodSetGroupName != "g" {
			t.Errorf("with runLauncherAsWorker %s, got the offset %q and %+v", asWorker, got, workers.TopologyRequest)
		}
	}
}

func placedInPool(p jobkind.PodSet) jobkind.Injection {
	add := jobtest.InPool(p)
	add.Placed = true
	return add
}

func TestAPlacedStartGatesThePodsOfEveryKind(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		before := s.Waiting(t)
		running := s.Start(t, before, placedInPool)
		job := s.Read(running)
		for _, p := range job.PodSets {
			if pods := job.StartedPods(p); jsondoc.IndexWhere(jsondoc.At[[]any](pods, "spec", "schedulingGates"), "name", jobkind.TopologyGate) < 0 || jsondoc.At[string](pods, "metadata", "annotations", "kueue.x-k8s.io/podset-unconstrained-topology") != "true" {
				t.Errorf("the pods of %s get %v", p.Name, pods)
			}
		}

		// Kueue would have left no record.
		wl := &kueue.Workload{Spec: s.Read(before).Request(), Status: kueue.WorkloadStatus{Admission: new(kueue.Admission)}}
		workload.SetCondition(wl, workload.QuotaReserved, true, "Reserved", "", time.Now())
		running.SetAnnotations(nil)
		if stopped := fmt.Sprint(s.Stop(t, jobtest.Apply(t, running, s.Read(running).RecordKueueStart(wl)...))); strings.Contains(stopped, "topology") {
			t.Errorf("stopped as %s", stopped)
		}
	})
}

func TestAPlacedStartKeepsTheJobsOwnModeAndGates(t *testing.T) {
	s := jobtest.Specimen{Compiled: batchKind(t)}
	before := jobWith(t, "spec: {suspend: true, template: {metadata: {annotations: "+wishing("required-topology: rack")+"}, spec: {schedulingGates: [{name: own}]}}}")
	running := s.Start(t, before, placedInPool)
	if text := fmt.Sprint(running); strings.Contains(text, "unconstrained") || !strings.Contains(text, "[map[name:own] map[name:"+jobkind.TopologyGate+"]]") {
		t.Errorf("started as %s", text)
	}
	if diff := cmp.Diff(before, s.Stop(t, running)); diff != "" {
		t.Error(diff)
	}
}

func TestAKindWithNoPodTemplateCannotBePlaced(t *testing.T) {
	job := describedBy(t, pipeline).Read(docOf(t, "{status: Pending, cpu: 1}"))
	_, _, err := job.Start(slices.Repeat([]jobkind.Injection{{Placed: true}}, len(job.PodSets)))
	jobtest.WantError(t, "Start", err, "no pod template")
}

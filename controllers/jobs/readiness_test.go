package jobs

import (
	"fmt"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/test/samples"
)

type pods = map[string]podCount

func healthy(count int32) podCount { return podCount{all: count, healthy: count} }

func lateAt(stage int) workloadsync.Readiness {
	return workloadsync.Readiness{State: workloadsync.Late, Stage: stage}
}

// readMerged reads a job after a merge patch in YAML.
func readMerged(t *testing.T, kind *jobkind.Kind, job map[string]any, patch string) *jobkind.Job {
	t.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		text, err = jsonpatch.MergePatch(jsondoc.Encode(job), text)
	}
	doc := new(unstructured.Unstructured)
	if err == nil {
		err = doc.UnmarshalJSON(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	read := kind.Read(doc)
	if read.Unreadable != nil {
		t.Fatal(read.Unreadable)
	}
	return read
}

func TestReadinessOfKindsWithStages(t *testing.T) {
	var tracked []string
	for i := range 1000 {
		tracked = append(tracked, fmt.Sprintf("e%d: RUNNING", i))
	}
	const (
		waitsForWorkers = "spec: {launcherCreationPolicy: WaitForWorkersReady}, "
		driverRuns      = "applicationState: {state: RUNNING}"
	)
	largeSpark := "spec: {executor: {instances: 1001}}, status: {" + driverRuns + ", executorState: {" + strings.Join(tracked, ", ") + "}}"
	ready, stageReady, excused := workloadsync.Readiness{State: workloadsync.Ready}, workloadsync.Readiness{State: workloadsync.StageReady}, workloadsync.Readiness{State: workloadsync.Excused}
	for name, test := range map[string]struct {
		kind, patch string
		pods        pods
		want        workloadsync.Readiness
	}{
		"1,001 executors":        {"SparkApplication", largeSpark, pods{"driver": healthy(1), "executor": healthy(1001)}, ready},
		"one of them is missing": {"SparkApplication", largeSpark, pods{"driver": healthy(1), "executor": healthy(1000)}, lateAt(2)},
		"no driver":              {"SparkApplication", "", nil, lateAt(1)},
		"no executor asked for":  {"SparkApplication", "status: {" + driverRuns + "}", pods{"driver": healthy(1)}, stageReady},
		"one not listed yet":     {"SparkApplication", "status: {" + driverRuns + "}", pods{"driver": healthy(1), "executor": {all: 1}}, lateAt(2)},
		"executors were let go":  {"SparkApplication", "status: {" + driverRuns + ", executorState: {a: UNKNOWN, b: FAILED}}", pods{"driver": healthy(1)}, stageReady},

		"workers initialize":      {"MPIJob", waitsForWorkers, pods{"worker": {all: 3, healthy: 1, initializing: 2}}, excused},
		"one of them is pending":  {"MPIJob", waitsForWorkers, pods{"worker": {all: 3, initializing: 2}}, lateAt(1)},
		"no launcher after them":  {"MPIJob", waitsForWorkers + "status: {replicaStatuses: {Worker: {active: 3}}}", pods{"worker": healthy(3)}, lateAt(2)},
		"no launcher beside them": {"MPIJob", "", pods{"worker": {all: 3, initializing: 3}}, lateAt(1)},

		"no submitter yet":                        {"RayJob", "status: {jobDeploymentStatus: Initializing}", pods{"head": healthy(1), "slices": healthy(4)}, stageReady},
		"no submitter after all":                  {"RayJob", "status: {jobDeploymentStatus: Running}", pods{"head": healthy(1), "slices": healthy(4)}, lateAt(3)},
		"workers wait for a head that is missing": {"RayJob", "status: {jobDeploymentStatus: Initializing}", pods{"slices": {all: 4, initializing: 4}}, lateAt(1)},

		"only the pods say so": {"RayCluster", "", pods{"head": healthy(1), "slices": healthy(4)}, ready},
		"on a worker cluster":  {"RayCluster", "status: {state: ready}", nil, workloadsync.Readiness{State: workloadsync.Ready, Certain: true}},
	} {
		sample := samples.Of(test.kind)
		kind, err := builtin.Kind(sample.Framework)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := assess(readMerged(t, kind, sample.New().Object, "{"+test.patch+"}"), test.pods, nil); got != test.want {
			t.Errorf("%s, %s: got %+v, want %+v", test.kind, name, got, test.want)
		}
	}
}

func TestReadinessOfACustomKind(t *testing.T) {
	for _, test := range []struct {
		podsReady v1alpha1.Expression
		phase     string
		pods      pods
		want      workloadsync.PodsState
	}{
		{"", "Train", nil, workloadsync.Ready},
		{"", "Fetch", nil, workloadsync.StageReady},
		{`job.status.phase == "Up"`, "Up", nil, workloadsync.Ready},
		{`job.status.phase == "Up"`, "Fetch", nil, workloadsync.Late},
		{`job.status.phase == "Up"`, "Fetch", pods{"fetch": healthy(1)}, workloadsync.StageReady},
		{"false", "Train", pods{"fetch": healthy(1)}, workloadsync.Late},
		{"false", "Train", pods{"fetch": healthy(1), "train": healthy(1)}, workloadsync.Ready},
	} {
		kind, err := jobkind.Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{
			Suspend: "/spec/paused", Active: "true", PodsReady: test.podsReady,
			PodSets: []v1alpha1.PodSetSource{{Name: "fetch", Template: "/spec/pod"}, {Name: "train", Template: "/spec/pod", Due: `job.status.phase != "Fetch"`}},
		}})
		if err != nil {
			t.Fatal(err)
		}
		job := readMerged(t, kind, map[string]any{"kind": "Widget"}, "{spec: {pod: {spec: {containers: [{name: main}]}}}, status: {phase: "+test.phase+"}}")
		if got, _ := assess(job, test.pods, nil); got.State != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

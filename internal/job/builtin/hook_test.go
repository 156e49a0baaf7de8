package builtin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/jobtest"
)

const (
	workerGroup = "/spec/workerGroupSpecs/0"
	rayHead     = "head 1*[cpu=1]; "
	sparkDriver = "driver 1*[cpu=500m memory=896Mi]; "
	nullVolume  = "{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {volumes: [null]}}}}}]}}}}"
)

func TestWhatIsCharged(t *testing.T) {
	for _, test := range []struct {
		kind, edits, want string
	}{
		{"JobSet", "/status: {replicatedJobsStatus: [{name: workers, succeeded: 1}]}", "leader 1*[cpu=1]; workers 6*[cpu=2] 3 left"},
		{"JobSet", "/spec/replicatedJobs/1/replicas: null", "leader 1*[cpu=1]; workers 3*[cpu=2]"},
		{"MPIJob", "/spec/mpiReplicaSpecs/Worker: null", "launcher 1*[cpu=1]"},
		{"PyTorchJob", "/spec/pytorchReplicaSpecs/Master: null", "worker 3*[cpu=2]"},

		{"RayCluster", workerGroup + "/minReplicas: 3", rayHead + "slices 6*[cpu=2]"},
		{"RayCluster", workerGroup + "/maxReplicas: 1", rayHead + "slices 2*[cpu=2]"},
		{"RayCluster", workerGroup + "/suspend: true", rayHead + "slices 0*[cpu=2]"},
		{"RayCluster", "/spec/gcsFaultToleranceOptions: {}", "head 1*[cpu=1 memory=256Mi]; slices 4*[cpu=2]"},
		{"RayCluster", `/metadata/annotations: {ray.io/ft-enabled: "true"}`, "head 1*[cpu=1 memory=256Mi]; slices 4*[cpu=2]"},
		{"RayCluster", "/spec/historyServerOptions: {collectorOptions: {}}", "head 1*[cpu=1 | cpu=50m memory=64Mi]; slices 4*[cpu=2 | cpu=50m memory=64Mi]"},
		{"RayJob", "/spec/submissionMode: HTTPMode", rayHead + "slices 4*[cpu=2]"},
		{"RayJob", "/spec/submissionMode: SidecarMode", "head 1*[cpu=1 | cpu=500m memory=200Mi]; slices 4*[cpu=2]"},
		{"RayJob", "/spec/submitterPodTemplate: {spec: {containers: [{name: c, resources: {requests: {cpu: 3}}}]}}", rayHead + "slices 4*[cpu=2]; submitter 1*[cpu=3]"},

		{"TrainJob", "/spec/trainer: null", "fetch 1*[cpu=2]; node 2*[cpu=1 memory=1Gi]"},
		{"TrainJob", "/status: {jobsStatus: [{name: fetch, succeeded: 1}, {name: node, succeeded: 1}]}", "fetch 1*[cpu=2] 0 left; node 4*[cpu=3 memory=1Gi] 2 left"},
		{"TrainJob", "/spec/runtimePatches/0/trainingRuntimeSpec/template/spec/replicatedJobs/0/template/spec/template/spec/containers: [{name: main, resources: {requests: {memory: 2Gi}}}]",
			"fetch 1*[cpu=2 memory=2Gi]; node 4*[cpu=3 memory=1Gi]"},

		{"AppWrapper", "/spec/components/0/podSets: null\n/spec/components/1/podSets: null", "job-0 1*[cpu=1]; job-1 4*[cpu=2]; job-2 1*[cpu=2]"},
		{"AppWrapper", "/spec/components/0/podSets/1/replicas: 2", "job-0 1*[cpu=1]; job-1 4*[cpu=2]; job-2 1*[cpu=2]"},
		{"AppWrapper", "/spec/components: [{template: {apiVersion: ray.io/v1, kind: RayJob, spec: {rayClusterSpec: {headGroupSpec: {template: {spec: {containers: [{name: a}]}}}}}}}]",
			"job-0 1*[ | cpu=500m memory=200Mi]"},
		{"AppWrapper", "/spec/components/0: {template: {kind: ConfigMap}}\n/status: {componentStatus: [{}, {}]}\n/metadata/name: a." + strings.Repeat("b", 200),
			"a-" + strings.Repeat("b", 58) + "-0 1*[cpu=2]"},

		{"SparkApplication", "/spec/executor: {}", sparkDriver + "executor 1*[cpu=1 memory=1408Mi]"},
		{"SparkApplication", "/spec/executor: {memory: 10G}\n/spec/type: Python", sparkDriver + "executor 1*[cpu=1 memory=14Gi]"},
		{"SparkApplication", "/spec/executor: {memory: 512Mi}", sparkDriver + "executor 1*[cpu=1 memory=896Mi]"},
		{"SparkApplication", "/spec/executor: {memory: 1g, memoryOverhead: '1024', gpu: {name: example.com/gpu, quantity: 2}, sidecars: [{name: s, resources: {requests: {cpu: 1}}}]}",
			sparkDriver + "executor 1*[cpu=1 example.com/gpu=2 memory=2Gi | cpu=1]"},
		{"SparkApplication", "/spec/executor: {}\n" + `/spec/sparkConf: {spark.executor.instances: "7", spark.executor.cores: "3", spark.executor.memory: 640m, spark.memory.offHeap.enabled: "true", spark.memory.offHeap.size: 2g}`,
			sparkDriver + "executor 7*[cpu=3 memory=3Gi]"},
	} {
		s := jobtest.SpecimenOf(t, test.kind)
		if got := jobtest.Summary(t, s.Read(jobtest.Edited(t, s.New(), strings.Split(test.edits, "\n")...))); got != test.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", test.kind, test.edits, got, test.want)
		}
	}
}

func replicatedJobs(count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf("{name: job%d, template: {spec: {template: {spec: {containers: [{name: c}]}}}}}", i)
	}
	return "/spec/replicatedJobs: [" + strings.Join(items, ",") + "]"
}

func TestWhatCannotBeQueued(t *testing.T) {
	for _, test := range []struct {
		kind, edit, want string
	}{
		{"JobSet", replicatedJobs(19), "spec.replicatedJobs[18].template.spec.template is one pod set too many"},
		{"JobSet", replicatedJobs(2000), "spec.replicatedJobs has 2000 items"},
		{"JobSet", replicatedJobs(0), "no pod sets in spec.replicatedJobs"},
		{"JobSet", "/spec/replicatedJobs: many", "spec.replicatedJobs is neither a list nor a map"},
		{"JobSet", "/spec/replicatedJobs/1/name: 7", "spec.replicatedJobs[1].name is not a name"},
		{"JobSet", "/spec/replicatedJobs/1/name: Leader", `spec.replicatedJobs[1].template.spec.template is named "leader", and so is an earlier one`},
		{"JobSet", "/spec/replicatedJobs/1/replicas: two", "podSets[0].count of spec.replicatedJobs[1]"},
		{"JobSet", "/spec/replicatedJobs/1/replicas: 2000000000", "spec.replicatedJobs[1].template.spec.template is for 6000000000 pods"},
		{"JobSet", "/spec/replicatedJobs/1/template/spec/template: []", "spec.replicatedJobs[1].template.spec.template is not a pod template"},
		{"TFJob", "/spec/tfReplicaSpecs/worker: {}", "must be spelt"},
		{"RayCluster", workerGroup + "/groupName: head", "spec.workerGroupSpecs[0].template is named \"head\""},
		{"RayCluster", workerGroup + "/groupName: big_ones", `is named "big_ones", but must have`},
		{"RayCluster", "/spec/enableInTreeAutoscaling: true", "spec.enableInTreeAutoscaling"},
		{"RayService", "/spec/rayClusterConfig/enableInTreeAutoscaling: true", "spec.rayClusterConfig.enableInTreeAutoscaling"},
		{"RayJob", "/spec/rayClusterSpec/enableInTreeAutoscaling: true", "spec.rayClusterSpec.enableInTreeAutoscaling"},
		{"RayJob", "/spec/shutdownAfterJobFinishes: false", "spec.shutdownAfterJobFinishes"},
		{"RayJob", "/spec/clusterSelector: {ray.io/cluster: other}", "spec.clusterSelector"},
		{"RayJob", "/spec/submitterPodTemplate: yes", "spec.submitterPodTemplate is not a pod template"},
		{"TrainJob", "/spec/trainer/resourceClaimsPerNode: [{name: gpu}]", "resourceClaimsPerNode"},
		{"AppWrapper", "/spec/components/1/podSets/0/path: template.spec.pod", "spec.components[1].template.spec.pod is not a pod template"},
		{"TrainJob", "/spec/runtimePatches: [" + nullVolume + ", " + nullVolume + "]", "spec.runtimePatches"},
		{"AppWrapper", "/spec/components/1/podSets/0/path: spec", "spec.components[1].podSets[0] must have a path"},
		{"AppWrapper", "/spec/components/0/template/spec/submitterPodTemplate: {spec: {containers: [{name: a}]}}", "submitterPodTemplate would not be charged"},
		{"AppWrapper", "/spec/components/1: {template: {kind: SparkApplication}}", "queue it by itself"},
		{"AppWrapper", "/spec/components/1/podSetInfos: [{}]", "podSetInfos"},
		{"SparkApplication", "/spec/mode: client", "spec.mode"},
		{"SparkApplication", "/spec/dynamicAllocation: {enabled: true}", "spec.dynamicAllocation"},
		{"SparkApplication", `/spec/sparkConf: {spark.dynamicAllocation.enabled: "True"}`, "spark.dynamicAllocation.enabled"},
		{"SparkApplication", `/spec/sparkConf: {spark.streaming.dynamicAllocation.enabled: "true"}`, "elastic"},
		{"SparkApplication", "/spec/sparkConf: {spark.kubernetes.executor.podTemplateFile: /pod.yaml}", "podTemplateFile"},
		{"SparkApplication", "/spec/sparkConf: {spark.executor.resource.gpu.vendor: example.com}", "set gpu in that role"},
		{"AppWrapper", "/spec/components/0/template/spec/enableInTreeAutoscaling: true", "elastic"},
		{"AppWrapper", "/spec/components/0/template/spec/rayClusterSpec: {enableInTreeAutoscaling: true}", "elastic"},
		{"AppWrapper", "/spec/components/0/template/spec/elasticPolicy: {metrics: [{type: Resource}]}", "elastic"},
		{"SparkApplication", "/spec/executor/memory: 1.5g", `spec.executor: memory is "1.5g"`},
	} {
		s := jobtest.SpecimenOf(t, test.kind)
		jobtest.WantError(t, test.kind+" with "+test.edit[:min(len(test.edit), 80)], s.Read(jobtest.Edited(t, s.New(), test.edit)).Check(), test.want)
	}
	s := jobtest.SpecimenOf(t, "JobSet")
	if job := s.Read(jobtest.Edited(t, s.New(), replicatedJobs(18))); len(job.PodSets) != 18 {
		t.Errorf("18 pod sets: %v", job.Unreadable)
	}
}

func TestStatesThatAreNotWhatTheySeem(t *testing.T) {
	type state struct {
		Outcome               string
		Active, Skipped, Held bool
	}
	for _, test := range []struct {
		kind, edit string
		want       state
	}{
		{"RayJob", "/spec: {clusterSelector: {ray.io/cluster: other}}", state{Skipped: true}},
		{"RayJob", "/status: {jobDeploymentStatus: ValidationFailed}", state{Outcome: "Failed"}},
		{"RayJob", "/status: {jobDeploymentStatus: Retrying, jobStatus: FAILED}", state{Active: true}},
		{"RayJob", "/status: {jobDeploymentStatus: Complete, jobStatus: STOPPED}", state{Outcome: "Failed"}},
		{"RayCluster", "/status: {state: ready}", state{Active: true}},
		{"AppWrapper", `/status: {phase: Failed, conditions: [{type: ResourcesDeployed, status: "True"}, {type: QuotaReserved, status: "True"}]}`, state{Active: true}},
		{"SparkApplication", "/status: {applicationState: {state: SUBMISSION_FAILED}}", state{Active: true}},
		{"SparkApplication", "/status: {applicationState: {state: SUSPENDING}}", state{Active: true}},
	} {
		s := jobtest.SpecimenOf(t, test.kind)
		job := s.Read(jobtest.Edited(t, s.New(), test.edit))
		if got := (state{job.Outcome, job.Active, job.Skipped, job.Held}); got != test.want || job.Unreadable != nil {
			t.Errorf("%s with %s: got %+v (%v), want %+v", test.kind, test.edit, got, job.Unreadable, test.want)
		}
	}
}

func TestALargeSparkApplicationStaysReadable(t *testing.T) {
	s := jobtest.SpecimenOf(t, "SparkApplication")
	for _, size := range []int{2000, 20000} {
		doc, executors := jobtest.Edited(t, s.New(), fmt.Sprint("/spec/executor/instances: ", size)), object{}
		for i := range size {
			executors[fmt.Sprint("executor-", i)] = "RUNNING"
		}
		doc.Object["status"] = object{"applicationState": object{"state": "RUNNING"}, "executorState": executors}
		if job := s.Read(doc); !job.PodsReady || job.Unreadable != nil {
			t.Errorf("%d executors are not ready: %v", size, job.Unreadable)
		}
	}
}

func TestTheJobsOwnPriorityClassComesFirst(t *testing.T) {
	s := jobtest.SpecimenOf(t, "PyTorchJob")
	doc := jobtest.Edited(t, s.New(), "/spec/pytorchReplicaSpecs/Worker/template/spec/priorityClassName: of-pods")
	withPolicy := jobtest.Edited(t, doc, "/spec/runPolicy/schedulingPolicy: {priorityClass: of-job}")
	if got := s.Read(doc).PodPriorityClass() + " " + s.Read(withPolicy).PodPriorityClass(); got != "of-pods of-job" {
		t.Errorf("got %s", got)
	}
}

func TestAJobSetSaysHowItsPodsAreRanked(t *testing.T) {
	s := jobtest.SpecimenOf(t, "JobSet")
	want := &kueue.PodSetTopologyRequest{
		PodIndexLabel: "batch.kubernetes.io/job-completion-index", SubGroupIndexLabel: "jobset.sigs.k8s.io/job-index", SubGroupCount: new(int32(2)),
	}
	if diff := cmp.Diff(want, s.Read(s.New()).Request().PodSets[1].TopologyRequest); diff != "" {
		t.Error(diff)
	}
}

func TestAnMPIRuntimeCountsItsLauncherAsANode(t *testing.T) {
	s := jobtest.SpecimenOf(t, "TrainJob")
	const jobs = "/spec/template/spec/replicatedJobs/"
	s.Runtime = jobtest.Edited(t, &unstructured.Unstructured{Object: s.Runtime}, "/spec/mlPolicy: {numNodes: 1, mpi: {runLauncherAsNode: true}}",
		jobs+"0/template/metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}",
		jobs+"0/template/spec/template/spec/containers/0/name: node", jobs+"1/template/metadata: {}", jobs+"1/replicas: 1").Object
	if got, want := jobtest.Summary(t, s.Read(s.New())), "fetch 1*[cpu=3 memory=1Gi]; node 3*[cpu=3 memory=1Gi]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestATrainJobKeepsTheTolerationsOfItsRuntime(t *testing.T) {
	s := jobtest.SpecimenOf(t, "TrainJob")
	got := jobtest.PointerTo(s.PodSets[1].At + "/tolerations").Get(s.Start(t, s.Waiting(t), jobtest.InPool).Object)
	if diff := cmp.Diff(jobtest.FromYAML[any](t, "[{key: own, operator: Exists}, {key: pool}]"), got); diff != "" {
		t.Error(diff)
	}
}

func TestATrainJobIsResumedInAWriteOfItsOwn(t *testing.T) {
	s := jobtest.SpecimenOf(t, "TrainJob")
	before := s.Waiting(t)
	delete(jsondoc.At[object](before.Object, "spec"), "runtimePatches")
	job := s.Read(before)
	injections := []jobkind.Injection{jobtest.InPool(job.PodSets[0]), jobtest.InPool(job.PodSets[1])}
	first, _, _ := job.Start(injections)
	// The trainer's webhook stamps each entry.
	prepared := jobtest.Edited(t, jobtest.Apply(t, before, first...), "/spec/runtimePatches/0/time: 2030-01-01T00:00:00Z")
	second, final, err := s.Read(prepared).Start(injections)
	if strings.Contains(fmt.Sprint(first), "suspend") || strings.Contains(fmt.Sprint(second), "runtimePatches") || !final || err != nil {
		t.Fatalf("the writes are %v and %v (%v)", first, second, err)
	}
	if diff := cmp.Diff(before, s.Stop(t, jobtest.Apply(t, prepared, second...))); diff != "" {
		t.Error(diff)
	}
}

func TestSparkNeverHasNodeSelectorsAtBothLevels(t *testing.T) {
	s := jobtest.SpecimenOf(t, "SparkApplication")
	before := jobtest.Edited(t, s.Waiting(t), "/spec/driver: {}", "/spec/nodeSelector: {zone: z}")
	spec := jsondoc.At[object](s.Start(t, before, jobtest.InPool).Object, "spec")
	got := []any{spec["nodeSelector"], jsondoc.At[object](spec, "driver", "nodeSelector"), jsondoc.At[object](spec, "executor", "nodeSelector")}
	if diff := cmp.Diff(jobtest.FromYAML[[]any](t, "[null, {zone: z, pool: driver}, {zone: z, pool: executor}]"), got); diff != "" {
		t.Error(diff)
	}
}

func TestAStartIsUndoneOnceTheJobCanBeReadAgain(t *testing.T) {
	s := jobtest.SpecimenOf(t, "JobSet")
	before := s.Waiting(t)
	broken := s.Stop(t, jobtest.Edited(t, s.Start(t, before, jobtest.InPool), "/spec/replicatedJobs/1/replicas: two"))
	if diff := cmp.Diff(before, s.Stop(t, jobtest.Edited(t, broken, "/spec/replicatedJobs/1/replicas: 2"))); diff != "" {
		t.Error(diff)
	}
}

func TestAStartIsUndoneInAPodSetThatWasRenamed(t *testing.T) {
	s := jobtest.SpecimenOf(t, "JobSet")
	const rename = "/spec/replicatedJobs/1/name: helpers"
	before := s.Waiting(t)
	started := s.Start(t, before, func(p jobkind.PodSet) jobkind.Injection {
		return jobkind.Injection{Labels: map[string]string{workload.PodSetLabel: p.Name}, NodeSelector: map[string]string{"pool": p.Name}}
	})
	if diff := cmp.Diff(jobtest.Edited(t, before, rename), s.Stop(t, jobtest.Edited(t, started, rename))); diff != "" {
		t.Error(diff)
	}
}

// The API server checks nothing inside these tests' kinds, and some real CRDs check as little.
func TestNoValueAnywhereMakesAKindPanic(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		waiting := jobtest.Apply(t, s.New(), s.Compiled.ReadBrief(s.New()).SetSuspended(true)...)
		for _, doc := range []*unstructured.Unstructured{waiting, s.Start(t, waiting, jobtest.InPool)} {
			for _, path := range pathsIn(jsondoc.Pointer{"spec"}, doc.Object["spec"]) {
				for _, value := range []any{nil, "text", []any{}, []any{int64(-1)}, object{}} {
					job := s.Read(jobtest.Apply(t, doc, write.Op{Op: "replace", Path: path.String(), Value: value}))
					job.Request()
					job.NextStop()
					if job.Check() == nil {
						_, _, _ = job.Start(slices.Repeat([]jobkind.Injection{jobtest.InPool(jobkind.PodSet{})}, len(job.PodSets))) // It may refuse.
					}
					if job.Unreadable == nil && !job.Held && len(job.PodSets) == 0 {
						t.Errorf("with %v at %s the job has no pod sets, and no reason why", value, path)
					}
				}
			}
		}
	})
}

func pathsIn(path jsondoc.Pointer, value any) []jsondoc.Pointer {
	paths := []jsondoc.Pointer{path}
	for key, child := range jsondoc.At[object](value) {
		paths = append(paths, pathsIn(path.Child(key), child)...)
	}
	for i, child := range jsondoc.At[[]any](value) {
		paths = append(paths, pathsIn(path.Child(fmt.Sprint(i)), child)...)
	}
	return paths
}

func TestBothSwitchesOfARayServiceMoveTogether(t *testing.T) {
	s := jobtest.SpecimenOf(t, "RayService")
	switches := func(doc *unstructured.Unstructured) [2]any {
		return [2]any{jsondoc.At[any](doc.Object, "spec", "rayClusterConfig", "suspend"), jsondoc.At[any](doc.Object, "spec", "suspend")}
	}
	doc := jobtest.Apply(t, s.New(), write.Op{Op: "add", Path: "/spec/rayClusterConfig/suspend", Value: true})
	doc = jobtest.Apply(t, doc, s.Compiled.ReadBrief(doc).SuspendOnCreate()...)
	if got := switches(doc); got != [2]any{true, true} {
		t.Errorf("held, the switches are %v", got)
	}
	if got := switches(s.Start(t, doc, jobtest.InPool)); got != [2]any{false, false} {
		t.Errorf("started, the switches are %v", got)
	}
}

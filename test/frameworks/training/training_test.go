package training

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/frameworks/conformance"
	"github.com/sluice/sluice/test/integration/harness"
)

// AppWrapper is here because it can wrap the Training Operator's jobs.
var fleet = harness.Fleet{OneWorker: true, Controllers: []cluster.Controller{
	cluster.JobSet, cluster.LeaderWorkerSet,
	cluster.Project{Program: "training-operator", Manifests: cluster.Kustomize("manifests/overlays/standalone")},
	cluster.Project{Program: "appwrapper", Manifests: cluster.Kustomize("config/default")},
}}

func TestMain(m *testing.M) { fleet.Main(m) }

// kindOf returns a kind whose job has two workers, and one pod of each other role.
func kindOf(kind, field, container string, others ...string) conformance.Kind {
	const role = "    %s: {replicas: %d, restartPolicy: Never, template: {spec: {POD(%s)}}}\n"
	job := fmt.Sprintf("apiVersion: kubeflow.org/v1\nkind: %s\nmetadata: {name: job}\nspec:\n  runPolicy: {cleanPodPolicy: Running}\n  %s:\n"+role,
		kind, field, "Worker", 2, container)
	for _, name := range others {
		job += fmt.Sprintf(role, name, 1, container)
	}
	return conformance.Kind{Resource: strings.ToLower(kind) + "s.v1.kubeflow.org", Job: job, Pods: 2 + len(others), End: conformance.EndPods}
}

var pyTorchJob = kindOf("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "Master")

func TestPyTorchJob(t *testing.T) { conformance.Run(t, &fleet, pyTorchJob) }

func TestTFJob(t *testing.T) {
	conformance.Run(t, &fleet, kindOf("TFJob", "tfReplicaSpecs", "tensorflow", "Chief", "PS"))
}

func TestXGBoostJob(t *testing.T) {
	conformance.Run(t, &fleet, kindOf("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Master"))
}

func TestPaddleJob(t *testing.T) {
	conformance.Run(t, &fleet, kindOf("PaddleJob", "paddleReplicaSpecs", "paddle", "Master"))
}

func TestJAXJob(t *testing.T) {
	kind := kindOf("JAXJob", "jaxReplicaSpecs", "jax")
	kind.Local = true
	conformance.Run(t, &fleet, kind)
}

func TestMPIJob(t *testing.T) {
	kind := kindOf("MPIJob", "mpiReplicaSpecs", "mpi", "Launcher")
	kind.Added = []string{"kubectl-delivery"}
	kind.End = func(e conformance.Env, code int32) { e.EndPods("launcher", code) }
	conformance.Run(t, &fleet, kind)
}

func TestAPyTorchJobThatScalesItselfIsRefused(t *testing.T) {
	e := conformance.Begin(t, &fleet, pyTorchJob.With("runPolicy:",
		"elasticPolicy: {minReplicas: 1, maxReplicas: 4, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]}\n  runPolicy:"))
	e.Queue("main", conformance.Quota)
	if err := e.TrySubmit(); err == nil || !strings.Contains(err.Error(), "spec.elasticPolicy.metrics") {
		t.Errorf("got %v, want a refusal that names the field", err)
	}
}

func TestAnElasticPyTorchJobScalesAndIsShrunk(t *testing.T) {
	e := conformance.Begin(t, &fleet, kindOf("PyTorchJob", "pytorchReplicaSpecs", "pytorch").Elastic().With(
		"runPolicy:", "elasticPolicy: {minReplicas: 2, maxReplicas: 9, rdzvBackend: c10d}\n  runPolicy:", "Never", "OnFailure"))
	e.WatchPods()
	scale := func(replicas int) {
		_, err := e.Cluster.Kubectl(e.Ctx, "scale", "--namespace", e.Namespace, "pytorchjob/job", fmt.Sprint("--replicas=", replicas))
		e.Must(err)
	}
	e.Queue("main", "cpu=5 memory=64Gi", conformance.Preempting())
	e.Submit()
	two := e.WantJobSize(2, 0)
	scale(6)
	five := e.WantJobSize(5, 1)
	e.WantSurvivors(two, five)
	e.SmallRival(3)
	e.Must(harness.Differ(e.WantJobSize(2, 4), two))
	e.Finish("rival")
	e.WantJobSize(5, 1)
	scale(3)
	e.WantSurvivors(two, e.WantJobSize(3, 0))
	e.WantUsage("main", "default", "cpu=3")
	e.WantEvictions()
}

func TestSamples(t *testing.T) {
	conformance.RunSamples(t, &fleet, conformance.Samples{
		Program: "training-operator", Folder: "examples", Kinds: []string{"PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"},
		Later: []string{"launcher"}, Added: []string{"init-pytorch", "kubectl-delivery"}, Elastic: "metrics:[",
	})
}

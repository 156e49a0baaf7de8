package topology_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	queued = "labels: {" + harness.QueueLabel + ": main}"
	// Only the first rack holds four pods.
	forFour = "r1/n1=2 r1/n2=2 r2/n3=3"
)

// create waits until the webhooks serve the kind of an object, which they show by refusing a wrong level.
func create(e *harness.Env, objects harness.Objects, manifest string) {
	e.T.Helper()
	e.Eventually("a wrong level to be refused", func() error {
		_, err := objects.TryCreate(strings.ReplaceAll(manifest, harness.Rack, "no label"), metav1.DryRunAll)
		if err == nil || !strings.Contains(err.Error(), "the key of a node label") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	e.Eventually("the object to be stored", func() error {
		_, err := objects.TryCreate(manifest)
		return err
	})
}

func TestAJobSetIsRankedAcrossItsJobs(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=3 r1/n2=1 r2/n3=3")
	sets := e.Objects("jobsets.v1alpha2.jobset.x-k8s.io")
	create(e, sets, `
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: set, `+queued+`}
spec:
  replicatedJobs:
  - name: workers
    replicas: 2
    template: {spec: {parallelism: 2, completions: 2, template: {metadata: {annotations: {`+inOneRack+`}}, spec: {restartPolicy: Never, `+oneCPU+`}}}}`)
	wantGang(e, "set-workers-0", "n1 n1")
	wantGang(e, "set-workers-1", "n1 n2")

	// JobSet must let a stop take the gate out, and pass it on to its Jobs again.
	e.Node("racks", "r2/n4", "cpu=1")
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n1"))
	wantGang(e, "set-workers-0", "n3 n3")
	wantGang(e, "set-workers-1", "n3 n4")
	e.Must(harness.Differ(evictions(e, sets.Workload("set")), "NodeFailures=1"))
}

const mpiCRD = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "mpijobs.kubeflow.org"},
	"spec": {"group": "kubeflow.org", "names": {"plural": "mpijobs", "kind": "MPIJob"}, "scope": "Namespaced",
		"versions": [{"name": "v2beta1", "served": true, "storage": true, "subresources": {"status": {}},
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`

// The test makes the pods, as mpi-operator would, and the last one first.
func TestAnMPILauncherAndItsWorkersShareARack(t *testing.T) {
	// The launcher must take the odd CPU.
	e := racks(suite.Parallel(t), "r1/n1=2 r1/n2=3 r1/n3=4 r2/n4=8")
	crd := new(unstructured.Unstructured)
	e.Must(crd.UnmarshalJSON([]byte(mpiCRD)))
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	_, err := dynamic.NewForConfigOrDie(e.Cluster.Config).Resource(crds).Create(e.Ctx, crd, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		e.Must(err)
	}
	const grouped = "metadata: {annotations: {" + inOneRack + ", " + prefix + "podset-group-name: mpi}}"
	jobs := e.Objects("mpijobs.v2beta1.kubeflow.org")
	create(e, jobs, `
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: mpi, `+queued+`}
spec:
  runLauncherAsWorker: true
  mpiReplicaSpecs:
    Launcher: {template: {`+grouped+`, spec: {`+oneCPU+`}}}
    Worker: {replicas: 4, template: {`+grouped+`, spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 2}}}]}}}`)
	jobs.WantField("mpi", false, "spec", "runPolicy", "suspend")

	const index = "training.kubeflow.org/replica-index"
	for i, role := range slices.Backward([]string{"Launcher", "Worker", "Worker", "Worker", "Worker"}) {
		pod := new(corev1.Pod)
		e.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(jobs.Field("mpi", "spec", "mpiReplicaSpecs", role, "template").(map[string]any), pod))
		pod.Name, pod.Labels[index] = fmt.Sprint("mpi-", i), fmt.Sprint(i)
		e.CreateOwned(e.Namespace, pod)
	}
	e.WantHosts("", index, inOrder("n2 n1 n2 n3 n3"))
}

func TestAPodGroupIsRankedByItsIndexLabel(t *testing.T) {
	e := racks(suite.Parallel(t), forFour)
	e.WatchPods()
	for _, index := range []int{3, 0, 2, 1} {
		member(e, 4, index)
	}
	wantGroup(e, "n1 n1 n2 n2")
	e.Settle()
	// One write lifts both gates of a pod.
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Verb: "patch", Resource: "pods", Code: http.StatusOK})), 4))
}

func TestASinglePodIsPlacedAndNeverMoved(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=2")
	e.AwaitPodWebhooks()
	pods := e.Objects("pods.v1.")
	pods.Create("{apiVersion: v1, kind: Pod, metadata: {name: alone, " + queued + "}, spec: {" + oneCPU + "}}")
	e.WantHosts("", "", map[string]string{"n1": "1"})
	pods.WantField("alone", "true", "metadata", "annotations", prefix+"podset-unconstrained-topology")
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n1"))
	awaitNodes(e)
	e.Settle()
	if name := pods.Workload("alone"); !assigned(e, name, "n1") || evictions(e, name) != "" {
		t.Errorf("its Workload has %+v", e.WorkloadOf(name).Status)
	}
}

func TestAStatefulSetIsRankedByItsOrdinals(t *testing.T) {
	e := racks(suite.Parallel(t), forFour)
	e.WatchPods()
	create(e, e.Objects("statefulsets.v1.apps"), `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, `+queued+`}
spec:
  replicas: 4
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}, annotations: {`+inOneRack+`}}, spec: {`+oneCPU+`}}`)
	e.WantHosts("", "apps.kubernetes.io/pod-index", inOrder("n1 n1 n2 n2"))
}

func TestALeaderWorkerSetIsRankedAfterItsLeader(t *testing.T) {
	e := racks(suite.Parallel(t), forFour)
	e.WatchPods()
	const template = "{metadata: {annotations: {" + inOneRack + ", " + prefix + "podset-group-name: model}}, spec: {" + oneCPU + "}}"
	create(e, e.Objects("leaderworkersets.v1.leaderworkerset.x-k8s.io"), `
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: model, `+queued+`}
spec: {replicas: 1, leaderWorkerTemplate: {size: 4, leaderTemplate: `+template+`, workerTemplate: `+template+`}}`)
	e.WantHosts("", "leaderworkerset.sigs.k8s.io/worker-index", inOrder("n1 n1 n2 n2"))
}

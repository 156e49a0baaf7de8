package customkinds

import (
	"fmt"
	"os"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const tfJob = `
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: train, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  tfReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}}}
`

func TestABuiltInKindCostsNothingUntilItsCRDAndRightsArrive(t *testing.T) {
	e := suite.Serial(t)
	const name, role = "tfjobs.kubeflow.org", "sluice-builtin-kinds"
	installCRD(e.Env, name, openCRD("tfjobs", "v1", "kubeflow.org", "TFJob"))
	regroup := func(old, group string) {
		harness.Update(e.Env, e.Kube.RbacV1().ClusterRoles(), role, func(role *rbacv1.ClusterRole) {
			for _, rule := range role.Rules {
				if rule.APIGroups[0] == old {
					rule.APIGroups[0] = group
				}
			}
		})
	}
	regroup("kubeflow.org", "withheld")
	// It becomes ready all the same. At this level it logs every request.
	operator := e.Restart(cluster.OperatorOptions{Config: config, Flags: []string{"--v=6"}})
	e.Queue("main", "cpu=1")
	wantHooked(e.Env, name, true)
	jobs := e.Objects("tfjobs.v1.kubeflow.org")
	jobs.Create(tfJob)
	e.Settle()
	jobs.WantField("train", true, "spec", "runPolicy", "suspend")

	regroup("withheld", "kubeflow.org")
	jobs.WantField("train", false, "spec", "runPolicy", "suspend")
	kubectl(e.Env, "delete", "crd", name)
	wantHooked(e.Env, name, false)
	e.Eventually("the Workload to go", func() error { return harness.Differ(len(e.AllWorkloads()), 0) })

	installCRD(e.Env, name, openCRD("tfjobs", "v1", "kubeflow.org", "TFJob"))
	wantHooked(e.Env, name, true)
	jobs.Create(tfJob)
	e.WantCondition(jobs.Workload("train"), is("Admitted", ""))

	wantHooked(e.Env, "rayjobs.ray.io", false)
	log, err := os.ReadFile(operator.LogPath())
	e.Must(err)
	e.Must(harness.Differ(strings.Contains(string(log), "/apis/kubeflow.org/v1/tfjobs"), true))
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, "ray.io") && !strings.Contains(line, `"Starting"`) {
			t.Errorf("an absent kind is in the log: %s", line)
		}
	}
}

func controlledBy(owner *unstructured.Unstructured) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
}

// under returns a manifest with owner as its controller.
func under(owner *unstructured.Unstructured, manifest string) string {
	return strings.Replace(manifest, "metadata: {", fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true}], ",
		owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID()), 1)
}

func child(e *harness.Env, name string, owner *unstructured.Unstructured) *batchv1.Job {
	e.T.Helper()
	return e.Job(name, "user-queue", func(job *batchv1.Job) { job.OwnerReferences = controlledBy(owner) })
}

func TestTheWalkPassesThroughKindsThatAreNotEnabled(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	installCRD(e, "mpijobs.kubeflow.org", openCRD("mpijobs", "v2beta1", "kubeflow.org", "MPIJob"))
	top := w.Create(w.example("widget.yaml"))
	w.wantPaused("sample", false)

	const mpiJob = "{apiVersion: kubeflow.org/v2beta1, kind: MPIJob, metadata: {name: %s, labels: {kueue.x-k8s.io/queue-name: user-queue}}}"
	mpiJobs := e.Objects("mpijobs.v2beta1.kubeflow.org")
	middle := mpiJobs.Create(under(top, fmt.Sprintf(mpiJob, "middle")))
	lower := e.Objects("replicasets.v1.apps").Create(under(middle, `
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: lower}
spec:
  replicas: 0
  selector: {matchLabels: {app: none}}
  template: {metadata: {labels: {app: none}}, spec: {containers: [{name: main, image: busybox}]}}
`))
	e.Must(harness.Differ(*child(e, "covered", lower).Spec.Suspend, false))
	e.WantRunning("covered")
	e.LocalQueue("default", "user-queue")
	unlabelled := e.Job("unlabelled", "", func(job *batchv1.Job) { job.OwnerReferences = controlledBy(lower) })
	e.Must(harness.Differ([]any{*unlabelled.Spec.Suspend, unlabelled.Labels[harness.QueueLabel]}, []any{false, ""}))

	// The label of a kind that is not enabled covers nothing.
	child(e, "alone", mpiJobs.Create(fmt.Sprintf(mpiJob, "unqueued")))
	e.WantWaiting("alone", "cpu")
	e.Settle()
	e.Must(harness.Differ(len(e.AllWorkloads()), 2))
}

func TestTheChildrenOfAnExternalKindFollowItsWorkload(t *testing.T) {
	e := suite.Parallel(t)
	w := widgetsIn(e, "external.example.com")
	e.Queue("user-queue", "cpu=1")
	w.installCRD()
	parent := w.Create(w.example("widget.yaml"))
	job := harness.NewJob("child", "user-queue", func(job *batchv1.Job) { job.OwnerReferences = controlledBy(parent) })
	tryCreate := func() error {
		_, err := e.Jobs.Create(e.Ctx, job, metav1.CreateOptions{})
		return err
	}
	if err := tryCreate(); err == nil || !strings.Contains(err.Error(), `cannot get resource "widgets"`) {
		t.Fatalf("got %v, want a refusal that names the missing right", err)
	}

	// This is the part of the kind's own controller.
	workload := e.BareWorkload("parent", "user-queue", 0).Name
	harness.Update(e, e.Workloads, workload, func(wl *kueue.Workload) { wl.OwnerReferences = controlledBy(parent) })
	e.WantCondition(workload, is("Admitted", ""))
	install(e, w.example("widget-role.yaml", ", list, watch, patch", ""))
	e.Eventually("the child to be accepted", tryCreate)
	e.WantRunning("child")
	e.Settle()
	e.Must(harness.Differ(len(e.AllWorkloads()), 1))

	harness.Delete(e, e.Workloads, workload)
	e.WantSuspended("child")
}

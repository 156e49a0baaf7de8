// Package kinds tests every built-in kind on a real API server. The CRDs are our own, and keep whatever
// they are given. The tests write the status that each kind's controller would.
package kinds

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
	"github.com/sluice/sluice/test/samples"
)

var (
	suite   harness.Suite
	install sync.Once
)

func TestMain(m *testing.M) {
	frameworks := "batch/job"
	for _, sample := range samples.All() {
		frameworks += ", " + sample.Framework
	}
	suite.Operator = cluster.OperatorOptions{Config: `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations: {labelKeysToCopy: [team, absent], frameworks: [` + frameworks + `]}`}
	suite.Main(m)
}

const permissiveCRD = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
	"metadata": {"name": "%[1]s.%[2]s", "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
	"spec": {"group": %[2]q, "names": {"plural": %[1]q, "kind": %[4]q}, "scope": %[5]q,
		"versions": [{"name": %[3]q, "served": true, "storage": true, "subresources": {"status": {}},
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`

func resourceOf(gvk schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return plural
}

func installCRDs(e *harness.Env, client dynamic.Interface) {
	trainer := samples.Of("TrainJob").New().GroupVersionKind().GroupVersion()
	scopes := map[schema.GroupVersionKind]string{trainer.WithKind("TrainingRuntime"): "Namespaced", trainer.WithKind("ClusterTrainingRuntime"): "Cluster"}
	for _, sample := range samples.All() {
		scopes[sample.New().GroupVersionKind()] = "Namespaced"
	}
	for gvk, scope := range scopes {
		crd := new(unstructured.Unstructured)
		e.Must(crd.UnmarshalJSON(fmt.Appendf(nil, permissiveCRD, resourceOf(gvk).Resource, gvk.Group, gvk.Version, gvk.Kind, scope)))
		_, err := client.Resource(resourceOf(crd.GroupVersionKind())).Create(e.Ctx, crd, metav1.CreateOptions{})
		e.Must(err)
	}
}

// env is a test of one kind, whose job is named "job". The queue "main" has two flavors: the pod set that
// selects disk=ssd can have only "fast", and the others get "slow".
type env struct {
	*harness.Env
	samples.Sample
	client dynamic.Interface
	jobs   dynamic.ResourceInterface
}

func begin(t *testing.T, kind string) env {
	e := env{Env: suite.Parallel(t), Sample: samples.Of(kind)}
	e.client = dynamic.NewForConfigOrDie(e.Cluster.Config)
	e.jobs = e.client.Resource(resourceOf(e.New().GroupVersionKind())).Namespace(e.Namespace)
	install.Do(func() { installCRDs(e.Env, e.client) })
	e.Flavor("slow", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": "slow", "disk": "hdd"}})
	e.Flavor("fast", kueue.ResourceFlavorSpec{
		NodeLabels: map[string]string{"pool": "fast", "disk": "ssd"}, Tolerations: []corev1.Toleration{{Key: "fast", Operator: corev1.TolerationOpExists}},
	})
	e.ClusterQueue("main", e.Quota("slow", "cpu=20 memory=20Gi"), e.Quota("fast", "cpu=20 memory=20Gi"))
	e.LocalQueue("main", "main")
	e.Eventually("both webhooks to serve "+kind, func() error {
		probe, dryRun := e.New(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		if stored, err := e.jobs.Create(e.Ctx, probe, dryRun); err != nil || switchesAre(true, stored) != nil {
			return errors.Join(err, errors.New("a new job is not suspended"))
		}
		probe.SetAnnotations(map[string]string{"sluice.dev/min-pods": "1"})
		_, err := e.jobs.Create(e.Ctx, probe, dryRun)
		return refusedFor(err, "elastic")
	})
	return e
}

func forEveryKind(t *testing.T, test func(env)) {
	t.Parallel()
	for _, sample := range samples.All() {
		t.Run(sample.Kind(), func(t *testing.T) {
			e := begin(t, sample.Kind())
			if e.Runtime != nil {
				e.createRuntime(&unstructured.Unstructured{Object: e.Runtime}, e.Namespace)
			}
			test(e)
		})
	}
}

func (e env) createRuntime(runtime *unstructured.Unstructured, namespace string) dynamic.ResourceInterface {
	runtimes := e.client.Resource(resourceOf(runtime.GroupVersionKind())).Namespace(namespace)
	e.Eventually("the runtime to be accepted", func() error {
		_, err := runtimes.Create(e.Ctx, runtime, metav1.CreateOptions{})
		return err
	})
	return runtimes
}

func switchesOf(job *unstructured.Unstructured) [][]string {
	switch {
	case job.GroupVersionKind().Group == "kubeflow.org":
		return [][]string{{"spec", "runPolicy", "suspend"}}
	case job.GetKind() == "RayService":
		return [][]string{{"spec", "rayClusterConfig", "suspend"}, {"spec", "suspend"}}
	}
	return [][]string{{"spec", "suspend"}}
}

// switchesAre returns an error unless every switch of job says want.
func switchesAre(want bool, job *unstructured.Unstructured) (err error) {
	for _, path := range switchesOf(job) {
		value, _, _ := unstructured.NestedBool(job.Object, path...)
		err = errors.Join(err, harness.Differ(value, want))
	}
	return err
}

func (e env) create(job *unstructured.Unstructured) *unstructured.Unstructured {
	e.T.Helper()
	stored, err := e.jobs.Create(e.Ctx, job, metav1.CreateOptions{})
	e.Must(err)
	return stored
}

func (e env) get() *unstructured.Unstructured {
	e.T.Helper()
	job, err := e.jobs.Get(e.Ctx, "job", metav1.GetOptions{})
	e.Must(err)
	return job
}

func (e env) tryPatch(op, path string, value any, subresource ...string) error {
	patch, err := json.Marshal([]any{map[string]any{"op": op, "path": path, "value": value}})
	e.Must(err)
	_, err = e.jobs.Patch(e.Ctx, "job", types.JSONPatchType, patch, metav1.PatchOptions{}, subresource...)
	return err
}

// report plays the kind's controller.
func (e env) report(status map[string]any) {
	e.T.Helper()
	e.Must(e.tryPatch("add", "/status", status, "status"))
}

func (e env) wantSuspended(want bool) (job *unstructured.Unstructured) {
	e.T.Helper()
	e.Eventually("the job's switch", func() error {
		job = e.get()
		return switchesAre(want, job)
	})
	return job
}

func (e env) workloads() []kueue.Workload {
	list, err := e.Workloads.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	return list.Items
}

// workload waits for the one Workload of the namespace.
func (e env) workload() (wl kueue.Workload) {
	e.T.Helper()
	e.Eventually("one Workload", func() error {
		all := e.workloads()
		if len(all) == 1 {
			wl = all[0]
		}
		return harness.Differ(len(all), 1)
	})
	return wl
}

func (e env) wantCondition(conditionType string, status metav1.ConditionStatus, reason string) {
	e.T.Helper()
	e.WantCondition(e.workload().Name, harness.Condition{Type: conditionType, Status: status, Reason: reason})
}

func (e env) setActive(active bool) {
	harness.Update(e.Env, e.Workloads, e.workload().Name, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

func refusedFor(err error, cause string) error {
	if err == nil || !strings.Contains(err.Error(), cause) {
		return errors.Join(fmt.Errorf("want an error about %q", cause), err)
	}
	return nil
}

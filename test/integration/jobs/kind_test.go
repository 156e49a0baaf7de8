package jobs

import (
	"context"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/controllers/jobs"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/write"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	widgetDescriptor = `
metadata: {name: widgets.example.com}
spec:
  group: example.com
  version: v1
  kind: Widget
  suspend: /spec/policy/paused
  podSets: [{name: main, template: /spec/pod, count: job.spec.size, remaining: job.spec.left}]
  succeeded: "false"
  failed: "false"
  active: "false"
`
	widgetAPI = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widgets}
rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widgets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widgets}
subjects: [{kind: ServiceAccount, name: sluice, namespace: sluice-system}]
`
	widget = `{"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": {"name": "widget", "labels": {"kueue.x-k8s.io/queue-name": "main"}},
		"spec": {"policy": {"paused": true}, "size": 2, "left": 2, "invented": {"null": null, "big": 9007199254740993},
			"pod": {"invented": null, "spec": {"nodeSelector": null, "tolerations": [{"key": "own", "invented": 9007199254740993}],
				"containers": [{"name": "main", "invented": [null], "resources": {"requests": {"cpu": 1}}}]}}}}`
)

// runReconciler runs the job reconciler beside the operator, with its rights and with no kind to begin with.
func runReconciler(e *harness.Env) *jobkind.Registry {
	ctx, cancel := context.WithCancel(e.Ctx)
	config, err := e.Cluster.ConfigFor(ctx, "sluice-system", "sluice")
	e.Must(err)
	kube, client := kubernetes.NewForConfigOrDie(config), versioned.NewForConfigOrDie(config)
	kubeFactory, factory := informers.NewSharedInformerFactory(kube, 0), kueueinformers.NewSharedInformerFactory(client, 0)
	kinds, err := jobkind.NewRegistry(ctx, dynamic.NewForConfigOrDie(config), kube, kubeFactory, jobkind.Options{Namespace: "sluice-system"})
	e.Must(err)
	writes := write.Workloads{Writer: write.New(write.Options{Recorder: new(record.FakeRecorder)}), Client: client.KueueV1beta2(), Count: func(_, _ *kueue.Workload) {}}
	controller, err := jobs.New(kinds, factory, kubeFactory, writes, jobs.Options{})
	e.Must(err)
	kubeFactory.Start(ctx.Done())
	factory.Start(ctx.Done())
	kubeFactory.WaitForCacheSync(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx) })
	e.T.Cleanup(func() {
		cancel()
		running.Wait()
		kinds.Shutdown()
	})
	return kinds
}

// A batch Job cannot hold a field that its API server does not know, nor need finished pods again.
func TestADescribedKindIsQueuedAndLosesNoField(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=2")
	var descriptor jobkind.Descriptor
	e.Must(yaml.UnmarshalStrict([]byte(widgetDescriptor), &descriptor))
	kind, err := jobkind.Compile(descriptor)
	e.Must(err)
	kinds := runReconciler(e)
	e.Must(kinds.Add(kind))
	kubectlApply(e, widgetAPI)

	widgets := dynamic.NewForConfigOrDie(e.Cluster.Config).Resource(kind.GVR).Namespace(e.Namespace)
	sent := new(unstructured.Unstructured)
	e.Must(sent.UnmarshalJSON([]byte(widget)))
	var created *unstructured.Unstructured
	e.Eventually("the Widget to be accepted", func() (err error) {
		created, err = widgets.Create(e.Ctx, sent, metav1.CreateOptions{})
		return err
	})
	name := kind.Read(created).WorkloadName()
	get := func() *unstructured.Unstructured {
		doc, err := widgets.Get(e.Ctx, "widget", metav1.GetOptions{})
		e.Must(err)
		return doc
	}
	wantPaused := func(want bool) {
		t.Helper()
		e.Eventually("the Widget's switch", func() error { return differ(kind.Read(get()).Suspended, want) })
	}
	setLeft := func(left string) {
		_, err := widgets.Patch(e.Ctx, "widget", types.JSONPatchType, []byte(`[{"op": "add", "path": "/spec/left", "value": `+left+`}]`), metav1.PatchOptions{})
		e.Must(err)
	}
	wantPaused(false)

	// It gives back one pod's quota, which another job takes, and then needs it again.
	setLeft("1")
	e.Job("other", "main")
	e.WantRunning("other")
	setLeft("2")
	e.WantCondition(name, is("Evicted", "PodsWanted"))
	e.WantCondition(name, isNot("QuotaReserved", ""))
	e.Must(differ(get().Object["spec"], sent.Object["spec"]))

	kinds.Remove(kind.GVK.GroupKind())
	e.Finish("other")
	e.WantCondition(name, is("Admitted", ""))
	e.Settle()
	wantPaused(true)
	e.Must(kinds.Add(kind))
	wantPaused(false)
}

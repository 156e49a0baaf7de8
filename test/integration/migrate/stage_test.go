// Package migrate hands a cluster over to Sluice and back. Kueue does not run: its objects are stored by hand.
package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/internal/plugin/migrate"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	kueueNamespace = "batch-system"
	prefix         = "kueue.x-k8s.io/"
	testdata       = "test/integration/migrate/testdata/"
)

// stage is a cluster of the test's own. Only those helpers of its Env work that need no history.
type stage struct {
	*harness.Env
	manifests []*unstructured.Unstructured
}

func newStage(t testing.TB, opts cluster.Options) stage {
	c, err := cluster.Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if !t.Failed() {
			c.Stop()
			return
		}
		c.StopKeepingLogs()
		t.Log("The cluster's logs are in", c.Dir)
	})
	api := versioned.NewForConfigOrDie(c.Config).KueueV1beta2()
	s := stage{Env: &harness.Env{
		T: t, Ctx: context.WithoutCancel(t.Context()), Namespace: metav1.NamespaceDefault, Cluster: c, Kube: c.Client, Kueue: api,
		Jobs: c.Client.BatchV1().Jobs(metav1.NamespaceDefault), Workloads: api.Workloads(metav1.NamespaceDefault),
	}}
	s.manifests, err = migrate.Shipped()
	s.Must(err)
	return s
}

func (s stage) kubectl(args ...string) string {
	s.T.Helper()
	out, err := s.Cluster.Kubectl(s.Ctx, args...)
	s.Must(err)
	return out
}

func (s stage) file(text []byte) string {
	name := filepath.Join(s.T.TempDir(), "objects.yaml")
	s.Must(os.WriteFile(name, text, 0o600))
	return name
}

// migrate runs the command and returns its output, which must contain each text.
func (s stage) migrate(flags string, code int, texts ...string) string {
	s.T.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	got := cli.Run(s.Ctx, append(strings.Fields("migrate "+flags), "--kubeconfig", s.Cluster.Kubeconfig, "--cache-dir", s.T.TempDir()), streams)
	if all := out.String() + errOut.String(); got != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
		s.T.Fatalf("migrate %s exits with %d, want %d and %q in:\n%s", flags, got, code, texts, all)
	}
	return out.String() + errOut.String()
}

// installKueue leaves a flavor stored as v1beta1, as a Kueue does that was upgraded.
func (s stage) installKueue() {
	var crds []byte
	for _, doc := range s.manifests {
		if doc.GetKind() == "CustomResourceDefinition" && strings.HasSuffix(doc.GetName(), kueue.GroupName) {
			crd := doc.DeepCopy()
			crd.SetLabels(map[string]string{"app.kubernetes.io/name": "kueue"})
			unstructured.RemoveNestedField(crd.Object, "spec", "conversion")
			if versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions"); len(versions) == 1 {
				current := versions[0].(map[string]any)
				delete(current, "selectableFields") // They are refused where all versions have one schema.
				old := maps.Clone(current)
				old["name"], old["storage"] = "v1beta1", false
				s.Must(unstructured.SetNestedSlice(crd.Object, append(versions, old), "spec", "versions"))
			}
			text, err := crd.MarshalJSON()
			s.Must(err)
			crds = append(crds, text...)
		}
	}
	s.kubectl("create", "--validate=false", "--filename", s.file(crds), "--filename", testdata+"installation.yaml")
	storeOld := func(old bool) {
		s.kubectl("patch", "crd", "resourceflavors."+kueue.GroupName, "--type=json", fmt.Sprintf(
			`--patch=[{"op": "add", "path": "/spec/versions/0/storage", "value": %t}, {"op": "add", "path": "/spec/versions/1/storage", "value": %t}]`, !old, old))
	}
	storeOld(true)
	s.Eventually("the queues", func() error {
		_, err := s.Cluster.Kubectl(s.Ctx, "apply", "--validate=false", "--filename", testdata+"queues.yaml")
		return err
	})
	s.migrate("--kueue-namespace="+kueueNamespace, 1, "stores v1beta1: upgrade Kueue")
	storeOld(false)
}

// storeWorkload stores one as Kueue would. With usage, it is admitted.
func (s stage) storeWorkload(meta metav1.ObjectMeta, podSet string, template corev1.PodTemplateSpec, count int32, usage string) *kueue.Workload {
	text, err := json.Marshal(template)
	s.Must(err)
	meta.Finalizers = []string{prefix + "resource-in-use"}
	wl, err := s.Workloads.Create(s.Ctx, &kueue.Workload{ObjectMeta: meta, Spec: kueue.WorkloadSpec{
		QueueName: "main", Priority: new(int32), PodSets: []kueue.PodSet{{Name: podSet, Count: count, Template: runtime.RawExtension{Raw: text}}},
	}}, metav1.CreateOptions{FieldManager: "kueue"})
	s.Must(err)
	if usage != "" {
		s.applyStatus(wl.Name, fmt.Sprintf("admission: {clusterQueue: main, podSetAssignments: [{name: %s, count: %d, flavors: {cpu: linux}, resourceUsage: {cpu: %s}}]}, ",
			podSet, count, usage)+conditions("True"))
	}
	return wl
}

func conditions(status string) string {
	return fmt.Sprintf("conditions: [{type: QuotaReserved, %[1]s}, {type: Admitted, %[1]s}]",
		"status: '"+status+"', reason: Stored, message: '', lastTransitionTime: '2026-01-02T03:04:05Z'")
}

// applyStatus writes as Kueue does.
func (s stage) applyStatus(name, status string) *kueue.Workload {
	text, err := yaml.YAMLToJSON([]byte("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, status: {" + status + "}}"))
	s.Must(err)
	wl, err := s.Workloads.Patch(s.Ctx, name, types.ApplyPatchType, text, metav1.PatchOptions{FieldManager: "kueue-admission", Force: new(true)}, "status")
	s.Must(err)
	return wl
}

// storeJob stores a Job of one CPU, whose Workload has its name and asks for cost. With start, it runs.
func (s stage) storeJob(name, cost string, start func(*corev1.PodTemplateSpec)) *kueue.Workload {
	job, usage := harness.NewJob(name, "main"), ""
	job.Spec.Suspend = new(start == nil)
	if start != nil {
		start(&job.Spec.Template)
		usage = cost
	}
	job, err := s.Jobs.Create(s.Ctx, job, metav1.CreateOptions{})
	s.Must(err)
	return s.storeWorkload(metav1.ObjectMeta{
		Name: name, Labels: map[string]string{prefix + "job-uid": string(job.UID)},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))},
	}, "main", harness.NewJob(name, "main", harness.Requests("cpu="+cost)).Spec.Template, 1, usage)
}

// started is what Kueue adds to pods. It names their Workload only if its placement by topology is on.
func started(workload string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
		metav1.SetMetaDataLabel(&t.ObjectMeta, prefix+"podset", "main")
		if workload != "" {
			metav1.SetMetaDataAnnotation(&t.ObjectMeta, prefix+"workload", workload)
		}
	}
}

func newPod(name string) *corev1.Pod {
	job := harness.NewJob(name, "main")
	return &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec}
}

// storeGroup stores two pods that run.
func (s stage) storeGroup(name string) {
	meta := metav1.ObjectMeta{Name: name, Annotations: map[string]string{prefix + "is-group-workload": "true"}}
	for i, named := range []string{name, ""} {
		pod := newPod(fmt.Sprint(name, "-", i))
		template := corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
		template.Annotations = map[string]string{prefix + "pod-group-total-count": "2", prefix + "role-hash": "main"}
		template.Labels[prefix+"pod-group-name"], template.Labels[prefix+"managed"], template.Finalizers = name, "true", []string{prefix + "managed"}
		started(named)(&template)
		s.Eventually("the namespace to take pods", func() (err error) {
			pod, err = s.Kube.CoreV1().Pods(s.Namespace).Create(s.Ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
			return err
		})
		meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
	}
	s.storeWorkload(meta, "main", corev1.PodTemplateSpec{Spec: newPod(name).Spec}, 2, "2")
}

// running waits for as many pods as fill the quota, and returns them.
func (s stage) running() (uids []types.UID) {
	s.T.Helper()
	const count = 4
	s.Eventually(fmt.Sprint(count, " pods to run"), func() error {
		pods, err := s.Kube.CoreV1().Pods(s.Namespace).List(s.Ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
		s.Must(err)
		uids = nil
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp == nil {
				uids = append(uids, pod.UID)
			}
		}
		return harness.Differ(len(uids), count)
	})
	return uids
}

func (s stage) startOperator() {
	s.T.Helper()
	_, err := s.Cluster.StartOperator(s.Ctx, cluster.OperatorOptions{})
	s.Must(err)
}

// Package customkinds tests kinds that come and go while the operator runs: those of JobKinds, built-in
// ones whose CRD is absent, and external ones. The tests play the part of each kind's own controller.
package customkinds

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	sluiceclient "github.com/sluice/sluice/generated/clientset/versioned/typed/sluice/v1alpha1"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	examples = "manifests/examples/custom-kinds/"
	config   = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  frameworks: [batch/job, jobset.x-k8s.io/jobset, kubeflow.org/tfjob, ray.io/rayjob]
  externalFrameworks: [Widget.v1.external.example.com]
`
)

var suite = harness.Suite{Operator: cluster.OperatorOptions{Config: config}}

func TestMain(m *testing.M) { suite.Main(m) }

func is(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}

func waits(reason, text string) harness.Condition {
	return harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: reason, Text: text}
}

func setActive(e *harness.Env, workload string, active bool) {
	e.T.Helper()
	harness.Update(e, e.Workloads, workload, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

func read(e *harness.Env, path string) string {
	e.T.Helper()
	text, err := os.ReadFile(filepath.Join(e.Cluster.Root, path))
	e.Must(err)
	return string(text)
}

func kubectl(e *harness.Env, args ...string) string {
	e.T.Helper()
	out, err := e.Cluster.Kubectl(e.Ctx, args...)
	e.Must(err)
	return out
}

// openCRD returns a CRD that stores any field.
func openCRD(plural, version, group, kind string) string {
	return strings.NewReplacer("PLURAL", plural, "VERSION", version, "GROUP", group, "KIND", kind).Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: GROUP
  names: {kind: KIND, plural: PLURAL}
  scope: Namespaced
  versions:
  - {name: VERSION, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`)
}

// install applies cluster-scoped objects. kubectl would have the API server build its OpenAPI document again
// after each new CRD.
func install(e *harness.Env, manifests string) {
	e.T.Helper()
	for manifest := range strings.SplitSeq(manifests, "---\n") {
		object := new(unstructured.Unstructured)
		e.Must(yaml.Unmarshal([]byte(manifest), object))
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		_, err := dynamic.NewForConfigOrDie(e.Cluster.Config).Resource(resource).Apply(e.Ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "test"})
		e.Must(err)
	}
}

func installCRD(e *harness.Env, name, manifest string) {
	e.T.Helper()
	install(e, manifest)
	e.Eventually("CRD "+name+" to be served", func() error {
		crd, err := e.Kube.Discovery().RESTClient().Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", name).DoRaw(e.Ctx)
		e.Must(err)
		return harness.Differ(strings.Contains(string(crd), `"type":"Established","status":"True"`), true)
	})
}

func jobKinds(e *harness.Env) sluiceclient.JobKindInterface {
	return versioned.NewForConfigOrDie(e.Cluster.Config).SluiceV1alpha1().JobKinds()
}

// wantVerdict waits until the status of a JobKind is current and gives that reason and text.
func wantVerdict(e *harness.Env, name, reason, text string) {
	e.T.Helper()
	want := harness.Condition{Type: sluice.JobKindActive, Status: metav1.ConditionFalse, Reason: reason, Text: text}
	if reason == sluice.ReasonReady {
		want.Status = metav1.ConditionTrue
	}
	e.Eventually("JobKind "+name+" to be "+reason+" "+text, func() error {
		kind := harness.Get(e, jobKinds(e), name)
		if err := want.In(kind.Status.Conditions); err != nil {
			return err
		}
		return harness.Differ(kind.Status.Conditions[0].ObservedGeneration, kind.Generation)
	})
}

// wantHooked waits until the mutating and validating webhooks both have an entry for a resource, or neither has.
func wantHooked(e *harness.Env, name string, want bool) {
	e.T.Helper()
	e.Eventually("the webhook entries of "+name, func() error {
		api := e.Kube.AdmissionregistrationV1()
		return harness.Differ([]bool{
			strings.Contains(harness.Get(e, api.MutatingWebhookConfigurations(), "zz-sluice").String(), name),
			strings.Contains(harness.Get(e, api.ValidatingWebhookConfigurations(), "sluice").String(), name),
		}, []bool{want, want})
	})
}

// widgets is the example's kind, moved to an API group that one test has to itself.
type widgets struct {
	harness.Objects
	e *harness.Env
	// name is that of the CRD and the JobKind.
	name, group string
}

func widgetsIn(e *harness.Env, group string) widgets {
	return widgets{e.Objects("widgets.v1." + group), e, "widgets." + group, group}
}

func newWidgets(e *harness.Env) widgets { return widgetsIn(e, e.Namespace+".example.com") }

// queuedWidgets installs the kind, and a queue with room for one Widget.
func queuedWidgets(e *harness.Env) widgets {
	e.T.Helper()
	w := newWidgets(e)
	e.Queue("user-queue", "cpu=2")
	w.installCRD()
	install(e, w.example("widget-role.yaml")+"---\n"+w.example("widget-kind.yaml"))
	wantVerdict(e, w.name, sluice.ReasonReady, "")
	return w
}

// example returns an example file with pairs of old and new text replaced.
func (w widgets) example(file string, edits ...string) string {
	w.e.T.Helper()
	text := read(w.e, examples+file)
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			w.e.T.Fatalf("%s does not have %q", file, edits[i])
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	return strings.ReplaceAll(text, "example.com", w.group)
}

func (w widgets) installCRD() {
	w.e.T.Helper()
	installCRD(w.e, w.name, w.example("widget-crd.yaml"))
}

// submit creates a Widget of 2 CPUs, which the webhook must hold, and returns the name of its Workload.
func (w widgets) submit(name string) string {
	w.e.T.Helper()
	created := w.Create(w.example("widget.yaml", "sample", name))
	w.e.Must(harness.Differ(created.Object["spec"].(map[string]any)["paused"], any(true)))
	return w.Workload(name)
}

func (w widgets) wantPaused(name string, want bool) {
	w.e.T.Helper()
	w.WantField(name, want, "spec", "paused")
}

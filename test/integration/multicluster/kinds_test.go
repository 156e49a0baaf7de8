package multicluster

import (
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// openKind is a CRD that stores any field, and the rights to it of both the operator and a manager.
const openKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.example.com}
spec:
  group: example.com
  names: {kind: KIND, plural: PLURAL}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: PLURAL, labels: {sluice.dev/aggregate-to-operator: "true"}}
rules: [{apiGroups: [example.com], resources: [PLURAL, PLURAL/status], verbs: [get, list, watch, create, patch, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: PLURAL}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: PLURAL}
subjects: [{kind: ServiceAccount, namespace: ` + cluster.Namespace + `, name: ` + cluster.ManagerAccount + `}]
`

const gadgetKind = `
apiVersion: sluice.dev/v1alpha1
kind: JobKind
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  version: v1
  kind: Gadget
  suspend: /spec/paused
  managedBy: /spec/policy/runBy
  notCopied: [/spec/homeOnly]
  podSets: [{name: main, template: /spec/pod}]
  succeeded: job.?status.?phase.orValue("") == "Done"
  active: job.?status.?phase.orValue("") == "Running"
`

// install creates cluster-scoped objects. A JobKind is deleted when the test ends, so that later links need not serve it.
func install(e *harness.Env, manifests string) {
	e.T.Helper()
	for manifest := range strings.SplitSeq(manifests, "---\n") {
		object := new(unstructured.Unstructured)
		e.Must(yaml.Unmarshal([]byte(manifest), object))
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		client := dynamic.NewForConfigOrDie(e.Cluster.Config).Resource(resource)
		_, err := client.Apply(e.Ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "test"})
		e.Must(err)
		if object.GetKind() == "JobKind" {
			e.T.Cleanup(func() { e.Must(client.Delete(e.Ctx, object.GetName(), metav1.DeleteOptions{})) })
		}
	}
}

func installKind(e *harness.Env, kind string) harness.Objects {
	e.T.Helper()
	plural := strings.ToLower(kind) + "s"
	install(e, strings.NewReplacer("PLURAL", plural, "KIND", kind).Replace(openKind))
	objects := e.Objects(plural + ".v1.example.com")
	e.Eventually(kind+" to be served", func() error {
		_, err := objects.Client.List(e.Ctx, metav1.ListOptions{})
		return err
	})
	return objects
}

func setPhase(e *harness.Env, objects harness.Objects, phase string) {
	e.T.Helper()
	_, err := objects.Client.Patch(e.Ctx, "job", types.MergePatchType, []byte(`{"status": {"phase": "`+phase+`", "later": [1]}}`), metav1.PatchOptions{}, "status")
	e.Must(err)
}

// wantOnlyTheAllowed compares a copy with the fields that may cross and those that any server adds.
func wantOnlyTheAllowed(w *harness.Worker, objects harness.Objects, name, spec string) {
	w.T.Helper()
	copied, err := objects.Client.Get(w.Ctx, name, metav1.GetOptions{})
	w.Must(err)
	want := new(unstructured.Unstructured)
	w.Must(yaml.Unmarshal([]byte("{kind: Any, spec: "+spec+"}"), want))
	unstructured.RemoveNestedField(copied.Object, "spec", "pod")
	w.Must(harness.Differ(
		[]any{copied.Object["spec"], copied.Object["extra"], len(copied.GetOwnerReferences()), len(copied.GetFinalizers()), copied.GetGenerateName()},
		[]any{want.Object["spec"], nil, 0, 0, ""}))
}

func TestDescribedAndExternalKindsGoOnlyWhereTheyAreServed(t *testing.T) {
	e, manager := fleet.Serial(t)
	w := e.Workers[1]
	gadgets, gizmos := installKind(e.Env, "Gadget"), installKind(e.Env, "Gizmo")
	remoteGadgets, remoteGizmos := installKind(w.Env, "Gadget"), installKind(w.Env, "Gizmo")
	install(e.Env, gadgetKind)
	install(w.Env, gadgetKind)
	manager.Restart(cluster.OperatorOptions{Config: baseConfig + "multiKueue: {externalFrameworks: [{name: Gizmo.v1.example.com}]}"})
	p := connect(e, 3, 2)
	gadgetLives, gizmoLives := countLives(w.Env, remoteGadgets.Client.Watch), countLives(w.Env, remoteGizmos.Client.Watch)
	owner := ownerOnManager(p.Env)
	manifest := func(kind, labels, spec string) string {
		return `{apiVersion: example.com/v1, kind: ` + kind + `, extra: stays, spec: ` + spec + `, metadata: {name: job, generateName: job-, labels: {` + labels + `},
  finalizers: [example.com/kept], ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: ` + string(owner.UID) + `}]}}`
	}

	gadget := manifest("Gadget", harness.QueueLabel+": main", "{pod: "+podTemplate+", homeOnly: 1, fromTheFuture: {large: 9007199254740993, list: [a]}}")
	for _, objects := range []harness.Objects{gadgets, remoteGadgets} {
		p.Eventually("the webhook to hold Gadgets", func() error {
			held, err := objects.TryCreate(gadget, metav1.DryRunAll)
			if err != nil {
				return err
			}
			return harness.Differ(held.Object["spec"].(map[string]any)["paused"], any(true))
		})
	}
	gadgets.Create(gadget)
	gadgets.WantField("job", multiKueue, "spec", "policy", "runBy")
	name := gadgets.Workload("job")
	p.wantOn(name, 1)
	remoteGadgets.WantField("job", false, "spec", "paused")
	wantOnlyTheAllowed(w, remoteGadgets, "job", "{paused: false, policy: {}, fromTheFuture: {large: 9007199254740993, list: [a]}}")

	// The test is the other controller, which makes this kind's Workloads and finishes them.
	gizmo := gizmos.Create(manifest("Gizmo", "", "{managedBy: "+multiKueue+", size: 3}"))
	p.BareWorkload("gizmo", "main", 0, func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(gizmo, gizmo.GroupVersionKind())}
	})
	p.wantOn("gizmo", 1)
	wantOnlyTheAllowed(w, remoteGizmos, "job", "{size: 3}")
	remoteGizmos.WantField("job", "gizmo", "metadata", "annotations", prebuiltKey)

	// The worker that lacks both kinds still takes others.
	p.Job("plain", "main")
	p.wantRunningOn("plain", 0)
	wantCollected(w, owner)

	// A broken JobKind stops no job, though the manager sees no pods. The wait outlasts the charge of one that has none.
	describeFailure := func(expression, reason string) {
		for _, args := range [][]string{
			{"patch", "--type=merge", `--patch={"spec": {"failed": "` + expression + `"}}`},
			{"wait", "--for=jsonpath={.status.conditions[0].reason}=" + reason},
		} {
			_, err := p.Cluster.Kubectl(p.Ctx, append(args, "jobkind/gadgets.example.com")...)
			p.Must(err)
		}
	}
	describeFailure("job.", "Invalid")
	p.Outlast(6 * time.Second)
	p.Must(harness.Differ(p.WorkloadOf(name).Status.SchedulingStats, nil))
	describeFailure("false", "Ready")

	setPhase(w.Env, remoteGadgets, "Running")
	setPhase(w.Env, remoteGizmos, "Running")
	gadgets.WantField("job", []any{int64(1)}, "status", "later")
	gizmos.WantField("job", "Running", "status", "phase")
	gadgetLives.want(w.Env, "job", 1, 0)
	gizmoLives.want(w.Env, "job", 1, 0)

	setPhase(w.Env, remoteGadgets, "Done")
	setPhase(w.Env, remoteGizmos, "Done")
	editStatus(w.Env, "gizmo", func(status *kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Succeeded", Message: "All done"})
	})
	p.WantCondition(name, isTrue("Finished", "Succeeded"))
	p.WantCondition("gizmo", harness.Condition{Type: "Finished", Reason: "Succeeded", Text: "All done"})
	gadgetLives.want(w.Env, "job", 1, 1)
	gizmoLives.want(w.Env, "job", 1, 1)
	p.wantClean(1)
	p.Settle()
	p.Must(harness.Differ([]any{gadgets.Field("job", "status", "phase"), gizmos.Field("job", "status", "phase")}, []any{"Done", "Done"}))

	// A retry takes the outcome away. The job is queued afresh, and runs on a worker again.
	ended := p.WorkloadOf(name).UID
	setPhase(p.Env, gadgets, "")
	gadgetLives.want(w.Env, "job", 2, 1)
	p.Must(harness.Differ(p.wantOn(name, 1).UID == ended, false))
	setPhase(w.Env, remoteGadgets, "Done")
	p.WantCondition(name, isTrue("Finished", "Succeeded"))
	p.wantClean(1)
}

package jobkind

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

func describedBy(t testing.TB, spec string) specimen {
	t.Helper()
	kind, err := Compile(&v1alpha1.JobKind{Spec: fromYAML[v1alpha1.JobKindSpec](t, spec)})
	if err != nil {
		t.Fatal(err)
	}
	return specimen{kind: kind}
}

func docOf(t rapid.TB, spec string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: fromYAML[object](t, "{metadata: {name: job}, spec: "+spec+"}")}
}

func TestAKindWithFixedAndRepeatedPodSets(t *testing.T) {
	s := describedBy(t, `
suspend: /spec/paused
podSets:
- {name: driver, template: /spec/driver}
- {each: /spec/roles, nameFrom: /name, template: /pod, count: item.size, when: item.size > 0}
active: job.?status.?running.orValue(0) > 0`)
	const pod = "{spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}"
	doc := docOf(t, "{driver: "+pod+", roles: [{name: Idle, size: 0}, {name: Busy, size: 3, pod: "+pod+"}]}")
	if got, want := summary(t, s.read(doc)), "driver 1*[cpu=1]; busy 3*[cpu=1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPartialSchemaFits(t *testing.T) {
	root := fromYAML[outline](t, `
properties:
  spec:
    properties:
      paused: {type: boolean}
      roles: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}`)
	notes, err := checkAgainst(root, fromYAML[v1alpha1.JobKindSpec](t, `
suspend: /spec/paused
podSets: [{each: /spec/roles, nameFrom: /name, template: /pod, count: item.size}]
active: job.?status.?running.orValue(0) > 0`))
	if diff := cmp.Diff([]string{`spec.active never finds job.status: the CRD's schema has no field "status" there`}, notes); diff != "" || err != nil {
		t.Errorf("error %v, notes %s", err, diff)
	}
}

func TestACRDWithoutASchemaFits(t *testing.T) {
	crd := fromYAML[definition](t, "spec: {scope: Namespaced, names: {kind: Widget}, versions: [{name: v1, served: true}]}")
	spec := fromYAML[v1alpha1.JobKindSpec](t, "{version: v1, kind: Widget, suspend: /spec/paused, podSets: [{name: main, template: /spec/pod}]}")
	if _, notes, err := compileFor(&crd, &v1alpha1.JobKind{Spec: spec}); notes != nil || err != nil {
		t.Errorf("error %v, notes %q", err, notes)
	}
}

const pipeline = `
suspend: /spec/status
suspendValues: {suspended: Pending, cancelled: Cancelled}
podSets:
- {name: tasks, requests: '{"cpu": job.spec.cpu, "memory": "1Gi"}', placement: /spec/pods/tasks}
- {name: finally, requests: "job.spec.?finally.orValue({})", placement: /spec/pods/finally}
active: job.?status.?running.orValue(false)`

func TestAKindWithNoPodTemplate(t *testing.T) {
	s := describedBy(t, pipeline)
	for _, pods := range []string{"", "pods: null", "pods: {}", "pods: {tasks: null}", "pods: {tasks: {nodeSelector: {own: kept}}, finally: {}}"} {
		before := docOf(t, "{status: Pending, cpu: 0.5, finally: {cpu: 2}, "+pods+"}")
		started := s.start(t, before, inPool)
		if got, want := summary(t, s.read(started)), "tasks 1*[cpu=500m memory=1Gi]; finally 1*[cpu=2]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		want := fromYAML[object](t, "{nodeSelector: {pool: finally}, tolerations: [{key: pool}]}")
		if diff := cmp.Diff(want, jsondoc.At[object](started.Object, "spec", "pods", "finally")); diff != "" {
			t.Errorf("%s: %s", pods, diff)
		}
		if diff := cmp.Diff(before, s.stop(t, edited(t, started, "/spec/status: Pending"))); diff != "" {
			t.Errorf("%s: %s", pods, diff)
		}
		// Some kinds refuse every edit but that of the switch.
		plain := s.start(t, before, func(PodSet) Injection { return Injection{Labels: map[string]string{"a": "b"}} })
		if diff := cmp.Diff(edited(t, before, `/spec/status: ""`).Object["spec"], plain.Object["spec"]); diff != "" {
			t.Errorf("%s: %s", pods, diff)
		}
	}
	wantError(t, "Check", s.read(docOf(t, "{cpu: lots}")).Check(), "spec.pods.tasks")
	wantError(t, "Check", s.read(docOf(t, "{cpu: 1, finally: 3}")).Check(), "podSets[1].requests")
}

func TestAKindThatCannotBeSuspendedAgainIsCancelled(t *testing.T) {
	s := describedBy(t, pipeline)
	waiting := docOf(t, "{status: Pending, cpu: 1}")
	running := edited(t, s.start(t, waiting, inPool), "/status: {running: true}")
	_, ops := s.read(running).NextStop()
	ending := apply(t, running, ops...)
	if _, more := s.read(ending).NextStop(); jsondoc.At[string](ending.Object, "spec", "status") != "Cancelled" || len(more) > 0 || s.read(ending).Outcome != "" {
		t.Errorf("while its pods end, the job is %v and the next step %v", ending, more)
	}
	withdrawn := s.read(edited(t, waiting, "/spec/status: Cancelled"))
	if ended := s.read(edited(t, ending, "/status/running: false")); ended.Outcome != "Failed" || withdrawn.Outcome != "Failed" || !withdrawn.Suspended {
		t.Errorf("after its pods ended: %+v; cancelled while waiting: %+v", ended, withdrawn)
	}
}

func TestADifferenceTurnsOneListIntoAnother(t *testing.T) {
	item := rapid.SampledFrom([]any{"a", "b", nil, object{"a": "x"}, object{"b": nil}, []any{"a"}})
	list := rapid.Custom(func(t *rapid.T) object {
		return object{"list": append([]any{}, rapid.SliceOfN(item, 0, 5).Draw(t, "items")...)}
	})
	rapid.Check(t, func(t *rapid.T) {
		before, after := list.Draw(t, "before"), list.Draw(t, "after")
		got := apply(t, &unstructured.Unstructured{Object: before}, Pointer{}.diff([]write.Op{}, before, after)...)
		if diff := cmp.Diff(after, got.Object); diff != "" {
			t.Fatal(diff)
		}
	})
}

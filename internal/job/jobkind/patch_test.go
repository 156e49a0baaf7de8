package jobkind

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	_ "github.com/sluice/sluice/test/fixedseed"
)

func apply(t rapid.TB, doc *unstructured.Unstructured, ops ...write.Op) *unstructured.Unstructured {
	t.Helper()
	must := func(text []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatalf("applying %v: %v", ops, err)
		}
		return text
	}
	patch, err := jsonpatch.DecodePatch(must(json.Marshal(ops)))
	must(nil, err)
	patched := new(unstructured.Unstructured)
	must(nil, kjson.Unmarshal(must(patch.Apply(must(json.Marshal(doc.Object)))), &patched.Object))
	return patched
}

func start(t rapid.TB, kind *Kind, doc *unstructured.Unstructured, add Injection) *unstructured.Unstructured {
	t.Helper()
	ops, _, err := kind.Read(doc).Start([]Injection{add})
	if err != nil {
		t.Fatal(err)
	}
	return apply(t, doc, ops...)
}

func stop(t rapid.TB, kind *Kind, doc *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	for job := kind.Read(doc); !job.Stopped(); job = kind.Read(doc) {
		_, ops := job.NextStop()
		if len(ops) == 0 {
			t.Fatalf("no step stops %v", doc)
		}
		doc = apply(t, doc, ops...)
	}
	return doc
}

// Each key has one value, so that a template and an injection overlap without conflict.
func someKeys(t *rapid.T, name string) map[string]string {
	keys := map[string]string{}
	for _, key := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "x.io/b", "c~d", "~1"})).Draw(t, name) {
		keys[key] = "of-" + key
	}
	return keys
}

func someTolerations(t *rapid.T, name string) []corev1.Toleration {
	return rapid.SliceOfN(rapid.SampledFrom([]corev1.Toleration{
		{Key: "spot", Value: "yes"},
		{Key: "spot", Value: "yes", Operator: corev1.TolerationOpEqual},
		{Key: "gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1<<53 + 1))},
	}), 0, 3).Draw(t, name)
}

func someJob(t *rapid.T, base *unstructured.Unstructured) *unstructured.Unstructured {
	perhaps := func(parent object, key string, value any) {
		switch rapid.IntRange(0, 3).Draw(t, key+" form") {
		case 0:
		case 1:
			parent[key] = nil
		default:
			parent[key] = value
		}
	}
	metadata := object{}
	spec := object{"containers": []any{object{"name": "c", "invented": object{"null": nil, "big": int64(1<<53 + 1)}}}}
	perhaps(metadata, "labels", someKeys(t, "labels"))
	perhaps(metadata, "annotations", someKeys(t, "annotations"))
	perhaps(spec, "nodeSelector", someKeys(t, "nodeSelector"))
	tolerations := []any{}
	for _, toleration := range someTolerations(t, "tolerations") {
		tolerations = append(tolerations, toleration, object{"key": "other", "invented": nil})
	}
	perhaps(spec, "tolerations", tolerations)
	template := object{"spec": spec}
	perhaps(template, "metadata", metadata)
	return apply(t, base, write.Op{Op: "add", Path: "/spec/template", Value: template}, write.Op{Op: "add", Path: "/invented", Value: nil})
}

func TestStartThenStopGivesBackTheSameJSON(t *testing.T) {
	kind := batchKind(t)
	partial := jobWith(t, annotation("job-min-parallelism", "1"), "spec: {parallelism: 9}")
	indexed := jobWith(t, annotation("job-min-parallelism", "1"), annotation("job-completions-equal-parallelism", "true"))
	bases := []*unstructured.Unstructured{jobWith(t), jobWith(t, "metadata: {annotations: {note: kept}}"), partial, indexed}
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom(bases).Draw(t, "base")
		before := someJob(t, base)
		add := Injection{
			Labels: someKeys(t, "added labels"), Annotations: someKeys(t, "added annotations"),
			NodeSelector: someKeys(t, "added selector"), Tolerations: someTolerations(t, "added tolerations"),
		}
		if base == partial || base == indexed {
			add.Count = rapid.Int32Range(0, 3).Draw(t, "count")
		}
		started := start(t, kind, before, add)

		running := kind.Read(started)
		if running.Suspended || add.Count > 0 && running.PodSets[0].Count != add.Count {
			t.Fatalf("not running as admitted: %v", started)
		}
		again, err := inject(jsondoc.At[object](running.decode(), "spec", "template"), add)
		if diff := cmp.Diff(injected{}, again); diff != "" || err != nil {
			t.Fatalf("the start left something out (%v): %s", err, diff)
		}
		if diff := cmp.Diff(kind.Read(before).Request(), running.Request()); diff != "" {
			t.Fatalf("the start changed the request: %s", diff)
		}
		if diff := cmp.Diff(before, stop(t, kind, started)); diff != "" {
			t.Fatalf("(-before +after):\n%s", diff)
		}
	})
}

func TestAStopKeepsEditsMadeSinceTheStart(t *testing.T) {
	kind := batchKind(t)
	add := Injection{NodeSelector: map[string]string{"pool": "a"}, Tolerations: []corev1.Toleration{{Key: "ours"}}}
	edited := apply(t, start(t, kind, jobWith(t), add),
		write.Op{Op: "add", Path: "/spec/template/spec/nodeSelector/zone", Value: "z"},
		write.Op{Op: "add", Path: "/spec/template/spec/tolerations/0", Value: object{"key": "theirs"}})
	want := jobWith(t, "spec: {template: {spec: {nodeSelector: {zone: z}, tolerations: [{key: theirs}]}}}")
	if diff := cmp.Diff(want, stop(t, kind, edited)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAStartNeverOverwrites(t *testing.T) {
	job := batchKind(t).Read(jobWith(t, "spec: {template: {spec: {nodeSelector: {pool: b}}}}"))
	_, _, err := job.Start([]Injection{{NodeSelector: map[string]string{"pool": "a"}}})
	wantError(t, "Start", err, `spec.nodeSelector[pool] is "b", but the admission needs "a"`)
}

func TestSuspendingMakesMissingParents(t *testing.T) {
	kind, err := Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{Suspend: "/spec/runPolicy/suspend"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, policy := range []string{"{}", "spec: {runPolicy: {other: 1}}"} {
		doc := jobWith(t, policy)
		want := jobWith(t, policy, "spec: {runPolicy: {suspend: true}}")
		if diff := cmp.Diff(want, apply(t, doc, kind.glance(doc).SetSuspended(true)...)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", policy, diff)
		}
	}
}

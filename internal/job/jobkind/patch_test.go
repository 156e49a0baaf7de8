package jobkind_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	_ "github.com/sluice/sluice/test/fixedseed"
	"github.com/sluice/sluice/test/jobtest"
)

func start(t rapid.TB, kind *jobkind.Kind, doc *unstructured.Unstructured, add jobkind.Injection) *unstructured.Unstructured {
	t.Helper()
	ops, _, err := kind.Read(doc).Start([]jobkind.Injection{add})
	if err != nil {
		t.Fatal(err)
	}
	return jobtest.Apply(t, doc, ops...)
}

func stop(t rapid.TB, kind *jobkind.Kind, doc *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	for job := kind.Read(doc); !job.Stopped(); job = kind.Read(doc) {
		_, ops := job.NextStop()
		if len(ops) == 0 {
			t.Fatalf("no step stops %v", doc)
		}
		doc = jobtest.Apply(t, doc, ops...)
	}
	return doc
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
	perhaps(metadata, "labels", jobtest.SomeKeys(t, "labels"))
	perhaps(metadata, "annotations", jobtest.SomeKeys(t, "annotations"))
	perhaps(spec, "nodeSelector", jobtest.SomeKeys(t, "nodeSelector"))
	tolerations := []any{}
	for _, toleration := range jobtest.SomeTolerations(t, "tolerations") {
		tolerations = append(tolerations, toleration, object{"key": "other", "invented": nil})
	}
	perhaps(spec, "tolerations", tolerations)
	template := object{"spec": spec}
	perhaps(template, "metadata", metadata)
	return jobtest.Apply(t, base, write.Op{Op: "add", Path: "/spec/template", Value: template}, write.Op{Op: "add", Path: "/invented", Value: nil})
}

func TestStartThenStopGivesBackTheSameJSON(t *testing.T) {
	kind := batchKind(t)
	partial := jobWith(t, annotation("job-min-parallelism", "1"), "spec: {parallelism: 9}")
	indexed := jobWith(t, annotation("job-min-parallelism", "1"), annotation("job-completions-equal-parallelism", "true"))
	bases := []*unstructured.Unstructured{jobWith(t), jobWith(t, "metadata: {annotations: {note: kept}}"), partial, indexed}
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom(bases).Draw(t, "base")
		before := someJob(t, base)
		add := jobkind.Injection{
			Labels: jobtest.SomeKeys(t, "added labels"), Annotations: jobtest.SomeKeys(t, "added annotations"),
			NodeSelector: jobtest.SomeKeys(t, "added selector"), Tolerations: jobtest.SomeTolerations(t, "added tolerations"),
		}
		if base == partial || base == indexed {
			add.Count = rapid.Int32Range(0, 3).Draw(t, "count")
		}
		started := start(t, kind, before, add)

		running := kind.Read(started)
		if running.Suspended || add.Count > 0 && running.PodSets[0].Count != add.Count {
			t.Fatalf("not running as admitted: %v", started)
		}
		again, err := jobkind.Inject(jsondoc.At[object](running.Body(), "spec", "template"), add)
		if diff := cmp.Diff(jobkind.Record{}, again); diff != "" || err != nil {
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
	add := jobkind.Injection{NodeSelector: map[string]string{"pool": "a"}, Tolerations: []corev1.Toleration{{Key: "ours"}}}
	edited := jobtest.Apply(t, start(t, kind, jobWith(t), add),
		write.Op{Op: "add", Path: "/spec/template/spec/nodeSelector/zone", Value: "z"},
		write.Op{Op: "add", Path: "/spec/template/spec/tolerations/0", Value: object{"key": "theirs"}})
	want := jobWith(t, "spec: {template: {spec: {nodeSelector: {zone: z}, tolerations: [{key: theirs}]}}}")
	if diff := cmp.Diff(want, stop(t, kind, edited)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAStartNeverOverwrites(t *testing.T) {
	job := batchKind(t).Read(jobWith(t, "spec: {template: {spec: {nodeSelector: {pool: b}}}}"))
	_, _, err := job.Start([]jobkind.Injection{{NodeSelector: map[string]string{"pool": "a"}}})
	jobtest.WantError(t, "Start", err, `spec.nodeSelector[pool] is "b", but the admission needs "a"`)
}

func TestSuspendingMakesMissingParents(t *testing.T) {
	kind, err := jobkind.Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{Suspend: "/spec/runPolicy/suspend"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, policy := range []string{"{}", "spec: {runPolicy: {other: 1}}"} {
		doc := jobWith(t, policy)
		want := jobWith(t, policy, "spec: {runPolicy: {suspend: true}}")
		if diff := cmp.Diff(want, jobtest.Apply(t, doc, kind.ReadBrief(doc).SetSuspended(true)...)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", policy, diff)
		}
	}
}

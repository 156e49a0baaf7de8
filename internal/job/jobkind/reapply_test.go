package jobkind_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/jobtest"
)

func placedUnder(wl string) func(jobkind.PodSet) jobkind.Injection {
	return func(p jobkind.PodSet) jobkind.Injection {
		return jobkind.Injection{
			Labels: map[string]string{workload.PodSetLabel: p.Name}, Annotations: map[string]string{workload.NameAnnotation: wl, "check/" + wl: "yes"},
			NodeSelector: map[string]string{"pool": wl, wl: p.Name}, Tolerations: []corev1.Toleration{{Key: wl}}, Placed: p.Generated == nil || p.Ranking != nil,
		}
	}
}

// reapplied returns what is stored when doc is written over stored. A second call of the webhook must change nothing.
func reapplied(t *testing.T, s jobtest.Specimen, doc, stored *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	result, ops, err := s.Compiled.Reapply(doc, stored)
	if err != nil {
		t.Fatal(err)
	}
	if len(ops) > 0 {
		wantSame(t, "the operations", result.Object, jobtest.Apply(t, doc, ops...).Object)
	}
	if _, again, err := s.Compiled.Reapply(result, stored); len(again) > 0 || err != nil {
		t.Errorf("a second call gives %v, %v", again, err)
	}
	return result
}

func wantSame(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEveryKindKeepsItsOwnStartAndNoOther(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		file := s.FromTheFuture()
		held := jobtest.Apply(t, file, s.Read(file).SuspendOnCreate()...)
		started, other := s.Start(t, held, placedUnder("own")), s.Start(t, held, placedUnder("other"))
		wantSame(t, "its file", started, reapplied(t, s, file, started))
		wantSame(t, "itself", started, reapplied(t, s, started, started))
		wantSame(t, "another started job", started.Object["spec"], reapplied(t, s, other, started).Object["spec"])

		copied := reapplied(t, s, other, nil)
		wantSame(t, "a copy", held.Object["spec"], jobtest.Apply(t, copied, s.Read(copied).SuspendOnCreate()...).Object["spec"])
		wantSame(t, "a copy's annotations", 0, len(copied.GetAnnotations()))
		other.SetAnnotations(nil)
		copied = reapplied(t, s, other, nil)
		wantSame(t, "a copy without the record", jobtest.Summary(t, s.Read(held)), jobtest.Summary(t, s.Read(copied)))
		wantSame(t, "the Workload that it names", "", jobkind.StartedUnder(copied.Object))
	})
}

func TestAnUpdateKeepsAStartThatHasNoRecord(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		held := jobtest.Apply(t, s.New(), s.Read(s.New()).SuspendOnCreate()...)
		stored, other := s.Start(t, held, placedUnder("own")), s.Start(t, held, placedUnder("other"))
		stored.SetAnnotations(nil)
		other.SetAnnotations(nil)
		update := stored.DeepCopy()
		update.SetFinalizers([]string{"example.com/keep"})
		wantSame(t, "an update", update, reapplied(t, s, update, stored))
		wantSame(t, "the Workload that another job's start names", "", jobkind.StartedUnder(reapplied(t, s, other, stored).Object))
	})
}

func TestAnEditedFileIsStoredAsIfItHadBeenStarted(t *testing.T) {
	const pod, larger = "{spec: {containers: [{name: c}]}}", "{spec: {tolerations: [{key: new}], containers: [{name: c}]}}"
	roles := describedBy(t, `{suspend: /spec/paused, podSets: [{each: /spec/roles, nameFrom: /name, template: /pod}]}`)
	for _, c := range []struct {
		jobtest.Specimen
		before, after string
	}{
		{roles, "{paused: true, roles: [{name: a, pod: " + pod + "}, {name: b, pod: " + pod + "}]}", "{roles: [{name: b, pod: " + larger + "}, {name: a, pod: " + pod + "}]}"},
		{describedBy(t, pipeline), "{status: Pending, cpu: 1}", "{cpu: 1, pods: {tasks: {tolerations: [{key: new}]}}}"},
	} {
		started, file := c.Start(t, docOf(t, c.before), placedUnder("own")), docOf(t, c.after)
		want := c.Start(t, jobtest.Apply(t, file, c.Read(file).SuspendOnCreate()...), placedUnder("own"))
		wantSame(t, c.after, want.Object["spec"], reapplied(t, c.Specimen, file, started).Object["spec"])
	}
}

func TestAPodSetThatAFileRenamesKeepsItsStart(t *testing.T) {
	s := jobtest.SpecimenOf(t, "RayCluster")
	started := s.Start(t, s.New(), placedUnder("own"))
	const rename = "/spec/workerGroupSpecs/0/groupName: renamed"
	wantSame(t, "the job", jobtest.Edited(t, started, rename), reapplied(t, s, jobtest.Edited(t, s.New(), rename), started))
}

func TestAnEditThatTheRecordWouldHideIsRefused(t *testing.T) {
	s := jobtest.SpecimenOf(t, "SparkApplication")
	started := s.Start(t, jobtest.Edited(t, s.New(), "/spec/nodeSelector: {disk: ssd}"), placedUnder("own"))
	_, _, err := s.Compiled.Reapply(s.New(), started)
	jobtest.WantError(t, "removing the shared node selector", err, "cannot change in this way")
}

func TestAChildWithoutANoteLosesWhatAFlavorWouldAdd(t *testing.T) {
	kind := batchKind(t)
	doc := jobWith(t, `spec: {suspend: true, template: {metadata: {labels: {kueue.x-k8s.io/podset: a}, annotations: {kueue.x-k8s.io/workload: wl}},
		spec: {nodeSelector: {pool: old, zone: own}, tolerations: [{key: own}, {key: old}], schedulingGates: [{name: kueue.x-k8s.io/topology}]}}}`)
	flavors := []jobkind.Injection{{NodeSelector: map[string]string{"pool": "old", "zone": "other"}, Tolerations: []corev1.Toleration{{Key: "old"}}}}
	_, ops, stale := kind.Read(doc).NextStrip(map[string]jobkind.Injection{"a": {}}, flavors)
	want := jobWith(t, "spec: {suspend: true, template: {metadata: {}, spec: {nodeSelector: {zone: own}, tolerations: [{key: own}]}}}")
	wantSame(t, "the child", []any{want, true}, []any{jobtest.Apply(t, doc, ops...), stale})
}

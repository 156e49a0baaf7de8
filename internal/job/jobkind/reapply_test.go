package jobkind

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/workload"
)

func placedUnder(wl string) func(PodSet) Injection {
	return func(p PodSet) Injection {
		return Injection{
			Labels: map[string]string{workload.PodSetLabel: p.Name}, Annotations: map[string]string{workload.NameAnnotation: wl, "check/" + wl: "yes"},
			NodeSelector: map[string]string{"pool": wl, wl: p.Name}, Tolerations: []corev1.Toleration{{Key: wl}}, Placed: p.made == nil || p.indexes != nil,
		}
	}
}

// reapplied returns what is stored when doc is written over stored. A second call of the webhook must change nothing.
func (s specimen) reapplied(t *testing.T, doc, stored *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	result, ops, err := s.kind.Reapply(doc, stored)
	if err != nil {
		t.Fatal(err)
	}
	if len(ops) > 0 {
		wantSame(t, "the operations", result.Object, apply(t, doc, ops...).Object)
	}
	if _, again, err := s.kind.Reapply(result, stored); len(again) > 0 || err != nil {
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
	forEveryKind(t, func(t *testing.T, s specimen) {
		file := s.FromTheFuture()
		held := apply(t, file, s.read(file).Hold()...)
		started, other := s.start(t, held, placedUnder("own")), s.start(t, held, placedUnder("other"))
		wantSame(t, "its file", started, s.reapplied(t, file, started))
		wantSame(t, "itself", started, s.reapplied(t, started, started))
		wantSame(t, "another started job", started.Object["spec"], s.reapplied(t, other, started).Object["spec"])

		copied := s.reapplied(t, other, nil)
		wantSame(t, "a copy", held.Object["spec"], apply(t, copied, s.read(copied).Hold()...).Object["spec"])
		wantSame(t, "a copy's annotations", 0, len(copied.GetAnnotations()))
		other.SetAnnotations(nil)
		copied = s.reapplied(t, other, nil)
		wantSame(t, "a copy without the record", summary(t, s.read(held)), summary(t, s.read(copied)))
		wantSame(t, "the Workload that it names", "", StartedUnder(copied.Object))
	})
}

func TestAnUpdateKeepsAStartThatHasNoRecord(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		held := apply(t, s.New(), s.read(s.New()).Hold()...)
		stored, other := s.start(t, held, placedUnder("own")), s.start(t, held, placedUnder("other"))
		stored.SetAnnotations(nil)
		other.SetAnnotations(nil)
		update := stored.DeepCopy()
		update.SetFinalizers([]string{"example.com/keep"})
		wantSame(t, "an update", update, s.reapplied(t, update, stored))
		wantSame(t, "the Workload that another job's start names", "", StartedUnder(s.reapplied(t, other, stored).Object))
	})
}

func TestAnEditedFileIsStoredAsIfItHadBeenStarted(t *testing.T) {
	const pod, larger = "{spec: {containers: [{name: c}]}}", "{spec: {tolerations: [{key: new}], containers: [{name: c}]}}"
	roles := describedBy(t, `{suspend: /spec/paused, podSets: [{each: /spec/roles, nameFrom: /name, template: /pod}]}`)
	for _, c := range []struct {
		specimen
		before, after string
	}{
		{roles, "{paused: true, roles: [{name: a, pod: " + pod + "}, {name: b, pod: " + pod + "}]}", "{roles: [{name: b, pod: " + larger + "}, {name: a, pod: " + pod + "}]}"},
		{describedBy(t, pipeline), "{status: Pending, cpu: 1}", "{cpu: 1, pods: {tasks: {tolerations: [{key: new}]}}}"},
	} {
		started, file := c.start(t, docOf(t, c.before), placedUnder("own")), docOf(t, c.after)
		want := c.start(t, apply(t, file, c.read(file).Hold()...), placedUnder("own"))
		wantSame(t, c.after, want.Object["spec"], c.reapplied(t, file, started).Object["spec"])
	}
}

func TestAPodSetThatAFileRenamesKeepsItsStart(t *testing.T) {
	s := specimenOf(t, "RayCluster")
	started := s.start(t, s.New(), placedUnder("own"))
	const rename = "/spec/workerGroupSpecs/0/groupName: renamed"
	wantSame(t, "the job", edited(t, started, rename), s.reapplied(t, edited(t, s.New(), rename), started))
}

func TestAnEditThatTheRecordWouldHideIsRefused(t *testing.T) {
	s := specimenOf(t, "SparkApplication")
	started := s.start(t, edited(t, s.New(), "/spec/nodeSelector: {disk: ssd}"), placedUnder("own"))
	_, _, err := s.kind.Reapply(s.New(), started)
	wantError(t, "removing the shared node selector", err, "cannot change in this way")
}

func TestAChildWithoutANoteLosesWhatAFlavorWouldAdd(t *testing.T) {
	kind := batchKind(t)
	doc := jobWith(t, `spec: {suspend: true, template: {metadata: {labels: {kueue.x-k8s.io/podset: a}, annotations: {kueue.x-k8s.io/workload: wl}},
		spec: {nodeSelector: {pool: old, zone: own}, tolerations: [{key: own}, {key: old}], schedulingGates: [{name: kueue.x-k8s.io/topology}]}}}`)
	flavors := []Injection{{NodeSelector: map[string]string{"pool": "old", "zone": "other"}, Tolerations: []corev1.Toleration{{Key: "old"}}}}
	_, ops, stale := kind.Read(doc).NextStrip(map[string]Injection{"a": {}}, flavors)
	want := jobWith(t, "spec: {suspend: true, template: {metadata: {}, spec: {nodeSelector: {zone: own}, tolerations: [{key: own}]}}}")
	wantSame(t, "the child", []any{want, true}, []any{apply(t, doc, ops...), stale})
}

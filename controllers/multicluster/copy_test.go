package multicluster

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/workload"
)

const staysHome = `uid: u, resourceVersion: "1", generation: 2, generateName: j-, creationTimestamp: "2026-01-01T00:00:00Z",
  finalizers: [a.io/b], ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: o, uid: o}], managedFields: [{manager: m}]`

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestOnlyTheAllowedFieldsCrossAndTheSourceStaysAsItIs(t *testing.T) {
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	const (
		head  = `apiVersion: batch/v1, kind: Job, `
		marks = `labels: {a: b, kueue.x-k8s.io/multikueue-origin: here}, annotations: {kueue.x-k8s.io/prebuilt-workload-name: wl}`
	)
	for spec, wantSpec := range map[string]string{"": "", "spec: {managedBy: m, selector: {}, later: {list: [1]}}": "spec: {later: {list: [1]}}"} {
		source := parse[unstructured.Unstructured](t, `{`+head+`metadata: {name: j, namespace: ns, labels: {a: b}, `+staysHome+`}, status: {active: 1}, extra: 1, `+spec+`}`)
		before := source.DeepCopy()
		got := copyJob(source, job{gvk: kind.GVK, kind: kind}, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "wl"}}, "here")
		want := parse[unstructured.Unstructured](t, `{`+head+`metadata: {name: j, namespace: ns, `+marks+`}, `+wantSpec+`}`)
		if diff := cmp.Diff(want, got) + cmp.Diff(before, source); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestTheCopyOfAWorkloadIsCurrentForOneAttemptOnOneWorker(t *testing.T) {
	wl := parse[kueue.Workload](t, `{metadata: {name: wl, namespace: ns, labels: {kueue.x-k8s.io/job-uid: u}, `+staysHome+`},
  spec: {queueName: main, podSets: [{name: main, count: 1}]}, status: {nominatedClusterNames: [a]}}`)
	wl.Spec.PodSets[0].Template = runtime.RawExtension{Raw: []byte(`{"spec":{"later":9007199254740993}}`)}
	before := wl.DeepCopy()
	copied, err := copyWorkload(wl, "a", "here")
	if err != nil {
		t.Fatal(err)
	}
	want := &kueue.Workload{Spec: wl.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: "wl", Namespace: "ns", Labels: map[string]string{workload.OriginLabel: "here"},
		Annotations: map[string]string{"sluice.dev/attempt": "u/1", "sluice.dev/worker": "a", "sluice.dev/sent-priority": "0"},
	}}
	if diff := cmp.Diff(want, copied) + cmp.Diff(before, wl); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	evicted, namesake := wl.DeepCopy(), wl.DeepCopy()
	workload.Evict(evicted, workload.ReasonPreempted, "", "", wl.CreationTimestamp.Time)
	namesake.UID = "other"
	got := []bool{isCurrent(copied, wl, "a"), isCurrent(copied, wl, "b"), isCurrent(copied, evicted, "a"), isCurrent(copied, namesake, "a")}
	if diff := cmp.Diff([]bool{true, false, false, false}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

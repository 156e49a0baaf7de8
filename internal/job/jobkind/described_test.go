package jobkind_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/test/jobtest"
)

func describedBy(t testing.TB, spec string) jobtest.Specimen {
	t.Helper()
	kind, err := jobkind.Compile(&v1alpha1.JobKind{Spec: jobtest.FromYAML[v1alpha1.JobKindSpec](t, spec)})
	if err != nil {
		t.Fatal(err)
	}
	return jobtest.Specimen{Compiled: kind}
}

func docOf(t rapid.TB, spec string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: jobtest.FromYAML[object](t, "{metadata: {name: job}, spec: "+spec+"}")}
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
	if got, want := jobtest.Summary(t, s.Read(doc)), "driver 1*[cpu=1]; busy 3*[cpu=1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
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
		started := s.Start(t, before, jobtest.InPool)
		if got, want := jobtest.Summary(t, s.Read(started)), "tasks 1*[cpu=500m memory=1Gi]; finally 1*[cpu=2]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		want := jobtest.FromYAML[object](t, "{nodeSelector: {pool: finally}, tolerations: [{key: pool}]}")
		if diff := cmp.Diff(want, jsondoc.At[object](started.Object, "spec", "pods", "finally")); diff != "" {
			t.Errorf("%s: %s", pods, diff)
		}
		if diff := cmp.Diff(before, s.Stop(t, jobtest.Edited(t, started, "/spec/status: Pending"))); diff != "" {
			t.Errorf("%s: %s", pods, diff)
		}
		// Some kinds refuse every edit but that of the switch.
		plain := s.Start(t, before, func(jobkind.PodSet) jobkind.Injection { return jobkind.Injection{Labels: map[string]string{"a": "b"}} })
		if diff := cmp.Diff(jobtest.Edited(t, before, `/spec/status: ""`).Object["spec"], plain.Object["spec"]); diff != "" {
			t.Errorf("%s: %s", pods, diff)
		}
	}
	jobtest.WantError(t, "Check", s.Read(docOf(t, "{cpu: lots}")).Check(), "spec.pods.tasks")
	jobtest.WantError(t, "Check", s.Read(docOf(t, "{cpu: 1, finally: 3}")).Check(), "podSets[1].requests")
}

func TestAKindThatCannotBeSuspendedAgainIsCancelled(t *testing.T) {
	s := describedBy(t, pipeline)
	waiting := docOf(t, "{status: Pending, cpu: 1}")
	running := jobtest.Edited(t, s.Start(t, waiting, jobtest.InPool), "/status: {running: true}")
	_, ops := s.Read(running).NextStop()
	ending := jobtest.Apply(t, running, ops...)
	if _, more := s.Read(ending).NextStop(); jsondoc.At[string](ending.Object, "spec", "status") != "Cancelled" || len(more) > 0 || s.Read(ending).Outcome != "" {
		t.Errorf("while its pods end, the job is %v and the next step %v", ending, more)
	}
	withdrawn := s.Read(jobtest.Edited(t, waiting, "/spec/status: Cancelled"))
	if ended := s.Read(jobtest.Edited(t, ending, "/status/running: false")); ended.Outcome != "Failed" || withdrawn.Outcome != "Failed" || !withdrawn.Suspended {
		t.Errorf("after its pods ended: %+v; cancelled while waiting: %+v", ended, withdrawn)
	}
}

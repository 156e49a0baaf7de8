package admission

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// wantWarned waits until both a Job's Workload and a Warning on the Job give the cause.
func wantWarned(e *harness.Env, job, cause string) {
	e.T.Helper()
	e.WantWaiting(job, cause)
	if event := e.WantEvent(job, "", cause); event.Type != corev1.EventTypeWarning {
		e.T.Errorf("the event %q is %s, want a Warning", event.Message, event.Type)
	}
}

// wantCauseEvents settles, and then counts the events that told a Job why it waits.
func wantCauseEvents(e *harness.Env, job string, want int) {
	e.T.Helper()
	e.Settle()
	var told []string
	for _, event := range slices.Concat(e.Events(job, "Pending"), e.Events(job, "Inadmissible")) {
		told = append(told, slices.Repeat([]string{event.Message}, int(event.Count))...)
	}
	if len(told) != want {
		e.T.Errorf("Job %s was told %q, want %d events", job, told, want)
	}
}

func TestEachMissingObjectIsNamedOnceAndTheJobStartsUnedited(t *testing.T) {
	e := suite.Parallel(t)
	e.Job("job", "main")
	wantWarned(e, "job", `LocalQueue "main" does not exist`)
	e.LocalQueue("main", "main")
	wantWarned(e, "job", fmt.Sprintf("ClusterQueue %q, which", e.Name("main")))
	e.ClusterQueue("main", e.Quota("late", "cpu=1"))
	wantWarned(e, "job", fmt.Sprintf("ResourceFlavor %q does not exist", e.Name("late")))
	e.Flavor("late", kueue.ResourceFlavorSpec{})
	e.WantRunning("job")
	wantCauseEvents(e, "job", 3)
}

func TestACauseThatLastsIsToldOnce(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	e.Run("long", "main")
	e.Job("large", "main", harness.Pods(4))
	name := e.WantWaiting("large", "too little cpu").Name
	e.Run("passing", "main", harness.Pods(2))
	e.Finish("passing")
	wantCauseEvents(e, "large", 1)
	if event := e.WantEvent("large", "Pending", "too little cpu"); event.Type != corev1.EventTypeNormal {
		t.Errorf("an ordinary wait has an event of type %s", event.Type)
	}
	if writes := e.Writes().Like(cluster.Write{Resource: "workloads/status", Name: name}); len(writes) != 1 {
		t.Errorf("the waiting Workload's status was written %v, want once", writes)
	}
}

func TestAJobThatCannotFitWaitsUntilTheQueueGrows(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Job("large", "main", harness.Pods(3))
	e.Job("uncovered", "main", harness.Requests("cpu=1 memory=1Gi"))
	wantWarned(e, "large", "at most 2 cpu (3 needed)")
	wantWarned(e, "uncovered", "no quota for memory")
	if requests := e.WorkloadOf("large").Status.ResourceRequests; len(requests) != 1 || requests[0].Resources.Cpu().String() != "3" {
		t.Errorf("status.resourceRequests is %v, want 3 cpu", requests)
	}
	e.Run("small", "main")

	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups = nil
		e.Quota("default", "cpu=5 memory=1Gi")(spec)
	})
	e.WantRunning("large")
	e.WantRunning("uncovered")
}

func TestNamespaceSelector(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2", func(spec *kueue.ClusterQueueSpec) { spec.NamespaceSelector = nil })
	e.Job("first", "main")
	wantWarned(e, "first", "has no namespaceSelector")
	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
		spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "vision"}}
	})
	wantWarned(e, "first", "team=vision")

	label := func(team string) {
		harness.Update(e, e.Kube.CoreV1().Namespaces(), e.Namespace, func(namespace *corev1.Namespace) { namespace.Labels["team"] = team })
	}
	label("vision")
	e.WantRunning("first")
	label("speech")
	e.WantEvictions()
	e.Job("second", "main")
	wantWarned(e, "second", "team=vision")
}

func TestAClaimForDevicesIsExplainedOnce(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Job("devices", "main", func(job *batchv1.Job) {
		job.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	})
	wantWarned(e, "devices", "resourceClaims")
	e.Run("ordinary", "main")
	e.Finish("ordinary")
	wantCauseEvents(e, "devices", 1)
}

func TestLocalQueuesOfOneNameAreToldApart(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=0")
	other := e.Name("other")
	harness.Create(e, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other}})
	harness.Create(e, e.Kueue.LocalQueues(other), &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Name: "main"},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: e.Name("main")},
	})
	waiting := map[string]int32{e.Namespace: 2, other: 3}
	for namespace, count := range waiting {
		for i := range count {
			harness.Create(e, e.Kube.BatchV1().Jobs(namespace), harness.NewJob(fmt.Sprint("job-", i), "main"))
		}
	}
	e.Eventually("each LocalQueue to count its own", func() error {
		for namespace, want := range waiting {
			if got := harness.Get(e, e.Kueue.LocalQueues(namespace), "main").Status.PendingWorkloads; got != want {
				return fmt.Errorf("that in %s counts %d, want %d", namespace, got, want)
			}
		}
		return nil
	})
}

func TestARefusedAdmissionDelaysOnlyItsOwnWorkload(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	lift := e.Refuse("workloads/status", `object.spec.?priority.orValue(0) == 10 && object.?status.?admission.hasValue()`)
	e.Job("refused", "main", e.PriorityOf(10))
	wantWarned(e, "refused", "the test refuses this write")
	e.Run("next", "main")

	lift()
	e.WantWaiting("refused", "too little cpu")
	if started := e.Events("refused", "Started"); len(started) > 0 {
		t.Errorf("a Job whose admission was refused has the event %q", started[0].Message)
	}
	e.Finish("next")
	e.WantRunning("refused")
}

package customkinds

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// runDriver makes the driver pod of a started Widget.
func (w widgets) runDriver(name string) {
	w.e.T.Helper()
	w.wantPaused(name, false)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "busybox"}}}}
	for field, keys := range map[string]*map[string]string{"labels": &pod.Labels, "annotations": &pod.Annotations} {
		*keys = map[string]string{}
		for key, value := range w.Field(name, "spec", "driver", "metadata", field).(map[string]any) {
			(*keys)[key] = value.(string)
		}
	}
	harness.Create(w.e, w.e.Kube.CoreV1().Pods(w.e.Namespace), pod)
}

func TestNoFieldIsLost(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	const invented = "invented: {none: null, big: 9007199254740993}"
	created := w.Create(w.example("widget.yaml", "  driver:\n", "  driver:\n    "+invented+"\n", "{name: main,", "{"+invented+", name: main,"))
	workload := w.Workload("sample")
	wantInvented := func() {
		t.Helper()
		want := any(map[string]any{"none": nil, "big": int64(9007199254740993)})
		e.Must(harness.Differ(w.Field("sample", "spec", "driver", "invented"), want))
		e.Must(harness.Differ(w.Field("sample", "spec", "driver", "spec", "containers").([]any)[0].(map[string]any)["invented"], want))
	}
	w.wantPaused("sample", false)
	wantInvented()
	setActive(e, workload, false)
	w.WantField("sample", created.Object["spec"], "spec")
	setActive(e, workload, true)
	w.wantPaused("sample", false)
	wantInvented()
}

func TestAnEditTakesEffect(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	running := w.submit("running")
	w.wantPaused("running", false)
	w.submit("waiting")
	w.Merge("running", `{"status": {"phase": "Over"}}`)
	e.Settle()
	w.wantPaused("waiting", true)

	install(e, w.example("widget-kind.yaml", "Done", "Over"))
	e.WantCondition(running, is("Finished", "Succeeded"))
	w.wantPaused("waiting", false)
}

func TestABrokenEditStopsNoJobAndKeepsEveryPlace(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	running := w.submit("running")
	w.runDriver("running")
	waiting := e.WorkloadOf(w.submit("waiting"))

	install(e, w.example("widget-kind.yaml", "item.size", "item.sizes"))
	e.WantCondition(waiting.Name, waits("OnHold", "Widget is not queued"))
	w.Create(w.example("widget.yaml", "sample", "meanwhile"))
	e.Must(harness.Differ(w.Field("meanwhile", "spec", "paused"), any(true)))
	install(e, w.example("widget-kind.yaml"))
	e.Must(harness.Differ(e.WantCondition(waiting.Name, waits("Pending", "cpu")).UID, waiting.UID))
	e.Settle()
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "widgets", Name: "running"})), 1))

	w.Merge("running", `{"status": {"phase": "Done"}}`)
	e.WantCondition(running, is("Finished", "Succeeded"))
	w.wantPaused("waiting", false)
}

func TestDeletingAJobKindStrandsNothing(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	running := w.submit("running")
	w.runDriver("running")
	waiting := w.submit("waiting")
	e.Job("next", "user-queue")

	harness.Delete(e, e.Kube.RbacV1().ClusterRoles(), "sluice-"+w.name)
	harness.Delete(e, jobKinds(e), w.name)
	harness.WantGone(e, jobKinds(e), w.name)
	wantHooked(e, w.name, false)
	e.WantCondition(waiting, waits("OnHold", "Widget is not queued"))
	harness.Delete(e, e.Workloads, waiting)
	harness.WantGone(e, e.Workloads, waiting)

	// This is longer than the time for which a Workload with no pods keeps its quota.
	e.Outlast(6 * time.Second)
	e.WantWaiting("next", "cpu")
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, "running", 0))
	e.WantRunning("next")
	e.WantCondition(running, waits("OnHold", ""))
	harness.Delete(e, e.Workloads, running)
	harness.WantGone(e, e.Workloads, running)
}

func TestADeactivatedWorkloadOfAKindThatIsNoLongerQueuedLosesItsPodsBeforeItsQuota(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	running := w.submit("running")
	w.runDriver("running")
	e.Job("next", "user-queue")
	harness.Delete(e, jobKinds(e), w.name)
	wantHooked(e, w.name, false)

	kubectl(e, "--namespace", e.Namespace, "patch", "workload", running, "--type=merge", "--patch", `{"spec": {"active": false}}`)
	e.WantCondition(running, is("Evicted", "Deactivated"))
	e.WantRunning("next")
	if pod, err := e.Kube.CoreV1().Pods(e.Namespace).Get(e.Ctx, "running", metav1.GetOptions{}); err == nil && pod.DeletionTimestamp == nil {
		t.Error("the next job runs beside the pod of the deactivated Workload")
	}
	e.WantEvent("running", "Stopped", "deactivated")
	e.WantCondition(running, waits("OnHold", ""))
}

func TestDeletingTheCRDStrandsNothing(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	w.submit("running")
	w.wantPaused("running", false)
	w.submit("waiting")
	e.Job("next", "user-queue")

	kubectl(e, "delete", "crd", w.name)
	wantVerdict(e, w.name, sluice.ReasonCRDNotFound, "")
	wantHooked(e, w.name, false)
	e.WantRunning("next")
	e.Eventually("only the Job's Workload to be left", func() error { return harness.Differ(len(e.AllWorkloads()), 1) })

	w.installCRD()
	wantVerdict(e, w.name, sluice.ReasonReady, "")
	e.WantCondition(w.submit("again"), waits("", "cpu"))
}

func TestAJobThatCameBeforeTheWebhooksIsStoppedAndQueued(t *testing.T) {
	e := suite.Parallel(t)
	w := newWidgets(e)
	e.Queue("user-queue", "cpu=1")
	w.installCRD()
	w.Create(w.example("widget.yaml"))
	install(e, w.example("widget-role.yaml")+"---\n"+w.example("widget-kind.yaml"))
	w.wantPaused("sample", true)
	e.WantCondition(w.Workload("sample"), waits("", "cpu"))
}

func TestEveryReplicaHoldsANewKindAndARestartChangesNothing(t *testing.T) {
	e := suite.Serial(t)
	follower, err := e.Cluster.StartOperator(e.Ctx, suite.Operator)
	e.Must(err)
	w := queuedWidgets(e.Env)
	e.WantCondition(w.submit("running"), is("PodsReady", ""))

	// The follower answers long before the lease runs out.
	e.Cluster.Operators()[0].Kill()
	e.Eventually("the follower to hold a Widget", func() error {
		tried, err := w.TryCreate(w.example("widget.yaml"), metav1.DryRunAll)
		if err == nil {
			e.Must(harness.Differ(tried.Object["spec"].(map[string]any)["paused"], any(true)))
		}
		return err
	})
	e.Settle()
	follower.Kill()

	before, err := e.Cluster.Writes()
	e.Must(err)
	e.Restart(suite.Operator)
	e.Settle()
	after, err := e.Cluster.Writes()
	e.Must(err)
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "jobkinds/status", "widgets", "workloads/status"} {
		e.Must(harness.Differ(fmt.Sprint(after[len(before):].Like(cluster.Write{Resource: resource})), "[]"))
	}

	// What goes while no operator runs is cleared away at the next start.
	e.Kill()
	harness.Delete(e.Env, jobKinds(e.Env), w.name)
	kubectl(e.Env, "delete", "crd", w.name)
	e.Restart(suite.Operator)
	wantHooked(e.Env, w.name, false)
	e.Eventually("the Workload to go", func() error { return harness.Differ(len(e.AllWorkloads()), 0) })
}

package topology_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAGangIsBoundInOneRackInRankOrder(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=4 r1/n2=2 r2/n3=3 r2/n4=1 r3/n5=5 r3/n6=3")
	made := e.Job("first", "main", gang(5), harness.Required(harness.Rack))
	wantGang(e, "first", "n1 n1 n1 n1 n2")
	e.Job("second", "main", gang(6), harness.Required(harness.Rack))
	wantGang(e, "second", "n5 n5 n5 n5 n5 n6")
	// Seven CPUs are free, but no rack has five.
	e.Job("third", "main", gang(5), harness.Required(harness.Rack))
	e.WantWaiting("third", harness.Rack)

	harness.Update(e, e.Workloads, e.WorkloadOf("first").Name, func(wl *kueue.Workload) { wl.Spec.Active = new(false) })
	wantGang(e, "third", "n1 n1 n1 n1 n2")
	e.Eventually("the template to be restored", func() error { return harness.Differ(harness.Get(e, e.Jobs, "first").Spec.Template, made.Spec.Template) })
}

func TestSlicesOfRanksShareAHost(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=3 r1/n2=3 r1/n3=2")
	e.Job("job", "main", gang(6), harness.Required(harness.Rack),
		harness.PodAnnotation(prefix+"podset-slice-required-topology", harness.Host), harness.PodAnnotation(prefix+"podset-slice-size", "2"))
	wantGang(e, "job", "n1 n1 n2 n2 n3 n3")
}

func TestPodsWithoutRanksFillTheirDomainsAndAreReplacedThere(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=2 r1/n2=1 r2/n3=1")
	e.Job("job", "main", harness.Pods(3), harness.Required(harness.Rack), func(job *batchv1.Job) { job.Spec.Completions = new(int32(6)) })
	want := map[string]string{"n1": "2", "n2": "1"}
	e.WantHosts("", "", want)
	for _, pod := range e.PodsOf("job") {
		e.Must(e.Cluster.EndPod(e.Ctx, pod.Namespace, pod.Name, 0))
	}
	e.WantHosts("", "", want)
}

func TestATopologyWithoutHostsConfinesPodsToADomain(t *testing.T) {
	e := suite.Parallel(t)
	e.TopologyFlavor("racks", harness.Block, harness.Rack)
	e.Node("racks", "b1/r1/n1", "cpu=2")
	e.Node("racks", "b2/r1/n2", "cpu=2")
	e.Node("racks", "b2/r2/n3", "cpu=1")
	e.TopologyQueue("main", "racks", "cpu=100")
	e.Job("job", "main", gang(3), harness.Required(harness.Block))
	wantGang(e, "job", "n2 n2 n3")
}

func TestAForeignPodTakesRoomUntilItEnds(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=2")
	// The operator hears of pods in order, so once it has sent this Job's pod to its node it knows of the other.
	foreign := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}, Spec: harness.NewJob("", "").Spec.Template.Spec}
	foreign.Spec.NodeName = e.Name("n1")
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), foreign)
	e.Job("first", "main", gang(1))
	wantGang(e, "first", "n1")
	e.Job("second", "main", gang(1))
	e.WantWaiting("second", "")
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, "foreign", 0))
	wantGang(e, "second", "n1")
}

func TestAPreemptorGetsTheRackOfItsVictim(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=2 r1/n2=1 r2/n3=1", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.PriorityClass("urgent", 10)
	e.Job("victim", "main", gang(2), harness.Required(harness.Rack))
	wantGang(e, "victim", "n1 n1")
	e.Job("urgent", "main", gang(3), harness.Required(harness.Rack), e.Priority("urgent"))
	wantGang(e, "urgent", "n1 n1 n2")
	e.Must(harness.Differ(evictions(e, "victim"), "Preempted=1"))
}

func TestARefusedUngatingIsReportedAndTriedAgain(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	lift := e.Refuse("pods", "")
	e.Job("job", "main", harness.Pods(2))
	e.Eventually("two pods", func() error { return harness.Differ(len(e.PodsOf("job")), 2) })
	e.WantEvent(e.PodsOf("job")[0].Name, "FailedPlacement", "refused")
	lift()
	e.WantHosts("", "", map[string]string{"n1": "1", "n2": "1"})
}

func TestATopologyIsKeptWhileAFlavorNamesIt(t *testing.T) {
	e := suite.Parallel(t)
	e.TopologyFlavor("racks", harness.Host)
	// An active queue shows that the operator knows the flavor.
	e.TopologyQueue("main", "racks", "cpu=1")
	name, topologies := e.Name("racks"), e.Kueue.Topologies()
	e.Eventually("the finalizer", func() error {
		return harness.Differ(harness.Get(e, topologies, name).Finalizers, []string{prefix + "resource-in-use"})
	})
	harness.Delete(e, topologies, name)
	e.Settle()
	harness.Get(e, topologies, name)
	harness.Delete(e, e.Kueue.ClusterQueues(), e.Name("main"))
	harness.Delete(e, e.Kueue.ResourceFlavors(), name)
	harness.WantGone(e, topologies, name)
}

func TestAnAnnotationOnTheJobItselfIsReported(t *testing.T) {
	e := suite.Parallel(t)
	job := harness.NewJob("job", "main", harness.Annotation(prefix+"podset-required-topology", harness.Rack))
	result := e.Kube.BatchV1().RESTClient().Post().Namespace(e.Namespace).Resource("jobs").Param("dryRun", metav1.DryRunAll).Body(job).Do(e.Ctx)
	if warnings := fmt.Sprint(result.Warnings()); result.Error() != nil || !strings.Contains(warnings, "move it to the pod template") {
		t.Errorf("got %s, %v", warnings, result.Error())
	}
}

func TestTheExamplesRun(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply("manifests/examples/topology")
	e.Job("fits", "per-node")
	e.WantHosts(batchv1.JobNameLabel+"=fits", "", map[string]string{"node": "1"})
	e.Job("huge", "per-node", harness.Requests("cpu=200k"))
	e.WantWaiting("huge", "node")

	for i, path := range []string{"b1/r1/n1", "b1/r2/n2", "b1/r2/n3"} {
		e.Node("example", path, fmt.Sprint("cpu=", []int{3, 2, 2}[i]), func(node *corev1.Node) {
			node.Labels["example.com/pool"] = "training"
			// The pods of this package's other tests select their own nodes.
			node.Spec.Taints = nil
		})
	}
	wantGang(e, "one-rack", "n2 n2 n3 n3")
}

func TestARestartLosesAndRepeatsNothing(t *testing.T) {
	s := suite.Serial(t)
	e := racks(s.Env, "r1/n1=2 r1/n2=1 r2/n3=2")
	e.Job("running", "main", harness.Pods(3), harness.Required(harness.Rack), func(job *batchv1.Job) { job.Spec.Completions = new(int32(9)) })
	want := map[string]string{"n1": "2", "n2": "1"}
	e.WantHosts("", "", want)
	e.Job("waiting", "main", gang(3), harness.Required(harness.Rack))
	e.WantWaiting("waiting", harness.Rack)
	e.Settle()
	before := len(e.Writes())

	s.Restart(suite.Operator)
	setReady(e, "n1", corev1.ConditionTrue)
	// Only a leader writes this.
	e.ClusterQueue("later")
	e.Eventually("the new operator to lead", func() error {
		return harness.Condition{Type: "Active"}.In(harness.Get(e, e.Kueue.ClusterQueues(), e.Name("later")).Status.Conditions)
	})
	e.Settle()
	for _, write := range e.Writes()[before:] {
		if write.Name != e.Name("later") {
			t.Errorf("after the restart: %v", write)
		}
	}

	// While nobody leads, a pod is replaced, and a node comes that a foreign pod has filled.
	s.Kill()
	ended := e.PodsOf("running")[0]
	e.Must(e.Cluster.EndPod(e.Ctx, ended.Namespace, ended.Name, 0))
	e.Node("racks", "r2/n4", "cpu=1")
	foreign := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}, Spec: harness.NewJob("", "").Spec.Template.Spec}
	foreign.Spec.NodeName = e.Name("n4")
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), foreign)
	s.Restart(suite.Operator)
	e.WantHosts(batchv1.JobNameLabel+"=running", "", want)
	e.Settle()
	e.WantWaiting("waiting", harness.Rack)
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, "foreign", 0))
	wantGang(e, "waiting", "n3 n3 n4")
}

func TestAStandbyGoesOnWithTheNodesThatItHasWatched(t *testing.T) {
	e := racks(suite.Serial(t).Env, "r1/n1=1 r1/n2=1")
	leader := e.Cluster.Operators()[0]
	standby, err := e.Cluster.StartOperator(e.Ctx, suite.Operator)
	e.Must(err)
	e.Eventually("the standby to have read the nodes", func() error {
		log, err := os.ReadFile(standby.LogPath())
		e.Must(err)
		return harness.Differ(strings.Contains(string(log), "Watching nodes and pods"), true)
	})
	e.Job("running", "main", gang(2), harness.Required(harness.Rack))
	wantGang(e, "running", "n1 n2")
	e.Job("waiting", "main", gang(2), harness.Required(harness.Rack))
	e.WantWaiting("waiting", harness.Rack)
	spare(e, "r1/n3")

	e.Must(leader.Stop())
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n2"))
	wantAssigned(e, "running", "n3")
	e.Node("racks", "r2/n4", "cpu=2")
	wantGang(e, "waiting", "n4 n4")
	e.Must(harness.Differ(evictions(e, "running"), ""))
}

package topology_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/integration/harness"
)

// group makes a pod group that requires a rack. Unlike a Job, it gets a pod again without a backoff.
// group creates the pod group "g".
func group(e *harness.Env, size int, edits ...func(*corev1.Pod)) {
	e.T.Helper()
	for index := range size {
		member(e, size, index, edits...)
	}
}

func member(e *harness.Env, size, index int, edits ...func(*corev1.Pod)) {
	e.T.Helper()
	pod := &corev1.Pod{Spec: harness.NewJob("", "").Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: "g-",
		Labels:       map[string]string{harness.QueueLabel: "main", prefix + "pod-group-name": "g", "index": fmt.Sprint(index)},
		Annotations: map[string]string{
			prefix + "pod-group-total-count": fmt.Sprint(size), prefix + "pod-group-pod-index-label": "index", prefix + "podset-required-topology": harness.Rack,
		},
	}}
	for _, edit := range edits {
		edit(pod)
	}
	e.AwaitPodWebhooks()
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), pod)
}

func wantGroup(e *harness.Env, hosts string) {
	e.T.Helper()
	e.WantHosts(prefix+"pod-group-name=g", "index", inOrder(hosts))
}

func podsOn(e *harness.Env, host string) (pods []corev1.Pod) {
	e.T.Helper()
	list, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{FieldSelector: "status.phase=Running,spec.nodeName=" + e.Name(host)})
	e.Must(err)
	return list.Items
}

func uidsOn(e *harness.Env, host string) (uids []types.UID) {
	e.T.Helper()
	for _, pod := range podsOn(e, host) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// failPods does what Kubernetes does some time after a node is lost.
func failPods(e *harness.Env, host string) {
	e.T.Helper()
	for _, pod := range podsOn(e, host) {
		e.Must(e.Cluster.EndPod(e.Ctx, pod.Namespace, pod.Name, 137))
	}
}

func wantAssigned(e *harness.Env, name, host string) {
	e.T.Helper()
	e.Eventually(name+" to be assigned "+host, func() error { return harness.Differ(assigned(e, name, host), true) })
}

func assigned(e *harness.Env, name, host string) bool {
	e.T.Helper()
	admission := e.WorkloadOf(name).Status.Admission
	return admission != nil && slices.ContainsFunc(workload.DecodeTopology(admission.PodSetAssignments[0].TopologyAssignment), func(d workload.Domain) bool {
		return d.Values[0] == e.Name(host)
	})
}

// spare adds a node of one CPU, and returns once admission could choose it.
func spare(e *harness.Env, path string) {
	e.T.Helper()
	e.Node("racks", path, "cpu=1")
	awaitNodes(e)
}

func cordon(e *harness.Env, host string) {
	e.T.Helper()
	harness.Update(e, e.Kube.CoreV1().Nodes(), e.Name(host), func(node *corev1.Node) { node.Spec.Unschedulable = true })
	awaitNodes(e)
}

func TestOnlyThePodsOfALostNodeMove(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=2 r1/n2=1 r2/n3=1")
	e.Job("job", "main", gang(3), harness.Required(harness.Rack))
	wantGang(e, "job", "n1 n1 n2")
	survivors := uidsOn(e, "n1")
	spare(e, "r1/n4")

	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n2"))
	failPods(e, "n2")
	wantGang(e, "job", "n1 n1 n4")
	e.Must(harness.Differ(uidsOn(e, "n1"), survivors))
	e.Must(harness.Differ(fmt.Sprint(evictions(e, "job"), e.WorkloadOf("job").Status.UnhealthyNodes), "[]"))
}

func TestAGangThatCannotBeMendedInItsRackIsEvicted(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=2 r1/n2=1 r2/n3=4")
	e.Job("job", "main", gang(3), harness.Required(harness.Rack))
	wantGang(e, "job", "n1 n1 n2")
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n2"))
	wantGang(e, "job", "n3 n3 n3")
	e.Must(harness.Differ(evictions(e, "job"), "NodeFailures=1"))
}

func TestANodeThatIsNotReadyFailsOnlyOnceItsPodsHaveEnded(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=2")
	group(e, 3)
	wantGroup(e, "n1 n2 n2")
	e.Node("racks", "r1/n3", "cpu=1")
	setReady(e, "n1", corev1.ConditionUnknown)
	awaitNodes(e)
	e.Settle()
	e.Must(harness.Differ(assigned(e, "g", "n1"), true))

	// The ranks shift, so the new pod goes where there is room.
	failPods(e, "n1")
	member(e, 3, 0)
	wantGroup(e, "n3 n2 n2")
	e.Must(harness.Differ(evictions(e, "g"), ""))
}

func TestAPodThatCannotBeBoundOnItsNodeIsFailed(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1")
	// Nobody binds this pod.
	group(e, 1, func(pod *corev1.Pod) { pod.Name, pod.Spec.SchedulerName = "stuck", "absent" })
	pods := e.Kube.CoreV1().Pods(e.Namespace)
	e.Eventually("the pod to have a node", func() error {
		return harness.Differ(harness.Get(e, pods, "stuck").Spec.NodeSelector[harness.Host], e.Name("n1"))
	})
	spare(e, "r1/n2")
	harness.Update(e, e.Kube.CoreV1().Nodes(), e.Name("n1"), func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/broken", Effect: corev1.TaintEffectNoSchedule})
	})
	e.WantEvent("stuck", "PodTerminatedByKueue", "cannot be scheduled")
	status := harness.Get(e, pods, "stuck").Status
	last := status.Conditions[len(status.Conditions)-1]
	e.Must(harness.Differ(fmt.Sprint(status.Phase, " ", last.Type, " ", last.Reason), "Failed TerminatedByKueue UnschedulableOnAssignedNode"))
	wantAssigned(e, "g", "n2")
}

func TestOfTwoGangsThatLoseANodeOneGetsTheSpare(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	e.Job("a", "main", gang(2), harness.Required(harness.Rack))
	wantGang(e, "a", "n1 n2")
	e.Job("b", "main", gang(2), harness.Required(harness.Rack))
	e.Node("racks", "r1/n3", "cpu=1")
	e.Node("racks", "r1/n4", "cpu=1")
	wantGang(e, "b", "n3 n4")
	survivors := map[string][]types.UID{"n1": uidsOn(e, "n1"), "n3": uidsOn(e, "n3")}
	spare(e, "r1/n5")

	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n2"))
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n4"))
	e.Eventually("one eviction", func() error { return harness.Differ(evictions(e, "a")+evictions(e, "b"), "NodeFailures=1") })
	winner, host, loser := "a", "n1", "b"
	if evictions(e, "a") != "" {
		winner, host, loser = "b", "n3", "a"
	}
	wantAssigned(e, winner, "n5")
	e.WantWaiting(loser, "")
	e.Must(harness.Differ(uidsOn(e, host), survivors[host]))
}

func TestTwoFailedNodesAtOnceEvict(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	e.Job("job", "main", gang(2), harness.Required(harness.Rack))
	wantGang(e, "job", "n1 n2")
	e.Node("racks", "r1/n3", "cpu=2")
	// The first node stays listed for as long as its replacement cannot be stored.
	lift := e.Refuse("workloads/status", "has(oldObject.status.unhealthyNodes) && !object.status.conditions.exists(c, c.type == 'Evicted')")
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n1"))
	e.Eventually("the node to be listed", func() error {
		return harness.Differ(fmt.Sprint(e.WorkloadOf("job").Status.UnhealthyNodes), "[{"+e.Name("n1")+"}]")
	})
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n2"))
	e.Eventually("an eviction", func() error { return harness.Differ(evictions(e, "job"), "NodeFailures=1") })
	lift()
	wantGang(e, "job", "n3 n3")
}

func TestAGangMayFinishOnCordonedNodes(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	e.Job("job", "main", gang(2))
	wantGang(e, "job", "n1 n2")
	cordon(e, "n1")
	cordon(e, "n2")
	wantFinish(e, "job")
}

func TestADrainedNodeIsReplaced(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=2")
	group(e, 3)
	wantGroup(e, "n1 n2 n2")
	spare(e, "r1/n3")
	cordon(e, "n1")
	failPods(e, "n1")
	member(e, 3, 0)
	wantGroup(e, "n3 n2 n2")
	e.Must(harness.Differ(evictions(e, "g"), ""))
}

// wantFinish lets the pods of a Job succeed, which must not cost it an eviction.
func wantFinish(e *harness.Env, job string) {
	e.T.Helper()
	for _, pod := range e.PodsOf(job) {
		if pod.Status.Phase == corev1.PodRunning {
			e.Must(e.Cluster.EndPod(e.Ctx, pod.Namespace, pod.Name, 0))
		}
	}
	e.WantCondition(job, harness.Condition{Type: "Finished", Status: metav1.ConditionTrue})
	e.Must(harness.Differ(evictions(e, job), ""))
}

func TestANodeWhosePodsAreDoneMayGo(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	e.Job("job", "main", gang(2))
	wantGang(e, "job", "n1 n2")
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, podsOn(e, "n1")[0].Name, 0))
	e.Eventually("the pod to be reclaimable", func() error { return harness.Differ(len(e.WorkloadOf("job").Status.ReclaimablePods), 1) })
	// A Workload that the operator admits shows that it has heard of this one's change too.
	awaitNodes(e)
	harness.Delete(e, e.Kube.CoreV1().Nodes(), e.Name("n1"))
	awaitNodes(e)
	wantFinish(e, "job")
}

func TestANodeThatEvictsItsPodsIsReplacedOnceTheyGo(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=2")
	group(e, 3)
	wantGroup(e, "n1 n2 n2")
	e.Node("racks", "r1/n3", "cpu=1")
	harness.Update(e, e.Kube.CoreV1().Nodes(), e.Name("n1"), func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/broken", Effect: corev1.TaintEffectNoExecute})
	})
	awaitNodes(e)
	e.Settle()
	e.Must(harness.Differ(fmt.Sprint(assigned(e, "g", "n1"), e.WorkloadOf("g").Status.UnhealthyNodes), "true []"))

	// Kubernetes deletes the pod for the taint. No other pod needs the node yet.
	harness.Delete(e, e.Kube.CoreV1().Pods(e.Namespace), podsOn(e, "n1")[0].Name)
	wantAssigned(e, "g", "n3")
	e.Must(harness.Differ(evictions(e, "g"), ""))
}

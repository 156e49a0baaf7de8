package install

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestCountingNodes(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	const gpu, room = "example.com/gpu", "cpu=8 example.com/gpu=8"
	e.TopologyFlavor("racked", harness.Rack, harness.Host)
	e.Node("racked", "r1/busy", room)
	e.Node("racked", "r1/cordoned", room, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	e.Node("racked", "r2/kept", room)
	e.TopologyQueue("main", "racked", "cpu=24 example.com/gpu=24")
	racked := harness.Get(e, e.Kueue.ResourceFlavors(), e.Name("racked"))
	harness.Create(e, e.Kueue.ResourceFlavors(), &kueue.ResourceFlavor{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("plain")}, Spec: kueue.ResourceFlavorSpec{NodeLabels: racked.Spec.NodeLabels, Tolerations: racked.Spec.Tolerations},
	})
	e.Objects("nodereservations.v1alpha1.sluice.dev").Cluster().Create(`{apiVersion: sluice.dev/v1alpha1, kind: NodeReservation, metadata: {name: ` + e.Name("repair") +
		`}, spec: {until: "` + time.Now().Add(time.Hour).UTC().Format(time.RFC3339) + `", nodeSelector: {matchLabels: {` + harness.Host + `: ` + e.Name("kept") + `}}}}`)
	three := harness.Resources(gpu + "=3")
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}, Spec: corev1.PodSpec{
		NodeName: e.Name("busy"), Tolerations: racked.Spec.Tolerations,
		Containers: []corev1.Container{{Name: "main", Image: "busybox", Resources: corev1.ResourceRequirements{Limits: three}}},
	}})
	nodes, plain := "nodes --flavor "+racked.Name, "nodes --flavor "+e.Name("plain")
	admin.await(nodes, "3 "+gpu+" 24 5 3 8 8")

	// A Workload without a job never gets pods, so its room is only booked.
	e.BareWorkload("idle", "main", 0, harness.Requests(gpu+"=1"), harness.Pods(2))
	admin.await(nodes, "24 3 5 8 8", "held without running pods", "workload/idle")
	user.await("submit runs --image busybox --gpus 1")
	e.WantRunning("runs")
	admin.await(nodes+" --by rack", "r1 2 "+gpu+" 16 2 6 0 8", "r2 1 "+gpu+" 8 0 0 8 0")
	admin.await(nodes+" --by node", "8 0 0 0 8 cordoned", "8 0 0 8 0 reserved")
	e.Eventually("a job that runs to hold no idle quota", func() error {
		return harness.Differ(strings.Contains(admin.want(0, "workload/idle", nodes), "job/runs"), false)
	})
	// Without a Topology the engine cannot keep jobs off some of a flavor's nodes, so none counts as reserved.
	admin.await(plain+" --by node", "8 0 0 0 8 flavor in no queue")
	e.ClusterQueue("plain", e.Quota("plain", "cpu=1"))
	admin.await(plain, "24 10 6 0 8")
	admin.await(nodes+" -o json", `"kind": "NodeList"`, `"reservation": "`+e.Name("repair"))
	admin.want(1, `did you mean "`+racked.Name, nodes+"x")

	other := namespaceWithQueue(e, "other", "main")
	other.BareWorkload("secret", "main", 0, harness.Requests(gpu+"=1"))
	admin.await(nodes, "24 1 7 8 8", "workload/secret")
	said := user.await("nodes", "24 1 7 8 8", "workload/idle") + user.await("nodes --by rack", "r1 2 "+gpu+" 16 1 7 0 8", "r2 1 "+gpu+" 8 0 0 8 0")
	wantNoneOf(e, said+user.await("nodes -o json", `"rack": "r1"`), "secret", other.Namespace, e.Name("busy"), e.Name("plain"))
	user.want(1, "takes the role sluice-batch-admin", "nodes --by node")
}

func TestWithoutATopologyAUserIsShownQuotaForNodes(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=3")
	e.Run("runs", "main")
	user.await("nodes", "cpu 3 2 1", "This is their quota")
	user.want(1, "no flavor of your queues has a Topology", "nodes --by rack")
}

func TestUsersWatchPodsButReadNoLogs(t *testing.T) {
	e := suite.Parallel(t)
	wantRights(e, account(e, "sluice-batch-user", false), e.Namespace, []string{"watch pods"}, []string{"get pods/log", "create pods/exec"})
}

// Package topology_test follows placed pods through kube-scheduler to their nodes.
package topology_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	prefix     = "kueue.x-k8s.io/"
	indexLabel = batchv1.JobCompletionIndexAnnotation
	inOneRack  = prefix + "podset-required-topology: " + harness.Rack
	oneCPU     = "containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]"
)

var suite = harness.Suite{Controllers: []cluster.Controller{cluster.JobSet, cluster.LeaderWorkerSet}, Operator: cluster.OperatorOptions{
	Amend: "integrations: {frameworks: [batch/job, pod, statefulset, jobset.x-k8s.io/jobset, kubeflow.org/mpijob, leaderworkerset.x-k8s.io/leaderworkerset]}",
}}

var admitted = harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue}

func TestMain(m *testing.M) { suite.Main(m) }

// racks gives a test the queue "main", with quota to spare, on nodes such as "r1/n1=4", which has 4 CPUs.
func racks(e *harness.Env, nodes string, opts ...harness.QueueOption) *harness.Env {
	e.T.Helper()
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	for _, node := range strings.Fields(nodes) {
		path, cpus, _ := strings.Cut(node, "=")
		e.Node("racks", path, "cpu="+cpus)
	}
	e.TopologyQueue("main", "racks", "cpu=100", opts...)
	awaitNodes(e)
	return e
}

// awaitNodes returns once the operator has heard of every change to nodes so far. It hears of them in order, so
// it is enough that it places a pod on a new one, which has room for nothing else.
func awaitNodes(e *harness.Env) {
	e.T.Helper()
	name := "probe-" + rand.String(5)
	e.Node("racks", name+"/"+name, "cpu=1m")
	e.BareWorkload(name, "main", 0, harness.Requests("cpu=1m"), func(job *batchv1.Job) {
		job.Spec.Template.Spec.NodeSelector = map[string]string{harness.Host: e.Name(name)}
	})
	e.WantCondition(name, admitted)
	harness.Delete(e, e.Workloads, name)
	harness.WantGone(e, e.Workloads, name)
}

// gang is a Job whose pods have indexes, and are made again when they fail.
func gang(pods int32) harness.JobOption {
	return func(job *batchv1.Job) {
		harness.Pods(pods)(job)
		job.Spec.CompletionMode, job.Spec.BackoffLimit = new(batchv1.IndexedCompletion), new(int32(100))
	}
}

// inOrder returns the hosts of pods whose indexes count up from 0.
func inOrder(hosts string) map[string]string {
	want := map[string]string{}
	for i, host := range strings.Fields(hosts) {
		want[strconv.Itoa(i)] = host
	}
	return want
}

func wantGang(e *harness.Env, job, hosts string) {
	e.T.Helper()
	e.WantHosts(batchv1.JobNameLabel+"="+job, indexLabel, inOrder(hosts))
}

func evictions(e *harness.Env, job string) (text string) {
	e.T.Helper()
	if stats := e.WorkloadOf(job).Status.SchedulingStats; stats != nil {
		for _, eviction := range stats.Evictions {
			text += fmt.Sprint(eviction.Reason, "=", eviction.Count)
		}
	}
	return text
}

func setReady(e *harness.Env, host string, status corev1.ConditionStatus) {
	e.T.Helper()
	patch := fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q, "lastHeartbeatTime": %q}]}}`, status, time.Now().Format(time.RFC3339))
	_, err := e.Kube.CoreV1().Nodes().PatchStatus(e.Ctx, e.Name(host), []byte(patch))
	e.Must(err)
}

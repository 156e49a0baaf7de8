package topology_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/internal/plugin/simulate"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestSimulatingWithTheLiveNodesAndPods(t *testing.T) {
	e := suite.Parallel(t)
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	e.Node("racks", "r1/n1", "cpu=2")
	e.TopologyQueue("main", "racks", "cpu=9")
	pod := &corev1.Pod{Spec: harness.NewJob("daemon", "").Spec.Template.Spec}
	pod.Name, pod.Spec.NodeName, pod.Spec.Tolerations = "daemon", e.Name("n1"), []corev1.Toleration{e.PoolToleration("racks")}
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), pod)

	job := harness.NewJob("gang", "main", harness.Requests("cpu=2"), harness.Required(harness.Rack))
	job.APIVersion, job.Kind = "batch/v1", "Job"
	text, err := json.Marshal(job)
	e.Must(err)
	server, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(e.Cluster.Config))
	e.Must(err)
	report, err := simulate.Run(e.Ctx, simulate.Options{
		Files: resource.FilenameOptions{Filenames: []string{"-"}}, Stdin: bytes.NewReader(text),
		Cluster: server, Namespace: e.Namespace, Now: time.Now(),
	})
	e.Must(err)
	if got := report.Jobs[0]; got.Outcome != "Unknown" || !strings.Contains(got.Cause, "0 of 1 pod fit. Of 1 node: 1 with too little cpu free") {
		t.Errorf("the job is %s: %s", got.Outcome, got.Cause)
	}
}

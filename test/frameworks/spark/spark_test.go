package spark

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/frameworks/conformance"
	"github.com/sluice/sluice/test/integration/harness"
)

// withoutWebhook is the label of a namespace in which the Spark operator's pod webhook is off.
const withoutWebhook = "example.com/without-spark-webhook"

var fleet = harness.Fleet{OneWorker: true, Controllers: []cluster.Controller{cluster.Project{
	Program: "spark-operator", Manifests: cluster.Kustomize("config/default"), Edit: watchEveryNamespace,
	Env: []string{"SPARK_HOME=/opt/spark"}, Programs: map[string]cluster.StandIn{"/opt/spark/bin/spark-submit": submit},
}}}

// watchEveryNamespace widens the webhooks, which the project's manifests limit to the namespace "default".
func watchEveryNamespace(object *unstructured.Unstructured) {
	webhooks, _ := object.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		webhook.(map[string]any)["namespaceSelector"] = map[string]any{"matchExpressions": []any{map[string]any{"key": withoutWebhook, "operator": "DoesNotExist"}}}
	}
}

func TestMain(m *testing.M) { fleet.Main(m) }

var application = conformance.Kind{
	Resource: "sparkapplications.v1beta2.sparkoperator.k8s.io", Pods: 3, End: func(e conformance.Env, code int32) { e.EndPods("driver", code) }, Job: `
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: job}
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  image: example.com/spark:1
  mainApplicationFile: local:///main.jar
  driver: {coreRequest: 500m, memory: 512m, tolerations: [{key: own, operator: Exists}]}
  executor: {instances: 2, cores: 2, memory: 5g}
`,
}

func TestSparkApplication(t *testing.T) { conformance.Run(t, &fleet, application) }

func TestPodsGetTheirFlavorWithoutThePodWebhook(t *testing.T) {
	e := conformance.Begin(t, &fleet, application.With("  driver:", "  nodeSelector: {disk: ssd}\n  driver:"))
	harness.Update(e.Env, e.Kube.CoreV1().Namespaces(), e.Namespace, func(n *corev1.Namespace) { n.Labels[withoutWebhook] = "true" })
	toleration := e.PoolToleration("spot")
	e.Flavor("spot", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{toleration.Key: toleration.Value}, Tolerations: []corev1.Toleration{toleration}})
	harness.Update(e.Env, e.Kube.CoreV1().Nodes(), e.Name("spot"), func(n *corev1.Node) {
		n.Labels["disk"], n.Spec.Taints = "ssd", []corev1.Taint{{Key: toleration.Key, Value: toleration.Value, Effect: toleration.Effect}}
	})
	e.TopologyQueue("main", "spot", conformance.Quota)
	e.Submit()
	for _, pod := range e.WantUp() {
		e.Must(harness.Differ(pod.Spec.NodeSelector, map[string]string{toleration.Key: toleration.Value, "disk": "ssd"}))
	}
}

func TestTheExecutorsOfDynamicAllocationAreChargedAsTheyCome(t *testing.T) {
	e := conformance.Begin(t, &fleet, application.Elastic().With("  driver:", "  dynamicAllocation: {enabled: true, minExecutors: 1, maxExecutors: 9}\n  driver:"))
	e.WatchPods()
	e.Queue("main", "cpu=9 memory=64Gi", conformance.Preempting())
	e.Submit()
	e.WantUp()
	first := e.WantJobSize(3, 0)
	e.Settle()
	allocate, _ := allocators.Load(e.Namespace)
	allocate.(func(int))(3)
	grown := e.WantJobSize(5, 1)
	e.WantSurvivors(first, grown)
	e.WantUsage("main", "default", "cpu=8500m")

	e.SmallRival(2)
	e.WantSurvivors(first, e.WantJobSize(4, 1))
	e.Finish("rival")
	e.WantJobSize(5, 0)
	// The driver lets an idle executor go.
	e.EndPods("exec-5", 0)
	e.WantUsage("main", "default", "cpu=6500m")
	e.WantEvictions()
}

func TestSamples(t *testing.T) {
	conformance.RunSamples(t, &fleet, conformance.Samples{
		Program: "spark-operator", Folder: "examples", Kinds: []string{"SparkApplication"},
		Elastic: "dynamicAllocation:map[enabled:true",
		Unfit:   map[string]string{"prometheus.yaml": "it has placeholders", "kube-scheduler": "its scheduler", "volcano": "its scheduler", "yunikorn": "its scheduler"},
	})
}

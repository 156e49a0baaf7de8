package ray

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/frameworks/conformance"
	"github.com/sluice/sluice/test/integration/harness"
)

var fleet = harness.Fleet{OneWorker: true, Controllers: []cluster.Controller{
	cluster.Project{
		Program: "kuberay", Manifests: cluster.Kustomize("config/default-with-webhooks"), HTTP: dashboard,
		// If a pod goes before KubeRay has checked that it came, KubeRay leaves its group alone for 30 s, and by default only looks again after 300 s.
		Env: []string{"RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV=15"},
	},
}}

func TestMain(m *testing.M) { fleet.Main(m) }

const clusterSpec = `{
  headGroupSpec: {rayStartParams: {}, template: {spec: {POD(head)}}},
  workerGroupSpecs: [{groupName: slices, replicas: 1, numOfHosts: 2, minReplicas: 0, maxReplicas: 5, rayStartParams: {}, template: {spec: {POD(worker)}}}]}`

var rayJob = conformance.Kind{Resource: "rayjobs.v1.ray.io", Pods: 4, End: endRayJob, Job: `
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: job}
spec: {entrypoint: python main.py, shutdownAfterJobFinishes: true, rayClusterSpec: ` + clusterSpec + `}
`}

func TestRayJob(t *testing.T) { conformance.Run(t, &fleet, rayJob) }

var rayCluster = conformance.Kind{Resource: "rayclusters.v1.ray.io", Pods: 3, Job: `
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: job}
spec: ` + clusterSpec}

func TestRayCluster(t *testing.T) { conformance.Run(t, &fleet, rayCluster) }

// KubeRay finds a service ready by its endpoints. Simulated pods have no address, so Kubernetes would list none.
var rayService = conformance.Kind{Resource: "rayservices.v1.ray.io", Pods: 3, Needs: `
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: job, labels: {kubernetes.io/service-name: job-serve-svc}}
addressType: FQDN
endpoints: [{addresses: [head.invalid], conditions: {ready: true}, targetRef: {uid: head}}]
`, Job: `
apiVersion: ray.io/v1
kind: RayService
metadata: {name: job}
spec: {serveConfigV2: "applications: [{name: app, import_path: app.main}]", rayClusterConfig: ` + clusterSpec + `}
`}

func TestRayService(t *testing.T) { conformance.Run(t, &fleet, rayService) }

// KubeRay lets the cluster go only once a Job of its own has cleaned Redis, and that Job starts after the service has been deleted.
func TestADeletedFaultTolerantServiceGetsToCleanRedis(t *testing.T) {
	e := conformance.Begin(t, &fleet, rayService.With("headGroupSpec:", "gcsFaultToleranceOptions: {redisAddress: redis.invalid}, headGroupSpec:"))
	e.Queue("main", conformance.Quota)
	e.Submit()
	e.WantUp()
	e.Stored.Delete("job")
	e.Eventually("the pod that cleans Redis to run, alone", func() error {
		if pods := e.Pods(); len(pods) != 1 || !strings.Contains(pods[0].Name, "redis-cleanup") || pods[0].Status.Phase != corev1.PodRunning {
			return fmt.Errorf("there are %d pods, and not just that one", len(pods))
		}
		return nil
	})
	e.EndPods("redis-cleanup", 0)
	e.Eventually("the cluster to go", func() error {
		clusters, err := e.Objects("rayclusters.v1.ray.io").Client.List(e.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return harness.Differ(len(clusters.Items), 0)
	})
	e.WantUsage("main", "default", "cpu=0")
}

func TestAnInteractiveJobThatWaitsForItsUserIsPreempted(t *testing.T) {
	kind := rayJob.With("entrypoint: python main.py", "submissionMode: InteractiveMode")
	kind.Pods = 3
	e := conformance.Begin(t, &fleet, kind)
	e.Queue("main", conformance.Quota, conformance.Preempting())
	e.Submit()
	e.WantUp()
	e.Stored.WantField("job", "Waiting", "status", "jobDeploymentStatus")

	e.Rival()
	e.Stored.WantField("job", "Suspended", "status", "jobDeploymentStatus")
	e.WantRunning("rival")
	e.WantNoPods()
	e.Finish("rival")
	e.WantUp()
}

func TestAJobThatKubeRayFindsInvalidHasFailed(t *testing.T) {
	e := conformance.Begin(t, &fleet, rayJob)
	e.Queue("main", conformance.Quota, conformance.Preempting())
	e.Submit()
	e.WantUp()
	e.Stored.Merge("job", `{"spec": {"ttlSecondsAfterFinished": -1}}`)
	e.WantWorkload(harness.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Failed", Text: "Delete it, and create it mended"})

	// KubeRay leaves the cluster running, and would replace each pod that is deleted.
	e.Rival()
	e.WantRunning("rival")
	e.Objects("rayclusters.v1.ray.io").WantField(e.Stored.Field("job", "status", "rayClusterName").(string), "suspended", "status", "state")
	e.WantNoPods()
}

func TestAClusterThatOutlivesItsJobIsPreempted(t *testing.T) {
	e := conformance.Begin(t, &fleet, rayJob.With("entrypoint:", "ttlSecondsAfterFinished: 3600, entrypoint:"))
	e.Queue("main", conformance.Quota, conformance.Preempting())
	e.Submit()
	e.WantUp()
	e.WantEnd(e, 0, "Succeeded")
	e.WantUsage("main", "default", "cpu=3 memory=3Gi")

	e.Rival()
	e.WantRunning("rival")
	e.Objects("rayclusters.v1.ray.io").WantField(e.Stored.Field("job", "status", "rayClusterName").(string), "suspended", "status", "state")
	e.WantNoPods()
}

func TestSamples(t *testing.T) {
	conformance.RunSamples(t, &fleet, conformance.Samples{
		Program: "kuberay", Folder: "config/samples", Kinds: []string{"RayCluster", "RayJob", "RayService"}, Later: []string{"submitter"},
		Added: []string{"wait-gcs-ready"}, Elastic: "enableInTreeAutoscaling:true",
		Edit: func(job *unstructured.Unstructured) {
			if spec := job.Object["spec"].(map[string]any); job.GetKind() == "RayJob" {
				spec["shutdownAfterJobFinishes"] = true
			}
		},
		Unfit: map[string]string{
			"use-existing-raycluster": "it needs no quota", "deletion-rules": "its rules exclude shutdownAfterJobFinishes",
			"vllm-tpu-v6e": "it has a shell variable", "network-policy": "a feature gate", "mtls": "a feature gate",
			"historyserver": "a feature gate", "embedded-gcs-ft": "a feature gate", "incremental-upgrade": "it needs the Gateway API",
		},
	})
}

package topology_test

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/test/integration/harness"
)

// wantWhy waits until the explanation of an object, of a resource such as "jobs.v1.batch", has all the texts.
func wantWhy(e *harness.Env, resource, name string, texts ...string) {
	e.T.Helper()
	answers, err := client.New(e.Cluster.Config)
	e.Must(err)
	served, _ := schema.ParseResourceArg(resource)
	objects := dynamic.NewForConfigOrDie(e.Cluster.Config).Resource(*served).Namespace(e.Namespace)
	e.Eventually("why "+name, func() error {
		job, err := objects.Get(e.Ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		why, err := answers.Why(e.Ctx, job)
		if err != nil {
			return err
		}
		got := fmt.Sprintf("%s is %s | %s | estimated: %t | %s | %s", why.Address(), why.State, why.Cause, why.EstimatedStart != nil, why.UnknownStart, why.NextStep)
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("want %q in: %s", text, got)
			}
		}
		e.T.Log(got)
		return nil
	})
}

func TestWhyExplainsAPlacementFailure(t *testing.T) {
	const jobs = "jobs.v1.batch"
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1 r1/n3=1 r2/n4=1")
	// With this job there, the gang waits whenever the operator hears of the foreign pod.
	e.Run("small", "main", harness.Label(prefix+"max-exec-time-seconds", "3600"), func(job *batchv1.Job) {
		job.Spec.Template.Spec.NodeSelector = map[string]string{harness.Host: e.Name("n1")}
	})
	pods, foreign := e.Kube.CoreV1().Pods(e.Namespace), harness.NewJob("foreign", "").Spec.Template.Spec
	foreign.NodeName, foreign.Tolerations = e.Name("n2"), []corev1.Toleration{e.PoolToleration("racks")}
	harness.Create(e, pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}, Spec: foreign})
	e.Job("gang", "main", gang(3), harness.Required(harness.Rack))
	e.Job("huge", "main", gang(4), harness.Required(harness.Rack))

	wantWhy(e, jobs, "huge", "is Never", "even if they were empty", "3 of 4 pods fit in the roomiest "+harness.Rack+" (r1)")
	wantWhy(e, jobs, "gang", "is Waiting", "no "+harness.Rack+" with room for 3 pods", "1 of 3 pods fit", "with too little cpu", "estimated: false | Pods that are not queued")
	harness.Delete(e, pods, "foreign")
	wantWhy(e, jobs, "gang", "is Waiting", "2 of 3 pods fit", "estimated: true")
}

func TestWhyTellsTheGroupsOfALeaderWorkerSetApart(t *testing.T) {
	const resource = "leaderworkersets.v1.leaderworkerset.x-k8s.io"
	e := racks(suite.Parallel(t), "r1/n1=2")
	sets := e.Objects(resource)
	create(e, sets, `
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: model, `+queued+`}
spec: {replicas: 1, leaderWorkerTemplate: {size: 2, workerTemplate: {metadata: {annotations: {`+inOneRack+`}}, spec: {`+oneCPU+`}}}}`)
	wantWhy(e, resource, "model", "leaderworkerset/model (group 0) is Running", "2 of 2 pods run")
	sets.Merge("model", `{"spec": {"replicas": 2}}`)
	wantWhy(e, resource, "model", "(group 1) is Waiting", "It starts after leaderworkerset/model (group 0)")
	wantWhy(e, "pods.v1.", "model-0-1", "(group 0) is Running")
	wantWhy(e, "pods.v1.", "model-1", "(group 1) is Waiting")
}

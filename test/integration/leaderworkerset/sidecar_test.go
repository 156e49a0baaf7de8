package leaderworkerset

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestAContainerThatAWebhookAddsIsPaidForBeforeAnyPodStarts(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=5")
	e.Impose(harness.Policy{
		Name: "mesh", Resources: []string{"pods"}, Operations: []registrationv1.OperationType{registrationv1.Create},
		Patch: `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "1"}}}}]`,
	})
	e.Eventually("the webhook to add its container", func() error {
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: harness.NewJob("", "").Spec.Template.Spec}
		pod, err := e.pods.Create(e.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		e.Must(err)
		return harness.Differ(len(pod.Spec.Containers), 2)
	})
	// The workers come only once the leader is ready, so their size must be foreseen.
	e.sets.Create(manifest(1, "", "startupPolicy: LeaderReady", "leaderTemplate: "+template("first", 2)))
	e.WantPods(2, 0)
	e.WantCharged(e.group(0).Name, "default", "cpu=5")
}

package leaderworkerset

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// addProxy has a webhook add a container of one CPU to the pods that have these labels.
func (e env) addProxy(labels map[string]string) {
	e.T.Helper()
	e.Impose(harness.Policy{
		Name: "mesh", Resources: []string{"pods"}, Operations: []registrationv1.OperationType{registrationv1.Create},
		Labels: labels,
		Patch:  `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "1"}}}}]`,
	})
	e.Eventually("the webhook to add its container", func() error {
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: labels}, Spec: harness.NewJob("", "").Spec.Template.Spec}
		pod, err := e.pods.Create(e.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		e.Must(err)
		return harness.Differ(len(pod.Spec.Containers), 2)
	})
}

func TestAContainerThatAWebhookAddsIsPaidForBeforeAnyPodStarts(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=5")
	e.addProxy(nil)
	// The workers come only once the leader is ready, so their size must be foreseen.
	e.sets.Create(manifest(1, "", "startupPolicy: LeaderReady", "leaderTemplate: "+template("first", 2)))
	e.WantPods(2, 0)
	e.WantCharged(e.group(0).Name, "default", "cpu=5")
}

func TestAContainerThatOnlyLateWorkersGetIsPaidForAfterOneRestart(t *testing.T) {
	for name, c := range map[string]struct{ group, charged string }{
		"two pod sets": {"leaderTemplate: " + template("first", 1), "cpu=3"},
		"one pod set":  {"", "cpu=4"},
	} {
		t.Run(name, func(t *testing.T) {
			e := prepare(suite.Parallel(t), "cpu=2")
			e.addProxy(map[string]string{"apps.kubernetes.io/pod-index": "1"})
			e.sets.Create(manifest(1, "", "startupPolicy: LeaderReady", c.group))
			e.WantEvent("model", "PodsExceedAdmission", "Pod model-0-1 requests more cpu")

			// The size is remembered after the worker has gone with its leader.
			harness.WantGone(e.Env, e.pods, "model-0-1")
			e.WantPods(0, 1)
			e.WantCondition(e.group(0).Name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "cpu"})
			e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
				spec.ResourceGroups = nil
				e.Quota("default", "cpu=4")(spec)
			})
			e.WantPods(2, 0)
			e.WantCharged(e.group(0).Name, "default", c.charged)
			e.Must(harness.Differ(e.group(0).Status.SchedulingStats.Evictions, []kueue.EvictionCount{{Reason: "PodsExceedAdmission", Count: 1}}))
		})
	}
}

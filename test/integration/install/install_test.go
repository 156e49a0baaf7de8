// Package install tests the manifests as an administrator meets them.
package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func TestSecondApplyChangesNothing(t *testing.T) {
	e := suite.Serial(t)
	admission := e.Kube.AdmissionregistrationV1()
	// A default queue makes the operator add webhooks of its own beside the shipped ones.
	e.Queue("default", "cpu=1")
	e.Eventually("an added webhook and the Deployment's pods", func() error {
		hooks := harness.Get(e.Env, admission.MutatingWebhookConfigurations(), "zz-sluice").Webhooks
		ready := harness.Get(e.Env, e.Kube.AppsV1().Deployments(cluster.Namespace), "sluice").Status.AvailableReplicas
		if !strings.Contains(fmt.Sprint(hooks), e.Namespace) || ready != 2 {
			return fmt.Errorf("there are %d webhooks and %d pods", len(hooks), ready)
		}
		return nil
	})
	e.Settle()
	e.Kill() // It would repair what the apply broke.

	installed := func() string {
		out, err := e.Cluster.Kubectl(e.Ctx, "get", "-k", "manifests", "-o", "yaml")
		e.Must(err)
		return out
	}
	before := installed()
	_, err := e.Cluster.Kubectl(e.Ctx, "apply", "-k", "manifests")
	e.Must(err)
	if diff := cmp.Diff(before, installed()); diff != "" {
		t.Errorf("the second apply changed (-before +after):\n%s", diff)
	}
	for _, hook := range harness.Get(e.Env, admission.MutatingWebhookConfigurations(), "zz-sluice").Webhooks {
		if len(hook.ClientConfig.CABundle) == 0 {
			t.Errorf("mutating webhook %s has no CA", hook.Name)
		}
	}
	for _, hook := range harness.Get(e.Env, admission.ValidatingWebhookConfigurations(), "sluice").Webhooks {
		if len(hook.ClientConfig.CABundle) == 0 {
			t.Errorf("validating webhook %s has no CA", hook.Name)
		}
	}
}

func TestSecondReplicaTakesOver(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=1")
	first := e.Cluster.Operators()[0]
	_, err := e.Cluster.StartOperator(e.Ctx, cluster.OperatorOptions{})
	e.Must(err)
	e.Must(first.Stop())
	e.Job("job", "main")
	e.WantRunning("job")
}

func TestPodsMeetTheRestrictedSecurityLevel(t *testing.T) {
	e := suite.Parallel(t)
	restricted := harness.Create(e, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   e.Name("restricted"),
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}})
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "sluice"},
		Spec:       harness.Get(e, e.Kube.AppsV1().Deployments(cluster.Namespace), "sluice").Spec.Template.Spec,
	}
	try := func() error {
		_, err := e.Kube.CoreV1().Pods(restricted.Name).Create(e.Ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	e.Must(try())
	pod.Spec.SecurityContext = nil
	if err := try(); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "PodSecurity") {
		t.Errorf("the level is not enforced: a pod with no security context got %v", err)
	}
}

func TestExamplesRun(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply("manifests/examples")
	for _, job := range []string{"train", "evaluate", "report"} {
		e.WantCondition(job, harness.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Succeeded"})
	}
}

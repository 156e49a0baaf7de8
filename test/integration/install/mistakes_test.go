package install

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestWhyListsTheKeysThatAFlavorIgnores(t *testing.T) {
	e := suite.Parallel(t)
	user, zone, role := newPerson(e, "sluice-batch-user", false), e.Name("zone"), e.Name("role")
	e.Flavor("zoned", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{zone: "a", role: ""}})
	e.Queue("main", "cpu=1", e.Quota("zoned", "cpu=0"))
	selecting := func(job *batchv1.Job) {
		job.Spec.Template.Spec.NodeSelector = map[string]string{role: ""}
		job.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: zone, Operator: corev1.NodeSelectorOpIn, Values: []string{"nowhere"}}},
			}}},
		}}
	}
	e.Job("admitted", "main", selecting)
	e.WantCondition("admitted", harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue})
	e.Job("waiting", "main", selecting)
	e.WantWaiting("waiting", "cpu")
	for _, job := range []string{"admitted", "waiting"} {
		e.Eventually("both keys", func() error {
			answer := user.want(0, "", "why -o json job/"+job)
			for key, field := range map[string]string{role: "nodeSelector", zone: "node affinity"} {
				if !strings.Contains(answer, fmt.Sprintf("has no nodeLabels entry for %s, so it can be chosen whatever the %s says", key, field)) {
					return fmt.Errorf("the answer is %s", answer)
				}
			}
			return nil
		})
	}
}

func TestAPodCannotBeMovedPastMaxWaiting(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "edit")
	u.AwaitPodWebhooks()
	u.Queue("main", "cpu=0")
	u.LocalQueue("other", "main")
	u.submit("first", "main")
	u.WantWaiting("first", "cpu")
	u.Must(u.tryPod("moved", "other"))
	harness.Create(u.Env, versioned.NewForConfigOrDie(u.Cluster.Config).SluiceV1alpha1().QueuePolicies(), &sluice.QueuePolicy{
		ObjectMeta: metav1.ObjectMeta{Name: u.Name("main")}, Spec: sluice.QueuePolicySpec{PerLocalQueue: &sluice.LocalQueueCaps{MaxWaiting: new(int32(1))}},
	})
	const full = `LocalQueue "main" already has 1 waiting jobs`
	u.Eventually("the queue to be full", func() error {
		_, err := u.jobs.Create(u.Ctx, harness.NewJob("second", "main"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return harness.Differ(strings.Contains(fmt.Sprint(err), full), true)
	})
	move := func() error {
		return harness.TryUpdate(u.Env, u.pods, "moved", func(pod *corev1.Pod) { pod.Labels[harness.QueueLabel] = "main" })
	}
	u.refused(move(), full)
	harness.Delete(u.Env, u.jobs, "first")
	u.Eventually("room in the queue", move)
}

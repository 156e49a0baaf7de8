package multicluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// step is one write of a dispatch. The job that has its name is stopped just before it.
type step struct {
	name     string
	onWorker bool
	// recall is true for the writes that take a running job off its worker.
	recall bool
	// request is the operation and the resource, and when is further CEL.
	request, when string
}

func hasCondition(version, conditionType string) string {
	return fmt.Sprintf("%s.status.conditions.exists(c, c.type == %q && c.status == 'True')", version, conditionType)
}

var steps = []step{
	{"nominate", false, false, "UPDATE workloads/status", "has(object.status.nominatedClusterNames)"},
	{"offer", true, false, "CREATE workloads/", "true"},
	{"choose", false, false, "UPDATE workloads/status", "has(object.status.clusterName)"},
	{"send", true, false, "CREATE jobs/", "true"},
	{"drop-loser", true, false, "DELETE workloads/", "true"},
	{"mark", false, false, "UPDATE jobs/status", "true"},
	{"ready", false, false, "UPDATE workloads/status", "object.status.admissionChecks.exists(c, c.state == 'Ready')"},
	{"admit", false, false, "UPDATE workloads/status", hasCondition("object", "Admitted")},
	{"start", false, false, "UPDATE jobs/", "true"},
	{"deactivate", true, true, "UPDATE workloads/status", "true"},
	{"delete-job", true, true, "DELETE jobs/", "true"},
	{"delete-copy", true, true, "DELETE workloads/", "true"},
	{"vacate", false, true, "UPDATE workloads/status", hasCondition("oldObject", dispatched) + " && !" + hasCondition("object", dispatched)},
	{"release", false, true, "UPDATE workloads/status", "has(oldObject.status.admission) && !has(object.status.admission)"},
}

func hookName(step string) string { return step + ".stopped.example.com" }

// stopBefore makes a cluster fail the manager's steps there with a server error, which the manager logs and tries
// again: each has a webhook whose Service does not exist. Nobody else may make those deletions either, or a garbage
// collector could be the first.
func stopBefore(e *harness.Env, account string, onWorker bool) (lift func()) {
	e.T.Helper()
	fail := func(name, when string) admissionv1.ValidatingWebhook {
		return admissionv1.ValidatingWebhook{
			Name: hookName(name), SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig:      admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: e.Namespace, Name: "missing"}},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
			MatchConditions:   []admissionv1.MatchCondition{{Name: "step", Expression: fmt.Sprintf(`request.?name.orValue("").matches("^(job-)?%s(-.{5})?$") && %s`, name, when)}},
			Rules: []admissionv1.RuleWithOperations{{Operations: []admissionv1.OperationType{admissionv1.OperationAll}, Rule: admissionv1.Rule{
				APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"configmaps", "jobs", "jobs/status", "workloads", "workloads/status"},
			}}},
		}
	}
	hooks := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: e.Name("steps")}, Webhooks: []admissionv1.ValidatingWebhook{fail("canary", "true")}}
	for _, s := range steps {
		if s.onWorker == onWorker {
			hooks.Webhooks = append(hooks.Webhooks, fail(s.name, fmt.Sprintf(`(request.operation == "DELETE" || request.userInfo.username == "system:serviceaccount:%s:%s") &&
				request.operation + " " + request.resource.resource + "/" + request.?subResource.orValue("") == %q && %s`, cluster.Namespace, account, s.request, s.when)))
		}
	}
	api := e.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	harness.Create(e, api, hooks)
	await := func(inForce bool) {
		e.Eventually("the webhooks to come or go", func() error {
			_, err := e.Kube.CoreV1().ConfigMaps(e.Namespace).Create(e.Ctx,
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "canary"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return harness.Differ(err != nil && strings.Contains(err.Error(), hookName("canary")), inForce)
		})
	}
	await(true)
	return func() {
		harness.Delete(e, api, hooks.Name)
		await(false)
	}
}

func TestAManagerIsKilledBeforeEachWriteOfADispatch(t *testing.T) {
	e, manager := fleet.Serial(t)
	p := connect(e, 100, 100).onOneWorker()
	first, second := p.Workers[0], p.Workers[1]
	jobs := []*lives{countLives(first.Env, first.Jobs.Watch), countLives(second.Env, second.Jobs.Watch)}
	p.LocalQueue("moving", "main")
	first.LocalQueue("moving", "main")
	for _, s := range steps {
		if s.recall {
			p.Job(s.name, "moving", slowToStop)
		}
	}
	for _, s := range steps {
		if s.recall {
			p.wantRunningOn(s.name, 0)
		}
	}
	// From here on, only the other worker admits them.
	harness.Update(first.Env, first.Kueue.LocalQueues(p.Namespace), "moving", func(queue *kueue.LocalQueue) { queue.Spec.StopPolicy = kueue.Hold })
	first.Eventually("the queue to stop", func() error {
		return harness.Condition{Type: "Active", Status: metav1.ConditionFalse}.In(harness.Get(first.Env, first.Kueue.LocalQueues(p.Namespace), "moving").Status.Conditions)
	})
	second.LocalQueue("moving", "main")
	// A winner that is slow to admit leaves the other worker time to get its copy.
	p.LocalQueue("slow", "main")
	p.Job("drop-loser", "slow")
	first.WorkloadOf(p.WorkloadOf("drop-loser").Name)

	lifts := []func(){stopBefore(p.Env, "sluice", false), stopBefore(first.Env, cluster.ManagerAccount, true), stopBefore(second.Env, cluster.ManagerAccount, true)}
	for _, s := range steps {
		switch {
		case s.recall:
			evict(p.Env, s.name)
		case s.name == "drop-loser":
			second.LocalQueue("slow", "main")
		default:
			p.Job(s.name, "main")
		}
	}
	p.Eventually("each job to reach its step", func() error {
		log, err := os.ReadFile(p.Cluster.Operators()[0].LogPath())
		for _, s := range steps {
			if !strings.Contains(string(log), hookName(s.name)) {
				err = errors.Join(err, errors.New(s.name+" has not"))
			}
		}
		return err
	})
	manager.Kill()
	for _, lift := range lifts {
		lift()
	}
	// The worker that has the recalled jobs is the last to be heard of.
	first.Link.Stall()
	manager.Restart(fleet.Manager)
	p.WantCluster(second.ClusterName, "Active", "")
	p.wantRunningOn("nominate", 1)
	first.Link.Restore()

	for _, s := range steps {
		on := 1
		if !s.recall {
			name := p.wantCheck(s.name, kueue.CheckReady, "").Status.ClusterName
			on = slices.IndexFunc(p.Workers, func(w *harness.Worker) bool { return w.ClusterName == name })
		}
		p.wantRunningOn(s.name, on)
	}
	p.Settle()
	for _, s := range steps {
		wl := p.WorkloadOf(s.name)
		for i, w := range p.Workers {
			switch {
			case w.ClusterName == wl.Status.ClusterName:
				jobs[i].want(w.Env, s.name, 1, 0)
			case s.recall:
				jobs[i].want(w.Env, s.name, 1, 1)
			default:
				jobs[i].want(w.Env, s.name, 0, 0)
			}
			if w.ClusterName != wl.Status.ClusterName {
				harness.WantGone(w.Env, w.Workloads, wl.Name)
			}
		}
	}
}

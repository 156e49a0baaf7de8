package install

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/integration/harness"
)

// await repeats a command until its output has all the texts, and returns its standard output. Runs of spaces count as one.
func (p person) await(command string, texts ...string) (stdout string) {
	p.T.Helper()
	args := slices.Insert(strings.Fields(command), 1, "--kubeconfig="+filepath.Join(p.folder, "kubeconfig"), "--cache-dir="+p.folder)
	p.Eventually(command, func() error {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		code := cli.Run(p.Ctx, args, streams)
		stdout = out.String()
		for _, text := range texts {
			if code != 0 || !strings.Contains(strings.Join(strings.Fields(stdout+errOut.String()), " "), text) {
				return fmt.Errorf("it exits with %d, want 0 and %q in:\n%s%s", code, text, out, errOut)
			}
		}
		p.T.Logf("%s\n%s%s", command, out, errOut)
		return nil
	})
	return stdout
}

func limit(seconds string) harness.JobOption {
	return harness.Label("kueue.x-k8s.io/max-exec-time-seconds", seconds)
}

// neighbour returns another namespace, whose queue "theirs" has one CPU in the cohort "all".
func neighbour(e *harness.Env) *harness.Env {
	e.ClusterQueue("theirs", e.Quota("default", "cpu=1"), e.InCohort("all"), harness.Preemption(kueue.PreemptNever, kueue.PreemptAny))
	return namespaceWithQueue(e, "other", "theirs")
}

func TestWhyNamesOtherNamespacesOnlyToThoseWhoMayReadThem(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=2", e.InCohort("all"))
	other := neighbour(e)
	other.Run("secret", "theirs", harness.Requests("cpu=2"), limit("3600"))
	e.Job("mine", "main", harness.Requests("cpu=2"))
	e.Job("large", "main", harness.Requests("cpu=4"))

	text := user.await("why job/mine", "job/mine is waiting", "too little cpu", "cpu 2 1 3", "(in another namespace)")
	encoded := user.await("why mine -o json", `"estimatedStart"`, `"kind": "Why"`)
	var why api.Why
	e.Must(json.Unmarshal([]byte(encoded), &why))
	admitted := meta.FindStatusCondition(other.WorkloadOf("secret").Status.Conditions, "Admitted").LastTransitionTime
	e.Must(harness.Differ(why.EstimatedStart.Sub(admitted.Time), time.Hour+30*time.Second))
	user.await("why job large", "can never start", "Start: never", "cpu 4 1 3")
	text += user.await("jobs -A -o wide", "job/mine", "job/large", "Only namespace "+e.Namespace)
	user.await("jobs -q main --limit 1", "JOB QUEUE REQUESTS STATE POSITION WAIT START", "1 more are not listed")
	text += user.await("queues -A", "cohort/"+e.Name("all")+" 1 2", "└─ clusterqueue/"+e.Name("main")+" 0 2 "+e.Name("default")+" cpu 2 0 0 1", "└─ localqueue/main in "+e.Namespace+" 0 2")
	text += encoded
	if strings.Contains(text, "secret") || strings.Contains(text, other.Namespace) {
		t.Errorf("the user is told of another namespace:\n%s", text)
	}
	user.want(1, "forbidden", "jobs -n "+other.Namespace)

	admin.await("why job/mine", "job/secret in namespace "+other.Namespace)
	admin.await("jobs -A -n kube-system -c "+e.Name("theirs"), other.Namespace+" job/secret theirs cpu=2 Running")
	admin.await("queues -A", "└─ clusterqueue/"+e.Name("theirs")+" 1 0 "+e.Name("default")+" cpu 1 2 1 1", "localqueue/theirs in "+other.Namespace)

	other.Finish("secret")
	user.await("why job/mine", "job/mine is running", "1 of 1 pods run")
	e.Job("next", "main", harness.Requests("cpu=2"))
	user.await("why job/next", "unknown. It starts after job/mine, which has no time limit")
	user.want(0, "held", "hold job/next")
	user.await("why job/next", "is held", "kubectl sluice release job/next")
}

func TestAPreemptorIsNamedToThoseWhoMayReadItEvenAfterItHasGone(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=0", e.InCohort("all"))
	other := neighbour(e)
	e.Run("victim", "main")
	other.Run("secret", "theirs")
	wantNamed := func(state string) {
		t.Helper()
		admin.await("why victim", state, "last preempted for job/secret in namespace "+other.Namespace)
		if said := user.await("why victim -o json", `"kind": "Why"`); strings.Contains(said, "secret") || strings.Contains(said, other.Namespace) {
			t.Errorf("the user is told of another namespace:\n%s", said)
		}
	}
	wantNamed("is waiting")
	other.Finish("secret")
	wantNamed("is running")
	harness.Delete(e, other.Jobs, "secret")
	other.WantWorkloads(0)
	wantNamed("is running")
}

func TestAQuestionIsNeverStored(t *testing.T) {
	e := suite.Parallel(t)
	reviews := e.Objects("queuereviews.v1alpha1.sluice.dev")
	_, err := reviews.TryCreate("{apiVersion: sluice.dev/v1alpha1, kind: QueueReview, metadata: {name: q}, spec: {question: Jobs}}")
	tenant{Env: e}.refused(err, "never stored")
}

func TestWhyWithoutAWorkload(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=1")
	e.Job("classless", "main", harness.Label(harness.PriorityLabel, "missing"))
	e.Job("annotated", "", harness.Annotation(harness.QueueLabel, "main"), func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	e.Job("misspelt", "mian")
	user.await("why job/classless", "is blocked", `"missing"`)
	user.await("why job/annotated", "is not queued", "is an annotation")
	e.Job("wrong-key", "", harness.Label("kueue.x-k8s.io/queue_name", "main"), func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	user.await("why job/wrong-key", "is not queued", "kueue.x-k8s.io/queue_name has no effect in metadata.labels: write kueue.x-k8s.io/queue-name")
	pod := podLike("wrong-key", "")
	pod.Labels = map[string]string{"kueue.k8s.io/queue-name": "main"}
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), pod)
	user.await("why pod/wrong-key", "is not queued", "kueue.k8s.io/queue-name has no effect")
	e.Job("wrong-class", "main", harness.Label("kueue.x-k8s.io/priorityClass", "urgent"))
	user.await("why job/wrong-class", "is running", "write kueue.x-k8s.io/priority-class")
	user.await("why job/misspelt", "can never start", `LocalQueue "mian" does not exist`, `"main"`)
	user.want(1, "not found\n", "why job/absent")
	user.want(1, "not found (did you mean job/misspelt?)", "why mispelt")
	user.want(1, "not found (did you mean job/misspelt?)", "why pod/misspelt")
	user.want(1, "is no job", "why localqueue/main")
	user.want(1, "name one job", "why job/a job/b")
}

func TestWhyGoesOnPastAdmission(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=2")
	e.Job("picky", "main", func(job *batchv1.Job) {
		job.Spec.Template.Spec.NodeSelector = map[string]string{"example.com/nowhere": "true"}
	})
	// Kubernetes refuses a pod whose priority is not that of its class.
	e.Job("refused", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.Priority = new(int32(7)) })
	user.await("why job/picky", "not all its pods run", "0 of 1 pods run", "Unschedulable", "nodes are available")
	user.await("why job/refused", "not all its pods run", "FailedCreate")
	user.await("why pod/"+e.PodsOf("picky")[0].Name, "job/picky is admitted")
	user.want(1, "a part of job/picky", "hold pod/"+e.PodsOf("picky")[0].Name)
}

func TestWhyOfADeployment(t *testing.T) {
	e := suite.Parallel(t)
	user, rights := newPerson(e, "sluice-batch-user", false), metav1.ObjectMeta{Name: "deployments"}
	harness.Create(e, e.Kube.RbacV1().Roles(e.Namespace), &rbacv1.Role{ObjectMeta: rights, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"get"}},
	}})
	harness.Create(e, e.Kube.RbacV1().RoleBindings(e.Namespace), &rbacv1.RoleBinding{
		ObjectMeta: rights, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: rights.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.Namespace, Name: e.Name("sluice-batch-user")}},
	})
	e.Queue("main", "cpu=2")
	e.WatchPods()
	deploy := func(name string, replicas int32, labels map[string]string) {
		job := harness.NewJob(name, "main")
		template := job.Spec.Template
		template.Labels, template.Spec.RestartPolicy = labels, corev1.RestartPolicyAlways
		harness.Create(e, e.Kube.AppsV1().Deployments(e.Namespace), &appsv1.Deployment{
			ObjectMeta: job.ObjectMeta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template},
		})
	}
	deploy("idle", 0, map[string]string{"app": "idle"})
	deploy("web", 1, map[string]string{"app": "web"})
	user.await("why deployment/idle", "is not queued", "It has no replicas")
	user.await("why deployment/web", "is running", "1 of 1 pods run")

	// The selector of web matches these pods too.
	deploy("web-canary", 2, map[string]string{"app": "web", "track": "canary"})
	user.await("why deployment/web-canary", "pod/web-canary-", "is waiting", "too little cpu", "queued as 2 Workloads, of which 1 are admitted")
	if text := user.await("why deployment/web", "is running"); strings.Contains(text, "canary") || strings.Contains(text, "Workloads") {
		t.Errorf("another Deployment's pods are counted:\n%s", text)
	}

	e.Queue("other", "cpu=1")
	job := harness.NewJob("db", "other")
	template := job.Spec.Template
	template.Labels, template.Spec.RestartPolicy = map[string]string{"app": "db"}, corev1.RestartPolicyAlways
	harness.Create(e, e.Kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{
		ObjectMeta: job.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	})
	user.await("why pod/db-0", "statefulset/db is running")
	_, err := e.Cluster.Kubectl(e.Ctx, "--namespace", e.Namespace, "scale", "statefulset/db", "--replicas=2")
	e.Must(err)
	user.await("why pod/db-1", "statefulset/db is running", "pod/db-1 itself is still gated")
}

// queueWithCheck makes the queue "main", whose admission check "budget" has no controller.
func queueWithCheck(e *harness.Env) {
	checks := e.Kueue.AdmissionChecks()
	harness.Create(e, checks, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: e.Name("budget")}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/budget"}})
	e.Eventually("the check to be made active", func() error {
		check := harness.Get(e, checks, e.Name("budget"))
		meta.SetStatusCondition(&check.Status.Conditions, metav1.Condition{Type: "Active", Status: metav1.ConditionTrue, Reason: "Running"})
		_, err := checks.UpdateStatus(e.Ctx, check, metav1.UpdateOptions{})
		return err
	})
	e.Queue("main", "cpu=1", func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: e.Name("budget")}}}
	})
}

func TestWhyNamesTheMissingFlavorOfGatedPods(t *testing.T) {
	e := suite.Parallel(t)
	user, flavors := newPerson(e, "sluice-batch-user", false), e.Kueue.ResourceFlavors()
	queueWithCheck(e)
	e.AwaitPodWebhooks()
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), podLike("gated", "main"))
	user.await("why pod/gated", "has quota, but is not admitted yet")
	e.Settle()
	harness.Delete(e, flavors, e.Name("default"))
	harness.Update(e, flavors, e.Name("default"), func(flavor *kueue.ResourceFlavor) { flavor.Finalizers = nil })
	e.Settle()
	e.Eventually("the check to pass", func() error {
		wl := e.AllWorkloads()[0].DeepCopy()
		wl.Status.AdmissionChecks[0].State = kueue.CheckReady
		_, err := e.Workloads.UpdateStatus(e.Ctx, wl, metav1.UpdateOptions{})
		return err
	})
	user.await("why pod/gated", "Next: Sluice cannot start it", fmt.Sprintf("ResourceFlavor %q, which does not exist", e.Name("default")))
}

func TestWhyNamesTheAdmissionCheck(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	queueWithCheck(e)
	e.Job("first", "main", limit("3600"))
	user.await("why job/first", "has quota, but is not admitted yet", e.Name("budget")+`" is Pending`, "Start: unknown. Only the controllers of its admission checks")
	e.Job("second", "main")
	user.await("why job/second", "is waiting", "job/first cpu=1 Starting")
	user.await("why job/second -o wide", "Admission checks pass at once")
}

func TestAJobWithAPrebuiltWorkloadIsExplainedAndHeld(t *testing.T) {
	e := suite.Parallel(t)
	admin := newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.BareWorkload("built", "main", 0)
	e.Run("job", "main", harness.Label("kueue.x-k8s.io/prebuilt-workload-name", "built"))
	admin.await("why job/job -o wide", "job/job is running", "workload/built")
	admin.want(0, "job/job held", "hold job/job")
	e.Must(harness.Differ(harness.Get(e, e.Workloads, "built").Spec.Active, new(false)))
}

func TestWithNoOperatorWhatIsStoredIsShown(t *testing.T) {
	e := suite.Serial(t)
	user, admin := newPerson(e.Env, "sluice-batch-user", false), newPerson(e.Env, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.Run("first", "main", limit("3600"))
	e.Job("second", "main")
	e.WantWaiting("second", "cpu")
	e.Settle()
	e.Kill()
	const warning = "only what is stored"
	user.await("why job/second", "is waiting", "too little cpu", "Start: unknown", warning)
	user.await("jobs", "job/first main cpu=1 Running", "job/second main cpu=1 Waiting", warning)
	user.await("queues", "localqueue/main", warning)
	admin.await("queues", "clusterqueue/"+e.Name("main"), "└─ localqueue/main", warning)
}

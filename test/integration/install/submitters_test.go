package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	userKey       = "sluice.dev/user"
	priorityByKey = "sluice.dev/priority-by"
)

// member returns somebody with that name and those groups, who has the roles in the test's namespace.
func member(e *harness.Env, name string, groups []string, roles ...string) tenant {
	e.T.Helper()
	for _, role := range append(roles, "edit") {
		harness.Create(e, e.Kube.RbacV1().RoleBindings(e.Namespace), &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name + "-" + role}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		})
	}
	config := rest.CopyConfig(e.Cluster.Config)
	config.Impersonate, config.WarningHandler = rest.ImpersonationConfig{UserName: name, Groups: groups}, rest.NoWarnings{}
	wantRights(e, config, e.Namespace, []string{"create jobs.batch"}, nil)
	kube := kubernetes.NewForConfigOrDie(config)
	return tenant{e, config, kube, kube.BatchV1().Jobs(e.Namespace), kube.CoreV1().Pods(e.Namespace)}
}

func wantUser(e *harness.Env, obj metav1.Object, user string) {
	e.T.Helper()
	if got := obj.GetAnnotations()[userKey]; got != user {
		e.T.Errorf("%s belongs to %q, want %q", obj.GetName(), got, user)
	}
}

// wantUsers waits until the namespace has Workloads of these users, which are sorted, and of no others.
func wantUsers(e *harness.Env, users ...string) {
	e.T.Helper()
	e.Eventually("a Workload for each user", func() error {
		list, err := e.Workloads.List(e.Ctx, metav1.ListOptions{})
		e.Must(err)
		var got []string
		for _, wl := range list.Items {
			got = append(got, wl.Annotations[userKey])
		}
		slices.Sort(got)
		return harness.Differ(strings.Join(slices.Compact(got), " "), strings.Join(users, " "))
	})
}

func applyPolicy(e *harness.Env, spec sluice.QueuePolicySpec) {
	e.T.Helper()
	policies := versioned.NewForConfigOrDie(e.Cluster.Config).SluiceV1alpha1().QueuePolicies()
	harness.Create(e, policies, &sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: e.Name("main")}, Spec: spec})
	e.Eventually("the policy to be in force", func() error {
		return harness.Differ(meta.IsStatusConditionTrue(harness.Get(e, policies, e.Name("main")).Status.Conditions, "Active"), true)
	})
}

func TestAUserCannotBeForgedOrChanged(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitPodWebhooks()
	alice, bob := member(e, "alice", nil), member(e, "bob", nil)
	e.Queue("main", "cpu=1")
	wantUser(e, alice.submit("plain", "main"), "alice")
	e.WantRunning("plain")
	wantUser(e, bob.submit("forged", "main", harness.Annotation(userKey, "alice")), "bob")
	wantUser(e, harness.Create(e, bob.pods, podLike("pod", "main", harness.Annotation(userKey, "alice"))), "bob")

	for _, edit := range []harness.JobOption{harness.Annotation(userKey, "carol"), func(job *batchv1.Job) { delete(job.Annotations, userKey) }} {
		e.Must(bob.tryEdit("plain", edit))
		wantUser(e, harness.Get(e, e.Jobs, "plain"), "alice")
	}
	harness.Update(e, alice.pods, "pod", func(pod *corev1.Pod) { pod.Annotations[userKey] = "alice" })
	wantUser(e, harness.Get(e, bob.pods, "pod"), "bob")

	// The webhook does not see a job without a queue, so what that says must not count once it gets one.
	bob.submit("later", "", harness.Annotation(userKey, "alice"), func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	e.Must(bob.tryEdit("later", harness.Label(harness.QueueLabel, "main")))
	for job, user := range map[string]string{"plain": "alice", "forged": "bob", "later": "bob"} {
		wantUser(e, e.WorkloadOf(job), user)
	}

	viewer := newPerson(e, "sluice-batch-user", false)
	viewer.want(0, "User:    alice", "why job/plain -o wide")
	viewer.want(0, `"user": "alice"`, "jobs -o json")
}

func TestAGatewaySubmitsForOthers(t *testing.T) {
	e := suite.Parallel(t)
	portal := member(e, "portal", nil, "sluice-gateway")
	e.Queue("main", "cpu=1")
	portal.submit("theirs", "main", harness.Annotation(userKey, "alice"))
	portal.submit("own", "main")
	wantUsers(e, "alice", "portal")
}

func TestWhatAControllerMakesBelongsToWhoeverSubmittedItsOwner(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitPodWebhooks()
	e.AwaitAddedWebhooks()
	alice, bob, carol, dave := member(e, "alice", nil), member(e, "bob", nil), member(e, "carol", nil), member(e, "dave", nil)
	e.Queue("main", "cpu=8")
	forged := metav1.ObjectMeta{Labels: map[string]string{harness.QueueLabel: "main"}, Annotations: map[string]string{userKey: "mallory"}}
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: forged.Labels, Annotations: forged.Annotations}
	}
	pods := func(app string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
		template := harness.NewJob(app, "").Spec.Template
		template.Spec.RestartPolicy, template.Labels, template.Annotations = corev1.RestartPolicyAlways, map[string]string{"app": app}, forged.Annotations
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, template
	}

	nightly := harness.Create(e, alice.kube.BatchV1().CronJobs(e.Namespace), &batchv1.CronJob{ObjectMeta: named("nightly"), Spec: batchv1.CronJobSpec{
		Schedule: "* * * * *", ConcurrencyPolicy: batchv1.ForbidConcurrent, JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: forged, Spec: harness.NewJob("", "").Spec},
	}})
	// A run that seems to have been missed starts at once.
	missed := fmt.Appendf(nil, `{"status": {"lastScheduleTime": %q}}`, time.Now().Add(-2*time.Minute).UTC().Format(time.RFC3339))
	_, err := e.Kube.BatchV1().CronJobs(e.Namespace).Patch(e.Ctx, "nightly", types.MergePatchType, missed, metav1.PatchOptions{}, "status")
	e.Must(err)
	harness.Update(e, bob.kube.BatchV1().CronJobs(e.Namespace), "nightly", func(cron *batchv1.CronJob) { cron.Annotations = nil })
	wantUser(e, harness.Get(e, e.Kube.BatchV1().CronJobs(e.Namespace), "nightly"), "alice")

	selector, template := pods("server")
	harness.Create(e, bob.kube.AppsV1().Deployments(e.Namespace), &appsv1.Deployment{ObjectMeta: named("server"), Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}})
	selector, template = pods("store")
	harness.Create(e, carol.kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{ObjectMeta: named("store"), Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}})
	selector, template = pods("bare")
	template.Labels[harness.QueueLabel] = "main"
	harness.Create(e, dave.kube.AppsV1().ReplicaSets(e.Namespace), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "bare", Annotations: forged.Annotations}, Spec: appsv1.ReplicaSetSpec{Selector: selector, Template: template},
	})
	selector, template = pods("unqueued")
	template.Labels[harness.QueueLabel] = "main"
	harness.Create(e, member(e, "erin", nil).kube.AppsV1().Deployments(e.Namespace), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "unqueued", Annotations: forged.Annotations}, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template},
	})
	wantUsers(e, "alice", "bob", "carol", "dave", "erin")

	// Naming an owner is not enough.
	wantUser(e, bob.submit("by-hand", "main", func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: nightly.Name, UID: nightly.UID, Controller: new(true)}}
	}), "bob")
}

func TestACronJobInADefaultQueueHasAUser(t *testing.T) {
	e := suite.Parallel(t)
	alice := member(e, "alice", nil)
	e.Queue("default", "cpu=1")
	e.Eventually("the webhook to see the namespace", func() error {
		stored, err := alice.kube.BatchV1().CronJobs(e.Namespace).Create(e.Ctx, &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}, Spec: batchv1.CronJobSpec{
			Schedule: "0 0 * * *", JobTemplate: batchv1.JobTemplateSpec{Spec: harness.NewJob("", "").Spec},
		}}, dryRun)
		e.Must(err)
		return harness.Differ(stored.Annotations[userKey], "alice")
	})
	wantUser(e, alice.submit("unlabelled", ""), "alice")
}

func TestAPodThatAPodMakesHasItsUser(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitPodWebhooks()
	e.AwaitAddedWebhooks()
	alice, bob, robot := member(e, "alice", nil), member(e, "bob", nil), tenantWith(e, "edit")
	e.Queue("main", "cpu=8")
	driver := harness.Create(e, alice.pods, podLike("driver", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.ServiceAccountName = e.Name("edit") }))
	token, err := e.Kube.CoreV1().ServiceAccounts(e.Namespace).CreateToken(e.Ctx, e.Name("edit"), &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: driver.Name, UID: driver.UID},
	}}, metav1.CreateOptions{})
	e.Must(err)
	config := rest.CopyConfig(robot.config)
	config.BearerToken = token.Status.Token
	ofDriver := func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: driver.Name, UID: driver.UID, Controller: new(true)}}
	}
	wantUser(e, harness.Create(e, kubernetes.NewForConfigOrDie(config).CoreV1().Pods(e.Namespace), podLike("executor", "main", ofDriver)), "alice")
	wantUser(e, harness.Create(e, bob.pods, podLike("pretender", "main", ofDriver)), "bob")
}

func TestAUsersCapsHoldOverAllLocalQueues(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitAddedWebhooks()
	alice, bob := member(e, "alice", nil), member(e, "bob", nil)
	e.Queue("main", "cpu=8")
	e.LocalQueue("other", "main")
	applyPolicy(e, sluice.QueuePolicySpec{PerUser: &sluice.UserCaps{MaxWaiting: new(int32(1)), MaxResources: harness.Resources("cpu=2")}})
	alice.submit("first", "main", harness.Requests("cpu=2"))
	e.WantRunning("first")
	alice.submit("second", "other")
	e.WantWaiting("second", `lets user "alice" use at most 2 cpu (1 needed)`)
	alice.refused(alice.trySubmit("third", "main"), `user "alice" already has 1 waiting jobs`)
	e.Must(alice.tryEdit("second", harness.Label(harness.QueueLabel, "main")))
	bob.submit("theirs", "main")
	e.WantRunning("theirs")
	newPerson(e, "sluice-batch-user", false).want(0, `"free": "0",
            "allowed": "2"`, "why job/second -o json")
	e.Finish("first")
	e.WantRunning("second")
}

func TestARestrictedPriorityIsOnlyForThoseEntitledToIt(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitPodWebhooks()
	e.AwaitAddedWebhooks()
	alice, bob, carol := member(e, "alice", nil), member(e, "bob", []string{"staff"}), member(e, "carol", []string{"on-call"})
	e.Queue("main", "cpu=8")
	e.PriorityClass("urgent", 100)
	e.PriorityClass("low", 1)
	harness.Create(e, e.Kube.SchedulingV1().PriorityClasses(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.Name("critical")}, Value: 1000})
	critical := func(job *batchv1.Job) { job.Spec.Template.Spec.PriorityClassName = e.Name("critical") }
	applyPolicy(e, sluice.QueuePolicySpec{RestrictedPriorities: []sluice.RestrictedPriority{
		{PriorityClass: e.Name("urgent"), Users: []string{"alice"}, Groups: []string{"on-call"}}, {PriorityClass: e.Name("critical")},
	}})
	const refusal = `(restrictedPriorities), and "bob" is not among them`

	alice.submit("named", "main", e.Priority("urgent"))
	carol.submit("member", "main", e.Priority("urgent"))
	bob.submit("open", "main", e.Priority("low"))
	for _, job := range []string{"named", "member", "open"} {
		e.WantRunning(job)
	}
	forged := harness.Annotation(priorityByKey, harness.Get(e, e.Jobs, "member").Annotations[priorityByKey])
	bob.refused(bob.trySubmit("refused", "main", e.Priority("urgent"), forged), refusal)
	bob.refused(bob.trySubmit("refused", "main", critical), refusal)
	bob.refused(bob.trySubmit("refused", "main", critical, e.Priority("low")), refusal)
	bob.refused(bob.tryPod("refused", "main", e.Priority("urgent")), refusal)
	bob.refused(bob.tryEdit("open", e.Priority("urgent")), refusal)
	urgent := harness.NewJob("", "main", e.Priority("urgent"))
	_, err := bob.kube.BatchV1().CronJobs(e.Namespace).Create(e.Ctx, &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}, Spec: batchv1.CronJobSpec{
		Schedule: "0 0 * * *", JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: urgent.ObjectMeta, Spec: urgent.Spec},
	}}, dryRun)
	bob.refused(err, refusal)
	store, sets := harness.NewJob("store", "main", e.Priority("low")), bob.kube.AppsV1().StatefulSets(e.Namespace)
	store.Spec.Template.Labels, store.Spec.Template.Spec.RestartPolicy = map[string]string{"app": "store"}, corev1.RestartPolicyAlways
	harness.Create(e, sets, &appsv1.StatefulSet{ObjectMeta: store.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(0)), Selector: metav1.SetAsLabelSelector(store.Spec.Template.Labels), Template: store.Spec.Template,
	}})
	bob.refused(harness.TryUpdate(e, sets, "store", func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.PriorityClassName = e.Name("critical") }), refusal)

	// The webhook cannot judge a job whose queue does not exist yet.
	bob.submit("early", "later", e.Priority("urgent"), forged)
	e.LocalQueue("later", "main")
	e.WantWaiting("early", `and "bob" is not among them`)
	e.Must(carol.tryEdit("early", e.Priority("low")))
	e.WantRunning("early")

	// Somebody who is entitled may raise another's job.
	bob.submit("raised", "paused", e.Priority("low"))
	e.Must(carol.tryEdit("raised", e.Priority("urgent")))
	e.Eventually("the new class", func() error { return harness.Differ(*e.WorkloadOf("raised").Spec.Priority, int32(100)) })
	e.LocalQueue("paused", "main")
	e.WantRunning("raised")
	wantUser(e, e.WorkloadOf("raised"), "bob")
}

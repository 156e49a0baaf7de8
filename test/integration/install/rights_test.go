package install

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/integration/harness"
)

const keyPrefix = "kueue.x-k8s.io/"

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// tenant has one role in the test's namespace. The Env's own clients stay the administrator's.
type tenant struct {
	*harness.Env
	config *rest.Config
	kube   kubernetes.Interface
	jobs   batchclient.JobInterface
	pods   coreclient.PodInterface
}

func tenantWith(e *harness.Env, role string) tenant {
	e.T.Helper()
	config := account(e, role, false)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	wantRights(e, config, e.Namespace, []string{"create jobs.batch"}, nil)
	kube := kubernetes.NewForConfigOrDie(config)
	return tenant{e, config, kube, kube.BatchV1().Jobs(e.Namespace), kube.CoreV1().Pods(e.Namespace)}
}

func (u tenant) submit(name, queue string, opts ...harness.JobOption) *batchv1.Job {
	u.T.Helper()
	return harness.Create(u.Env, u.jobs, harness.NewJob(name, queue, opts...))
}

func (u tenant) trySubmit(name, queue string, opts ...harness.JobOption) error {
	_, err := u.jobs.Create(u.Ctx, harness.NewJob(name, queue, opts...), metav1.CreateOptions{})
	return err
}

func (u tenant) tryEdit(job string, edit harness.JobOption) error {
	return harness.TryUpdate(u.Env, u.jobs, job, edit)
}

// podLike returns a pod with the metadata and the template of harness.NewJob(name, queue, opts...).
func podLike(name, queue string, opts ...harness.JobOption) *corev1.Pod {
	job := harness.NewJob(name, queue, opts...)
	return &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec}
}

func (u tenant) tryPod(name, queue string, opts ...harness.JobOption) error {
	_, err := u.pods.Create(u.Ctx, podLike(name, queue, opts...), metav1.CreateOptions{})
	return err
}

// refused fails the test unless err has the text.
func (u tenant) refused(err error, text string) {
	u.T.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		u.T.Errorf("got %.500v, want a refusal that says %q", err, text)
	}
}

func controlledBy(owner *batchv1.Job) harness.JobOption {
	return func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
	}
}

func resumed(job *batchv1.Job) { job.Spec.Suspend = new(false) }

func TestNoUserRoleGainsQuotaThroughAJob(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"sluice-batch-user", "edit", "admin"} {
		t.Run(role, func(t *testing.T) {
			u := tenantWith(suite.Parallel(t), role)
			wantRights(u.Env, u.config, u.Namespace, nil, writesTo(
				"workloads"+group, "workloads"+group+"/status", "localqueues"+group, "workloadpriorityclasses"+group,
				"jobs.batch/status", "jobs.batch/finalizers", "pods/status", "statefulsets.apps/status", "limitranges", "namespaces"))
			u.Queue("default", "cpu=1")
			u.Eventually("the default queue to take Jobs", func() error {
				job, err := u.jobs.Create(u.Ctx, harness.NewJob("probe", ""), dryRun)
				u.Must(err)
				return harness.Differ(job.Labels[harness.QueueLabel], "default")
			})
			u.submit("paid", "")
			u.WantRunning("paid")
			paid := harness.Get(u.Env, u.jobs, "paid")

			u.submit("waiting", "")
			u.Must(u.tryEdit("waiting", resumed))
			u.refused(u.tryEdit("waiting", func(job *batchv1.Job) { job.Labels, job.Spec.Suspend = nil, new(false) }), "cannot be")
			u.refused(u.tryEdit("waiting", controlledBy(paid)), "only the controller of jobs.batch")
			u.refused(u.trySubmit("child", "default", controlledBy(paid)), "only the controller of jobs.batch")
			u.refused(u.trySubmit("unlabelled-child", "", controlledBy(paid)), "only the controller of jobs.batch")
			u.refused(u.tryEdit("paid", harness.Annotation("sluice.dev/injected", "{}")), "written only by Sluice")
			u.submit("understated", "", harness.Pods(5), harness.Annotation("sluice.dev/injected", `{"main": {"count": 1}}`))
			u.submit("borrower", "", harness.Label(keyPrefix+"prebuilt-workload-name", u.WorkloadOf("paid").Name))
			u.WantEvent("borrower", "WorkloadNameConflict", "Job paid")
			u.Must(harness.Differ(u.WantWaiting("understated", "cpu").Spec.PodSets[0].Count, 5))
			u.WantWaiting("waiting", "cpu")
			u.WantSuspended("borrower")

			u.Must(u.tryEdit("paid", func(job *batchv1.Job) { job.Labels[keyPrefix+"job-uid"] = "other" }))
			u.Must(harness.Differ(u.WantCondition("paid", harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue}).Labels[keyPrefix+"job-uid"], string(paid.UID)))
		})
	}
}

func TestAJobThatGrowsIsStopped(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "sluice-batch-user")
	u.Queue("main", "cpu=1")
	u.submit("job", "main", func(job *batchv1.Job) { job.Spec.Completions = nil })
	u.WantRunning("job")
	u.Must(u.tryEdit("job", func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(2)) }))
	u.WantWaiting("job", "never fit")
}

func TestAControllerWithTheUsualRightsMakesChildren(t *testing.T) {
	t.Parallel()
	for _, subresource := range []string{"status", "finalizers"} {
		t.Run(subresource, func(t *testing.T) {
			e := suite.Parallel(t)
			harness.Create(e, e.Kube.RbacV1().ClusterRoles(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.Name("controller")}, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{"batch"}, Resources: []string{"jobs", "jobs/" + subresource}, Verbs: []string{"create", "update"}},
			}})
			controller, user := tenantWith(e, e.Name("controller")), tenantWith(e, "sluice-batch-user")
			e.Queue("main", "cpu=1")
			e.Run("parent", "main")
			parent := harness.Get(e, e.Jobs, "parent")
			controller.submit("child", "main", controlledBy(parent))
			e.WantRunning("child")
			user.refused(user.trySubmit("other", "main", controlledBy(parent)), "only the controller")
			user.Must(user.tryEdit("child", func(job *batchv1.Job) { job.Spec.Suspend = new(true) }))
			e.WantWorkloads(1)
		})
	}
}

func statefulSetOfOne() *appsv1.StatefulSet {
	pod, labels := podLike("set", "main"), map[string]string{"app": "set"}
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return &appsv1.StatefulSet{ObjectMeta: pod.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec},
	}}
}

func TestAnEditorGainsNoQuotaThroughAQueuedPod(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "edit")
	u.Queue("main", "cpu=2")
	u.WatchPods()
	harness.Create(u.Env, u.kube.AppsV1().StatefulSets(u.Namespace), statefulSetOfOne())
	u.Must(u.tryPod("running", "main"))
	u.WantPods(2, 0)
	u.Must(u.tryPod("waiting", "main"))
	paid := u.Objects("pods.v1.").Workload("running")

	for text, edit := range map[string]func(*corev1.Pod){
		"scheduling gate":        func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil },
		"queue-name cannot be":   func(pod *corev1.Pod) { pod.Labels = nil },
		"managed cannot change":  func(pod *corev1.Pod) { pod.Labels[keyPrefix+"managed"] = "false" },
		"pod-group-name cannot":  func(pod *corev1.Pod) { pod.Labels[keyPrefix+"pod-group-name"] = paid },
		"workload cannot change": func(pod *corev1.Pod) { pod.Annotations = map[string]string{keyPrefix + "workload": paid} },
		"suspending-parent cannot c": func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{keyPrefix + "pod-suspending-parent": "statefulset"}
		},
	} {
		u.refused(harness.TryUpdate(u.Env, u.pods, "waiting", edit), text)
	}
	u.refused(harness.TryUpdate(u.Env, u.pods, "running", func(pod *corev1.Pod) { pod.Labels, pod.Annotations = nil, nil }), "managed cannot change")
	u.refused(u.tryPod("set-1", "", harness.Requests("cpu=9"), harness.Annotation(keyPrefix+"pod-suspending-parent", "statefulset")), "only the controller of statefulsets.apps")
	u.Must(u.tryPod("copy", "main", harness.Label(keyPrefix+"managed", "true"), harness.Annotation(keyPrefix+"workload", paid)))
	u.Must(u.tryPod("borrower", "main", harness.Label(keyPrefix+"prebuilt-workload-name", paid)))
	u.WantEvent("borrower", "WorkloadNameConflict", "another job")
	u.WantPods(2, 3)
}

// These Workloads have no controller, like a prebuilt one, and yet pay for pods that run.
func TestAWorkloadThatPaysForPodsIsNotAdopted(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "edit")
	u.Queue("main", "cpu=2")
	u.AwaitPodWebhooks()
	u.Must(u.tryPod("member", "main", harness.Label(keyPrefix+"pod-group-name", "group"), harness.Annotation(keyPrefix+"pod-group-total-count", "1")))
	u.submit("orphaning", "main")
	u.WantPods(2, 0)
	orphaned := u.WorkloadOf("orphaning").Name
	u.Must(u.jobs.Delete(u.Ctx, "orphaning", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	harness.WantGone(u.Env, u.jobs, "orphaning")

	for name, taken := range map[string]string{"after-group": "group", "after-orphan": orphaned} {
		prebuilt := harness.Label(keyPrefix+"prebuilt-workload-name", taken)
		u.submit(name, "main", prebuilt)
		u.Must(u.tryPod(name+"-pod", "main", prebuilt))
		u.WantEvent(name, "WorkloadNameConflict", "another job")
		u.WantEvent(name+"-pod", "WorkloadNameConflict", "another job")
	}
	u.WantPods(2, 2)
}

func TestAJobWhoseOwnersCannotBeFollowedIsStillEvicted(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "sluice-batch-user")
	u.Queue("main", "cpu=1")
	// No webhook sees a Job without a queue, so the cycle is closed there.
	outer := u.submit("outer", "", func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	u.submit("job", "main", controlledBy(outer))
	u.WantRunning("job")
	u.Must(u.tryEdit("outer", controlledBy(outer)))
	u.Eventually("the operator to see the cycle", func() error {
		_, err := u.jobs.Create(u.Ctx, harness.NewJob("second", "main", controlledBy(outer)), dryRun)
		return harness.Differ(strings.Contains(fmt.Sprint(err), "a cycle"), true)
	})
	u.EditQueue("main", func(spec *kueue.ClusterQueueSpec) { spec.StopPolicy = kueue.HoldAndDrain })
	u.WantWaiting("job", "")
}

func TestWhoeverWritesWorkloadsStartsNothingUnpaid(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "sluice-batch-admin")
	workloads := versioned.NewForConfigOrDie(u.config).KueueV1beta2().Workloads(u.Namespace)
	u.Queue("main", "cpu=4")
	large := u.submit("large", "main", harness.Pods(9))
	for _, name := range []string{"shrunk", "moved"} {
		u.submit(name, "main", harness.Pods(2))
		u.WantRunning(name)
	}
	edit := func(job string, edit func(*kueue.Workload)) error {
		return harness.TryUpdate(u.Env, workloads, u.WorkloadOf(job).Name, edit)
	}
	u.refused(edit("shrunk", func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count = 3 }), "while quota is reserved")
	u.Must(edit("shrunk", func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count = 1 }))
	u.WantEvent("shrunk", "Stopped", "no longer covers it")
	u.Must(edit("moved", func(wl *kueue.Workload) {
		wl.OwnerReferences[0].Name, wl.OwnerReferences[0].UID, wl.Labels[keyPrefix+"job-uid"] = large.Name, large.UID, string(large.UID)
	}))
	u.WantEvent("moved", "Stopped", "no admitted Workload")
	u.WantRunning("shrunk")
	u.WantRunning("moved")
	u.WantWaiting("large", "never fit")
	u.Must(edit("large", func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count = 0 }))
	u.Settle()
	u.Must(harness.Differ(u.WantWaiting("large", "never fit").Spec.PodSets[0].Count, 9))
	u.Must(harness.Differ(len(u.Events("large", "Started")), 0))
}

func TestWhoeverWritesWorkloadsFreesNoQuotaUnderRunningPods(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "sluice-batch-admin")
	workloads := versioned.NewForConfigOrDie(u.config).KueueV1beta2().Workloads(u.Namespace)
	pods := u.Kube.CoreV1().Pods(u.Namespace)
	u.Queue("main", "cpu=3")
	u.AwaitPodWebhooks()
	harness.Create(u.Env, pods, podLike("single", "main"))
	for _, name := range []string{"first", "second"} {
		harness.Create(u.Env, pods, podLike(name, "main", harness.Label(keyPrefix+"pod-group-name", "group"), harness.Annotation(keyPrefix+"pod-group-total-count", "2")))
	}
	u.WantPods(3, 0)
	single := u.Objects("pods.v1.").Workload("single")
	for _, name := range []string{single, "group"} {
		u.refused(harness.TryUpdate(u.Env, workloads, name, func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count-- }), "would run on")
	}
	harness.Update(u.Env, workloads, "group", func(wl *kueue.Workload) {
		wl.Annotations["sluice.dev/succeeded-pods"] = fmt.Sprintf(`{"a/a": %[1]q, "b/b": %[1]q}`, wl.Spec.PodSets[0].Name)
	})
	u.Settle()
	u.Must(harness.Differ(u.WorkloadOf("group").Status.ReclaimablePods, nil))

	harness.Update(u.Env, workloads, single, func(wl *kueue.Workload) { wl.OwnerReferences = nil })
	harness.Update(u.Env, workloads, "group", func(wl *kueue.Workload) { wl.Annotations = nil })
	u.WantPods(0, 0)
}

func TestNoNameReachesIntoAnotherNamespace(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "sluice-batch-admin")
	u.Queue("main", "cpu=2")
	other := *u.Env
	other.Namespace = u.Name("other")
	other.Jobs, other.Workloads = u.Kube.BatchV1().Jobs(other.Namespace), u.Kueue.Workloads(other.Namespace)
	harness.Create(u.Env, u.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.Namespace}})
	harness.Create(u.Env, u.Kueue.LocalQueues(other.Namespace), &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: u.Name("main")}})
	other.Run("job", "main")
	theirs, job := other.WorkloadOf("job"), harness.Get(u.Env, other.Jobs, "job")
	wantRights(u.Env, u.config, other.Namespace, nil, writesTo("jobs.batch", "workloads"+group, "localqueues"+group))

	u.submit("job", "main", harness.Label(keyPrefix+"prebuilt-workload-name", theirs.Name))
	u.WantEvent("job", "WorkloadNotFound", theirs.Name)
	// It has the name, the labels and the owner of theirs, and says to stop.
	twin := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: theirs.Name, Labels: theirs.Labels, OwnerReferences: theirs.OwnerReferences}, Spec: theirs.Spec}
	twin.Spec.Active = new(false)
	harness.Create(u.Env, versioned.NewForConfigOrDie(u.config).KueueV1beta2().Workloads(u.Namespace), twin)
	harness.WantGone(u.Env, u.Workloads, twin.Name)
	harness.Delete(u.Env, u.jobs, "job")

	u.Settle()
	other.WantRunning("job")
	u.Must(harness.Differ(harness.Get(u.Env, other.Jobs, "job").Generation, job.Generation))
	u.Must(harness.Differ(other.WantCondition("job", harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue}).UID, theirs.UID))
}

package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/integration/harness"
)

// wantWarning tries an object until it is accepted with a warning that has the text or, for "", with none.
func wantWarning(e *harness.Env, path string, object any, text string) {
	e.T.Helper()
	body, isText := object.(string)
	if !isText {
		encoded, err := yaml.Marshal(object)
		e.Must(err)
		body = string(encoded)
	}
	e.Eventually(fmt.Sprintf("the warning %q", text), func() error {
		result := e.Kube.Discovery().RESTClient().Post().AbsPath(path).Param("dryRun", metav1.DryRunAll).
			SetHeader("Content-Type", "application/yaml").Body([]byte(body)).Do(e.Ctx)
		var got string
		for _, warning := range result.Warnings() {
			got += warning.Text + "\n"
		}
		if !strings.Contains(got, text) || text == "" && got != "" {
			return errors.Join(result.Error(), fmt.Errorf("the warnings are %q", got))
		}
		return result.Error()
	})
}

func TestWarningsAboutJobs(t *testing.T) {
	e := suite.Parallel(t)
	e.Flavor("zoned", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{e.Name("zone"): "a"}})
	e.Queue("main", "cpu=4 memory=8Gi", e.Quota("zoned", "cpu=4 memory=8Gi"))
	e.PriorityClass("urgent", 1)
	jobs := "/apis/batch/v1/namespaces/" + e.Namespace + "/jobs"
	job := func(queue string, opts ...harness.JobOption) *batchv1.Job {
		return harness.NewJob("job", queue, opts...)
	}
	onTemplate := func(job *batchv1.Job) { job.Spec.Template.Labels = map[string]string{harness.QueueLabel: "main"} }
	selecting := func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = map[string]string{e.Name("zone"): "a"} }
	bare := func(job *batchv1.Job) { job.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{} }
	for _, c := range []struct {
		job  *batchv1.Job
		want string
	}{
		{job("", harness.Annotation(harness.QueueLabel, "main")), "move it to metadata.labels"},
		{job("main", harness.Annotation(keyPrefix+"priority-class", "urgent")), "priority-class is an annotation"},
		{job("", onTemplate, harness.Label("team", "a")), "they will not start together"},
		{job("mian"), `LocalQueue "mian" does not exist (did you mean "main"`},
		{job("main", e.Priority("urgnet")), `did you mean "` + e.Name("urgent")},
		{job("main", harness.Requests("cpu=1 memory=8G")), `requests 7.45Gi of memory, and flavor "` + e.Name("default") + `" has 8.00Gi`},
		{job("main", bare), "may land on any node"},
		{job("main", selecting), "whatever the nodeSelector says"},
		{job("main", e.Priority("urgent")), ""},
		{job(""), ""},
		{job("", onTemplate), ""}, // Kubernetes gives a Job with no labels those of its template.
	} {
		wantWarning(e, jobs, c.job, c.want)
	}
	wantWarning(e, "/api/v1/namespaces/"+e.Namespace+"/pods", podLike("pod", "mian"), `did you mean "main"`)
	set := statefulSetOfOne()
	set.Labels[harness.QueueLabel] = "mian"
	wantWarning(e, "/apis/apps/v1/namespaces/"+e.Namespace+"/statefulsets", set, `did you mean "main"`)
	wantWarning(e, "/apis/batch/v1/namespaces/"+e.Namespace+"/cronjobs", &batchv1.CronJob{
		ObjectMeta: job("main").ObjectMeta, Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: job("").Spec}},
	}, "move it to spec.jobTemplate.metadata.labels")

	harness.Create(e, e.Kube.CoreV1().LimitRanges(e.Namespace), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: harness.Resources("ephemeral-storage=1Gi")}}},
	})
	wantWarning(e, jobs, job("main", harness.Requests("example.com/gpu=1")),
		`ephemeral-storage (added by LimitRange "disk"), example.com/gpu (requested by the pods): add them to its coveredResources, or to`)
}

func TestWarningsAboutMisspeltKeys(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	path := func(api, resource string) string { return api + "/namespaces/" + e.Namespace + "/" + resource }
	jobs := path("/apis/batch/v1", "jobs")
	for _, key := range []string{keyPrefix + "queue_name", keyPrefix + "queuename", keyPrefix + "QueueName", keyPrefix + "queue", "kueue.k8s.io/queue-name"} {
		labels, want := map[string]string{key: "main"}, key+" has no effect in metadata.labels: write "+harness.QueueLabel
		job, pod, set := harness.NewJob("job", ""), podLike("pod", ""), statefulSetOfOne()
		job.Labels, pod.Labels, set.Labels = labels, labels, labels
		wantWarning(e, jobs, job, want)
		wantWarning(e, path("/api/v1", "pods"), pod, want)
		wantWarning(e, path("/apis/apps/v1", "statefulsets"), set, want)
		wantWarning(e, jobs, harness.NewJob("job", "", harness.Annotation(key, "main")), key+" has no effect in metadata.annotations")

		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Selector: set.Spec.Selector, Template: set.Spec.Template}}
		deployment.Spec.Template.Labels[key] = "main"
		wantWarning(e, path("/apis/apps/v1", "deployments"), deployment, key+" has no effect in spec.template.metadata.labels")
		wantWarning(e, path("/apis/batch/v1", "cronjobs"), &batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{Name: "daily"},
			Spec:       batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: job.Spec}},
		}, key+" has no effect in spec.jobTemplate.metadata.labels")
	}
	wantWarning(e, jobs, harness.NewJob("job", "main", harness.Label(keyPrefix+"priority_class", "urgent")), "write "+harness.PriorityLabel)
	wantWarning(e, jobs, harness.NewJob("job", "", harness.Label("scheduling.volcano.sh/queue-name", "main")), "")

	// A default queue takes the job, which was meant for another.
	e.LocalQueue("default", "main")
	wantWarning(e, jobs, harness.NewJob("job", "", harness.Label(keyPrefix+"queue_name", "main")), "write "+harness.QueueLabel)
}

func TestWarningsAboutQueues(t *testing.T) {
	e := suite.Parallel(t)
	pool := e.Name("pool")
	for name, value := range map[string]string{"small": "a", "large": "b"} {
		e.Flavor(name, kueue.ResourceFlavorSpec{NodeLabels: map[string]string{pool: value}})
	}
	e.Must(e.Cluster.AddNode(e.Ctx, e.Name("second"), map[string]string{pool: "a"}))
	const api, head = "/apis/kueue.x-k8s.io/v1beta2/", "apiVersion: kueue.x-k8s.io/v1beta2\n"
	group := func(flavor, resource, quota string) string {
		return fmt.Sprintf("{coveredResources: [%s], flavors: [{name: %s, resources: [{name: %[1]s, nominalQuota: %[3]s}]}]}", resource, e.Name(flavor), quota)
	}
	queue := func(spec string) string {
		return fmt.Sprintf("%skind: ClusterQueue\nmetadata: {name: %s}\nspec: {%s}\n", head, e.Name("main"), spec)
	}
	open := func(groups ...string) string {
		return queue("namespaceSelector: {}, resourceGroups: [" + strings.Join(groups, ", ") + "]")
	}
	for text, want := range map[string]string{
		queue(""):                           "write namespaceSelector: {} for all",
		open(group("smal", "cpu", "3")):     `did you mean "` + e.Name("small"),
		open(group("small", "cpu", "2")):    "is 2, and its 2 nodes have 200k",
		open(group("small", "memory", "8")): "write Mi or Gi",
		open(group("small", "cpu", "3"), group("large", "memory", "1Gi")): "no pod gets both",
	} {
		wantWarning(e, api+"clusterqueues", text, want)
	}
	local := head + "kind: LocalQueue\nmetadata: {name: %s}\nspec: {clusterQueue: " + e.Name("main") + "}\n"
	wantWarning(e, api+"namespaces/"+e.Namespace+"/localqueues", fmt.Sprintf(local, "main"), "does not exist")
	wantWarning(e, api+"namespaces/"+e.Namespace+"/localqueues", fmt.Sprintf(local, "default"), "takes every new job")

	// What comes earlier in a file is not missed, though no cache has it yet.
	job := harness.NewJob("job", "main")
	job.APIVersion, job.Kind = "batch/v1", "Job"
	jobText, err := yaml.Marshal(job)
	e.Must(err)
	file := filepath.Join(t.TempDir(), "all.yaml")
	e.Must(os.WriteFile(file, fmt.Appendf(nil, "%s---\n%s---\n%s", open(group("small", "cpu", "3")), fmt.Sprintf(local, "main"), jobText), 0o644))
	_, err = e.Cluster.Kubectl(e.Ctx, "apply", "--warnings-as-errors", "--namespace", e.Namespace, "--filename", file)
	e.Must(err)
	e.WantRunning("job")
}

func TestMistakesAreStoredWithoutTheOperator(t *testing.T) {
	e := suite.Serial(t)
	jobs, mistaken := "/apis/batch/v1/namespaces/"+e.Namespace+"/jobs", harness.NewJob("job", "", harness.Annotation(harness.QueueLabel, "main"))
	wantWarning(e.Env, jobs, mistaken, "move it to metadata.labels")
	e.Kill()
	harness.Create(e.Env, e.Jobs, mistaken)
	e.ClusterQueue("main", e.Quota("missing", "cpu=1"))
	e.LocalQueue("main", "main")
}

func TestJobsBeyondMaxWaitingAreRefused(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "edit")
	u.AwaitPodWebhooks()
	u.Queue("main", "cpu=1")
	u.LocalQueue("other", "main")
	u.Run("running", "main")
	u.submit("first", "main")
	u.WantWaiting("first", "cpu")
	policies := versioned.NewForConfigOrDie(u.Cluster.Config).SluiceV1alpha1().QueuePolicies()
	policy := &sluice.QueuePolicy{
		ObjectMeta: metav1.ObjectMeta{Name: u.Name("main")}, Spec: sluice.QueuePolicySpec{PerLocalQueue: &sluice.LocalQueueCaps{MaxWaiting: new(int32(3))}},
	}
	harness.Create(u.Env, policies, policy)
	u.Eventually("the policy to apply", func() error {
		return harness.Condition{Type: "Active", Status: metav1.ConditionTrue}.In(harness.Get(u.Env, policies, policy.Name).Status.Conditions)
	})

	// These count before they have Workloads, and a group counts once.
	member := []harness.JobOption{harness.Label(keyPrefix+"pod-group-name", "group"), harness.Annotation(keyPrefix+"pod-group-total-count", "2")}
	u.Must(u.tryPod("member-1", "main", member...))
	u.submit("third", "main")
	const full = `LocalQueue "main" already has 3 waiting jobs`
	u.refused(u.trySubmit("fourth", "main"), full)
	u.refused(u.tryPod("fourth", "main"), full)
	u.Must(u.tryPod("member-2", "main", member...))

	u.submit("moved", "other")
	u.refused(u.tryEdit("moved", harness.Label(harness.QueueLabel, "main")), full)
	u.WantWaiting("third", "cpu")
	u.Must(u.tryEdit("third", harness.Label(keyPrefix+"max-exec-time-seconds", "600")))
	harness.Delete(u.Env, u.jobs, "first")
	u.Eventually("room in the queue", func() error { return u.tryEdit("moved", harness.Label(harness.QueueLabel, "main")) })
}

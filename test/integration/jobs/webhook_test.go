package jobs

import (
	"fmt"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func jobFile(name, labels string, suspended bool) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s, labels: {%s}}
spec:
  suspend: %t
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
`, name, labels, suspended)
}

func TestApplyingAFileAgainNeitherStopsNorStartsAJob(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	running, waiting := jobFile("running", harness.QueueLabel+": main", true), jobFile("waiting", harness.QueueLabel+": main", false)
	kubectlApply(e, running)
	pod := runningPods(e, "running", 1)[0]
	kubectlApply(e, waiting)
	e.WantWaiting("waiting", "cpu")

	generations := func() []int64 {
		return []int64{harness.Get(e, e.Jobs, "running").Generation, harness.Get(e, e.Jobs, "waiting").Generation}
	}
	before := generations()
	kubectlApply(e, running+"---"+waiting)
	e.Settle()
	e.Must(harness.Differ(generations(), before))
	e.Must(harness.Differ(runningPods(e, "running", 1)[0].UID, pod.UID))
}

func TestAJobCannotBeEditedPastItsQueue(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("running", "main", harness.Label("team", "a"))
	e.WantRunning("running")
	e.Job("waiting", "main", harness.Label("team", "a"))
	e.Job("outside", "")
	wantRefusal(e, tryEdit(e, "running", unlabel), "cannot be removed")
	wantRefusal(e, tryEdit(e, "running", unlabel, suspend(true)), "cannot be removed")
	wantRefusal(e, tryEdit(e, "running", harness.Label(harness.QueueLabel, "other")), "can change only if")
	wantRefusal(e, tryEdit(e, "running", harness.Annotation("sluice.dev/injected", "{}")), "sluice.dev/injected")
	wantRefusal(e, tryEdit(e, "waiting", unlabel, suspend(false)), "spec.suspend")
	wantRefusal(e, tryEdit(e, "outside", harness.Label(harness.QueueLabel, "main")), "can change only if")

	edit(e, "outside", harness.Label(harness.QueueLabel, "main"), suspend(true))
	e.WantWaiting("outside", "cpu")

	left := e.Kube.BatchV1().RESTClient().Patch(types.MergePatchType).Namespace(e.Namespace).Resource("jobs").Name("waiting").
		Body([]byte(`{"metadata": {"labels": {"` + harness.QueueLabel + `": null}}}`)).Do(e.Ctx)
	e.Must(left.Error())
	e.Must(harness.Differ(strings.Contains(fmt.Sprint(left.Warnings()), "has left the queue main, and stays suspended"), true))
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	e := suite.Parallel(t)
	for text, opt := range map[string]harness.JobOption{
		"elastic-job":              harness.Annotation("sluice.dev/min-pods", "1"),
		"podset-required-topology": harness.PodAnnotation("kueue.x-k8s.io/podset-required-topology", "not a label"),
		"max-exec-time-seconds":    harness.Label("kueue.x-k8s.io/max-exec-time-seconds", "1d"),
		"admission-gated-by":       harness.Annotation(gates, "approver"),
		"job-min-parallelism":      harness.Annotation(minPods, "1"),
	} {
		wantRefusal(e, tryCreate(e, harness.NewJob("job", "main", opt)), text)
	}
}

func TestACopyOfAnEndedJobIsHeldToo(t *testing.T) {
	e := suite.Parallel(t)
	e.Job("copy", "nowhere", func(job *batchv1.Job) {
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	})
	e.WantWaiting("copy", "nowhere")
}

func TestWorkloadsAreValidated(t *testing.T) {
	e := suite.Parallel(t)
	for text, template := range map[string]string{
		"podSets[0].template: spec.containers[0].resources.requests[cpu]: -1 is negative": `{"spec": {"containers": [{"resources": {"requests": {"cpu": -1}}}]}}`,
		`limits[memory]: "lots" is not a quantity`:                                        `{"spec": {"containers": [{"resources": {"limits": {"memory": "lots"}}}]}}`,
		"spec.containers":          `{"spec": {"containers": "one"}}`,
		"template.metadata.labels": `{"metadata": {"labels": {"a b": "c"}}}`,
	} {
		_, err := e.Workloads.Create(e.Ctx, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "bad"}, Spec: kueue.WorkloadSpec{
			PodSets: []kueue.PodSet{{Count: 1, Template: runtime.RawExtension{Raw: []byte(template)}}},
		}}, metav1.CreateOptions{})
		wantRefusal(e, err, text)
	}

	e.Queue("main", "cpu=2")
	e.BareWorkload("bare", "main", 0, harness.Pods(2))
	e.WantCondition("bare", is("QuotaReserved", ""))
	try := func(edit func(*kueue.Workload)) error { return harness.TryUpdate(e, e.Workloads, "bare", edit) }
	respell := func(from, to string) func(*kueue.Workload) {
		return func(wl *kueue.Workload) {
			template := &wl.Spec.PodSets[0].Template
			e.Must(harness.Differ(strings.Contains(string(template.Raw), from), true))
			template.Raw = []byte(strings.Replace(string(template.Raw), from, to, 1))
		}
	}
	wantRefusal(e, try(func(wl *kueue.Workload) { wl.Annotations = map[string]string{gates: "example.com/late"} }), "cannot be added")
	wantRefusal(e, try(func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count = 3 }), "while quota is reserved")
	wantRefusal(e, try(respell(`"cpu":"1"`, `"cpu":"2"`)), "while quota is reserved")
	wantRefusal(e, try(respell("busybox", "other")), "while quota is reserved")
	e.Must(try(respell(`"cpu":"1"`, `"cpu":"1000m"`)))
	e.Must(try(respell(`"metadata":{},`, "")))
}

func TestADefaultQueueTakesAJobFromTheSameFile(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	kubectlApply(e, fmt.Sprintf(`
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: default}
spec: {clusterQueue: %s}
---`, e.Name("main"))+jobFile("first", "", false))
	e.Must(harness.Differ(harness.Get(e, e.Jobs, "first").Labels[harness.QueueLabel], "default"))
	e.WantRunning("first")
	e.Job("second", "", harness.Label("team", "a"))
	e.WantWaiting("second", "cpu")
	wantRefusal(e, tryEdit(e, "second", unlabel), "LocalQueue named default")

	harness.Delete(e, e.Kueue.LocalQueues(e.Namespace), "default")
	e.Eventually("the namespace to leave the webhooks", func() error {
		config := harness.Get(e, e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations(), "zz-sluice")
		return harness.Differ(strings.Contains(fmt.Sprint(config.Webhooks), e.Namespace), false)
	})
}

func deselect(e *harness.Env) {
	harness.Update(e, e.Kube.CoreV1().Namespaces(), e.Namespace, func(ns *corev1.Namespace) { metav1.SetMetaDataLabel(&ns.ObjectMeta, "queued", "no") })
	e.Settle()
}

func TestAnExcludedNamespaceIsLeftAlone(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("default", "cpu=1")
	e.Job("earlier", "default")
	e.WantRunning("earlier")
	deselect(e)
	e.Must(harness.Differ(e.Job("plain", "").Labels[harness.QueueLabel], ""))
	e.Must(harness.Differ(*e.Job("labelled", "default").Spec.Suspend, false))
	e.Finish("earlier")
	e.WantCondition("earlier", is("Finished", "Succeeded"))
	e.Settle()
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Verb: "create", Resource: "workloads"})), 1))
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "jobs", Name: "labelled"})), 0))
}

func TestManageJobsWithoutQueueName(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=1")
	e.Restart(cluster.OperatorOptions{Config: strings.Replace(config, `{key: queued, operator: NotIn, values: ["no"]}`,
		"{key: kubernetes.io/metadata.name, operator: In, values: ["+e.Namespace+"]}", 1) + "manageJobsWithoutQueueName: true\n"})
	e.Eventually("unlabelled Jobs to be held", func() error {
		job, err := e.Jobs.Create(e.Ctx, harness.NewJob("probe", ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err // The API server may learn of the entry that refuses before the one that suspends.
		}
		return harness.Differ(*job.Spec.Suspend, true)
	})
	e.Job("job", "")
	e.Must(harness.Differ(e.WantWaiting("job", "").Spec.QueueName, ""))
	edit(e.Env, "job", suspend(false))
	e.Must(harness.Differ(*harness.Get(e.Env, e.Jobs, "job").Spec.Suspend, true))
	edit(e.Env, "job", harness.Label(harness.QueueLabel, "main"))
	e.WantRunning("job")
}

func TestAnOutageHarmsOnlyWhatIsQueued(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=1")
	e.Job("queued", "main")
	e.WantRunning("queued")
	e.Kill()

	e.Job("plain", "")
	e.Finish("plain")
	wantRefusal(e.Env, tryCreate(e.Env, harness.NewJob("late", "main")), "failed calling webhook")
	wantRefusal(e.Env, tryEdit(e.Env, "queued", unlabel), "failed calling webhook")
	edit(e.Env, "queued", harness.Label("team", "a"), harness.Annotation("note", "b"))
	setActive(e.Env, "queued", true)
	e.Finish("queued")
	e.Must(e.Jobs.Delete(e.Ctx, "queued", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	harness.WantGone(e.Env, e.Jobs, "queued")
}

func TestASecondApplyKeepsTheAddedEntries(t *testing.T) {
	e := suite.Serial(t)
	e.LocalQueue("default", "nowhere")
	configs := e.Kube.AdmissionregistrationV1()
	state := func() (string, []registrationv1.MutatingWebhook) {
		mutating := harness.Get(e.Env, configs.MutatingWebhookConfigurations(), "zz-sluice")
		return mutating.ResourceVersion + " " + harness.Get(e.Env, configs.ValidatingWebhookConfigurations(), "sluice").ResourceVersion, mutating.Webhooks
	}
	e.Settle()
	before, hooks := state()
	e.Must(harness.Differ(len(hooks), 10))
	e.Must(harness.Differ(hooks[2].ClientConfig, hooks[0].ClientConfig))
	_, err := e.Cluster.Kubectl(e.Ctx, "apply", "-k", "manifests")
	e.Must(err)
	after, _ := state()
	e.Must(harness.Differ(after, before))
	harness.Delete(e.Env, e.Kueue.LocalQueues(e.Namespace), "default")
}

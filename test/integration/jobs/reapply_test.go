package jobs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// pickyJob has a node selector and a toleration of its own, and more pods than its queue has quota for. It has its own
// selector too, without which Kubernetes lets no Job be replaced by its file.
const pickyJob = `
apiVersion: batch/v1
kind: Job
metadata:
  name: job
  labels: {kueue.x-k8s.io/queue-name: main}
  annotations: {kueue.x-k8s.io/job-min-parallelism: "1"}
spec:
  suspend: true
  parallelism: 3
  manualSelector: true
  selector: {matchLabels: {app: picky}}
  template:
    metadata: {labels: {app: picky}}
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: own, operator: Exists}]
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
`

func kubectlWith(e *harness.Env, manifest string, args ...string) error {
	e.T.Helper()
	path := filepath.Join(e.T.TempDir(), "manifest.yaml")
	e.Must(os.WriteFile(path, []byte(manifest), 0o600))
	_, err := e.Cluster.Kubectl(e.Ctx, append(args, "-n", e.Namespace, "-f", path)...)
	return err
}

func TestAStartedJobsFileIsAcceptedAgainAndChangesNothing(t *testing.T) {
	t.Parallel()
	for _, way := range []struct{ name, first, again string }{
		{"client-side", "apply", "apply"}, {"server-side", "apply --server-side", "apply --server-side"}, {"replace", "create", "replace"},
	} {
		t.Run(way.name, func(t *testing.T) {
			e := suite.Parallel(t)
			e.AwaitAddedWebhooks()
			poolQueue(e, "cpu=2")
			e.Must(kubectlWith(e, pickyJob, strings.Fields(way.first)...))
			wantUnchanged := func() {
				t.Helper()
				before := harness.Get(e, e.Jobs, "job")
				e.Must(kubectlWith(e, pickyJob, strings.Fields(way.again)...))
				after := harness.Get(e, e.Jobs, "job")
				e.Must(harness.Differ([]any{after.Generation, after.Spec, after.Annotations}, []any{before.Generation, before.Spec, before.Annotations}))
			}
			e.WantRunning("job")
			e.Must(harness.Differ(*harness.Get(e, e.Jobs, "job").Spec.Parallelism, 2))
			wantUnchanged()

			setActive(e, "job", false)
			e.WantCondition("job", isNot("QuotaReserved", ""))
			e.Must(harness.Differ(harness.Get(e, e.Jobs, "job").Spec.Template.Spec.Tolerations, []corev1.Toleration{{Key: "own", Operator: corev1.TolerationOpExists}}))
			wantUnchanged()
			setActive(e, "job", true)
			e.WantRunning("job")
			wantUnchanged()
		})
	}
}

func TestTheFileOfAnEndedJobIsAcceptedAgain(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=1")
	file := strings.Replace(jobFile("job", harness.QueueLabel+": main", false), "restartPolicy: Never", "restartPolicy: Never\n      tolerations: [{key: own, operator: Exists}]", 1)
	kubectlApply(e, file)
	e.Finish("job")
	before := harness.Get(e, e.Jobs, "job")
	e.Must(harness.Differ(len(before.Spec.Template.Spec.Tolerations), 3))
	kubectlApply(e, file)
	e.Must(harness.Differ(harness.Get(e, e.Jobs, "job").Spec, before.Spec))
}

// rerun returns a new Job with the template of a stored one, less what Kubernetes has generated.
func rerun(e *harness.Env, model, name, queue string) *batchv1.Job {
	job := harness.NewJob(name, queue)
	job.TypeMeta = metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}
	job.Spec.Template = harness.Get(e, e.Jobs, model).Spec.Template
	for _, key := range []string{"job-name", "controller-uid", batchv1.JobNameLabel, batchv1.ControllerUidLabel} {
		delete(job.Spec.Template.Labels, key)
	}
	return job
}

func TestACopyOfAStartedJobKeepsNothingOfThatStart(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitAddedWebhooks()
	poolQueue(e, "cpu=1")
	e.Flavor("plain", kueue.ResourceFlavorSpec{})
	e.ClusterQueue("other", e.Quota("plain", "cpu=9"))
	e.LocalQueue("other", "other")
	own := corev1.Toleration{Key: "own", Operator: corev1.TolerationOpExists}
	e.Run("model", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.Tolerations = []corev1.Toleration{own} })

	for _, c := range []struct {
		name, queue string
		withRecord  bool
	}{{"template", "other", false}, {"whole", "other", true}, {"unqueued-template", "", false}, {"unqueued-whole", "", true}} {
		job := rerun(e, "model", c.name, c.queue)
		if c.withRecord {
			job.Annotations = harness.Get(e, e.Jobs, "model").Annotations
		}
		file, err := json.Marshal(job)
		e.Must(err)
		kubectlApply(e, string(file))
		pod := runningPods(e, c.name, 1)[0]
		var want []string
		if c.queue != "" {
			want = []string{e.WorkloadOf(c.name).Name, "main", "other"}
		}
		got := strings.Fields(fmt.Sprint(pod.Annotations["kueue.x-k8s.io/workload"], " ", pod.Labels["kueue.x-k8s.io/podset"], " ", pod.Labels["kueue.x-k8s.io/local-queue-name"]))
		e.Must(harness.Differ(fmt.Sprint(got, pod.Spec.NodeSelector, pod.Annotations["sluice.dev/added"]), fmt.Sprint(want, map[string]string{}, "")))

		stored := harness.Get(e, e.Jobs, c.name)
		e.Must(harness.Differ(stored.Spec.Template.Spec.Tolerations, []corev1.Toleration{own}))
		kubectlApply(e, string(file))
		e.Must(harness.Differ(harness.Get(e, e.Jobs, c.name).Spec, stored.Spec))
	}
}

func TestACopyKeepsASelectorThatItsAuthorChanged(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=1")
	e.Run("model", "main")
	job := rerun(e, "model", "copy", "nowhere")
	job.Spec.Template.Spec.NodeSelector["pool"] = "chosen"
	stored := harness.Create(e, e.Jobs, job).Spec.Template
	e.Must(harness.Differ([]any{stored.Spec.NodeSelector, len(stored.Spec.Tolerations), len(stored.Annotations)}, []any{map[string]string{"pool": "chosen"}, 0, 0}))
}

func TestAWaitingJobThatIsGivenAStartedTemplateStarts(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=1")
	e.Run("model", "main")
	e.Job("second", "main")
	e.WantWaiting("second", "cpu")
	edit(e, "second", func(job *batchv1.Job) {
		job.Spec.Template.Annotations = harness.Get(e, e.Jobs, "model").Spec.Template.Annotations
	})
	e.Finish("model")
	e.Must(harness.Differ(runningPods(e, "second", 1)[0].Annotations["kueue.x-k8s.io/workload"], e.WorkloadOf("second").Name))
}

func TestACronJobMadeFromAStartedTemplateKeepsNothingOfIt(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitAddedWebhooks()
	poolQueue(e, "cpu=1")
	e.Run("model", "main")
	stored := harness.Create(e, e.Kube.BatchV1().CronJobs(e.Namespace), &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "nightly"},
		Spec:       batchv1.CronJobSpec{Schedule: "@daily", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{Spec: rerun(e, "model", "", "").Spec}},
	}).Spec.JobTemplate.Spec.Template
	e.Must(harness.Differ(len(stored.Labels)+len(stored.Annotations)+len(stored.Spec.NodeSelector)+len(stored.Spec.Tolerations), 0))
}

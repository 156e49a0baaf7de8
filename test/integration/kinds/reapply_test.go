package kinds

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/test/integration/harness"
	"github.com/sluice/sluice/test/samples"
)

func (e env) kubectlWith(job *unstructured.Unstructured, command string) {
	e.T.Helper()
	text, err := job.MarshalJSON()
	e.Must(err)
	path := filepath.Join(e.T.TempDir(), "job.json")
	e.Must(os.WriteFile(path, text, 0o600))
	_, err = e.Cluster.Kubectl(e.Ctx, append(strings.Fields(command), "-n", e.Namespace, "-f", path, "--validate=false")...)
	e.Must(err)
}

func recordOf(job *unstructured.Unstructured) string {
	return job.GetAnnotations()["sluice.dev/injected"]
}

func TestEveryKindKeepsItsStartUnderItsOwnFile(t *testing.T) {
	forEveryKind(t, func(e env) {
		e.kubectlWith(e.New(), "apply --server-side")
		e.wantStarted(e.New())
		started, wl := e.get(), e.workload()
		for _, command := range []string{"apply --server-side", "apply", "replace"} {
			e.kubectlWith(e.New(), command)
			job := e.get()
			e.Must(harness.Differ([]any{command, job.Object["spec"], job.GetGeneration(), recordOf(job)}, []any{command, started.Object["spec"], started.GetGeneration(), recordOf(started)}))
		}

		// An edit that the quota still covers is stored with the start in it.
		edited := e.New()
		text, err := edited.MarshalJSON()
		e.Must(errors.Join(err, edited.UnmarshalJSON([]byte(strings.ReplaceAll(string(text), "example.com/main", "example.com/next")))))
		e.kubectlWith(edited, "replace")
		e.wantStarted(edited)
		e.Settle()
		e.Must(harness.Differ([]any{e.workload().UID, len(e.Events("job", "Stopped"))}, []any{wl.UID, 0}))
	})
}

func TestACopyOfEveryKindKeepsNothingOfItsModelsStart(t *testing.T) {
	forEveryKind(t, func(e env) {
		e.create(e.New())
		model := e.wantSuspended(false)
		for _, queue := range []string{"main", ""} {
			for _, withRecord := range []bool{true, false} {
				job := e.New()
				job.SetName("copy")
				job.Object["spec"] = model.Object["spec"]
				if withRecord {
					job.SetAnnotations(model.GetAnnotations())
				}
				if queue == "" {
					job.SetLabels(nil)
				}
				e.Eventually("the copy to be stripped", func() error {
					stored, err := e.jobs.Create(e.Ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
					if err != nil {
						return err
					}
					stored.SetManagedFields(nil)
					stored.SetAnnotations(withoutUser(stored.GetAnnotations()))
					text, err := stored.MarshalJSON()
					e.Must(err)
					if !strings.Contains(string(text), `"ssd"`) {
						return errors.New("its own node selector is gone: " + string(text))
					}
					for _, left := range []string{`"pool"`, `"fast"`, `"hdd"`, "sluice.dev", "x-k8s.io/workload", "x-k8s.io/podset", "x-k8s.io/manager", "podSetInfos"} {
						if strings.Contains(string(text), left) {
							return errors.New(left + " is left in " + string(text))
						}
					}
					return nil
				})
			}
		}
	})
}

func TestAnEditCannotMoveAStartedJobOffItsFlavor(t *testing.T) {
	e := begin(t, "RayCluster")
	e.create(e.New())
	started := e.wantSuspended(false)
	const pod = "/spec/workerGroupSpecs/0/template"
	e.Must(refusedFor(e.tryPatch("add", pod+"/spec/nodeSelector/pool", "fast"), `is "fast", but the admission needs "slow"`))
	e.Must(e.tryPatch("add", pod+"/metadata/annotations/kueue.x-k8s.io~1workload", "another"))
	e.Must(e.tryPatch("add", pod+"/spec/nodeSelector", map[string]any{}))
	e.Must(harness.Differ(e.get().Object["spec"], started.Object["spec"]))
}

func TestAJobThatIsRestartedAfterItEndedUnderKueueIsQueuedAgain(t *testing.T) {
	e := begin(t, "JobSet")
	e.create(e.New())
	e.wantSuspended(false)
	first := e.workload()
	e.report(e.Status["ready"])
	e.wantCondition("PodsReady", metav1.ConditionTrue, "")
	e.Settle()

	// What Kueue leaves of a job that ended and was retried: a Workload that it finished, and a job without an outcome.
	wl := harness.Get(e.Env, e.Workloads, first.Name)
	meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Failed"})
	_, err := e.Workloads.UpdateStatus(e.Ctx, wl, metav1.UpdateOptions{FieldManager: "kueue-admission"})
	e.Must(err)
	e.wantSuspended(true)
	e.report(e.Status["stopped"])
	e.wantStarted(e.New())
	e.Must(harness.Differ(e.workload().UID == first.UID, false))
}

// The test plays Trainer and JobSet, which have kept a Job with the start on another flavor in it.
func TestATrainJobsKeptJobLosesTheLastStartBeforeTheNext(t *testing.T) {
	e := begin(t, "TrainJob")
	e.createRuntime(&unstructured.Unstructured{Object: e.Runtime}, e.Namespace)
	set := samples.Of("JobSet").New()
	set.SetLabels(nil)
	set, err := e.client.Resource(resourceOf(set.GroupVersionKind())).Namespace(e.Namespace).Create(e.Ctx, set, metav1.CreateOptions{})
	e.Must(err)
	e.Env.Job("job-node-0", "", harness.Label("jobset.sigs.k8s.io/jobset-name", "job"), harness.PodAnnotation("kueue.x-k8s.io/workload", "earlier"),
		harness.PodAnnotation("sluice.dev/added", `{"nodeSelector": {"spot": "yes"}}`), func(job *batchv1.Job) {
			job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())}
			job.Spec.Suspend, job.Spec.Template.Spec.NodeSelector = new(true), map[string]string{"spot": "yes", "own": "kept"}
		})
	e.create(e.New())
	e.wantSuspended(false)
	template := harness.Get(e.Env, e.Jobs, "job-node-0").Spec.Template
	e.Must(harness.Differ([]any{template.Spec.NodeSelector, len(template.Annotations)}, []any{map[string]string{"own": "kept"}, 0}))
}

package install

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestSubmittingJobs(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	user.want(1, "has no LocalQueue", "submit first --image busybox")
	e.Queue("main", "cpu=2 example.com/gpu=4")
	user.await("queues", "example.com/gpu")

	var job batchv1.Job
	e.Must(yaml.UnmarshalStrict([]byte(user.want(0, "kind: Job", "submit first --image busybox --gpus 2 --pods 3 --time 4:00:00 --after later --dry-run=client -o yaml -- sleep --help")), &job))
	container := job.Spec.Template.Spec.Containers[0]
	e.Must(harness.Differ(job.Labels, map[string]string{harness.QueueLabel: "main", "kueue.x-k8s.io/max-exec-time-seconds": "14400"}))
	e.Must(harness.Differ(container.Command, []string{"sleep", "--help"}))
	e.Must(harness.Differ(container.Resources.Limits.Name("example.com/gpu", "").Value(), 2))
	e.Must(harness.Differ([]any{*job.Spec.Parallelism, *job.Spec.CompletionMode, *job.Spec.BackoffLimit}, []any{int32(3), batchv1.IndexedCompletion, int32(0)}))
	user.want(0, "would start", "submit first --image busybox --cpus 1 --dry-run")
	user.want(3, "would never start", "submit first --image busybox --cpus 3 --dry-run")

	user.want(0, "job/first submitted", "submit first --image busybox --cpus 2 --time 1h")
	e.WantRunning("first")
	user.want(0, "Warning: its pods request nothing", "submit empty --image busybox --dry-run")
	user.want(1, "exists already", "submit first --image busybox")
	if out := user.want(0, "job/second is waiting", "submit second --image busybox --cpus 1 --after first"); !strings.Contains(out, "Start:   in ") {
		t.Errorf("there is no start in:\n%s", out)
	}
	user.want(1, `has no job "frist" (did you mean "first"?)`, "submit third --image busybox --after frist")
	user.want(1, `no WorkloadPriorityClass "unheard" that you may use`, "submit third --image busybox --priority unheard")
	user.want(3, "job/large can never start", "submit large --image busybox --gpus 5")
}

func TestSubmitNamesTheCauseOfBadInput(t *testing.T) {
	e := suite.Parallel(t)
	admin := newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=2")
	e.Queue("other", "cpu=2")
	e.PriorityClass("high", 10)
	admin.await("queues", "localqueue/main", "localqueue/other")
	for flags, cause := range map[string]string{
		"":                                    "choose one with --queue: main, other",
		"-q mainn":                            `did you mean "main"?`,
		"-q main --gpus 1":                    "has no quota for GPUs, only for cpu",
		"-q main --priority " + e.Name("hig"): `did you mean "` + e.Name("high"),
		"--memory 16":                         "with a unit",
		"--cpus many":                         `--cpus is "many"`,
		"--pods 0":                            "at least 1",
		"--time 90":                           "with its unit",
		"-q main --after missing":             `has no job "missing"`,
		"--after a/b/c":                       "must name a job",
		"python":                              "put the command after --",
	} {
		admin.want(1, cause, "submit job --image busybox "+flags)
	}
	e.WantWorkloads(0)
}

package install

import (
	"bufio"
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestListsAndHoldsTakeKubectlsFlags(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.Run("runs", "main", limit("4h"))
	e.Job("b", "main", harness.Label("sweep", "lr"))
	e.WantWaiting("b", "cpu")
	e.Job("c", "main")
	other := e.Name("other")
	harness.Create(e, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other}})
	harness.Create(e, e.Kueue.LocalQueues(other), &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: e.Name("main")}})
	user.await("jobs -o name", "job.batch/b job.batch/c job.batch/runs")
	for command, want := range map[string]string{
		"jobs -o name -l sweep=lr":                   "job.batch/b",
		"jobs -o name -l !sweep --limit 1":           "job.batch/c",
		"jobs -o name --state running --limit 1":     "job.batch/runs",
		"jobs -o name --flavor " + e.Name("default"): "job.batch/runs",
		"jobs -o name --sort-by start --limit 1":     "job.batch/runs",
		"jobs -o name --mine":                        "",
		"jobs -o jsonpath={.items[*].job.name}":      "runs b c",
		"jobs -o go-template={{.kind}}":              "JobList",
		"queues -o name lq/main --resource cpu":      "clusterqueue.kueue.x-k8s.io/" + e.Name("main") + " localqueue.kueue.x-k8s.io/main",
	} {
		if got := strings.Join(strings.Fields(user.await(command, want)), " "); got != want {
			t.Errorf("%s prints %q, want %q", command, got, want)
		}
	}
	e.Must(harness.Differ(strings.HasPrefix(user.await("jobs --no-headers", "job/b"), "job/b "), true))
	user.want(1, "history", "jobs --state Failed")
	user.want(1, "--selector", "jobs -l a=b=c")
	user.want(1, `"main"`, "queues mian")

	annotation := func(key string) string {
		job, err := e.Jobs.Get(e.Ctx, "b", metav1.GetOptions{})
		e.Must(err)
		return job.Annotations["sluice.dev/"+key]
	}
	user.want(0, "job/b held (dry run)", "hold -l sweep=lr --dry-run")
	e.Must(harness.Differ(annotation("hold"), ""))
	user.want(0, "job/b held", "hold b --reason=typo")
	e.Must(harness.Differ(annotation("hold-reason"), "typo"))
	e.Must(harness.Differ(annotation("held-by") != "", true))
	user.await("jobs --state Blocked", "job/b")
	user.want(0, "job/b released", "release --all")
	e.Must(harness.Differ(annotation("hold-reason")+annotation("held-by"), ""))
	admin.want(0, "job/c held", "hold b c --reason=repair")
	e.Must(harness.Differ(e.WorkloadOf("c").Annotations["sluice.dev/hold-reason"], "repair"))
	admin.want(0, "job/c released", "release job b c")
	e.Must(harness.Differ(e.WorkloadOf("c").Annotations["sluice.dev/hold-reason"], ""))

	admin.want(0, "main held", "hold localqueue/main --reason=first")
	admin.want(0, "main held", "hold localqueue/main --reason=second")
	local, err := e.Kueue.LocalQueues(e.WorkloadOf("c").Namespace).Get(e.Ctx, "main", metav1.GetOptions{})
	e.Must(err)
	e.Must(harness.Differ(local.Annotations["sluice.dev/hold-reason"], "second"))
	admin.want(0, "main released", "release localqueue/main")

	harness.Create(e, e.Kube.BatchV1().Jobs(other), harness.NewJob("secret", "main"))
	admin.await("jobs -c "+e.Name("main"), other+" job/secret")
	e.Must(harness.Differ(strings.Contains(user.await("jobs -c "+e.Name("main"), "1 more in these queues"), "secret"), false))
}

func TestAWatchShowsTheUsersOwnJobWhenItComes(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=2")
	e.Run("theirs", "main")
	user.await("jobs", "job/theirs")
	ctx, cancel := context.WithTimeout(e.Ctx, 2*time.Minute)
	defer cancel()
	reader, writer := io.Pipe()
	go func() {
		args := []string{"jobs", "--mine", "-w", "-o", "name", "--kubeconfig=" + filepath.Join(user.folder, "kubeconfig"), "--cache-dir=" + user.folder}
		cli.Run(ctx, args, genericiooptions.IOStreams{Out: writer, ErrOut: writer})
		_ = writer.Close() // A pipe never fails to close.
	}()
	lines := bufio.NewScanner(reader)
	lines.Scan()
	e.Must(harness.Differ(lines.Text(), "No queued jobs found in namespace "+e.Namespace+"."))
	user.want(0, "job/own", "submit own --image busybox --cpus 1")
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "job") {
		t.Log(lines.Text())
	}
	e.Must(harness.Differ(lines.Text(), "job.batch/own"))
	cancel()
	_, err := io.Copy(io.Discard, reader)
	e.Must(err)
}

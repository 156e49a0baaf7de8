package install

import (
	"bufio"
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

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
	user.await("jobs -o name", "job.batch/b job.batch/c job.batch/runs")
	for command, want := range map[string]string{
		"jobs -o name -l sweep=lr":                   "job.batch/b",
		"jobs -o name -l !sweep --limit 1":           "job.batch/c",
		"jobs -o name --state running --limit 1":     "job.batch/runs",
		"jobs -o name --sort-by .job.name --limit 2": "job.batch/b job.batch/c",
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
}

// Without the note, retention would delete the job of a Workload that Sluice has deactivated.
func TestAHoldIsNotedOnAJobThatACheckHasRejected(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	queueWithCheck(e)
	e.Job("job", "main")
	user.await("why job/job", e.Name("budget")+`" is Pending`)
	e.EditStatus("job", func(status *kueue.WorkloadStatus) { status.AdmissionChecks[0].State = kueue.CheckRejected })
	e.WantCondition("job", harness.Condition{Type: "Evicted", Status: metav1.ConditionTrue, Reason: "DeactivatedDueToAdmissionCheck"})
	e.WantCondition("job", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})

	admin.want(0, "job/job held", "hold job/job")
	_, noted := e.WorkloadOf("job").Annotations["sluice.dev/held-by"]
	e.Must(harness.Differ(noted, true))
	user.await("why job/job", "job/job is held")
	admin.want(0, "job/job released", "release job/job")
	user.await("why job/job", "has quota, but is not admitted yet")
}

// namespaceWithQueue returns the test in another namespace, whose LocalQueue leads to the test's ClusterQueue of the same name.
func namespaceWithQueue(e *harness.Env, name, queue string) *harness.Env {
	e.T.Helper()
	other := *e
	other.Namespace = e.Name(name)
	other.Jobs, other.Workloads = e.Kube.BatchV1().Jobs(other.Namespace), e.Kueue.Workloads(other.Namespace)
	harness.Create(e, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.Namespace}})
	harness.Create(e, e.Kueue.LocalQueues(other.Namespace), &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: queue}, Spec: kueue.LocalQueueSpec{ClusterQueue: e.Name(queue)}})
	return &other
}

func wantNoneOf(e *harness.Env, said string, names ...string) {
	e.T.Helper()
	for _, name := range names {
		if strings.Contains(said, name) {
			e.T.Errorf("the user is told of %s:\n%s", name, said)
		}
	}
}

func TestAUserIsShownOnlyTheNamespacesThatTheyMayRead(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	open, closed := namespaceWithQueue(e, "open", "main"), namespaceWithQueue(e, "closed", "main")
	harness.Create(e, e.Kube.RbacV1().RoleBindings(open.Namespace), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "guest"}, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "sluice-batch-user"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.Namespace, Name: e.Name("sluice-batch-user")}},
	})
	closed.Run("secret", "main")
	open.Job("shared", "main", harness.Label("sweep", "lr"))
	e.Job("own", "main")
	jobs := "jobs -c " + e.Name("main")
	admin.await(jobs, closed.Namespace+" job/secret")
	said := user.await(jobs+" -o wide", open.Namespace+" job/shared", e.Namespace+" job/own", "1 more in these queues")
	wantNoneOf(e, user.await(jobs+" -l sweep=lr", "job/shared"), "job/own")
	wantNoneOf(e, user.await(jobs+" -n "+e.Namespace, "job/own"), "job/shared")
	// A script would take a bare name for that of a job in its own namespace.
	e.Must(harness.Differ(user.await(jobs+" -o name"), "job.batch/own\n"))
	wantNoneOf(e, user.await(jobs+" -o json", `"name": "own"`), `"shared"`)

	try := "simulate --live -f " + user.file(harness.NewJob("tried", "main"))
	said += user.await(try, "job/tried would wait", "2 waiting") + user.await(try+" -o json", `"hidden": true`)
	wantNoneOf(e, said+user.await("submit line --image busybox --cpus 1 --dry-run", "would wait"), "secret", closed.Namespace)
}

func TestAFlavorSelectsTheWaitingJobsThatCouldUseIt(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	for _, name := range []string{"a", "b"} {
		e.Flavor(name, kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"model": e.Name(name)}})
	}
	e.TopologyQueue("main", "a", "cpu=1", e.Quota("b", "cpu=1"))
	e.Run("on-a", "main")
	e.Run("on-b", "main")
	e.Job("any", "main")
	e.Job("only-b", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = map[string]string{"model": e.Name("b")} })
	const jobs = "jobs -o name --sort-by name --flavor "
	user.await(jobs+e.Name("b"), "job.batch/any job.batch/on-b job.batch/only-b")
	e.Must(harness.Differ(user.await(jobs+e.Name("a")), "job.batch/any\njob.batch/on-a\n"))
	user.want(0, "shows no ResourceFlavor", jobs+"c")
}

func TestUserChoosesCredentialsIfTheKubeconfigHasThem(t *testing.T) {
	e := suite.Parallel(t)
	user, alice := newPerson(e, "sluice-batch-user", false), member(e, "alice", nil)
	e.Queue("main", "cpu=2")
	alice.submit("hers", "main")
	e.Run("other", "main")
	path := filepath.Join(user.folder, "kubeconfig")
	kubeconfig, err := clientcmd.LoadFromFile(path)
	e.Must(err)
	kubeconfig.AuthInfos["expired"] = &clientcmdapi.AuthInfo{Token: "expired"}
	e.Must(clientcmd.WriteToFile(*kubeconfig, path))

	user.await("jobs -o name --sort-by name --user test", "job.batch/hers job.batch/other", "chooses those credentials")
	user.want(1, "Unauthorized", "jobs --user expired")
	for _, flags := range []string{"--user alice", "-u alice", "--user test -u alice"} {
		e.Must(harness.Differ(user.await("jobs -o name "+flags), "job.batch/hers\n"))
	}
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

package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/internal/plugin/simulate"
	"github.com/sluice/sluice/test/integration/harness"
)

// person runs kubectl sluice with one of the shipped roles.
type person struct {
	*harness.Env
	folder string
}

func newPerson(e *harness.Env, role string, everywhere bool) person {
	e.T.Helper()
	config, p := account(e, role, everywhere), person{e, e.T.TempDir()}
	wantRights(e, config, e.Namespace, []string{"list workloads" + group}, nil)
	e.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData, CertificateAuthority: config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: e.Namespace}},
		CurrentContext: "test",
	}, filepath.Join(p.folder, "kubeconfig")))
	return p
}

// want runs a command, whose output must contain text, and returns its standard output.
func (p person) want(code int, text, command string) string {
	p.T.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	args := slices.Insert(strings.Fields(command), 1, "--kubeconfig="+filepath.Join(p.folder, "kubeconfig"), "--cache-dir="+p.folder)
	if got := cli.Run(p.Ctx, args, streams); got != code || !strings.Contains(out.String()+errOut.String(), text) {
		p.T.Fatalf("%s exits with %d, want %d and %q in:\n%s%s", command, got, code, text, out, errOut)
	}
	return out.String()
}

func TestHoldingAJob(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.Job("job", "main")
	e.WantRunning("job")
	user.want(0, "job/job\n", "__complete hold job/j")

	user.want(1, "job/job held", "hold job/missing job/job")
	e.WantSuspended("job")
	e.WantCondition("job", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: "OnHold"})
	user.want(0, "job/job was already held", "hold job/job")
	user.want(0, "job/job released", "release job job")
	e.WantRunning("job")

	admin.want(0, `"changed": true`, "hold job/job -o json")
	e.WantSuspended("job")
	user.want(1, "takes the role sluice-batch-admin", "release job/job")
	admin.want(0, "job/job released", "release job/job")
	e.WantRunning("job")
	admin.want(0, "job/job was not held", "release job/job")
}

func TestHoldingAPodTakesDrain(t *testing.T) {
	e := suite.Parallel(t)
	admin := newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	job, pods := harness.NewJob("pod", "main"), e.WatchPods()
	harness.Create(e, pods, &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec})
	e.WantPods(1, 0)
	name := e.WantWorkloads(1)[0].Name

	admin.want(1, "with --drain it is deleted", "hold workload/"+name)
	admin.want(0, "held", "hold --drain workload/"+name)
	harness.WantGone(e, pods, "pod")
}

func TestHoldingAQueue(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.Job("job", "main")
	e.WantRunning("job")

	user.want(1, "takes the role sluice-batch-admin", "hold localqueue/main")
	admin.want(0, "localqueue/main held", "hold localqueue/main")
	e.Must(harness.Differ(harness.Get(e, e.Kueue.LocalQueues(e.Namespace), "main").Spec.StopPolicy, "Hold"))
	admin.want(0, "held", "hold --drain cq/"+e.Name("main"))
	e.WantSuspended("job")
	admin.want(0, "released", "release localqueue/main clusterqueue/"+e.Name("main"))
	e.WantRunning("job")
}

func TestSimulatingTheLiveState(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.Job("first", "main", harness.Label("kueue.x-k8s.io/max-exec-time-seconds", "3600"))
	e.Job("large", "main", harness.Requests("cpu=2"))
	e.WantRunning("first")
	e.WantWaiting("large", "never fit")
	user.want(1, "sluice-batch-admin", "simulate --live")
	admin.want(3, "job/large can never start", "simulate --live")

	queue := harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main"))
	queue.Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = harness.Resources("cpu=2")["cpu"]
	spec, err := json.Marshal(queue.Spec)
	e.Must(err)
	file := filepath.Join(admin.folder, "quota.yaml")
	e.Must(os.WriteFile(file, fmt.Appendf(nil, "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {name: %s}\nspec: %s", queue.Name, spec), 0o644))
	var report simulate.Report
	e.Must(json.Unmarshal([]byte(admin.want(0, "", "simulate --live -o json -f "+file)), &report))

	admitted := meta.FindStatusCondition(e.WorkloadOf("first").Status.Conditions, "Admitted").LastTransitionTime
	got := map[string]string{}
	for _, job := range report.Jobs {
		if job.Namespace == e.Namespace && job.EstimatedStart != nil {
			got[job.Name] = fmt.Sprint(job.Outcome, " ", job.EstimatedStart.Sub(admitted.Time))
		}
	}
	e.Must(harness.Differ(got, map[string]string{"first": "Running 0s", "large": fmt.Sprint("Waits ", time.Hour+30*time.Second)}))
	e.Must(harness.Differ(harness.Get(e, e.Kueue.ClusterQueues(), queue.Name).Generation, queue.Generation))
}

//go:build browser

package browser_test

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/browser"
	"github.com/sluice/sluice/test/integration/harness"
)

var fleet = harness.Fleet{OneWorker: true}

func TestMain(m *testing.M) { fleet.Main(m) }

// lab is the cluster of testdata/lab.yaml. Its names are fixed, since the README's picture is taken here.
type lab struct {
	harness.SerialEnv
	*browser.Tab
}

func (l lab) kubectl(command string) {
	l.T.Helper()
	_, err := l.Cluster.Kubectl(l.Ctx, strings.Fields(command)...)
	l.Must(err)
}

// team returns the helpers for the jobs of a team's namespace.
func (l lab) team(name string) *harness.Env {
	e := *l.Env
	e.Namespace, e.Jobs, e.Workloads = name, l.Kube.BatchV1().Jobs(name), l.Kueue.Workloads(name)
	return &e
}

// submit waits until the job has a Workload, so that jobs queue in the order of the calls.
func (l lab) submit(team, name string, gpus int, limit time.Duration, priority string) {
	l.T.Helper()
	opts := []harness.JobOption{harness.Requests(fmt.Sprintf("nvidia.com/gpu=%d cpu=%d", gpus, 3*gpus))}
	if limit > 0 {
		opts = append(opts, harness.Label("kueue.x-k8s.io/max-exec-time-seconds", fmt.Sprint(limit.Seconds())))
	}
	if priority != "" {
		opts = append(opts, l.Priority(priority))
	}
	l.team(team).Job(name, "main", opts...)
	l.team(team).WorkloadOf(name)
}

// open runs kubectl sluice dashboard as an account of the namespace vision, and opens the address that it prints.
func (l lab) open(account string, args ...string) {
	l.T.Helper()
	config, err := l.Cluster.ConfigFor(l.Ctx, "vision", account)
	l.Must(err)
	kubeconfig := filepath.Join(l.T.TempDir(), "kubeconfig")
	l.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: config.Host, CertificateAuthorityData: config.CAData, CertificateAuthority: config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab", Namespace: "vision"}},
		CurrentContext: "lab",
	}, kubeconfig))

	printed, out := io.Pipe()
	var complaints strings.Builder
	exited := make(chan int, 1)
	go func() {
		exited <- cli.Run(l.T.Context(), append([]string{"dashboard", "--kubeconfig", kubeconfig}, args...), genericiooptions.IOStreams{Out: out, ErrOut: &complaints})
		_ = out.Close()
	}()
	l.T.Cleanup(func() {
		if code := <-exited; code != 0 {
			l.T.Errorf("the dashboard exits with %d: %s", code, &complaints)
		}
	})
	address, err := bufio.NewReader(printed).ReadString('\n')
	l.Must(err)
	l.Visit(strings.TrimSpace(address))
}

func TestDashboard(t *testing.T) {
	clusters, manager := fleet.Serial(t)
	l := lab{manager, browser.Open(t)}
	l.kubectl("apply -f test/browser/testdata/lab.yaml")
	for _, account := range []string{"admin", "user", "guest"} {
		harness.Create(l.Env, l.Kube.CoreV1().ServiceAccounts("vision"), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}})
	}
	l.kubectl("create clusterrolebinding lab-admin --clusterrole sluice-batch-admin --serviceaccount vision:admin")
	l.kubectl("create rolebinding user -n vision --clusterrole sluice-batch-user --serviceaccount vision:user")
	l.PriorityClass("high", 200)
	l.PriorityClass("normal", 100)

	// These take all 40 of h100, of which vision borrows 8, and half of a100.
	for _, job := range []struct {
		team, name string
		gpus       int
		limit      time.Duration
	}{
		{"speech", "transcribe", 8, 0},
		{"ranking", "retrain", 8, 0},
		{"vision", "pretrain-large", 12, 5 * time.Hour},
		{"vision", "segment-roads", 8, 2 * time.Hour},
		{"vision", "eval-nightly", 4, 45 * time.Minute},
		{"ranking", "embed", 4, 0},
	} {
		l.submit(job.team, job.name, job.gpus, job.limit, "")
		l.team(job.team).WantRunning(job.name)
	}
	l.submit("vision", "finetune-depth", 12, 3*time.Hour, "high")
	l.submit("vision", "distill-small", 12, 90*time.Minute, "normal")
	l.submit("vision", "pretrain-huge", 64, 0, "")
	l.Eventually("the roles to apply", func() error {
		_, err := l.Cluster.Kubectl(l.Ctx, "get", "workloads", "-n", "vision", "--as", "system:serviceaccount:vision:user")
		if err == nil {
			_, err = l.Cluster.Kubectl(l.Ctx, "get", "workloads", "-A", "--as", "system:serviceaccount:vision:admin")
		}
		return err
	})

	l.administratorSeesAll()
	l.userSeesOneNamespace()
	l.guestSeesNothing()
	l.jobRunsOnAWorker(clusters)
	l.racksAreMapped()
	l.jobWithoutAWorkloadIsFound()
	l.pageFollowsTheCluster()
}

func (l lab) administratorSeesAll() {
	l.open("admin")
	l.Want("#session", "lab", "all namespaces")
	l.WantOnly("[aria-level='1'] h2", "lab Cohort")
	l.WantOnly("[aria-level='3'] h2", "speech", "vision")
	l.Want("[data-key='ClusterQueue vision']", "3 running · 3 waiting", "h100 nvidia.com/gpu 24 of 16 8 0", "24 gpu of h100")
	l.Want("[data-key='ClusterQueue ranking']", "a100 nvidia.com/gpu 4 of 8 – 4")
	const widths = `[...document.querySelectorAll("[data-key='ClusterQueue %s'] [data-key^=h100] i")].map(i => i.className + ' ' + i.style.width).join() === %q`
	l.Until(fmt.Sprintf(widths, "vision", "used 66.67%,borrowed 33.33%"))
	l.Until(fmt.Sprintf(widths, "speech", "used 50%,lent 50%"))
	l.Photograph("queues")

	l.Click("h2 a", "vision")
	l.WantOnly(".lane a", "eval-nightly", "segment-roads", "pretrain-large", "finetune-depth", "distill-small")
	l.Want(".list-row", "segment-roads", "Running", "8 gpu · 24 cpu", "h100", "ends in ")
	l.Want(".list-row", "1 finetune-depth", "Waiting", "too little nvidia.com/gpu", "starts in ")
	l.Want(".list-row", "pretrain-huge", "Never fits")
	l.WantOnly(".legend span", "Used", "Borrowed", "Free", "Lent or held", "Holds quota", "Estimated run")
	l.Photograph("queue")
	l.Resize(420, 900)
	l.Until("document.documentElement.scrollWidth <= innerWidth")
	l.Photograph("narrow")
	l.Resize(1280, 900)

	// A filter is part of the address, so it survives a reload, and going back to it.
	l.Click(".segments button", "waiting")
	l.Visit(browser.Eval[string](l.Tab, "location.href"))
	l.WantOnly(".list a", "finetune-depth", "distill-small", "pretrain-huge")
	l.Press("/" + strings.Repeat(kb.Tab, 5) + kb.ArrowDown + kb.Enter)
	l.Want("h1", "distill-small", "Waiting")
	l.Want("[data-key=Why]", "too little nvidia.com/gpu", "Position 2", "Starts in ")
	l.Want("[data-key='What it needs'] tr", "h100 nvidia.com/gpu 12 0 40 Not yet")
	l.Want("[data-key='Ahead of it']", "finetune-depth")
	l.Want("[data-key=Conditions] tr", "QuotaReserved False Pending")
	l.Photograph("job")
	browser.Eval[bool](l.Tab, "(history.back(), true)")
	l.WantOnly(".list a", "finetune-depth", "distill-small", "pretrain-huge")

	l.Click("nav a", "Jobs")
	l.Click(".list a", "transcribe")
	l.Want("[data-key=Events] tr", "Started Job")
	l.Photograph("running")
	l.Click("nav a", "Clusters")
	l.Want("tr", "east", "missing-secret")
	l.Photograph("clusters")
	l.Visit("/usage?from=2025-01&to=2025-01")
	l.Want("tr", "vision main h100 7,400")
	l.Want("tr", "Total 11,830 35,490")
	l.Photograph("usage")

	l.open("admin", "--namespace", "speech")
	l.Click("nav a", "Jobs")
	l.WantOnly(".list a", "transcribe")
}

func (l lab) userSeesOneNamespace() {
	l.open("user")
	l.Want("#session", "namespace vision")
	l.WantOnly(".ClusterQueue h2", "vision")
	l.Click("nav a", "Jobs")
	l.Want(".segments", "All6")
	l.Click(".list a", "finetune-depth")
	l.Want("[data-key='Holding the quota']", "segment-roads", "A job in another namespace")
	if shown := l.Texts("main")[0]; strings.Contains(shown, "transcribe") || strings.Contains(shown, "retrain ") {
		l.T.Errorf("another team's job is named: %s", shown)
	}
	l.Visit("/usage?from=2025-01&to=2025-01")
	l.Want("tr", "Total 7,400 22,200")
	l.Visit("/jobs/speech/" + l.team("speech").WorkloadOf("transcribe").Name)
	l.Want("[data-state=forbidden]", `in the namespace "speech"`)
	l.Click("nav a", "Clusters")
	l.Want("[data-state=forbidden]", "multikueueclusters")
	l.Photograph("forbidden")
}

func (l lab) guestSeesNothing() {
	l.open("guest")
	l.Want("[data-state=forbidden]", "vision:guest")
}

func (l lab) jobRunsOnAWorker(clusters *harness.FleetEnv) {
	worker := clusters.Workers[0]
	worker.Queue("main", "cpu=4")
	clusters.Queue("main", "cpu=4", clusters.Connect())
	clusters.Job("remote", "main")
	l.open("admin")
	l.Click("nav a", "Clusters")
	l.Want("tr", worker.ClusterName, "Connected", "1 job")
	l.Photograph("worker")
	l.Click("td a", "1 job")
	l.Want(".list-row", "remote", "Running", "on "+worker.ClusterName)
	l.Click(".list a", "remote")
	l.Want(".facts", "Worker "+worker.ClusterName)
	worker.WantRunning("remote")
	worker.WantPods(1, 0)
	l.Must(worker.Cluster.EndPod(l.Ctx, worker.Namespace, worker.PodsOf("remote")[0].Name, 0))
	l.Want("h1", "Finished")
	l.Click("nav a", "History")
	l.Want(".list-row", "remote", "Succeeded")
	l.Photograph("history")
}

func (l lab) racksAreMapped() {
	l.TopologyFlavor("racked", harness.Rack, harness.Host)
	for _, path := range []string{"r1/a", "r1/b", "r2/c"} {
		l.Node("racked", path, "cpu=8 nvidia.com/gpu=8")
	}
	l.Click("nav a", "Nodes")
	l.Want("[data-key=h100]", "nvidia.com/gpu: 44 used")
	l.Want(".rack", "r1 16 free")
	l.Want(".rack", "r2 8 free")
	l.Photograph("nodes")
}

func (l lab) jobWithoutAWorkloadIsFound() {
	l.kubectl("create job unlabelled -n speech --image busybox")
	l.Visit("/jobs?q=unlabelled")
	l.Click(".footnote a", "in no queue")
	l.Want("tr", "speech unlabelled Not queued")
}

func (l lab) pageFollowsTheCluster() {
	l.open("user")
	l.Visit("/queues/vision?state=waiting")
	l.Want(".heading", "only the jobs of namespace vision")
	l.Want(".list-row", "2 distill-small")
	l.team("vision").Finish("pretrain-large")
	l.WantOnly(".list a", "distill-small", "pretrain-huge")
	l.Want(".list-row", "1 distill-small")

	l.team("vision").WantWaiting("distill-small", "nvidia.com/gpu")
	l.Kill()
	l.Want(".notice", "The operator did not answer")
	l.Want(".list-row", "distill-small", "too little nvidia.com/gpu", "unknown")
	l.Photograph("operator-down")
}

//go:build browser

package browser_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/browser"
	"github.com/sluice/sluice/test/integration/harness"
)

var fleet = harness.Fleet{OneWorker: true}

func TestMain(m *testing.M) { fleet.Main(m) }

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
		team, user, name string
		gpus             int
		limit            time.Duration
	}{
		{"speech", "pipeline", "transcribe", 8, 0},
		{"ranking", "pipeline", "retrain", 8, 0},
		{"vision", "user-a", "pretrain-large", 12, 5 * time.Hour},
		{"vision", "user-b", "segment-roads", 8, 2 * time.Hour},
		{"vision", "user-a", "eval-nightly", 4, 45 * time.Minute},
		{"ranking", "user-c", "embed", 4, 0},
	} {
		l.submit(job.team, job.user, job.name, job.gpus, job.limit, "")
		l.team(job.team).WantRunning(job.name)
	}
	l.submit("vision", "user-b", "finetune-depth", 12, 3*time.Hour, "high")
	l.submit("vision", "user-c", "distill-small", 12, 90*time.Minute, "normal")
	l.submit("vision", "user-c", "pretrain-huge", 64, 0, "")
	l.Eventually("the roles to apply", func() error {
		_, err := l.Cluster.Kubectl(l.Ctx, "get", "workloads", "-n", "vision", "--as", "system:serviceaccount:vision:user")
		if err == nil {
			_, err = l.Cluster.Kubectl(l.Ctx, "get", "workloads", "-A", "--as", "system:serviceaccount:vision:admin")
		}
		return err
	})

	l.planOverride()

	l.administratorSeesAll()
	l.usersAndBudgetsAreSummed()
	l.usageIsCharted()
	l.userSeesOneNamespace()
	l.guestSeesNothing()
	l.jobRunsOnAWorker(clusters)
	l.racksAreMapped()
	l.reservationIsOnItsOwnTimeline()
	l.jobWithoutAWorkloadIsFound()
	l.markupStaysText()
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
	l.WantOnly(".legend span", "Used", "Borrowed", "Free", "Lent or kept", "Spent", "Committed", "Has quota", "Estimated run", "Quota override")
	l.Want(".lane:has(.overridden)", "deadline 128 cpu of standard", "begins in ")
	l.Resize(1280, 1100)
	l.Photograph("queue")
	l.Resize(420, 900)
	l.Until("[document.documentElement, document.querySelector('.list')].every(e => e.scrollWidth <= e.clientWidth)")
	l.Resize(420, 1400)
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
	l.Want("[data-key='Using the quota']", "segment-roads", "A job in another namespace")
	if shown := l.Texts("main")[0]; strings.Contains(shown, "transcribe") || strings.Contains(shown, "retrain ") {
		l.T.Errorf("another team's job is named: %s", shown)
	}
	l.Click("nav a", "Users")
	l.Want(".heading", "only the jobs of namespace vision")
	l.WantOnly(".list a", "user-a", "user-b", "user-c")
	l.Want(".list-row", "user-a in vision 2 of 2 0 of 50 – 16 of 64 gpu 48 cpu –") // Another user's budget is not this one's to see.
	l.Visit("/find/transcribe")
	l.Want(".card", "No job has that name", "Not searched", "deployments", "JobKinds")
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
	l.Want("h1", "Finished", "Succeeded")
	l.Click("nav a", "History")
	l.Want(".list-row", "remote", "Succeeded")
	l.Photograph("history")

	// The operator has entered that job's run under a day.
	l.Click("nav a", "Usage")
	l.Until(fmt.Sprintf(`!!document.querySelector('[data-key="cpu hours"] [role=img] i[title*="%s"]')`, l.Namespace))
}

func (l lab) racksAreMapped() {
	l.TopologyFlavor("racked", harness.Rack, harness.Host)
	for _, path := range []string{"r1/a", "r1/b", "r2/c"} {
		l.Node("racked", path, "cpu=8 nvidia.com/gpu=8")
	}
	l.ClusterQueue("racked", l.Quota("racked", "nvidia.com/gpu=24")) // The devices of a flavor that is in no queue are not free.
	l.Click("nav a", "Nodes")
	l.Want("[data-key=h100]", "nvidia.com/gpu: 44 used")
	l.Want(".rack", "r1 16 free")
	l.Want(".rack", "r2 8 free")
	l.Photograph("nodes")
}

func (l lab) jobWithoutAWorkloadIsFound() {
	l.kubectl("create job unlabelled -n speech --image busybox")
	l.kubectl("run unlabelled -n vision --image busybox")
	for _, part := range []string{"crd", "role", "kind"} {
		l.kubectl("apply -f manifests/examples/custom-kinds/widget-" + part + ".yaml")
	}
	l.kubectl("create clusterrolebinding lab-widgets --clusterrole sluice-widgets.example.com --serviceaccount vision:admin")
	l.apply(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: unlabelled, namespace: ranking}, spec: {driver: {spec: {containers: [{name: main, image: busybox}]}}}}`)
	l.Visit("/jobs?q=job/unlabelled")
	l.Click(".footnote a", "in no queue")
	l.Want("tr", "speech unlabelled Not queued Job")
	l.Want("tr", "vision unlabelled Not queued Pod")
	l.Want("tr", "ranking unlabelled Not queued Widget")
	l.Photograph("find")
}

// The names of objects cannot have markup, so the stand-in in the dashboard's own package tries those.
func (l lab) markupStaysText() {
	l.team("speech").Job("marked", "main", harness.Annotation("sluice.dev/user", browser.Markup),
		harness.Annotation("sluice.dev/hold", "true"), harness.Annotation("sluice.dev/hold-reason", browser.Markup))
	l.Visit("/find/marked")
	l.WantAsText("td", "It is held")
	l.team("speech").Job("signed", "main", harness.Annotation("sluice.dev/user", browser.Markup))
	l.team("speech").WantRunning("signed")
	l.Click("nav a", "Users")
	l.WantAsText(".list a")
	l.Click(".list a", browser.Markup)
	l.WantAsText(".chip")
	l.WantAsText(".list-row", "signed")
	l.Click(".list a", "signed")
	l.WantAsText(".facts")
	l.team("speech").Finish("signed")
	l.Click("nav a", "History")
	l.WantAsText(".list-row", "signed")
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

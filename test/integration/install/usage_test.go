package install

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"regexp"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// askReplica makes a request to one of the operator's own ports.
func askReplica(e *harness.Env, port, path string, header http.Header) (status int, body string) {
	e.T.Helper()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(e.Ctx, http.MethodGet, "https://"+e.Cluster.Operators()[0].Address(port)+path, nil)
	e.Must(err)
	request.Header = header
	response, err := client.Do(request)
	e.Must(err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	e.Must(err)
	return response.StatusCode, string(text)
}

func TestUsageOutlivesTheOperatorTheJobAndTheQueue(t *testing.T) {
	e := suite.Serial(t)
	often := cluster.OperatorOptions{Flags: []string{"--usage-interval=1s"}}
	user, scraper := newPerson(e.Env, "sluice-batch-user", false), account(e.Env, "sluice-metrics-reader", true)
	user.want(0, "No usage is recorded", "usage")
	user.want(1, "forbidden", "usage -A")
	user.want(1, "not a month", "usage --from yesterday")
	e.Queue("main", "cpu=3")
	e.Job("job", "main", harness.Requests("cpu=3"))
	e.WantRunning("job")
	start := meta.FindStatusCondition(e.WorkloadOf("job").Status.Conditions, "Admitted").LastTransitionTime.Time

	// countedBeyond waits for a later checkpoint, and returns its time and the job's seconds.
	countedBeyond := func(earlier time.Time) (until time.Time, seconds float64) {
		e.Eventually("a checkpoint", func() error {
			var report client.UsageReport
			e.Must(json.Unmarshal([]byte(user.want(0, `"kind": "Usage"`, "usage lq/main -o json")), &report))
			if len(report.Items) != 1 || !report.Items[0].CountedUntil.After(earlier) {
				return fmt.Errorf("the report has %v", report.Items)
			}
			until, seconds = report.Items[0].CountedUntil, math.Round(report.Items[0].ResourceHours["cpu"]*3600/3)
			return nil
		})
		return until, seconds
	}
	var seconds float64
	for range 2 {
		e.Restart(often)
		var until time.Time
		until, seconds = countedBeyond(time.Now())
		e.Must(harness.Differ(seconds, until.Sub(start).Seconds()))
	}
	series := regexp.MustCompile(`sluice_local_queue_resource_seconds_total\{flavor="` + e.Name("default") + `",name="main",.*resource="cpu"\} [1-9]`)
	e.Eventually("the counter", func() error {
		_, body := askReplica(e.Env, "metrics", "/metrics", http.Header{"Authorization": {"Bearer " + scraper.BearerToken}})
		return harness.Differ(series.MatchString(body), true)
	})

	harness.Delete(e.Env, e.Jobs, "job")
	e.WantWorkloads(0)
	harness.Delete(e.Env, e.Kueue.LocalQueues(e.Namespace), "main")
	e.WantSilence(1500 * time.Millisecond) // Checkpoints end with the job.
	if _, last := countedBeyond(start); last < seconds || last > time.Since(start).Seconds() {
		t.Errorf("counted %v s after %v s, of a run of less than %v", last, seconds, time.Since(start))
	}
	user.want(0, e.Name("default")+"   cpu", "usage --by-month")
	user.want(0, "No usage is recorded", "usage --to 2020-01")
	config, err := e.Cluster.ConfigFor(e.Ctx, e.Namespace, e.Name("sluice-batch-user"))
	e.Must(err)
	wantRights(e.Env, config, e.Namespace, nil, append(writesTo("usageledgers.sluice.dev"), writesTo("usagepages.sluice.dev")...))
}

func TestAKillLosesNoUsageOfDeletedOrEvictedJobs(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=3")
	began := map[string]time.Time{}
	for _, name := range []string{"deleted", "finished", "evicted"} {
		e.LocalQueue(name, "main")
		e.Run(name, name)
		began[name] = meta.FindStatusCondition(e.WorkloadOf(name).Status.Conditions, "Admitted").LastTransitionTime.Time
	}
	e.Outlast(2 * time.Second)
	ended, deleted := map[string]time.Time{"deleted": time.Now().Truncate(time.Second)}, e.WorkloadOf("deleted").Name
	harness.Delete(e.Env, e.Jobs, "deleted")
	e.Finish("finished")
	finished := e.WantCondition("finished", harness.Condition{Type: "Finished"})
	ended["finished"] = meta.FindStatusCondition(finished.Status.Conditions, "Finished").LastTransitionTime.Time
	harness.Delete(e.Env, e.Jobs, "finished")
	harness.Update(e.Env, e.Workloads, e.WorkloadOf("evicted").Name, func(wl *kueue.Workload) { wl.Spec.Active = new(false) })
	evicted := e.WantCondition("evicted", harness.Condition{Type: "Admitted", Status: "False"})
	ended["evicted"] = meta.FindStatusCondition(evicted.Status.Conditions, "Admitted").LastTransitionTime.Time
	harness.WantGone(e.Env, e.Workloads, deleted)
	harness.WantGone(e.Env, e.Workloads, finished.Name)
	gone := time.Now()

	// The first periodic checkpoint of the new leader would show anything that is counted twice.
	e.Restart(cluster.OperatorOptions{Flags: []string{"--usage-interval=1s"}})
	e.Outlast(2 * time.Second)
	for name, end := range ended {
		entries := e.Objects("usageledgers.v1alpha1.sluice.dev").Field(name, "entries").([]any)
		var seconds float64
		for _, entry := range entries {
			sum := resource.MustParse(fmt.Sprint(entry.(map[string]any)["resourceSeconds"].(map[string]any)["cpu"]))
			seconds += sum.AsApproximateFloat64()
		}
		// The moment at which a deleted job's Workload went is stored nowhere.
		least, most := end.Sub(began[name]).Seconds(), end.Sub(began[name]).Seconds()
		if name == "deleted" {
			most = gone.Sub(began[name]).Seconds()
		}
		if seconds < least || seconds > most {
			t.Errorf("the ledger has %v CPU-seconds of the %s job, want %v to %v", seconds, name, least, most)
		}
	}
}

package install

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const limitLabel = "kueue.x-k8s.io/max-exec-time-seconds"

func decodeOutput[T any](p person, command string) (result T) {
	p.T.Helper()
	p.Must(json.Unmarshal([]byte(p.want(0, "", command+" -o json")), &result))
	return result
}

func TestHistoryHasEachEndedJobOnceAndAgreesWithUsage(t *testing.T) {
	e := suite.Parallel(t)
	alice, bob, reader := member(e, "alice", nil), member(e, "=bob", nil), newPerson(e, "sluice-batch-user", false)
	e.ClusterQueue("main", e.InCohort("lab"), e.Quota("default", "cpu=4"), harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.Flavor("default", kueue.ResourceFlavorSpec{})
	e.LocalQueue("main", "main")
	reader.want(0, "No such job has ended in namespace", "history")

	alice.submit("preempted", "main", harness.Requests("cpu=4"))
	e.WantRunning("preempted")
	bob.submit("late", "main", harness.Label(limitLabel, "2"), e.PriorityOf(1))
	reader.await("history late", "TimedOut")
	e.WantRunning("preempted")
	bob.submit("never", "main", harness.Requests("cpu=9"))
	e.WantCondition("never", harness.Condition{Type: "QuotaReserved", Status: "False"})
	e.Finish("preempted")
	alice.submit("fails", "main")
	bob.submit("cancelled", "main")
	alice.submit("brief", "main", func(job *batchv1.Job) {
		job.Spec.TTLSecondsAfterFinished, job.Spec.Template.Spec.Containers[0].Command = new(int32(0)), []string{"sleep", "1"}
	})
	for _, name := range []string{"fails", "cancelled"} {
		e.WantRunning(name)
	}
	e.Outlast(time.Second)
	e.Fail("fails")
	reader.await("history --state failed,succeeded", "job/fails", "job/preempted")
	for _, name := range []string{"cancelled", "never", "late", "preempted", "fails"} {
		harness.Delete(e, e.Jobs, name)
	}
	reader.await("history", "job/brief")
	e.WantWorkloads(0)

	var got []string
	byUser := map[string]float64{}
	for _, job := range decodeOutput[client.History](reader, "history").Items {
		got = append(got, fmt.Sprint(job.Name, " ", job.User, " ", job.Outcome, " ", job.Runs, " ", job.Evictions))
		byUser[job.User] += job.ResourceHours["cpu"]
	}
	slices.Sort(got)
	e.Must(harness.Differ(got, []string{
		"brief alice Succeeded 1 map[]", "cancelled =bob Deleted 1 map[]", "fails alice Failed 1 map[]", "late =bob TimedOut 1 map[]",
		"never =bob Deleted 0 map[]", "preempted alice Succeeded 2 map[Preempted:1]",
	}))
	total := decodeOutput[client.UsageReport](reader, "usage").Totals["cpu"]
	for _, item := range decodeOutput[client.UsageReport](reader, "usage --by user").Items {
		total -= item.ResourceHours["cpu"]
		if math.Abs(byUser[item.User]-item.ResourceHours["cpu"]) > 1e-9 || byUser[item.User] == 0 {
			t.Errorf("the jobs of %q have used %v hours, but usage says %v", item.User, byUser[item.User], item.ResourceHours)
		}
	}
	if math.Abs(total) > 1e-9 {
		t.Errorf("the queue has used %v hours more than its users", total)
	}

	reader.await("history -o wide", "job/never =bob main - - Deleted", "It was deleted while it waited: Can never fit")
	reader.await("why job/preempted", "job/preempted no longer exists. Its outcome was Succeeded", "Runs: 2", "Evicted: Preempted=1")
	reader.await("why late", "Its outcome was TimedOut", "maximum execution time of 2s")
	reader.want(1, `"unheard" not found`, "why unheard")
	reader.await("usage --by user,cohort,clusterqueue --by-day", e.Name("lab")+" "+e.Name("main")+" alice "+time.Now().UTC().Format("2006"), "TOTAL")
	reader.await("usage --by user --resource cpu -o csv", "USER,RESOURCE,HOURS '=bob,cpu,0.0")
	reader.await("history --user =bob --state Deleted,TimedOut --limit 1 -o csv", ",'=bob,main,", "2 earlier ones")
	e.Must(harness.Differ(reader.await("history -o name -q main -u alice --state Failed --since 1d"), "job.batch/fails\n"))
	e.Must(harness.Differ(reader.await("history -o name -q other"), ""))
	e.Must(harness.Differ(reader.await("history late -o jsonpath={.items[*].outcome}"), "TimedOut"))
	e.Must(harness.Differ(strings.Fields(reader.await("history late --no-headers"))[:3], []string{"job/late", "=bob", "main"}))
	e.Must(harness.Differ(strings.Fields(reader.await("usage --by localqueue --resource cpu --no-headers"))[:2], []string{"main", "cpu"}))
	e.Must(harness.Differ(reader.await("usage --by user -o go-template={{.items|len}}"), "2"))
	reader.want(0, `No "gpu" was used, only cpu`, "usage --resource gpu")
	reader.want(0, "No such job", "history --until 1h")
	reader.want(1, "is none of Succeeded", "history --state Running")
	for _, elsewhere := range []string{"history -A", "history -n default", "usage -A --by user"} {
		reader.want(1, "forbidden", elsewhere)
	}
}

// storeHistory makes pages of jobs that ended at even steps up to some time.
func storeHistory(e *harness.Env, jobs int, step time.Duration, until time.Time) {
	random, pages := rand.New(rand.NewPCG(1, 2)), versioned.NewForConfigOrDie(e.Cluster.Config).SluiceV1alpha1().UsagePages(e.Namespace)
	records := make([]ledger.Record, jobs)
	for i := range records {
		end, ran, name := until.Add(-time.Duration(jobs-i)*step).Unix(), random.Int64N(20000), fmt.Sprintf("experiment-%d-%05x", random.IntN(500), random.IntN(1<<20))
		records[i] = ledger.Record{
			ID: string(uuid.NewUUID()), APIVersion: "batch/v1", Kind: "Job", Name: name, Workload: fmt.Sprintf("job-%s-%05x", name, random.IntN(1<<20)),
			User: fmt.Sprintf("oidc:researcher-%d@example.com", random.IntN(1000)), ClusterQueue: "gpus", Flavors: []string{"h100"},
			QueuedAt: end - ran - random.Int64N(5000), Start: end - ran, End: end, Runs: 1, RunSeconds: ran, Outcome: ledger.Succeeded, Message: "Reached expected number of succeeded pods",
			Used: ledger.Sums{"cpu": float64(ran * 8000), "memory": float64(ran << 36), "nvidia.com/gpu": float64(ran)},
		}
	}
	for some := range slices.Chunk(records, 250) {
		page, err := ledger.NewPage("main", ledger.Jobs, some, some[0].End, some[len(some)-1].End)
		e.Must(err)
		_, err = pages.Create(e.Ctx, page, metav1.CreateOptions{})
		e.Must(err)
	}
}

func TestHistoryIsSealedIntoPagesThatExpire(t *testing.T) {
	e := suite.Serial(t)
	reader := newPerson(e.Env, "sluice-batch-user", false)
	// With the default age, the operator might delete the old page before the test has seen it.
	e.Restart(cluster.OperatorOptions{Flags: []string{"--history-max-age=2400h"}})
	storeHistory(e.Env, 1, time.Hour, time.Now().AddDate(0, 0, -91))
	reader.await("history --since 100d", "job/experiment-")
	const many = 260
	for i := range many {
		wl := harness.NewWorkload(fmt.Sprint("w", i), "misspelt", 0)
		wl.Finalizers = []string{"kueue.x-k8s.io/resource-in-use"}
		harness.Create(e.Env, e.Workloads, wl)
	}
	e.Must(e.Workloads.DeleteCollection(e.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	e.WantWorkloads(0)
	e.Restart(cluster.OperatorOptions{Flags: []string{"--usage-interval=1s"}})
	e.Eventually("the old page to go, and a new one to stay", func() error {
		pages, err := e.Objects("usagepages.v1alpha1.sluice.dev").Client.List(e.Ctx, metav1.ListOptions{})
		e.Must(err)
		return harness.Differ([]int{len(pages.Items), len(decodeOutput[client.History](reader, "history --since 100d").Items)}, []int{1, many})
	})
}

package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// storeUnchecked stores a Workload as the operator's own account, which the webhook leaves out.
func storeUnchecked(e *harness.Env, name, template string) {
	e.T.Helper()
	config, err := e.Cluster.ConfigFor(e.Ctx, cluster.Namespace, "sluice")
	e.Must(err)
	client, err := versioned.NewForConfig(config)
	e.Must(err)
	harness.Create(e, client.KueueV1beta2().Workloads(e.Namespace), &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: kueue.WorkloadSpec{
			QueueName: "main",
			Priority:  new(int32(10)),
			PodSets:   []kueue.PodSet{{Name: "main", Count: 1, Template: runtime.RawExtension{Raw: []byte(template)}}},
		},
	})
}

func TestMalformedTemplatesHarmNoOtherWorkload(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=4", harness.StrictFIFO)
	requesting := func(cpu string) string {
		return `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "` + cpu + `"}}}]}}`
	}
	for name, c := range map[string]struct{ template, cause string }{
		"word":     {requesting("lots"), "requests[cpu]"},
		"negative": {requesting("-8"), "negative"},
		"exponent": {requesting("1e-999"), "exponent"},
		"no-list":  {`{"spec": {"containers": "main"}}`, "containers"},
	} {
		storeUnchecked(e.Env, name, c.template)
		e.WantCondition(name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: "Inadmissible", Text: c.cause})
	}
	e.Run("before", "main", onlyLimits("cpu=2"))

	e.Restart(suite.Operator)
	e.Run("after", "main", onlyLimits("cpu=2"))
	e.WantCharged("before", "default", "cpu=2")
	e.WantCharged("after", "default", "cpu=2")
	e.Job("too-many", "main")
	e.WantWaiting("too-many", "too little cpu")
}

func TestARestartAtRestWritesNothingAndKeepsTheOrder(t *testing.T) {
	const backlog, finished, room = 100, 50, 20
	e := suite.Serial(t)
	e.Queue("main", "cpu=1")
	e.Queue("backlog", "cpu=0")
	e.Job("running", "main")
	e.WantCondition("running", harness.Condition{Type: "PodsReady", Status: metav1.ConditionTrue})
	e.Job("waiting", "main")
	e.Job("lost", "missing")
	for i := range backlog + finished {
		e.BareWorkload(fmt.Sprint("bare-", i), "backlog", 0)
	}
	for i := range finished {
		finishBare(e.Env, fmt.Sprint("bare-", i))
	}
	e.Settle()
	before := len(e.Writes())

	for range 20 {
		heartbeat := fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"lastHeartbeatTime":%q}]}}`, corev1.NodeReady, time.Now().Format(time.RFC3339))
		_, err := e.Kube.CoreV1().Nodes().Patch(e.Ctx, "node", types.StrategicMergePatchType, []byte(heartbeat), metav1.PatchOptions{}, "status")
		e.Must(err)
		time.Sleep(100 * time.Millisecond)
	}
	e.Restart(suite.Operator)
	// Once this has its cause, the new operator has looked at everything.
	e.BareWorkload("probe", "missing", 0)
	e.WantCondition("probe", harness.Condition{Type: "QuotaReserved"})
	e.Settle()
	for _, write := range e.Writes()[before:] {
		if !strings.HasPrefix(write.Name, "probe") {
			t.Errorf("at rest: %s", write)
		}
	}

	e.EditQueue("backlog", func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = resource.MustParse(strconv.Itoa(room))
	})
	e.Eventually("the oldest to be admitted, by UID within a second", func() error {
		queued := slices.DeleteFunc(workloads(e.Env), func(wl kueue.Workload) bool {
			return wl.Spec.QueueName != "backlog" || meta.IsStatusConditionTrue(wl.Status.Conditions, "Finished")
		})
		slices.SortFunc(queued, func(a, b kueue.Workload) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
		})
		for place, wl := range queued {
			if admitted := wl.Status.Admission != nil; admitted != (place < room) {
				return fmt.Errorf("%s, in place %d, has admitted=%t", wl.Name, place, admitted)
			}
		}
		return nil
	})
}

// The closing checks find any moment at which the queues were over their quota.
func TestKillsWhileJobsComeAndGoNeverOverspend(t *testing.T) {
	const kills, jobsPerKill = 10, 2
	e := suite.Serial(t)
	preempts := harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptAny)
	queues := []string{"a", "b"}
	for _, queue := range queues {
		e.Queue(queue, "cpu=3", e.InCohort("all"), preempts)
	}
	brief := func(job *batchv1.Job) { job.Spec.Template.Spec.Containers[0].Command = []string{"sleep", "1"} }
	for kill := range kills {
		before := len(e.Writes())
		for i := range jobsPerKill {
			n := kill*jobsPerKill + i
			e.Job(fmt.Sprint("job-", n), queues[n%2], brief, harness.Requests(fmt.Sprint("cpu=", 1+n%4)), e.PriorityOf(int32(n%3)))
		}
		// Each kill comes at another point of the operator's writes.
		e.Eventually("the operator to be at work", func() error {
			if got := len(e.Writes()) - before; got <= kill%5 {
				return fmt.Errorf("it has made %d writes", got)
			}
			return nil
		})
		e.Restart(suite.Operator)
	}
	for n := range kills * jobsPerKill {
		e.WantCondition(fmt.Sprint("job-", n), harness.Condition{Type: "Finished", Status: metav1.ConditionTrue})
	}
}

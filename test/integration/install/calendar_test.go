package install

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// announce applies an object of the calendar and returns the client of its kind.
func announce(e *harness.Env, kind, name, spec string) (objects harness.Objects) {
	e.T.Helper()
	objects = e.Objects(strings.ToLower(kind) + "s.v1alpha1.sluice.dev").Cluster()
	objects.Create(fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, e.Name(name), spec))
	return objects
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func moreCPUs(e *harness.Env, cpus int) string {
	return fmt.Sprintf("quotas: [{clusterQueue: %s, flavor: %s, resource: cpu, nominalQuota: %d}]", e.Name("main"), e.Name("main"), cpus)
}

func TestAReservationAndAnOverrideAreSeenComing(t *testing.T) {
	e := suite.Parallel(t)
	reader, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.TopologyFlavor("main", harness.Rack, harness.Host)
	e.Node("main", "r1/n1", "cpu=4")
	e.TopologyQueue("main", "main", "cpu=2")
	from := time.Now().Add(time.Hour).Truncate(time.Second)
	until := from.Add(time.Hour)
	reservations := announce(e, "NodeReservation", "tuesday", fmt.Sprintf("nodeSelector: {matchLabels: {%s: %s}}, from: %q, until: %q, localQueues: [secret/theirs]",
		harness.Host, e.Name("n1"), stamp(from), stamp(until)))
	overrides := announce(e, "QuotaOverride", "more", fmt.Sprintf("from: %q, until: %q, %s", stamp(until.Add(5*time.Hour)), stamp(until.Add(9*time.Hour)), moreCPUs(e, 4)))
	if said := reader.await("queues", "QuotaOverrides:", e.Name("more"), "Coming", e.Name("tuesday"), "(1 in other namespaces)"); strings.Contains(said, "secret") {
		t.Errorf("another namespace shows in:\n%s", said)
	}

	e.Job("long", "main", harness.Label(limitLabel, "4h"))
	e.Job("large", "main", harness.Label(limitLabel, "10m"), harness.Pods(4))
	e.Run("short", "main", harness.Label(limitLabel, "30m"))
	reader.await("why long", "kept by NodeReservation", "it may run for 4h0m0s", "at "+until.Local().Format(time.RFC3339), "ends before the NodeReservation begins")
	reader.await("why large", "when a QuotaOverride begins or ends", "at "+until.Add(5*time.Hour).Local().Format(time.RFC3339))
	reader.want(1, "would not have ended before its nodes are kept by NodeReservation", "extend job/short --by 45m")
	if said := admin.want(0, "", "simulate --live --at "+stamp(until.Add(time.Minute))); !strings.Contains(strings.Join(strings.Fields(said), " "), "job/long main Running 1m ago") {
		t.Errorf("after the window, the simulation says:\n%s", said)
	}

	admin.want(0, "extended", "extend job/short --by 45m")
	reader.await("why short", "at "+from.Local().Format(time.RFC3339)+", when a NodeReservation takes its nodes")

	reservations.Delete(e.Name("tuesday"))
	e.WantRunning("long")
	overrides.Delete(e.Name("more"))
	reader.await("why large", "can never start")
	harness.Delete(e, e.Jobs, "large")
}

func TestDatesThatPassWhileNoOperatorRuns(t *testing.T) {
	e := suite.Serial(t)
	e.TopologyFlavor("main", harness.Rack, harness.Host)
	e.Node("main", "r1/n1", "cpu=1")
	e.TopologyQueue("main", "main", "cpu=1")
	e.Run("old", "main")
	e.Kill()
	from := time.Now().Add(2 * time.Second)
	reservations := announce(e.Env, "NodeReservation", "soon", fmt.Sprintf("nodeSelector: {matchLabels: {%s: %s}}, from: %q, until: %q", harness.Host, e.Name("n1"), stamp(from), stamp(from.Add(time.Hour))))
	time.Sleep(time.Until(from))
	e.Restart(cluster.OperatorOptions{})
	e.WantEvent("old", "NodesReserved", "kept by NodeReservation")
	e.WantWaiting("old", "kept by NodeReservation")

	// The operator that now runs has to end the window by itself.
	reservations.Merge(e.Name("soon"), fmt.Sprintf(`{"spec": {"until": %q}}`, stamp(time.Now().Add(3*time.Second))))
	e.WantRunning("old")
	reservations.Delete(e.Name("soon"))
}

func TestAnOverrideBeginsByItselfAndEditsNoQueue(t *testing.T) {
	e := suite.Parallel(t)
	reader := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=4")
	e.Run("first", "main")
	flavor := harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main")).Spec.ResourceGroups[0].Flavors[0].Name
	quota := strings.Replace(moreCPUs(e, 1), "flavor: "+e.Name("main"), "flavor: "+flavor, 1)
	overrides := announce(e, "QuotaOverride", "less", fmt.Sprintf("from: %q, until: %q, %s", stamp(time.Now().Add(2*time.Second)), stamp(time.Now().Add(time.Hour)), quota))
	reader.await("queues", "InForce", flavor+" cpu 1 1 0 0")
	e.Job("second", "main")
	e.WantWaiting("second", "too little cpu free")
	overrides.Merge(e.Name("less"), fmt.Sprintf(`{"spec": {"until": %q}}`, stamp(time.Now().Add(2*time.Second))))
	e.WantRunning("second")
	e.Must(harness.Differ(harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main")).Generation, 1))
}

func TestBadWindowsAreRefused(t *testing.T) {
	e := suite.Parallel(t)
	const until = `until: "2099-01-02T00:00:00Z"`
	for _, tried := range [][3]string{
		{"NodeReservation", `nodeSelector: {}, from: "2099-01-02T00:30:00+01:00", ` + until, "<nil>"},
		{"NodeReservation", `nodeSelector: {}, from: "2099-01-03T00:00:00Z", ` + until, "must be after from"},
		{"NodeReservation", until, "nodeSelector: Required value"},
		{"NodeReservation", "nodeSelector: {}, localQueues: [main], " + until, "namespace/name"},
		{"NodeReservation", "nodeSelector: {matchExpressions: [{key: a, operator: In}]}, " + until, "must be given for In"},
		{"QuotaOverride", `until: "2099-01-02", ` + moreCPUs(e, 1), "spec.until"},
		{"QuotaOverride", until + ", " + moreCPUs(e, -1), "nominalQuota"},
		{"QuotaOverride", until + ", quotas: []", "at least 1 item"},
	} {
		manifest := fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: %s, metadata: {name: tried}, spec: {%s}}", tried[0], tried[1])
		if _, err := e.Objects(strings.ToLower(tried[0])+"s.v1alpha1.sluice.dev").Cluster().TryCreate(manifest, metav1.DryRunAll); !strings.Contains(fmt.Sprint(err), tried[2]) {
			t.Errorf("%s: got %v, want %q", tried[1], err, tried[2])
		}
	}
}

func TestExtendingAJob(t *testing.T) {
	e := suite.Parallel(t)
	owner, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	applyPolicy(e, sluice.QueuePolicySpec{MaxRunTime: &metav1.Duration{Duration: 3 * time.Hour}})
	e.Run("train", "main", harness.Label(limitLabel, "1h"), harness.Annotation("sluice.dev/add-time", "99h"))
	e.Job("next", "main")
	before := e.WantWaiting("next", "cpu")
	start := meta.FindStatusCondition(e.WorkloadOf("train").Status.Conditions, "Admitted").LastTransitionTime
	endAfter := func(hours int) string {
		return start.Add(time.Duration(hours) * time.Hour).Local().Format(time.RFC3339)
	}

	owner.want(0, "job/train extended until "+endAfter(2), "extend job/train --by 1h")
	owner.want(0, "job/train extended until "+endAfter(3), "extend job train --by 1h")
	owner.want(1, "job/train: not extended. Its time limit would be 3h1m0s, which is above the maxRunTime of 3h0m0s", "extend job/train --by 1m")
	admin.want(0, `"seconds": 43200`, "extend job/train --by 12h -o json")
	owner.await("why next", "at "+start.Add(15*time.Hour+30*time.Second).Local().Format(time.RFC3339))
	owner.want(1, "it is not running", "extend workload/"+before.Name+" --by 1h")
	owner.want(1, "with its unit", "extend job/train --by 60")
	e.WantEvent("train", "ExtensionRefused", "maxRunTime")
	e.WantEvictions()
}

func TestAJobIsWarnedOfItsLimit(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("train", "main", harness.Label(limitLabel, "20s"))
	e.Outlast(18 * time.Second)
	e.WantEvent("train", "TimeLimitNear", "its time limit of 20s")
	e.WantEvent("train", "MaximumExecutionTimeExceeded", "20s")
}

func TestDrainingAFlavor(t *testing.T) {
	e := suite.Parallel(t)
	user, admin := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true)
	e.Flavor("old", kueue.ResourceFlavorSpec{})
	e.Flavor("new", kueue.ResourceFlavorSpec{})
	e.ClusterQueue("main", e.Quota("old", "cpu=2"), e.Quota("new", "cpu=1"))
	e.LocalQueue("main", "main")
	e.Run("moves", "main")
	flavor := "resourceflavor/" + e.Name("old")
	admin.want(0, flavor+" held", "hold "+flavor+" --drain")
	e.WantEvent("moves", "FlavorDrained", "on hold and drained")
	e.WantCharged("moves", "new", "cpu=1")
	e.Job("waits", "main", harness.Pods(2))
	user.await("why waits", "is blocked", "is on hold", "release that ResourceFlavor")
	user.await("queues", e.Name("old")+" (on hold) cpu 2 0 0 0")
	admin.want(0, flavor+" was already held", "hold "+flavor)
	admin.want(0, flavor+" released", "release "+flavor)
	e.WantRunning("waits")
}

func TestWarningsAboutTheCalendar(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	const future = `until: "2099-01-01T00:00:00Z", `
	for _, tried := range [][3]string{
		{"NodeReservation", future + "nodeSelector: {matchLabels: {rack: r1}}", "are neither kept off these nodes nor stopped"},
		{"NodeReservation", future + "nodeSelector: {}, localQueues: [" + e.Namespace + "/main]", ""},
		{"NodeReservation", future + "nodeSelector: {}, localQueues: [nowhere/main]", `does not exist in namespace "nowhere"`},
		{"NodeReservation", `until: "2020-01-01T00:00:00Z", nodeSelector: {}`, "which has passed"},
		{"QuotaOverride", future + moreCPUs(e, 2), "lists no cpu in flavor"},
	} {
		manifest := fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: %s, metadata: {name: tried}, spec: {%s}}", tried[0], tried[1])
		wantWarning(e, "/apis/sluice.dev/v1alpha1/"+strings.ToLower(tried[0])+"s", manifest, tried[2])
	}
}

package lifecycle

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// prometheus reads the series that name one test's objects.
type prometheus struct {
	*harness.Env
	token string
	// replica is the index of the operator that is scraped.
	replica int
}

func newPrometheus(e *harness.Env) prometheus {
	e.T.Helper()
	name := metav1.ObjectMeta{Name: e.Name("prometheus")}
	harness.Create(e, e.Kube.CoreV1().ServiceAccounts(e.Namespace), &corev1.ServiceAccount{ObjectMeta: name})
	harness.Create(e, e.Kube.RbacV1().ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "sluice-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.Namespace, Name: name.Name}},
	})
	config, err := e.Cluster.ConfigFor(e.Ctx, e.Namespace, name.Name)
	e.Must(err)
	return prometheus{Env: e, token: config.BearerToken}
}

func (p prometheus) scrape() ([]string, error) {
	request, err := http.NewRequestWithContext(p.Ctx, http.MethodGet, "https://"+p.Cluster.Operators()[p.replica].Address("metrics")+"/metrics", nil)
	p.Must(err)
	request.Header.Set("Authorization", "Bearer "+p.token)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	return slices.DeleteFunc(strings.Split(string(body), "\n"), func(line string) bool { return !strings.Contains(line, p.Namespace) }), err
}

// want waits until the samples whose lines contain every part have these values.
func (p prometheus) want(values string, parts ...string) {
	p.T.Helper()
	p.Eventually(fmt.Sprintf("%q to be %q", parts, values), func() error {
		lines, err := p.scrape()
		if err != nil {
			return err
		}
		var got []string
		for _, line := range lines {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
				got = append(got, line[strings.LastIndex(line, " ")+1:])
			}
		}
		return harness.Differ(strings.Join(got, " "), values)
	})
}

func TestSeriesVanishWithTheirQueues(t *testing.T) {
	e := suite.Parallel(t)
	p := newPrometheus(e)
	e.PriorityClass("high", 10)
	e.Queue("main", "cpu=1", e.InCohort("all"), harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.Job("low", "main")
	e.WantRunning("low")
	e.Job("high", "main", e.Priority("high"))
	e.WantRunning("high")
	p.want("0 1", "kueue_pending_workloads{")
	p.want("1", "kueue_cluster_queue_resource_usage{")
	p.want("1", "kueue_preempted_workloads_total{", "InClusterQueue")
	p.want("1", "kueue_workload_eviction_latency_seconds_count{", "Preempted")

	e.Finish("high")
	e.Finish("low")
	p.want("0 0", "kueue_pending_workloads{")
	p.want("2", "kueue_local_queue_finished_workloads{")
	p.want("2 1", "kueue_cohort_subtree_admitted_workloads_total{")

	harness.Delete(e, e.Kueue.LocalQueues(e.Namespace), "main")
	harness.Delete(e, e.Kueue.ClusterQueues(), e.Name("main"))
	p.want("")
}

func TestCountersAreExactWhenWritesAreRefused(t *testing.T) {
	e := suite.Parallel(t)
	p := newPrometheus(e)
	e.Queue("main", "cpu=1")
	e.Job("job", "main")
	e.Refuse("workloads/status", `!object.spec.active && object.metadata.?annotations.?allow.orValue("") == "no"`)
	name := e.WorkloadOf("job").Name
	refusals := func() int { return len(e.Writes().Like(cluster.Write{Name: name, Code: http.StatusForbidden})) }
	set := func(active bool, allow string) {
		harness.Update(e, e.Workloads, name, func(wl *kueue.Workload) {
			wl.Spec.Active = &active
			metav1.SetMetaDataAnnotation(&wl.ObjectMeta, "allow", allow)
		})
	}
	const rounds = 20
	var messages []string
	for range rounds {
		e.WantRunning("job")
		before := refusals()
		set(false, "no")
		e.Eventually("the eviction to be refused", func() error { return harness.Differ(refusals() > before, true) })
		set(false, "yes")
		e.WantCondition("job", isNot("QuotaReserved", ""))
		set(true, "yes")
		wl := e.WantCondition("job", is("Admitted", ""))
		messages = append(messages, meta.FindStatusCondition(wl.Status.Conditions, "Evicted").Message)
	}
	e.Must(harness.Differ(messages[rounds-1], messages[0]))
	p.want("20", "kueue_evicted_workloads_total{")
	p.want("20", "kueue_local_queue_evicted_workloads_total{")
	p.want("1", "kueue_evicted_workloads_once_total{")
	p.want("21", "kueue_admitted_workloads_total{")
}

// say sets a condition of a Workload, as another controller would.
func say(e *harness.Env, name string, condition harness.Condition) {
	e.T.Helper()
	editStatus(e, name, func(status *kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: condition.Type, Status: condition.Status, Reason: condition.Reason})
		if condition == isNot("QuotaReserved", condition.Reason) {
			status.Admission = nil
			meta.RemoveStatusCondition(&status.Conditions, "Admitted")
		}
	})
}

func TestWhatAnotherControllerDoesIsCountedOnceByTheLeader(t *testing.T) {
	e := suite.Serial(t)
	e.Settle()
	leader := e.Cluster.Operators()[0]
	_, err := e.Cluster.StartOperator(e.Ctx, suite.Operator)
	e.Must(err)
	p := newPrometheus(e.Env)
	standby := p
	standby.replica = 1
	e.Queue("main", "cpu=1", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.BareWorkload("low", "main", 0)
	e.WantCondition("low", is("Admitted", ""))
	e.BareWorkload("high", "main", 10)
	e.WantCondition("low", is("Evicted", "Preempted"))
	say(e.Env, "low", isNot("QuotaReserved", "Pending"))
	e.WantCondition("high", is("Admitted", ""))
	say(e.Env, "high", is("Finished", "Succeeded"))
	e.WantCondition("low", is("Admitted", ""))
	p.want("1", "kueue_workload_eviction_latency_seconds_count{", "Preempted")
	for _, series := range []string{"finished_workloads_total{", "execution_time_seconds_count{"} {
		p.want("1 1", series)
	}
	standby.want("1", "kueue_finished_workloads{")
	standby.want("", "_total{")

	// The standby takes over, and counts only what is new.
	e.Must(leader.Stop())
	p.want("1", "kueue_finished_workloads{", `replica_role="leader"`)
	e.Settle()
	p.want("", "_total{")
	say(e.Env, "low", is("Finished", "Succeeded"))
	p.want("1", "kueue_finished_workloads_total{")

	e.Restart(suite.Operator)
	e.Settle()
	p.want("2", "kueue_finished_workloads{")
	p.want("", "finished_workloads_total{")
}

func TestCustomLabelsFollowTheirObjects(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	e.Restart(configured(`
featureGates: {CustomMetricLabels: true}
metrics:
  customLabels:
  - name: team
  - {name: tier, sourceKind: Workload, trackedValues: [gold]}
  - {name: site, sourceKind: Workload, sourceAnnotationKey: example.com/site, trackedValues: [oslo]}`))
	p := newPrometheus(e.Env)
	e.Queue("main", "cpu=2")
	belongTo := func(team string) {
		harness.Update(e.Env, e.Kueue.ClusterQueues(), e.Name("main"), func(cq *kueue.ClusterQueue) { cq.Labels = map[string]string{"team": team} })
		p.want("1", "kueue_cluster_queue_info{", `custom_team="`+team+`"`)
	}
	belongTo("vision")
	e.Job("first", "main", harness.Label("tier", "gold"), harness.Annotation("example.com/site", "oslo"))
	p.want("1", "kueue_admitted_active_workloads{", `custom_site="oslo",custom_team="vision",custom_tier="gold"`)
	p.want("1", "kueue_admitted_workloads_total{", `custom_team="vision"`)

	belongTo("speech")
	p.want("", "vision")
	e.Job("second", "main", harness.Label("tier", "tin"))
	p.want("1", "kueue_admitted_active_workloads{", `custom_team="speech",custom_tier="kueue.x-k8s.io/_UNTRACKED_VALUE_"`)
	p.want("1", "kueue_admitted_workloads_total{")
}

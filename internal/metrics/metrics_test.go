package metrics

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// bench feeds the same objects to an engine and to informer stores that are never started.
type bench struct {
	*testing.T
	*Metrics
	registry *prometheus.Registry
	engine   *engine.Engine
	factory  informers.SharedInformerFactory
	cq       *kueue.ClusterQueue
	lq       *kueue.LocalQueue

	version      int
	stopCounting func()
}

var everything = Options{ClusterQueueResources: true, LocalQueues: labels.Everything()}

func newBench(t *testing.T, opts Options) *bench {
	b := &bench{T: t, registry: prometheus.NewPedanticRegistry(), factory: informers.NewSharedInformerFactory(nil, 0)}
	b.engine = engine.New(engine.Config{
		FairSharing:  []engine.Strategy{engine.InitialShare},
		UsageSharing: &engine.UsageSharing{HalfLife: time.Hour, Interval: time.Hour},
	})
	opts.Role = func() string { return Leader }
	var err error
	b.Metrics, err = New(b.registry, b.factory, opts)
	b.must(err)
	b.must(b.Observe(func(read func(engine.View)) { read(b.engine.View()) }))
	b.engine.Observe(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}})
	b.store(parse[kueue.Cohort](b, `{metadata: {name: team}, spec: {parentName: root, resourceGroups: [
		{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: 7}]}]}]}}`))
	b.cq = parse[kueue.ClusterQueue](b, `{metadata: {name: cq}, spec: {cohortName: team, namespaceSelector: {},
		admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}, resourceGroups: [
		{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: 1, borrowingLimit: 2500m}]}]}]}}`)
	b.lq = parse[kueue.LocalQueue](b, `{metadata: {name: lq, namespace: ns, labels: {watch: "yes"}}, spec: {clusterQueue: cq}}`)
	b.store(b.cq)
	b.store(b.lq)
	b.engine.Decide(time.Now())
	b.storeOf(&kueue.Workload{}).Bookmark(strconv.Itoa(b.version))
	b.stopCounting = b.StartCounting()
	return b
}

func parse[T any](b *bench, text string) *T {
	obj := new(T)
	b.must(yaml.UnmarshalStrict([]byte(text), obj))
	return obj
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) storeOf(obj metav1.Object) cache.Store {
	switch api := b.factory.Kueue().V1beta2(); obj.(type) {
	case *kueue.ClusterQueue:
		return api.ClusterQueues().Informer().GetStore()
	case *kueue.LocalQueue:
		return api.LocalQueues().Informer().GetStore()
	case *kueue.Cohort:
		return api.Cohorts().Informer().GetStore()
	default:
		return api.Workloads().Informer().GetStore()
	}
}

func (b *bench) store(obj metav1.Object) {
	b.version++
	obj.SetResourceVersion(strconv.Itoa(b.version))
	b.must(b.storeOf(obj).Add(obj))
	b.engine.Observe(obj)
}

func (b *bench) remove(obj metav1.Object) {
	b.must(b.storeOf(obj).Delete(obj))
	b.engine.Forget(obj)
}

// submit stores a Workload of 3 CPUs, and returns a function that stores and counts a change to it.
func (b *bench) submit(name string) func(func(*kueue.Workload)) {
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns", UID: types.UID(name), CreationTimestamp: metav1.Now()},
		Spec: kueue.WorkloadSpec{QueueName: "lq", PriorityClassRef: &kueue.PriorityClassRef{Name: "high"}, PodSets: []kueue.PodSet{{
			Name: "main", Count: 1, Template: runtime.RawExtension{Raw: []byte(`{"spec":{"containers":[{"resources":{"requests":{"cpu":3}}}]}}`)},
		}}},
	}
	b.store(wl)
	return func(edit func(*kueue.Workload)) {
		before := wl
		wl = workload.EditStatus(before)
		edit(wl)
		b.store(wl)
		b.workloadChanged(before, wl)
	}
}

func reserve(wl *kueue.Workload) {
	workload.Reserve(wl, &kueue.Admission{ClusterQueue: "cq", PodSetAssignments: []kueue.PodSetAssignment{{
		Name: "main", Count: new(int32(1)), Flavors: map[corev1.ResourceName]string{"cpu": "f"},
		ResourceUsage: corev1.ResourceList{"cpu": quota.Amount(3000).Quantity("cpu")},
	}}}, []string{"check"}, time.Now())
}

func admit(wl *kueue.Workload) {
	wl.Status.AdmissionChecks[0].State = kueue.CheckReady
	workload.AdmitIfReady(wl, time.Now())
}

func podsAre(ready bool, reason string) func(*kueue.Workload) {
	return func(wl *kueue.Workload) { workload.SetCondition(wl, workload.PodsReady, ready, reason, "", time.Now()) }
}

func evict(reason, cause string) func(*kueue.Workload) {
	return func(wl *kueue.Workload) { workload.Evict(wl, reason, cause, "", time.Now()) }
}

func release(wl *kueue.Workload) { workload.Release(wl, workload.ReasonPending, "", time.Now()) }
func finish(wl *kueue.Workload)  { workload.Finish(wl, workload.ReasonSucceeded, "", time.Now()) }

// live leaves one Workload running after three evictions, one waiting, and one that finished without quota.
func (b *bench) live() {
	change := b.submit("running")
	ready, preempt := podsAre(true, workload.ReasonStarted), evict(workload.ReasonPreempted, "")
	for _, edit := range []func(*kueue.Workload){
		reserve, admit, ready, podsAre(false, workload.ReasonWaitForRecovery), podsAre(true, workload.ReasonRecovered), preempt, preempt, release,
		reserve, preempt, release,
		reserve, admit, evict(workload.ReasonDeactivated, "AdmissionCheck"), release,
		reserve, admit,
	} {
		change(edit)
	}
	change(func(wl *kueue.Workload) {
		b.Ungated("gate", wl)
		b.WorkloadCreated("Job", wl, time.Millisecond)
	})
	b.submit("waiting")(evict(workload.ReasonDeactivated, ""))
	b.submit("finished")(finish)
	b.Preempted("cq", workload.ReasonInClusterQueue)
	b.Attempt(time.Millisecond, true)
}

// samples returns "name{values} number" for each series, with label values in the order of their names.
// The number of a histogram is its count.
func (b *bench) samples() []string {
	families, err := b.registry.Gather()
	b.must(err)
	var samples []string
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var values []string
			for _, label := range metric.GetLabel() {
				if label.GetName() != roleLabel || label.GetValue() != Leader {
					values = append(values, label.GetValue())
				}
			}
			number := metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
			samples = append(samples, fmt.Sprintf("%s{%s} %v", strings.TrimPrefix(family.GetName(), prefix), strings.Join(values, ","), number))
		}
	}
	return samples
}

// want compares the samples that match a pattern.
func (b *bench) want(pattern string, want ...string) {
	b.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	got := slices.DeleteFunc(b.samples(), func(sample string) bool { return !matches(sample) })
	if diff := cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")); diff != "" {
		b.Errorf("%s (-want +got):\n%s", pattern, diff)
	}
}

func TestCountersFollowStatusChanges(t *testing.T) {
	b := newBench(t, everything)
	b.live()
	b.want(`quota_reserved_workloads_total`, "local_queue_quota_reserved_workloads_total{lq,ns,high} 4", "quota_reserved_workloads_total{cq,high} 4")
	b.want(`admitted_workloads_total`, "admitted_workloads_total{cq,high} 3",
		"cohort_subtree_admitted_workloads_total{root,high} 3", "cohort_subtree_admitted_workloads_total{team,high} 3",
		"local_queue_admitted_workloads_total{lq,ns,high} 3")
	b.want(`^evicted`,
		"evicted_workloads_once_total{cq,high,Deactivated,AdmissionCheck} 1", "evicted_workloads_once_total{cq,high,Preempted,} 1",
		"evicted_workloads_total{cq,high,Deactivated,AdmissionCheck} 1", "evicted_workloads_total{cq,high,Preempted,} 2")
	b.want(`^finished`, "finished_workloads{cq} 1", "finished_workloads_total{cq,high} 1")
	b.want(`^[^s].*_seconds\{cq`,
		"admission_checks_wait_time_seconds{cq,high} 3", "admission_wait_time_seconds{cq,high} 3",
		"admitted_until_ready_wait_time_seconds{cq,high} 1", "pod_scheduling_gate_removal_seconds{cq,false,gate} 1", "pods_ready_to_evicted_time_seconds{cq,Preempted,} 1",
		"quota_reserved_wait_time_seconds{cq,high} 4", "ready_wait_time_seconds{cq,high} 1",
		"workload_eviction_latency_seconds{cq,Deactivated} 1", "workload_eviction_latency_seconds{cq,Preempted} 2")
}

func TestWaitsRunFromCreationOrRequeueing(t *testing.T) {
	now := time.Unix(1000, 0)
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-100 * time.Second))}}
	c := change{before: wl, after: wl, now: now}
	first := c.waited()
	workload.SetCondition(wl, workload.Requeued, true, workload.ReasonPreempted, "", now.Add(-30*time.Second))
	if second := c.waited(); first != 100 || second != 30 {
		t.Errorf("waited %v s and then %v s, want 100 and 30", first, second)
	}
}

func TestGaugesShowThePresent(t *testing.T) {
	b := newBench(t, everything)
	b.live()
	b.want(`^cluster_queue`,
		"cluster_queue_borrowing_limit{cq,team,f,cpu} 2.5", "cluster_queue_info{cq,team,root} 1", "cluster_queue_lending_limit{cq,team,f,cpu} +Inf",
		"cluster_queue_nominal_quota{cq,team,f,cpu} 1", "cluster_queue_resource_pending{cq,cpu} 3",
		"cluster_queue_resource_reservation{cq,team,f,cpu} 3", "cluster_queue_resource_usage{cq,team,f,cpu} 3",
		"cluster_queue_status{cq,active} 1", "cluster_queue_status{cq,pending} 0", "cluster_queue_status{cq,terminating} 0",
		"cluster_queue_weighted_share{cq,team} 250")
	b.want(`^cohort_(info|subtree_(quota|resource|admitted_active))`,
		"cohort_info{root,,root} 1", "cohort_info{team,root,root} 1",
		"cohort_subtree_admitted_active_workloads{root} 1", "cohort_subtree_admitted_active_workloads{team} 1",
		"cohort_subtree_quota{root,f,cpu} 8", "cohort_subtree_quota{team,f,cpu} 8",
		"cohort_subtree_resource_reservations{root,f,cpu} 3", "cohort_subtree_resource_reservations{team,f,cpu} 3")
	b.want(`^(pending_w|unadmitted)`, "pending_workloads{cq,active} 0", "pending_workloads{cq,inadmissible} 1", "unadmitted_workloads{cq,NoReservation,PendingEvaluation} 1")
}

func TestOptionsChooseSeries(t *testing.T) {
	b := newBench(t, Options{})
	b.live()
	b.want(`^local_queue|^cluster_queue_(resource|nominal|borrowing|lending)`)

	b = newBench(t, Options{LocalQueues: labels.SelectorFromSet(labels.Set{"watch": "yes"})})
	b.live()
	b.want(`^local_queue_finished`, "local_queue_finished_workloads{lq,ns} 1", "local_queue_finished_workloads_total{lq,ns,high} 1")
	unlabelled := b.lq.DeepCopy()
	unlabelled.Labels = nil
	b.store(unlabelled)
	b.localQueueChanged(b.lq, unlabelled)
	b.want(`^local_queue`)
}

func TestSeriesGoWithTheirObjects(t *testing.T) {
	b := newBench(t, everything)
	b.live()
	late := b.submit("late")
	b.remove(b.lq)
	b.localQueueChanged(b.lq, nil)
	b.remove(b.cq)
	b.clusterQueueChanged(b.cq, nil)
	late(reserve)
	b.Preempted("cq", workload.ReasonInClusterQueue)
	b.want(`[{,](cq|lq)[,}]`)
	b.want(`^cohort.*total`, "cohort_subtree_admitted_workloads_total{root,high} 3", "cohort_subtree_admitted_workloads_total{team,high} 3")

	team, err := b.cohorts.Get("team")
	b.must(err)
	b.remove(team)
	b.cohortChanged(team, nil)
	b.want(`^cohort`)
}

func (b *bench) shrinkAndReplace() {
	slice := b.submit("slice")
	slice(reserve)
	slice(admit)
	slice(func(wl *kueue.Workload) {
		workload.Shrink(wl, workload.Counts{"main": 0}, workload.ReasonInClusterQueue, time.Now())
	})
	slice(func(wl *kueue.Workload) { workload.Finish(wl, workload.ReasonReplaced, "", time.Now()) })
}

func TestShrinksAndReplacementsAreCounted(t *testing.T) {
	b := newBench(t, everything)
	b.live()
	b.shrinkAndReplace()
	b.want(`shrunk|replaced`, "replaced_workload_slices_total{cq} 1", "sluice_shrunk_pods_total{cq,InClusterQueue} 1")
}

func (b *bench) setBudgets() {
	b.engine.Observe(parse[sluice.QueuePolicy](b, `{metadata: {name: cq}, spec: {budgets: [
		{per: LocalQueue, resource: cpu, hours: 10, period: Year}, {per: User, name: alice, resource: cpu, hours: 2}]}}`))
}

func TestBudgetsAreShownForWhoeverHasSpentOrIsNamed(t *testing.T) {
	b := newBench(t, everything)
	b.setBudgets()
	b.engine.Observe(parse[sluice.UsageLedger](b, `{metadata: {name: lq, namespace: ns}, entries: [
		{month: `+time.Now().UTC().Format(sluice.UsageMonthLayout)+`, flavor: f, resourceSeconds: {cpu: 14400}}]}`))
	b.want(`budget_(spent_)?hours`,
		"sluice_budget_hours{cq,,LocalQueue,Year,cpu} 10", "sluice_budget_hours{cq,alice,User,Month,cpu} 2", "sluice_budget_hours{cq,ns/lq,LocalQueue,Year,cpu} 10",
		"sluice_budget_spent_hours{cq,,LocalQueue,Year,cpu} 0", "sluice_budget_spent_hours{cq,alice,User,Month,cpu} 0", "sluice_budget_spent_hours{cq,ns/lq,LocalQueue,Year,cpu} 4")
}

func (b *bench) reachEverySeries() {
	b.contend(1, 1, 1)
	b.live()
	ran := b.submit("ran")
	ran(reserve)
	ran(admit)
	ran(finish)
	for _, lq := range list(b.localQueues.List) {
		b.Used(types.NamespacedName{Namespace: lq.Namespace, Name: lq.Name}, "spot", "cpu", 60)
	}
	b.shrinkAndReplace()
	b.setBudgets()
}

func TestDocsListEverySeries(t *testing.T) {
	b := newBench(t, everything)
	b.reachEverySeries()
	families, err := b.registry.Gather()
	b.must(err)
	if described := len(b.all()) + len(newGauges(b.Metrics, nil).descs); len(families) != described {
		t.Fatalf("this test reaches %d of %d series", len(families), described)
	}
	rows := map[string]string{}
	for _, family := range families {
		var names []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			if label.GetName() != roleLabel {
				names = append(names, "`"+label.GetName()+"`")
			}
		}
		rows[family.GetName()] = fmt.Sprintf("| `%s` | %s | %s | %s |", family.GetName(), strings.ToLower(family.GetType().String()), strings.Join(names, ", "), family.GetHelp())
	}
	page, err := os.ReadFile("../../docs/metrics.md")
	b.must(err)
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `((?:kueue|sluice)_\\w+)`.*").FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = row[0]
	}
	// A LocalQueue series that the page only names takes its row from the ClusterQueue series, as the page says.
	forLocalQueue := strings.NewReplacer("`kueue_", "`kueue_local_queue_", "`cluster_queue`", "`name`, `namespace`")
	for _, name := range regexp.MustCompile("`(kueue_local_queue_(\\w+))`[,.]").FindAllStringSubmatch(string(page), -1) {
		documented[name[1]] = forLocalQueue.Replace(documented["kueue_"+name[2]])
	}
	if diff := cmp.Diff(rows, documented); diff != "" {
		t.Errorf("the series of the code (-) and of docs/metrics.md (+) differ:\n%s", diff)
	}
}

package responder

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/workload"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// world is an engine whose decisions are stored at once, and whose jobs never stop.
type world struct {
	engine  *engine.Engine
	objects []metav1.Object
	made    int
}

func newWorld() *world {
	w := &world{engine: engine.New(engine.Config{})}
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}})
	return w
}

func (w *world) add(objects ...metav1.Object) {
	for _, obj := range objects {
		w.objects = append(w.objects, obj)
		w.engine.Observe(obj)
	}
}

// queue adds a ClusterQueue, and a LocalQueue "main" in a namespace of the same name.
func (w *world) queue(name string, cpus int64, edits ...func(*kueue.ClusterQueueSpec)) {
	cq := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups: kueue.ResourceGroups{{
			CoveredResources: []corev1.ResourceName{"cpu"},
			Flavors:          []kueue.FlavorQuotas{{Name: "f", Resources: []kueue.ResourceQuota{{Name: "cpu", NominalQuota: *resource.NewQuantity(cpus, resource.DecimalSI)}}}},
		}},
	}}
	for _, edit := range edits {
		edit(&cq.Spec)
	}
	w.add(cq, &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: name}})
}

func (w *world) policy(name string, spec sluice.QueuePolicySpec) {
	w.add(&sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

func inCohort(spec *kueue.ClusterQueueSpec) { spec.CohortName = "all" }

// submit gives each Workload a template of its own, and no limit if seconds is 0.
func (w *world) submit(namespace, name string, cpus, seconds int, edits ...func(*kueue.Workload)) {
	w.made++
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint("uid-", w.made)), CreationTimestamp: metav1.NewTime(epoch.Add(time.Duration(w.made-1e6) * time.Second))},
		Spec: kueue.WorkloadSpec{QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: runtime.RawExtension{
			Raw: fmt.Appendf(nil, `{"spec":{"terminationGracePeriodSeconds":0,"containers":[{"args":[%q],"resources":{"requests":{"cpu":%d}}}]}}`, name, cpus),
		}}}},
	}
	if seconds > 0 {
		wl.Spec.MaximumExecutionTimeSeconds = new(int32(seconds))
	}
	for _, edit := range edits {
		edit(wl)
	}
	w.engine.Observe(wl)
}

func (w *world) run(namespace, name string, cpus, seconds int, edits ...func(*kueue.Workload)) {
	w.submit(namespace, name, cpus, seconds, edits...)
	w.settle()
}

func (w *world) settle() {
	for decisions := w.engine.Decide(epoch); len(decisions) > 0; decisions = w.engine.Decide(epoch) {
		for _, d := range decisions {
			w.engine.Settle(d, d.Apply(epoch))
		}
	}
}

func (w *world) report(ctx context.Context) *report {
	return newReport(ctx, engine.Config{}, w.engine.Snapshot(), append([]metav1.Object{}, w.objects...), epoch)
}

func (r *report) named(name string) types.UID {
	for _, row := range r.rows {
		if row.Workload.Name == name {
			return row.Workload.UID
		}
	}
	return ""
}

// brief is an answer in one line, for somebody who may read only the job's own namespace.
func (r *report) brief(name string) string {
	at := r.find(r.named(name))
	why := r.why(at, func(namespace string) bool { return namespace == r.rows[at].Workload.Namespace })
	text := fmt.Sprint(why.State, " #", why.Position)
	if why.EstimatedStart != nil {
		text += fmt.Sprint(" in ", why.EstimatedStart.Sub(epoch))
	}
	for _, n := range why.Needs {
		text += fmt.Sprintf(", %s %s/%s/%s", n.Resource, &n.Asked, &n.Free, &n.Allowed)
	}
	for i, sample := range []api.Sample{why.Ahead, why.Holders} {
		if sample.Count > 0 {
			text += fmt.Sprintf(", %d %s:", sample.Count, []string{"ahead", "hold"}[i])
		}
		for _, job := range sample.Items {
			text += fmt.Sprintf(" %s(%s)", job.Name, job.State)
		}
	}
	return text + " | " + why.UnknownStart + " | " + why.NextStep
}

func TestWhy(t *testing.T) {
	strict := func(spec *kueue.ClusterQueueSpec) { spec.QueueingStrategy = kueue.StrictFIFO }
	for name, c := range map[string]struct {
		setUp func(*world)
		want  []string
	}{
		"not yet": {func(w *world) {
			w.queue("a", 3)
			w.run("a", "long", 1, 600)
			w.run("a", "short", 1, 60)
			w.run("a", "holds-up-nobody", 4, 30)
			w.run("a", "first", 2, 30)
			w.run("a", "it", 2, 30)
		}, []string{"Waiting #2 in 1m30s, cpu 2/1/3, 1 ahead: first(Waiting), 2 hold: short(Running) long(Running) |  | Wait"}},
		"a borrower without a limit is not named": {func(w *world) {
			w.queue("a", 1, inCohort)
			w.queue("b", 1, inCohort)
			w.queue("elsewhere", 1)
			w.run("elsewhere", "bystander", 1, 0)
			w.run("b", "secret", 2, 0)
			w.run("a", "it", 1, 0)
		}, []string{"Waiting #1, cpu 1/0/2, 1 hold: (Running) | It starts after a job in another namespace, which has no time limit"}},
		"never": {func(w *world) {
			w.queue("a", 2)
			w.run("a", "other", 1, 0)
			w.run("a", "it", 3, 0)
		}, []string{"Never #0, cpu 3/1/2 | It would not start", "no more than is allowed"}},
		"behind one that never starts": {func(w *world) {
			w.queue("a", 2, strict)
			w.run("a", "huge", 3, 0)
			w.run("a", "it", 1, 0)
		}, []string{"Blocked #2, cpu 1/2/2, 1 ahead: huge(Never) | It stands behind"}},
		"a queue on hold": {func(w *world) {
			w.queue("a", 2, func(spec *kueue.ClusterQueueSpec) { spec.StopPolicy = kueue.Hold })
			w.run("a", "it", 1, 0)
		}, []string{"Blocked #0", "release clusterqueue/a"}},
		"no queue": {func(w *world) { w.run("a", "it", 1, 0) }, []string{"Never #0 | ", "Waiting does not help"}},
		"a cap": {func(w *world) {
			w.queue("a", 8)
			w.policy("a", sluice.QueuePolicySpec{
				DefaultRunTime: &metav1.Duration{Duration: time.Hour}, PerLocalQueue: &sluice.LocalQueueCaps{MaxResources: corev1.ResourceList{"cpu": resource.MustParse("3")}},
			})
			w.run("a", "other", 2, 0)
			w.run("a", "it", 2, 0)
		}, []string{"Waiting #1 in 1h0m0s, cpu 2/1/3, 1 hold: other(Running)"}},
		"a victim that does not stop": {func(w *world) {
			w.queue("a", 1, func(spec *kueue.ClusterQueueSpec) {
				spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority}
			})
			w.run("a", "victim", 1, 0)
			w.run("a", "it", 1, 0, func(wl *kueue.Workload) { wl.Spec.Priority = new(int32(1)) })
		}, []string{"Waiting #1 in 0s, cpu 1/0/1, 1 hold: victim(Stopping)"}},
		"an admission in flight keeps its quota": {func(w *world) {
			w.queue("a", 1)
			w.submit("a", "lucky", 1, 60)
			w.engine.Decide(epoch)
			w.submit("a", "it", 1, 0, func(wl *kueue.Workload) { wl.Spec.Priority = new(int32(1)) })
		}, []string{"Waiting #1 in 1m0s, cpu 1/0/1, 1 hold: lucky(Running)"}},
		"a refused admission": {func(w *world) {
			w.queue("a", 1)
			w.submit("a", "it", 1, 60, func(wl *kueue.Workload) {
				workload.SetCondition(wl, workload.QuotaReserved, false, workload.ReasonRefused, "No", epoch)
			})
		}, []string{"Blocked #0 | There is quota, but its admission cannot be stored"}},
		"on a follower that is ahead of the leader": {func(w *world) {
			w.queue("a", 1)
			w.submit("a", "it", 1, 60)
		}, []string{"Starting #0 in 0s |"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			c.setUp(w)
			got := w.report(t.Context()).brief("it")
			for _, want := range c.want {
				if !strings.Contains(got, want) {
					t.Errorf("got  %s\nwant %s", got, want)
				}
			}
		})
	}
}

func TestAForecastThatIsCutShortInventsNothing(t *testing.T) {
	w := newWorld()
	w.queue("a", 1)
	w.run("a", "other", 1, 60)
	w.run("a", "it", 1, 60)
	w.run("a", "huge", 2, 60)
	ended, end := context.WithCancel(t.Context())
	end()
	for name, want := range map[string]string{
		"it":   "Waiting #1, cpu 1/0/1, 1 hold: other(Running) | The forecast stops",
		"huge": "Never #0, cpu 2/0/1 | It would not start even if nothing else ran | Ask for no more",
	} {
		if got := w.report(ended).brief(name); !strings.HasPrefix(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestListsShowOnlyWhatIsInScope(t *testing.T) {
	w := newWorld()
	w.queue("a", 1, inCohort)
	w.queue("b", 3, inCohort)
	w.add(&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "guest", Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: "a"}})
	w.run("b", "secret-b", 1, 60)
	w.run("a", "runs", 2, 60)
	w.run("guest", "secret-guest", 2, 60)
	w.run("a", "waits", 2, 60)
	r := w.report(t.Context())

	tree := func(queues *api.Queues) (lines []string) {
		for _, q := range queues.Items {
			line := fmt.Sprintf("%d %s %s/%s %d+%d", q.Depth, q.Kind, q.Namespace, q.Name, q.Running, q.Waiting)
			for _, quota := range q.Quotas {
				line += " used " + quota.Used.String()
				if quota.Free != nil {
					line += fmt.Sprintf(" of %s, borrowed %s, free %s", quota.Nominal, quota.Borrowed, quota.Free)
				}
			}
			lines = append(lines, line)
		}
		return lines
	}
	want := []string{"0 Cohort /all 2+2 used 3 of 4, borrowed 0, free 1", "1 ClusterQueue /a 1+2 used 2 of 1, borrowed 1, free 1", "2 LocalQueue a/main 1+1 used 2"}
	if diff := cmp.Diff(want, tree(r.queueTree("a", false))); diff != "" {
		t.Error(diff)
	}
	if got := tree(r.queueTree(metav1.NamespaceAll, true)); len(got) != 6 {
		t.Errorf("an administrator sees %q", got)
	}

	own := r.jobs("a", sluice.QueueReviewSpec{AllNamespaces: true})
	text, _ := json.Marshal([]any{own, r.why(r.find(r.named("waits")), func(namespace string) bool { return namespace == "a" })})
	if len(own.Items) != 2 || own.Items[1].Position != 2 || own.Hidden != 1 || strings.Contains(string(text), "secret") || strings.Contains(string(text), "guest") {
		t.Errorf("namespace a sees %s", text)
	}
	if some := r.jobs(metav1.NamespaceAll, sluice.QueueReviewSpec{ClusterQueue: "a", Limit: 2}); len(some.Items) != 2 || some.Items[1].Name != "secret-guest" || some.Omitted != 1 {
		t.Errorf("the first two of ClusterQueue a are %+v", some)
	}
}

func TestALongListIsCutAndTheRestCounted(t *testing.T) {
	const listed, beyondLimit = 1000, 7
	jobs, noise, random := api.Jobs{Omitted: beyondLimit}, make([]byte, 2*largestAnswer/listed), rand.NewChaCha8([32]byte{})
	for i := range listed {
		_, _ = random.Read(noise) // It never fails.
		jobs.Items = append(jobs.Items, api.Job{Position: i + 1, Cause: hex.EncodeToString(noise)})
	}
	data, err := packFirst(&jobs)
	if err != nil || len(data) > largestAnswer || len(data) < largestAnswer/2 {
		t.Fatalf("got %d bytes and %v, want nearly %d", len(data), err, largestAnswer)
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	var got api.Jobs
	if err := json.NewDecoder(text).Decode(&got); err != nil {
		t.Fatal(err)
	}
	if kept := len(got.Items); got.Items[kept-1].Position != kept || kept+got.Omitted != listed+beyondLimit {
		t.Errorf("got %d jobs up to position %d, and %d omitted", kept, got.Items[kept-1].Position, got.Omitted)
	}
}

func TestAskingInALoopTakesASmallShareAndLeavesNothing(t *testing.T) {
	const takes, lasts = 200 * time.Millisecond, 10 * time.Minute
	for name, suits := range map[string]bool{"content with any report": true, "never content": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var made, waited atomic.Int64
				r := newReportCache(func(context.Context) *report {
					made.Add(1)
					began := time.Now()
					time.Sleep(takes)
					return &report{basis: api.Basis{Time: metav1.NewTime(began)}}
				})
				go r.run(t.Context())
				var askers sync.WaitGroup
				for range 3 {
					askers.Go(func() {
						for end := time.Now().Add(lasts); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
							asked := time.Now()
							got, err := r.get(t.Context(), func(*report) bool { return suits })
							if err != nil || time.Since(got.basis.Time.Time) > expiredAfter*takes {
								t.Errorf("got %v and %v at %v", got, err, time.Now())
								return
							}
							if time.Since(asked) > 0 {
								waited.Add(1)
							}
						}
					})
				}
				askers.Wait()
				if share := float64(made.Load()) * takes.Seconds() / lasts.Seconds(); share > 0.105 {
					t.Errorf("reports took %.0f%% of the time", 100*share)
				}
				if suits && waited.Load() > 3 {
					t.Errorf("%d asks waited, want only the first of each asker", waited.Load())
				}
				time.Sleep(time.Minute)
				if r.latest.Load() != nil {
					t.Error("a report is kept although nobody asks")
				}
			})
		})
	}
}

// BenchmarkBehind10000 measures the parts of an answer: what admission waits for, a new report, and the answers
// from one that is there.
func BenchmarkBehind10000(b *testing.B) {
	for _, queue := range []string{"unlimited", "limited", "backfill"} {
		w := newWorld()
		w.queue("a", 64)
		w.policy("a", sluice.QueuePolicySpec{Backfill: queue == "backfill"})
		for i := range 10_000 {
			w.submit("a", fmt.Sprint("job-", i), 1+i%8, map[string]int{"limited": 60 + i*7919%3600, "backfill": 900 << (i * 7919 % 5)}[queue])
		}
		w.settle()
		r := w.report(b.Context())
		for name, part := range map[string]func(){
			"fork":   func() { w.engine.Snapshot() },
			"report": func() { r = w.report(b.Context()) },
			"why":    func() { _, _ = packed.Encode(r.why(len(r.rows)-1, func(string) bool { return true })) },
			"jobs":   func() { _, _ = packed.Encode(r.jobs("a", sluice.QueueReviewSpec{})) },
		} {
			b.Run(queue+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					part()
				}
			})
		}
	}
}

package responder

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// longestExactForecast is the computing time after which a forecast goes on in a hurry, and gives only rough starts.
	longestExactForecast = 250 * time.Millisecond
	// leastExactSteps are played in full however long they take, so that a busy machine does not change the nearest starts.
	leastExactSteps = 100
	// longestForecast bounds all its computing time. Jobs that it has not reached by then get no estimate.
	longestForecast = 3 * time.Second
)

// report describes all queues and Workloads at one moment. It never changes, so answers read it without a lock.
type report struct {
	basis api.Basis
	// rows are in the order of api.Jobs.
	rows []row
	// rowNumbers has the index of each row plus one, by the UID of its Workload.
	rowNumbers map[types.UID]int

	cohorts []cohort
	queues  map[string]*clusterQueue
	locals  map[types.NamespacedName]*localQueue
}

// row is one Workload: where it stands now, and what the forecast says of it.
type row struct {
	engine.Standing
	// outcome is empty if the forecast has not reached it.
	outcome    forecast.Outcome
	start, end time.Time
	blocker    *kueue.Workload
	overtaken  bool
	rough      bool
	// reserved means that its run ends because a NodeReservation begins.
	reserved bool
	// unbound means that a pod which it has started has no node.
	unbound bool
	// growth is the row of the growth of an elastic job, or nil.
	growth *row
}

type jobCounts struct{ running, waiting int }

type cohort struct {
	name  string
	above []string
	rooms []engine.Room
	share *int64
}

type clusterQueue struct {
	engine.ClusterQueueReport
	jobCounts
	rooms        []engine.Room
	balances     []rules.Balance
	overrides    []engine.Override
	reservations []*sluice.NodeReservation
	// first is the index of the queue's first row. The rows of its Workloads withQuota come first.
	first, withQuota int
	// namespaces are those with a LocalQueue that leads here.
	namespaces sets.Set[string]
}

type localQueue struct {
	engine.LocalQueueReport
	jobCounts
}

// emptyReport returns a report, and the input of a forecast that fills in the present.
func emptyReport(config engine.Config, snapshot engine.Snapshot, objects []metav1.Object, now time.Time) (*report, forecast.Input) {
	for _, wl := range snapshot.Workloads(now) {
		objects = append(objects, wl)
	}
	r := &report{basis: api.Basis{Time: metav1.NewTime(now)}, queues: map[string]*clusterQueue{}, locals: map[types.NamespacedName]*localQueue{}}
	return r, forecast.Input{Config: config, Now: now, Objects: objects, Memory: snapshot.Memory, Look: r.readView}
}

// newPresentReport returns a report whose rows have no outcomes and no estimates.
func newPresentReport(ctx context.Context, config engine.Config, snapshot engine.Snapshot, objects []metav1.Object, now time.Time) *report {
	r, input := emptyReport(config, snapshot, objects, now)
	forecast.Look(ctx, input)
	return r
}

func newReport(ctx context.Context, config engine.Config, snapshot engine.Snapshot, objects []metav1.Object, now time.Time) *report {
	r, input := emptyReport(config, snapshot, objects, now)
	began, steps := time.Now(), 0
	input.Hurry = func() bool {
		steps++
		return steps > leastExactSteps && time.Since(began) > longestExactForecast
	}
	// A forecast that is cut short still has the nearest starts.
	played, _ := forecast.Play(ctx, input)
	r.basis.Assumptions = played.Assumptions
	r.findUnboundPods(objects)
	for _, e := range played.Estimates {
		if at := r.find(e.Workload.UID); at >= 0 {
			row := &r.rows[at]
			row.outcome, row.start, row.rough, row.blocker, row.overtaken = e.Outcome, e.Start, e.Rough, e.Blocker, e.Overtaken
			for _, run := range e.Runs {
				if run.Start.Equal(e.Start) {
					row.end, row.reserved = run.End, run.Eviction != nil && run.Eviction.Reason == workload.ReasonNodesReserved
				}
			}
		}
	}
	return r
}

func (r *report) readView(view engine.View) {
	for _, name := range view.Cohorts() {
		seen, _ := view.Cohort(name)
		r.cohorts = append(r.cohorts, cohort{name: name, above: seen.Cohorts, rooms: view.CohortRoom(name), share: seen.WeightedShare})
	}
	for _, name := range view.ClusterQueues() {
		seen, _ := view.ClusterQueue(name)
		r.queues[name] = &clusterQueue{
			ClusterQueueReport: seen, rooms: view.QueueRoom(name), balances: view.Balances(name, r.basis.Time.Time),
			overrides: view.Overrides(name), reservations: view.Reservations(name), namespaces: sets.New[string](),
		}
	}
	for _, name := range view.LocalQueues() {
		seen, _ := view.LocalQueue(name)
		r.locals[name] = &localQueue{LocalQueueReport: seen}
		if q := r.queues[seen.Object.Spec.ClusterQueue]; q != nil {
			q.namespaces.Insert(name.Namespace)
		}
	}
	standings := view.Standings()
	r.rows, r.rowNumbers = make([]row, len(standings)), make(map[types.UID]int, len(standings))
	for i, s := range standings {
		r.rows[i].Standing, r.rowNumbers[s.Workload.UID] = s, i+1
		if q := r.queues[s.ClusterQueue]; q != nil {
			if i == 0 || standings[i-1].ClusterQueue != s.ClusterQueue {
				q.first = i
			}
			if s.Admission != nil {
				q.withQuota++
			}
			q.count(s)
		}
		if local := r.localOf(s.Workload); local != nil {
			local.count(s)
		}
	}
	for i, s := range standings {
		if at := r.find(s.Predecessor); at >= 0 {
			r.rows[at].growth = &r.rows[i]
		}
	}
}

func (h *jobCounts) count(s engine.Standing) {
	switch {
	case s.Predecessor != "":
	case s.Admission != nil:
		h.running++
	default:
		h.waiting++
	}
}

func (r *report) localOf(wl *kueue.Workload) *localQueue {
	return r.locals[types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}]
}

// find returns the index of a Workload's row, or -1.
func (r *report) find(uid types.UID) int { return r.rowNumbers[uid] - 1 }

func (r *row) job() api.Job {
	job := api.StoredJob(r.Workload)
	job.ClusterQueue, job.Position = r.ClusterQueue, r.Position
	r.showPods(&job)
	if !workload.HasQuota(r.Workload) && !workload.Is(r.Workload, workload.Finished) {
		job.Requests = api.TotalRequests(r.Requests)
		job.State, job.Reason, job.Cause = r.waitingState(job)
	}
	// The forecast takes admission checks to pass at once, so its estimate for a job that waits for them would mislead.
	checking := job.State == api.Starting && workload.HasQuota(r.Workload)
	if checking && r.Cause.Message() != "" {
		job.Reason, job.Cause, checking = api.ReasonFor(r.Cause), r.Cause.Message(), false
	}
	if job.State == api.Waiting || job.State == api.Stopping || job.State == api.Starting && !checking {
		job.EstimatedStart, job.EstimatedEnd, job.RoughEstimate = api.TimeOrNil(r.start), api.TimeOrNil(r.end), r.rough
	}
	if r.reserved && job.State == api.Running {
		job.StopsAt = api.TimeOrNil(r.end)
	}
	if r.growth != nil {
		job.SetGrowth(r.Workload, r.growth.Workload, r.growth.job())
	}
	if r.unbound && job.State == api.Running {
		job.Reason, job.Cause = api.ReasonPodsPending, cmp.Or(job.Cause, "It is admitted, but some of its pods have no node")
	}
	return job
}

// waitingState corrects the state, reason and cause that the stored Workload gives a job without quota.
func (r *row) waitingState(stored api.Job) (_ api.State, reason, message string) {
	reason, message = cmp.Or(api.ReasonFor(r.Cause), stored.Reason), cmp.Or(r.Cause.WithUnusableLast(r.Unusable).Message(), stored.Cause)
	if !workload.Active(r.Workload) {
		// The engine does not know who has deactivated it.
		reason, message = stored.Reason, stored.Cause
	}
	reserved := workload.Condition(r.Workload, workload.QuotaReserved)
	switch {
	// The forecast's copy of the engine does not know that the API server refused the admission. The stored reason does.
	case r.outcome == forecast.Starts && reserved != nil && reserved.Reason == workload.ReasonRefused:
		return api.Blocked, string(cause.WriteRefused), stored.Cause
	case r.Admission != nil:
		return api.Starting, "", "There is quota, and it is being admitted"
	case r.Cause.Is(cause.NodesDown):
		return api.Blocked, reason, message
	case r.outcome == forecast.Never, r.outcome == "" && r.Cause.Never():
		return api.Never, reason, message
	case r.outcome == forecast.Blocked && r.Cause.Is(cause.Dependency):
		return api.Waiting, reason, message
	case r.outcome == forecast.Blocked:
		return api.Blocked, reason, message
	case r.outcome == "":
		return stored.State, reason, message
	}
	return api.Waiting, reason, message
}

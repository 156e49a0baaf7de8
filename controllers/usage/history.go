package usage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// These bound the size of a ledger, and beyond them the oldest go. Forgetting an unfinished job leaves its earlier runs out of its
// record. Forgetting that one is recorded can only make a second record, which readers skip.
const (
	mostUnfinished = 2000
	mostRecorded   = 2000
)

// addHistory adds the runs of a batch to the records of their jobs, and completes those of the jobs that have ended.
func (e *edit) addHistory(b batch) {
	if e.recent.Unfinished == nil {
		e.recent.Unfinished = map[string]*ledger.Unfinished{}
	}
	if e.recent.Recorded == nil {
		e.recent.Recorded = map[string]ledger.Recorded{}
	}
	var fresh []*end
	for _, ended := range b.ends {
		if e.isNew(ended) {
			fresh = append(fresh, ended)
		} else if i := slices.IndexFunc(e.recent.Jobs, func(r ledger.Record) bool { return !ended.stale && r.ID == ended.id }); i >= 0 {
			// The write that stored it got no answer, so it has not been logged.
			e.records = append(e.records, e.recent.Jobs[i])
		}
	}
	inBatch := e.addRuns(b)
	slices.SortFunc(fresh, func(a, b *end) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.id, b.id)) })
	for _, ended := range fresh {
		e.record(ended)
	}
	e.recordVanished(inBatch)

	maps.DeleteFunc(e.recent.Recorded, func(id string, recorded ledger.Recorded) bool {
		wl := e.workload(recorded.Workload)
		return recorded.At <= e.want.CountedUntil.Unix() && !inBatch.Has(id) && (over(wl) || recordID(wl) != id)
	})
	dropOldest(e.recent.Recorded, mostRecorded, func(r ledger.Recorded) int64 { return r.At })
	dropOldest(e.recent.Unfinished, mostUnfinished, func(u *ledger.Unfinished) int64 { return u.End })
}

// isNew reports whether a job still lacks its record. One that was over before this leader began has it if the ledger has
// counted beyond its end.
func (e *edit) isNew(ended *end) bool {
	_, recorded := e.recent.Recorded[ended.id]
	return !recorded && (!ended.stale || ended.at > e.read.CountedUntil.Unix())
}

// addRuns returns the IDs of all jobs that have a run in the batch.
func (e *edit) addRuns(b batch) sets.Set[string] {
	jobs, erased := sets.New[string](), []run(nil)
	for key, some := range b.runs {
		for _, r := range some {
			jobs.Insert(r.job)
			_, recorded := e.recent.Recorded[r.job]
			ending := b.ends[r.job] != nil && e.isNew(b.ends[r.job])
			// An earlier leader has dealt with a stale run that the ledger has.
			known := r.stale && r.to <= ledger.CountedUntil(e.read, key) && !ending
			if r.job != "" && !r.shown && !recorded && !known {
				erased = append(erased, r)
			}
		}
	}
	slices.SortFunc(erased, func(a, b run) int { return cmp.Or(cmp.Compare(a.began, b.began), cmp.Compare(a.to, b.to)) })
	for _, r := range erased {
		e.addRun(r)
	}
	return jobs
}

func (e *edit) addRun(r run) {
	job := e.recent.Unfinished[r.job]
	if job == nil {
		job = begin(r.of)
	}
	until, start := &job.PodsUntil, int64(0)
	if !r.ofPods {
		until, start = &job.Until, max(workload.RunStart(r.of).Unix(), queuedAt(r.of))
	}
	seconds := max(r.to-max(r.began, *until), 0)
	if seconds == 0 && start <= job.LastStart {
		return
	}
	e.recent.Unfinished[r.job], e.changed = job, true
	describe(job, r.job, r.of)
	*until, job.End, job.ClusterQueue = max(*until, r.to), max(job.End, r.to), r.of.Status.Admission.ClusterQueue
	if start > job.LastStart {
		job.Start, job.LastStart = cmp.Or(job.Start, start), start
		job.Runs++
	}
	if !r.ofPods {
		job.RunSeconds += seconds
	}
	for _, charge := range r.charges {
		job.Used.Add(ledger.Sums{charge.Resource: float64(charge.Amount) * float64(seconds)})
		if i, listed := slices.BinarySearch(job.Flavors, charge.Flavor); !listed {
			job.Flavors = slices.Insert(job.Flavors, i, charge.Flavor)
		}
	}
}

func (e *edit) record(ended *end) {
	job, ran := e.recent.Unfinished[ended.id]
	switch {
	case ended.moved && !ran:
		return
	case !ran:
		job = begin(ended.of)
	}
	describe(job, ended.id, ended.of)
	job.End = endedAt(ended.of, ended.at)
	job.Outcome, job.Message = ended.outcome(e.goesOn)
	if ended.moved {
		// The job may come back, and end here under its own ID.
		job.ID = fmt.Sprint(job.ID, "@", ended.at)
	} else {
		e.recent.Recorded[ended.id] = ledger.Recorded{Workload: ended.of.Name, At: ended.at, Final: ended.final}
	}
	e.complete(ended.id, job.Record)
}

// recordVanished completes the records of the jobs that went while no leader watched.
func (e *edit) recordVanished(inBatch sets.Set[string]) {
	if e.openJobs == nil {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(e.recent.Unfinished)) {
		queue, open := e.openJobs[id]
		if job := e.recent.Unfinished[id]; queue != e.read.Name && !inBatch.Has(id) {
			job.Outcome = ledger.Deleted
			if open {
				job.Outcome = ledger.Requeued
			}
			e.complete(id, job.Record)
		}
	}
}

func (e *edit) complete(id string, record ledger.Record) {
	delete(e.recent.Unfinished, id)
	e.recent.Jobs, e.records, e.changed = append(e.recent.Jobs, record), append(e.records, record), true
}

func dropOldest[V any](all map[string]V, most int, age func(V) int64) {
	if len(all) <= most {
		return
	}
	ids := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(cmp.Compare(age(all[a]), age(all[b])), cmp.Compare(a, b)) })
	for _, id := range ids[:len(ids)-most] {
		delete(all, id)
	}
}

// logRecord writes the one line from which a job can be archived.
func logRecord(ctx context.Context, queue types.NamespacedName, r *ledger.Record) {
	moment := func(at int64) string {
		if at == 0 {
			return ""
		}
		return time.Unix(at, 0).UTC().Format(time.RFC3339)
	}
	klog.FromContext(ctx).Info("Job ended", "job", klog.KRef(queue.Namespace, r.Name), "kind", r.Kind, "workload", klog.KRef(queue.Namespace, r.Workload), "queue", queue.Name,
		"id", r.ID, "user", r.User, "clusterQueue", r.ClusterQueue, "flavors", r.Flavors, "priority", r.Priority, "outcome", r.Outcome, "cause", r.Message,
		"queuedAt", moment(r.QueuedAt), "start", moment(r.Start), "end", moment(r.End), "waitSeconds", r.WaitSeconds(), "runSeconds", r.RunSeconds,
		"runs", r.Runs, "evictions", r.Evictions, "resourceHours", r.Used.Hours())
}

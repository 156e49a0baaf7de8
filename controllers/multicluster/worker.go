package multicluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// statusDelay batches the changes to a remote job's status, because each sync reads the original live.
	statusDelay = 500 * time.Millisecond
	// Forgetting an obstacle costs one more try and one repeated warning.
	rememberedObstacles = 1 << 13
)

// worker is the loop of one connection. Its keys are the names of Workloads, which are the same on both sides.
type worker struct {
	*remote.Link
	c    *Controller
	loop *loop.Loop[cache.ObjectName]
	// copies writes the worker's Workloads.
	copies *workloadsync.Store
	// obstacles maps the UID of a Workload to its last *obstacle.
	obstacles *lru.Cache
	began     time.Time

	mu      sync.Mutex // Guards records and what it points to.
	records map[cache.ObjectName]*record
}

// record is what events have told about one key. It lasts until nothing of that name is left on the worker.
type record struct {
	// jobs has the kind of each remote object, by name. The object may no longer be there.
	jobs map[string]schema.GroupVersionKind
	// finished is the copy as it ended, since the worker may delete it before a sync has seen that.
	finished *kueue.Workload
	// missingSince is when a sync first found no copy.
	missingSince time.Time
	// deleted is whether the manager's Workload was seen to go.
	deleted bool
}

func (c *Controller) newWorker(link *remote.Link) remote.Handler {
	w := &worker{
		Link: link, c: c, began: c.clock.Now(), obstacles: lru.New(rememberedObstacles), records: map[cache.ObjectName]*record{},
		copies: &workloadsync.Store{Workloads: write.Workloads{Writer: link.Writer, Client: link.Client, Metadata: link.Metadata}},
	}
	// The loop has no metrics, because series that are named after workers would outlive them.
	w.loop = loop.New("dispatch-to-worker", loop.Options{Workers: c.opts.Loop.Workers, Clock: c.clock}, w.sync)
	return w
}

// Run syncs until the connection ends.
func (w *worker) Run(ctx context.Context) {
	w.c.workers.Store(w.Name, w)
	defer w.c.workers.Delete(w.Name)
	w.c.workerChanged(w.Name)
	var collecting sync.WaitGroup
	defer collecting.Wait()
	if w.c.opts.GCInterval > 0 {
		collecting.Go(func() { loop.Every(ctx, "worker-orphans", w.c.clock, w.c.opts.GCInterval, w.addOrphans) })
	}
	w.loop.Run(ctx)
}

// addOrphans syncs what the worker has under names that no Workload on the manager has.
func (w *worker) addOrphans(context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.records {
		if w.c.writes.Cached(name.Namespace, name.Name) == nil {
			w.loop.Add(name)
		}
	}
}

// note edits the record of a key, and returns a copy of it.
func (w *worker) note(name cache.ObjectName, edit func(*record)) record {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.records[name]
	if r == nil {
		r = &record{jobs: map[string]schema.GroupVersionKind{}}
		w.records[name] = r
	}
	edit(r)
	return *r
}

func (w *worker) noteDeleted(name cache.ObjectName) {
	w.note(name, func(r *record) { r.deleted = true })
	w.loop.Add(name)
}

// WorkloadTouched also tells the manager's loop, since the worker may have admitted the copy.
func (w *worker) WorkloadTouched(copied *kueue.Workload) {
	name := cache.MetaObjectToName(copied)
	w.note(name, func(r *record) {
		r.finished, r.missingSince = nil, time.Time{}
		if workload.Is(copied, workload.Finished) {
			r.finished = copied
		}
	})
	w.loop.Add(name)
	if wl := w.c.writes.Cached(name.Namespace, name.Name); wl != nil && w.c.factsOf(wl).needsWorker() {
		w.c.loop.Add(keyOf(wl))
	}
}

// JobTouched syncs the Workloads under which a remote object was sent.
func (w *worker) JobTouched(copied object) {
	delay := statusDelay
	if copied.GetDeletionTimestamp() != nil {
		delay = 0
	}
	// The autoscaler of an elastic job may have edited its child.
	if workload.Elastic(copied) {
		if owner := metav1.GetControllerOfNoCopy(copied); owner != nil {
			if jobs, err := w.Jobs(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)); err == nil {
				parent, _ := jobs.Cached.Namespace(copied.GetNamespace()).Get(owner.Name) // A lister fails only for an object that does not exist.
				copied = cmp.Or(parent, copied)
			}
		}
	}
	for _, under := range workloadsOf(copied) {
		name := cache.NewObjectName(copied.GetNamespace(), under)
		w.note(name, func(r *record) { r.jobs[copied.GetName()] = copied.GroupVersionKind() })
		w.loop.AddAfter(name, delay)
	}
}

func (w *worker) sync(ctx context.Context, name cache.ObjectName) error {
	wl := w.c.writes.Cached(name.Namespace, name.Name)
	if wl == nil {
		return w.collect(ctx, name)
	}
	if w.c.writes.Writer.Outdated(wl) {
		return write.ErrStale
	}
	f, here := w.c.factsOf(wl), w.gather(wl)
	switch f.dutyOf(w.Name) {
	case offer:
		return w.offer(ctx, f, here)
	case run:
		return w.run(ctx, assignment{facts: f, workerFacts: here})
	case withdraw:
		err := w.withdraw(ctx, f)
		if refused(err) && !apierrors.IsNotFound(err) {
			w.warn(wl, "The job cannot be taken off worker "+w.Name+": "+err.Error())
		}
		return err
	case clean:
		return w.clean(ctx, name, here.copied)
	default:
		return nil
	}
}

// gather reads only caches.
func (w *worker) gather(wl *kueue.Workload) workerFacts {
	here := workerFacts{name: w.Name, loopBegan: w.began, copied: w.cachedCopy(wl.Namespace, wl.Name)}
	here.copyOutdated = here.copied != nil && w.Writer.Outdated(here.copied)
	last, _ := w.obstacles.Get(wl.UID)
	here.obstacle, _ = last.(*obstacle)
	return here
}

// apply carries out a step, except for its action.
func (w *worker) apply(ctx context.Context, wl *kueue.Workload, s step) error {
	if s.warning != "" {
		w.warn(wl, s.warning)
	}
	w.noteObstacle(wl, s.obstacle)
	w.syncAt(wl, s.deadline)
	_, err := w.c.store(ctx, wl, s)
	return err
}

func (w *worker) warn(wl *kueue.Workload, message string) {
	w.c.writes.Writer.Warn(write.JobRef(wl), eventReason, message)
}

func (w *worker) syncAt(wl *kueue.Workload, deadline time.Time) {
	if !deadline.IsZero() {
		w.loop.AddAfter(cache.MetaObjectToName(wl), deadline.Sub(w.c.clock.Now()))
	}
}

// noteObstacle, unless found is nil, keeps wl from this worker for a while. It tells the job's author once of each cause.
func (w *worker) noteObstacle(wl *kueue.Workload, found *obstacle) {
	if found == nil {
		return
	}
	last, known := w.obstacles.Get(wl.UID)
	w.obstacles.Add(wl.UID, found)
	if !known || last.(*obstacle).cause != found.cause {
		w.warn(wl, "Worker "+w.Name+" cannot take the job for now: "+found.cause)
		w.c.loop.Add(keyOf(wl))
	}
	w.syncAt(wl, found.until)
}

// ours reports whether this manager made a remote object.
func (w *worker) ours(obj metav1.Object) bool {
	return obj.GetLabels()[workload.OriginLabel] == w.c.opts.Origin
}

func (w *worker) cachedCopy(namespace, name string) *kueue.Workload {
	copied, _ := w.Workloads.Workloads(namespace).Get(name) // A lister fails only for an object that does not exist.
	return copied
}

// liveCopy returns nil unless the worker has a Workload of that name which this manager made.
func (w *worker) liveCopy(ctx context.Context, name cache.ObjectName) (*kueue.Workload, error) {
	copied, err := w.copies.Live(ctx, name.Namespace, name.Name)
	if copied == nil || !w.ours(copied) {
		return nil, err
	}
	return copied, nil
}

// cachedJobs returns, by name, the remote objects that were sent under a Workload.
func (w *worker) cachedJobs(name cache.ObjectName) map[string]object {
	var kinds map[string]schema.GroupVersionKind
	w.note(name, func(r *record) { kinds = maps.Clone(r.jobs) })
	found := map[string]object{}
	for jobName, kind := range kinds {
		if copied := w.cachedJob(name, jobName, kind); copied != nil {
			found[jobName] = copied
		}
	}
	return found
}

func (w *worker) cachedJob(under cache.ObjectName, name string, kind schema.GroupVersionKind) object {
	if jobs, err := w.Jobs(kind); err == nil {
		if copied, err := jobs.Cached.Namespace(under.Namespace).Get(name); err == nil && slices.Contains(workloadsOf(copied), under.Name) {
			return copied
		}
	}
	return nil
}

// liveJobs is cachedJobs for the decisions that a stale cache would make harmful.
func (w *worker) liveJobs(ctx context.Context, wl *kueue.Workload, j job, jobs *remote.Jobs) (map[string]object, error) {
	opts := metav1.ListOptions{LabelSelector: labels.Set{workload.OriginLabel: w.c.opts.Origin}.String()}
	if !j.group {
		opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", j.Name).String()
	}
	list, err := jobs.Client.Namespace(j.Namespace).List(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("listing the copies of %s %s: %w", j.gvk.Kind, j.ObjectName, err)
	}
	found := map[string]object{}
	for _, copied := range list.Items {
		if slices.Contains(workloadsOf(&copied), wl.Name) {
			found[copied.GetName()] = &copied
		}
	}
	return found, nil
}

// liveJob returns the object of that name on the worker, whoever made it, or nil.
func liveJob(ctx context.Context, jobs *remote.Jobs, j job, name string) (object, error) {
	found, err := jobs.Client.Namespace(j.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s/%s: %w", j.gvk.Kind, j.Namespace, name, err)
	}
	return found, nil
}

package multicluster

import (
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
	"k8s.io/apimachinery/pkg/util/wait"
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
	// statusDelay gathers the changes to a remote job's status, as each sync reads the original live.
	statusDelay = 500 * time.Millisecond
	// Forgetting an obstacle costs one more try and one repeated warning.
	rememberedObstacles = 1 << 13
	// leeway lets a worker's loop have its try, however short LostTimeout is.
	leeway = 10 * time.Second
)

// worker is the loop of one connection. Its keys are the names of Workloads, which are the same on both sides.
type worker struct {
	*remote.Link
	c    *Controller
	loop *loop.Loop[cache.ObjectName]
	// copies writes the worker's Workloads.
	copies *workloadsync.Store
	// obstacles maps the UID of a Workload to its obstacle.
	obstacles *lru.Cache
	// served is when the loop began.
	served time.Time

	mu     sync.Mutex // Guards traces and what it points to.
	traces map[cache.ObjectName]*trace
}

// trace is what events have told about one key. It lasts until nothing of that name is left on the worker.
type trace struct {
	// jobs has the kind of each remote object, by name. It may no longer be there.
	jobs map[string]schema.GroupVersionKind
	// finished is the copy as it ended, since it may be collected before a sync has seen that.
	finished *kueue.Workload
	// missed is when a sync first found no copy.
	missed time.Time
	// deleted is whether the manager's Workload was seen to go.
	deleted bool
}

// serve runs the loop of a worker until its link ends.
func (c *Controller) serve(ctx context.Context, link *remote.Link) {
	w := &worker{
		Link: link, c: c, served: time.Now(), obstacles: lru.New(rememberedObstacles), traces: map[cache.ObjectName]*trace{},
		copies: &workloadsync.Store{Workloads: write.Workloads{Writer: link.Writer, Client: link.Client, Count: func(_, _ *kueue.Workload) {}}},
	}
	// Series named after workers would outlive them.
	w.loop = loop.New("dispatch-to-worker", loop.Options{Workers: c.opts.Loop.Workers}, w.sync)
	c.workers.Store(link.Name, w)
	defer c.workers.Delete(link.Name)
	w.addRemote()
	c.workerChanged(link.Name)
	var collecting sync.WaitGroup
	defer collecting.Wait()
	if c.opts.GCInterval > 0 {
		collecting.Go(func() { wait.Until(w.addOrphans, c.opts.GCInterval, ctx.Done()) })
	}
	w.loop.Run(ctx)
}

// timeLeft returns how much longer to wait for something that began then. Time without this connection does not count.
func (w *worker) timeLeft(began metav1.Time, patience time.Duration) time.Duration {
	return patience + leeway - min(time.Since(began.Time), time.Since(w.served))
}

// addRemote makes up for the events that came before the worker was served.
func (w *worker) addRemote() {
	for _, kind := range w.c.sendable() {
		if jobs, err := w.Jobs(kind); err == nil {
			all, _ := jobs.Cached.List(labels.Everything()) // A lister never fails to list.
			for _, job := range all {
				w.jobTouched(job)
			}
		}
	}
	all, _ := w.Workloads.List(labels.Everything())
	for _, copied := range all {
		w.copyTouched(copied)
	}
}

func (w *worker) addOrphans() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.traces {
		if w.c.writes.Cached(name.Namespace, name.Name) == nil {
			w.loop.Add(name)
		}
	}
}

// note edits the trace of a key, and returns a copy of it.
func (w *worker) note(name cache.ObjectName, edit func(*trace)) trace {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.traces[name]
	if t == nil {
		t = &trace{jobs: map[string]schema.GroupVersionKind{}}
		w.traces[name] = t
	}
	edit(t)
	return *t
}

func (w *worker) noteDeleted(name cache.ObjectName) {
	w.note(name, func(t *trace) { t.deleted = true })
	w.loop.Add(name)
}

func (w *worker) copyTouched(copied *kueue.Workload) {
	name := cache.MetaObjectToName(copied)
	w.note(name, func(t *trace) {
		if t.finished, t.missed = nil, (time.Time{}); workload.Is(copied, workload.Finished) {
			t.finished = copied
		}
	})
	w.loop.Add(name)
	if wl := w.c.writes.Cached(name.Namespace, name.Name); wl != nil && w.c.seeks(wl) {
		w.c.loop.Add(keyOf(wl))
	}
}

func (w *worker) jobTouched(copied object) {
	delay := statusDelay
	if copied.GetDeletionTimestamp() != nil {
		delay = 0
	}
	for _, under := range workloadsOf(copied) {
		name := cache.NewObjectName(copied.GetNamespace(), under)
		w.note(name, func(t *trace) { t.jobs[copied.GetName()] = copied.GroupVersionKind() })
		w.loop.AddAfter(name, delay)
	}
}

func (w *worker) sync(ctx context.Context, name cache.ObjectName) error {
	wl, copied := w.c.writes.Cached(name.Namespace, name.Name), w.cachedCopy(name.Namespace, name.Name)
	switch {
	case wl == nil:
		return w.collect(ctx, name, copied)
	case w.c.writes.Writer.Outdated(wl):
		return write.ErrStale
	case workload.Worker(wl) == w.Name && w.c.assigned(wl):
		return w.run(ctx, wl, copied)
	case wl.Status.ClusterName == w.Name && workload.HasQuota(wl) && wl.DeletionTimestamp == nil:
		// It is about to be evicted, or to be taken over from Kueue.
		return nil
	case workload.Worker(wl) == w.Name:
		err := w.withdraw(ctx, wl)
		if refused(err) && !apierrors.IsNotFound(err) {
			w.c.writes.Writer.Warn(write.JobRef(wl), eventReason, "The job cannot be taken off worker "+w.Name+": "+err.Error())
		}
		return err
	case w.c.seeks(wl) && slices.Contains(wl.Status.NominatedClusterNames, w.Name) && slices.Contains(w.c.clustersOf(wl), w.Name):
		return w.offer(ctx, wl, copied)
	default:
		return w.clean(ctx, name, copied)
	}
}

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
	w.note(name, func(t *trace) { kinds = maps.Clone(t.jobs) })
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
	for _, copied := range matching(list, func(copied object) bool { return slices.Contains(workloadsOf(copied), wl.Name) }) {
		found[copied.GetName()] = copied
	}
	return found, nil
}

// namesake returns the object of that name on the worker, whoever made it, or nil.
func namesake(ctx context.Context, jobs *remote.Jobs, j job, name string) (object, error) {
	found, err := jobs.Client.Namespace(j.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s/%s: %w", j.gvk.Kind, j.Namespace, name, err)
	}
	return found, nil
}

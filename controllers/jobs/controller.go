// Package jobs keeps every job that has a suspend switch in step with its Workload: it makes the Workload,
// starts the job once that is admitted, and stops the job and gives the quota back when it no longer is.
// It knows jobs only through their descriptors. Each sync makes at most one write to an object.
//
// A sync gathers facts (sync.go), decides on plans in pure functions (from decide.go on), and carries those out (steps.go).
package jobs

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const byJob = "job"

// Options configure a Controller.
type Options struct {
	workloadsync.Options
	Loop     loop.Options
	Metadata metadata.Interface
	// HealthyOnWorker reports whether the worker cluster that runs a Workload finds nothing wrong with its pods.
	HealthyOnWorker func(*kueue.Workload) bool
	// Ungated is told of each pod of an elastic job that starts.
	Ungated func(gate string, wl *kueue.Workload)
}

// key names a job. Earlier jobs of the same name share it, and are told apart by UID.
type key struct {
	Kind schema.GroupKind
	cache.ObjectName
}

func (k key) String() string { return k.Kind.String() + "/" + k.ObjectName.String() }

func keyOf(job *jobkind.Job) key { return key{job.Kind.GVK.GroupKind(), cache.MetaObjectToName(job)} }

// ownerKey returns the key of the controller of wl, if it has one.
func ownerKey(wl *kueue.Workload) (key, bool) {
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil {
		return key{}, false
	}
	return key{schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), cache.NewObjectName(wl.Namespace, owner.Name)}, true
}

// Controller reconciles the jobs of every kind in a registry.
type Controller struct {
	opts   Options
	kinds  *registry.Registry
	runner *workloadsync.Runner[key]
	loop   *loop.Loop[key]
	// Jobs that start or end go straight to the loop. New jobs go through arrivals, and those that seem to need nothing,
	// all of which a new leader looks at, through backlog. Both give way to the loop.
	arrivals, backlog *loop.LowPriority[key]

	workloads cache.Indexer

	// leading is false on a follower, whose loop would only collect keys.
	leading atomic.Bool
	// noPods maps the UID of a Workload to a noPodsSince.
	noPods sync.Map
	// stops maps the key of a job that has been asked to stop, and has not, to a stopProgress.
	stops sync.Map
	// succeeded maps the UID of a Workload to a succeededList, while pods are missing from it.
	succeeded sync.Map
	// outcomes maps the UID of a Workload that is not finished to its job, once that has ended. With ttlSecondsAfterFinished, the job may
	// be gone before its sync.
	outcomes sync.Map
	// ungatings maps the key of an elastic job to its ungatings, while the cache does not show them all.
	ungatings sync.Map
}

// New returns a Controller. It must be called before the factories start.
func New(kinds *registry.Registry, factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	ours, podClasses := factory.Kueue().V1beta2(), kubeFactory.Scheduling().V1().PriorityClasses()
	workloads := ours.Workloads().Informer()
	c := &Controller{opts: opts, kinds: kinds, workloads: workloads.GetIndexer()}
	c.loop = loop.New("jobs", opts.Loop, c.sync)
	var runnerErr error
	c.runner, runnerErr = workloadsync.NewRunner(c.loop, factory, kubeFactory, writes, opts.Options)
	c.arrivals, c.backlog = loop.NewLowPriority(c.loop), loop.NewLowPriority(c.loop)
	// An edit, such as a hold, must not wait behind the backlog.
	kinds.WatchJobs(c.jobTouched)
	kinds.WatchKinds(c.addAll)
	opts.Pods.Watch(c.podTouched)
	_, workloadErr := loop.Watch(workloads, c.workloadChanged)
	_, namespaceErr := loop.Watch(kubeFactory.Core().V1().Namespaces().Informer(), func(old, cur *corev1.Namespace) {
		if old != nil && cur != nil && !labels.Equals(old.Labels, cur.Labels) {
			c.addDependents(registry.InNamespace(cur.Name))
		}
	})
	return c, errors.Join(runnerErr, workloadErr, namespaceErr,
		workloads.AddIndexers(cache.Indexers{byJob: func(obj any) ([]string, error) {
			if owner, ok := ownerKey(obj.(*kueue.Workload)); ok {
				return []string{owner.String()}, nil
			}
			return nil, nil
		}}),
		loop.WatchEach(ours.WorkloadPriorityClasses().Informer(), func(class *kueue.WorkloadPriorityClass) {
			c.addDependents(registry.WithPriorityClass(class.Name))
		}),
		loop.WatchEach(podClasses.Informer(), func(class *schedulingv1.PriorityClass) {
			c.addDependents(registry.WithPriorityClass(class.Name))
		}),
	)
}

// Run syncs jobs until ctx ends, and returns once its workers have.
func (c *Controller) Run(ctx context.Context) {
	c.leading.Store(true)
	var running sync.WaitGroup
	running.Go(func() { c.loop.Run(ctx) })
	running.Go(func() { c.arrivals.Run(ctx) })
	running.Go(func() { c.backlog.Run(ctx) })
	c.addAll()
	running.Wait()
}

func (c *Controller) jobTouched(job *jobkind.Job) {
	if job.Outcome != "" {
		for _, wl := range c.workloadsOf(keyOf(job)) {
			if metav1.IsControlledBy(wl, job) && !workload.Is(wl, workload.Finished) {
				c.outcomes.Store(wl.UID, job)
			}
		}
	}
	c.route(keyOf(job), c.loop.Add)
	// The size of an elastic job may be that of its child.
	if owner := metav1.GetControllerOfNoCopy(job); owner != nil && workload.Elastic(job) {
		c.route(key{schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), cache.NewObjectName(job.Namespace, owner.Name)}, c.loop.Add)
	}
}

func (c *Controller) add(k key) { c.route(k, c.backlog.Add) }

// route asks for a sync of k, through ifSettled if its job seems to need none.
func (c *Controller) route(k key, ifSettled func(key)) {
	if !c.leading.Load() {
		return
	}
	switch job, workloads := c.cachedJob(k), c.workloadsOf(k); {
	case job != nil && len(workloads) == 0 && job.Stopped():
		c.arrivals.Add(k)
	case job != nil && len(workloads) == 1 && settled(job, workloads[0]):
		ifSettled(k)
	default:
		c.loop.Add(k)
	}
}

// cachedJob returns nil if the job is not cached, or its kind is not queued.
func (c *Controller) cachedJob(k key) *jobkind.Job {
	if store := c.kinds.Store(k.Kind); store != nil {
		return store.Cached(k.ObjectName)
	}
	return nil
}

// settled reports whether a job only waits for quota, or has ended and been dealt with.
func settled(job *jobkind.Job, wl *kueue.Workload) bool {
	switch {
	case job.DeletionTimestamp != nil || wl.DeletionTimestamp != nil || !metav1.IsControlledBy(wl, job):
		return false
	case job.Outcome != "":
		return len(wl.Finalizers) == 0 && workload.Is(wl, workload.Finished)
	default:
		return job.Stopped() && !workload.HasQuota(wl)
	}
}

func (c *Controller) addAll() {
	for _, store := range c.kinds.Stores() {
		for _, job := range store.All() {
			c.add(keyOf(job))
		}
	}
	for _, obj := range c.workloads.List() {
		if owner, ok := ownerKey(obj.(*kueue.Workload)); ok {
			c.add(owner)
		}
	}
}

func (c *Controller) addDependents(dependency registry.Dependency) {
	for _, job := range c.kinds.Find(dependency) {
		c.add(keyOf(job))
	}
}

func (c *Controller) workloadChanged(old, cur *kueue.Workload) {
	if old != nil && (cur == nil || cur.UID != old.UID || workload.Is(cur, workload.Finished)) {
		c.outcomes.Delete(old.UID)
	}
	if !c.leading.Load() {
		return
	}
	for _, wl := range []*kueue.Workload{old, cur} {
		if wl == nil {
			continue
		}
		if owner, ok := ownerKey(wl); ok {
			c.add(owner)
			for _, child := range c.descendants(metav1.GetControllerOfNoCopy(wl).UID, registry.MaxOwnerDepth) {
				c.add(keyOf(child))
			}
		}
		c.addDependents(registry.Adopting(wl.Namespace, wl.Name))
		if predecessor := workload.Predecessor(wl); predecessor != "" {
			c.addDependents(registry.Adopting(wl.Namespace, predecessor))
		}
	}
	if old != nil && (cur == nil || !workload.HasQuota(cur)) {
		c.noPods.Delete(old.UID)
		c.succeeded.Delete(old.UID)
	}
	c.runner.WorkloadChanged(old, cur)
	if old == nil || cur == nil {
		return
	}
	// Like every event, this one follows a stored write, although the check's controller made it.
	if message := pendingChecks(cur); message != "" && message != pendingChecks(old) {
		write.Detail(write.Normal(write.JobRef(cur), "UpdatedAdmissionCheck", message))(c.runner.Writer)
	}
}

// podTouched looks again at the job under whose Workload a pod was started.
func (c *Controller) podTouched(pod *live.Pod) {
	if wl := c.opts.Pods.WorkloadOf(pod); wl != nil && c.leading.Load() {
		switch owner, ok := ownerKey(wl); {
		case ok && pod.AwaitsRoom():
			c.loop.Add(owner)
		case ok:
			c.loop.AddAfter(owner, batchTime(c.cachedJob(owner), wl))
		}
	}
}

func pendingChecks(wl *kueue.Workload) string {
	var messages []string
	for _, check := range wl.Status.AdmissionChecks {
		if check.State == kueue.CheckPending && check.Message != "" && workload.HasQuota(wl) && !workload.Leaving(wl) {
			messages = append(messages, check.Name+": "+check.Message)
		}
	}
	return strings.Join(messages, "; ")
}

// workloadsOf returns the cached Workloads whose controller has the name of k.
func (c *Controller) workloadsOf(k key) []*kueue.Workload {
	return loop.Indexed[*kueue.Workload](c.workloads, byJob, k.String())
}

// batchTime returns for how long the events of a job's pods are collected before one sync. Since a sync may look at
// every pod, one for each event would take quadratic time.
func batchTime(job *jobkind.Job, wl *kueue.Workload) time.Duration {
	if job != nil && !job.Suspended && job.Outcome == "" && job.DeletionTimestamp == nil && workload.MayRun(wl) && !job.Elastic() {
		return 500 * time.Millisecond
	}
	// Quota, or a gated pod, may be waiting for a pod to go. This is no time for a small job, and 100 ms for one of 10,000 pods.
	var wait time.Duration
	for _, podSet := range wl.Spec.PodSets {
		wait += time.Duration(podSet.Count) * 10 * time.Microsecond
	}
	return min(wait, 100*time.Millisecond)
}

// Package dependencies writes into each Workload that names other jobs whether those have ended. Until they have, the engine
// keeps it out of its queue. What has been met is stored, so neither a deleted job nor a restart undoes it.
package dependencies

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/dependency"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// byAwaited indexes the Workloads that wait by the namespace and name of each job that they wait for.
	byAwaited = "dependencies/awaited"
	// byJobName indexes all Workloads by the namespace and name of their own job.
	byJobName = "dependencies/job"
)

// Controller judges dependencies.
type Controller struct {
	clock     clock.PassiveClock
	writes    write.Workloads
	client    versioned.Interface
	kinds     *registry.Registry
	workloads listers.WorkloadLister
	index     cache.Indexer
	indexJobs sync.Once
	// gone has, by name, the []goneJob that many dependents would otherwise each look up in the history.
	gone *utilcache.Expiring
	loop *loop.Loop[cache.ObjectName]
	// running is false on a follower, whose loop would otherwise collect keys for ever.
	running atomic.Bool
	// used spares a cluster without dependencies the work for each event.
	used atomic.Bool
}

// New returns a Controller that watches the informers of factory, which must not have been started.
func New(kinds *registry.Registry, factory informers.SharedInformerFactory, writes write.Workloads, client versioned.Interface, opts loop.Options) (*Controller, error) {
	workloads := factory.Kueue().V1beta2().Workloads()
	c := &Controller{
		clock: cmp.Or[clock.WithTicker](opts.Clock, clock.RealClock{}), writes: writes, client: client, kinds: kinds,
		workloads: workloads.Lister(), index: workloads.Informer().GetIndexer(), gone: utilcache.NewExpiring(),
	}
	c.loop = loop.New("dependencies", opts, c.sync)
	kinds.WatchJobs(func(job *jobkind.Job) {
		if c.running.Load() && c.used.Load() {
			c.addDependents(cache.MetaObjectToName(job))
		}
	})
	_, err := loop.Watch(workloads.Informer(), c.workloadChanged)
	return c, errors.Join(err, workloads.Informer().AddIndexers(cache.Indexers{byAwaited: c.awaitedBy}))
}

func (c *Controller) awaitedBy(obj any) (names []string, _ error) {
	if wl := obj.(*kueue.Workload); workload.AwaitsJobs(wl) {
		c.used.Store(true)
		for _, d := range workload.VerdictOn(wl).All {
			names = append(names, cache.NewObjectName(wl.Namespace, d.Name).String())
		}
	}
	return names, nil
}

// Run works until ctx ends. The informers must have synced.
func (c *Controller) Run(ctx context.Context) {
	c.running.Store(true)
	all, _ := c.workloads.List(labels.Everything()) // A lister never fails to list.
	for _, wl := range all {
		if workload.AwaitsJobs(wl) {
			c.loop.Add(cache.MetaObjectToName(wl))
		}
	}
	c.loop.Run(ctx)
}

func (c *Controller) workloadChanged(old, cur *kueue.Workload) {
	if !c.running.Load() || !c.used.Load() {
		return
	}
	wl := cmp.Or(cur, old)
	if cur != nil && workload.AwaitsJobs(cur) {
		c.loop.Add(cache.MetaObjectToName(cur))
	}
	job := api.ObjectOf(wl)
	name := cache.NewObjectName(wl.Namespace, job.Name)
	c.gone.Delete(name)
	// This version may be the last that shows how the job has ended, if the operator keeps no history.
	if outcome := dependency.ProgressOf(wl).Outcome; cur == nil && outcome != "" && len(c.dependentsOf(name)) > 0 {
		c.gone.Set(name, []goneJob{{job.Kind, outcome}}, goneMaxAge)
	}
	c.addDependents(name)
	c.addDependents(cache.MetaObjectToName(wl))
}

func (c *Controller) dependentsOf(job cache.ObjectName) []*kueue.Workload {
	return loop.Indexed[*kueue.Workload](c.index, byAwaited, job.String())
}

func (c *Controller) addDependents(job cache.ObjectName) {
	for _, wl := range c.dependentsOf(job) {
		c.loop.Add(cache.MetaObjectToName(wl))
	}
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	wl, _ := c.workloads.Workloads(key.Namespace).Get(key.Name) // It fails only for one that is not there.
	if wl == nil || wl.DeletionTimestamp != nil || !workload.AwaitsJobs(wl) {
		return nil
	}
	now := c.clock.Now()
	var failure error
	// Judge asks only about the dependencies that are not met yet, so the others cost no read.
	want := dependency.Judge(wl, func(d workload.Dependency) dependency.Progress {
		progress, err := c.progressOf(ctx, wl, d, now)
		failure = cmp.Or(failure, err)
		return progress
	}, now)
	if failure != nil || want == wl {
		return failure
	}
	_, err := c.writes.Status(ctx, wl, want)
	return err
}

// progressOf asks the job that wl waits for, then its Workload, and then the history. While wl is new, a job that seems to have gone may
// yet arrive, so it is looked for again later.
func (c *Controller) progressOf(ctx context.Context, wl *kueue.Workload, d workload.Dependency, now time.Time) (dependency.Progress, error) {
	progress, exists, err := c.ofJob(ctx, wl.Namespace, d)
	if !exists {
		progress = c.ofWorkload(wl.Namespace, d)
	}
	young := wl.CreationTimestamp.Add(arrivalTime).Sub(now)
	switch gone := !exists && (progress.Missing || progress.Outcome != ""); {
	case gone && young > 0:
		c.loop.AddAfter(cache.MetaObjectToName(wl), young)
		return dependency.Progress{}, nil
	case progress.Missing:
		return c.ofHistory(ctx, wl.Namespace, d)
	}
	return progress, err
}

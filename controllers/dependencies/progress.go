package dependencies

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/dependency"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// arrivalTime is for how long a job that does not exist may yet come with the same kubectl apply. Until then it is not
	// missing, and an earlier job of its name does not stand in for it.
	arrivalTime = 5 * time.Second
	// goneMaxAge bounds the memory for jobs that have gone.
	goneMaxAge = time.Minute
)

// ofJob looks among the jobs of the kinds that have a suspend switch.
func (c *Controller) ofJob(ctx context.Context, namespace string, d workload.Dependency) (_ dependency.Progress, exists bool, _ error) {
	name, workloads := cache.NewObjectName(namespace, d.Name), c.workloads.Workloads(namespace)
	for _, store := range c.kinds.Stores() {
		job := store.Cached(name)
		if !workload.IsType(d.Type, store.GVK.Kind) || job == nil {
			continue
		}
		// The cache has only the name of a job that is not queued.
		if !job.Whole {
			var err error
			if job, err = store.Live(ctx, name); job == nil {
				return dependency.Progress{}, true, err
			}
		}
		if job.Outcome != "" {
			return dependency.Progress{Outcome: ledger.Outcome(job.Outcome)}, true, nil
		}
		wl, _ := workloads.Get(job.WorkloadName()) // It fails only for one that is not there.
		if workload.Elastic(job) {
			wl = c.workloadOf(name, func(wl *kueue.Workload) bool { return workload.OwnedBy(wl, job.UID) })
		}
		if wl == nil {
			return dependency.Progress{}, true, nil
		}
		return dependency.ProgressOf(wl), true, nil
	}
	return dependency.Progress{}, false, nil
}

// ofWorkload looks among the Workloads, which stand for gated pods too, and may outlive their jobs.
func (c *Controller) ofWorkload(namespace string, d workload.Dependency) dependency.Progress {
	wl := c.workloadOf(cache.NewObjectName(namespace, d.Name), func(wl *kueue.Workload) bool { return api.Names(d, wl) })
	if wl == nil {
		return dependency.Progress{Missing: true}
	}
	return dependency.ProgressOf(wl)
}

// workloadOf returns the one that stands for a job among those that pass, or nil. It looks only at the Workload of that name, and at
// those of the jobs of that name.
func (c *Controller) workloadOf(name cache.ObjectName, passes func(*kueue.Workload) bool) *kueue.Workload {
	// The index is made when it is first needed, so that a cluster without dependencies does not pay for it.
	c.indexJobs.Do(func() { _ = c.index.AddIndexers(cache.Indexers{byJobName: jobNameOf}) }) // It fails only if that name is taken.
	all := loop.Indexed[*kueue.Workload](c.index, byJobName, name.String())
	if named := loop.Cached[kueue.Workload](c.index, name); named != nil && api.ObjectOf(named).Name != name.Name {
		all = append(all, named)
	}
	return workload.ChainOf(slices.DeleteFunc(all, func(wl *kueue.Workload) bool { return !passes(wl) })).Current
}

func jobNameOf(obj any) ([]string, error) {
	job := api.ObjectOf(obj.(*kueue.Workload))
	return []string{cache.NewObjectName(job.Namespace, job.Name).String()}, nil
}

// goneJob is how a job of some name and that kind has ended.
type goneJob struct {
	kind    string
	outcome ledger.Outcome
}

// ofHistory looks for the latest job of that name that has gone. A Workload stays until its record is stored, so the history is not behind.
func (c *Controller) ofHistory(ctx context.Context, namespace string, d workload.Dependency) (dependency.Progress, error) {
	name := cache.NewObjectName(namespace, d.Name)
	remembered, _ := c.gone.Get(name)
	jobs, _ := remembered.([]goneJob)
	ofType := func(job goneJob) bool { return job.kind == d.Type || workload.IsType(d.Type, job.kind) }
	if !slices.ContainsFunc(jobs, ofType) {
		records, err := ledgerreader.Records(ctx, c.client, ledgerreader.Query{Namespace: namespace, Type: d.Type, Name: d.Name})
		if err != nil {
			return dependency.Progress{}, fmt.Errorf("looking for %s in the history: %w", d, err)
		}
		found := goneJob{kind: d.Type}
		for _, r := range records {
			if r.Outcome != ledger.Requeued {
				found.outcome = r.Outcome
			}
		}
		jobs = append(slices.Clip(jobs), found)
		c.gone.Set(name, jobs, goneMaxAge)
	}
	outcome := jobs[slices.IndexFunc(jobs, ofType)].outcome
	return dependency.Progress{Missing: outcome == "", Outcome: outcome}, nil
}

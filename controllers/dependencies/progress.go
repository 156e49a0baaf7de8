package dependencies

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/ledger/reader"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

const (
	// arrivalTime is for how long a job that does not exist may yet come with the same kubectl apply. Until then it is not
	// missing, and an earlier job of its name does not stand in for it.
	arrivalTime = 5 * time.Second
	// goneMaxAge bounds the memory for jobs that have gone.
	goneMaxAge = time.Minute
)

// present looks among the jobs and Workloads that exist.
func (c *Controller) present(ctx context.Context, namespace string, d workload.Dependency) (lifecycle.Progress, error) {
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
				return lifecycle.Progress{}, err
			}
		}
		if job.Outcome != "" {
			return lifecycle.Progress{Outcome: ledger.Outcome(job.Outcome)}, nil
		}
		wl, _ := workloads.Get(job.WorkloadName()) // It fails only for one that is not there.
		if workload.Elastic(job) {
			wl = c.workloadOf(namespace, func(wl *kueue.Workload) bool { return workload.OwnedBy(wl, job.UID) })
		}
		if wl == nil {
			return lifecycle.Progress{}, nil
		}
		return lifecycle.ProgressOf(wl), nil
	}
	wl := c.workloadOf(namespace, func(wl *kueue.Workload) bool { return api.Names(d, wl) })
	if wl == nil {
		return lifecycle.Progress{Missing: true}, nil
	}
	return lifecycle.ProgressOf(wl), nil
}

// workloadOf returns the one that stands for a job among those that pass, or nil.
func (c *Controller) workloadOf(namespace string, passes func(*kueue.Workload) bool) *kueue.Workload {
	all, _ := c.workloads.Workloads(namespace).List(labels.Everything()) // A lister never fails to list.
	return workload.ChainOf(slices.DeleteFunc(all, func(wl *kueue.Workload) bool { return !passes(wl) })).Current
}

// goneJob is how a job of some name and that kind has ended.
type goneJob struct {
	kind    string
	outcome ledger.Outcome
}

// past looks for the latest job of that name that has gone. A Workload stays until its record is stored, so the history is not behind.
func (c *Controller) past(ctx context.Context, namespace string, d workload.Dependency) (lifecycle.Progress, error) {
	name := cache.NewObjectName(namespace, d.Name)
	remembered, _ := c.gone.Get(name)
	jobs, _ := remembered.([]goneJob)
	ofType := func(job goneJob) bool { return job.kind == d.Type || workload.IsType(d.Type, job.kind) }
	if !slices.ContainsFunc(jobs, ofType) {
		records, err := reader.Records(ctx, c.client, reader.Query{Namespace: namespace, Type: d.Type, Name: d.Name})
		if err != nil {
			return lifecycle.Progress{}, fmt.Errorf("looking for %s in the history: %w", d, err)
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
	return lifecycle.Progress{Missing: outcome == "", Outcome: outcome}, nil
}

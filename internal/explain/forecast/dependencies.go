package forecast

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/dependency"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// dependencies stands in for their controller. A job that ends in the forecast is taken to succeed. Both maps are by the
// namespace and name in a dependency, and are nil unless some Workload waits for a job.
type dependencies struct {
	awaiting map[types.NamespacedName][]*job
	named    map[types.NamespacedName][]*job
}

func newDependencies(workloads ...[]*kueue.Workload) dependencies {
	if !slices.ContainsFunc(workloads, func(some []*kueue.Workload) bool { return slices.ContainsFunc(some, workload.AwaitsJobs) }) {
		return dependencies{}
	}
	return dependencies{awaiting: map[types.NamespacedName][]*job{}, named: map[types.NamespacedName][]*job{}}
}

func namesOf(wl *kueue.Workload) []types.NamespacedName {
	return slices.Compact([]types.NamespacedName{{Namespace: wl.Namespace, Name: wl.Name}, {Namespace: wl.Namespace, Name: api.ObjectOf(wl).Name}})
}

func (d *dependencies) add(j *job) {
	if d.named == nil {
		return
	}
	for _, name := range namesOf(j.Workload) {
		d.named[name] = append(d.named[name], j)
	}
	if !j.ending && workload.AwaitsJobs(j.Workload) {
		for _, awaited := range workload.VerdictOn(j.Workload).All {
			name := types.NamespacedName{Namespace: j.Workload.Namespace, Name: awaited.Name}
			d.awaiting[name] = append(d.awaiting[name], j)
		}
	}
}

// progressOf knows only the jobs that have a Workload. Of several with one name, any that has not ended counts.
func (d *dependencies) progressOf(namespace string, awaited workload.Dependency) dependency.Progress {
	progress := dependency.Progress{Unknown: true}
	for _, j := range d.named[types.NamespacedName{Namespace: namespace, Name: awaited.Name}] {
		switch {
		case !api.Names(awaited, j.Workload) || workload.Superseded(j.Workload):
		case j.ending && progress.Unknown && workload.Is(j.Workload, workload.Finished):
			progress = dependency.ProgressOf(j.Workload)
		case j.ending:
		case j.wl != nil:
			return dependency.ProgressOf(j.wl)
		case j.outOfBudget:
			return dependency.Progress{}
		default:
			progress = dependency.Progress{Outcome: ledger.Succeeded}
		}
	}
	return progress
}

// judge gives j its verdict, if it waits for jobs.
func (p *play) judge(j *job) {
	if j.wl == nil || p.dependencies.named == nil || !workload.AwaitsJobs(j.wl) {
		return
	}
	progressOf := func(d workload.Dependency) dependency.Progress {
		return p.dependencies.progressOf(j.Workload.Namespace, d)
	}
	if judged := dependency.Judge(j.wl, progressOf, p.now); judged != j.wl {
		wasCircular := workload.VerdictOn(j.wl).State == workload.DependencyCircular
		// The others in a circle learn of it from the one that closes it.
		p.show(j, judged)
		if wasCircular != (workload.VerdictOn(judged).State == workload.DependencyCircular) {
			p.judgeDependents(j)
		}
	}
}

// judgeDependents is for a job that has come or ended.
func (p *play) judgeDependents(j *job) {
	if p.dependencies.named == nil {
		return
	}
	for _, name := range namesOf(j.Workload) {
		for _, dependent := range p.dependencies.awaiting[name] {
			p.judge(dependent)
		}
	}
}

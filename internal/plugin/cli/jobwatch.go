package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

// watchInterval is how often --watch asks. Positions and estimates are not stored, so there is nothing that it could watch instead.
const watchInterval = 2 * time.Second

// gone is the state in the last row of a job that has ended, was deleted, or has left the chosen queue.
const gone api.State = "Gone"

// watchJobs prints a list, and then what changes in it, until ctx ends.
func (l *lister) watchJobs(ctx context.Context, cluster *client.Client, query *jobQuery, shown *api.Jobs) error {
	printer := *l
	printer.layout.stream = newTableStream(l.Out)
	printer.scope.AllNamespaces = l.scope.AllNamespaces || l.widens(query)
	err := printer.printJobs(shown, time.Now())
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
		var all, jobs *api.Jobs
		if all, err = l.askForJobs(ctx, cluster, query); err == nil {
			jobs, err = l.selectJobs(ctx, cluster, query, all)
		}
		if err == nil {
			err, shown = printer.printJobChanges(shown, jobs, all.Items), jobs
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// printJobChanges prints how a list differs from the one that was shown last. all also has the jobs that the query leaves out.
func (l *lister) printJobChanges(shown, jobs *api.Jobs, all []api.Job) error {
	same, changed := compareJobs(shown.Items, jobs.Items, all)
	if shown.Unanswered == "" && jobs.Unanswered != "" {
		l.warnIfPartial(jobs.Basis)
	}
	switch {
	case len(changed) == 0:
		return nil
	case l.output == formatYAML:
		fmt.Fprintln(l.Out, "---")
		fallthrough
	case l.output.structured():
		return l.output.print(l.Out, "JobList", jobs)
	}
	how := l.layout
	how.skipped = len(same)
	return l.printJobRows(how, slices.Concat(same, changed), time.Now())
}

// progress leaves out the times, which change with every answer.
type progress struct {
	api.Object
	state, reason string
	position      int
}

func progressOf(job api.Job) progress {
	return progress{job.Object, stateOf(job), job.Reason, job.Position}
}

// compareJobs divides the present jobs into those that were shown as they are now, and the others. A job that has left the list counts as
// changed too, and has the state that it is in now.
func compareJobs(shown, present, all []api.Job) (same, changed []api.Job) {
	before, listed, latest := sets.New[progress](), sets.New[api.Object](), map[api.Object]api.Job{}
	for _, job := range present {
		listed.Insert(job.Object)
	}
	for _, job := range all {
		latest[job.Object] = job
	}
	for _, job := range shown {
		before.Insert(progressOf(job))
		if listed.Has(job.Object) {
			continue
		}
		last, exists := latest[job.Object]
		if !exists {
			last = api.Job{Object: job.Object, User: job.User, LocalQueue: job.LocalQueue, ClusterQueue: job.ClusterQueue, State: gone}
		}
		changed = append(changed, last)
	}
	for _, job := range present {
		if before.Has(progressOf(job)) {
			same = append(same, job)
		} else {
			changed = append(changed, job)
		}
	}
	return same, changed
}

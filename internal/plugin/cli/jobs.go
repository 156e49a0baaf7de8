package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/spelling"
)

func (s *session) jobsCommand() *cobra.Command {
	l, filter := &lister{session: s}, api.Filter{}
	cmd := l.command(&cobra.Command{
		Use:     "jobs",
		Short:   "List the jobs that run or wait, with position, cause and estimated start",
		Example: "  kubectl sluice jobs\n  kubectl sluice jobs -A --clusterqueue gpu --limit 20 -o wide",
	}, func(cmd *cobra.Command, cluster *client.Client) error {
		if filter.Limit < 0 {
			return errors.New("--limit must not be negative")
		}
		jobs, err := cluster.Jobs(cmd.Context(), l.scope, filter)
		if err == nil && len(jobs.Items) == 0 && filter.LocalQueue+filter.ClusterQueue != "" {
			// Without the operator's answer the list may lack the ClusterQueues, and a warning could be wrong.
			if queues, err := cluster.Queues(cmd.Context(), l.scope); err == nil && queues.Unanswered == "" {
				l.warnIfAbsent(api.LocalQueue, filter.LocalQueue, queues.Items)
				l.warnIfAbsent(api.ClusterQueue, filter.ClusterQueue, queues.Items)
			}
		}
		switch {
		case err != nil:
			return err
		case l.output.structured():
			return l.output.print(l.Out, "JobList", jobs)
		}
		return l.printJobs(jobs, time.Now())
	})
	cmd.Flags().StringVarP(&filter.LocalQueue, "localqueue", "q", "", "List only the jobs of this LocalQueue")
	cmd.Flags().StringVarP(&filter.ClusterQueue, "clusterqueue", "c", "", "List only the jobs of this ClusterQueue")
	cmd.Flags().IntVar(&filter.Limit, "limit", 0, "List only this many")
	complete(cmd, "localqueue", s.completeNames("localqueue"))
	complete(cmd, "clusterqueue", s.completeNames("clusterqueue"))
	return cmd
}

// warnIfAbsent warns if no queue has that name, so that a misspelt queue does not look like an empty one.
func (l *lister) warnIfAbsent(kind, name string, queues []api.Queue) {
	var known []string
	for _, queue := range queues {
		if queue.Kind == kind {
			known = append(known, queue.Name)
		}
	}
	if name != "" && !slices.Contains(known, name) {
		fmt.Fprintf(l.ErrOut, "Warning: kubectl sluice queues shows no %s %q%s\n", kind, name, spelling.Hint(name, known))
	}
}

func (l *lister) printJobs(jobs *api.Jobs, now time.Time) (err error) {
	l.warnIfPartial(jobs.Basis)
	type job = api.Job
	wide := l.output == formatWide
	if len(jobs.Items) == 0 {
		l.none("queued jobs")
	} else {
		err = printTable(l.Out, jobs.Items, []column[job]{
			{"NAMESPACE", l.scope.AllNamespaces, func(j job) string { return j.Namespace }},
			{"JOB", true, func(j job) string { return j.Address() }},
			{"WORKLOAD", wide, func(j job) string { return j.Workload }},
			{"USER", wide && slices.ContainsFunc(jobs.Items, func(j job) bool { return j.User != "" }), func(j job) string { return j.User }},
			{"QUEUE", true, func(j job) string { return j.LocalQueue }},
			{"CLUSTERQUEUE", wide, func(j job) string { return j.ClusterQueue }},
			{"PRIORITY", wide, func(j job) string { return number(j.Priority) }},
			{"REQUESTS", true, func(j job) string { return amounts(j.Requests) }},
			{"FLAVORS", wide, func(j job) string { return strings.Join(j.Flavors, ",") }},
			{"WORKER", wide && slices.ContainsFunc(jobs.Items, func(j job) bool { return j.Worker != "" }), func(j job) string { return j.Worker }},
			{"STATE", true, func(j job) string { return string(j.State) }},
			{"POSITION", true, func(j job) string { return strings.TrimPrefix(strconv.Itoa(j.Position), "0") }},
			{"WAIT", true, func(j job) string { return waited(j, now) }},
			{"START", true, func(j job) string { return estimate(j, now) }},
			{"END", wide, func(j job) string { return due(cmp.Or(j.End, j.EstimatedEnd), now) }},
			{"CAUSE", true, func(j job) string {
				if wide {
					return j.Cause
				}
				// Most rows would begin alike. A shortage of nothing renders as just that opening.
				return strings.TrimPrefix(j.Cause, cause.New(cause.Quota, j.ClusterQueue, cause.Shortage{}).Message())
			}},
		})
	}
	if jobs.Omitted > 0 {
		fmt.Fprintf(l.ErrOut, "%d more are not listed.\n", jobs.Omitted)
	}
	if jobs.Hidden > 0 {
		fmt.Fprintf(l.ErrOut, "%d more in these queues are of other namespaces.\n", jobs.Hidden)
	}
	fmt.Fprint(l.ErrOut, age(jobs.Basis, now))
	return err
}

// waited returns how long a job has waited so far or, if it has started, how long it waited.
func waited(job api.Job, now time.Time) string {
	if job.QueuedAt == nil {
		return ""
	}
	if job.Start != nil {
		now = job.Start.Time
	}
	return duration.HumanDuration(max(now.Sub(job.QueuedAt.Time), 0))
}

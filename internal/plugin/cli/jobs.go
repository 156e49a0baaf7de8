package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/spelling"
)

func (s *session) jobsCommand() *cobra.Command {
	l, query := &lister{session: s}, new(jobQuery)
	var watch bool
	cmd := l.command(&cobra.Command{
		Use:   "jobs",
		Short: "List the jobs that run or wait, with position, reason and estimated start",
		Long: `List the jobs that run or wait, with position, reason and estimated start. The table has the waiting jobs first.

Long names are shortened to fit 120 columns, and REQUESTS shows only the devices of a job that has some. -o wide has all of it, with the
whole cause. WAIT counts from a job's creation, or its return after an eviction, until it starts.
A job that has no Workload is not listed: ask kubectl sluice why. For jobs that have ended, see kubectl sluice history.`,
		Example: `  kubectl sluice jobs --mine --watch
  kubectl sluice jobs --clusterqueue gpu --state Waiting --limit 20 -o wide
  kubectl sluice jobs -l sweep=lr -o name
  kubectl sluice jobs -o jsonpath='{.items[*].job.name}'`,
	}, func(cmd *cobra.Command, cluster *client.Client) error {
		ctx := cmd.Context()
		if err := query.prepare(ctx, cluster); err != nil {
			return err
		}
		all, err := l.askForJobs(ctx, cluster, query)
		if err != nil {
			return err
		}
		jobs, err := l.selectJobs(ctx, cluster, query, all)
		if err != nil {
			return err
		}
		if all.Omitted > 0 && query.narrowsHere() {
			fmt.Fprintf(l.ErrOut, "Warning: Only the first %d jobs were looked at. Narrow the list with -n, -q or -c.\n", len(all.Items))
		}
		if len(jobs.Items) == 0 {
			l.warnOfQueues(ctx, cluster, query)
		}
		if watch {
			return l.watchJobs(ctx, cluster, query, jobs)
		}
		return l.printJobs(jobs, time.Now())
	}, formatName)
	cmd.PreRunE = func(*cobra.Command, []string) error { return s.readUserFlag(query) }
	query.addFlags(cmd)
	l.layout.addFlag(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "After the list, print each job that comes, goes, or changes its state, reason or position. JSON and YAML repeat the whole list")
	complete(cmd, "localqueue", s.completeNames("localqueue"))
	complete(cmd, "clusterqueue", s.completeNames("clusterqueue"))
	complete(cmd, "flavor", s.completeNames("resourceflavor"))
	return cmd
}

func (l *lister) warnOfQueues(ctx context.Context, cluster *client.Client, query *jobQuery) {
	if query.LocalQueue+query.ClusterQueue == "" && len(query.flavors) == 0 {
		return
	}
	// Without the operator's answer the list may lack the ClusterQueues, and a warning could be wrong.
	if queues, err := cluster.Queues(ctx, l.scope); err == nil && queues.Unanswered == "" {
		l.warnIfAbsent(api.LocalQueue, query.LocalQueue, queues.Items)
		l.warnIfAbsent(api.ClusterQueue, query.ClusterQueue, queues.Items)
		for _, flavor := range query.flavors {
			l.warnIfAbsent(flavorKind, flavor, queues.Items)
		}
	}
}

const flavorKind = "ResourceFlavor"

// warnIfAbsent warns if no queue or flavor has that name, so that a misspelt one does not look like an empty one.
func (l *lister) warnIfAbsent(kind, name string, queues []api.Queue) {
	var known []string
	for _, queue := range queues {
		if queue.Kind == kind {
			known = append(known, queue.Name)
		}
		for _, quota := range queue.Quotas {
			if kind == flavorKind {
				known = append(known, quota.Flavor)
			}
		}
	}
	if name != "" && !slices.Contains(known, name) {
		fmt.Fprintf(l.ErrOut, "Warning: kubectl sluice queues shows no %s %q%s\n", kind, name, spelling.Hint(name, known))
	}
}

func (l *lister) printJobs(jobs *api.Jobs, now time.Time) (err error) {
	if l.output.structured() {
		return l.output.print(l.Out, "JobList", jobs)
	}
	l.warnIfPartial(jobs.Basis)
	if len(jobs.Items) == 0 {
		l.none("queued jobs")
	} else {
		err = l.printJobRows(l.layout, jobs.Items, now)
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

func (l *lister) printJobRows(how layout, jobs []api.Job, now time.Time) error {
	type job = api.Job
	if l.output == formatName {
		return printNames(l.Out, jobs[how.skipped:], objectOfJob)
	}
	wide := l.output == formatWide
	if !wide {
		how.shortened = []string{"NAMESPACE", "JOB", "QUEUE", "REQUESTS", "CAUSE"}
	}
	// A table that goes on cannot add a column later, so it has each that a row may need.
	watching := how.stream != nil
	needed := func(by func(job) bool) bool { return watching || slices.ContainsFunc(jobs, by) }
	// An answer from stored objects, or from an older operator, may have causes without reasons.
	unnamed := slices.ContainsFunc(jobs, func(j job) bool { return j.Cause != "" }) && !needed(func(j job) bool { return j.Reason != "" })
	return printTableAs(l.Out, how, jobs, []column[job]{
		{"NAMESPACE", l.scope.AllNamespaces || slices.ContainsFunc(jobs, func(j job) bool { return j.Namespace != l.scope.Namespace }), func(j job) string { return j.Namespace }},
		{"JOB", true, func(j job) string { return j.Address() }},
		{"WORKLOAD", wide, func(j job) string { return j.Workload }},
		{"USER", wide && needed(func(j job) bool { return j.User != "" }), func(j job) string { return j.User }},
		{"QUEUE", true, func(j job) string { return j.LocalQueue }},
		{"CLUSTERQUEUE", wide, func(j job) string { return j.ClusterQueue }},
		{"PRIORITY", wide, func(j job) string { return number(j.Priority) }},
		{"REQUESTS", true, func(j job) string {
			if wide {
				return amounts(j.Requests)
			}
			return amounts(devicesOrAll(j.Requests))
		}},
		{"FLAVORS", wide, func(j job) string { return strings.Join(j.Flavors, ",") }},
		{"WORKER", wide && needed(func(j job) bool { return j.Worker != "" }), func(j job) string { return j.Worker }},
		{"STATE", true, stateOf},
		{"POSITION", true, func(j job) string { return strings.TrimPrefix(strconv.Itoa(j.Position), "0") }},
		{"WAIT", true, func(j job) string { return waited(j, now) }},
		{"START", true, func(j job) string { return estimate(j, now) }},
		{"END", wide, func(j job) string { return due(cmp.Or(j.End, j.EstimatedEnd), now) }},
		{"REASON", !unnamed, func(j job) string { return j.Reason }},
		{"CAUSE", wide || unnamed, func(j job) string {
			if wide {
				return j.Cause
			}
			// Most rows would begin alike. A shortage of nothing renders as just that opening.
			return strings.TrimPrefix(j.Cause, cause.New(cause.Quota, j.ClusterQueue, cause.Shortage{}).Message())
		}},
	})
}

func objectOfJob(job api.Job) api.Object { return job.Object }

func devicesOrAll(requests corev1.ResourceList) corev1.ResourceList {
	devices := corev1.ResourceList{}
	for name, amount := range requests {
		if api.IsDevice(name) && !amount.IsZero() {
			devices[name] = amount
		}
	}
	if len(devices) == 0 {
		return requests
	}
	return devices
}

func waited(job api.Job, now time.Time) string {
	if job.QueuedAt == nil {
		return ""
	}
	return duration.HumanDuration(waitOf(job, now))
}

// waitOf returns how long a job has waited so far or, if it has started, how long it waited.
func waitOf(job api.Job, now time.Time) time.Duration {
	if job.QueuedAt == nil {
		return 0
	}
	if job.Start != nil {
		now = job.Start.Time
	}
	return max(now.Sub(job.QueuedAt.Time), 0)
}

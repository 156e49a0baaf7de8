package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

// jobQuery says which jobs to list, and in which order. The operator picks by queue, and the rest is done here.
type jobQuery struct {
	api.Filter
	selector, user, sortBy string
	states, flavors        []string
	mine                   bool
}

var listedStates = []string{
	string(api.Waiting), string(api.Blocked), string(api.Never), string(api.Starting),
	string(api.Running), string(api.PodsPending), string(api.Stopping), string(api.Leftover),
}

type jobOrder func(a, b api.Job) int

func by[K cmp.Ordered](key func(api.Job) K) jobOrder {
	return func(a, b api.Job) int { return cmp.Compare(key(a), key(b)) }
}

// jobOrders has the values of --sort-by. What is not known comes last.
func jobOrders(now time.Time) map[string]jobOrder {
	return map[string]jobOrder{
		"name":      by(func(j api.Job) string { return j.Name }),
		"namespace": by(func(j api.Job) string { return j.Namespace }),
		"queue":     by(func(j api.Job) string { return j.LocalQueue }),
		"user":      by(func(j api.Job) string { return j.User }),
		"state":     by(func(j api.Job) int { return slices.Index(listedStates, string(j.State)) }),
		"position":  by(func(j api.Job) int { return cmp.Or(j.Position, math.MaxInt) }),
		"priority":  by(func(j api.Job) int64 { return -int64(*cmp.Or(j.Priority, new(int32))) }),
		"wait":      by(func(j api.Job) time.Duration { return -waitOf(j, now) }),
		"start": by(func(j api.Job) int64 {
			if start := cmp.Or(j.EstimatedStart, j.Start); start != nil {
				return start.Unix()
			}
			return math.MaxInt64
		}),
	}
}

func sortKeys() []string { return slices.Sorted(maps.Keys(jobOrders(time.Time{}))) }

func waitingFirst(job api.Job) int {
	if job.State.HasQuota() {
		return 1
	}
	return 0
}

func (q *jobQuery) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&q.LocalQueue, "localqueue", "q", "", "List only the jobs of this LocalQueue")
	flags.StringVarP(&q.ClusterQueue, "clusterqueue", "c", "", "List only the jobs of this ClusterQueue. Without -n, it looks in every namespace that you may read")
	flags.StringVarP(&q.selector, "selector", "l", "", "List only the jobs with these labels, such as sweep=lr. For a group of pods, those of its Workload count")
	flags.StringSliceVar(&q.states, "state", nil, "List only the jobs in these states, of "+strings.Join(listedStates, ", "))
	flags.StringSliceVar(&q.flavors, "flavor", nil, "List only the jobs that hold quota in one of these flavors")
	// This hides kubectl's flag of that name, as history does.
	flags.StringVarP(&q.user, "user", "u", "", "List only the jobs that this user submitted")
	flags.BoolVar(&q.mine, "mine", false, "List only the jobs that you submitted")
	flags.StringVar(&q.sortBy, "sort-by", "", "Sort by one of "+strings.Join(sortKeys(), ", ")+". The highest priority and the longest wait come first")
	flags.IntVar(&q.Limit, "limit", 0, "List only this many, after filtering and sorting")
	complete(cmd, "state", cobra.FixedCompletions(listedStates, cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "sort-by", cobra.FixedCompletions(sortKeys(), cobra.ShellCompDirectiveNoFileComp))
}

// prepare checks the flags, and finds out whom --mine means.
func (q *jobQuery) prepare(ctx context.Context, cluster *client.Client) (err error) {
	for i, state := range q.states {
		at := slices.IndexFunc(listedStates, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(state)) })
		if at < 0 {
			return fmt.Errorf("--state %q is none of %s. For jobs that have ended, see kubectl sluice history", state, strings.Join(listedStates, ", "))
		}
		q.states[i] = listedStates[at]
	}
	q.sortBy = strings.ToLower(strings.TrimPrefix(q.sortBy, "."))
	switch {
	case q.Limit < 0:
		return errors.New("--limit must not be negative")
	case q.sortBy != "" && !slices.Contains(sortKeys(), q.sortBy):
		return fmt.Errorf("--sort-by %q is none of %s", q.sortBy, strings.Join(sortKeys(), ", "))
	case q.mine && q.user != "":
		return errors.New("give either --mine or --user")
	case q.mine:
		q.user, err = cluster.UserName(ctx)
	}
	return err
}

func (q *jobQuery) rejects(job api.Job) bool {
	// In a list, a job whose pods are pending has the state Running, and only its reason tells.
	inState := slices.Contains(q.states, string(job.State)) || job.Reason == api.ReasonPodsPending && slices.Contains(q.states, string(api.PodsPending))
	return q.user != "" && job.User != q.user || len(q.states) > 0 && !inState ||
		len(q.flavors) > 0 && !slices.ContainsFunc(job.Flavors, func(flavor string) bool { return slices.Contains(q.flavors, flavor) })
}

func (l *lister) findJobs(ctx context.Context, cluster *client.Client, q *jobQuery) (*api.Jobs, error) {
	scope, queues := l.scope, api.Filter{ClusterQueue: q.ClusterQueue, LocalQueue: q.LocalQueue}
	widened := q.ClusterQueue != "" && !scope.AllNamespaces && *l.flags.Namespace == ""
	scope.AllNamespaces = scope.AllNamespaces || widened
	jobs, err := cluster.Jobs(ctx, scope, queues)
	if widened && apierrors.IsForbidden(err) {
		// Without the operator, one namespace is all that this user can be shown.
		jobs, err = cluster.Jobs(ctx, l.scope, queues)
	}
	if err != nil {
		return nil, err
	}
	if widened {
		jobs.OnlyNamespace = "" // The user has not asked for all, and Hidden counts what is left out.
	}
	if jobs.Omitted > 0 && (q.selector+q.user+q.sortBy != "" || len(q.states)+len(q.flavors) > 0) {
		fmt.Fprintf(l.ErrOut, "Warning: Only the first %d jobs were looked at. Narrow the list with -n, -q or -c.\n", len(jobs.Items))
	}
	if jobs.Items, err = l.withLabels(ctx, cluster, slices.DeleteFunc(jobs.Items, q.rejects), q.selector); err != nil {
		return nil, err
	}
	// The order of the JSON is promised.
	if !l.output.structured() {
		slices.SortStableFunc(jobs.Items, by(waitingFirst))
	}
	if q.sortBy != "" {
		slices.SortStableFunc(jobs.Items, jobOrders(time.Now())[q.sortBy])
	}
	if q.Limit > 0 && len(jobs.Items) > q.Limit {
		jobs.Items, jobs.Omitted = jobs.Items[:q.Limit], jobs.Omitted+len(jobs.Items)-q.Limit
	}
	return jobs, nil
}

// withLabels keeps the jobs that the value of -l selects.
func (s *session) withLabels(ctx context.Context, cluster *client.Client, jobs []api.Job, text string) ([]api.Job, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector %q: %w", text, err)
	} else if selector.Empty() {
		return jobs, nil
	}
	mapper, err := s.flags.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	return cluster.WithLabels(ctx, mapper, jobs, selector)
}

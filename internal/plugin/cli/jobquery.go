package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

// jobQuery says which jobs to list, and in which order. The operator picks by queue, and the rest is done here.
type jobQuery struct {
	api.Filter
	selector, user, sortBy string
	states, flavors        []string
	mine                   bool
	// userOrCredentials is the value of --user.
	userOrCredentials string
}

var listedStates = []string{
	string(api.Waiting), string(api.Blocked), string(api.Never), string(api.Starting),
	string(api.Running), string(api.PodsPending), string(api.Stopping), string(api.Leftover),
}

// stateOf returns the state as why names it. In the JSON of a list, Running means only that a job is admitted.
func stateOf(job api.Job) string {
	if job.State == api.Running && job.Reason == api.ReasonPodsPending {
		return string(api.PodsPending)
	}
	return string(job.State)
}

func waitingFirst(job api.Job) int {
	if job.State.HasQuota() {
		return 1
	}
	return 0
}

func (q *jobQuery) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&q.LocalQueue, "localqueue", "q", "", "List only the jobs of this LocalQueue")
	flags.StringVarP(&q.ClusterQueue, "clusterqueue", "c", "", "List only the jobs of this ClusterQueue. Without -n, a table covers every namespace that you may read")
	flags.StringVarP(&q.selector, "selector", "l", "", "List only the jobs with these labels, such as sweep=lr. For a group of pods, those of its Workload count")
	flags.StringSliceVar(&q.states, "state", nil, "List only the jobs in these states, of "+strings.Join(listedStates, ", "))
	flags.StringSliceVar(&q.flavors, "flavor", nil, "List only the jobs that have quota in one of these flavors, or wait and could get it there")
	flags.StringVarP(&q.user, "submitter", "u", "", "List only the jobs that this user submitted")
	flags.StringVar(&q.userOrCredentials, "user", "", "The same, unless your kubeconfig has credentials of this name: then it chooses those, as in kubectl")
	flags.BoolVar(&q.mine, "mine", false, "List only the jobs that you submitted")
	flags.StringVar(&q.sortBy, "sort-by", "", "Sort by a JSONPath such as .queuedAt, or by one of "+strings.Join(sortKeys(), ", ")+
		". Of these, the highest priority and the longest wait come first")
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
	switch {
	case q.Limit < 0:
		return errors.New("--limit must not be negative")
	case q.mine && q.user != "":
		return errors.New("give either --mine or a user")
	case q.mine:
		q.user, err = cluster.UserName(ctx)
	}
	return err
}

// readUserFlag settles what --user means, before anything reads the kubeconfig. It is kubectl's own flag if it names credentials there, so
// that scripts which choose theirs that way stay right. kubectl would refuse any other name, so that is free to mean a submitter.
func (s *session) readUserFlag(q *jobQuery) error {
	if q.userOrCredentials == "" {
		return nil
	}
	// The session's own loader would keep the credentials that it has seen first.
	files := genericclioptions.NewConfigFlags(false)
	files.KubeConfig = s.flags.KubeConfig
	kubeconfig, err := files.ToRawKubeConfigLoader().RawConfig()
	switch name := q.userOrCredentials; {
	case err != nil:
		return err
	case kubeconfig.AuthInfos[name] != nil:
		*s.flags.AuthInfoName = name
		if q.user == "" && !q.mine {
			fmt.Fprintf(s.ErrOut, "Warning: --user %q chooses those credentials of your kubeconfig, and filters nothing. For that user's jobs, give -u.\n", name)
		}
	case q.user != "":
		return fmt.Errorf("--user %q names no credentials in your kubeconfig, and -u already says whose jobs to list", name)
	default:
		q.user = name
	}
	return nil
}

func (q *jobQuery) rejects(job api.Job) bool {
	chosen := func(flavor string) bool { return slices.Contains(q.flavors, flavor) }
	return q.user != "" && job.User != q.user || len(q.states) > 0 && !slices.Contains(q.states, stateOf(job)) ||
		len(q.flavors) > 0 && !slices.ContainsFunc(job.Flavors, chosen) && !slices.ContainsFunc(job.PossibleFlavors, chosen)
}

// widens reports whether -c looks beyond the namespace of the kubeconfig. It does so only for a table, which shows each row's
// namespace. A script would take the names for those of its own namespace, and act on the wrong jobs.
func (l *lister) widens(q *jobQuery) bool {
	isTable := !l.output.structured() && l.output != formatName
	return isTable && q.ClusterQueue != "" && !l.scope.AllNamespaces && *l.flags.Namespace == ""
}

// askForJobs returns all jobs of the chosen queues.
func (l *lister) askForJobs(ctx context.Context, cluster *client.Client, q *jobQuery) (*api.Jobs, error) {
	scope, queues := l.scope, api.Filter{ClusterQueue: q.ClusterQueue, LocalQueue: q.LocalQueue}
	widened := l.widens(q)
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
	return jobs, nil
}

// selectJobs returns those of all jobs that the query asks for, in its order.
func (l *lister) selectJobs(ctx context.Context, cluster *client.Client, q *jobQuery, all *api.Jobs) (_ *api.Jobs, err error) {
	jobs := *all
	if jobs.Items, err = l.withLabels(ctx, cluster, slices.DeleteFunc(slices.Clone(all.Items), q.rejects), q.selector); err != nil {
		return nil, err
	}
	// The order of the JSON is promised.
	if !l.output.structured() {
		slices.SortStableFunc(jobs.Items, by(waitingFirst))
	}
	if q.sortBy != "" {
		err = sortJobs(jobs.Items, q.sortBy)
	}
	if q.Limit > 0 && len(jobs.Items) > q.Limit {
		jobs.Items, jobs.Omitted = jobs.Items[:q.Limit], jobs.Omitted+len(jobs.Items)-q.Limit
	}
	return &jobs, err
}

// narrowsHere reports whether the query does more with the operator's answer than cut it short.
func (q *jobQuery) narrowsHere() bool {
	return q.selector+q.user+q.sortBy != "" || len(q.states)+len(q.flavors) > 0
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

package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/explain/api"
)

// usersView is the data of the page for users. If Namespace is set, only its jobs are counted.
type usersView struct {
	api.Basis
	Namespace string     `json:"namespace,omitempty"`
	Items     []*userRow `json:"items"`
	// Omitted counts the jobs beyond maxJobs, which are in no row.
	Omitted int `json:"omitted,omitempty"`
}

// userRow is what one user has in one ClusterQueue, since that is what caps and budgets apply to.
type userRow struct {
	// User is empty for the jobs that have none.
	User         string `json:"user"`
	ClusterQueue string `json:"clusterQueue"`
	Running      int    `json:"running"`
	Waiting      int    `json:"waiting"`
	// Held counts the jobs that are out of the queue until somebody acts. They do not count towards maxWaiting.
	Held    int                 `json:"held"`
	Used    corev1.ResourceList `json:"used"`
	Caps    *sluice.UserCaps    `json:"caps,omitempty"`
	Budgets []api.Budget        `json:"budgets,omitempty"`
}

func (s *source) users(ctx context.Context, _ *http.Request) (*usersView, error) {
	queues, jobs, err := s.queuesAndJobs(ctx, "")
	if err != nil {
		return nil, err
	}
	basis := api.Basis{Time: jobs.Time, Unanswered: cmp.Or(queues.Unanswered, jobs.Unanswered)}
	return &usersView{Basis: basis, Namespace: s.scope.Listed(), Items: sumByUser(queues, jobs.Items), Omitted: jobs.Omitted}, nil
}

// sumByUser returns a row for each user and ClusterQueue with a job. Those who run most come first.
func sumByUser(queues *api.Queues, jobs []api.Job) []*userRow {
	type key struct{ user, clusterQueue string }
	rows, byKey := []*userRow{}, map[key]*userRow{}
	for _, job := range jobs {
		row := byKey[key{job.User, job.ClusterQueue}]
		if row == nil {
			row = &userRow{User: job.User, ClusterQueue: job.ClusterQueue, Used: corev1.ResourceList{}}
			rows, byKey[key{job.User, job.ClusterQueue}] = append(rows, row), row
		}
		row.count(job)
	}
	caps := map[string]*sluice.UserCaps{}
	for _, queue := range queues.Items {
		if queue.Kind == api.ClusterQueue {
			caps[queue.Name] = queue.PerUser
		}
	}
	for _, row := range rows {
		if row.User != "" {
			row.Caps = caps[row.ClusterQueue]
		}
	}
	// A budget without a name is left out. It need not be this user's, whose own the reader may not be allowed to see.
	for _, budget := range queues.Budgets {
		if row := byKey[key{budget.Name, budget.ClusterQueue}]; row != nil && budget.Per == sluice.PerUser && budget.Name != "" {
			row.Budgets = append(row.Budgets, budget)
		}
	}
	slices.SortFunc(rows, func(a, b *userRow) int {
		return cmp.Or(cmp.Compare(b.Running, a.Running), cmp.Compare(a.User, b.User), cmp.Compare(a.ClusterQueue, b.ClusterQueue))
	})
	return rows
}

func (row *userRow) count(job api.Job) {
	switch {
	case job.State.HasQuota():
		row.Running++
		for name, quantity := range job.Requests {
			sum := row.Used[name]
			sum.Add(quantity)
			row.Used[name] = sum
		}
	case job.Reason == api.ReasonHeld, job.Reason == api.ReasonTimedOut, job.Reason == string(cause.Deactivated):
		row.Held++
	default:
		row.Waiting++
	}
}

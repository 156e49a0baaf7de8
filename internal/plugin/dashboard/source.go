package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/plugin/client"
)

// maxJobs bounds one list. The page says how many are left out.
const maxJobs = 20000

// source reads what each view shows.
type source struct {
	context string
	scope   client.Scope
	client  *client.Client
	dynamic dynamic.Interface
}

func newSource(ctx context.Context, config *rest.Config, opts Options) (s *source, err error) {
	s = &source{context: opts.Context, scope: client.Scope{Namespace: opts.Namespace}}
	if s.client, err = client.New(config); err != nil {
		return nil, err
	}
	if s.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	review, err := s.client.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: kueue.GroupName, Resource: "workloads"},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("asking the cluster what you may read: %w", err)
	}
	s.scope.AllNamespaces = opts.Widen && review.Status.Allowed
	return s, nil
}

type session struct {
	Context   string `json:"context"`
	Namespace string `json:"namespace,omitempty"`
}

func (s *source) session(context.Context, *http.Request) (session, error) {
	return session{s.context, s.scope.Listed()}, nil
}

func (s *source) queues(ctx context.Context, _ *http.Request) (*api.Queues, error) {
	return s.client.Queues(ctx, s.scope)
}

// queueView is the data of the page for one ClusterQueue. If Namespace is set, it has only those jobs, so positions may have gaps.
type queueView struct {
	*api.Jobs
	Queue     *api.Queue `json:"queue,omitempty"`
	Namespace string     `json:"namespace,omitempty"`

	Budgets      []api.Budget      `json:"budgets,omitempty"`
	Overrides    []api.Override    `json:"overrides,omitempty"`
	Reservations []api.Reservation `json:"reservations,omitempty"`
}

func (s *source) allJobs(ctx context.Context, _ *http.Request) (*api.Jobs, error) {
	return s.client.Jobs(ctx, s.scope, api.Filter{Limit: maxJobs})
}

// queuesAndJobs returns all queues, and the jobs of one ClusterQueue or, without a name, of all.
func (s *source) queuesAndJobs(ctx context.Context, clusterQueue string) (queues *api.Queues, jobs *api.Jobs, _ error) {
	// The two answers come from different copies of the operator's state, which it can make at the same time.
	var both errgroup.Group
	both.Go(func() (err error) {
		queues, err = s.client.Queues(ctx, s.scope)
		return err
	})
	both.Go(func() (err error) {
		jobs, err = s.client.Jobs(ctx, s.scope, api.Filter{ClusterQueue: clusterQueue, Limit: maxJobs})
		return err
	})
	err := both.Wait()
	return queues, jobs, err
}

func (s *source) queue(ctx context.Context, r *http.Request) (queueView, error) {
	name := r.PathValue("queue")
	queues, jobs, err := s.queuesAndJobs(ctx, name)
	result := queueView{Jobs: jobs, Namespace: s.scope.Listed()}
	if err != nil {
		return result, err
	}
	// Without the operator, a user of one namespace knows a ClusterQueue only from its LocalQueues.
	leadsThere := func(q api.Queue) bool { return q.Kind == api.LocalQueue && q.Parent == name }
	if i := slices.IndexFunc(queues.Items, func(q api.Queue) bool { return q.Kind == api.ClusterQueue && q.Name == name }); i >= 0 {
		result.Queue = &queues.Items[i]
	} else if !slices.ContainsFunc(queues.Items, leadsThere) {
		return result, apierrors.NewNotFound(schema.GroupResource{Resource: api.ClusterQueue}, name)
	}
	result.Budgets = slices.DeleteFunc(queues.Budgets, func(b api.Budget) bool { return b.ClusterQueue != name })
	result.Overrides = slices.DeleteFunc(queues.Overrides, func(o api.Override) bool { return o.ClusterQueue != name })
	result.Reservations = slices.DeleteFunc(queues.Reservations, func(r api.Reservation) bool { return !slices.Contains(r.ClusterQueues, name) })
	return result, nil
}

// worker is a MultiKueueCluster, and the number of jobs in scope that it has.
type worker struct {
	Name   string            `json:"name"`
	Active *metav1.Condition `json:"active,omitempty"`
	Jobs   int               `json:"jobs"`
}

func (s *source) clusters(ctx context.Context, r *http.Request) ([]worker, error) {
	workers := []worker{}
	list, err := s.client.Sluice.KueueV1beta2().MultiKueueClusters().List(ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) == 0 {
		return workers, err
	}
	jobs, err := s.allJobs(ctx, r)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, job := range jobs.Items {
		counts[job.Worker]++
	}
	for _, cluster := range list.Items {
		workers = append(workers, worker{cluster.Name, meta.FindStatusCondition(cluster.Status.Conditions, "Active"), counts[cluster.Name]})
	}
	return workers, nil
}

// history returns the jobs that have ended in the last week.
func (s *source) history(ctx context.Context, _ *http.Request) (*client.History, error) {
	query := ledgerreader.Query{Namespace: s.scope.Listed(), Since: time.Now().AddDate(0, 0, -7)}
	return client.ReadHistory(ctx, s.client.Sluice, client.HistoryQuery{Query: query, Limit: maxJobs})
}

func (s *source) nodes(ctx context.Context, _ *http.Request) (*api.Nodes, error) {
	return s.client.Nodes(ctx)
}

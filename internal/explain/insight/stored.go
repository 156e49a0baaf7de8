package insight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func (c *Client) localQueues(ctx context.Context, scope Scope) ([]kueue.LocalQueue, error) {
	list, err := c.ours.KueueV1beta2().LocalQueues(scope.listed()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing LocalQueues: %w", err)
	}
	return list.Items, nil
}

func (c *Client) storedJobs(ctx context.Context, scope Scope, filter Filter, basis Basis) (*Jobs, error) {
	locals, err := c.localQueues(ctx, scope)
	if err != nil {
		return nil, err
	}
	leadsTo := map[[2]string]string{}
	for _, local := range locals {
		leadsTo[[2]string{local.Namespace, local.Name}] = local.Spec.ClusterQueue
	}
	jobs := &Jobs{Basis: basis, Items: []Job{}}
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return c.ours.KueueV1beta2().Workloads(scope.listed()).List(ctx, opts)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(obj runtime.Object) error {
		job := Stored(obj.(*kueue.Workload))
		job.ClusterQueue = cmp.Or(job.ClusterQueue, leadsTo[[2]string{job.Namespace, job.LocalQueue}])
		if job.State != Finished && filter.Passes(job.ClusterQueue, job.LocalQueue) {
			jobs.Items = append(jobs.Items, job)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing Workloads: %w", err)
	}
	waits := map[bool]int{false: 1}
	slices.SortStableFunc(jobs.Items, func(a, b Job) int {
		return cmp.Or(cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(waits[a.State.HoldsQuota()], waits[b.State.HoldsQuota()]),
			cmp.Compare(*b.Priority, *a.Priority), a.QueuedAt.Compare(b.QueuedAt.Time))
	})
	if filter.Limit > 0 && len(jobs.Items) > filter.Limit {
		jobs.Items, jobs.Omitted = jobs.Items[:filter.Limit], len(jobs.Items)-filter.Limit
	}
	return jobs, nil
}

// Passes reports whether a job in those queues is wanted.
func (f Filter) Passes(clusterQueue, localQueue string) bool {
	return cmp.Or(f.ClusterQueue, clusterQueue) == clusterQueue && cmp.Or(f.LocalQueue, localQueue) == localQueue
}

// storedQueues has no cohorts, since no status says what they hold.
func (c *Client) storedQueues(ctx context.Context, scope Scope, basis Basis) (*Queues, error) {
	locals, err := c.localQueues(ctx, scope)
	if err != nil {
		return nil, err
	}
	list, err := c.ours.KueueV1beta2().ClusterQueues().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		list = new(kueue.ClusterQueueList)
	} else if err != nil {
		return nil, fmt.Errorf("listing ClusterQueues: %w", err)
	}
	var all []Queue
	for _, cq := range list.Items {
		q := Queue{
			Kind: ClusterQueue, Name: cq.Name, Parent: cq.Spec.CohortName, Inactive: inactive(cq.Status.Conditions),
			Running: int(cq.Status.ReservingWorkloads), Waiting: int(cq.Status.PendingWorkloads),
		}
		for _, flavor := range cq.Status.FlavorsReservation {
			for _, used := range flavor.Resources {
				quota := Quota{Flavor: flavor.Name, Resource: used.Name, Used: used.Total, Borrowed: &used.Borrowed}
				for _, group := range cq.Spec.ResourceGroups {
					if i := slices.IndexFunc(group.Flavors, func(f kueue.FlavorQuotas) bool { return f.Name == flavor.Name }); i >= 0 {
						for _, given := range group.Flavors[i].Resources {
							if given.Name == used.Name {
								quota.Nominal = &given.NominalQuota
							}
						}
					}
				}
				q.Quotas = append(q.Quotas, quota)
			}
		}
		all = append(all, q)
	}
	for _, lq := range locals {
		q := Queue{
			Kind: LocalQueue, Namespace: lq.Namespace, Name: lq.Name, Parent: lq.Spec.ClusterQueue, Inactive: inactive(lq.Status.Conditions),
			Running: int(lq.Status.ReservingWorkloads), Waiting: int(lq.Status.PendingWorkloads),
		}
		for _, flavor := range lq.Status.FlavorsReservation {
			for _, used := range flavor.Resources {
				q.Quotas = append(q.Quotas, Quota{Flavor: flavor.Name, Resource: used.Name, Used: used.Total})
			}
		}
		all = append(all, q)
	}
	return &Queues{Basis: basis, Items: Forest(all)}, nil
}

func inactive(conditions []metav1.Condition) string {
	if meta.IsStatusConditionFalse(conditions, "Active") {
		return meta.FindStatusCondition(conditions, "Active").Message
	}
	return ""
}

// Forest puts queues in the order of their trees, and sets their depths. One whose parent is not among them is a root.
func Forest(queues []Queue) []Queue {
	type key struct{ kind, name string }
	known, children := map[key]bool{}, map[key][]Queue{}
	for _, q := range queues {
		known[key{q.Kind, q.Name}] = true
	}
	for _, q := range queues {
		parent := key{Cohort, q.Parent}
		if q.Kind == LocalQueue {
			parent.kind = ClusterQueue
		}
		if !known[parent] {
			parent = key{}
		}
		children[parent] = append(children[parent], q)
	}
	ordered := make([]Queue, 0, len(queues))
	var add func(parent key, depth int)
	add = func(parent key, depth int) {
		slices.SortFunc(children[parent], func(a, b Queue) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
		})
		for _, q := range children[parent] {
			q.Depth = depth
			ordered = append(ordered, q)
			add(key{q.Kind, q.Name}, depth+1)
		}
	}
	add(key{}, 0)
	return ordered
}

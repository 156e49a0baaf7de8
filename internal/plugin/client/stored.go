package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

func (c *Client) localQueues(ctx context.Context, scope Scope) ([]kueue.LocalQueue, error) {
	list, err := c.Sluice.KueueV1beta2().LocalQueues(scope.Listed()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing LocalQueues: %w", err)
	}
	return list.Items, nil
}

func (c *Client) storedJobs(ctx context.Context, scope Scope, filter api.Filter, basis api.Basis) (*api.Jobs, error) {
	locals, err := c.localQueues(ctx, scope)
	if err != nil {
		return nil, err
	}
	leadsTo := map[[2]string]string{}
	for _, local := range locals {
		leadsTo[[2]string{local.Namespace, local.Name}] = local.Spec.ClusterQueue
	}
	jobs := &api.Jobs{Basis: basis, Items: []api.Job{}}
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return c.Sluice.KueueV1beta2().Workloads(scope.Listed()).List(ctx, opts)
	})
	var all []*kueue.Workload
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(obj runtime.Object) error {
		if wl := obj.(*kueue.Workload); !workload.Is(wl, workload.Finished) {
			all = append(all, wl)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing Workloads: %w", err)
	}
	current, growths := withoutOtherSlices(all)
	for _, wl := range current {
		job := api.StoredJob(wl)
		if growth := growths[wl.UID]; growth != nil {
			job.SetGrowth(wl, growth, api.StoredJob(growth))
		}
		job.ClusterQueue = cmp.Or(job.ClusterQueue, leadsTo[[2]string{job.Namespace, job.LocalQueue}])
		if filter.Passes(job.ClusterQueue, job.LocalQueue) {
			jobs.Items = append(jobs.Items, job)
		}
	}
	slices.SortStableFunc(jobs.Items, func(a, b api.Job) int {
		return cmp.Or(cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(quotaFirst(a), quotaFirst(b)),
			cmp.Compare(*b.Priority, *a.Priority), a.QueuedAt.Compare(b.QueuedAt.Time))
	})
	if filter.Limit > 0 && len(jobs.Items) > filter.Limit {
		jobs.Items, jobs.Omitted = jobs.Items[:filter.Limit], len(jobs.Items)-filter.Limit
	}
	return jobs, nil
}

func quotaFirst(job api.Job) int {
	if job.State.HasQuota() {
		return 0
	}
	return 1
}

// storedQueues builds the answer from the status of the queues. It lists no cohorts, because no status has their usage.
func (c *Client) storedQueues(ctx context.Context, scope Scope, basis api.Basis) (*api.Queues, error) {
	locals, err := c.localQueues(ctx, scope)
	if err != nil {
		return nil, err
	}
	list, err := c.Sluice.KueueV1beta2().ClusterQueues().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		list = new(kueue.ClusterQueueList)
	} else if err != nil {
		return nil, fmt.Errorf("listing ClusterQueues: %w", err)
	}
	var all []api.Queue
	for _, cq := range list.Items {
		q := api.Queue{
			Kind: api.ClusterQueue, Name: cq.Name, Parent: cq.Spec.CohortName, Inactive: inactive(cq.Status.Conditions),
			Running: int(cq.Status.ReservingWorkloads), Waiting: int(cq.Status.PendingWorkloads),
		}
		for _, flavor := range cq.Status.FlavorsReservation {
			for _, used := range flavor.Resources {
				q.Quotas = append(q.Quotas, api.Quota{
					Flavor: flavor.Name, Resource: used.Name, Used: used.Total, Borrowed: &used.Borrowed, Nominal: nominalQuota(&cq, flavor.Name, used.Name),
				})
			}
		}
		all = append(all, q)
	}
	for _, lq := range locals {
		q := api.Queue{
			Kind: api.LocalQueue, Namespace: lq.Namespace, Name: lq.Name, Parent: lq.Spec.ClusterQueue, Inactive: inactive(lq.Status.Conditions),
			Running: int(lq.Status.ReservingWorkloads), Waiting: int(lq.Status.PendingWorkloads),
		}
		for _, flavor := range lq.Status.FlavorsReservation {
			for _, used := range flavor.Resources {
				q.Quotas = append(q.Quotas, api.Quota{Flavor: flavor.Name, Resource: used.Name, Used: used.Total})
			}
		}
		all = append(all, q)
	}
	return &api.Queues{Basis: basis, Items: api.InTreeOrder(all)}, nil
}

func nominalQuota(cq *kueue.ClusterQueue, flavor string, name corev1.ResourceName) *resource.Quantity {
	for _, group := range cq.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			if i := slices.IndexFunc(quotas.Resources, func(q kueue.ResourceQuota) bool { return q.Name == name }); i >= 0 && quotas.Name == flavor {
				return &quotas.Resources[i].NominalQuota
			}
		}
	}
	return nil
}

func inactive(conditions []metav1.Condition) string {
	if meta.IsStatusConditionFalse(conditions, "Active") {
		return meta.FindStatusCondition(conditions, "Active").Message
	}
	return ""
}

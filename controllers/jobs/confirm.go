package jobs

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/jobkind"
)

// A write is conditional only on the object that it changes. These reads check the other object, for the
// few decisions that a stale copy of it would make harmful.

func behind(name string) error {
	return apierrors.NewConflict(schema.GroupResource{}, name, errors.New("the cache is behind"))
}

// confirmJob returns the whole view of job, and fails unless it is the stored version.
func (c *Controller) confirmJob(ctx context.Context, job subject) (*jobkind.Job, error) {
	live, err := job.store.Live(ctx, cache.MetaObjectToName(job))
	if err == nil && (live == nil || live.ResourceVersion != job.ResourceVersion) {
		err = behind(job.Name)
	}
	return live, err
}

// confirmWorkload fails unless cached, which may be nil, is what is stored under that name.
func (c *Controller) confirmWorkload(ctx context.Context, namespace, name string, cached *kueue.Workload) error {
	if cached == nil {
		cached = c.cachedWorkload(namespace, name)
	}
	live, err := c.liveWorkload(ctx, namespace, name)
	if err == nil && live != nil && (cached == nil || live.ResourceVersion != cached.ResourceVersion) {
		return behind(name)
	}
	return err
}

func (c *Controller) cachedWorkload(namespace, name string) *kueue.Workload {
	obj, _, _ := c.workloads.GetByKey(cache.NewObjectName(namespace, name).String()) // An informer's store never fails.
	wl, _ := obj.(*kueue.Workload)
	return wl
}

func (c *Controller) liveWorkload(ctx context.Context, namespace, name string) (*kueue.Workload, error) {
	wl, err := c.writes.Client.Workloads(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Workload %s/%s: %w", namespace, name, err)
	}
	return wl, nil
}

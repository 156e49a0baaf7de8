package usage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// backgroundCheckpoint is for a checkpoint that nobody waits for. It gives way to other writes before it takes the queue's lock, for which an
// urgent one might have to wait.
func (c *Controller) backgroundCheckpoint(ctx context.Context, queue types.NamespacedName, tidy bool) error {
	return c.checkpoint(c.writer.GiveWay(ctx), queue, nil, tidy)
}

// checkpoint adds to a queue's ledger all that its meter has. See meter.uncounted for further. If it is to tidy, it also deals
// with what only the passing of time has changed.
func (c *Controller) checkpoint(ctx context.Context, queue types.NamespacedName, further map[types.UID]int64, tidy bool) error {
	c.writing.LockKey(queue.String())
	defer func() { _ = c.writing.UnlockKey(queue.String()) }() // That never fails.
	known := c.factsOf(queue.Namespace, tidy)
	b := c.meter.uncounted(queue, c.clock.Now().Add(-min(lag, c.opts.Interval)).Unix(), further)
	if len(b.runs)+len(b.ends) > 0 || tidy {
		if err := c.store(ctx, queue, b, known); err != nil {
			return fmt.Errorf("UsageLedger %s: %w", queue, err)
		}
	}
	c.meter.forget(queue, b)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.failed, queue)
	return nil
}

func (c *Controller) factsOf(namespace string, tidy bool) facts {
	known := facts{
		now: c.clock.Now().Unix(), goesOn: c.opts.JobGoesOn,
		cohortOf: func(name string) string {
			if cq, err := c.clusterQueues.Get(name); err == nil {
				return cq.Spec.CohortName
			}
			return ""
		},
		workload: func(name string) *kueue.Workload {
			wl, _ := c.workloadLister.Workloads(namespace).Get(name) // It fails only for one that is not there.
			return wl
		},
	}
	if tidy {
		known.openJobs = c.openJobs(namespace)
	}
	return known
}

func (c *Controller) store(ctx context.Context, queue types.NamespacedName, b batch, known facts) error {
	client := c.client.UsageLedgers(queue.Namespace)
	read, err := client.Get(ctx, queue.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		read = &sluice.UsageLedger{ObjectMeta: metav1.ObjectMeta{Name: queue.Name}}
	} else if err != nil {
		return err
	}
	planned, err := planCheckpoint(read, b, known)
	switch {
	case err != nil:
	case planned.want != nil:
		err = c.write(ctx, queue, read, planned)
	case known.openJobs != nil && read.UID != "" && obsolete(read, c.clock.Now()):
		err = write.Delete(ctx, c.writer, read, func(ctx context.Context, opts metav1.DeleteOptions) error { return client.Delete(ctx, read.Name, opts) })
	}
	// The log is all that is left of the jobs of a namespace that is being deleted.
	if err != nil && !namespaceGone(err) {
		return err
	}
	for i := range planned.records {
		logRecord(ctx, queue, &planned.records[i])
	}
	return nil
}

func (c *Controller) write(ctx context.Context, queue types.NamespacedName, read *sluice.UsageLedger, planned checkpoint) (err error) {
	for _, page := range planned.pages {
		_, err := write.Create(ctx, c.writer, func(ctx context.Context, opts metav1.CreateOptions) (*sluice.UsagePage, error) {
			return c.client.UsagePages(queue.Namespace).Create(ctx, page, opts)
		})
		if err != nil && !apierrors.IsAlreadyExists(err) && !namespaceGone(err) {
			return err
		}
	}
	counted := write.Then(func() {
		for of, seconds := range planned.added {
			c.opts.Counted(queue, of.Flavor, of.Resource, seconds)
		}
	})
	client := c.client.UsageLedgers(queue.Namespace)
	if read.UID != "" {
		_, err = write.Update(ctx, c.writer, client, write.Spec, read, planned.want, counted)
		return err
	}
	if slices.ContainsFunc(planned.want.ClusterQueues, c.hasBudgets) {
		planned.want.Finalizers = []string{workload.Finalizer}
	}
	_, err = write.Create(ctx, c.writer, func(ctx context.Context, opts metav1.CreateOptions) (*sluice.UsageLedger, error) {
		return client.Create(ctx, planned.want, opts)
	}, counted)
	return err
}

func namespaceGone(err error) bool {
	status, _ := errors.AsType[*apierrors.StatusError](err)
	missing := status != nil && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
	return missing || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

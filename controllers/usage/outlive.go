package usage

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// Deleting a namespace deletes its ledgers, and must not give a budget back what was spent there. So a ledger that a budget
// goes by has our finalizer, and its spending is copied into the operator's namespace before it goes.

const (
	// recheckAfter is how often a ledger in a terminating namespace looks whether its jobs have ended.
	recheckAfter = time.Second
	// A ledger whose checkpoints fail delays the deletion of its namespace for this long.
	lastCheckpointTimeout = 5 * time.Minute
)

// syncFinalizer gives a ledger the finalizer, or takes that away.
func (c *Controller) syncFinalizer(ctx context.Context, queue types.NamespacedName) error {
	read, err := c.ledgers.UsageLedgers(queue.Namespace).Get(queue.Name)
	if err != nil || read.KeptFor != nil {
		return nil // It has gone, or is in the operator's namespace.
	}
	clusterQueue := ""
	if lq, err := c.localQueues.LocalQueues(queue.Namespace).Get(queue.Name); err == nil {
		clusterQueue = lq.Spec.ClusterQueue
	}
	want, keepFirst, err := planFinalizer(read, clusterQueue, c.hasBudgets)
	if want == nil {
		return err
	}
	if keepFirst {
		if done, err := c.keepSpending(ctx, queue, read.DeletionTimestamp.Time); !done {
			return err
		}
	}
	_, err = write.Update(ctx, c.writer, c.client.UsageLedgers(queue.Namespace), write.Spec, read, want)
	return err
}

// planFinalizer returns a ledger as it should be, or nil if it is right. With keepFirst, its spending must be copied before that is
// written. clusterQueue is that of its LocalQueue, or empty if there is none.
func planFinalizer(read *sluice.UsageLedger, clusterQueue string, hasBudgets func(string) bool) (want *sluice.UsageLedger, keepFirst bool, _ error) {
	want = new(*read)
	has, deleted := slices.Contains(read.Finalizers, workload.Finalizer), read.DeletionTimestamp != nil
	if !has && !deleted && hasBudgets(clusterQueue) {
		if err := attribute(want, clusterQueue); err != nil {
			return nil, false, err
		}
	}
	budgeted := slices.ContainsFunc(want.ClusterQueues, hasBudgets)
	needs := budgeted && !deleted
	if has == needs {
		return nil, false, nil
	}
	want.Finalizers = slices.DeleteFunc(slices.Clone(read.Finalizers), func(name string) bool { return name == workload.Finalizer })
	if needs {
		want.Finalizers = append(want.Finalizers, workload.Finalizer)
	}
	return want, budgeted && deleted, nil
}

// attribute enters what an earlier release has counted as spending in a ClusterQueue, so that it no longer depends on the LocalQueue.
func attribute(stored *sluice.UsageLedger, clusterQueue string) error {
	spending, err := ledger.SpendingOf(stored)
	if err != nil {
		return err
	}
	d := newDetails(nil, spending)
	for _, kind := range ledger.Periods {
		period := ledger.PeriodAt(kind, stored.CountedUntil.Time)
		if rest := ledger.Unattributed(stored, spending, period); len(rest) > 0 {
			addTo(d.spending, ledger.SpentKey{ClusterQueue: clusterQueue, Period: period.Name}, rest)
		}
	}
	spending, stored.ClusterQueues = d.currentSpending(stored.CountedUntil.Time)
	stored.Spending, err = packed.Encode(spending)
	return err
}

func (c *Controller) hasBudgets(clusterQueue string) bool {
	policy, err := c.policies.Get(clusterQueue)
	return err == nil && len(policy.Spec.Budgets) > 0
}

// keepSpending is for a ledger that is being deleted, and reports whether that may go. If its namespace stays, an
// administrator has deleted it in order to start anew.
func (c *Controller) keepSpending(ctx context.Context, queue types.NamespacedName, deleted time.Time) (done bool, _ error) {
	namespace, err := c.opts.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, queue.Namespace, metav1.GetOptions{})
	if err != nil || namespace.DeletionTimestamp == nil {
		return err == nil, err
	}
	if lacks, runs := c.meter.state(queue); runs || lacks && c.clock.Since(deleted) < lastCheckpointTimeout {
		c.periodic.Add(queue)
		c.finalizers.AddAfter(queue, recheckAfter)
		return false, nil
	}
	last, err := c.client.UsageLedgers(queue.Namespace).Get(ctx, queue.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	kept := &sluice.UsageLedger{
		ObjectMeta:   metav1.ObjectMeta{Name: "kept-" + string(last.UID)},
		CountedUntil: last.CountedUntil, ClusterQueues: last.ClusterQueues, Spending: last.Spending,
		KeptFor: &sluice.KeptLedger{Namespace: last.Namespace, Name: last.Name, UID: last.UID},
	}
	_, err = write.Create(ctx, c.writer, func(ctx context.Context, opts metav1.CreateOptions) (*sluice.UsageLedger, error) {
		return c.client.UsageLedgers(c.opts.Namespace).Create(ctx, kept, opts)
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, fmt.Errorf("keeping the spending of UsageLedger %s: %w", queue, err)
	}
	return true, nil
}

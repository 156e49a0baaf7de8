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
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Deleting a namespace deletes its ledgers, and must not give a budget back what was spent there. So a ledger that a budget
// goes by has our finalizer, and its spending is copied into the operator's namespace before it goes.

// recheckAfter is how often a ledger in a terminating namespace looks whether its jobs have ended.
const recheckAfter = time.Second

// syncFinalizer gives a ledger the finalizer, or takes that away.
func (c *Controller) syncFinalizer(ctx context.Context, queue types.NamespacedName) error {
	read, err := c.ledgers.UsageLedgers(queue.Namespace).Get(queue.Name)
	if err != nil {
		return nil // It has gone.
	}
	has, needs := slices.Contains(read.Finalizers, workload.Finalizer), read.KeptFor == nil && slices.ContainsFunc(read.ClusterQueues, c.hasBudgets)
	if read.DeletionTimestamp != nil {
		if has && needs {
			if done, err := c.keepSpending(ctx, queue); !done {
				return err
			}
		}
		needs = false
	}
	if has == needs {
		return nil
	}
	want := *read
	want.Finalizers = slices.DeleteFunc(slices.Clone(read.Finalizers), func(name string) bool { return name == workload.Finalizer })
	if needs {
		want.Finalizers = append(want.Finalizers, workload.Finalizer)
	}
	_, err = write.Update(ctx, c.writer, c.client.UsageLedgers(queue.Namespace), write.Spec, read, &want)
	return err
}

func (c *Controller) hasBudgets(clusterQueue string) bool {
	policy, err := c.policies.Get(clusterQueue)
	return err == nil && len(policy.Spec.Budgets) > 0
}

// keepSpending is for a ledger that is being deleted, and reports whether that may go. If its namespace stays, an
// administrator has deleted it in order to start anew.
func (c *Controller) keepSpending(ctx context.Context, queue types.NamespacedName) (done bool, _ error) {
	namespace, err := c.opts.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, queue.Namespace, metav1.GetOptions{})
	if err != nil || namespace.DeletionTimestamp == nil {
		return err == nil, err
	}
	if !c.meter.idle(queue) {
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

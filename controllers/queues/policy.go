package queues

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/write"
)

func (c *Controller) syncPolicy(ctx context.Context, name string) error {
	read, _ := c.policies.Get(name)
	if read == nil {
		return nil
	}
	active := metav1.Condition{
		Type: sluice.QueuePolicyActive, Status: metav1.ConditionFalse, ObservedGeneration: read.Generation, Reason: sluice.ReasonClusterQueueNotFound,
		Message: fmt.Sprintf("ClusterQueue %q does not exist: a QueuePolicy applies to the ClusterQueue of the same name", name),
	}
	if cq, _ := c.clusterQueues.Get(name); cq != nil {
		// People wait for this condition before they submit a job.
		var report engine.ClusterQueueReport
		c.engine.View(func(v engine.View) { report, _ = v.ClusterQueue(name) })
		if report.Policy == nil || !sameSpec(report.Policy, read) {
			return write.ErrStale
		}
		active.Status, active.Reason, active.Message = metav1.ConditionTrue, sluice.ReasonReady, describePolicy(&read.Spec, cq)
	}
	want := read.DeepCopy()
	if !meta.SetStatusCondition(&want.Status.Conditions, active) {
		return nil
	}
	_, err := write.Update(write.Informing(ctx), c.writer, c.policyClient, write.Status, read, want)
	return err
}

// describePolicy also names what has no effect.
func describePolicy(spec *sluice.QueuePolicySpec, cq *kueue.ClusterQueue) string {
	message := fmt.Sprintf("Applies to ClusterQueue %q", cq.Name)
	if spec.Backfill && cq.Spec.QueueingStrategy == kueue.StrictFIFO {
		message += "; backfill replaces its StrictFIFO"
	}
	if spec.PerLocalQueue != nil {
		for _, name := range slices.Sorted(maps.Keys(spec.PerLocalQueue.MaxResources)) {
			if !slices.ContainsFunc(cq.Spec.ResourceGroups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) }) {
				message += fmt.Sprintf("; the cap on %.100q has no effect, as that is not among its coveredResources", name)
			}
		}
	}
	return message
}

package queues

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/kube/write"
)

// unwritten stands for the stored counts in a write. Only differences are sent, and a count that was never
// stored reads as 0, so without it kubectl would show an idle queue's counts as blank.
const unwritten = -1

func (c *Controller) syncClusterQueue(ctx context.Context, name string) error {
	cq, _ := c.clusterQueues.Get(name)
	if cq == nil {
		return nil
	}
	var report engine.ClusterQueueReport
	c.engine.View(func(v engine.View) { report, _ = v.ClusterQueue(name) })
	// Until the engine has seen a deletion, it may still reserve quota in the queue.
	seen := report.Object != nil && sameSpec(report.Object, cq)
	if wrote, err := protect(ctx, c.writer, c.client.ClusterQueues(), cq, !seen || report.Holders > 0); wrote {
		return err
	}
	if !seen {
		return write.ErrStale
	}
	read, want := *cq, *cq
	want.Status = clusterQueueStatus(cq, report)
	if equality.Semantic.DeepEqual(cq.Status, want.Status) {
		return nil
	}
	read.Status.PendingWorkloads, read.Status.ReservingWorkloads, read.Status.AdmittedWorkloads = unwritten, unwritten, unwritten
	_, err := write.Update(write.Informing(ctx), c.writer, c.client.ClusterQueues(), write.Status, &read, &want)
	return err
}

func (c *Controller) syncLocalQueue(ctx context.Context, name types.NamespacedName) error {
	lq, _ := c.localQueues.LocalQueues(name.Namespace).Get(name.Name)
	if lq == nil {
		return nil
	}
	var report engine.LocalQueueReport
	c.engine.View(func(v engine.View) { report, _ = v.LocalQueue(name) })
	if report.Object == nil || !sameSpec(report.Object, lq) {
		return write.ErrStale
	}
	read, want := *lq, *lq
	want.Status = localQueueStatus(lq, report)
	if equality.Semantic.DeepEqual(lq.Status, want.Status) {
		return nil
	}
	read.Status.PendingWorkloads, read.Status.ReservingWorkloads, read.Status.AdmittedWorkloads = unwritten, unwritten, unwritten
	_, err := write.Update(write.Informing(ctx), c.writer, c.client.LocalQueues(name.Namespace), write.Status, &read, &want)
	return err
}

func (c *Controller) syncCohort(ctx context.Context, name string) error {
	read, _ := c.cohorts.Get(name)
	if read == nil {
		return nil
	}
	// A cohort in a cycle has no report, and so no share. If the engine is only behind, it will name the
	// cohort as changed.
	var report engine.CohortReport
	c.engine.View(func(v engine.View) { report, _ = v.Cohort(name) })
	want := *read
	want.Status.FairSharing = fairSharing(report.WeightedShare)
	if equality.Semantic.DeepEqual(read.Status, want.Status) {
		return nil
	}
	_, err := write.Update(write.Informing(ctx), c.writer, c.client.Cohorts(), write.Status, read, &want)
	return err
}

func clusterQueueStatus(cq *kueue.ClusterQueue, report engine.ClusterQueueReport) kueue.ClusterQueueStatus {
	list := func(held func(engine.Usage) quota.Amount) (flavors []kueue.FlavorUsage) {
		for _, usage := range report.Usage {
			if len(flavors) == 0 || flavors[len(flavors)-1].Name != usage.Flavor {
				flavors = append(flavors, kueue.FlavorUsage{Name: usage.Flavor})
			}
			entry := kueue.ResourceUsage{Name: usage.Resource, Total: held(usage).Quantity(usage.Resource)}
			if cq.Spec.CohortName != "" {
				entry.Borrowed = held(usage).Minus(usage.Nominal).Quantity(usage.Resource)
			}
			last := &flavors[len(flavors)-1]
			last.Resources = append(last.Resources, entry)
		}
		return flavors
	}
	return kueue.ClusterQueueStatus{
		Conditions:       withActivity(cq.Status.Conditions, report.Activity, cq.Generation),
		PendingWorkloads: report.Pending, ReservingWorkloads: report.Reserving, AdmittedWorkloads: report.Admitted,
		FlavorsReservation: list(reserved), FlavorsUsage: list(admitted),
		FairSharing: fairSharing(report.WeightedShare),
	}
}

func localQueueStatus(lq *kueue.LocalQueue, report engine.LocalQueueReport) kueue.LocalQueueStatus {
	list := func(held func(engine.Usage) quota.Amount) (flavors []kueue.LocalQueueFlavorUsage) {
		for _, usage := range report.Usage {
			if len(flavors) == 0 || flavors[len(flavors)-1].Name != usage.Flavor {
				flavors = append(flavors, kueue.LocalQueueFlavorUsage{Name: usage.Flavor})
			}
			last := &flavors[len(flavors)-1]
			last.Resources = append(last.Resources, kueue.LocalQueueResourceUsage{Name: usage.Resource, Total: held(usage).Quantity(usage.Resource)})
		}
		return flavors
	}
	status := kueue.LocalQueueStatus{
		Conditions:       withActivity(lq.Status.Conditions, report.Activity, lq.Generation),
		PendingWorkloads: report.Pending, ReservingWorkloads: report.Reserving, AdmittedWorkloads: report.Admitted,
		FlavorsReservation: list(reserved), FlavorsUsage: list(admitted),
		// Past usage is kept while there is none to report, as when the ClusterQueue is being replaced.
		FairSharing: lq.Status.FairSharing,
	}
	if report.Consumed != nil {
		status.FairSharing = &kueue.LocalQueueFairSharingStatus{AdmissionFairSharingStatus: report.Consumed}
	}
	return status
}

func reserved(usage engine.Usage) quota.Amount { return usage.Reserved }
func admitted(usage engine.Usage) quota.Amount { return usage.Admitted }

func withActivity(conditions []metav1.Condition, activity engine.Activity, generation int64) []metav1.Condition {
	active := metav1.Condition{Type: "Active", Status: metav1.ConditionFalse, Reason: activity.Reason, Message: activity.Message, ObservedGeneration: generation}
	if activity.Active {
		active.Status = metav1.ConditionTrue
	}
	conditions = slices.Clone(conditions)
	meta.SetStatusCondition(&conditions, active)
	return conditions
}

func fairSharing(share *int64) *kueue.FairSharingStatus {
	if share == nil {
		return nil
	}
	return &kueue.FairSharingStatus{WeightedShare: *share}
}

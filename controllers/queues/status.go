package queues

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
)

func clusterQueueStatus(cq *kueue.ClusterQueue, report engine.ClusterQueueReport, now time.Time) kueue.ClusterQueueStatus {
	list := func(amountOf func(engine.Usage) quota.Amount) (flavors []kueue.FlavorUsage) {
		for _, usage := range report.Usage {
			if len(flavors) == 0 || flavors[len(flavors)-1].Name != usage.Flavor {
				flavors = append(flavors, kueue.FlavorUsage{Name: usage.Flavor})
			}
			entry := kueue.ResourceUsage{Name: usage.Resource, Total: amountOf(usage).Quantity(usage.Resource)}
			if cq.Spec.CohortName != "" {
				entry.Borrowed = amountOf(usage).Minus(usage.Nominal).Quantity(usage.Resource)
			}
			last := &flavors[len(flavors)-1]
			last.Resources = append(last.Resources, entry)
		}
		return flavors
	}
	return kueue.ClusterQueueStatus{
		Conditions:       withCondition(cq.Status.Conditions, activeCondition(report.Activity, cq.Generation), now),
		PendingWorkloads: report.Pending, ReservingWorkloads: report.Reserving, AdmittedWorkloads: report.Admitted,
		FlavorsReservation: list(reserved), FlavorsUsage: list(admitted),
		FairSharing: fairSharing(report.WeightedShare),
	}
}

func localQueueStatus(lq *kueue.LocalQueue, report engine.LocalQueueReport, now time.Time) kueue.LocalQueueStatus {
	list := func(amountOf func(engine.Usage) quota.Amount) (flavors []kueue.LocalQueueFlavorUsage) {
		for _, usage := range report.Usage {
			if len(flavors) == 0 || flavors[len(flavors)-1].Name != usage.Flavor {
				flavors = append(flavors, kueue.LocalQueueFlavorUsage{Name: usage.Flavor})
			}
			last := &flavors[len(flavors)-1]
			last.Resources = append(last.Resources, kueue.LocalQueueResourceUsage{Name: usage.Resource, Total: amountOf(usage).Quantity(usage.Resource)})
		}
		return flavors
	}
	status := kueue.LocalQueueStatus{
		Conditions:       withCondition(lq.Status.Conditions, activeCondition(report.Activity, lq.Generation), now),
		PendingWorkloads: report.Pending, ReservingWorkloads: report.Reserving, AdmittedWorkloads: report.Admitted,
		FlavorsReservation: list(reserved), FlavorsUsage: list(admitted),
		// The stored past usage is kept while the engine reports none, as when the ClusterQueue is being replaced.
		FairSharing: lq.Status.FairSharing,
	}
	if report.Consumed != nil {
		status.FairSharing = &kueue.LocalQueueFairSharingStatus{AdmissionFairSharingStatus: report.Consumed}
	}
	return status
}

func reserved(usage engine.Usage) quota.Amount { return usage.Reserved }
func admitted(usage engine.Usage) quota.Amount { return usage.Admitted }

func activeCondition(activity engine.Activity, generation int64) metav1.Condition {
	active := metav1.Condition{Type: "Active", Status: metav1.ConditionFalse, Reason: activity.Reason, Message: activity.Message, ObservedGeneration: generation}
	if activity.Active {
		active.Status = metav1.ConditionTrue
	}
	return active
}

// withCondition returns a copy of conditions that has condition. Its time of transition is kept unless its status changes.
func withCondition(conditions []metav1.Condition, condition metav1.Condition, now time.Time) []metav1.Condition {
	conditions, condition.LastTransitionTime = slices.Clone(conditions), metav1.NewTime(now)
	meta.SetStatusCondition(&conditions, condition)
	return conditions
}

func fairSharing(share *int64) *kueue.FairSharingStatus {
	if share == nil {
		return nil
	}
	return &kueue.FairSharingStatus{WeightedShare: *share}
}

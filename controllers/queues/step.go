package queues

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/workload"
)

// step is the next write to an object. At most one field is set, and none if the object needs no write.
type step struct {
	// finalizers replace those of the object. To remove the last one, the list is empty but not nil.
	finalizers []string
	// status replaces that of the object.
	status any
	// engineBehind means that nothing can be decided until the engine has seen this version of the spec.
	engineBehind bool
}

// finalizerStep gives obj the finalizer, or removes it once obj is being deleted and is not in use. It calls inUse only
// in that case, since the answer may take a search of all queues.
func finalizerStep(obj metav1.Object, inUse func(name string) bool) step {
	finalizers := slices.Clone(obj.GetFinalizers())
	switch i, deleting := slices.Index(finalizers, workload.Finalizer), obj.GetDeletionTimestamp() != nil; {
	case i < 0 && !deleting:
		return step{finalizers: append(finalizers, workload.Finalizer)}
	case i >= 0 && deleting && !inUse(obj.GetName()):
		return step{finalizers: slices.Delete(finalizers, i, i+1)}
	}
	return step{}
}

func statusStep(stored, want any) step {
	if equality.Semantic.DeepEqual(stored, want) {
		return step{}
	}
	return step{status: want}
}

func clusterQueueStep(cq *kueue.ClusterQueue, report engine.ClusterQueueReport, now time.Time) step {
	// Until the engine has seen a deletion, it may still reserve quota in the queue.
	behind := report.Object == nil || !sameSpec(report.Object, cq)
	if s := finalizerStep(cq, func(string) bool { return behind || report.WithQuota > 0 }); s.finalizers != nil {
		return s
	}
	if behind {
		return step{engineBehind: true}
	}
	return statusStep(cq.Status, clusterQueueStatus(cq, report, now))
}

func localQueueStep(lq *kueue.LocalQueue, report engine.LocalQueueReport, now time.Time) step {
	if report.Object == nil || !sameSpec(report.Object, lq) {
		return step{engineBehind: true}
	}
	return statusStep(lq.Status, localQueueStatus(lq, report, now))
}

// cohortStep does not wait for the engine, because a cohort in a cycle never has a report, and so has no share. If the
// engine is only behind, it will name the cohort as changed.
func cohortStep(cohort *kueue.Cohort, report engine.CohortReport) step {
	want := cohort.Status
	want.FairSharing = fairSharing(report.WeightedShare)
	return statusStep(cohort.Status, want)
}

// sameSpec reports whether a and b are one object, with no edit or deletion between them.
func sameSpec(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp())
}

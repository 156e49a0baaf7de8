package pods

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// scalable reports whether the set is a StatefulSet that runs here, whose charge therefore follows its replicas within
// the size that was admitted. A copy on a worker cluster is not told of a new size.
func (r *roster) scalable() bool {
	return r.parent == gatedpods.StatefulSet && !r.Paused && len(r.roles) == 1 && workload.MayRun(r.wl) && !r.away()
}

// away reports whether the job runs on a worker cluster. Its pods stay gated here.
func (r *roster) away() bool { return r.wl.Status.ClusterName != "" || workload.Worker(r.wl) != "" }

func (r *roster) replicas() int32 { return r.ask.Spec.PodSets[0].Count }

// paidFor returns for how many pods of a role there is quota.
func (r *roster) paidFor(role role) int {
	return min(int(workloadsync.AdmittedCount(r.wl, role.PodSet)), int(role.Count)-max(role.succeeded, int(workload.Reclaimable(r.wl, role.Name))))
}

// scaledDown reports whether a StatefulSet differs from its Workload only in having fewer replicas.
func (r *roster) scaledDown() bool {
	if !r.scalable() || r.replicas() > workloadsync.AdmittedCount(r.wl, r.roles[0].PodSet) {
		return false
	}
	full := r.ask.Spec
	full.PodSets = slices.Clone(full.PodSets)
	full.PodSets[0].Count = r.roles[0].Count
	return workloadsync.Fits(full, r.wl, gatedpods.SameShape)
}

// reportScale gives back, in want, the quota of a StatefulSet's pods that have been scaled away and have stopped.
// Only admission may charge them again. The next reservation is for the new size, and has nothing to give back.
func (r *roster) reportScale(want *kueue.Workload) {
	switch {
	case !workload.HasQuota(want):
		want.Status.ReclaimablePods = nil
	case r.scalable():
		role := r.roles[0]
		if spare := role.Count - max(r.replicas(), int32(role.active)); spare > workload.Reclaimable(r.wl, role.Name) {
			want.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: role.Name, Count: spare}}
		}
	}
}

// askForReplicas keeps the annotation with which a StatefulSet asks for quota that it has given back.
func (c *Controller) askForReplicas(ctx context.Context, r *roster) error {
	var wanted string
	if r.scalable() {
		paid := r.paidFor(r.roles[0])
		if count := min(r.replicas(), workloadsync.AdmittedCount(r.wl, r.roles[0].PodSet)); int(count) > paid {
			wanted = strconv.Itoa(int(count))
			c.warnOfReplicas(r, fmt.Sprintf("Only %d of the %d replicas can run until ClusterQueue %s has quota for the others", paid, r.replicas(), r.wl.Status.Admission.ClusterQueue))
		}
	}
	if wanted == r.wl.Annotations[workload.WantedAnnotation] {
		return nil
	}
	want := *r.wl
	want.Annotations = maps.Clone(want.Annotations)
	delete(want.Annotations, workload.WantedAnnotation)
	if wanted != "" {
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, workload.WantedAnnotation, wanted)
	}
	_, err := c.writes.Update(ctx, r.wl, &want)
	return err
}

// warnOfReplicas warns once a pod has waited for longer than admission takes to answer.
func (c *Controller) warnOfReplicas(r *roster, message string) {
	if waiting := r.roles[0].waiting; len(waiting) > 0 {
		if quiet := time.Until(waiting[0].CreationTimestamp.Add(workloadsync.Recheck)); quiet > 0 {
			c.loop.AddAfter(r.key, quiet)
		} else {
			c.writes.Writer.Warn(r.ask.Ref, workload.ReasonPending, message)
		}
	}
}

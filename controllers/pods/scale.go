package pods

import (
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

// scalable reports whether the set is a StatefulSet that runs on this cluster. Its charge then follows its replicas.
// That of one on a worker cluster does not, because the copy there is not told of a new size.
func (m *members) scalable() bool {
	return m.parent == gatedpods.StatefulSet && !m.Paused && len(m.roles) == 1 && workload.MayRun(m.wl) && !m.onWorker()
}

// onWorker reports whether the job runs on a worker cluster. Its pods stay gated here.
func (m *members) onWorker() bool {
	return m.wl.Status.ClusterName != "" || workload.Worker(m.wl) != ""
}

func (m *members) replicas() int32 { return m.desired.Spec.PodSets[0].Count }

// quotaFor returns for how many pods of a role there is quota.
func (m *members) quotaFor(role role) int {
	return min(int(workloadsync.AdmittedCount(m.wl, role.PodSet)), int(role.Count)-max(role.succeeded, int(workload.Reclaimable(m.wl, role.Name))))
}

// onlyScaled reports whether a StatefulSet differs from its Workload only in its replicas.
func (m *members) onlyScaled() bool {
	if !m.scalable() {
		return false
	}
	full := m.desired.Spec
	full.PodSets = slices.Clone(full.PodSets)
	full.PodSets[0].Count = m.roles[0].Count
	return workloadsync.Fits(full, m.wl, gatedpods.SameShape)
}

// reportScale gives back, in want, the quota of a StatefulSet's pods that have been scaled away and have stopped.
// Only admission may charge them again. The next reservation is for the new size, and has nothing to give back.
func (m *members) reportScale(want *kueue.Workload) {
	switch {
	case !workload.HasQuota(want):
		want.Status.ReclaimablePods = nil
	case m.scalable():
		role := m.roles[0]
		if spare := role.Count - max(m.replicas(), int32(role.active)); spare > workload.Reclaimable(m.wl, role.Name) {
			want.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: role.Name, Count: spare}}
		}
	}
}

// admissionTime is for how long a replica may wait for quota without a warning. Admission usually answers sooner.
const admissionTime = 2 * time.Second

// askForReplicas keeps the annotation with which a StatefulSet asks for quota that it has given back.
func (m *members) askForReplicas() (steps plan) {
	var wanted string
	if m.scalable() && int(m.replicas()) > m.quotaFor(m.roles[0]) {
		steps = m.warnOfReplicas(m.quotaFor(m.roles[0]))
		if !m.outgrowsAdmission() {
			wanted = strconv.Itoa(int(min(m.replicas(), workloadsync.AdmittedCount(m.wl, m.roles[0].PodSet))))
		}
	}
	if wanted == m.wl.Annotations[workload.WantedAnnotation] {
		return steps
	}
	want := *m.wl
	want.Annotations = maps.Clone(want.Annotations)
	delete(want.Annotations, workload.WantedAnnotation)
	if wanted != "" {
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, workload.WantedAnnotation, wanted)
	}
	return append(steps, workloadsync.Update{Read: m.wl, Want: &want})
}

func (m *members) warnOfReplicas(covered int) plan {
	waiting := m.roles[0].waiting
	if len(waiting) == 0 {
		return nil
	}
	if quiet := waiting[0].CreationTimestamp.Add(admissionTime).Sub(m.Now); quiet > 0 {
		return plan{workloadsync.SyncAfter{Delay: quiet}}
	}
	return m.warn(workload.ReasonPending, fmt.Sprintf("Only %d of the %d replicas can run until ClusterQueue %s has quota for the others", covered, m.replicas(), m.wl.Status.Admission.ClusterQueue))
}

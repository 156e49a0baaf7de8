package pods

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// oversizedPod is a waiting pod of a parent that requests more than its pod set was admitted with.
type oversizedPod struct {
	*gatedpods.Pod
	// excess names what it has too much of.
	excess string
	// cost is what it would be charged. It is nil if no amount of quota would let the pod start.
	cost map[corev1.ResourceName]quota.Amount
}

// excessOf returns what a pod requests beyond its share of the reservation of wl, or "", and what such a pod costs.
// The reservation is compared, not the template, which lacks what LimitRanges give and has what the configuration excludes.
func (f *facts) excessOf(pod *gatedpods.Pod, role *role, wl *kueue.Workload) (string, map[corev1.ResourceName]quota.Amount) {
	assignment, size := workloadsync.AssignmentOf(wl, role.Name), pod.Size()
	switch {
	case size.Err != nil:
		return "other amounts (" + size.Err.Error() + ")", nil
	case size.ClaimsMore(role.size()):
		return "other resource claims", nil
	case assignment == nil:
		// The start fails, and says why.
		return "", nil
	case !workload.EvictableForExcess(wl):
		// It was admitted by rules that may have charged the same pods less, and must still be able to replace them.
		return "", nil
	}
	charge := f.cost.Charge(size.Requests())
	for _, name := range slices.Sorted(maps.Keys(charge)) {
		admitted, reserved := assignment.ResourceUsage[name]
		if charge[name].Times(workloadsync.AdmittedCount(wl, role.PodSet)) > quota.AmountOf(name, admitted) && (reserved || !f.ignores(wl, name)) {
			return "more " + string(name), charge
		}
	}
	return "", nil
}

// ignores reports whether the queue that admitted wl charges nothing for a resource.
func (f *facts) ignores(wl *kueue.Workload, name corev1.ResourceName) bool {
	queue, err := f.queues.Get(wl.Status.Admission.ClusterQueue)
	return f.ignoreUndeclared && err == nil &&
		!slices.ContainsFunc(queue.Spec.ResourceGroups, func(group kueue.ResourceGroup) bool { return slices.Contains(group.CoveredResources, name) })
}

func (m *members) warnOversized() (warnings plan) {
	for _, pod := range m.oversized {
		warnings = append(warnings, workloadsync.Warn{About: pod.Ref(), Reason: reasonNoMatch, Message: fmt.Sprintf("The pod stays gated, because it requests %s than Workload %s has quota for. "+
			"Delete the pod if its template has changed. Otherwise delete the Workload, which restarts its pods and asks for their real size", pod.excess, m.wl.Name)})
	}
	return warnings
}

// madeForParent reports whether a pod was made for this parent. An older one was made from the template of another.
func (s *set) madeForParent(pod *gatedpods.Pod) bool {
	return s.parent != nil && !pod.CreationTimestamp.Before(&s.parentObject.CreationTimestamp)
}

// enlarged returns a parent's pod sets at the size of its waiting pods.
func (s *set) enlarged() []kueue.PodSet {
	podSets := s.Ask.Spec.PodSets
	return gatedpods.Enlarged(podSets, func(podSet string) []*gatedpods.Pod {
		return gatedpods.Filter(s.pods, func(pod *gatedpods.Pod) bool {
			return pod.Waiting() && s.madeForParent(pod) && (len(podSets) == 1 || pod.Role() == podSet)
		})
	})
}

// asEnlargedIn returns a parent's pod sets at the size that they were given in wl, whatever pods there are now.
func (s *set) asEnlargedIn(wl *kueue.Workload) []kueue.PodSet {
	podSets := slices.Clone(s.Ask.Spec.PodSets)
	for i := range min(len(podSets), len(wl.Spec.PodSets)) {
		if stored := wl.Spec.PodSets[i].Template; gatedpods.EnlargedFrom(stored.Raw, podSets[i].Template.Raw) {
			podSets[i].Template = stored
		} else if s.madeFromPod(wl, wl.Spec.PodSets[i], podSets[i]) {
			podSets[i].Name, podSets[i].Template = wl.Spec.PodSets[i].Name, stored
		}
	}
	return podSets
}

// undersized reports whether pods stay gated that a Workload of their real size would cover. Only a manager cluster
// may change one that it has sent.
func (m *members) undersized() bool {
	return len(m.oversized) > 0 && !m.fromManager() && !sameShapes(m.enlarged(), m.wl.Spec.PodSets)
}

// needsEviction reports whether an oversized pod can only get quota if the Workload remembers its size across a restart.
// That is so for workers that are created only once their leader is ready: they do not exist when the Workload is sized,
// and they are deleted whenever the leader is.
func (m *members) needsEviction(pod oversizedPod) bool {
	leaderAlone := m.parent == gatedpods.LeaderWorkerSet && m.parentObject.InOrder && len(m.active) == 1
	return pod.cost != nil && !m.fromManager() && (m.roleOf(pod.Pod).active == 0 || leaderAlone)
}

// evictForOversized stops a set, and makes its next admission cover the pods that could not start.
func (m *members) evictForOversized() plan {
	larger := workload.Amounts{}
	maps.Copy(larger, workload.ParseAmounts(workload.LargerPodsOf(m.wl)))
	for _, pod := range m.oversized {
		podSet := m.roleOf(pod.Pod).Name
		if larger[podSet] == nil {
			larger[podSet] = corev1.ResourceList{}
		}
		for name, amount := range pod.cost {
			larger[podSet][name] = max(amount, quota.AmountOf(name, larger[podSet][name])).Quantity(name)
		}
	}
	const reason = workload.ReasonPodsExceedAdmission
	pod := m.oversized[slices.IndexFunc(m.oversized, m.needsEviction)]
	message := fmt.Sprintf("Pod %s requests %s than was admitted, so the Workload now asks for what its pods request", pod.Name, pod.excess)
	want := workload.EditStatus(m.wl)
	workload.Evict(want, reason, "", message, m.Now)
	workload.SetAmounts(want, workload.LargerPods, larger, m.Now)
	return plan{workloadsync.WriteStatus{Read: m.wl, Want: want, Effects: []write.Effect{
		write.Detail(write.Normal(write.WorkloadRef(m.wl), "EvictedDueTo"+reason, message)), write.Warning(m.desired.Ref, reason, message),
	}}}
}

func sameShapes(a, b []kueue.PodSet) bool {
	return slices.EqualFunc(a, b, func(a, b kueue.PodSet) bool { return gatedpods.SameShape(a.Template.Raw, b.Template.Raw) })
}

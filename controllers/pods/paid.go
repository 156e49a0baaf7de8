package pods

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// unpaidPod is a waiting pod of a parent that requests more than its pod set was admitted with.
type unpaidPod struct {
	*gatedpods.Pod
	// excess names what it has too much of.
	excess string
	// cost is what it would be charged. It is nil if no amount of quota would let the pod start.
	cost map[corev1.ResourceName]quota.Amount
}

// excessOf returns what a pod requests beyond its share of the reservation of wl, or "", and what such a pod costs.
// The reservation is compared, not the template, which lacks what LimitRanges give and has what the configuration excludes.
func (c *Controller) excessOf(pod *gatedpods.Pod, podSet kueue.PodSet, wl *kueue.Workload) (string, map[corev1.ResourceName]quota.Amount) {
	assignment := workloadsync.AssignmentOf(wl, podSet.Name)
	spec, err := jobkind.PodSpec(pod.Template)
	switch {
	case err != nil:
		return "other amounts (" + err.Error() + ")", nil
	case gatedpods.ClaimsMore(podSet.Template.Raw, pod.Template):
		return "more resource claims", nil
	case assignment == nil:
		// The start fails, and says why.
		return "", nil
	case !workload.EvictableForExcess(wl):
		// It was admitted by rules that may have charged the same pods less, and must still be able to replace them.
		return "", nil
	}
	charge := c.opts.Cost.Charge(resourcehelper.PodRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{}))
	for _, name := range slices.Sorted(maps.Keys(charge)) {
		paid, reserved := assignment.ResourceUsage[name]
		if charge[name].Times(workloadsync.AdmittedCount(wl, podSet)) > quota.AmountOf(name, paid) && (reserved || !c.ignores(wl, name)) {
			return "more " + string(name), charge
		}
	}
	return "", nil
}

// ignores reports whether the queue that admitted wl charges nothing for a resource.
func (c *Controller) ignores(wl *kueue.Workload, name corev1.ResourceName) bool {
	queue, err := c.queues.Get(wl.Status.Admission.ClusterQueue)
	return c.opts.IgnoreUndeclared && err == nil &&
		!slices.ContainsFunc(queue.Spec.ResourceGroups, func(group kueue.ResourceGroup) bool { return slices.Contains(group.CoveredResources, name) })
}

func (c *Controller) warnUnpaid(r *roster) {
	for _, pod := range r.unpaid {
		c.writes.Writer.Warn(pod.Ref(), noPlace, fmt.Sprintf("The pod stays gated, because it requests %s than Workload %s has quota for. "+
			"Delete the pod if its template has changed. Otherwise delete the Workload, which restarts its pods and asks for their real size", pod.excess, r.wl.Name))
	}
}

// ownPod reports whether a pod was made for this parent. An older one was made from the template of another.
func (s *set) ownPod(pod *gatedpods.Pod) bool {
	return s.parent != nil && !pod.CreationTimestamp.Before(&s.parentCreated)
}

// enlarged returns a parent's pod sets at the size of its waiting pods.
func (s *set) enlarged() []kueue.PodSet {
	podSets := s.Ask.Spec.PodSets
	return gatedpods.Enlarged(podSets, func(podSet string) []*gatedpods.Pod {
		return gatedpods.Filter(s.pods, func(pod *gatedpods.Pod) bool {
			return pod.Waiting() && s.ownPod(pod) && (len(podSets) == 1 || pod.Role() == podSet)
		})
	})
}

// asEnlargedIn returns a parent's pod sets at the size that they were given in wl, whatever pods there are now.
func (s *set) asEnlargedIn(wl *kueue.Workload) []kueue.PodSet {
	podSets := slices.Clone(s.Ask.Spec.PodSets)
	for i := range min(len(podSets), len(wl.Spec.PodSets)) {
		if stored := wl.Spec.PodSets[i].Template; gatedpods.EnlargedFrom(stored.Raw, podSets[i].Template.Raw) {
			podSets[i].Template = stored
		}
	}
	return podSets
}

// undersized reports whether pods stay gated that a Workload of their real size would pay for. Only a manager cluster
// may change one that it has sent.
func (r *roster) undersized() bool {
	return len(r.unpaid) > 0 && !r.fromManager() && !alike(r.enlarged(), r.wl.Spec.PodSets)
}

// stranded reports whether a pod lacks quota that a restart alone would not get for it. Workers that are created only
// once their leader is ready do not exist when the Workload is sized, and go whenever the leader does.
func (r *roster) stranded(pod unpaidPod) bool {
	leaderAlone := r.parent == gatedpods.LeaderWorkerSet && r.inOrder && len(r.active) == 1
	return pod.cost != nil && !r.fromManager() && (r.roleOf(pod.Pod).active == 0 || leaderAlone)
}

// evictForUnpaid stops a set, and makes its next admission pay for the pods that could not start.
func (c *Controller) evictForUnpaid(ctx context.Context, r *roster) error {
	larger := workload.Amounts{}
	maps.Copy(larger, workload.ParseAmounts(workload.LargerPodsOf(r.wl)))
	for _, pod := range r.unpaid {
		podSet := r.roleOf(pod.Pod).Name
		if larger[podSet] == nil {
			larger[podSet] = corev1.ResourceList{}
		}
		for name, amount := range pod.cost {
			larger[podSet][name] = max(amount, quota.AmountOf(name, larger[podSet][name])).Quantity(name)
		}
	}
	const reason = workload.ReasonPodsExceedAdmission
	pod := r.unpaid[slices.IndexFunc(r.unpaid, r.stranded)]
	message := fmt.Sprintf("Pod %s requests %s than was admitted, so the Workload now asks for what its pods request", pod.Name, pod.excess)
	want, now := workload.EditStatus(r.wl), time.Now()
	workload.Evict(want, reason, "", message, now)
	workload.SetAmounts(want, workload.LargerPods, larger, now)
	return c.writes.WriteStatus(ctx, r.wl, want,
		write.Detail(write.Normal(write.WorkloadRef(r.wl), "EvictedDueTo"+reason, message)), write.Warning(r.ask.Ref, reason, message))
}

func alike(a, b []kueue.PodSet) bool {
	return slices.EqualFunc(a, b, func(a, b kueue.PodSet) bool { return gatedpods.SameShape(a.Template.Raw, b.Template.Raw) })
}

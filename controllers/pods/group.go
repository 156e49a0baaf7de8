package pods

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/gated"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

const (
	cannotCompose = "ErrWorkloadCompose"
	mostRoles     = 18
)

func filter(pods []*gated.Pod, keep func(*gated.Pod) bool) []*gated.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *gated.Pod) bool { return !keep(pod) })
}

// groupSet returns the set of a pod group, which speaks through its oldest member. It may have none.
func groupSet(k key, pods []*gated.Pod, labelKeys []string) *set {
	s := &set{key: k, workload: k.Name, pods: pods, annotations: map[string]string{workload.GroupAnnotation: "true"}}
	members := filter(pods, present)
	if len(members) == 0 {
		return s
	}
	s.ask = askOf(members[0])
	s.ask.Annotations = withAllGates(members)
	for _, pod := range members {
		s.owners = append(s.owners, ownerRef(pod.Ref()))
	}
	// These two hold for the group after the pods that say so are gone.
	if slices.ContainsFunc(members, (*gated.Pod).Unretriable) {
		s.annotations[gated.RetriableAnnotation] = "false"
	}
	if s.ask.Prebuilt {
		s.annotations[jobkind.PrebuiltKey] = k.Name
	}
	s.obstacle = cmp.Or(
		disagreement(members, "label", workload.QueueLabel, func(pod *gated.Pod) (string, bool) { return pod.Labels[workload.QueueLabel], true }),
		disagreement(members, "annotation", gated.TotalAnnotation, func(pod *gated.Pod) (string, bool) { return fmt.Sprint(pod.Total()), true }),
	)
	if s.obstacle != nil {
		s.ask.Spec.QueueName = ""
	} else if waiting := filter(members, (*gated.Pod).Waiting); len(waiting) > 0 {
		s.obstacle = s.compose(waiting, labelKeys)
	}
	return s
}

// withAllGates returns the annotations of the first member, with every admission gate that any member has.
func withAllGates(members []*gated.Pod) map[string]string {
	var gates []string
	for _, pod := range members {
		for _, gate := range workload.Gates(pod.Annotations) {
			if !slices.Contains(gates, gate) {
				gates = append(gates, gate)
			}
		}
	}
	annotations := maps.Clone(members[0].Annotations)
	if len(gates) > len(workload.Gates(annotations)) {
		annotations[workload.GatesAnnotation] = strings.Join(gates, ",")
	}
	return annotations
}

// disagreement names the first two pods that have different values.
func disagreement(pods []*gated.Pod, what, key string, valueOf func(*gated.Pod) (value string, set bool)) *obstacle {
	var first *gated.Pod
	var agreed string
	for _, pod := range pods {
		switch value, set := valueOf(pod); {
		case !set:
		case first == nil:
			first, agreed = pod, value
		case value != agreed:
			return &obstacle{reason: cannotCompose, culprit: pod, message: fmt.Sprintf(
				"The pods of group %s disagree on the %s %s: it is %q on %s and %q on %s", pod.Group(), what, key, agreed, first.Name, value, pod.Name)}
		}
	}
	return nil
}

// compose gives the set its pod sets and the labels to copy, if the waiting pods make a whole group.
func (s *set) compose(waiting []*gated.Pod, labelKeys []string) *obstacle {
	first, total := waiting[0], waiting[0].Total()
	if blocked := invalid(first.Check()); blocked != nil {
		return blocked
	}
	waiting = waiting[:min(len(waiting), total)]
	s.since = waiting[len(waiting)-1].CreationTimestamp.Time
	switch {
	case first.Annotations[gated.FastAnnotation] == "true":
		s.ask.Spec.PodSets = rolesOf(waiting[:1])
		s.ask.Spec.PodSets[0].Count = int32(total)
	case len(waiting) < total:
		return &obstacle{reason: cannotCompose, newOnly: true, quietUntil: s.since.Add(recheck),
			message: fmt.Sprintf("Group %s has %d of its %d pods, and is queued when it has all", s.Name, len(waiting), total)}
	default:
		roles := rolesOf(waiting)
		if len(roles) > mostRoles {
			return &obstacle{reason: cannotCompose, message: fmt.Sprintf("Group %s has %d kinds of pod, but at most %d can be queued together", s.Name, len(roles), mostRoles)}
		}
		s.ask.Spec.PodSets = roles
	}
	return s.uniteLabels(append(waiting, filter(s.pods, func(pod *gated.Pod) bool { return pod.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil })...), labelKeys)
}

func rolesOf(pods []*gated.Pod) []kueue.PodSet {
	roles := map[string]kueue.PodSet{}
	for _, pod := range pods {
		role, known := roles[pod.Role()]
		// Under a name that a user chose, pods may differ. The largest is charged for all.
		if !known || !gated.Covers(role.Template.Raw, pod.Template) {
			role.Name, role.Template = pod.Role(), runtime.RawExtension{Raw: pod.Template}
		}
		role.Count++
		roles[role.Name] = role
	}
	return slices.SortedFunc(maps.Values(roles), func(a, b kueue.PodSet) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *set) uniteLabels(pods []*gated.Pod, keys []string) *obstacle {
	labels := maps.Clone(s.ask.Labels)
	for _, key := range keys {
		if blocked := disagreement(pods, "label", key, func(pod *gated.Pod) (value string, set bool) {
			if value, set = pod.Labels[key]; set {
				labels[key] = value
			}
			return value, set
		}); blocked != nil {
			blocked.newOnly = true
			return blocked
		}
	}
	s.ask.Labels = labels
	return nil
}

package gated

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

const (
	cannotCompose = "ErrWorkloadCompose"
	mostRoles     = 18
	// arrivalTime is how long the members of a group may take to come before a warning is due.
	arrivalTime = 2 * time.Second
)

// Filter returns the pods to keep, in a new slice.
func Filter(pods []*Pod, keep func(*Pod) bool) []*Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *Pod) bool { return !keep(pod) })
}

// GroupWant returns what a pod group wants, which speaks through its oldest member. It may have none.
func GroupWant(name string, pods []*Pod, labelKeys []string) *Want {
	w := &Want{Workload: name, annotations: map[string]string{workload.GroupAnnotation: "true"}}
	members := Filter(pods, (*Pod).Present)
	if len(members) == 0 {
		return w
	}
	w.Ask = askOf(members[0])
	w.Ask.Annotations = withAllGates(members)
	for _, pod := range members {
		w.owners = append(w.owners, ownerRef(pod.Ref()))
	}
	// These two hold for the group after the pods that say so are gone.
	if slices.ContainsFunc(members, (*Pod).unretriable) {
		w.annotations[RetriableAnnotation] = "false"
	}
	if w.Ask.Prebuilt {
		w.annotations[jobkind.PrebuiltKey] = name
	}
	w.Obstacle = cmp.Or(
		disagreement(members, "label", workload.QueueLabel, func(pod *Pod) (string, bool) { return pod.Labels[workload.QueueLabel], true }),
		disagreement(members, "annotation", TotalAnnotation, func(pod *Pod) (string, bool) { return fmt.Sprint(pod.Total()), true }),
	)
	if w.Obstacle != nil {
		w.Ask.Spec.QueueName = ""
	} else if waiting := Filter(members, (*Pod).Waiting); len(waiting) > 0 {
		w.Obstacle = w.compose(pods, waiting, labelKeys)
	}
	return w
}

// withAllGates returns the annotations of the first member, with every admission gate that any member has.
func withAllGates(members []*Pod) map[string]string {
	var gates []string
	seen := map[string]bool{}
	for _, pod := range members {
		for _, gate := range workload.Gates(pod.Annotations) {
			if !seen[gate] {
				gates, seen[gate] = append(gates, gate), true
			}
		}
	}
	// A pod that no webhook has seen may have none.
	annotations := map[string]string{}
	maps.Copy(annotations, members[0].Annotations)
	if len(gates) > len(workload.Gates(annotations)) {
		annotations[workload.GatesAnnotation] = strings.Join(gates, ",")
	}
	return annotations
}

// disagreement names the first two pods that have different values.
func disagreement(pods []*Pod, what, key string, valueOf func(*Pod) (value string, set bool)) *Obstacle {
	var first *Pod
	var agreed string
	for _, pod := range pods {
		switch value, set := valueOf(pod); {
		case !set:
		case first == nil:
			first, agreed = pod, value
		case value != agreed:
			return &Obstacle{Reason: cannotCompose, Culprit: pod, Message: fmt.Sprintf(
				"The pods of group %s disagree on the %s %s: it is %q on %s and %q on %s", pod.Group(), what, key, agreed, first.Name, value, pod.Name)}
		}
	}
	return nil
}

// compose gives w its pod sets and the labels to copy, if the waiting pods make a whole group.
func (w *Want) compose(pods, waiting []*Pod, labelKeys []string) *Obstacle {
	first, total := waiting[0], waiting[0].Total()
	if blocked := invalid(cmp.Or(first.Check(), jobkind.CheckAnnotations(w.Ask.Annotations))); blocked != nil {
		return blocked
	}
	waiting = waiting[:min(len(waiting), total)]
	w.Since = waiting[len(waiting)-1].CreationTimestamp.Time
	var roles []kueue.PodSet
	switch {
	case first.Annotations[FastAnnotation] == "true":
		roles = rolesOf(waiting[:1])
		roles[0].Count = int32(total)
	case len(waiting) < total:
		return &Obstacle{Reason: cannotCompose, NewOnly: true, QuietUntil: w.Since.Add(arrivalTime),
			Message: fmt.Sprintf("Group %s has %d of its %d pods, and is queued when it has all", w.Workload, len(waiting), total)}
	default:
		if roles = rolesOf(waiting); len(roles) > mostRoles {
			return &Obstacle{Reason: cannotCompose, Message: fmt.Sprintf("Group %s has %d kinds of pod, but at most %d can be queued together", w.Workload, len(roles), mostRoles)}
		}
	}
	if blocked := arrange(roles, waiting); blocked != nil {
		return blocked
	}
	w.Ask.Spec.PodSets = roles
	return w.uniteLabels(append(waiting, Filter(pods, func(pod *Pod) bool { return pod.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil })...), labelKeys)
}

func rolesOf(pods []*Pod) []kueue.PodSet {
	roles := map[string]kueue.PodSet{}
	for _, pod := range pods {
		role, known := roles[pod.Role()]
		// Under a name that a user chose, pods may differ. The largest is charged for all.
		if !known || !Covers(role.Template.Raw, pod.Template) {
			role.Name, role.Template = pod.Role(), runtime.RawExtension{Raw: pod.Template}
		}
		role.Count++
		roles[role.Name] = role
	}
	return slices.SortedFunc(maps.Values(roles), func(a, b kueue.PodSet) int { return cmp.Compare(a.Name, b.Name) })
}

func (w *Want) uniteLabels(pods []*Pod, keys []string) *Obstacle {
	labels := maps.Clone(w.Ask.Labels)
	for _, key := range keys {
		if blocked := disagreement(pods, "label", key, func(pod *Pod) (value string, set bool) {
			if value, set = pod.Labels[key]; set {
				labels[key] = value
			}
			return value, set
		}); blocked != nil {
			blocked.NewOnly = true
			return blocked
		}
	}
	w.Ask.Labels = labels
	return nil
}

package gatedpods

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

const (
	cannotCompose = "ErrWorkloadCompose"
	maxRoles      = 18
	// arrivalTime is how long the members of a group may take to come before a warning is due.
	arrivalTime = 2 * time.Second
)

// Filter returns the pods to keep, in a new slice.
func Filter(pods []*Pod, keep func(*Pod) bool) []*Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *Pod) bool { return !keep(pod) })
}

// GroupWant returns the Workload that a pod group wants. The pods come oldest first, and the first that is Present gives
// the queue and the metadata. There may be none.
func GroupWant(name string, pods []*Pod, labelKeys []string) *Want {
	w := &Want{Workload: name, annotations: map[string]string{workload.GroupAnnotation: "true"}}
	members := Filter(pods, (*Pod).Present)
	if len(members) == 0 {
		return w
	}
	w.Ask = askOf(members[0])
	w.Ask.Annotations = mergedAnnotations(members)
	w.owners = make([]metav1.OwnerReference, len(members))
	for i, pod := range members {
		w.owners[i] = pod.AsOwner()
	}
	// These two annotations must still apply to the group after the pods that have them are gone.
	if slices.ContainsFunc(members, (*Pod).unretriable) {
		w.annotations[RetriableAnnotation] = "false"
	}
	if w.Ask.Prebuilt {
		w.annotations[jobkind.PrebuiltKey] = name
	}
	w.Obstacle = cmp.Or(
		disagreement(members, "label", workload.QueueLabel, func(pod *Pod) (string, bool) { return pod.Labels[workload.QueueLabel], true }),
		disagreement(members, "annotation", TotalAnnotation, func(pod *Pod) (string, bool) { return strconv.Itoa(pod.Total()), true }),
	)
	if w.Obstacle != nil {
		w.Ask.Spec.QueueName = ""
	} else if waiting := Filter(members, (*Pod).Waiting); len(waiting) > 0 {
		w.Obstacle = w.compose(pods, waiting, labelKeys)
	}
	return w
}

// mergedAnnotations returns the annotations of the first member, with every admission gate and dependency that any member has, and the
// latest request for more time.
func mergedAnnotations(members []*Pod) map[string]string {
	var gates []string
	seen := map[string]bool{}
	for _, pod := range members {
		for _, gate := range workload.Gates(pod.Annotations) {
			if !seen[gate] {
				gates, seen[gate] = append(gates, gate), true
			}
		}
	}
	// A pod that no webhook has seen may have a nil map of annotations.
	annotations := map[string]string{}
	maps.Copy(annotations, members[0].Annotations)
	if len(gates) > len(workload.Gates(annotations)) {
		annotations[workload.GatesAnnotation] = strings.Join(gates, ",")
	}
	for _, key := range workload.AfterAnnotations {
		lists := sets.New[string]()
		for _, pod := range members {
			if list := pod.Annotations[key]; list != "" {
				lists.Insert(list)
			}
		}
		if len(lists) > 0 {
			annotations[key] = strings.Join(sets.List(lists), ",")
		}
	}
	// The plugin writes the time of a request after its duration.
	askedAt := func(request string) string { _, at, _ := strings.Cut(request, " "); return at }
	for _, pod := range members {
		if request := pod.Annotations[workload.MoreTimeAnnotation]; request != "" && askedAt(request) >= askedAt(annotations[workload.MoreTimeAnnotation]) {
			annotations[workload.MoreTimeAnnotation] = request
		}
	}
	return annotations
}

// disagreement returns an obstacle that names the first two pods with different values, or nil if all agree.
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
		roles, _ = rolesOf(waiting[:1]) // A single pod cannot be unequal.
		roles[0].Count = int32(total)
	case len(waiting) < total:
		return &Obstacle{Reason: cannotCompose, NewOnly: true, QuietUntil: w.Since.Add(arrivalTime),
			Message: fmt.Sprintf("Group %s has %d of its %d pods, and is queued when it has all", w.Workload, len(waiting), total)}
	default:
		var unequal *Obstacle
		roles, unequal = rolesOf(waiting)
		if len(roles) > maxRoles {
			return &Obstacle{Reason: cannotCompose, Message: fmt.Sprintf("Group %s has %d kinds of pod, but at most %d can be queued together", w.Workload, len(roles), maxRoles)}
		}
		// A prebuilt Workload has pod sets of its own, which may cover both.
		if unequal != nil && !w.Ask.Prebuilt {
			return unequal
		}
	}
	if blocked := setGroupTopology(roles, waiting); blocked != nil {
		return blocked
	}
	w.Ask.Spec.PodSets = roles
	return w.mergeLabels(append(waiting, Filter(pods, func(pod *Pod) bool { return pod.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil })...), labelKeys)
}

// rolesOf returns a pod set for each role. If a user named the role, its pods may differ, and each is charged as much as
// the largest. If no pod of a role covers all the others, the obstacle says so.
func rolesOf(pods []*Pod) (roles []kueue.PodSet, unequal *Obstacle) {
	byRole := map[string][]*Pod{}
	for _, pod := range pods {
		byRole[pod.Role()] = append(byRole[pod.Role()], pod)
	}
	for _, name := range slices.Sorted(maps.Keys(byRole)) {
		members, largest := byRole[name], 0
		exceeds := func(pod *Pod) bool { return !members[largest].Size().Covers(pod.Size()) }
		for i := 1; i < len(members); i++ {
			if exceeds(members[i]) {
				largest = i
			}
		}
		// The pods after the largest have been compared with it already.
		if i := slices.IndexFunc(members[:largest], exceeds); i >= 0 && unequal == nil {
			unequal = &Obstacle{Reason: cannotCompose, Culprit: members[largest], NewOnly: true, Unequal: true, Message: fmt.Sprintf(
				"Pods %s and %s of group %s have the role %q, but each asks for more of something than the other: create the group again with different values for the annotation %s",
				members[i].Name, members[largest].Name, members[i].Group(), name, RoleAnnotation)}
		}
		roles = append(roles, kueue.PodSet{Name: name, Count: int32(len(members)), Template: runtime.RawExtension{Raw: members[largest].Template}})
	}
	return roles, unequal
}

func (w *Want) mergeLabels(pods []*Pod, keys []string) *Obstacle {
	labels := maps.Clone(w.Ask.Labels)
	for _, key := range keys {
		if blocked := disagreement(pods, "label", key, func(pod *Pod) (value string, set bool) {
			value, set = pod.Labels[key]
			if set {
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

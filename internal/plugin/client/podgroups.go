package client

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/livepods"
)

// A pod that kube-scheduler holds back for its PodGroup has no condition and no event, so only the group can tell why it waits.
const (
	reasonGroupMissing       = "PodGroupNotFound"
	reasonGroupGated         = "PodGroupGated"
	reasonGroupIncomplete    = "PodGroupIncomplete"
	reasonGroupUnschedulable = "PodGroupUnschedulable"
)

// podGroupOf returns the name of a pod's PodGroup, or "".
func podGroupOf(pod *corev1.Pod) string {
	if group := pod.Spec.SchedulingGroup; group != nil {
		return ptr.Deref(group.PodGroupName, "")
	}
	return ""
}

// awaitsScheduler reports whether it is up to kube-scheduler to bind a pod that has not ended.
func awaitsScheduler(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0
}

// podGroups finds out once for each PodGroup of a namespace what keeps its pods from being bound.
type podGroups struct {
	client   *Client
	why      *api.Why
	troubles map[string]api.PodTrouble
	// members lists the namespace's pods at its first call, since those of a group may belong to other jobs, or to none.
	members func() (map[string]groupMembers, error)
}

// groupMembers counts the pods of a PodGroup that have not ended. Those that are bound are among the ungated.
type groupMembers struct{ gated, ungated, bound int32 }

func (c *Client) podGroupsIn(ctx context.Context, namespace string, why *api.Why) podGroups {
	return podGroups{c, why, map[string]api.PodTrouble{}, sync.OnceValues(func() (map[string]groupMembers, error) {
		pods, err := c.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: livepods.NotEnded})
		if err != nil {
			return nil, err
		}
		return countMembers(pods.Items), nil
	})}
}

func countMembers(pods []corev1.Pod) map[string]groupMembers {
	groups := map[string]groupMembers{}
	for i := range pods {
		pod := &pods[i]
		members := groups[podGroupOf(pod)]
		switch {
		case pod.DeletionTimestamp != nil:
		case len(pod.Spec.SchedulingGates) > 0:
			members.gated++
		case pod.Spec.NodeName != "":
			members.ungated, members.bound = members.ungated+1, members.bound+1
		default:
			members.ungated++
		}
		groups[podGroupOf(pod)] = members
	}
	return groups
}

// troubleOf says why a pod does not run, and prefers what its PodGroup says.
func (g podGroups) troubleOf(ctx context.Context, pod *corev1.Pod) api.PodTrouble {
	own, name := troubleOf(pod), podGroupOf(pod)
	if name == "" || !awaitsScheduler(pod) {
		return own
	}
	found, known := g.troubles[name]
	if !known {
		var err error
		if found, err = g.groupTrouble(ctx, pod.Namespace, name); err != nil {
			g.why.Notes = append(g.why.Notes, fmt.Sprintf("Its pods may be waiting for PodGroup %s, which could not be read: %v", name, err))
		}
		g.troubles[name] = found
	}
	switch {
	case found.Reason == "":
	case found.Reason != reasonGroupUnschedulable:
		own.Reason, own.Message = found.Reason, found.Message
	case own.Reason == corev1.PodReasonUnschedulable:
		// The group's own condition is no use here: it stays true after a first run, and the pods' conditions say more.
		own.Reason, own.Message = found.Reason, found.Message+": "+own.Message
	}
	return own
}

// groupTrouble returns a trouble without a reason if the PodGroup cannot be what holds its pods back. For a gang that is
// complete and not bound it assumes that there is no room, which only the pods can confirm.
func (g podGroups) groupTrouble(ctx context.Context, namespace, name string) (api.PodTrouble, error) {
	group, err := g.client.Kube.SchedulingV1beta1().PodGroups(namespace).Get(ctx, name, metav1.GetOptions{})
	if noSuchPodGroup(err) {
		return api.PodTrouble{Reason: reasonGroupMissing, Message: fmt.Sprintf("PodGroup %s does not exist", name)}, nil
	}
	if err != nil {
		return api.PodTrouble{}, err
	}
	all, err := g.members()
	if err != nil {
		return api.PodTrouble{}, err
	}
	gated, members, bound := all[name].gated, all[name].ungated, all[name].bound
	needed := ptr.Deref(group.Spec.SchedulingPolicy.Gang, schedulingv1beta1.GangSchedulingPolicy{}).MinCount
	switch {
	case gated > 0:
		return api.PodTrouble{Reason: reasonGroupGated, Message: fmt.Sprintf("No further pod of PodGroup %s is bound while any is gated, as %d of %d are", name, gated, gated+members)}, nil
	case members < needed:
		return api.PodTrouble{Reason: reasonGroupIncomplete, Message: fmt.Sprintf("PodGroup %s needs %d pods at once, and has %d", name, needed, members)}, nil
	case bound < needed:
		return api.PodTrouble{Reason: reasonGroupUnschedulable, Message: fmt.Sprintf("PodGroup %s needs %d pods at once", name, needed)}, nil
	}
	return api.PodTrouble{}, nil
}

// noSuchPodGroup tells a missing object from an API that is not served. In the second case the server names no object.
func noSuchPodGroup(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}

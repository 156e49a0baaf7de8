package failurerecovery

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	conditionType = corev1.PodConditionType("KueueFailureRecovery")
	reason        = "KueueForcefullyDeleted"
	// patience is how long a pod may outlast its grace period.
	patience = time.Minute
)

// pod is what is cached of a started pod. Unless it is a candidate, that is only its identity and version.
type pod struct {
	metav1.ObjectMeta
	nodeName                     string
	ended, marked, hasConditions bool
}

// candidate reports whether the pod is terminating on a node, and may be deleted by force.
func (p *pod) candidate() bool { return p.nodeName != "" }

type node struct {
	metav1.ObjectMeta
	unreachable bool
}

func unreachable(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnreachable })
}

func trim(obj any) (any, error) {
	switch whole := obj.(type) {
	case *corev1.Node:
		return &node{metav1.ObjectMeta{Name: whole.Name, ResourceVersion: whole.ResourceVersion}, unreachable(whole)}, nil
	case *corev1.Pod:
		p := &pod{ObjectMeta: metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion}}
		if whole.DeletionTimestamp != nil && whole.Annotations[workload.ForceDeleteAnnotation] == "true" {
			p.DeletionTimestamp, p.DeletionGracePeriodSeconds, p.Finalizers = whole.DeletionTimestamp, whole.DeletionGracePeriodSeconds, whole.Finalizers
			p.nodeName, p.hasConditions = whole.Spec.NodeName, len(whole.Status.Conditions) > 0
			p.ended = whole.Status.Phase == corev1.PodSucceeded || whole.Status.Phase == corev1.PodFailed
			p.marked = slices.ContainsFunc(whole.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
		}
		return p, nil
	}
	return obj, nil
}

// step is the next write to a pod. It is marked before it is removed, so that its owner sees how it ended.
type step int

const (
	leave step = iota
	mark
	remove
)

// decide returns the next step for a pod on a node, which may be nil, or else for how long to wait.
func decide(p *pod, on *node, now time.Time) (_ step, wait time.Duration) {
	if !p.candidate() || on == nil || !on.unreachable {
		return leave, 0
	}
	// The deletion timestamp is the end of the grace period.
	wait = p.DeletionTimestamp.Add(patience).Sub(now)
	switch {
	case wait > 0:
		return leave, wait
	case !p.marked:
		return mark, 0
	case ptr.Deref(p.DeletionGracePeriodSeconds, 0) > 0:
		return remove, 0
	default:
		// Only finalizers keep the pod, and those are for others to remove.
		return leave, 0
	}
}

func (p *pod) message() string {
	return fmt.Sprintf("The pod is deleted by force, as its annotation %s allows, because node %s is unreachable. Its containers may still run there",
		workload.ForceDeleteAnnotation, p.nodeName)
}

// markOps returns the operations on the pod's status that end it and say why.
func (p *pod) markOps(now time.Time) (ops []write.Op) {
	if !p.ended {
		ops = append(ops, write.Op{Op: "add", Path: "/status/phase", Value: corev1.PodFailed})
	}
	if !p.hasConditions {
		ops = append(ops, write.Op{Op: "add", Path: "/status/conditions", Value: []corev1.PodCondition{}})
	}
	return append(ops, write.Op{Op: "add", Path: "/status/conditions/-", Value: corev1.PodCondition{
		Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, Message: p.message(), LastTransitionTime: metav1.NewTime(now),
	}})
}

package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/kube/loop"
)

// readLease returns an empty Lease if there is none.
func (m *Migration) readLease(ctx context.Context, name types.NamespacedName) (lease *coordinationv1.Lease, holder string, err error) {
	lease, err = m.kube.CoordinationV1().Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name.Name}}, "", ignoreAbsent(err)
	}
	return lease, ptr.Deref(lease.Spec.HolderIdentity, ""), nil
}

// blockLease takes an operator's Lease so that it cannot lead, and returns once the previous leader has stopped writing. A candidate waits
// for the Lease's duration, which is set to the maximum, so it needs no renewal. It has no renewal time either, because Sluice would take a
// renewed Lease for a running Kueue.
func (m *Migration) blockLease(ctx context.Context, name types.NamespacedName) error {
	for {
		if err := m.takeLease(ctx, name); apierrors.IsNotFound(err) {
			return nil // Without the namespace there is no operator.
		} else if err != nil {
			return failed("taking Lease", name.String(), err)
		}
		if err := loop.Sleep(ctx, m.record.Drain); err != nil {
			return err
		}
		m.record.Drain = 0
		// A leader that shuts down may clear the Lease even though we have it by then. If so, take it again.
		if _, holder, err := m.readLease(ctx, name); err != nil || holder == fieldManager {
			return err
		}
	}
}

func (m *Migration) takeLease(ctx context.Context, name types.NamespacedName) error {
	leases := m.kube.CoordinationV1().Leases(name.Namespace)
	return retry.OnError(retry.DefaultBackoff, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }, func() error {
		lease, holder, err := m.readLease(ctx, name)
		if err != nil || holder == fieldManager {
			return err
		}
		if holder != "" {
			m.record.Drain = time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
			if err := m.writeRecord(ctx); err != nil {
				return err
			}
		}
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new(fieldManager), LeaseDurationSeconds: new(int32(math.MaxInt32))}
		if lease.ResourceVersion == "" {
			_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
		} else {
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
}

func (m *Migration) releaseLease(ctx context.Context, name types.NamespacedName) error {
	lease, holder, err := m.readLease(ctx, name)
	if holder == fieldManager {
		err = m.kube.CoordinationV1().Leases(name.Namespace).Delete(ctx, name.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	}
	return failed("releasing Lease", name.String(), err)
}

func (m *Migration) scale(ctx context.Context, operator operatorRef, replicas int32) (*appsv1.Deployment, error) {
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	deployment, err := m.kube.AppsV1().Deployments(operator.Namespace).Patch(ctx, operator.Deployment, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return deployment, failed("scaling Deployment", operator.Deployment, err)
}

// stop scales an operator's Deployment to 0, and returns once it has no pods.
func (m *Migration) stop(ctx context.Context, operator operatorRef) error {
	deployment, err := m.scale(ctx, operator, 0)
	if err != nil {
		return ignoreAbsent(err)
	}
	selector := metav1.FormatLabelSelector(deployment.Spec.Selector)
	return m.await(ctx, "the pods of Deployment "+operator.Deployment+" to end", func() error {
		pods, podsErr := m.kube.CoreV1().Pods(operator.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase!=Failed,status.phase!=Succeeded"})
		sets, err := m.kube.AppsV1().ReplicaSets(operator.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err := cmp.Or(podsErr, err); err != nil {
			return err
		}
		// The selector may match another Deployment's pods too. A pod whose ReplicaSet is gone is taken to be ours.
		others := slices.DeleteFunc(sets.Items, func(set appsv1.ReplicaSet) bool { return metav1.IsControlledBy(&set, deployment) })
		for _, pod := range pods.Items {
			owner := metav1.GetControllerOfNoCopy(&pod)
			if owner != nil && owner.Kind == "ReplicaSet" && !slices.ContainsFunc(others, func(set appsv1.ReplicaSet) bool { return set.UID == owner.UID }) {
				return fmt.Errorf("pod %s is still there", pod.Name)
			}
		}
		return nil
	})
}

func (m *Migration) awaitAvailable(ctx context.Context, operator operatorRef) error {
	return m.await(ctx, "Deployment "+operator.Namespace+"/"+operator.Deployment, func() error {
		d, err := m.kube.AppsV1().Deployments(operator.Namespace).Get(ctx, operator.Deployment, metav1.GetOptions{})
		if err == nil && (d.Status.ObservedGeneration < d.Generation || d.Status.AvailableReplicas == 0 || d.Status.UpdatedReplicas < d.Status.Replicas) {
			err = errors.New("its pods are not ready; kubectl describe and kubectl logs say why")
		}
		return err
	})
}

package webhook

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/workload"
)

// dispatches reports whether a LocalQueue leads to a ClusterQueue that sends its jobs to worker clusters.
func (h *Hooks) dispatches(ctx context.Context, namespace, queue string) (bool, error) {
	api := h.client.KueueV1beta2()
	local, err := lookUp(ctx, queue, h.queues.LocalQueues(namespace).Get, api.LocalQueues(namespace).Get)
	if local == nil {
		return false, err
	}
	cluster, err := lookUp(ctx, local.Spec.ClusterQueue, h.clusterQueues.Get, api.ClusterQueues().Get)
	if cluster == nil {
		return false, err
	}
	for _, name := range workload.RequiredChecks(cluster, nil) {
		check, err := lookUp(ctx, name, h.checks.Get, api.AdmissionChecks().Get)
		if err != nil || check != nil && check.Spec.ControllerName == workload.MultiKueue {
			return err == nil, err
		}
	}
	return false, nil
}

// runsOnWorker reports whether parent is a StatefulSet with replicas that a worker cluster has admitted.
func (h *Hooks) runsOnWorker(ctx context.Context, parent *gatedpods.Parent) (bool, error) {
	if parent.Kind != gatedpods.StatefulSet || !parent.Marked || parent.Replicas == 0 {
		return false, nil
	}
	if dispatches, err := h.dispatches(ctx, parent.Namespace, parent.Labels[workload.QueueLabel]); !dispatches {
		return false, err
	}
	wl, err := h.client.KueueV1beta2().Workloads(parent.Namespace).Get(ctx, parent.Kind.WorkloadName(parent, 0), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && workload.Worker(wl) != "", err
}

// lookUp returns an object, or nil. It reads live what is not cached, since that may have been created just before
// the job, from the same file.
func lookUp[T any](ctx context.Context, name string, cached func(string) (*T, error), live func(context.Context, string, metav1.GetOptions) (*T, error)) (*T, error) {
	found, err := cached(name)
	if err != nil && name != "" {
		found, err = live(ctx, name, metav1.GetOptions{})
	}
	switch {
	case err == nil:
		return found, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	default:
		return nil, fmt.Errorf("reading %T %s: %w", found, name, err)
	}
}

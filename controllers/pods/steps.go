package pods

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
)

// The checks of a plan.
type (
	// confirmStopped checks that no stored pod runs under wl. The cache could be behind a start, and does not show
	// a pod that has lost its label. pods are the cached ones of the set.
	confirmStopped struct {
		wl   *kueue.Workload
		pods []*gatedpods.Pod
	}
	// confirmOurs checks that the pod which controls wl is gone or was started under it. Any other is not queued, or has
	// yet to reach the cache.
	confirmOurs struct{ wl *kueue.Workload }
	// stopLivePods deletes the pods that are charged to wl, which need not be members of its set, and passes once none is left.
	stopLivePods struct {
		wl  *kueue.Workload
		why string
	}
)

// The writes to pods. The plan goes on if one fails, so that one pod cannot block the rest of its set.
type (
	startPods struct {
		wl   *kueue.Workload
		pods []*gatedpods.Pod
		ops  map[*gatedpods.Pod][]write.Op
		// firstToPlace says that these are the first pods of a topology assignment. Their domains, if any, follow their ops.
		firstToPlace bool
		domains      map[types.UID][]write.Op
	}
	// stopPods makes the next write towards the end of each pod: first say why in its status, then delete it.
	stopPods struct {
		pods            []*gatedpods.Pod
		reason, message string
	}
	// stopStrays is stopPods, once a live read shows that the Workload under which they run is gone or another set's.
	stopStrays struct {
		pods     []*gatedpods.Pod
		workload string
	}
	// deleteSurplus deletes waiting members of a group.
	deleteSurplus struct {
		pods []*gatedpods.Pod
		why  string
	}
	dropKueueFinalizers struct{ pods []*gatedpods.Pod }
)

// do carries out one of the steps above, and reports whether the plan goes on.
func (c *Controller) do(ctx context.Context, k key, step workloadsync.Step) (goOn bool, err error) {
	switch step := step.(type) {
	case confirmStopped:
		err = c.confirmStopped(ctx, k, step)
		return err == nil, err
	case confirmOurs:
		return c.confirmOurs(ctx, step.wl)
	case stopLivePods:
		return c.opts.Pods.Stop(ctx, c.runner.Writer, step.wl, step.why, func() error { return c.runner.Confirm(ctx, k.Namespace, step.wl.Name, step.wl) })
	case startPods:
		return true, c.start(ctx, k, step)
	case stopPods:
		return true, c.stop(ctx, step)
	case stopStrays:
		return true, c.stopStrays(ctx, k, step)
	case deleteSurplus:
		return true, each(ctx, step.pods, func(pod *gatedpods.Pod) error {
			return c.delete(ctx, pod, "ExcessPodDeleted", "Deleted, because group "+k.Name+" "+step.why)
		})
	case dropKueueFinalizers:
		return true, each(ctx, step.pods, func(pod *gatedpods.Pod) error {
			return c.patch(ctx, pod, write.Spec, []write.Op{{Op: "remove", Path: fmt.Sprintf("/metadata/finalizers/%d", slices.Index(pod.Finalizers, gatedpods.KueueFinalizer))}})
		})
	default:
		return false, fmt.Errorf("a plan has the unknown step %T", step)
	}
}

func (c *Controller) confirmOurs(ctx context.Context, wl *kueue.Workload) (bool, error) {
	owner := metav1.GetControllerOfNoCopy(wl)
	doc, err := c.podClient(wl.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading pod %s/%s: %w", wl.Namespace, owner.Name, err)
	}
	return doc.GetUID() != owner.UID || gatedpods.ReadPod(doc).Workload() == wl.Name, nil
}

func (c *Controller) stop(ctx context.Context, step stopPods) error {
	return each(ctx, gatedpods.Filter(step.pods, (*gatedpods.Pod).Present), func(pod *gatedpods.Pod) error {
		if !pod.HasTerminationTarget {
			return c.patch(ctx, pod, write.Status, []write.Op{pod.SetTerminationTarget(step.reason, step.message, c.opts.Clock.Now())})
		}
		return c.delete(ctx, pod, "Stopped", step.message)
	})
}

func (c *Controller) stopStrays(ctx context.Context, k key, step stopStrays) error {
	live, err := c.runner.Live(ctx, k.Namespace, step.workload)
	if err != nil {
		return err
	}
	if live == nil {
		return c.stop(ctx, stopPods{step.pods, reasonNoMatch, "Its Workload " + step.workload + " no longer exists"})
	}
	if owner, ours := keyOfWorkload(live); !ours || owner != k {
		return c.stop(ctx, stopPods{step.pods, reasonNoMatch, "Workload " + step.workload + " no longer belongs to it"})
	}
	return nil
}

// each makes one write for each pod, and names those that fail.
func each(ctx context.Context, pods []*gatedpods.Pod, do func(*gatedpods.Pod) error) error {
	return write.Each(ctx, pods, func(pod *gatedpods.Pod) error {
		if err := do(pod); err != nil {
			return fmt.Errorf("writing pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		return nil
	})
}

func (c *Controller) podClient(namespace string) dynamic.ResourceInterface {
	return c.opts.Dynamic.Resource(podResource).Namespace(namespace)
}

func (c *Controller) patch(ctx context.Context, pod *gatedpods.Pod, part write.Part, ops []write.Op, effects ...write.Effect) error {
	_, err := write.Patch(ctx, c.runner.Writer, c.opts.Metadata.Resource(podResource).Namespace(pod.Namespace), pod, part, ops, effects...)
	return err
}

func (c *Controller) delete(ctx context.Context, pod *gatedpods.Pod, reason, message string) error {
	return write.Delete(ctx, c.runner.Writer, pod, func(ctx context.Context, opts metav1.DeleteOptions) error {
		return c.podClient(pod.Namespace).Delete(ctx, pod.Name, opts)
	}, write.Normal(pod.Ref(), reason, message))
}

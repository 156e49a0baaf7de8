package jobs

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// planSurplus ends the pods that a preemptor has taken from an elastic job. Its controller makes others, which stay gated until the job has grown back.
func (f *facts) planSurplus() plan {
	if surplus := live.Surplus(f.wl, f.elastic.pods); len(surplus) > 0 && workload.MayRun(f.wl) {
		return plan{takePods{f.wl, surplus}}
	}
	return nil
}

// takePods does as kube-scheduler does with its victims. Each pod first gets the condition DisruptionTarget, by which a Job's
// podFailurePolicy can tell it from one that has failed, and is deleted in the next sync.
func (s *syncer) takePods(ctx context.Context, step takePods) error {
	pods := slices.DeleteFunc(step.pods, func(pod *live.Pod) bool { return s.runner.Writer.Outdated(pod) })
	if len(pods) == 0 {
		return nil
	}
	// The cache of pods may show the job after it has grown back.
	if err := s.runner.ConfirmVersion(ctx, step.wl); err != nil {
		return err
	}
	const why = "A preemptor has taken this pod's quota, and the job runs on with fewer pods"
	condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "PreemptionBySluice", Message: why, LastTransitionTime: metav1.NewTime(s.Now)}
	return write.Each(ctx, pods, func(pod *live.Pod) (err error) {
		if pod.Disrupted {
			err = write.Delete(ctx, s.runner.Writer, pod, func(ctx context.Context, opts metav1.DeleteOptions) error {
				return s.podClient(pod.Namespace).Delete(ctx, pod.Name, opts)
			}, write.Normal(write.Ref(corev1.SchemeGroupVersion.WithKind("Pod"), pod), "Stopped", why))
		} else {
			err = s.patchPod(ctx, pod, write.Status, []write.Op{livepods.SetCondition(pod, condition)})
		}
		if err != nil {
			s.runner.WarnIfRefused(s.ref(), "FailedStop", err)
		}
		return err
	})
}

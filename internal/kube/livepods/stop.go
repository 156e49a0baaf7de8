package livepods

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// stopProgress records how many pods of a stopped job nobody has deleted yet, and when that number last fell.
type stopProgress struct {
	since time.Time
	count int
	// first is one of those pods. Once it is gone the wait begins again, since the others may be of a later run.
	first types.UID
}

// StopIfAbandoned is Stop for a suspended job that reports that it has stopped. Its controller may still be
// deleting the pods, and would count one that somebody else deletes as a failure of the job. So they are left alone for
// as long as their number keeps falling. Watchers are notified when that wait is over.
func (c *Cache) StopIfAbandoned(ctx context.Context, writer *write.Writer, wl *kueue.Workload, why string, confirm func() error) (gone bool, _ error) {
	pods := c.Live(wl)
	staying := slices.DeleteFunc(slices.Clone(pods), (*live.Pod).Terminating)
	if len(staying) == 0 {
		c.progress.Remove(wl.UID)
		return len(pods) == 0, nil
	}
	first := slices.MinFunc(staying, func(a, b *live.Pod) int { return cmp.Compare(a.UID, b.UID) })
	seen, _ := c.progress.Get(wl.UID)
	last, _ := seen.(stopProgress)
	if len(staying) < last.count || !slices.ContainsFunc(staying, func(pod *live.Pod) bool { return pod.UID == last.first }) {
		last = stopProgress{since: c.clock.Now(), first: first.UID}
	}
	last.count = len(staying)
	c.progress.Add(wl.UID, last)
	if left := workload.PodCleanupTimeout - c.clock.Since(last.since); left > 0 {
		c.timers.AddAfter(cache.MetaObjectToName(first), left)
		return false, nil
	}
	return c.Stop(ctx, writer, wl, why, confirm)
}

// Stop deletes the live pods of a Workload where no job's controller will, and reports whether it has none left.
// Each pod gets its grace period, and its end is an event for Watch.
//
// The caches of pods, Workloads and jobs move independently, so these pods could belong to a later run than the caller
// knows of. Before it deletes any, Stop therefore calls confirm, which must fail unless the caller's reason is still true.
func (c *Cache) Stop(ctx context.Context, writer *write.Writer, wl *kueue.Workload, why string, confirm func() error) (gone bool, _ error) {
	pods := c.Live(wl)
	if len(pods) == 0 {
		return true, nil
	}
	pods = slices.DeleteFunc(pods, func(pod *live.Pod) bool { return pod.Terminating() || writer.Outdated(pod) })
	if len(pods) == 0 {
		return false, nil
	}
	if err := confirm(); err != nil {
		return false, err
	}
	return false, write.Each(ctx, pods, func(pod *live.Pod) error {
		ref := write.Ref(corev1.SchemeGroupVersion.WithKind("Pod"), pod)
		err := write.Delete(ctx, writer, pod, func(ctx context.Context, opts metav1.DeleteOptions) error {
			return c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, opts)
		}, write.Normal(ref, "Stopped", why))
		if err != nil {
			return fmt.Errorf("deleting pod %s: %w", klog.KObj(pod), err)
		}
		return nil
	})
}

// SetCondition returns the operation that gives a pod a condition. Only DisruptionTarget may be one that it has already.
func SetCondition(pod *live.Pod, condition corev1.PodCondition) write.Op {
	switch {
	case condition.Type == corev1.DisruptionTarget && pod.Disruption >= 0:
		return write.Op{Op: "replace", Path: fmt.Sprint("/status/conditions/", pod.Disruption), Value: condition}
	case pod.HasConditions:
		return write.Op{Op: "add", Path: "/status/conditions/-", Value: condition}
	default:
		return write.Op{Op: "add", Path: "/status/conditions", Value: []corev1.PodCondition{condition}}
	}
}

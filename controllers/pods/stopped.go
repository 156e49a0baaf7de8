package pods

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// confirmStopped lists only the pods of the set, which finds a start that no cache shows yet. A pod that has lost the
// labels of its set since its start is in the cache of live pods.
func (c *Controller) confirmStopped(ctx context.Context, k key, step confirmStopped) error {
	wl, now := step.wl, c.opts.Clock.Now()
	active := func(pod *live.Pod) bool { return !pod.Terminating() || now.Before(live.WrittenOff(&pod.ObjectMeta)) }
	if (k.group || k.parent != nil) && slices.ContainsFunc(c.opts.Pods.Started(wl), active) {
		return write.ErrStale
	}
	list, err := c.podClient(k.Namespace).List(ctx, startedOf(k, step.pods))
	if err != nil {
		return fmt.Errorf("listing the pods of Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	for i := range list.Items {
		if pod := gatedpods.ReadPod(&list.Items[i]); pod.Workload() == workload.RunName(wl) && pod.Active(now) {
			return write.ErrStale
		}
	}
	return nil
}

// startedOf selects the pods of a set that were started and have not ended, and as few others as it can. Only a pod that is cached as
// gated can have been started unseen, so a label narrows the list if all of those have it.
func startedOf(k key, cached []*gatedpods.Pod) metav1.ListOptions {
	opts := metav1.ListOptions{LabelSelector: workload.PodSetLabel, FieldSelector: livepods.NotEnded}
	var own string
	switch {
	case k.parent == gatedpods.LeaderWorkerSet:
		own = fmt.Sprintf("%s=%s,%s=%d", gatedpods.SetLabel, k.Name, gatedpods.IndexLabel, k.index)
	case k.parent != nil:
		own = appsv1.StatefulSetPodNameLabel
	case k.group:
		own = gatedpods.GroupKey + "=" + k.Name
	default:
		opts.FieldSelector += "," + fields.OneTermEqualSelector("metadata.name", k.Name).String()
		return opts
	}
	// A group may be named by an annotation, and its name may then be too long for a label.
	selector, err := labels.Parse(own)
	if err == nil && !slices.ContainsFunc(cached, func(pod *gatedpods.Pod) bool { return pod.Gated && !selector.Matches(labels.Set(pod.Labels)) }) {
		opts.LabelSelector += "," + own
	}
	return opts
}

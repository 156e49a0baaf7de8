package pods

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// PlaceFirst returns the operations that give the first pods of a Workload their topology domains, for all of them or for none.
// It sends no request. Any other pod that is to be placed keeps its topology gate when it starts, and gets its domain by a second write.
type PlaceFirst func(wl *kueue.Workload, pods []*live.Pod) map[types.UID][]write.Op

// start sends the events only after the last write, so that they do not delay the other pods of a gang.
func (c *Controller) start(ctx context.Context, k key, step startPods) error {
	var mu sync.Mutex
	var started, unknown []*gatedpods.Pod
	note := func(list *[]*gatedpods.Pod, pod *gatedpods.Pod) {
		mu.Lock()
		defer mu.Unlock()
		*list = append(*list, pod)
	}
	_, repeated := c.inDoubt.Load(k)
	err := each(ctx, step.pods, func(pod *gatedpods.Pod) error {
		err := c.patch(ctx, pod, write.Spec, slices.Concat(step.ops[pod], step.domains[pod.UID]), write.Then(func() {
			note(&started, pod)
			c.opts.Ungated(gatedpods.Gate, step.wl)
			if step.domains[pod.UID] != nil {
				c.opts.Ungated(workload.TopologyGate, step.wl)
			}
		}))
		// The refusal of a repeated write says nothing about the first.
		if err != nil && (repeated || !write.Refused(err)) {
			note(&unknown, pod)
		}
		c.runner.WarnIfRefused(pod.Ref(), "FailedStart", err)
		return err
	})
	for _, pod := range started {
		write.Normal(pod.Ref(), "Started", "Admitted by ClusterQueue "+step.wl.Status.Admission.ClusterQueue)(c.runner.Writer)
	}
	if step.firstToPlace && len(unknown) > 0 {
		step.pods = unknown
		c.inDoubt.Store(k, step)
	}
	return err
}

// startInDoubt returns the first starts of a set that may yet be stored, and forgets them once there are none. Such a write is
// conditional, so any other version of its pod settles it.
func (c *Controller) startInDoubt(k key, cached []*gatedpods.Pod) startPods {
	stored, found := c.inDoubt.Load(k)
	if !found {
		return startPods{}
	}
	step := stored.(startPods).onlyFor(cached)
	if len(step.pods) == 0 {
		c.inDoubt.Delete(k)
	}
	return step
}

// onlyFor leaves out the pods that are no longer cached in the same version.
func (s startPods) onlyFor(cached []*gatedpods.Pod) startPods {
	versions := make(map[types.UID]string, len(cached))
	for _, pod := range cached {
		versions[pod.UID] = pod.ResourceVersion
	}
	s.pods = gatedpods.Filter(s.pods, func(pod *gatedpods.Pod) bool {
		version, found := versions[pod.UID]
		return found && version == pod.ResourceVersion
	})
	return s
}

// repeats reports whether the writes in doubt must be sent again before any other pod of wl starts, which could be given one of their domains.
func (s startPods) repeats(wl *kueue.Workload) bool {
	return len(s.pods) > 0 && s.wl.UID == wl.UID && reflect.DeepEqual(s.wl.Status.Admission, wl.Status.Admission)
}

package topology

import (
	"context"
	"fmt"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

// ungate gives a domain to each gated pod for which one has room.
func (c *Controller) ungate(ctx context.Context, wl *kueue.Workload, sets []*podSet, promised promises) error {
	var patches []patch
	for _, set := range sets {
		gated := len(slices.DeleteFunc(slices.Clone(set.pods), func(pod *live.Pod) bool { return !pod.AwaitsDomain() }))
		if gated == 0 {
			continue
		}
		offset, err := offsetOf(wl, set)
		if err != nil {
			c.writes.Writer.Warn(write.JobRef(wl), "FailedPlacement", "The pods stay gated: "+err.Error())
			return nil
		}
		moves := set.plan(offset, promised)
		if i := slices.IndexFunc(set.health, health.unfit); i >= 0 && len(moves) < gated && len(wl.Status.UnhealthyNodes) == 0 {
			c.writes.Writer.Warn(write.JobRef(wl), "FailedPlacement", "Pods stay gated, because node "+set.host(i)+
				" is not ready, cordoned or tainted. It is replaced once none of the job's pods runs there")
		}
		for _, m := range moves {
			ops, err := set.opsFor(m)
			if err != nil {
				c.writes.Writer.Warn(refOf(m.pod), "FailedPlacement", "The pod stays gated: "+err.Error())
				continue
			}
			promised[m.pod.UID] = promise{m.pod.ResourceVersion, nameOf(set.domains[m.domain].Values)}
			patches = append(patches, patch{m.pod, ops, write.Then(func() { c.opts.Ungated(jobkind.TopologyGate, wl) })})
		}
	}
	return c.send(ctx, write.Spec, patches)
}

// stillOpen returns those of the earlier promises, which may be nil, whose outcome the cache does not show.
func stillOpen(earlier any, sets []*podSet) promises {
	made, _ := earlier.(promises)
	open := promises{}
	for _, set := range sets {
		for _, pod := range set.pods {
			if p, found := made[pod.UID]; found && p.version == pod.ResourceVersion {
				open[pod.UID] = p
			}
		}
	}
	return open
}

// opsFor returns the operations that confine a pod to a domain and lift its gate.
func (s *podSet) opsFor(m move) ([]write.Op, error) {
	ops := []write.Op{{Op: "remove", Path: fmt.Sprint("/spec/schedulingGates/", m.pod.TopologyGate)}}
	if !m.pod.HasSelector() {
		ops = append(ops, write.Op{Op: "add", Path: "/spec/nodeSelector", Value: map[string]string{}})
	}
	for i, level := range s.levels {
		want := s.domains[m.domain].Values[i]
		if has, set := m.pod.Selects(level); set && has != want {
			return nil, fmt.Errorf("its node selector has %s=%s, but its domain has %s", level, has, want)
		}
		ops = append(ops, write.Op{Op: "add", Path: jsondoc.Pointer{"spec", "nodeSelector", level}.String(), Value: want})
	}
	return ops, nil
}

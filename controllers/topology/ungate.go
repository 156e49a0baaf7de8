package topology

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

// warning says why pods stay gated.
type warning struct {
	about   *corev1.ObjectReference
	message string
}

// ungate returns a patch for each gated pod for which a domain has room, and adds that domain to unconfirmed.
func ungate(wl *kueue.Workload, sets []*podSet, unconfirmed sentDomains, count write.Effect) (patches []patch, warnings []warning) {
	for _, set := range sets {
		gated := len(slices.DeleteFunc(slices.Clone(set.pods), func(pod *live.Pod) bool { return !pod.AwaitsDomain() }))
		if gated == 0 {
			continue
		}
		offset, err := offsetOf(wl, set)
		if err != nil {
			return nil, append(warnings, warning{write.JobRef(wl), "The pods stay gated: " + err.Error()})
		}
		moves := set.plan(offset, unconfirmed)
		if i := slices.IndexFunc(set.health, health.unfit); i >= 0 && len(moves) < gated && len(wl.Status.UnhealthyNodes) == 0 {
			warnings = append(warnings, warning{write.JobRef(wl), "Pods stay gated, because node " + set.host(i) +
				" is not ready, cordoned or tainted. It is replaced once none of the job's pods runs there"})
		}
		for _, m := range moves {
			ops, err := set.opsFor(m)
			if err != nil {
				warnings = append(warnings, warning{refOf(m.pod), "The pod stays gated: " + err.Error()})
				continue
			}
			unconfirmed[m.pod.UID] = sentDomain{m.pod.ResourceVersion, nameOf(set.domains[m.domain].Values)}
			patches = append(patches, patch{m.pod, ops, count})
		}
	}
	return patches, warnings
}

// PlaceFirst returns for each of the first pods of a Workload the operations that give it its domain, so that the write which starts it
// can do that too. The pods are as that write would leave them. The result is nil unless every one has a domain. The caller must
// start no other pod of the Workload until it knows the outcome of those writes, since their domains are recorded nowhere else.
func (c *Controller) PlaceFirst(wl *kueue.Workload, pods []*live.Pod) map[types.UID][]write.Op {
	caches, _ := c.watch.Current()
	if caches == nil || !placed(wl) || len(c.opts.Started.Started(wl)) > 0 {
		return nil
	}
	return placeAll(wl, c.readPodSets(caches, wl, pods), len(pods))
}

func placeAll(wl *kueue.Workload, sets []*podSet, pods int) map[types.UID][]write.Op {
	patches, _ := ungate(wl, sets, sentDomains{}, nil) // The sync that finds the pods still gated warns of that.
	if len(patches) < pods {
		return nil
	}
	ops := make(map[types.UID][]write.Op, pods)
	for _, p := range patches {
		ops[p.pod.UID] = p.ops
	}
	return ops
}

// stillUnconfirmed returns the entries of earlier, a sentDomains or nil, whose outcome the cache does not show.
func stillUnconfirmed(earlier any, sets []*podSet) sentDomains {
	made, _ := earlier.(sentDomains)
	open := sentDomains{}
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

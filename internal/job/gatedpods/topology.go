package gatedpods

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// rank returns the pod's index in its group, which is 0 if it has none that is valid.
func (p *Pod) rank() (index int64, valid bool) {
	number, err := strconv.ParseUint(p.Labels[rankLabel], 10, 31)
	if err != nil {
		return 0, false
	}
	return int64(number), true
}

// ownPodSet returns the pod set of a pod that is in no group.
func (p *Pod) ownPodSet() (kueue.PodSet, error) {
	podSet := kueue.PodSet{Name: MainRole, Count: 1, TopologyRequest: &kueue.PodSetTopologyRequest{PodIndexLabel: rankLabel}}
	podSet.Template.Raw = p.Template
	err := jobkind.SetTopologyRequest(&podSet, p.Annotations, 0)
	return podSet, err
}

// checkTopology checks the pod by itself. setGroupTopology checks what depends on the other members of its group.
func (p *Pod) checkTopology() error {
	podSet, err := p.ownPodSet()
	if p.Group() == "" {
		return errors.Join(err, jobkind.CheckTopologyRequests([]kueue.PodSet{podSet}))
	}
	problems := jobkind.Problems{err}
	text, ranked := p.Labels[rankLabel]
	index, valid := p.rank()
	problems.AddIf(ranked && p.Total() > 0 && (!valid || index >= int64(p.Total())), "the label %s is %q, but must be a whole number below the group's %d pods", rankLabel, text, p.Total())
	from := p.Annotations[rankAnnotation]
	problems.AddIf(from != "" && !ranked, "the annotation %s names the label %s, which the pod does not have", rankAnnotation, from)
	return errors.Join(problems...)
}

// setGroupTopology gives the pod sets of a group the topology requests that their members' annotations ask for.
func setGroupTopology(podSets []kueue.PodSet, pods []*Pod) *Obstacle {
	for i := range podSets {
		podSet := &podSets[i]
		members := Filter(pods, func(pod *Pod) bool { return pod.Role() == podSet.Name })
		for _, key := range jobkind.TopologyAnnotations() {
			if blocked := disagreement(members, "annotation", key, func(pod *Pod) (string, bool) { return pod.Annotations[key], true }); blocked != nil {
				blocked.Message += ". Pods that are placed apart need different values of the annotation " + RoleAnnotation
				return blocked
			}
		}
		// Indexes run through the whole group, so a role begins at its lowest. With fast admission some are missing.
		var first int64
		if len(members) == int(podSet.Count) {
			first = math.MaxInt32
			for _, pod := range members {
				index, _ := pod.rank()
				first = min(first, index)
			}
		}
		podSet.TopologyRequest = &kueue.PodSetTopologyRequest{PodIndexLabel: rankLabel}
		if err := jobkind.SetTopologyRequest(podSet, members[0].Annotations, first); err != nil {
			return invalid(fmt.Errorf("in pod %s, %w", members[0].Name, err))
		}
	}
	return invalid(jobkind.CheckTopologyRequests(podSets))
}

// setTopology gives the pod sets of a parent the topology requests of their templates, which are at paths in doc.
func (p *Parent) setTopology(doc object, paths []jsondoc.Pointer) error {
	var problems jobkind.Problems
	for i, path := range paths {
		annotations := jsondoc.At[object](jsondoc.At[object](doc, path...), "metadata", "annotations")
		if p.Kind.rankLabel != "" {
			p.PodSets[i].TopologyRequest = &kueue.PodSetTopologyRequest{PodIndexLabel: cmp.Or(jsondoc.At[string](annotations, rankAnnotation), p.Kind.rankLabel)}
		}
		// A leader has the index 0, and its workers begin at 1.
		err := jobkind.SetTopologyRequest(&p.PodSets[i], annotations, int64(i))
		problems.AddIf(err != nil, "in %s, %w", path.Field(), err)
	}
	podSets := p.PodSets
	if p.Kind == Deployment && len(podSets) > 0 {
		podSets = []kueue.PodSet{{Name: MainRole, Count: 1, TopologyRequest: podSets[0].TopologyRequest}}
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	return jobkind.CheckTopologyRequests(podSets)
}

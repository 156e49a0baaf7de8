package lint

import (
	"slices"
	"strings"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/spelling"
)

// inLevels finds a topology level that none of a queue's Topologies has.
func (c Cluster) inLevels(found *findings, request *kueue.PodSetTopologyRequest, cq *kueue.ClusterQueue) {
	if request == nil {
		return
	}
	var levels []string
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range c.flavorsOf(group) {
			if topology, err := c.Topologies.Get(flavor.Spec.TopologyName); err == nil {
				for _, level := range topology.Spec.Levels {
					levels = append(levels, level.NodeLabel)
				}
			}
		}
	}
	slices.Sort(levels)
	for _, level := range []string{request.Required, request.Preferred, request.PodSetSliceRequiredTopology} {
		if level != "" && len(levels) > 0 && !slices.Contains(levels, level) {
			found.add(UnknownLevel, "no Topology of ClusterQueue %q has the level %q%s: use one of %s",
				cq.Name, level, spelling.Hint(level, levels), strings.Join(slices.Compact(slices.Clone(levels)), ", "))
		}
	}
}

// inTopologyMix finds a resource that plain pods cannot get. They are placed by topology only if all flavors of the queue have one.
func (c Cluster) inTopologyMix(found *findings, groups kueue.ResourceGroups) {
	plain := ""
	for _, group := range groups {
		for _, flavor := range c.flavorsOf(group) {
			if flavor.Spec.TopologyName == "" {
				plain = flavor.Name
			}
		}
	}
	for _, group := range groups {
		for _, name := range group.CoveredResources {
			var placed, unplaced bool
			for _, flavor := range c.flavorsOf(group) {
				if nominalIn(groups, flavor.Name, name) > 0 {
					placed, unplaced = placed || flavor.Spec.TopologyName != "", unplaced || flavor.Spec.TopologyName == ""
				}
			}
			if plain != "" && placed && !unplaced {
				found.add(MixedTopology, "flavor %q has no topologyName, so pods that ask for no topology get no %s: %s", plain, name, cause.TopologyCures)
				return
			}
		}
	}
}

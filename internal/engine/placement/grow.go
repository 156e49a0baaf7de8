package placement

import (
	"slices"

	"github.com/sluice/sluice/internal/workload"
)

// KeepWith confines a request that requires a level to the domain of that level in which some other pods are. The domains
// of those have these levels, as in a stored assignment. If their nodes are not known, the request fits nowhere.
func (c *Cluster) KeepWith(r *Request, levels []string, domains []workload.Domain) {
	if !r.Required || len(domains) == 0 {
		return
	}
	depth := r.Scope.depthOf(r.Level)
	if slices.Equal(levels, r.Scope.Levels) {
		r.within = domains[0].Values[:depth]
		return
	}
	r.within = []string{"/"} // No label has this value.
	for _, d := range domains {
		if named := c.byHostname[d.Values[len(d.Values)-1]]; named != nil && workload.ByHost(levels) {
			for _, h := range named.hosts {
				if path := r.Scope.pathOf(h.node); path != nil {
					r.within = path[:depth]
					return
				}
			}
		}
	}
}

package placement

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/workload"
)

// Replace finds other nodes for the pods that are booked on the failed hostnames, and moves no other pod. bookings[i] belongs to
// requests[i], and must name hosts. It returns a new booking for each pod set that lost pods.
func (c *Cluster) Replace(requests []Request, bookings []*Booking, failed []string) ([]*Booking, error) {
	kept, lost := make([][]workload.Domain, len(requests)), make([]int32, len(requests))
	last, problems := make([][]string, len(requests)), make([]error, len(requests))
	for i, b := range bookings {
		for _, d := range b.Domains {
			hostname := d.Values[len(d.Values)-1]
			if slices.Contains(failed, hostname) {
				lost[i], last[i] = lost[i]+d.Count, nil
			} else if path := c.pathOf(hostname, requests[i].Scope); path != nil {
				kept[i], last[i] = append(kept[i], workload.Domain{Values: path, Count: d.Count}), path
			} else {
				problems[i] = fmt.Errorf("node %s cannot be used either", hostname)
			}
		}
	}
	trial := trial{cluster: c, ledger: AtOnce}
	defer trial.undo()
	var replaced []*Booking
	for i, r := range requests {
		if lost[i] == 0 {
			continue
		}
		if problems[i] != nil {
			return nil, problems[i]
		}
		for j, other := range requests {
			if r.Required && len(kept[j]) > 0 && (j == i || r.Group != "" && other.Group == r.Group) {
				r.within = kept[j][0].Values[:r.Scope.depthOf(r.Level)]
			}
		}
		r.completeBrokenSlice(kept[i], lost[i], last[i])
		r.Count = lost[i]
		found := c.Place([]Request{r}, AtOnce)
		if found == nil {
			where := ""
			if depth := len(r.within); depth > 0 {
				where = fmt.Sprintf(" in %s %s", r.Scope.Levels[depth-1], r.within[depth-1])
			}
			return nil, fmt.Errorf("there is no room for %s of pod set %q%s", counted(int(r.Count), "pod"), r.Owner.PodSet, where)
		}
		trial.book(found)
		kept[i] = requests[i].inRankOrder(merged(slices.Concat(kept[i], found[0].Domains)))
		whole := r.booking()
		whole.Domains, replaced = kept[i], append(replaced, whole)
	}
	return replaced, nil
}

// pathOf returns nil unless the hostname is that of a usable node in scope.
func (c *Cluster) pathOf(hostname string, s *Scope) []string {
	if t := c.byHostname[hostname]; t != nil {
		for _, h := range t.hosts {
			if path := s.pathOf(h.node); path != nil && h.node.unusable() == "" {
				return path
			}
		}
	}
	return nil
}

// completeBrokenSlice handles lost pods that do not make up whole slices: it confines the request to the domain of the narrowest slice that
// they were part of. last is the path of the node with the last rank, or nil if that node has failed. That node's domain may have the short
// last slice, and so looks broken without any loss. It is chosen only if no other is broken.
func (r *Request) completeBrokenSlice(kept []workload.Domain, lost int32, last []string) {
	for i, layer := range slices.Backward(r.Slices) {
		if lost%layer.Size == 0 {
			continue
		}
		broken := r.partialSlices(kept, layer)
		if last != nil {
			end := last[:r.Scope.depthOf(layer.Topology)]
			broken = append(slices.DeleteFunc(broken, func(path []string) bool { return slices.Equal(path, end) }), end)
		}
		if len(broken) > 0 {
			r.within, r.Slices = broken[0], r.Slices[i+1:]
			return
		}
	}
}

// merged sorts domains in place, and adds up those with the same path.
func merged(domains []workload.Domain) (unique []workload.Domain) {
	slices.SortFunc(domains, func(a, b workload.Domain) int { return slices.Compare(a.Values, b.Values) })
	for _, d := range domains {
		if last := len(unique) - 1; last >= 0 && slices.Equal(unique[last].Values, d.Values) {
			unique[last].Count += d.Count
		} else {
			unique = append(unique, d)
		}
	}
	return unique
}

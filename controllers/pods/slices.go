package pods

import (
	"maps"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// A StatefulSet that scales beyond the size that it was admitted with gets a chain of slices, like an elastic job. Its pods all name the
// first, and the rest of this package sees only the current one.

// settleChains takes the slices that are not current out of workloads, and returns the plans for them. Unless settled, nothing else may be done.
func (f *facts) settleChains(s *set, workloads []*kueue.Workload) (current []*kueue.Workload, plans []plan, settled bool) {
	byName := map[string][]*kueue.Workload{}
	for _, wl := range workloads {
		if workload.Elastic(wl) {
			byName[workload.RunName(wl)] = append(byName[workload.RunName(wl)], wl)
		} else {
			current = append(current, wl)
		}
	}
	settled = true
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		chain, keep := workload.ChainOf(byName[name]), 0
		if chain.Current != nil {
			// Otherwise the first slice must go too, since the set's next Workload will have its name.
			current, keep = append(current, chain.Current), workloadsync.KeptSlices
		}
		own := s != nil && chain.Current != nil && s.owns(chain.Current)
		if own {
			s.chain = chain
		}
		first := f.Settle(chain, own && !s.Paused)
		plans, settled = slices.Concat(plans, first, workloadsync.Tidy(chain, keep)), settled && len(first) == 0
	}
	return current, plans, settled
}

// outgrowsAdmission reports whether a StatefulSet has more replicas than its Workload could ever cover.
func (m *members) outgrowsAdmission() bool {
	return m.scalable() && !m.fromManager() && m.replicas() > workloadsync.AdmittedCount(m.wl, m.roles[0].PodSet)
}

// planGrowth asks for the replicas beyond the admission. Up to that, a StatefulSet gives quota back and asks for it again by itself.
func (m *members) planGrowth() plan {
	if !m.scalable() || !m.outgrowsAdmission() && !workload.Elastic(m.wl) {
		return nil
	}
	chain, size := m.chain, workloadsync.Size{Wanted: workload.Granted(m.wl)}
	chain.Current = m.wl
	if m.outgrowsAdmission() {
		size.Wanted[m.roles[0].Name] = m.replicas()
	}
	size.NewName = func() string { return jobkind.SliceName(jobkind.StatefulSetKind, m.parentObject, chain.Uses) }
	return m.Resize(m.desired, chain, size)
}

// returnsToFirstName reports whether a StatefulSet without replicas has a later slice that nothing is lost with. Kueue and worker clusters know
// only the name of the first.
func (m *members) returnsToFirstName() bool {
	return m.Paused && workload.Predecessor(m.wl) != "" && workload.Active(m.wl)
}

// keepSizeWhileStopped has a StatefulSet that was evicted come back at the size that it had, and grow from there. All its replicas may never fit.
func (m *members) keepSizeWhileStopped() {
	stopped := workload.Elastic(m.wl) && !workload.MayRun(m.wl) && workload.HasRun(m.wl)
	if stopped && m.parent == gatedpods.StatefulSet && len(m.roles) == 1 && len(m.desired.Spec.PodSets) == 1 && !workload.OnHold(m.wl) {
		m.desired.Spec.PodSets = workloadsync.WithCounts(m.desired.Spec.PodSets, func(podSet kueue.PodSet) int32 { return min(podSet.Count, m.roles[0].Count) })
	}
}

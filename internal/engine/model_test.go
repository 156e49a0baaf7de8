package engine

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/workload"
)

// model is the quota rules with nothing kept and nothing shared with the engine: every question is
// answered by walking all the objects. Amounts are floats, which are exact for the sizes that tests use.
type model struct {
	nodes     map[string]modelNode
	queues    map[string]*kueue.ClusterQueue
	locals    map[string]*kueue.LocalQueue
	flavors   map[string]*kueue.ResourceFlavor
	workloads map[string]*kueue.Workload
	policies  map[string]*sluice.QueuePolicy
}

type modelNode struct {
	parent string
	groups kueue.ResourceGroups
}

type load map[FlavorResource]float64

// loads is usage by ClusterQueue.
type loads map[string]load

func (l loads) add(queue string, amounts load, sign float64) {
	if l[queue] == nil {
		l[queue] = load{}
	}
	for fr, amount := range amounts {
		l[queue][fr] += sign * amount
	}
}

func byName[T interface{ GetName() string }](objects []T) map[string]T {
	named := map[string]T{}
	for _, obj := range objects {
		named[obj.GetName()] = obj
	}
	return named
}

// model returns the objects as they will be once the decisions in flight are stored.
func (w *world) model() *model {
	m := &model{
		nodes: map[string]modelNode{}, queues: byName(all[*kueue.ClusterQueue](w)), locals: byName(all[*kueue.LocalQueue](w)),
		flavors: byName(all[*kueue.ResourceFlavor](w)), workloads: byName(all[*kueue.Workload](w)), policies: byName(all[*sluice.QueuePolicy](w)),
	}
	for _, cohort := range all[*kueue.Cohort](w) {
		m.nodes[cohort.Name] = modelNode{cohort.Spec.ParentName, cohort.Spec.ResourceGroups}
	}
	for name, cq := range m.queues {
		m.nodes[name] = modelNode{cq.Spec.CohortName, w.groupsAt(cq, w.now.Unix())}
	}
	for _, d := range w.flights {
		if w.current(d) {
			m.workloads[d.Workload.Name] = d.Apply(w.now)
		}
	}
	return m
}

// root returns "" below a cycle.
func (m *model) root(name string) string {
	for range len(m.nodes) + 1 {
		if m.nodes[name].parent == "" {
			return name
		}
		name = m.nodes[name].parent
	}
	return ""
}

const endless = 1e30

func units(q resource.Quantity) float64 { return float64(q.ScaledValue(resource.Milli)) }

func (m *model) limits(name string, fr FlavorResource) (nominal, borrowing, lending float64) {
	borrowing, lending = endless, endless
	for _, group := range m.nodes[name].groups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				if flavor.Name != fr.Flavor || r.Name != fr.Resource {
					continue
				}
				nominal = r.NominalQuota.AsApproximateFloat64() * 1000
				if r.BorrowingLimit != nil {
					borrowing = units(*r.BorrowingLimit)
				}
				if r.LendingLimit != nil {
					lending = units(*r.LendingLimit)
				}
			}
		}
	}
	return nominal, borrowing, lending
}

func (m *model) account(name string, fr FlavorResource, usage loads) (quota, kept, used float64) {
	quota, _, lending := m.limits(name, fr)
	used = usage[name][fr]
	for child, n := range m.nodes {
		if n.parent == name {
			childQuota, childKept, childUsed := m.account(child, fr, usage)
			quota += childQuota - childKept
			used += max(0, childUsed-childKept)
		}
	}
	return quota, max(0, quota-lending), used
}

func (m *model) free(name string, fr FlavorResource, usage loads) float64 {
	quota, kept, used := m.account(name, fr, usage)
	parent := m.nodes[name].parent
	if parent == "" {
		return max(0, quota-used)
	}
	_, borrowing, _ := m.limits(name, fr)
	return max(0, max(0, kept-used)+min(m.free(parent, fr, usage), quota-kept-max(0, used-kept)+borrowing))
}

func (m *model) fits(queue string, need load, usage loads) bool {
	for fr, amount := range need {
		if amount > m.free(queue, fr, usage) {
			return false
		}
	}
	return true
}

// borrows reports whether a queue is above its own quota in any of those resources, with need on top.
func (m *model) borrows(queue string, resources, need load, usage loads) bool {
	for fr, amount := range resources {
		if nominal, _, _ := m.limits(queue, fr); amount > 0 && usage[queue][fr]+need[fr] > nominal {
			return true
		}
	}
	return false
}

func reservedBy(wl *kueue.Workload) load {
	reserved := load{}
	for i, assigned := range wl.Status.Admission.PodSetAssignments {
		pods := min(*assigned.Count, wl.Spec.PodSets[i].Count-workload.Reclaimable(wl, assigned.Name))
		if left, shrunk := workload.CountsIn(wl, workload.Shrunk)[assigned.Name]; shrunk {
			pods = min(pods, left)
		}
		for name, flavor := range assigned.Flavors {
			reserved[FlavorResource{flavor, name}] += units(assigned.ResourceUsage[name]) * float64(pods) / float64(max(*assigned.Count, 1))
		}
	}
	return reserved
}

// usage returns what is reserved now, and what will be once victims have made way for their preemptors.
func (m *model) usage() (now, later loads) {
	now, later = loads{}, loads{}
	for _, wl := range m.workloads {
		switch state(wl) {
		case "running":
			if p := m.predecessor(wl); p == nil || state(p) == "running" {
				later.add(wl.Status.Admission.ClusterQueue, m.addedBy(wl), 1)
			}
			fallthrough
		case "leaving":
			now.add(wl.Status.Admission.ClusterQueue, m.addedBy(wl), 1)
		case "earmarked":
			later.add(workload.EarmarkOf(wl).ClusterQueue, m.earmarkedFor(wl), 1)
		}
	}
	return now, later
}

// earmarkedFor returns nil for a hold that no longer stands for a possible admission.
func (m *model) earmarkedFor(wl *kueue.Workload) load {
	hold, cq := workload.EarmarkOf(wl), m.queueOf(wl)
	if cq == nil || cq.Name != hold.ClusterQueue {
		return nil
	}
	for i, podSet := range wl.Spec.PodSets {
		if hold.Counts[i] > podSet.Count-workload.Reclaimable(wl, podSet.Name) || hold.Counts[i] < leastCounts(wl)[i] && m.predecessor(wl) == nil {
			return nil
		}
	}
	for _, c := range m.choices(wl, cq, hold.Counts) {
		if slices.Equal(c.flavors, hold.Flavors) {
			return c.need
		}
	}
	return nil
}

// queueOf returns the ClusterQueue that may admit wl, or nil.
func (m *model) queueOf(wl *kueue.Workload) *kueue.ClusterQueue {
	lq := m.locals[wl.Spec.QueueName]
	if lq == nil || lq.Spec.StopPolicy != "" || !workload.Active(wl) || len(workload.Gates(wl.Annotations)) > 0 {
		return nil
	}
	if p := m.predecessor(wl); p != nil && (state(p) != "running" || p.Status.Admission.ClusterQueue != lq.Spec.ClusterQueue) {
		return nil
	}
	return orNil(m.queues[lq.Spec.ClusterQueue], m.active(lq.Spec.ClusterQueue))
}

func (m *model) active(queue string) bool {
	cq := m.queues[queue]
	if cq == nil || cq.Spec.StopPolicy != "" || m.root(queue) == "" {
		return false
	}
	return !slices.ContainsFunc(cq.Spec.ResourceGroups, func(group kueue.ResourceGroup) bool {
		return slices.ContainsFunc(group.Flavors, func(f kueue.FlavorQuotas) bool { return m.flavors[f.Name] == nil })
	})
}

func leastCounts(wl *kueue.Workload) []int32 {
	var counts []int32
	for _, podSet := range wl.Spec.PodSets {
		counts = append(counts, min(ptr.Deref(podSet.MinCount, podSet.Count), podSet.Count-workload.Reclaimable(wl, podSet.Name)))
	}
	return counts
}

type choice struct {
	flavors []string
	need    load
}

// choices returns every way to give flavors to a Workload whose pods have one container, and tolerate all taints or none.
func (m *model) choices(wl *kueue.Workload, cq *kueue.ClusterQueue, counts []int32) []choice {
	choices := []choice{{need: load{}}}
	for i, podSet := range wl.Spec.PodSets {
		var template struct {
			Spec struct {
				Containers  []struct{ Resources corev1.ResourceRequirements }
				Tolerations []struct{}
			}
		}
		if err := json.Unmarshal(podSet.Template.Raw, &template); err != nil {
			return nil
		}
		uncovered := maps.Clone(template.Spec.Containers[0].Resources.Requests)
		for _, group := range cq.Spec.ResourceGroups {
			asked := corev1.ResourceList{}
			for _, name := range group.CoveredResources {
				if quantity, named := uncovered[name]; named {
					asked[name] = quantity
					delete(uncovered, name)
				}
			}
			if len(asked) > 0 {
				choices = m.extend(choices, m.withJobsFlavor(wl, i, group), asked, counts[i], len(template.Spec.Tolerations) > 0)
			}
		}
		if len(uncovered) > 0 && podSet.Count > workload.Reclaimable(wl, podSet.Name) {
			return nil
		}
	}
	return choices
}

func (m *model) extend(choices []choice, group kueue.ResourceGroup, asked corev1.ResourceList, count int32, tolerant bool) (longer []choice) {
	for _, c := range choices {
		for _, flavor := range group.Flavors {
			if len(m.flavors[flavor.Name].Spec.NodeTaints) > 0 && !tolerant {
				continue
			}
			next := choice{flavors: append(slices.Clip(c.flavors), flavor.Name), need: maps.Clone(c.need)}
			for name, quantity := range asked {
				next.need[FlavorResource{flavor.Name, name}] += units(quantity) * float64(count)
			}
			longer = append(longer, next)
		}
	}
	return longer
}

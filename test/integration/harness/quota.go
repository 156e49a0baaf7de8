package harness

import (
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

type flavorResource struct {
	flavor   string
	resource corev1.ResourceName
}

// amounts are millicores or whole units. As floats they are exact up to 2^53,
// cannot overflow, and can be infinite where there is no limit.
type amounts map[flavorResource]float64

func number(name corev1.ResourceName, quantity resource.Quantity) float64 {
	if name == corev1.ResourceCPU {
		return math.Round(quantity.AsFloat64Slow() * 1000)
	}
	return math.Ceil(quantity.AsFloat64Slow())
}

func (of flavorResource) format(amount float64) string {
	if of.resource == corev1.ResourceCPU {
		amount /= 1000
	}
	return fmt.Sprintf("%g %s of %s", amount, of.resource, of.flavor)
}

// neededPods is a pod set's count less its reclaimable pods.
func neededPods(workload *kueue.Workload, podSet kueue.PodSet) int32 {
	for _, reclaimable := range workload.Status.ReclaimablePods {
		if reclaimable.Name == podSet.Name {
			return max(0, podSet.Count-reclaimable.Count)
		}
	}
	return podSet.Count
}

// charge is what a Workload that holds quota holds.
func charge(workload *kueue.Workload) amounts {
	sum := amounts{}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		for _, podSet := range workload.Spec.PodSets {
			granted := podSet.Count
			if assignment.Count != nil {
				granted = *assignment.Count
			}
			if podSet.Name != assignment.Name || granted == 0 {
				continue
			}
			charged := min(granted, neededPods(workload, podSet), podsLeft(workload, podSet.Name))
			sharesClaim := strings.Contains(string(podSet.Template.Raw), `"resourceClaimName"`)
			for name, usage := range assignment.ResourceUsage {
				pods := charged
				if sharesClaim && name != corev1.ResourceCPU && name != corev1.ResourceMemory {
					pods = granted
				}
				sum[flavorResource{assignment.Flavors[name], name}] += number(name, usage) * float64(pods) / float64(granted)
			}
		}
	}
	return sum
}

// usage sums what the chosen Workloads hold in a ClusterQueue.
func (w *world) usage(queue string, chosen func(*kueue.Workload) bool) amounts {
	sum := amounts{}
	for _, workload := range w.workloads {
		if admission := workload.Status.Admission; admission != nil && admission.ClusterQueue == queue && chosen(workload) {
			for of, amount := range w.chargeWithPods(workload) {
				sum[of] += amount
			}
		}
	}
	return sum
}

type limits struct{ nominal, borrowing, lending float64 }

func quotas(groups kueue.ResourceGroups) map[flavorResource]limits {
	all := map[flavorResource]limits{}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				optional := func(limit *resource.Quantity) float64 {
					if limit == nil {
						return math.Inf(1)
					}
					return number(quota.Name, *limit)
				}
				all[flavorResource{flavor.Name, quota.Name}] = limits{
					number(quota.Name, quota.NominalQuota), optional(quota.BorrowingLimit), optional(quota.LendingLimit),
				}
			}
		}
	}
	return all
}

// node is a ClusterQueue or a cohort.
type node struct {
	name   string
	cohort bool
}

func (w *world) parents() map[node]node {
	parents := map[node]node{}
	for name, queue := range w.clusterQueues {
		if queue.Spec.CohortName != "" {
			parents[node{name: name}] = node{queue.Spec.CohortName, true}
		}
	}
	for name, cohort := range w.cohorts {
		if cohort.Spec.ParentName != "" {
			parents[node{name, true}] = node{cohort.Spec.ParentName, true}
		}
	}
	return parents
}

// rootOf returns the top of a node's tree, unless a cycle lies above it.
func rootOf(parents map[node]node, n node) (root node, ok bool) {
	for range len(parents) + 1 {
		parent, ok := parents[n]
		if !ok {
			return n, true
		}
		n = parent
	}
	return node{}, false
}

// tree does the sums for one resource of one flavor, from scratch every time.
type tree struct {
	world   *world
	of      flavorResource
	parents map[node]node
	// used returns what a ClusterQueue uses of it.
	used func(queue string) float64
}

func (w *world) tree(of flavorResource) tree {
	return tree{w, of, w.parents(), func(queue string) float64 { return w.usage(queue, func(*kueue.Workload) bool { return true })[of] }}
}

func (t tree) limits(n node) (l limits, listed bool) {
	var groups kueue.ResourceGroups
	if cohort := t.world.cohorts[n.name]; n.cohort && cohort != nil {
		groups = cohort.Spec.ResourceGroups
	} else if queue := t.world.clusterQueues[n.name]; !n.cohort && queue != nil {
		groups = queue.Spec.ResourceGroups
	}
	l, listed = quotas(groups)[t.of]
	if !listed {
		l = limits{borrowing: math.Inf(1), lending: math.Inf(1)}
	}
	return l, listed
}

// totals returns a node's quota with what its children lend, the part of that which
// it keeps to itself, and what is used of it.
func (t tree) totals(n node) (quota, kept, used float64) {
	own, _ := t.limits(n)
	quota = own.nominal
	if !n.cohort {
		used = t.used(n.name)
	}
	for child, parent := range t.parents {
		if parent == n {
			childQuota, childKept, childUsed := t.totals(child)
			quota += childQuota - childKept
			used += max(0, childUsed-childKept)
		}
	}
	return quota, max(0, quota-own.lending), used
}

// free is how much more a node may use.
func (t tree) free(n node) float64 {
	own, listed := t.limits(n)
	if _, rooted := rootOf(t.parents, n); !rooted || !n.cohort && !listed {
		return 0
	}
	quota, kept, used := t.totals(n)
	parent, ok := t.parents[n]
	if !ok {
		return max(0, quota-used)
	}
	shared := min(t.free(parent), quota-kept-max(0, used-kept)+own.borrowing)
	return max(0, kept-used) + max(0, shared)
}

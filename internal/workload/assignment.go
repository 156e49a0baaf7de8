package workload

import (
	"encoding/json"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// ReasonAwaitsNodes is the reason of Admitted=False while the checks have passed and the pods cannot be placed.
const ReasonAwaitsNodes = "PendingDelayedTopologyRequests"

// The Workload's schema allows this many slices in a topology assignment, and this many domains in a slice.
const (
	mostBatches  = 1000
	largestBatch = 100_000
)

// Domain is one item of a topology assignment.
type Domain struct {
	// Values has a node label's value for each level.
	Values []string
	Count  int32
}

// ByHost reports whether the domains of these levels are single nodes.
func ByHost(levels []string) bool {
	return len(levels) > 0 && levels[len(levels)-1] == corev1.LabelHostname
}

// AwaitsTopology reports whether wl has quota for pods whose placement was put off.
func AwaitsTopology(wl *kueue.Workload) bool {
	return wl.Status.Admission != nil && slices.ContainsFunc(wl.Status.Admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool {
		return a.DelayedTopologyRequest == kueue.DelayedTopologyPending
	})
}

// DecodeTopology returns the domains of an assignment, which may be nil, in the order in which ranks fill them.
func DecodeTopology(assignment *kueue.TopologyAssignment) []Domain {
	if assignment == nil {
		return nil
	}
	var domains []Domain
	for _, batch := range assignment.Slices {
		// The size is taken from the lists, since a user could set a huge domainCount to make us allocate that many domains.
		listed := len(batch.PodCounts.Individual)
		for _, level := range batch.ValuesPerLevel {
			if level.Individual != nil {
				listed = max(listed, len(level.Individual.Roots))
			}
		}
		for i := range max(listed, 1) {
			d := Domain{Values: make([]string, len(assignment.Levels)), Count: ptr.Deref(batch.PodCounts.Universal, 0)}
			if i < len(batch.PodCounts.Individual) {
				d.Count = batch.PodCounts.Individual[i]
			} else if listed == 0 {
				d.Count = int32(min(int64(d.Count)*int64(batch.DomainCount), math.MaxInt32))
			}
			for n, level := range batch.ValuesPerLevel[:min(len(batch.ValuesPerLevel), len(d.Values))] {
				d.Values[n] = ptr.Deref(level.Universal, "")
				if level.Individual != nil && i < len(level.Individual.Roots) {
					d.Values[n] = level.Individual.Prefix + level.Individual.Roots[i] + level.Individual.Suffix
				}
			}
			domains = append(domains, d)
		}
	}
	return domains
}

// EncodeTopology returns the stored form of some domains, in their order. If the last level is the hostname,
// it alone is kept.
func EncodeTopology(levels []string, domains []Domain) *kueue.TopologyAssignment {
	first := 0
	if ByHost(levels) {
		first = len(levels) - 1
	}
	assignment := &kueue.TopologyAssignment{Levels: levels[first:], Slices: []kueue.TopologySlice{}}
	for batch := range slices.Chunk(domains, largestBatch) {
		assignment.Slices = append(assignment.Slices, encodeBatch(batch, first))
	}
	if !ByHost(levels) || len(domains) > largestBatch {
		return assignment
	}
	// The names of the nodes of one pool tend to differ only after the last dash, so a slice for each pool may be shorter.
	pool := func(d Domain) string { return d.Values[first][:strings.LastIndexByte(d.Values[first], '-')+1] }
	var byPool []kueue.TopologySlice
	for rest := domains; len(rest) > 0 && len(byPool) <= mostBatches; {
		n := 1
		for n < len(rest) && pool(rest[n]) == pool(rest[0]) {
			n++
		}
		byPool, rest = append(byPool, encodeBatch(rest[:n], first)), rest[n:]
	}
	if len(byPool) > 1 && len(byPool) <= mostBatches && encodedLength(byPool) <= encodedLength(assignment.Slices) {
		assignment.Slices = byPool
	}
	return assignment
}

func encodedLength(batches []kueue.TopologySlice) int {
	text, _ := json.Marshal(batches) // Strings and numbers always encode.
	return len(text)
}

func encodeBatch(domains []Domain, firstLevel int) kueue.TopologySlice {
	batch := kueue.TopologySlice{DomainCount: int32(len(domains))}
	for level := firstLevel; level < len(domains[0].Values); level++ {
		values := make([]string, len(domains))
		for i, d := range domains {
			values[i] = d.Values[level]
		}
		batch.ValuesPerLevel = append(batch.ValuesPerLevel, encodeValues(values))
	}
	if !slices.ContainsFunc(domains, func(d Domain) bool { return d.Count != domains[0].Count }) {
		batch.PodCounts.Universal = new(domains[0].Count)
		return batch
	}
	for _, d := range domains {
		batch.PodCounts.Individual = append(batch.PodCounts.Individual, d.Count)
	}
	return batch
}

func encodeValues(values []string) kueue.TopologyLevelValues {
	if !slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return kueue.TopologyLevelValues{Universal: new(values[0])}
	}
	prefix, suffix, shortest := values[0], values[0], len(values[0])
	for _, value := range values {
		for !strings.HasPrefix(value, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
		for !strings.HasSuffix(value, suffix) {
			suffix = suffix[1:]
		}
		shortest = min(shortest, len(value))
	}
	prefix = prefix[:min(len(prefix), shortest-len(suffix))]
	for i, value := range values {
		values[i] = value[len(prefix) : len(value)-len(suffix)]
	}
	return kueue.TopologyLevelValues{Individual: &kueue.TopologyIndividualValues{Prefix: prefix, Suffix: suffix, Roots: values}}
}

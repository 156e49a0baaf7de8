package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// podSet is one that has a topology assignment, with its pods.
type podSet struct {
	kueue.PodSet
	assignment *kueue.PodSetAssignment
	levels     []string
	domains    []workload.Domain
	pods       []*live.Pod
	// health has an item for each domain.
	health []health
	// gaveUpRoom means that the room of pods that are done may be another job's by now. Only kept is left then.
	gaveUpRoom bool
	kept       []workload.Domain

	// places finds a domain by its name, and ends has, for each, the first rank that is beyond it.
	places map[string]int
	ends   []int
}

func podSetsOf(wl *kueue.Workload, pods []*live.Pod) (sets []*podSet) {
	for i := range wl.Status.Admission.PodSetAssignments {
		assignment := &wl.Status.Admission.PodSetAssignments[i]
		asked := slices.IndexFunc(wl.Spec.PodSets, func(p kueue.PodSet) bool { return p.Name == assignment.Name })
		if assignment.TopologyAssignment == nil || asked < 0 {
			continue
		}
		s := &podSet{
			PodSet: wl.Spec.PodSets[asked], assignment: assignment, places: map[string]int{},
			levels: assignment.TopologyAssignment.Levels, domains: workload.DecodeTopology(assignment.TopologyAssignment),
			pods: slices.DeleteFunc(slices.Clone(pods), func(pod *live.Pod) bool { return pod.PodSet != assignment.Name }),
		}
		total := 0
		for n, domain := range s.domains {
			total += int(domain.Count)
			s.places[nameOf(domain.Values)], s.ends = n, append(s.ends, total)
		}
		s.health = make([]health, len(s.domains))
		sets = append(sets, s)
	}
	return sets
}

// nameOf joins a domain's values by what no label value contains.
func nameOf(values []string) string { return strings.Join(values, "/") }

// host returns the hostname of a domain, or nothing if the domains are not single nodes.
func (s *podSet) host(domain int) string {
	if !workload.ByHost(s.levels) {
		return ""
	}
	return s.domains[domain].Values[len(s.levels)-1]
}

// selected returns the name of the domain that a pod's node selector names.
func (s *podSet) selected(pod *live.Pod) string {
	values := make([]string, len(s.levels))
	for i, level := range s.levels {
		values[i], _ = pod.Selects(level)
	}
	return nameOf(values)
}

// offsetOf returns the index of the pod that has the first rank.
func offsetOf(wl *kueue.Workload, s *podSet) (int, error) {
	if text, set := gjson.GetBytes(s.Template.Raw, "metadata.annotations").Map()[jobkind.OffsetAnnotation]; set {
		offset, err := strconv.ParseInt(text.Str, 10, 32)
		if err != nil {
			return 0, fmt.Errorf("the annotation %s of pod set %s is %.64q, but must be a whole number", jobkind.OffsetAnnotation, s.Name, text.Str)
		}
		return int(offset), nil
	}
	group := func(p kueue.PodSet) string {
		return ptr.Deref(p.TopologyRequest, kueue.PodSetTopologyRequest{}).PodSetGroupName
	}
	// The leader of a group is its smaller pod set, and on a tie the second.
	later := false
	for _, other := range wl.Spec.PodSets {
		if other.Name == s.Name {
			later = true
		} else if group(other) != "" && group(other) == group(s.PodSet) && (other.Count < s.Count || other.Count == s.Count && later) {
			return int(other.Count), nil
		}
	}
	return 0, nil
}

// rank returns where a pod stands in the pod set. A rank that is not valid still orders the pods.
func (s *podSet) rank(pod *live.Pod, offset int) (rank int, valid bool) {
	request := ptr.Deref(s.TopologyRequest, kueue.PodSetTopologyRequest{})
	rank, valid = pod.Index(request.PodIndexLabel)
	rank -= offset
	if groups := int(ptr.Deref(request.SubGroupCount, 0)); request.SubGroupIndexLabel != "" && groups > 0 {
		group, grouped := pod.Index(request.SubGroupIndexLabel)
		size := int(ptr.Deref(s.assignment.Count, s.Count)) / groups
		rank, valid = rank+group*size, valid && grouped && rank >= 0 && rank < size
	}
	return rank, valid && rank >= 0 && len(s.ends) > 0 && rank < s.ends[len(s.ends)-1]
}

// room returns how many pods each domain may have.
func (s *podSet) room() []int32 {
	room, open := make([]int32, len(s.domains)), s.domains
	if s.gaveUpRoom {
		open = s.kept
	}
	for _, domain := range open {
		// The engine may know of another version of the assignment.
		if at, assigned := s.places[nameOf(domain.Values)]; assigned {
			room[at] += domain.Count
		}
	}
	return room
}

// move sends a gated pod to a domain.
type move struct {
	pod    *live.Pod
	domain int
}

// plan returns where gated pods go now. No domain gets more pods than its count, with those that are there
// already, being deleted or promised to it. Promised pods are sent where they were before.
func (s *podSet) plan(offset int, promised promises) (moves []move) {
	room := s.room()
	var waiting []move
	ranks, byRank := map[*live.Pod]int{}, !s.gaveUpRoom
	taken := make(map[int]bool, len(s.pods))
	for _, pod := range s.pods {
		name, sent := s.selected(pod), !pod.AwaitsDomain()
		if p, found := promised[pod.UID]; found && pod.AwaitsDomain() {
			name = p.domain
			_, sent = s.places[name]
		}
		at, assigned := s.places[name]
		if sent && assigned {
			if room[at]--; pod.AwaitsDomain() && s.health[at] == sound {
				moves = append(moves, move{pod, at})
			}
		}
		// Its successor has the same index.
		if pod.DeletionTimestamp != nil {
			continue
		}
		rank, valid := s.rank(pod, offset)
		home, _ := slices.BinarySearch(s.ends, rank+1)
		byRank = byRank && valid && !taken[rank] && (!sent || assigned && at == home)
		if ranks[pod], taken[rank] = rank, true; !sent {
			waiting = append(waiting, move{pod, home})
		}
	}
	slices.SortFunc(waiting, func(a, b move) int {
		return cmp.Or(cmp.Compare(ranks[a.pod], ranks[b.pod]), cmp.Compare(a.pod.Name, b.pod.Name))
	})

	open := func(domain int) bool { return room[domain] > 0 && s.health[domain] == sound }
	next := 0
	for _, m := range waiting {
		for !byRank && next < len(room) && !open(next) {
			next++
		}
		if !byRank {
			m.domain = next
		}
		if m.domain < len(room) && open(m.domain) {
			room[m.domain]--
			moves = append(moves, m)
		}
	}
	return moves
}

package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// podSet is a pod set that has a topology assignment, with its pods.
type podSet struct {
	kueue.PodSet
	assignment *kueue.PodSetAssignment
	levels     []string
	domains    []workload.Domain
	pods       []*live.Pod
	// health has an item for each domain.
	health []health
	// conflict says why one of the pods can never be bound to its healthy node, or is empty.
	conflict string
	// gaveUpRoom means that the room of finished pods may be another job's by now. Then only the domains in kept may be used.
	gaveUpRoom bool
	kept       []workload.Domain

	// domainIndex finds a domain by its name. ends has, for each domain, the first rank that is beyond it.
	domainIndex map[string]int
	ends        []int
}

func podSetsOf(wl *kueue.Workload, pods []*live.Pod) (sets []*podSet) {
	for i := range wl.Status.Admission.PodSetAssignments {
		assignment := &wl.Status.Admission.PodSetAssignments[i]
		asked := slices.IndexFunc(wl.Spec.PodSets, func(p kueue.PodSet) bool { return p.Name == assignment.Name })
		if assignment.TopologyAssignment == nil || asked < 0 {
			continue
		}
		s := &podSet{
			PodSet: wl.Spec.PodSets[asked], assignment: assignment, domainIndex: map[string]int{},
			levels: assignment.TopologyAssignment.Levels, domains: workload.DecodeTopology(assignment.TopologyAssignment),
			pods: slices.DeleteFunc(slices.Clone(pods), func(pod *live.Pod) bool { return pod.PodSet != assignment.Name }),
		}
		total := 0
		for n, domain := range s.domains {
			total += int(domain.Count)
			s.domainIndex[nameOf(domain.Values)], s.ends = n, append(s.ends, total)
		}
		s.health = make([]health, len(s.domains))
		sets = append(sets, s)
	}
	return sets
}

// gaveBackPods reports whether the pod set has quota for fewer pods than it has domains for.
func (s *podSet) gaveBackPods(wl *kueue.Workload) bool {
	admitted, granted := workload.PodCounts(wl, *s.assignment)
	return granted < admitted
}

// nameOf joins a domain's values with a character that no label value contains.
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
	if text, set := jsondoc.Peek[map[string]string](s.Template.Raw, "metadata", "annotations")[jobkind.OffsetAnnotation]; set {
		offset, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return 0, fmt.Errorf("the annotation %s of pod set %s is %.64q, but must be a whole number", jobkind.OffsetAnnotation, s.Name, text)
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
		if at, assigned := s.domainIndex[nameOf(domain.Values)]; assigned {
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

// plan returns where gated pods go now. No domain gets more pods than its count, including those that are there already,
// are being deleted, or were sent there by an unconfirmed write. The last are sent to the same domain again.
// Pods go to the domain of their rank while all ranks are valid and agree with where pods are. Otherwise domains fill in order.
func (s *podSet) plan(offset int, unconfirmed sentDomains) (moves []move) {
	room := s.room()
	var waiting []move
	ranks, byRank := map[*live.Pod]int{}, !s.gaveUpRoom
	taken := make(map[int]bool, len(s.pods))
	for _, pod := range s.pods {
		name, sent := s.selected(pod), !pod.AwaitsDomain()
		if p, found := unconfirmed[pod.UID]; found && pod.AwaitsDomain() {
			name = p.domain
			_, sent = s.domainIndex[name]
		}
		at, assigned := s.domainIndex[name]
		if sent && assigned {
			room[at]--
			if pod.AwaitsDomain() && s.health[at] == healthy {
				moves = append(moves, move{pod, at})
			}
		}
		// A deleted pod has no rank, because its replacement has the same index.
		if pod.DeletionTimestamp != nil {
			continue
		}
		rank, valid := s.rank(pod, offset)
		rankDomain, _ := slices.BinarySearch(s.ends, rank+1)
		byRank = byRank && valid && !taken[rank] && (!sent || assigned && at == rankDomain)
		ranks[pod], taken[rank] = rank, true
		if !sent {
			waiting = append(waiting, move{pod, rankDomain})
		}
	}
	slices.SortFunc(waiting, func(a, b move) int {
		return cmp.Or(cmp.Compare(ranks[a.pod], ranks[b.pod]), cmp.Compare(a.pod.Name, b.pod.Name))
	})

	open := func(domain int) bool { return room[domain] > 0 && s.health[domain] == healthy }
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

package topology

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
	_ "github.com/sluice/sluice/test/fixedseed"
)

// assigned returns a Workload with so many pods on the hosts n1, n2 and so on.
func assigned(counts ...int32) *kueue.Workload {
	podSet := kueue.PodSet{Name: "main", TopologyRequest: &kueue.PodSetTopologyRequest{PodIndexLabel: "index"}}
	var domains []workload.Domain
	for i, count := range counts {
		podSet.Count += count
		domains = append(domains, workload.Domain{Values: []string{fmt.Sprint("n", i+1)}, Count: count})
	}
	return &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{podSet}}, Status: kueue.WorkloadStatus{Admission: &kueue.Admission{
		PodSetAssignments: []kueue.PodSetAssignment{{Name: "main", TopologyAssignment: workload.EncodeTopology([]string{corev1.LabelHostname}, domains)}},
	}}}
}

// podsOf reads pods that are named by their index. "1.2" has index 2 in sub-group 1. "2>n1" has been sent to n1,
// and "2@n1" is bound there. With a "-" in front a pod is being deleted.
func podsOf(text string) (pods []*live.Pod) {
	for i, word := range strings.Fields(text) {
		rest, deleted := strings.CutPrefix(word, "-")
		name, host, sent := strings.Cut(strings.Replace(rest, "@", ">", 1), ">")
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(strconv.Itoa(i)), ResourceVersion: "1",
			Labels: map[string]string{workload.PodSetLabel: "main", "index": name}, Annotations: map[string]string{workload.NameAnnotation: "wl"},
		}}
		if group, index, grouped := strings.Cut(name, "."); grouped {
			pod.Labels["group"], pod.Labels["index"] = group, index
		}
		if sent {
			pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: host}
		} else {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: jobkind.TopologyGate}}
		}
		if strings.Contains(word, "@") {
			pod.Spec.NodeName = host
		}
		if deleted {
			pod.DeletionTimestamp = &metav1.Time{Time: time.Now()}
		}
		pods = append(pods, live.NewPod(pod))
	}
	return pods
}

func TestWherePodsAreSent(t *testing.T) {
	annotate := func(offset string) func(*kueue.Workload) {
		return func(wl *kueue.Workload) {
			wl.Spec.PodSets[0].Template.Raw = fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, jobkind.OffsetAnnotation, offset)
		}
	}
	led := func(wl *kueue.Workload) {
		wl.Spec.PodSets[0].TopologyRequest.PodSetGroupName = "g"
		wl.Spec.PodSets = append(wl.Spec.PodSets, kueue.PodSet{Name: "leader", Count: 1, TopologyRequest: wl.Spec.PodSets[0].TopologyRequest})
	}
	inGroups := func(wl *kueue.Workload) {
		request := wl.Spec.PodSets[0].TopologyRequest
		request.SubGroupIndexLabel, request.SubGroupCount = "group", new(int32(2))
	}
	for _, c := range []struct {
		name, pods, want string
		edit             func(*kueue.Workload)
		unfit            bool
	}{
		{name: "by rank", pods: "5 3 0 4 1 2", want: "0>n1 1>n1 2>n1 3>n1 4>n2 5>n2"},
		{name: "as they appear", pods: "4", want: "4>n2"},
		{name: "sub-groups", pods: "1.1 1.0", want: "1.0>n1 1.1>n2", edit: inGroups},
		{name: "an index beyond its sub-group", pods: "0.4", want: "0.4>n1", edit: inGroups},
		{name: "an offset", pods: "4 5", want: "4>n1 5>n2", edit: annotate("1")},
		{name: "after a leader", pods: "4 5", want: "4>n1 5>n2", edit: led},
		{name: "beside a leader", pods: "3 4", want: "3>n1 4>n2", edit: func(wl *kueue.Workload) { led(wl); annotate("0")(wl) }},
		{name: "a malformed offset", pods: "0", want: "error", edit: annotate("one")},
		{name: "no index", pods: "4 x", want: "x>n1 4>n1"},
		{name: "an index twice", pods: "4 4", want: "4>n1 4>n1"},
		{name: "an index too high", pods: "4 6", want: "4>n1 6>n1"},
		{name: "ranks have shifted", pods: "0@n2 1@n2 5", want: "5>n1"},
		{name: "a surplus", pods: "a@n1 b@n1 c@n1 d>n1 e@n2 f g", want: "f>n2"},
		{name: "a deleted pod keeps its place", pods: "-4@n2 5@n2 4", want: ""},
		{name: "but not its rank", pods: "-4@n2 4", want: "4>n2"},
		{name: "nor a place on a node that was replaced", pods: "-4@n9 5@n2 4", want: "4>n2"},
		{name: "a rank waits for its node", pods: "0 4", want: "4>n2", unfit: true},
		{name: "others pass it by", pods: "a b c", want: "a>n2 b>n2", unfit: true},
	} {
		wl := assigned(4, 2)
		if c.edit != nil {
			c.edit(wl)
		}
		s := podSetsOf(wl, podsOf(c.pods))[0]
		if c.unfit {
			s.health[0] = unschedulable
		}
		var got []string
		if offset, err := offsetOf(wl, s); err != nil {
			got = []string{"error"}
		} else {
			for _, m := range s.plan(offset, nil) {
				got = append(got, m.pod.Name+">"+s.host(m.domain))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// The cache shows any earlier state of the pods, and a write may be lost, or stored long after it was sent.
func TestAStaleCacheNeverOverfillsADomain(t *testing.T) {
	type write struct {
		pod           int
		version, host string
	}
	rapid.Check(t, func(t *rapid.T) {
		counts := rapid.SliceOfN(rapid.Int32Range(1, 2), 1, 3).Draw(t, "counts")
		wl := assigned(counts...)
		var words, versions []string
		var inFlight []write
		var unconfirmed sentDomains
		history := [][]*live.Pod{nil}
		changed := func(pod int) {
			versions[pod] += "0"
			pods := podsOf(strings.Join(words, " "))
			for i := range pods {
				pods[i].ResourceVersion = versions[i]
			}
			history = append(history, pods)
		}
		decide := func() {
			sets := podSetsOf(wl, history[0])
			unconfirmed = stillUnconfirmed(unconfirmed, sets)
			for _, m := range sets[0].plan(0, unconfirmed) {
				unconfirmed[m.pod.UID] = sentDomain{m.pod.ResourceVersion, sets[0].host(m.domain)}
				inFlight = append(inFlight, write{slices.Index(history[0], m.pod), m.pod.ResourceVersion, sets[0].host(m.domain)})
			}
		}
		store := func(w write) {
			if versions[w.pod] == w.version {
				words[w.pod] += ">" + w.host
				changed(w.pod)
			}
		}
		sent := func(t *rapid.T) (total int) {
			for i, count := range counts {
				there := strings.Count(strings.Join(words, " "), fmt.Sprint(">n", i+1))
				total += there
				if there > int(count) {
					t.Fatalf("%v overfills %v", words, counts)
				}
			}
			return total
		}
		t.Repeat(map[string]func(*rapid.T){
			"create": func(t *rapid.T) {
				words, versions = append(words, rapid.SampledFrom(strings.Fields("0 1 2 3 4 5 x")).Draw(t, "index")), append(versions, "1")
				changed(len(words) - 1)
			},
			"edit": func(t *rapid.T) {
				if len(words) > 0 {
					changed(rapid.IntRange(0, len(words)-1).Draw(t, "pod"))
				}
			},
			"store": func(t *rapid.T) {
				if len(inFlight) > 0 {
					store(rapid.SampledFrom(inFlight).Draw(t, "write"))
				}
			},
			"watch":  func(*rapid.T) { history = history[min(1, len(history)-1):] },
			"decide": func(*rapid.T) { decide() },
			"crash":  func(*rapid.T) { unconfirmed, inFlight, history = nil, nil, history[len(history)-1:] },
			"":       func(t *rapid.T) { sent(t) },
		})
		history, inFlight = history[len(history)-1:], nil
		decide()
		for _, w := range inFlight {
			store(w)
		}
		if sent(t) != min(len(words), int(wl.Spec.PodSets[0].Count)) {
			t.Fatalf("%v leaves room in %v", words, counts)
		}
	})
}

func TestWhenANodeHasFailed(t *testing.T) {
	ready := func(taints ...corev1.Taint) *placement.Node {
		return &placement.Node{Ready: corev1.ConditionTrue, Taints: taints}
	}
	evicts := func(key string) corev1.Taint { return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute} }
	tolerated := []corev1.Toleration{{Key: "always", Operator: "Exists"}, {Key: "briefly", Operator: "Exists", TolerationSeconds: new(int64(60))}}
	for _, c := range []struct {
		name, pods       string
		n2               *placement.Node
		done             int32
		listed           bool
		failed, stranded string
	}{
		{name: "sound", n2: ready(evicts("always")), pods: "2>n2"},
		{name: "deleted", pods: "2@n2 3>n2", failed: "n2"},
		{name: "no condition", n2: &placement.Node{}, pods: "2@n2", failed: "n2"},
		{name: "not ready, with a live pod", n2: &placement.Node{Ready: "Unknown"}, pods: "2@n2 3>n2", stranded: "3"},
		{name: "not ready, without", n2: &placement.Node{Ready: "False"}, pods: "0@n1 -2@n2 3", failed: "n2"},
		{name: "tainted", n2: ready(evicts("other")), pods: "2>n2", failed: "n2", stranded: "2"},
		{name: "tainted to evict, with a live pod", n2: ready(evicts("other")), pods: "2@n2"},
		{name: "and once that has gone", n2: ready(evicts("other")), pods: "0@n1", failed: "n2"},
		{name: "tainted only against new pods", n2: ready(corev1.Taint{Key: "other", Effect: corev1.TaintEffectNoSchedule}), pods: "0@n1"},
		{name: "tolerated for a while", n2: ready(evicts("briefly")), pods: "-2@n2", failed: "n2"},
		{name: "cordoned", n2: &placement.Node{Ready: "True", Unschedulable: true}, pods: "2@n2"},
		{name: "drained", n2: &placement.Node{Ready: "True", Unschedulable: true}, pods: "2", failed: "n2"},
		{name: "replaced", n2: ready(), pods: "2>n9 3@n9", stranded: "2"},
		{name: "its pods are done", pods: "0@n1 1@n1", done: 2},
		{name: "and another, which its job has yet to report", pods: "0@n1", done: 2},
		{name: "and one of another node is made again", pods: "0@n1 1", done: 2},
		{name: "and its successor waits for it", pods: "0@n1 -1@n1 1", done: 2},
		{name: "and one without a rank has room elsewhere", pods: "a@n1 b", done: 2},
		{name: "only one of them is", pods: "0@n1 1@n1 3@n2", done: 1, failed: "n2"},
		{name: "and the other is made again", pods: "0@n1 3", done: 1, failed: "n2"},
		{name: "without a rank", pods: "a@n1 b@n1 c", done: 1, failed: "n2"},
		{name: "cordoned, and its pods may have succeeded", n2: &placement.Node{Ready: "True", Unschedulable: true}, pods: "0@n1"},
		{name: "listed, and the pod that missed it has been ended", n2: ready(evicts("other")), listed: true, failed: "n2"},
		{name: "listed, and recovered", n2: ready(), listed: true},
	} {
		wl := assigned(2, 2)
		wl.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: c.done}}
		if c.listed {
			wl.Status.UnhealthyNodes = []kueue.UnhealthyNode{{Name: "n2"}}
		}
		cluster := map[string][]*placement.Node{"n1": {ready()}, "n2": {c.n2}}
		maps.DeleteFunc(cluster, func(_ string, named []*placement.Node) bool { return named[0] == nil })
		sets := podSetsOf(wl, podsOf(c.pods))
		sets[0].readHealth(func(host string) []*placement.Node { return cluster[host] }, func() []corev1.Toleration { return tolerated })
		var stranded string
		for _, pod := range sets[0].stranded(false) {
			stranded += pod.Name
		}
		if failed := strings.Join(failedHosts(wl, sets, nil), " "); failed != c.failed || stranded != c.stranded {
			t.Errorf("%s: got the failed nodes %q and the stranded pods %q", c.name, failed, stranded)
		}
	}
}

func TestOneFailedNodeIsListedAndMoreEvict(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		name   string
		health []health
		listed []kueue.UnhealthyNode
		want   string
	}{
		{"none", []health{healthy, healthy}, nil, "no write"},
		{"one", []health{healthy, gone}, nil, "[{n2}]"},
		{"one that is listed", []health{healthy, gone}, []kueue.UnhealthyNode{{Name: "n2"}}, "no write"},
		{"it has recovered", []health{healthy, healthy}, []kueue.UnhealthyNode{{Name: "n2"}}, "[]"},
		{"a second", []health{gone, gone}, []kueue.UnhealthyNode{{Name: "n2"}}, "[] evicted at 00:00:00"},
	} {
		wl := assigned(2, 2)
		wl.Status.UnhealthyNodes = c.listed
		sets := podSetsOf(wl, nil)
		sets[0].health = c.health
		got := "no write"
		if want, _ := failureReport(wl, sets, nil, now); want != nil {
			got = fmt.Sprint(want.Status.UnhealthyNodes)
			if evicted := workload.Condition(want, workload.Evicted); evicted != nil {
				got += " evicted at " + evicted.LastTransitionTime.UTC().Format(time.TimeOnly)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestTheFirstPodsArePlacedAllOrNone(t *testing.T) {
	wl, pods := assigned(1, 1), podsOf("1 0")
	sets := podSetsOf(wl, pods)
	ops := placeAll(wl, sets, len(pods))
	for pod, host := range map[*live.Pod]string{pods[0]: "n2", pods[1]: "n1"} {
		if got := ops[pod.UID]; len(got) == 0 || got[len(got)-1].Value != host {
			t.Errorf("pod %s got %v, want %s", pod.Name, got, host)
		}
	}
	sets[0].health[1] = notReady
	if ops := placeAll(wl, sets, len(pods)); ops != nil {
		t.Errorf("with a node that is not ready, got %v", ops)
	}
}

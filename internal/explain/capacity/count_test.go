package capacity

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/inventory"
	"github.com/sluice/sluice/internal/workload"
)

const gpu = "example.com/gpu"

func decode[T any](format string, args ...any) *T {
	obj := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), obj); err != nil {
		panic(err)
	}
	return obj
}

// node has 8 GPUs, 8 CPUs and room for 4 pods, in the rack r1.
func node(name, ready, taints string) *corev1.Node {
	return decode[corev1.Node](`{metadata: {name: %s, labels: {pool: a, rack: r1, kubernetes.io/hostname: %[1]s}}, spec: {taints: [%s]},
		status: {allocatable: {cpu: 8, pods: 4, example.com/gpu: 8}, conditions: [{type: Ready, status: "%s"}]}}`, name, taints, ready)
}

func foreignPod(requests string) *corev1.Pod {
	return decode[corev1.Pod](`{spec: {nodeName: n1, containers: [{resources: {requests: {%s}}}]}}`, requests)
}

// startedPod is a ready pod of the Workload "job", with 2 GPUs.
func startedPod() *corev1.Pod {
	pod := foreignPod(gpu + ": 2")
	pod.Labels, pod.Annotations = map[string]string{workload.PodSetLabel: "main"}, map[string]string{workload.NameAnnotation: "job"}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

// job has quota for some pods with 2 GPUs each, in one domain of a level.
func job(pods int32, level, domain string, edits ...func(*kueue.Workload)) *kueue.Workload {
	wl := decode[kueue.Workload](`{metadata: {name: job},
		spec: {podSets: [{name: main, count: %d, template: {spec: {containers: [{name: c, resources: {limits: {example.com/gpu: 2}}}]}}}]},
		status: {conditions: [{type: QuotaReserved, status: "True"}],
			admission: {podSetAssignments: [{name: main, count: %[1]d, flavors: {example.com/gpu: a}, resourceUsage: {example.com/gpu: %d}}]}}}`, pods, 2*pods)
	wl.Status.Admission.PodSetAssignments[0].TopologyAssignment = workload.EncodeTopology([]string{level}, []workload.Domain{{Values: []string{domain}, Count: pods}})
	for _, edit := range edits {
		edit(wl)
	}
	return wl
}

func TestOnlyWhatAJobCouldGetIsFree(t *testing.T) {
	const host = corev1.LabelHostname
	up := node("n1", "True", "")
	elastic := func(wl *kueue.Workload) { wl.Annotations = map[string]string{workload.ElasticAnnotation: "true"} }
	growth := job(3, host, "n1", elastic, func(wl *kueue.Workload) {
		wl.Name, wl.Annotations[workload.ChainAnnotation], wl.Annotations[workload.PredecessorAnnotation] = "growth", "job", "/job"
	})
	for name, c := range map[string]struct {
		objects []runtime.Object
		// want has each node's free, used and unavailable GPUs with its reason, and then the quota that is held.
		want string
	}{
		"not ready":                {[]runtime.Object{node("n1", "Unknown", ""), foreignPod(gpu + ": 3")}, "0 3 5 not ready;"},
		"a foreign taint":          {[]runtime.Object{node("n1", "True", "{key: repair, effect: NoSchedule}")}, "0 0 8 taint repair;"},
		"a tolerated taint":        {[]runtime.Object{node("n1", "True", "{key: known, effect: NoExecute}")}, "8 0 0;"},
		"a taint that only steers": {[]runtime.Object{node("n1", "True", "{key: repair, effect: PreferNoSchedule}")}, "8 0 0;"},
		"no CPU left":              {[]runtime.Object{up, foreignPod("cpu: 8, " + gpu + ": 1")}, "0 1 7 no cpu left;"},
		"all is used":              {[]runtime.Object{up, foreignPod("cpu: 8, " + gpu + ": 8")}, "0 8 0;"},
		"no room for a pod":        {[]runtime.Object{up, foreignPod(""), foreignPod(""), job(2, host, "n1")}, "0 4 4 no room for a pod; held 4"},
		"quota without pods":       {[]runtime.Object{up, job(3, host, "n1"), startedPod()}, "2 6 0; held 4"},
		"all pods run":             {[]runtime.Object{up, job(1, host, "n1"), startedPod()}, "6 2 0;"},
		"booked on a rack":         {[]runtime.Object{node("n0", "False", ""), up, node("n2", "True", ""), job(5, "rack", "r1"), startedPod()}, "0 0 8 not ready; 0 8 0 no room for a pod; 6 2 0; held 8"},
		"some pods are done": {[]runtime.Object{up, job(3, host, "n1", func(wl *kueue.Workload) {
			wl.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: 1}}
		})}, "4 4 0; held 4"},
		"charged under another name": {[]runtime.Object{up, job(2, host, "n1", func(wl *kueue.Workload) {
			wl.Status.Admission.PodSetAssignments[0].ResourceUsage = *decode[corev1.ResourceList]("{credits: 20}")
		})}, "4 4 0; held 0"},
		"an elastic job has shrunk": {[]runtime.Object{up, startedPod(), job(3, host, "n1", elastic, func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count = 1 })}, "6 2 0;"},
		"an elastic job grows":      {[]runtime.Object{up, startedPod(), job(1, host, "n1", elastic), growth}, "2 6 0; held 4"},
		"its growth is seen first":  {[]runtime.Object{up, startedPod(), growth, job(1, host, "n1", elastic)}, "2 6 0; held 4"},
	} {
		objects := []metav1.Object{
			decode[kueue.Topology](`{metadata: {name: racks}, spec: {levels: [{nodeLabel: rack}]}}`),
			decode[kueue.ResourceFlavor](`{metadata: {name: a}, spec: {nodeLabels: {pool: a}, topologyName: racks, tolerations: [{key: known, operator: Exists}]}}`),
			decode[kueue.ClusterQueue](`{spec: {resourceGroups: [{flavors: [{name: a}]}]}}`),
		}
		for _, obj := range c.objects {
			objects = append(objects, trim(obj))
		}
		nodes := Count(objects, inventory.Config{}, time.Now())
		var got []string
		for _, item := range nodes.Items {
			room := item.Resources[1]
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", &room.Free, &room.Used, &room.Unavailable, item.Unavailable))+";")
		}
		for _, held := range nodes.Held {
			got = append(got, "held "+held.Resources.Name(gpu, "").String())
		}
		if text := strings.Join(got, " "); text != c.want {
			t.Errorf("%s: got %q, want %q", name, text, c.want)
		}
	}
}

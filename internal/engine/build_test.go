package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func inNamespace(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: testNamespace}
}

// resourceGroups reads quotas such as "f1:cpu=10/borrow=1/lend=4,memory=1Gi". Flavors with the same resources form a group.
func resourceGroups(quotas ...string) kueue.ResourceGroups {
	var groups kueue.ResourceGroups
	for _, text := range quotas {
		name, list, _ := strings.Cut(text, ":")
		flavor := kueue.FlavorQuotas{Name: name}
		var covered []corev1.ResourceName
		for item := range strings.SplitSeq(list, ",") {
			var r kueue.ResourceQuota
			for part := range strings.SplitSeq(item, "/") {
				switch key, value, _ := strings.Cut(part, "="); key {
				case "borrow":
					r.BorrowingLimit = new(resource.MustParse(value))
				case "lend":
					r.LendingLimit = new(resource.MustParse(value))
				default:
					r.Name, r.NominalQuota = corev1.ResourceName(key), resource.MustParse(value)
				}
			}
			flavor.Resources, covered = append(flavor.Resources, r), append(covered, r.Name)
		}
		if i := slices.IndexFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Equal(g.CoveredResources, covered) }); i >= 0 {
			groups[i].Flavors = append(groups[i].Flavors, flavor)
		} else {
			groups = append(groups, kueue.ResourceGroup{CoveredResources: covered, Flavors: []kueue.FlavorQuotas{flavor}})
		}
	}
	return groups
}

// newPodSet reads requests such as "cpu=1,memory=1Gi". The extra JSON fields go into the pod's spec.
// The container has no image, so it may request names that no pod could, such as "gpu".
func newPodSet(name string, count int32, requests string, extra map[string]any) kueue.PodSet {
	amounts := map[string]string{}
	for item := range strings.SplitSeq(requests, ",") {
		if key, value, found := strings.Cut(item, "="); found {
			amounts[key] = value
		}
	}
	spec := map[string]any{"terminationGracePeriodSeconds": 0, "containers": []any{map[string]any{"name": "main", "resources": map[string]any{"requests": amounts}}}}
	for key, value := range extra {
		spec[key] = value
	}
	template, err := json.Marshal(map[string]any{"spec": spec})
	if err != nil {
		panic(fmt.Sprint("encoding a test pod: ", err))
	}
	return kueue.PodSet{Name: name, Count: count, Template: runtime.RawExtension{Raw: template}}
}

func newWorkload(name, queue string, priority int32, podSets ...kueue.PodSet) *kueue.Workload {
	return &kueue.Workload{ObjectMeta: inNamespace(name), Spec: kueue.WorkloadSpec{QueueName: queue, Priority: &priority, PodSets: podSets}}
}

func newClusterQueue(name, cohort string, quotas ...string) *kueue.ClusterQueue {
	return &kueue.ClusterQueue{ObjectMeta: named(name), Spec: kueue.ClusterQueueSpec{
		CohortName: cohort, NamespaceSelector: &metav1.LabelSelector{}, ResourceGroups: resourceGroups(quotas...),
	}}
}

func newLocalQueue(name, clusterQueue string) *kueue.LocalQueue {
	return &kueue.LocalQueue{ObjectMeta: inNamespace(name), Spec: kueue.LocalQueueSpec{ClusterQueue: clusterQueue}}
}

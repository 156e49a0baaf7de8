package forecast

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }

// queue returns a flavor, and a ClusterQueue and a LocalQueue of one name.
func queue(name string, cpus int, edits ...func(*kueue.ClusterQueueSpec)) []metav1.Object {
	cq := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups: kueue.ResourceGroups{{
			CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
			Flavors: []kueue.FlavorQuotas{{Name: "f", Resources: []kueue.ResourceQuota{
				{Name: corev1.ResourceCPU, NominalQuota: *resource.NewQuantity(int64(cpus), resource.DecimalSI)},
			}}},
		}},
	}}
	for _, edit := range edits {
		edit(&cq.Spec)
	}
	return []metav1.Object{
		&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}}, cq,
		&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: name}},
	}
}

// newWorkload has no limit if seconds is 0.
func newWorkload(name, queue string, cpus, seconds int) *kueue.Workload {
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(epoch), ResourceVersion: "1"},
		Spec: kueue.WorkloadSpec{QueueName: queue, PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: runtime.RawExtension{
			Raw: fmt.Appendf(nil, `{"spec":{"terminationGracePeriodSeconds":0,"containers":[{"resources":{"requests":{"cpu":%d}}}]}}`, cpus),
		}}}},
	}
	if seconds > 0 {
		wl.Spec.MaximumExecutionTimeSeconds = new(int32(seconds))
	}
	return wl
}

// budget gives the ClusterQueue q so many CPU-hours a month.
func budget(hours float64) *sluice.QueuePolicy {
	return &sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: sluice.QueuePolicySpec{
		Budgets: []sluice.Budget{{Per: sluice.PerClusterQueue, Resource: corev1.ResourceCPU, Hours: hours}},
	}}
}

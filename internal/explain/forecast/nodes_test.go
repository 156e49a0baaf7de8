package forecast

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// onOneNode has quota for nine CPUs in the queue q, whose flavor has one node with two.
func onOneNode(edits ...func(*kueue.ClusterQueueSpec)) []metav1.Object {
	objects := queue("q", 9, edits...)
	objects[0].(*kueue.ResourceFlavor).Spec.TopologyName = "hosts"
	return append(objects,
		&kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "hosts"}, Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: corev1.LabelHostname}}}},
		placement.NewNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{corev1.LabelHostname: "n"}}, Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourcePods: resource.MustParse("9")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}}))
}

// podOf takes a CPU of that node.
func podOf(name string, edits ...func(*corev1.Pod)) *live.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod", Annotations: map[string]string{workload.NameAnnotation: name}},
		Spec: corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
		}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return live.NewPod(pod)
}

func terminatesAt(seconds int) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(at(seconds))), new(int64(60))
	}
}

func finished(wl *kueue.Workload) { workload.Finish(wl, workload.ReasonSucceeded, "", epoch) }

func graceOf(seconds int) func(*kueue.Workload) {
	return func(wl *kueue.Workload) {
		template := &wl.Spec.PodSets[0].Template
		template.Raw = bytes.Replace(template.Raw, []byte(`Seconds":0`), fmt.Appendf(nil, `Seconds":%d`, seconds), 1)
	}
}

func TestEstimatesCountNodes(t *testing.T) {
	provisioned := append(onOneNode(func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: "grow"}}}
	}), &kueue.AdmissionCheck{
		ObjectMeta: metav1.ObjectMeta{Name: "grow"}, Spec: kueue.AdmissionCheckSpec{ControllerName: "kueue.x-k8s.io/provisioning-request"},
		Status: kueue.AdmissionCheckStatus{Conditions: []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue}}},
	})
	for name, tc := range map[string]struct {
		objects []metav1.Object
		want    []string
	}{
		"the pods of a job go with it": {
			append(onOneNode(), admitted(0, 60), podOf("a"), newWorkload("b", "q", 2, 60), newWorkload("c", "q", 2, 60), newWorkload("d", "q", 3, 60)),
			[]string{"a Running at 0", "b Waits at 60", "c Waits at 120", "d Never"},
		},
		"so do those of one that is being deleted": {
			append(onOneNode(), with(admitted(0, 60), func(wl *kueue.Workload) { wl.DeletionTimestamp = new(metav1.NewTime(epoch)) }), podOf("a"), newWorkload("b", "q", 2, 60)),
			[]string{"b Starts at 0"},
		},
		"a terminating pod has until the end of its grace period": {
			append(onOneNode(), with(admitted(0, 60), finished), podOf("a", terminatesAt(45)), newWorkload("b", "q", 2, 60)),
			[]string{"b Waits at 45"},
		},
		"one whose node is late has until it is written off": {
			append(onOneNode(), with(admitted(0, 60), finished), podOf("a", terminatesAt(-5)), newWorkload("b", "q", 2, 60)),
			[]string{"b Waits at 55"},
		},
		"a job keeps its room for its grace period": {
			append(onOneNode(), with(admitted(0, 60), graceOf(600)), podOf("a"), newWorkload("b", "q", 2, 60)),
			[]string{"a Running at 0", "b Waits at 660"},
		},
		"other pods stay":             {append(onOneNode(), podOf(""), newWorkload("b", "q", 2, 60)), []string{"b Unknown"}},
		"the autoscaler brings nodes": {append(provisioned, newWorkload("b", "q", 8, 60)), []string{"b Starts at 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			forecast, err := Play(t.Context(), Input{Now: epoch, Objects: tc.objects})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, e := range forecast.Estimates {
				got = append(got, summary(e))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

var (
	podsRate  = higher("Pods: pods a second")
	podsCosts = costsOf("Pods", "pod")
)

// singlePods sends pods through a queue with room for a tenth of them, and ends each as soon as it is ungated.
func singlePods(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	count := p.size(500)
	quota := max(count/10, 1)
	if who == nobody {
		return d.podsLimit(ctx, count)
	}
	if err := d.addQueue(ctx, queueName(0), "", quota); err != nil {
		return nil, err
	}
	return podsCosts.measure(ctx, d, count, func() (figures, error) {
		var running atomic.Int64
		ungated, began := make(chan string, count), time.Now()
		_, err := d.followUngating(ctx, count, func(pod *corev1.Pod) error {
			if running.Add(1) > int64(quota) {
				return fmt.Errorf("%s was ungated beyond the quota", pod.Name)
			}
			ungated <- pod.Name
			return nil
		}, func(ctx context.Context) error {
			return inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
				_, err := d.pods().Create(ctx, newPod(i), metav1.CreateOptions{})
				return err
			})
		}, func(ctx context.Context) error {
			return forEach(ctx, ungated, count, quota, func(ctx context.Context, name string) error {
				running.Add(-1)
				return d.endPod(ctx, name)
			})
		})
		return figures{podsRate: float64(count) / time.Since(began).Seconds()}, err
	})
}

func (d *driver) pods() coreclient.PodInterface { return d.cluster.Client.CoreV1().Pods(namespace) }

// newPod returns the pod of newJob, as one that is queued by itself.
func newPod(i int) *corev1.Pod {
	job := newJob(i, queueName(0))
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("pod-%06d", i), Labels: job.Labels}, Spec: job.Spec.Template.Spec}
}

func (d *driver) endPod(ctx context.Context, name string) error {
	_, err := d.pods().Patch(ctx, name, types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status")
	return err
}

// followUngating runs tasks, and shows ungated each pod when it has lost its last gate, until that many have. It returns when that was.
func (d *driver) followUngating(ctx context.Context, count int, ungated func(*corev1.Pod) error, tasks ...func(context.Context) error) (time.Time, error) {
	gated, seen := map[string]bool{}, 0
	return follow(ctx, d, d.pods(), func(pod *corev1.Pod) (bool, error) {
		wasGated, known := gated[pod.Name]
		gated[pod.Name] = len(pod.Spec.SchedulingGates) > 0
		switch {
		case !known && !gated[pod.Name]:
			return false, fmt.Errorf("pod %s was made without a gate", pod.Name)
		case !wasGated || gated[pod.Name]:
			return false, nil
		}
		seen++
		return seen == count, ungated(pod)
	}, tasks...)
}

// podsLimit sends the six writes that a queued pod cannot do without.
func (d *driver) podsLimit(ctx context.Context, count int) (figures, error) {
	began := time.Now()
	err := inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
		pod, err := d.createGated(ctx, newPod(i))
		if err != nil {
			return err
		}
		return errors.Join(d.queuePodsByHand(ctx, pod), d.admitByHand(ctx, pod.Name), d.ungateByHand(ctx, pod.Name, nil), d.endPod(ctx, pod.Name),
			d.patchStatus(ctx, pod.Name, fmt.Appendf(nil, `{"status":{"conditions":[%s,%s]}}`, admitted(), condition("Finished"))))
	})
	if err != nil {
		return nil, err
	}
	return figures{podsRate: float64(count) / time.Since(began).Seconds()}, nil
}

func (d *driver) createGated(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}
	return d.pods().Create(ctx, pod, metav1.CreateOptions{})
}

// queuePodsByHand creates a Workload that the pods own, and that has the name of the first.
func (d *driver) queuePodsByHand(ctx context.Context, pods ...*corev1.Pod) error {
	template, _ := json.Marshal(corev1.PodTemplateSpec{Spec: pods[0].Spec}) // What was decoded encodes.
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: pods[0].Name}, Spec: kueue.WorkloadSpec{
		QueueName: queueName(0), PodSets: []kueue.PodSet{{Name: "main", Count: int32(len(pods)), Template: runtime.RawExtension{Raw: template}}},
	}}
	for _, pod := range pods {
		wl.OwnerReferences = append(wl.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
	}
	_, err := d.queues.Workloads(namespace).Create(ctx, wl, metav1.CreateOptions{})
	return err
}

func (d *driver) ungateByHand(ctx context.Context, name string, nodeSelector map[string]string) error {
	patch, _ := json.Marshal(map[string]any{"spec": map[string]any{"schedulingGates": nil, "nodeSelector": nodeSelector}}) // Strings always encode.
	_, err := d.pods().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

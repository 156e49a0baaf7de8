package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	podsPerNode, nodesPerRack = 8, 10
	blockLabel, rackLabel     = "example.com/block", "example.com/rack"
)

var (
	groupTime  = lower("Group: first pod created until all are ungated, s")
	groupCosts = costsOf("Group", "pod")
	gangTime   = lower("Gang: first pod created until all are ungated, s")
	gangCosts  = costsOf("Gang", "pod")
)

// podGroup is a load of one pod group, in a queue that has room for it.
type podGroup struct {
	size int
	// placed says that it must run in one block of a Topology.
	placed bool
	time   figure
	costs  costs
}

func group(ctx context.Context, p plan, who subject) (figures, error) {
	return podGroup{size: p.size(500), time: groupTime, costs: groupCosts}.run(ctx, p, who)
}

func gang(ctx context.Context, p plan, who subject) (figures, error) {
	return podGroup{size: p.size(400), placed: true, time: gangTime, costs: gangCosts}.run(ctx, p, who)
}

func (g podGroup) run(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	if who == nobody {
		return g.limit(ctx, d)
	}
	if g.placed {
		err = d.addTopology(ctx, g.size/podsPerNode+1)
	}
	if err := errors.Join(err, d.addQueue(ctx, queueName(0), "", g.size)); err != nil {
		return nil, err
	}
	return g.costs.measure(ctx, d, g.size, func() (figures, error) {
		var sent atomic.Int64
		onHost, began := map[string]int{}, time.Now()
		ended, err := d.followUngating(ctx, g.size, func(pod *corev1.Pod) error {
			host := pod.Spec.NodeSelector[corev1.LabelHostname]
			onHost[host]++
			switch {
			case sent.Load() < int64(g.size):
				return fmt.Errorf("%s was ungated before its group was whole", pod.Name)
			case g.placed && (host == "" || onHost[host] > podsPerNode):
				return fmt.Errorf("%s was sent to the node %q, which has no room for it", pod.Name, host)
			}
			return nil
		}, func(ctx context.Context) error {
			return inParallel(ctx, g.size, submitters, func(ctx context.Context, i int) error {
				sent.Add(1)
				_, err := d.pods().Create(ctx, g.member(i), metav1.CreateOptions{})
				return err
			})
		})
		return figures{g.time: ended.Sub(began).Seconds()}, err
	})
}

func (g podGroup) member(i int) *corev1.Pod {
	pod := newPod(i)
	pod.Labels["kueue.x-k8s.io/pod-group-name"] = "training"
	pod.Annotations = map[string]string{"kueue.x-k8s.io/pod-group-total-count": strconv.Itoa(g.size)}
	if g.placed {
		pod.Labels["kueue.x-k8s.io/pod-group-pod-index"] = strconv.Itoa(i)
		pod.Annotations["kueue.x-k8s.io/podset-required-topology"] = blockLabel
	}
	return pod
}

func hostName(i int) string { return fmt.Sprintf("node-%04d", i) }

// addTopology gives the flavor, which no queue may have yet, a Topology of two blocks.
func (d *driver) addTopology(ctx context.Context, nodesPerBlock int) error {
	_, err := d.queues.Topologies().Create(ctx, &kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "racks"}, Spec: kueue.TopologySpec{
		Levels: []kueue.TopologyLevel{{NodeLabel: blockLabel}, {NodeLabel: rackLabel}, {NodeLabel: corev1.LabelHostname}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"topologyName":"racks","nodeLabels":{%q:"linux"}}}`, corev1.LabelOSStable)
	if _, err := d.queues.ResourceFlavors().Patch(ctx, flavor, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	room := corev1.ResourceList{corev1.ResourceCPU: cpus(podsPerNode), corev1.ResourcePods: cpus(110)}
	return inParallel(ctx, 2*nodesPerBlock, submitters, func(ctx context.Context, i int) error {
		block := fmt.Sprint("block-", i/nodesPerBlock)
		return d.addNode(ctx, hostName(i), room, map[string]string{
			corev1.LabelOSStable: "linux", blockLabel: block, rackLabel: fmt.Sprint(block, "-rack-", i/nodesPerRack), corev1.LabelHostname: hostName(i),
		})
	})
}

// addNode adds a node that is ready, and has no kubelet.
func (d *driver) addNode(ctx context.Context, name string, room corev1.ResourceList, labels map[string]string) error {
	nodes := d.cluster.Client.CoreV1().Nodes()
	_, err := nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	if err == nil {
		// The API server taints a new node as not ready, and there is no controller manager to undo that.
		_, err = nodes.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	}
	return err
}

// limit creates the pods with a gate, makes and admits their Workload, and lifts each gate with one write.
func (g podGroup) limit(ctx context.Context, d *driver) (figures, error) {
	pods, began := make([]*corev1.Pod, g.size), time.Now()
	err := inParallel(ctx, g.size, submitters, func(ctx context.Context, i int) (err error) {
		pods[i], err = d.createGated(ctx, g.member(i))
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(d.queuePodsByHand(ctx, pods...), d.admitByHand(ctx, pods[0].Name)); err != nil {
		return nil, err
	}
	err = inParallel(ctx, g.size, submitters, func(ctx context.Context, i int) error {
		var selector map[string]string
		if g.placed {
			selector = map[string]string{corev1.LabelHostname: hostName(i / podsPerNode)}
		}
		return d.ungateByHand(ctx, pods[i].Name, selector)
	})
	if err != nil {
		return nil, err
	}
	return figures{g.time: time.Since(began).Seconds()}, nil
}

package admission

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/nodes"
	"github.com/sluice/sluice/internal/kube/write"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func informerOf[Whole runtime.Object, Trimmed any](t *testing.T, first Whole, trim func(Whole) Trimmed) (cache.SharedIndexInformer, *cachetesting.FakeControllerSource) {
	source := cachetesting.NewFakeControllerSource()
	source.Add(first)
	informer := cache.NewSharedIndexInformer(source, first, 0, nil)
	must(t, informer.SetTransform(func(obj any) (any, error) { return trim(obj.(Whole)), nil }))
	ctx, cancel := context.WithCancel(t.Context())
	go informer.RunWithContext(ctx)
	t.Cleanup(func() { cancel(); source.Shutdown() })
	return informer, source
}

func TestTheEngineHearsOnlyOfSyncedNodesAndOfNoHeartbeat(t *testing.T) {
	ours := externalversions.NewSharedInformerFactory(nil, 0)
	c, err := New(ours, informers.NewSharedInformerFactory(nil, 0), write.Workloads{}, Options{})
	must(t, err)
	must(t, ours.Kueue().V1beta2().Topologies().Informer().GetStore().Add(&kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "racks"}}))
	var passes atomic.Int64
	// want checks what the engine has been shown, and whether it has been asked for a pass since the last call.
	want := func(t *testing.T, shown string, woken bool) {
		t.Helper()
		synctest.Wait()
		var names []string
		_, objects := c.Fork()
		for _, obj := range objects {
			names = append(names, obj.GetName())
		}
		slices.Sort(names)
		if count := passes.Swap(0); strings.Join(names, " ") != shown || (count > 0) != woken {
			t.Fatalf("the engine has %q and %d wake-ups, want %q and %t", names, count, shown, woken)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		c.passes = loop.New("passes", loop.Options{}, func(context.Context, passKind) error {
			passes.Add(1)
			return nil
		})
		go c.passes.Run(t.Context())
		c.CatchUp()
		want(t, "", false)

		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod"}}
		nodeInformer, nodeSource := informerOf(t, node.DeepCopy(), placement.NewNode)
		podInformer, podSource := informerOf(t, pod.DeepCopy(), nodes.NewPod)
		synctest.Wait()
		must(t, c.FeedNodes(&nodes.Caches{Nodes: nodeInformer, Pods: podInformer}))
		want(t, "node racks", true)

		node.Status.Conditions[0].LastHeartbeatTime = metav1.Now()
		nodeSource.Modify(node.DeepCopy())
		podSource.Modify(pod.DeepCopy())
		want(t, "node racks", false)

		node.Spec.Unschedulable = true
		nodeSource.Modify(node.DeepCopy())
		want(t, "node racks", true)
		pod.Spec.NodeName = "node"
		podSource.Modify(pod.DeepCopy())
		want(t, "node pod racks", true)

		must(t, c.FeedNodes(nil))
		want(t, "", true)
	})
}

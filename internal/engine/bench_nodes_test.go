package engine

import (
	"fmt"
	"runtime"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
)

// racked returns a rig with nodes of 8 CPUs, 40 to a rack, and the queue "q", which preempts.
func racked(nodes int) *rig {
	r := newRig(Config{})
	r.Observe(&kueue.Topology{ObjectMeta: named("t"), Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: "rack"}, {NodeLabel: levelLabel("host")}}}})
	r.Observe(&kueue.ResourceFlavor{ObjectMeta: named("f"), Spec: kueue.ResourceFlavorSpec{TopologyName: "t", NodeLabels: map[string]string{"pool": "p"}}})
	cq := newClusterQueue("q", "", fmt.Sprint("f:cpu=", nodes*16))
	cq.Spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority}
	r.addQueue(cq)
	for n := range nodes {
		r.Observe(placement.NewNode(newNode(fmt.Sprint("r", n/40), fmt.Sprint("gpu-", n), "8")))
	}
	return r
}

func reportCPU(b *testing.B, op func()) {
	runtime.GC()
	start := cpuTime(b)
	for b.Loop() {
		op()
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N)/1e6, "cpu-ms/op")
}

// BenchmarkGang is the whole life of a Workload with 1,000 pods on 50,000 nodes: it is admitted, stored and deleted.
func BenchmarkGang(b *testing.B) {
	r, podSet := racked(50_000), newPodSet("main", 1000, "cpu=8", nil)
	podSet.TopologyRequest = &kueue.PodSetTopologyRequest{Preferred: "rack"}
	life := func() {
		r.submit("q", 0, podSet)
		r.Forget(r.decide(b, Admit, 1)[0])
	}
	life()
	reportCPU(b, life)
}

// BenchmarkFreeingARack has a Workload on each of 5,000 nodes. Their priorities are spread over the racks, so
// that nearly all are looked at before one rack is empty. One operation finds the victims and stores the hold.
func BenchmarkFreeingARack(b *testing.B) {
	const nodes = 5_000
	r, podSet := racked(nodes), newPodSet("main", 40, "cpu=8", nil)
	podSet.TopologyRequest = &kueue.PodSetTopologyRequest{Required: "rack"}
	for range nodes {
		r.submit("q", 0, newPodSet("main", 1, "cpu=8", nil))
	}
	for i, wl := range r.decide(b, Admit, nodes) {
		wl = wl.DeepCopy()
		wl.Spec.Priority = new(int32(i % 40))
		r.store(wl)
	}
	reportCPU(b, func() {
		r.submit("q", 100, podSet)
		r.Forget(r.decide(b, Earmark, 1)[0])
	})
}

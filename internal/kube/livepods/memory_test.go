package livepods

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"

	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/live"
)

const runningPod = `{
  metadata: {name: trainer-%[2]d-workers-0-%[1]d-x7k2p, namespace: research, uid: 6f1c2a9e-0000-4000-8000-%012[1]d, resourceVersion: "9%[1]d",
    labels: {kueue.x-k8s.io/podset: workers, kueue.x-k8s.io/local-queue-name: main, batch.kubernetes.io/job-completion-index: "7",
      jobset.sigs.k8s.io/job-index: "0", jobset.sigs.k8s.io/job-global-index: "1", jobset.sigs.k8s.io/restart-attempt: "0",
      jobset.sigs.k8s.io/replicatedjob-replicas: "2", jobset.sigs.k8s.io/global-replicas: "3", job-name: trainer-workers-0},
    annotations: {kueue.x-k8s.io/workload: jobset-trainer-%[2]d-0a1b2}},
  spec: {nodeName: pool-a100-%[1]d, nodeSelector: {example.com/pool: a100, example.com/block: b1, example.com/rack: r%[2]d},
    containers: [{name: main, image: example.com/trainer, resources: {requests: {cpu: 8, memory: 64Gi, example.com/gpu: 8, ephemeral-storage: 1Gi}}}]},
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheMemoryOfTenThousandRunningPods(t *testing.T) {
	const count, mebibyte = 10_000, 1 << 20
	for _, c := range []struct {
		podsPerJob int
		most       float64
	}{{1, 28}, {100, 16}} {
		pods := make([][]byte, count)
		for i := range pods {
			pods[i], _ = yaml.YAMLToJSON(fmt.Appendf(nil, runningPod, i, i/c.podsPerJob))
		}
		cached, err := New(nil, nil, kueueinformers.NewWorkloadInformer(nil, "", 0, cache.Indexers{}), clock.RealClock{})
		if err != nil {
			t.Fatal(err)
		}
		// The engine's share counts, and that of admission, which keeps what it was shown under a key of its own.
		owner, fed := engine.New(engine.Config{}), map[string]any{}
		before := heap()
		for _, encoded := range pods {
			whole := new(corev1.Pod)
			if err := json.Unmarshal(encoded, whole); err != nil {
				t.Fatal(err)
			}
			pod := live.NewPod(whole)
			if err := cached.Store().Add(pod); err != nil {
				t.Fatal(err)
			}
			fed[cache.MetaObjectToName(pod).String()] = pod
			owner.Observe(pod)
		}
		owner.View()
		used := float64(heap()-before) / mebibyte
		t.Logf("in jobs of %d: %.1f MiB", c.podsPerJob, used)
		if used > c.most {
			t.Errorf("want at most %v MiB", c.most)
		}
		runtime.KeepAlive([]any{cached, owner, fed, pods})
	}
}

package nodes

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/engine"
)

const somePod = `{
  metadata: {name: trainer-workers-0-%[1]d-x7k2p, namespace: research, uid: 6f1c2a9e-0000-4000-8000-%012[1]d, resourceVersion: "9%[1]d", labels: {app: web}},
  spec: {nodeName: pool-a100-%[1]d, nodeSelector: {example.com/pool: a100, example.com/block: b1, example.com/rack: r%[1]d},
    containers: [{name: main, image: example.com/trainer, resources: {requests: {cpu: 8, memory: 64Gi, example.com/gpu: 8, ephemeral-storage: 1Gi}}}]},
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// cached passes a pod through an informer's transform into its store.
func cached(t *testing.T, store cache.Store, encoded []byte) *Pod {
	t.Helper()
	whole := new(corev1.Pod)
	if err := json.Unmarshal(encoded, whole); err != nil {
		t.Fatal(err)
	}
	pod, err := trimmer(store, trimPod)(whole)
	if err != nil || store.Update(pod) != nil {
		t.Fatal(err)
	}
	return pod.(*Pod)
}

func TestACachedPodTakesUnderTwoKibibytes(t *testing.T) {
	const count = 1000
	pods := make([][]byte, count)
	for i := range pods {
		pods[i], _ = yaml.YAMLToJSON(fmt.Appendf(nil, somePod, i))
	}
	c, err := newCaches(nil)
	if err != nil {
		t.Fatal(err)
	}
	// The first decoding builds tables that are no pod's.
	cached(t, cache.NewStore(cache.MetaNamespaceKeyFunc), pods[0])
	// The engine's share counts, and that of admission, which keeps what it was shown under a key of its own.
	owner, fed := engine.New(engine.Config{}), map[string]any{}
	before := heap()
	for _, encoded := range pods {
		first := cached(t, c.Pods.GetStore(), encoded)
		fed[cache.MetaObjectToName(first).String()] = first.Usage
		owner.Observe(first.Usage)
		if again := cached(t, c.Pods.GetStore(), encoded); again.Usage == nil || again.Usage != first.Usage {
			t.Fatal("an update that changes nothing would be shown to the engine")
		}
	}
	each := (heap() - before) / count
	t.Logf("a foreign pod takes %d bytes", each)
	if each >= 2048 {
		t.Fail()
	}
	runtime.KeepAlive([]any{c, owner, fed, pods})
}

func TestAHeartbeatLeavesANodeTheSame(t *testing.T) {
	whole := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	first := trimNode(whole, nil)
	whole.ResourceVersion, whole.Status.Conditions[0].Message = "2", "kubelet is posting ready status"
	if again := trimNode(whole, first); !again.Equal(first) || again.ResourceVersion != "2" {
		t.Errorf("got %+v", again)
	}
	whole.Status.Conditions[0].Status = corev1.ConditionUnknown
	if trimNode(whole, first).Equal(first) {
		t.Error("a lost node is the same as a ready one")
	}
}

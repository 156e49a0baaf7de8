package lint

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

func TestMeantLabel(t *testing.T) {
	for want, keys := range map[string]string{
		workload.QueueLabel: `K/queue_name K/queuename K/queue.name K/queueName K/Queue-Name K/QUEUE_NAME K/queue K/queue-naem K/queu-name K/kueue-name
			K/local-queue K/queue-names kueue.k8s.io/queue-name kueue.sigs.k8s.io/queue-name kueue.io/queue-name kueue/queue-name Kueue.X-K8s.io/queue-name
			queue.x-k8s.io/queue-name keue.x-k8s.io/queue_name x-k8s.io/queue-name kueue.x-k8s.io.queue-name kueue-queue-name sluice.dev/queue-name sluice.dev/queue`,
		workload.PriorityClassLabel: "K/priority K/priority_class K/priority-class-name K/workload-priority-class kueue.k8s.io/priority-class",
		workload.MaxExecTimeLabel:   "K/max-exec-time K/max-exec-time-second K/maxExecTimeSeconds",
		gatedpods.GroupKey:          "K/podgroup-name K/pod-group",
		jobkind.PrebuiltKey:         "K/pre-built-workload-name",
		"": `K/queue-name K/priority-class K/max-exec-time-seconds K/pod-group-name K/prebuilt-workload-name K/local-queue-name K/cluster-queue-name
			K/podset K/podset-group-name K/priority-boost K/managed K/workload K/pod-group-serving K/pod-group-pod-index sluice.dev/hold kueue
			queue queue-name scheduling.volcano.sh/queue-name kai.scheduler/queue yunikorn.apache.org/queue scheduling.x-k8s.io/pod-group ray.io/priority-class-name`,
	} {
		for key := range strings.FieldsSeq(strings.ReplaceAll(keys, "K/", "kueue.x-k8s.io/")) {
			if got := meantLabel(key); got != want {
				t.Errorf("%s is taken for %q, want %q", key, got, want)
			}
		}
	}
}

package mixedload

import (
	"bytes"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// YAML returns the whole load as the input of simulate, with a batch Job for each job.
func (l Load) YAML() ([]byte, error) {
	configuration := map[string]any{"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
	if l.FairSharing {
		configuration["fairSharing"] = map[string]any{"preemptionStrategies": l.Config().FairSharing}
	}
	objects := []any{configuration}
	for _, obj := range l.Queues() {
		objects = append(objects, obj)
	}
	for priority := range int32(3) {
		objects = append(objects, &kueue.WorkloadPriorityClass{TypeMeta: kind("WorkloadPriorityClass"), ObjectMeta: metav1.ObjectMeta{Name: className(priority)}, Value: priority})
	}
	for _, node := range l.Nodes() {
		objects = append(objects, node)
	}
	for _, j := range l.jobs {
		objects = append(objects, l.batchJob(j))
	}
	documents := make([][]byte, len(objects))
	for i, obj := range objects {
		var err error
		if documents[i], err = yaml.Marshal(obj); err != nil {
			return nil, fmt.Errorf("encoding a %T: %w", obj, err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

func (l Load) batchJob(j job) *batchv1.Job {
	template := j.template()
	if l.needsRack(j) {
		template.Annotations = map[string]string{"kueue.x-k8s.io/podset-required-topology": rackLabel}
	}
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: j.name, Labels: map[string]string{
			workload.QueueLabel: j.queue, workload.PriorityClassLabel: className(j.priority), workload.MaxExecTimeLabel: fmt.Sprint(j.limitSeconds),
		}},
		Spec: batchv1.JobSpec{Parallelism: new(j.pods()), Completions: new(j.pods()), Template: template},
	}
}

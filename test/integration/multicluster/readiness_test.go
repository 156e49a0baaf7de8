package multicluster

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheManagerEvictsNoJobThatItsWorkerFindsHealthy(t *testing.T) {
	e, manager := fleet.Serial(t)
	manager.Restart(cluster.OperatorOptions{Config: managerConfig + "waitForPodsReady: {timeout: 30s, requeuingStrategy: {backoffBaseSeconds: 3600}}"})
	p := connect(e, 3, 0)
	p.Job("plain", "main")
	p.WantCondition("plain", isTrue("PodsReady", "Started"))
	// The status of this Job never counts its pod as ready.
	p.Job("steps", "main", func(job *batchv1.Job) {
		spec := &job.Spec.Template.Spec
		spec.Containers = append(spec.Containers, corev1.Container{Name: "step", Image: "busybox", Command: []string{"sleep", "0"}})
	})
	p.WantCondition("steps", isTrue("PodsReady", "Progressing"))
	p.Job("stuck", "main", harness.PodAnnotation(cluster.ReadyAfter, cluster.Never))
	p.WantCondition("stuck", isTrue("Admitted", ""))
	p.WantCondition("stuck", isTrue("Evicted", "PodsReadyTimeout"))
	p.WantEvictions("stuck")
}

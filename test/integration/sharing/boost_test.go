package sharing

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestABoostOnTheWorkloadPreemptsAndTheReasonsAreFiner(t *testing.T) {
	const boost = "kueue.x-k8s.io/priority-boost"
	e := suite.SerialWithoutOperator(t)
	e.Restart(cluster.OperatorOptions{Flags: []string{"--feature-gates=PriorityBoost=true,UnadmittedWorkloadsObservability=true"}})
	e.Queue("main", "cpu=1", preemptsLower)
	e.Run("first", "main")
	// The owner of a job cannot boost it.
	e.Job("second", "main", func(job *batchv1.Job) { metav1.SetMetaDataAnnotation(&job.ObjectMeta, boost, "9") })
	e.WantCondition("second", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: "WaitingForQuota"})
	e.WantCondition("second", harness.Condition{Type: "Admitted", Status: metav1.ConditionFalse, Reason: "NoReservation"})

	annotate := func(value string) error {
		_, err := e.Cluster.Kubectl(e.Ctx, "annotate", "--namespace", e.Namespace, "workloads.kueue.x-k8s.io", e.WorkloadOf("second").Name, boost+"="+value)
		return err
	}
	for _, malformed := range []string{"", "high", "3000000000"} {
		if err := annotate(malformed); err == nil || !strings.Contains(err.Error(), "must be a whole number") {
			t.Errorf("the boost %q got the answer %v", malformed, err)
		}
	}
	e.Must(annotate("1"))
	e.WantRunning("second")
	e.WantPreempted("first", "InClusterQueue")
	e.WantCondition("first", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: "WaitingForQuota"})
}

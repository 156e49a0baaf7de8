// Package admission tests what one ClusterQueue charges, whom it admits, and what it tells the others.
package admission

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

var suite = harness.Suite{Operator: cluster.OperatorOptions{Config: `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  excludeResourcePrefixes: [ephemeral-, free.example.com/]
  transformations:
  - {input: nvidia.com/gpu, strategy: Replace, outputs: {example.com/credits: 10}}
  - {input: example.com/shares, strategy: Replace, multiplyBy: free.example.com/cards, outputs: {example.com/credits: 1}}
`}}

func TestMain(m *testing.M) { suite.Main(m) }

// finishBare does for a Workload without a job what a job's controller would.
func finishBare(e *harness.Env, name string) {
	e.T.Helper()
	e.EditStatus(name, func(status *kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Succeeded"})
	})
}

func workloads(e *harness.Env) []kueue.Workload {
	e.T.Helper()
	list, err := e.Workloads.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	return list.Items
}

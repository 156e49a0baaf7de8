package cli

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/workload"
)

func TestAJobThatHasEndedAndLostItsWorkloadIsNotHeld(t *testing.T) {
	for _, c := range []struct {
		apiVersion, kind string
		status           fields
		want             string
	}{
		{"batch/v1", "Job", fields{"completionTime": "2026-01-01T09:00:00Z"}, "it has finished"},
		{"batch/v1", "Job", fields{"conditions": []any{fields{"type": "Failed", "status": "True"}}}, "it has finished"},
		{"v1", "Pod", fields{"phase": "Succeeded"}, "it has finished"},
		{"batch/v1", "Job", fields{}, "<nil>"},
	} {
		job := &unstructured.Unstructured{Object: fields{"apiVersion": c.apiVersion, "kind": c.kind, "status": c.status}}
		job.SetLabels(map[string]string{workload.QueueLabel: "main"})
		expect(t, fmt.Sprint((&holder{hold: true}).check(job, nil)), c.want)
	}
}

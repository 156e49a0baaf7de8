package migrate

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// BenchmarkWorkloadWrite gives the CPU time of one write, without and with Workloads served as v1beta1.
func BenchmarkWorkloadWrite(b *testing.B) {
	s := newStage(b, cluster.Options{NoPods: true, Measured: true})
	s.startOperator()
	s.kubectl("apply", "--filename", testdata+"queues.yaml")
	s.storeWorkload(metav1.ObjectMeta{Name: "written"}, "main", harness.NewJob("job", "main").Spec.Template, 1, "1")
	milliseconds := func(pid int) float64 {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		s.Must(err)
		fields := strings.Fields(string(stat))
		user, _ := strconv.ParseFloat(fields[13], 64)
		system, _ := strconv.ParseFloat(fields[14], 64)
		return 10 * (user + system)
	}
	writes := 0
	write := func() {
		writes++
		_, err := s.Workloads.Patch(s.Ctx, "written", types.MergePatchType, fmt.Appendf(nil, `{"status": {"accumulatedPastExecutionTimeSeconds": %d}}`, writes), metav1.PatchOptions{}, "status")
		s.Must(err)
	}
	measure := func(b *testing.B) {
		for range 100 {
			write()
		}
		server, operator := s.Cluster.ServerPIDs[0], s.Cluster.Operators()[0].PID()
		serverBefore, operatorBefore := milliseconds(server), milliseconds(operator)
		for b.Loop() {
			write()
		}
		b.ReportMetric((milliseconds(server)-serverBefore)/float64(b.N), "server-ms/op")
		b.ReportMetric((milliseconds(operator)-operatorBefore)/float64(b.N), "operator-ms/op")
	}
	b.Run("v1beta2", measure)
	s.servesOldWorkloads()
	b.Run("both", measure)
}

package operator_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// logMessage finds the message of a line in klog's format.
var logMessage = regexp.MustCompile(`^[IWE][^\]]*\] "([^"]*)"`)

// grep returns the lines of the operator's log that have text, and their messages.
func grep(e *harness.Env, operator *cluster.Operator, text string) (lines, messages []string) {
	for line := range strings.Lines(logOf(e, operator)) {
		if found := logMessage.FindStringSubmatch(line); found != nil && strings.Contains(line, text) {
			lines, messages = append(lines, line), append(messages, found[1])
		}
	}
	return lines, messages
}

// wantJobLog waits until the lines about a job have exactly these messages, and returns the lines. A line is logged once
// its write has returned, by when another controller may have acted on that write, so the order is not compared.
func wantJobLog(e *harness.Env, operator *cluster.Operator, job string, want ...string) (lines []string) {
	e.T.Helper()
	e.Eventually("the log of "+job, func() error {
		var got []string
		lines, got = grep(e, operator, fmt.Sprintf("job=%q", e.Namespace+"/"+job))
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("want %q, got:\n%s", want, strings.Join(lines, ""))
		}
		return nil
	})
	return lines
}

func TestTheLogFollowsAPreemptedJob(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	operator := e.Restart(cluster.OperatorOptions{})
	e.Queue("main", "cpu=3", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.Run("patient", "main", harness.Pods(3))
	e.Run("urgent", "main", e.PriorityOf(10))
	e.WantWaiting("patient", "cpu")
	patient, urgent := e.WorkloadOf("patient"), e.WorkloadOf("urgent")
	e.Finish("urgent")
	e.WantRunning("patient")
	e.Finish("patient")

	wantJobLog(e.Env, operator, "urgent", "Job queued", "Job admitted", "Job started", "Job finished", "Job ended")
	lines := wantJobLog(e.Env, operator, "patient", "Job queued", "Job admitted", "Job started",
		"Job evicted", "Job stopped", "Quota released", "Job requeued", "Job admitted", "Job started", "Job finished", "Job ended")
	t.Log("\n" + strings.Join(lines, ""))
	keys := fmt.Sprintf(`kind="Job" workload="%s/%s" queue="main" `, e.Namespace, patient.Name)
	e.Must(contains(strings.Join(lines, ""),
		keys+`clusterQueue="`+e.Name("main")+`"`,
		keys+`reason="Preempted" cause="Preempted for Workload `+urgent.Name,
		keys+`reason="Succeeded"`))
	if all, _ := grep(e.Env, operator, "patient"); len(all) != len(lines) {
		t.Errorf("other lines name the job, its Workload or its pods:\n%s", strings.Join(all, ""))
	}
}

func TestEveryWriteIsLoggedAtLevelTwo(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	operator := e.Restart(cluster.OperatorOptions{Flags: []string{"--v=2"}})
	e.Queue("main", "cpu=1")
	e.Run("job", "main")
	workload := e.Namespace + "/" + e.WorkloadOf("job").Name
	for _, write := range [][4]string{
		{"create", "Workload", workload, ""},
		{"patch", "Workload", workload, "status"},
		{"patch", "Job", e.Namespace + "/job", ""},
		{"patch", "ClusterQueue", e.Name("main"), "status"},
	} {
		wantLog(e.Env, operator, fmt.Sprintf(`verb=%q kind=%q object=%q subresource=%q result="Stored"`, write[0], write[1], write[2], write[3]))
	}
	wantJobLog(e.Env, operator, "job", "Job queued", "Job admitted", "Job started")
	_, err := e.Cluster.Kubectl(e.Ctx, "delete", "job", "job", "--namespace", e.Namespace)
	e.Must(err)
	// The Workload is finished if the operator sees the deletion before the garbage collector does.
	e.Eventually("one line for the deletion of the job, and one for its record", func() error {
		lines, got := grep(e.Env, operator, fmt.Sprintf("job=%q", e.Namespace+"/job"))
		if len(got) != 5 || !slices.Contains(got, "Job ended") || !slices.Contains(got, "Workload deleted") && !slices.Contains(got, "Job finished") {
			return fmt.Errorf("got:\n%s", strings.Join(lines, ""))
		}
		return nil
	})
}

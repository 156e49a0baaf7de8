// Package elastic tests jobs that grow and shrink while they run, with the real Job controller.
package elastic

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/integration/harness"
)

const examples = "manifests/examples/elastic/"

var suite harness.Suite

func TestMain(m *testing.M) { suite.Main(m) }

// env is a test of the elastic Job "job".
type env struct{ *harness.Env }

// begin starts a parallel test that has the queue "main", in which a higher priority preempts.
func begin(t *testing.T, quota string) env {
	t.Helper()
	e := suite.Parallel(t)
	e.WatchPromises()
	e.Queue("main", quota, preempting)
	return env{e}
}

var preempting = harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever)

func is(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}

func waitsFor(text string) harness.Condition {
	return harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: text}
}

func podsOf(job string) string { return batchv1.JobNameLabel + "=" + job }

// run creates the Job, and waits until all its pods run.
func (e env) run(pods, least int32, opts ...harness.JobOption) sets.Set[types.UID] {
	e.T.Helper()
	e.Job("job", "main", append([]harness.JobOption{harness.Elastic(pods, least)}, opts...)...)
	return e.wantSize(int(pods), 0)
}

func (e env) wantSize(running, gated int) sets.Set[types.UID] {
	e.T.Helper()
	return e.WantSize(podsOf("job"), running, gated)
}

// wantIndexes expects that the pods with just these indexes run.
func (e env) wantIndexes(want ...string) {
	e.T.Helper()
	var got []string
	for _, pod := range e.PodsOf("job") {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			got = append(got, pod.Labels[batchv1.JobCompletionIndexAnnotation])
		}
	}
	e.Must(harness.Differ(slices.Sorted(slices.Values(got)), want))
}

func (e env) wantUsed(cpus string) {
	e.T.Helper()
	e.WantUsage("main", "default", "cpu="+cpus)
}

// wantSaid waits until a command of kubectl sluice prints all of these texts, and returns what it printed.
func (e env) wantSaid(command string, texts ...string) (said string) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%s to say %q", command, texts), func() error {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		cli.Run(e.Ctx, append(strings.Fields(command), "--kubeconfig="+e.Cluster.Kubeconfig, "--cache-dir="+e.T.TempDir(), "--namespace="+e.Namespace), streams)
		said = out.String() + errOut.String()
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
			return fmt.Errorf("it says:\n%s", said)
		}
		return nil
	})
	return said
}

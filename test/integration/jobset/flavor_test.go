package jobset

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// moveToPlainFlavor runs a JobSet on the flavor "first", and then has it admitted to one that adds nothing.
func moveToPlainFlavor(e *harness.Env) {
	e.T.Helper()
	e.Flavor("plain", kueue.ResourceFlavorSpec{})
	e.ClusterQueue("main", e.Quota("first", "cpu=3"))
	e.LocalQueue("main", "main")
	jobSets(e).Create(manifest(inMain, ""))
	workload := jobSets(e).Workload("set")
	before := wantOneWorkloadAndUnheldChildren(e)
	e.WantCharged(workload, "first", "cpu=3")
	if spec := before[0].Spec.Template.Spec; len(spec.NodeSelector) == 0 || len(spec.Tolerations) == 0 {
		e.T.Fatalf("the first flavor has not reached Job %s", before[0].Name)
	}

	setActive(e, workload, false)
	e.WantCondition(workload, waits(""))
	wantPods(e, 0)
	e.BareWorkload("filler", "main", 0, harness.Pods(3))
	e.WantCharged("filler", "first", "cpu=3")
	e.EditQueue("main", e.Quota("plain", "cpu=3"))
	setActive(e, workload, true)
	e.WantCharged(workload, "plain", "cpu=3")

	for _, pod := range wantPods(e, 3) {
		tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.TolerationSeconds == nil })
		e.Must(harness.Differ(
			[]any{len(pod.Spec.NodeSelector), tolerates, pod.Annotations["kueue.x-k8s.io/workload"], pod.Annotations["kueue.x-k8s.io/podset-unconstrained-topology"]},
			[]any{0, false, workload, ""}))
	}
	// A Job that was made anew would have lost its completed indexes.
	for _, job := range before {
		e.Must(harness.Differ(harness.Get(e, e.Jobs, job.Name).UID, job.UID))
	}
}

func poolFlavor(e *harness.Env) {
	e.Flavor("first", kueue.ResourceFlavorSpec{
		NodeLabels: map[string]string{"pool": e.Name("first")}, Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
	})
}

func TestAJobSetThatLeavesAFlavorWithNodeLabelsRunsWhereItIsCharged(t *testing.T) {
	e := suite.Parallel(t)
	poolFlavor(e)
	moveToPlainFlavor(e)
}

func TestAJobSetThatLeavesATopologyRunsWhereItIsCharged(t *testing.T) {
	e := suite.Parallel(t)
	e.TopologyFlavor("first", corev1.LabelHostname)
	e.Node("first", "a", "cpu=3")
	moveToPlainFlavor(e)
}

func TestAJobSetThatReturnsToItsFlavorCostsNoWriteToItsJobs(t *testing.T) {
	e := suite.Parallel(t)
	poolFlavor(e)
	e.ClusterQueue("main", e.Quota("first", "cpu=3"))
	e.LocalQueue("main", "main")
	sets := jobSets(e)
	sets.Create(manifest(inMain, ""))
	wantPods(e, 3)
	setActive(e, sets.Workload("set"), false)
	e.WantCondition(sets.Workload("set"), waits(""))
	wantPods(e, 0)
	setActive(e, sets.Workload("set"), true)
	wantPods(e, 3)
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "jobs/status"})), 0))
}

func TestJobSetsOwnWebhookAcceptsARunningJobSetsFile(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitAddedWebhooks()
	poolFlavor(e)
	e.ClusterQueue("main", e.Quota("first", "cpu=3"))
	e.LocalQueue("main", "main")
	path := filepath.Join(t.TempDir(), "set.yaml")
	// JobSet defaults this only in a new object, so without it not even one that is not queued takes its file again.
	file := strings.NewReplacer("backoffLimit: 0", "backoffLimit: 0\n        completionMode: Indexed", "cpu: 1", `cpu: "1"`).Replace(manifest(inMain, ""))
	e.Must(os.WriteFile(path, []byte(file), 0o600))
	// JobSet's other defaults go with a replace, as they would without Sluice.
	state := func(command ...string) []any {
		_, err := e.Cluster.Kubectl(e.Ctx, append(command, "-n", e.Namespace, "-f", path)...)
		e.Must(err)
		state := []any{}
		for _, pod := range wantPods(e, 3) {
			state = append(state, pod.UID)
		}
		return append(state, jobSets(e).Field("set", "spec", "replicatedJobs"), jobSets(e).Field("set", "spec", "suspend"))
	}
	started := state("apply", "--server-side")
	for _, command := range [][]string{{"apply", "--server-side"}, {"apply"}, {"replace"}} {
		e.Must(harness.Differ(state(command...), started))
	}
}

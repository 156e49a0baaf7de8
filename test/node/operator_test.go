//go:build node

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// operatorPods returns the operator's pods, including those that are being deleted.
func (e *env) operatorPods() []corev1.Pod {
	e.T.Helper()
	pods, err := e.Kube.CoreV1().Pods(cluster.Namespace).List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	return pods.Items
}

// leader returns who holds the Lease: the name of a pod, an underscore, and an identifier of the process.
func (e *env) leader() string {
	e.T.Helper()
	return *harness.Get(e.Env, e.Kube.CoordinationV1().Leases(cluster.Namespace), "sluice").Spec.HolderIdentity
}

// restartOperator replaces both replicas in the usual way, and returns once the old ones are gone.
func restartOperator(ctx context.Context) error {
	_, err := shell(ctx, `old=$(kubectl -n sluice-system get pods -o name)
		kubectl -n sluice-system rollout restart deployment/sluice
		kubectl -n sluice-system rollout status deployment/sluice
		kubectl -n sluice-system wait --for=delete --timeout=2m $old`)
	return err
}

// configure adds a section to the operator's configuration until the test ends.
func (e *env) configure(section string) {
	e.T.Helper()
	configMaps := e.Kube.CoreV1().ConfigMaps(cluster.Namespace)
	set := func(text string) {
		harness.Update(e.Env, configMaps, "sluice-config", func(config *corev1.ConfigMap) { config.Data["config.yaml"] = text })
		e.Must(restartOperator(e.Ctx))
	}
	before := harness.Get(e.Env, configMaps, "sluice-config").Data["config.yaml"]
	e.T.Cleanup(func() { set(before) })
	set(before + section + "\n")
}

func TestARollingRestartUnderLoadGoesUnnoticed(t *testing.T) {
	const slots, backlog = 3, 5
	e := newEnv(suite.Alone(t))
	e.Queue("main", fmt.Sprintf("cpu=%dm", 10*slots))
	e.Job("long", "main", untilSignalled("long"))
	e.awaitNotes("start long")
	oldPods, oldLeader := e.operatorPods(), e.leader()

	restarting, restarted := context.WithCancel(e.Ctx)
	var (
		background          sync.WaitGroup
		restartErr, refusal error
		dryRuns             int
	)
	defer background.Wait()
	defer restarted()
	background.Go(func() {
		defer restarted()
		restartErr = restartOperator(restarting)
	})
	// A dry run calls the webhooks like any create, so these find a gap that falls between two real Jobs.
	background.Go(func() {
		wait.Until(func() {
			_, err := e.Jobs.Create(e.Ctx, harness.NewJob("probe", "main"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			refusal = errors.Join(refusal, err)
			dryRuns++
		}, 50*time.Millisecond, restarting.Done())
	})
	// More Jobs are kept unfinished than the quota has room for.
	var short []string
	wait.Until(func() {
		ended := slices.DeleteFunc(e.journal(), func(line string) bool { return !strings.HasPrefix(line, "end ") })
		if len(short)-len(ended) < backlog {
			name := fmt.Sprint("short-", len(short))
			e.Job(name, "main", script(fmt.Sprintf("note start %[1]s; sleep 2; note end %[1]s", name)))
			short = append(short, name)
		}
	}, 200*time.Millisecond, restarting.Done())
	background.Wait()
	e.Must(errors.Join(restartErr, refusal))
	t.Logf("%d Jobs and %d dry runs were created during the restart", len(short), dryRuns)

	for _, name := range short {
		e.awaitEnd(name, batchv1.JobComplete)
	}
	e.signal("long")
	e.awaitEnd("long", batchv1.JobComplete)
	e.wantEachRanOnce(append(short, "long")...)
	if most := mostAtOnce(e.journal()); most != slots {
		t.Errorf("up to %d containers ran at once on a quota for %d", most, slots)
	}
	e.WantEvictions()
	if e.leader() == oldLeader {
		t.Errorf("%s still leads", oldLeader)
	}
	for _, pod := range e.operatorPods() {
		old := slices.ContainsFunc(oldPods, func(old corev1.Pod) bool { return old.UID == pod.UID })
		if restarts := pod.Status.ContainerStatuses[0].RestartCount; old || restarts > 0 {
			t.Errorf("pod %s is from before the restart (%t), or has crashed (%d times)", pod.Name, old, restarts)
		}
	}
}

func TestAKilledLeaderIsReplacedAndNoJobNotices(t *testing.T) {
	e := newEnv(suite.Alone(t))
	e.Queue("main", "cpu=20m")
	e.Job("long", "main", untilSignalled("long"))
	e.awaitNotes("start long")
	e.Job("first", "main", untilSignalled("first"))
	e.awaitNotes("start first")
	e.Job("second", "main", script("note start second; note end second"))
	e.WantWaiting("second", "cpu")

	killed := e.leader()
	name, _, _ := strings.Cut(killed, "_")
	status := func() corev1.ContainerStatus {
		return harness.Get(e.Env, e.Kube.CoreV1().Pods(cluster.Namespace), name).Status.ContainerStatuses[0]
	}
	restarts := status().RestartCount
	e.Must(ctr(e.Ctx, "tasks", "kill", "--signal=SIGKILL", strings.TrimPrefix(status().ContainerID, "containerd://")))

	// The first Job ends while nobody leads.
	e.signal("first")
	e.awaitEnd("second", batchv1.JobComplete)
	if e.leader() == killed {
		t.Errorf("%s still holds the Lease", killed)
	}
	e.await("the kubelet to start the container again", func() error {
		now := status()
		if last := now.LastTerminationState.Terminated; !now.Ready || now.RestartCount != restarts+1 || last == nil || last.ExitCode != 137 {
			return fmt.Errorf("its status is %s", &now)
		}
		return nil
	})
	e.run("kubectl -n sluice-system rollout status deployment/sluice")

	e.Job("third", "main", script("note start third; note end third"))
	e.awaitEnd("third", batchv1.JobComplete)
	e.signal("long")
	e.awaitEnd("long", batchv1.JobComplete)
	e.wantJournal("start long", "start first", "end first", "start second", "end second", "start third", "end third", "end long")
	e.WantEvictions()
}

package fairness

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/integration/harness"
)

func weight(value string) harness.QueueOption {
	return func(spec *kueue.ClusterQueueSpec) {
		spec.FairSharing = &kueue.FairSharing{Weight: new(resource.MustParse(value))}
	}
}

// rivals creates the queues "a" and "b", which own nothing and may preempt each other for their cohort's quota.
func rivals(e *harness.Env, quota string, opts ...harness.QueueOption) {
	e.T.Helper()
	e.Cohort("all", e.Quota("default", quota))
	opts = append(opts, e.InCohort("all"), harness.Preemption(kueue.PreemptNever, kueue.PreemptAny))
	e.Queue("a", "cpu=0", opts...)
	e.Queue("b", "cpu=0", opts...)
}

func wantShare(e *harness.Env, storedName string, want int64) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("ClusterQueue %s to have the share %d", storedName, want), func() error {
		if got := harness.Get(e, e.Kueue.ClusterQueues(), storedName).Status.FairSharing; got == nil || got.WeightedShare != want {
			return fmt.Errorf("it has %+v", got)
		}
		return nil
	})
}

func TestFairSharingExample(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply(examples + "fair-sharing.yaml")
	two := harness.Requests("cpu=2")
	for i := range int32(3) {
		e.Run(fmt.Sprint("speech-", i), "speech", two, e.PriorityOf(i))
	}
	wantShare(e, "speech", 1000)

	e.Run("vision-0", "vision", two)
	e.Run("vision-1", "vision", two)
	e.WantPreempted("speech-0", "InCohortFairSharing")
	e.Job("vision-2", "vision", two)
	e.WantWaiting("vision-2", "cpu")
	e.WantEvictions("speech-0", "speech-1")
	wantShare(e, "speech", 334)
	wantShare(e, "vision", 334)
}

func TestFreedQuotaGoesToTheLowerShareBeforeTheHigherPriority(t *testing.T) {
	e := suite.Parallel(t)
	e.Cohort("all", e.Quota("default", "cpu=2"))
	e.Queue("busy", "cpu=0", e.InCohort("all"))
	e.Queue("idle", "cpu=0", e.InCohort("all"))
	e.Run("first", "busy")
	e.Run("second", "busy")
	e.Job("urgent", "busy", e.PriorityOf(100))
	e.WantWaiting("urgent", "cpu")
	e.Job("modest", "idle")
	e.WantWaiting("modest", "cpu")
	e.Finish("first")
	e.WantRunning("modest")
}

func TestTheDominantResourceIsTheShare(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("lender", "cpu=30 memory=10Gi", e.InCohort("all"))
	e.Queue("main", "cpu=10 memory=0", e.InCohort("all"), weight("2"))
	e.Run("cpu", "main", harness.Requests("cpu=16 memory=1Gi"))
	wantShare(e, e.Name("main"), 1000*6/40/2)
	e.Run("memory", "main", harness.Requests("memory=4Gi"))
	wantShare(e, e.Name("main"), 1000*5/10/2)
	wantShare(e, e.Name("lender"), 0)

	args := []string{"queues", "cohort/" + e.Name("all"), "--resource=memory", "--no-headers", "-n", e.Namespace, "--kubeconfig", e.Cluster.Kubeconfig, "--cache-dir", t.TempDir()}
	e.Eventually("kubectl sluice queues to show the same shares", func() error {
		var out strings.Builder
		cli.Run(e.Ctx, args, genericiooptions.IOStreams{Out: &out, ErrOut: &out})
		var shares []string
		for line := range strings.Lines(out.String()) {
			if cells := strings.Fields(line); strings.Contains(line, "clusterqueue/") {
				shares = append(shares, cells[len(cells)-1])
			}
		}
		return harness.Differ(shares, []string{"0", "250"})
	})
}

func TestAnOwnerReclaimsWhateverTheShares(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("owner", "cpu=2", e.InCohort("all"), weight("0"), harness.Preemption(kueue.PreemptNever, kueue.PreemptAny))
	e.Queue("guest", "cpu=0", e.InCohort("all"), weight("1000"))
	e.Run("borrower", "guest", harness.Requests("cpu=2"))
	e.Run("own", "owner")
	e.WantPreempted("borrower", "InCohortReclamation")
}

func TestQueuesOfWeightZeroDoNotPreemptEachOtherForEver(t *testing.T) {
	e := suite.Parallel(t)
	rivals(e, "cpu=8", weight("0"))
	e.Run("first", "a", harness.Requests("cpu=8"))
	e.Job("second", "b", harness.Requests("cpu=8"))
	e.WantWaiting("second", "cpu")
	e.WantEvictions()
	wantShare(e, e.Name("a"), math.MaxInt64)
}

func TestTheStrategiesDifferOverALargeVictim(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	e.Restart(configured("fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}"))
	rivals(e.Env, "cpu=12")
	e.Run("large", "b", harness.Requests("cpu=8"), e.PriorityOf(2))
	e.Run("small", "b", harness.Requests("cpu=4"), e.PriorityOf(1))

	// Without its small Job, b has 8 against a's 4.
	e.Run("first", "a", harness.Requests("cpu=4"))
	e.WantPreempted("small", "InCohortFairSharing")
	harness.Delete(e.Env, e.Jobs, "small")
	// Without its large one it would have none against 6, but with it, it has 8.
	e.Job("second", "a", harness.Requests("cpu=2"))
	e.WantWaiting("second", "cpu")
	e.WantEvictions("small")

	e.Restart(configured("fairSharing: {preemptionStrategies: [LessThanInitialShare]}"))
	e.WantRunning("second")
	e.WantPreempted("large", "InCohortFairSharing")
	e.WantEvictions("small", "large")
}

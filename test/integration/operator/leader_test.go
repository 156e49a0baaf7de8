package operator_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	leading       = "Running the controllers"
	standingAside = "Standing aside while Kueue is running"
	kueueLease    = "c1f6bfd2.kueue.x-k8s.io"
)

func flags(flags ...string) cluster.OperatorOptions { return cluster.OperatorOptions{Flags: flags} }

// No stall of the machine costs a leader this Lease.
var longLease = flags("--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=5m", "--leader-elect-retry-period=3m")

func holder(e *harness.Env) string {
	e.T.Helper()
	return ptr.Deref(harness.Get(e, e.Kube.CoordinationV1().Leases(cluster.Namespace), "sluice").Spec.HolderIdentity, "")
}

func wantNotLeading(e *harness.Env, operator *cluster.Operator) {
	e.T.Helper()
	e.WantSilence(1500 * time.Millisecond)
	e.Must(operator.Alive())
	if strings.Contains(logOf(e, operator), leading) {
		e.T.Fatalf("a replica leads that should not: see %s", operator.LogPath())
	}
}

// pair returns a leader and a standby.
func pair(e harness.SerialEnv, opts cluster.OperatorOptions) (leader, standby *cluster.Operator) {
	e.T.Helper()
	leader = e.Restart(opts)
	wantLog(e.Env, leader, leading)
	standby = start(e.Env, opts)
	wantNotLeading(e.Env, standby)
	return leader, standby
}

// queueTwo leaves one job running and one waiting for its quota.
func queueTwo(e *harness.Env) {
	e.T.Helper()
	e.Queue("main", "cpu=1")
	e.Job("first", "main")
	e.WantRunning("first")
	e.Job("second", "main")
	e.WantWaiting("second", "cpu")
}

// wantHandOver checks that successor leads, and goes on from where queueTwo left off.
func wantHandOver(e *harness.Env, successor *cluster.Operator) {
	e.T.Helper()
	wantLog(e, successor, leading)
	e.Settle()
	e.WantSuspended("second")
	e.Finish("first")
	e.WantRunning("second")
}

func TestACleanStopHandsOverWithoutWaitingForTheLease(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	// Waiting for this Lease, or even for one retry period, would outlast the test's patience.
	leader, standby := pair(e, longLease)
	queueTwo(e.Env)
	e.Must(leader.Stop())
	e.Must(contains(logOf(e.Env, leader), `"Stopped"`))
	wantHandOver(e.Env, standby)

	e.Must(standby.Stop())
	if got := holder(e.Env); got != "" {
		t.Errorf("the Lease is still held by %s", got)
	}
}

func TestAStandbyKnowsItsRoleAndLeavesTheLeaseAlone(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	leader, standby := pair(e, flags())
	e.Queue("main", "cpu=1")
	reader := token(e.Env, "reader", "sluice-metrics-reader")
	for role, replica := range map[string]*cluster.Operator{"leader": leader, "follower": standby} {
		e.Eventually("the series of the "+role, func() error { return contains(scrape(e.Env, replica, reader), `replica_role="`+role+`"`) })
	}
	want := holder(e.Env)
	e.Must(standby.Stop())
	if got := holder(e.Env); got != want || leader.Alive() != nil {
		t.Errorf("the Lease went from %q to %q, and the leader: %v", want, got, leader.Alive())
	}
}

func TestAStandbyTakesOverFromAKilledLeader(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	leader, standby := pair(e, longLease)
	queueTwo(e.Env)
	leader.Kill()
	// A standby waits for as long as the Lease says.
	harness.Update(e.Env, e.Kube.CoordinationV1().Leases(cluster.Namespace), "sluice", func(lease *coordinationv1.Lease) {
		lease.Spec.LeaseDurationSeconds = new(int32(1))
	})
	wantHandOver(e.Env, standby)
}

func TestALeaderExitsWhenItsLeaseIsTaken(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	leader := e.Restart(flags())
	wantLog(e.Env, leader, leading)
	harness.Update(e.Env, e.Kube.CoordinationV1().Leases(cluster.Namespace), "sluice", func(lease *coordinationv1.Lease) {
		lease.Spec.HolderIdentity = new("successor")
	})
	wantExit(e.Env, leader, "lost the Lease sluice-system/sluice")
	if got := holder(e.Env); got != "successor" {
		t.Errorf("the successor's Lease is now held by %q", got)
	}
}

func TestALeaderThatCannotRenewPausesAndGoesOn(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	leader := e.Restart(flags("--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=1s"))
	e.Queue("main", "cpu=1")
	lift, err := e.Cluster.Refuse(e.Ctx, cluster.Refusal{Resource: "leases", Namespace: cluster.Namespace})
	e.Must(err)
	e.WantSilence(4 * time.Second)
	e.Job("job", "main")
	e.WantSilence(2 * time.Second)
	written := len(e.AllWorkloads())
	e.Must(lift(e.Ctx))
	e.Must(harness.Differ(written, 0))
	e.WantRunning("job")
	e.Must(leader.Alive())
}

// runKueue holds Kueue's Lease in the test's namespace until stop is called, and then lets it expire.
func runKueue(e *harness.Env) (stop func()) {
	leases := e.Kube.CoordinationV1().Leases(e.Namespace)
	heldFor := func(seconds int32) coordinationv1.LeaseSpec {
		return coordinationv1.LeaseSpec{HolderIdentity: new("kueue"), LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NowMicro())}
	}
	harness.Create(e, leases, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: kueueLease}, Spec: heldFor(600)})
	e.T.Cleanup(func() { harness.Delete(e, leases, kueueLease) })
	return func() {
		harness.Update(e, leases, kueueLease, func(lease *coordinationv1.Lease) { lease.Spec = heldFor(1) })
	}
}

func TestSluiceStandsAsideWhileKueueRuns(t *testing.T) {
	for _, elect := range []bool{true, false} {
		t.Run(fmt.Sprint("election=", elect), func(t *testing.T) {
			e := suite.Serial(t)
			opts := flags(fmt.Sprint("--leader-elect=", elect), "--kueue-namespaces="+e.Namespace)
			first := e.Restart(opts)
			e.Queue("main", "cpu=1")
			stopKueue := runKueue(e.Env)
			wantExit(e.Env, first, "Kueue is running and renews its Lease "+e.Namespace+"/"+kueueLease)
			exited := time.Now()

			second := start(e.Env, opts)
			wantLog(e.Env, second, standingAside)
			e.Job("kueues", "main")
			wantNotLeading(e.Env, second)
			if writes := e.Writes().Like(cluster.Write{At: exited}); len(writes) > 0 {
				t.Errorf("the operator wrote beside Kueue: %v", writes)
			}
			if got := holder(e.Env); got != "" {
				t.Errorf("the Lease is held by %s", got)
			}
			stopKueue()
			e.WantRunning("kueues")
			if got := holder(e.Env); (got != "") != elect {
				t.Errorf("the Lease is held by %q", got)
			}
		})
	}
}

func TestATenantsLeaseStopsNothing(t *testing.T) {
	e := suite.Serial(t)
	runKueue(e.Env)
	e.Restart(flags())
	e.Queue("main", "cpu=1")
	e.Run("job", "main")
}

func TestAStandbyStandsAsideWhenKueueComesBack(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	leader, standby := pair(e, flags("--kueue-namespaces="+e.Namespace))
	stopKueue := runKueue(e.Env)
	wantExit(e.Env, leader, "Kueue is running")
	wantLog(e.Env, standby, standingAside)
	wantNotLeading(e.Env, standby)
	stopKueue()
	wantLog(e.Env, standby, leading)
}

package upgrade

import (
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/test/integration/harness"
)

// checkpoint is what the released plugin reports of a namespace's one LocalQueue and flavor.
type checkpoint struct {
	CountedUntil  time.Time
	ResourceHours map[string]float64
}

// checkpointAfter waits until usage has been counted beyond that time.
func (p plugin) checkpointAfter(earlier time.Time) checkpoint {
	p.T.Helper()
	var report struct{ Items []checkpoint }
	p.Eventually("a checkpoint of usage", func() error {
		if err := p.decode(&report, "usage"); err != nil {
			return err
		}
		if len(report.Items) != 1 || !report.Items[0].CountedUntil.After(earlier) {
			return fmt.Errorf("the report has %v", report.Items)
		}
		return nil
	})
	return report.Items[0]
}

// cpusSince returns how many CPUs were counted, on average, since an earlier checkpoint.
func (c checkpoint) cpusSince(earlier checkpoint) float64 {
	return math.Round((c.ResourceHours["cpu"]-earlier.ResourceHours["cpu"])*3600) / c.CountedUntil.Sub(earlier.CountedUntil).Seconds()
}

func storedUsage(e *harness.Env) func() {
	user := newPlugin(e, "sluice-batch-user")
	e.Queue("main", "cpu=10")
	// This Job's usage could not be counted again from what else is stored.
	e.Run("deleted", "main", harness.Requests("cpu=7"))
	e.Run("running", "main", harness.Requests("cpu=3"))
	user.checkpointAfter(time.Now())
	harness.Delete(e, e.Jobs, "deleted")
	e.WantWorkloads(1)
	stored := user.checkpointAfter(time.Now().Add(time.Second))
	return func() {
		// No second of the change of leader is lost or counted twice.
		first := user.checkpointAfter(time.Now())
		e.Must(harness.Differ(first.cpusSince(stored), 3))
		e.Must(harness.Differ(user.checkpointAfter(first.CountedUntil).cpusSince(first), 3))
		// What the previous release has counted has no user, and is in the totals all the same.
		byUser, err := client.ReadUsage(e.Ctx, versioned.NewForConfigOrDie(e.Cluster.Config), client.UsageQuery{Namespace: e.Namespace, By: []string{"user"}, ByDay: true})
		e.Must(err)
		e.Must(harness.Differ(byUser.Totals["cpu"] > first.ResourceHours["cpu"], true))
	}
}

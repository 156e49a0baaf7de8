package fairness

import (
	"testing"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestALocalQueueThatIsDeletedWhileJobsWaitStopsNoOther(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("kept", "cpu=1", byUsage)
	e.LocalQueue("deleted", "kept")
	e.Run("first", "deleted")
	e.Job("stranded", "deleted")
	e.Job("next", "kept")
	e.WantWaiting("stranded", "cpu")
	harness.Delete(e, e.Kueue.LocalQueues(e.Namespace), "deleted")
	e.WantWaiting("stranded", `LocalQueue "deleted"`)
	e.Finish("first")
	e.WantRunning("next")
}

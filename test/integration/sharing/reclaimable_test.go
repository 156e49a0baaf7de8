package sharing

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// halfDone starts the Job "job" with four pods, of which two are done.
func halfDone(e *harness.Env) (restart func()) {
	e.T.Helper()
	e.Queue("main", "cpu=4")
	runByHand(e, "job", "main", harness.Pods(4), func(job *batchv1.Job) { job.Spec.CompletionMode = new(batchv1.IndexedCompletion) })
	editJobStatus(e, "job", func(status *batchv1.JobStatus) { status.CompletedIndexes = "0,1" })
	e.WantCharged("job", "default", "cpu=2")
	return func() { editJobStatus(e, "job", func(status *batchv1.JobStatus) { status.CompletedIndexes = "" }) }
}

func TestAJobThatRestartsIsChargedAgainWhereThatFits(t *testing.T) {
	e := suite.Parallel(t)
	restart := halfDone(e)
	restart()
	e.WantCharged("job", "default", "cpu=4")
	e.Job("other", "main")
	e.WantWaiting("other", "cpu")
	e.WantEvictions()
}

func TestAJobThatRestartsWithoutRoomIsQueuedAtFullSize(t *testing.T) {
	e := suite.Parallel(t)
	restart := halfDone(e)
	e.Run("other", "main")
	restart()
	e.WantCondition("job", is("Evicted", "PodsWanted"))
	stopByHand(e, "job")
	e.WantWaiting("job", "(4 needed)")

	e.Finish("other")
	e.WantCharged("job", "default", "cpu=4")
	e.WantEvictions("job")
}

func TestReclaimablePodsLoweredByAnotherController(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	e.BareWorkload("bare", "main", 0, harness.Pods(4))
	e.WantCharged("bare", "default", "cpu=4")
	reclaimable := func(count int32) {
		e.EditStatus("bare", func(status *kueue.WorkloadStatus) {
			status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: count}}
		})
	}
	reclaimable(3)
	e.Run("other", "main", cpus(2))

	reclaimable(2)
	e.WantEvictions()
	reclaimable(1)
	e.WantCondition("bare", is("Evicted", "PodsWanted"))
	e.WantEvictions("bare")
}

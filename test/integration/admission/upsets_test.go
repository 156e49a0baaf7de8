package admission

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAnAdmissionDecidedBeforeADeactivationIsNeverStored(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Run("first", "main")
	e.BareWorkload("late", "main", 0)
	e.WantCondition("late", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	mend := breakStatusWrites(e, "late")
	e.Finish("first")
	e.Eventually("the admission to be under way", func() error {
		return harness.Differ(len(e.Writes().Like(cluster.Write{Name: "late", Code: http.StatusInternalServerError})) > 0, true)
	})
	harness.Update(e, e.Workloads, "late", func(wl *kueue.Workload) { wl.Spec.Active = new(false) })
	since := e.WorkloadOf("late").ResourceVersion
	mend()
	e.Run("next", "main")

	// A last edit marks the end of the versions that count.
	harness.Update(e, e.Workloads, "late", func(wl *kueue.Workload) { wl.Labels = map[string]string{"last": ""} })
	versions, err := e.Workloads.Watch(e.Ctx, metav1.ListOptions{FieldSelector: "metadata.name=late", ResourceVersion: since})
	e.Must(err)
	defer versions.Stop()
	for event := range versions.ResultChan() {
		wl, ok := event.Object.(*kueue.Workload)
		if !ok || wl.Status.Admission != nil {
			t.Fatalf("after its deactivation, got %v", event.Object)
		}
		if len(wl.Labels) > 0 {
			return
		}
	}
	t.Error("the watch ended early")
}

func TestOddPodSetsAreAdmittedOrExplained(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.BareWorkload("no-pods", "main", 0, harness.Pods(0))
	e.BareWorkload("no-request", "main", 0, harness.Requests("cpu=0"))
	e.BareWorkload("uneven", "nowhere", 0, harness.Pods(5), harness.Requests("cpu=1m"))
	harness.Update(e, e.Workloads, "uneven", func(wl *kueue.Workload) {
		wl.Spec.QueueName = "main"
		wl.Spec.PodSets[0].TopologyRequest = &kueue.PodSetTopologyRequest{PodSetSliceRequiredTopology: "rack", PodSetSliceSize: new(int32(2))}
	})
	e.WantCondition("no-pods", harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue})
	e.WantCondition("no-request", harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue})
	e.WantCondition("uneven", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "topology"})
	e.Run("ordinary", "main")
}

// The quota is full throughout, so each new queue must find the reservation that was made in the first.
func TestAQueueComesAndGoesAHundredTimesWhileJobsArrive(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=3")
	e.Run("first", "main", harness.Pods(3))
	queues := e.Kueue.ClusterQueues()
	for round := range 100 {
		if round%10 == 0 {
			e.Job(fmt.Sprint("job-", round), "main")
		}
		harness.Delete(e, queues, e.Name("main"))
		// A queue in use outlives its deletion, unless its administrator insists.
		e.Eventually("the queue to go", func() error {
			queue, err := queues.Get(e.Ctx, e.Name("main"), metav1.GetOptions{})
			if err == nil {
				queue.Finalizers = nil
				_, err = queues.Update(e.Ctx, queue, metav1.UpdateOptions{})
			}
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
		e.ClusterQueue("main", e.Quota("default", "cpu=3"))
	}
	e.WantWaiting("job-90", "cpu")
	e.Finish("first")
	e.Eventually("the quota to be used", func() error {
		admitted := slices.DeleteFunc(e.AllWorkloads(), func(wl kueue.Workload) bool {
			return !meta.IsStatusConditionTrue(wl.Status.Conditions, "Admitted") || meta.IsStatusConditionTrue(wl.Status.Conditions, "Finished")
		})
		return harness.Differ(len(admitted), 3)
	})
}

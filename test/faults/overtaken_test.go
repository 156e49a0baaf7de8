package faults

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// Another controller adds a condition to a Workload while each write of its status is on its way.
func TestWritesThatAreOvertaken(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=1")
	var finished *kueue.Workload
	r.play(func(request request) fault {
		// Every second attempt goes through.
		if request.resource == "workloads/status" && request.nth%2 == 1 {
			if err := r.addToWorkloads(fmt.Sprint("example.com/Before", request.nth)); err != nil {
				t.Error(err)
			}
		}
		return fault{}
	}, 1, func() {
		finished = r.awaitWorkload(r.createJob(harness.NewJob("one", "main", sleeps(0))), "finished", concluded)
	})
	if !is("example.com/Before1")(finished) || !is("example.com/Before3")(finished) {
		t.Errorf("want the conditions that overtook the admission and the write after it, but %v", stateOf(finished))
	}
}

func (r *run) addToWorkloads(condition string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		list, err := r.Workloads.List(r.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, wl := range list.Items {
			addCondition(&wl, condition)
			if _, err := r.Workloads.UpdateStatus(r.Ctx, &wl, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

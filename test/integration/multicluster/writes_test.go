package multicluster

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheManagerReservesDispatchesAndAdmitsInThreeWrites(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 0)
	// The first Job shows that the manager knows both workers to serve Jobs.
	p.Job("first", "main")
	p.wantNominated("first", 0, 1)
	p.setCPUs(1, 2)
	p.wantRunningOn("first", 1)

	var mu sync.Mutex
	var stored []string
	record(p.Env, p.Workloads.Watch, func(event watch.Event) {
		wl, ok := event.Object.(*kueue.Workload)
		if !ok || wl.Status.Admission == nil || metav1.GetControllerOf(wl).Name != "second" {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		stored = append(stored, fmt.Sprintf("nominees=%d worker=%t check=%s admitted=%t", len(wl.Status.NominatedClusterNames),
			wl.Status.ClusterName != "", wl.Status.AdmissionChecks[0].State, meta.IsStatusConditionTrue(wl.Status.Conditions, "Admitted")))
	})
	p.Job("second", "main")
	p.wantRunningOn("second", 1)
	p.Eventually("the three writes", func() error {
		mu.Lock()
		defer mu.Unlock()
		// Whether the worker without quota gets as far as a write of its cause depends on timing, so that is not counted.
		return harness.Differ(slices.Compact(slices.Clone(stored)), []string{
			"nominees=2 worker=false check=Pending admitted=false",
			"nominees=0 worker=true check=Pending admitted=false",
			"nominees=0 worker=true check=Ready admitted=true",
		})
	})
}

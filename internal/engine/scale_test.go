package engine

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestACPUWorkloadPassesFiveThousandThatWaitForGPUs(t *testing.T) {
	for _, shapes := range []int{1, 5_000} {
		r := newRig(Config{})
		r.addQueue(newClusterQueue("q", "", "f:cpu=100,gpu=1"))
		for i := range 5_001 {
			r.submit("q", 1, newPodSet("main", 1, fmt.Sprintf("cpu=%dm,gpu=1", 1+i%shapes), nil))
		}
		for range 10 {
			r.Forget(r.decide(t, Admit, 1)[0])
		}
		// It is last by priority and by age, and arrives as a GPU comes free.
		r.submit("q", 0, newPodSet("main", 1, "cpu=1", nil))
		if admitted := r.decide(t, Admit, 2); workload.Priority(admitted[0])+workload.Priority(admitted[1]) != 1 {
			t.Errorf("with %d shapes, the pass admits %s and %s", shapes, admitted[0].Name, admitted[1].Name)
		}
	}
}

func TestARestartBehindTwoThousandWorkloadsDecidesNothing(t *testing.T) {
	const each = 1_000
	start := func() *rig {
		r := newRig(Config{})
		r.addQueue(newClusterQueue("q", "", fmt.Sprint("f:cpu=", each)))
		return r
	}
	r, stored := start(), map[types.UID]*kueue.Workload{}
	explain := func(r *rig) (writes int) {
		for _, uid := range r.Unexplained() {
			if d := r.Explain(uid); d != nil {
				stored[uid] = r.store(d.Apply(time.Unix(r.serial, 0)))
				writes++
			}
		}
		return writes
	}
	for range each {
		r.submit("q", 0, newPodSet("main", 1, "cpu=1", nil))
	}
	for _, wl := range r.decide(t, Admit, each) {
		wl = wl.DeepCopy()
		workload.Finish(wl, workload.ReasonSucceeded, "", time.Unix(r.serial, 0))
		stored[wl.UID] = r.store(wl)
	}
	for i := range each + 1 {
		r.submit("q", 0, newPodSet("main", 1, fmt.Sprint("cpu=", each-i%10), nil))
	}
	running := r.decide(t, Admit, 1)[0]
	stored[running.UID] = running
	if writes := explain(r); writes != each {
		t.Fatalf("%d Workloads were given a cause, want %d", writes, each)
	}

	// A map gives the Workloads in another order each time.
	restarted := start()
	for _, wl := range stored {
		restarted.Observe(wl)
	}
	for name, r := range map[string]*rig{"at rest": r, "after a restart": restarted} {
		r.decide(t, Admit, 0)
		if writes := explain(r); writes != 0 {
			t.Errorf("%s, %d causes are written", name, writes)
		}
	}
}

package harness

import (
	"sync/atomic"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// order puts what a test creates behind the Workloads that it has seen waiting. Stored times are whole
// seconds, and a tie goes by UID, which is random.
type order struct{ youngest atomic.Int64 }

func (o *order) saw(workload *kueue.Workload) {
	if workload.Status.Admission == nil {
		o.youngest.Store(max(o.youngest.Load(), workload.CreationTimestamp.Unix()))
	}
}

func (o *order) keep() { time.Sleep(time.Until(time.Unix(o.youngest.Load()+1, 0))) }

package forecast

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Advance plays the queue until a moment, and returns each Workload as it is then. The value is nil for one that has ended, or has reached
// its time limit. It fails only if ctx ends first.
func Advance(ctx context.Context, in Input, until time.Time) (map[types.UID]*kueue.Workload, error) {
	playing, stop := context.WithCancel(ctx)
	defer stop()
	p := newPlay(playing, in)
	p.setTimer(nil, until, stop)
	p.settle()
	p.passTime()
	then := make(map[types.UID]*kueue.Workload, len(p.order))
	for _, j := range p.order {
		then[j.Workload.UID] = j.wl
		if j.wl != nil && j.running && !workload.Active(j.wl) {
			then[j.Workload.UID] = nil
		}
	}
	return then, ctx.Err()
}

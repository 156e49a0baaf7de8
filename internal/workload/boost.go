package workload

import (
	"fmt"
	"math"
	"strconv"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// BoostAnnotation is an administrator's. It counts only on the Workload, which the job's owner cannot write.
const BoostAnnotation = "kueue.x-k8s.io/priority-boost"

// Boost returns what the annotation adds to the priority of wl.
func Boost(wl *kueue.Workload) (int64, error) {
	text, given := wl.Annotations[BoostAnnotation]
	if !given {
		return 0, nil
	}
	boost, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the annotation %s is %.40q, but must be a whole number from %d to %d", BoostAnnotation, text, math.MinInt32, math.MaxInt32)
	}
	return boost, nil
}

// BoostedPriority returns the priority with its boost. A sum beyond the range of priorities counts as the end of that range.
func BoostedPriority(wl *kueue.Workload) int32 {
	boost, _ := Boost(wl) // One that was stored while the gate was off may be malformed, and then adds nothing.
	return int32(min(max(int64(Priority(wl))+boost, math.MinInt32), math.MaxInt32))
}

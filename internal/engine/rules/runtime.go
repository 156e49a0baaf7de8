package rules

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// maxRunTime bars the Workloads whose own run time limit is longer.
type maxRunTime time.Duration

func newMaxRunTime(spec *sluice.QueuePolicySpec) Rule {
	if longest := wholeSeconds(spec.MaxRunTime); longest > 0 {
		return maxRunTime(longest)
	}
	return nil
}

func (maxRunTime) Reads() Input { return RunTimes }

func (longest maxRunTime) Bars(r Request) cause.Fact {
	if r.RunTime > time.Duration(longest) {
		return cause.AboveMaxRunTime{Limit: r.RunTime, Max: time.Duration(longest)}
	}
	return nil
}

func (maxRunTime) Blocks(Request) (cause.Fact, time.Time) { return nil, time.Time{} }

func (maxRunTime) MayBlock(Request) []cause.Fact { return nil }
func (maxRunTime) Book(Request)                  {}
func (maxRunTime) Unbook(Request)                {}

// maxGracePeriod bars the Workloads whose pods may take longer to stop.
type maxGracePeriod time.Duration

func newMaxGracePeriod(spec *sluice.QueuePolicySpec) Rule {
	if spec.MaxGracePeriod == nil {
		return nil
	}
	return maxGracePeriod(spec.MaxGracePeriod.Duration)
}

func (maxGracePeriod) Reads() Input { return RunTimes }

func (longest maxGracePeriod) Bars(r Request) cause.Fact {
	if r.Term.Grace > time.Duration(longest) {
		return cause.AboveMaxGracePeriod{Grace: r.Term.Grace, Max: time.Duration(longest)}
	}
	return nil
}

func (maxGracePeriod) Blocks(Request) (cause.Fact, time.Time) { return nil, time.Time{} }

func (maxGracePeriod) MayBlock(Request) []cause.Fact { return nil }
func (maxGracePeriod) Book(Request)                  {}
func (maxGracePeriod) Unbook(Request)                {}

// RunTimeLimits say how long the Workloads of a ClusterQueue may run, and how long they are safe from preemption.
// They refuse no Workload, so they are not a Rule.
type RunTimeLimits struct {
	// DefaultRunTime is the limit of a Workload that has none of its own.
	DefaultRunTime time.Duration
	// MaxRunTime is the longest limit to which a job's owner may extend it.
	MaxRunTime time.Duration
	// MinRunTime protects a Workload from those of its own queue, and MinRunTimeBeforeReclaim from those of others.
	MinRunTime, MinRunTimeBeforeReclaim time.Duration

	maxPreemptions int32
}

func runTimeLimitsOf(spec *sluice.QueuePolicySpec) RunTimeLimits {
	return RunTimeLimits{
		DefaultRunTime:          wholeSeconds(cmp.Or(spec.DefaultRunTime, spec.MaxRunTime)),
		MaxRunTime:              wholeSeconds(spec.MaxRunTime),
		MinRunTime:              wholeSeconds(spec.MinRunTime),
		MinRunTimeBeforeReclaim: wholeSeconds(cmp.Or(spec.MinRunTimeBeforeReclaim, spec.MinRunTime)),
		maxPreemptions:          ptr.Deref(spec.MaxPreemptions, 0),
	}
}

// wholeSeconds rounds up, since stored times are no finer than a second.
func wholeSeconds(d *metav1.Duration) time.Duration {
	return (ptr.Deref(d, metav1.Duration{}).Duration + time.Second - 1).Truncate(time.Second)
}

// DefaultRunTimeFor returns the limit that a reservation in the queue gives to wl, or 0.
func (l *RunTimeLimits) DefaultRunTimeFor(wl *kueue.Workload) time.Duration {
	if wl.Spec.MaximumExecutionTimeSeconds != nil {
		return 0
	}
	return l.DefaultRunTime
}

// IsLastPreemption reports whether preempting wl once more reaches maxPreemptions, so that it is to be deactivated.
// Each reactivation after that allows as many again.
func (l *RunTimeLimits) IsLastPreemption(wl *kueue.Workload) bool {
	deactivations := int64(workload.Evictions(wl, workload.ReasonDeactivated, workload.CausePreemptionLimit))
	preemptions := int64(workload.Evictions(wl, workload.ReasonPreempted, ""))
	return l.maxPreemptions > 0 && !workload.Is(wl, workload.Finished) && preemptions+1 >= int64(l.maxPreemptions)*(deactivations+1)
}

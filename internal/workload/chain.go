package workload

import (
	"cmp"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Chain sorts the slices of one job.
type Chain struct {
	// Current is the slice that stands for the job, or nil. It has finished only if no other is left.
	Current *kueue.Workload
	// Growth is the unfinished slice that is to replace it, or nil.
	Growth *kueue.Workload
	// Extra are other unfinished slices, as two writers or a crash may leave. Ended are the other finished ones, the oldest first.
	Extra, Ended []*kueue.Workload
}

// ChainOf takes the slices in any order.
func ChainOf(all []*kueue.Workload) (c Chain) {
	var open []*kueue.Workload
	for _, wl := range all {
		if Is(wl, Finished) {
			c.Ended = append(c.Ended, wl)
		} else {
			open = append(open, wl)
		}
	}
	slices.SortFunc(c.Ended, func(a, b *kueue.Workload) int {
		return cmp.Or(Condition(a, Finished).LastTransitionTime.Compare(Condition(b, Finished).LastTransitionTime.Time), byAge(a, b))
	})
	// Those with quota come first. Among them, as among the others, a growth comes after its predecessor.
	rank := func(wl *kueue.Workload) int {
		grows := slices.ContainsFunc(all, func(other *kueue.Workload) bool {
			return Replaces(wl, other) && !Is(other, Finished) && (HasQuota(other) || !HasQuota(wl))
		})
		return slices.Index([]bool{MayRun(wl) && !grows, HasQuota(wl) && !grows, HasQuota(wl), !grows, true}, true)
	}
	slices.SortFunc(open, func(a, b *kueue.Workload) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), byAge(a, b)) })
	for _, wl := range open {
		switch {
		case c.Current == nil:
			c.Current = wl
		case c.Growth == nil && Replaces(wl, c.Current):
			c.Growth = wl
		default:
			c.Extra = append(c.Extra, wl)
		}
	}
	for i, wl := range slices.Backward(c.Ended) {
		if c.Current == nil && !Superseded(wl) {
			c.Current, c.Ended = wl, slices.Delete(c.Ended, i, i+1)
			break
		}
	}
	return c
}

func byAge(a, b *kueue.Workload) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// HandsOver reports whether the growth is admitted, so that the engine is about to finish the current slice.
func (c Chain) HandsOver() bool {
	return c.Growth != nil && HasQuota(c.Growth) && Is(c.Growth, Admitted) && HasQuota(c.Current) && Is(c.Current, Admitted) &&
		!Is(c.Current, Evicted) && c.Current.DeletionTimestamp == nil
}

// Uses reports whether a new slice cannot have that name, because a slice has it or refers to it.
func (c Chain) Uses(name string) bool {
	return slices.ContainsFunc(slices.Concat(c.Ended, c.Extra, []*kueue.Workload{c.Current, c.Growth}), func(wl *kueue.Workload) bool {
		return wl != nil && (wl.Name == name || Predecessor(wl) == name || RunName(wl) == name)
	})
}

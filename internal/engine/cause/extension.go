package cause

import "time"

// These causes say why a running Workload gets no more time.
var (
	NoLimitToExtend  = plain(NotExtended, "It has no time limit")
	LimitReached     = plain(NotExtended, "It has reached its time limit already")
	LimitOnWorker    = plain(NotExtended, "Its time limit is kept by two clusters, and cannot be extended")
	GrowsJustNow     = plain(NotExtended, "It is growing just now; ask again in a moment")
	LimitTooLong     = plain(NotExtended, "Its time limit would be above 2147483647 seconds")
	ExtensionInSlots = plain(NotExtended, "It would delay the job that is next (backfill)")
)

// UnreadableExtension is for a request that names no length of time.
func UnreadableExtension(err error) *Cause {
	return plain(NotExtended, "The request cannot be read: %v", err)
}

// ExtensionAboveMax is for a limit that would pass the maxRunTime.
func ExtensionAboveMax(limit, longest time.Duration) *Cause {
	return plain(NotExtended, "Its time limit would be %s, which is above the maxRunTime of %s", limit, longest)
}

// ExtensionAboveBudget is for more time than is left of a budget.
func ExtensionAboveBudget(f BudgetShort) *Cause {
	return plain(NotExtended, "That takes %s, and %s are left of %s", f.hours(f.Needed), f.hours(f.left()), f.Allowance)
}

// ExtensionInReservation is for a Workload that would still be on reserved nodes when their window opens.
func ExtensionInReservation(r Reservation) *Cause {
	return plain(NotExtended, "It would not have ended before its nodes are kept by %s", r)
}

package cause

import (
	"fmt"
	"time"
)

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Reservation is a NodeReservation that a Workload may not use.
type Reservation struct {
	Name        string
	From, Until time.Time
}

func (r Reservation) String() string {
	return fmt.Sprintf("NodeReservation %q from %s until %s", r.Name, timestamp(r.From), timestamp(r.Until))
}

// WouldCrossReservation means that the Workload fits only on reserved nodes, and would not have ended before their window.
type WouldCrossReservation struct {
	Reservation
	// Open means that the window has begun, so that no shorter limit would help.
	Open bool
	Length
}

func (f WouldCrossReservation) text() string {
	if f.Open {
		return fmt.Sprintf(reservedOpening+"%s", f.Reservation)
	}
	return fmt.Sprintf(reservedOpening+"%s, and it would not have ended by then: it %s", f.Reservation, f.Length)
}

// EndsTooLate reports whether c is about a NodeReservation that has not begun, so that a shorter limit would help.
func (c *Cause) EndsTooLate() bool {
	if c == nil {
		return false
	}
	f, crosses := c.Fact.(WouldCrossReservation)
	return crosses && !f.Open
}

// WithReservations returns c, if it is about quota or nodes, followed by the reservations that keep the Workload off some
// nodes. Those change as time passes, so they are only given to somebody who asks.
func (c *Cause) WithReservations(all []Reservation) *Cause {
	if len(all) == 0 || !c.Is(Quota) && !c.Is(Nodes) && !c.Is(Turn) {
		return c
	}
	if _, says := c.Fact.(WouldCrossReservation); says && len(all) == 1 {
		return c
	}
	names := make([]string, len(all))
	for i, r := range all {
		names[i] = r.String()
	}
	return c.withNote(". It is kept off the nodes of " + List(names, " and "))
}

// StoppedForReservation is for a Workload that is on reserved nodes when their window is open.
func StoppedForReservation(r Reservation) *Cause {
	return plain(NodesReserved, "Stopped because its nodes are kept by %s", r)
}

// StoppedForDrain is for a Workload that runs in a flavor which is being drained.
func StoppedForDrain(flavor string) *Cause {
	return plain(FlavorDrained, "Stopped because flavor %q is on hold and drained", flavor)
}

// AwaitsOverride means that the Workload is too large for the quota as it is, but not for the quota from some time on.
type AwaitsOverride struct{ From time.Time }

func (f AwaitsOverride) text() string {
	return fmt.Sprintf("it needs more than the queue can give until %s"+overrideClosing, timestamp(f.From))
}

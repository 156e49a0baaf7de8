package engine

import (
	"maps"
	"math"
	"slices"
	"time"
)

// instant is a time in Unix seconds, which is as exact as times are stored.
type instant int64

const forever instant = math.MaxInt64

func (t instant) after(d time.Duration) instant { return t + instant(d/time.Second) }

func (t instant) time() time.Time { return time.Unix(int64(t), 0) }

// timeline is the engine's only notion of time. Whatever refuses a Workload until some moment sets a timer here, and the
// first pass from then on wakes the tree.
type timeline struct {
	// now is the time of the last pass.
	now instant
	// timers has only the earliest of each tree, since the searches that it starts set the later ones again.
	timers map[*tree]instant
	// nextSample is when the past usage of a LocalQueue is next due to be sampled.
	nextSample time.Time
}

func (tl *timeline) wakeAt(t *tree, at instant) {
	if earlier, set := tl.timers[t]; !set || at < earlier {
		tl.timers[t] = at
	}
}

// wakeBy is wakeAt for a time that may be zero, which means never.
func (tl *timeline) wakeBy(t *tree, at time.Time) {
	if !at.IsZero() {
		tl.wakeAt(t, instant(at.Add(time.Second-1).Unix()))
	}
}

// advance sets the time, and takes the timers that are due.
func (tl *timeline) advance(now time.Time) (due []*tree) {
	tl.now = instant(now.Unix())
	for t, at := range tl.timers {
		if at <= tl.now {
			delete(tl.timers, t)
			due = append(due, t)
		}
	}
	return due
}

// NextWake returns when Decide may next have something to decide although no object has changed, as of its
// last call. Samples of past usage are not counted: they are taken at whatever call comes next.
func (e *Engine) NextWake() (_ time.Time, due bool) {
	times := slices.Collect(maps.Values(e.time.timers))
	if dates := e.catalog.calendar.datesAfter(e.time.now); len(dates) > 0 {
		times = append(times, dates[0])
	}
	if len(times) == 0 {
		return time.Time{}, false
	}
	return slices.Min(times).time(), true
}

package forecast

import (
	"container/heap"
	"time"
)

// timer is something that happens at a known time.
type timer struct {
	// A timer that has a job is cancelled when the phase of that job ends.
	jobPhase
	at   time.Time
	fire func()
}

// setTimer has fire called at that time, unless j, which may be nil, has started or stopped by then.
func (p *play) setTimer(j *job, at time.Time, fire func()) {
	a := timer{at: at, fire: fire}
	if j != nil {
		a.jobPhase = jobPhase{j, j.phase}
	}
	heap.Push(&p.timers, a)
}

// fireDue fires the timers whose time has come, and reports whether there were any.
func (p *play) fireDue() (fired bool) {
	for at, due := p.timers.next(); due && !at.After(p.now); at, due = p.timers.next() {
		heap.Pop(&p.timers).(timer).fire()
		fired = true
	}
	return fired
}

// timers is a heap, with the earliest first.
type timers []timer

func (a timers) Len() int           { return len(a) }
func (a timers) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a timers) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *timers) Push(x any)        { *a = append(*a, x.(timer)) }

func (a *timers) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// next returns the time of the first timer that is still wanted.
func (a *timers) next() (_ time.Time, due bool) {
	for len(*a) > 0 {
		if first := (*a)[0]; first.job == nil || first.current() {
			return first.at, true
		}
		heap.Pop(a)
	}
	return time.Time{}, false
}

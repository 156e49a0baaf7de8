package forecast

import (
	"container/heap"
	"time"
)

// alarm is something that happens at a known time.
type alarm struct {
	// stint, if it has a job, must still be current.
	stint
	at   time.Time
	ring func()
}

// setAlarm has ring called at that time, unless j, which may be nil, has started or stopped by then.
func (p *play) setAlarm(j *job, at time.Time, ring func()) {
	a := alarm{at: at, ring: ring}
	if j != nil {
		a.stint = stint{j, j.turn}
	}
	heap.Push(&p.alarms, a)
}

// ringDue rings the alarms whose time has come, and reports whether there were any.
func (p *play) ringDue() (rang bool) {
	for at, due := p.alarms.next(); due && !at.After(p.now); at, due = p.alarms.next() {
		heap.Pop(&p.alarms).(alarm).ring()
		rang = true
	}
	return rang
}

// alarms is a heap, with the earliest first.
type alarms []alarm

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)        { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// next returns the time of the first alarm that is still wanted.
func (a *alarms) next() (_ time.Time, due bool) {
	for len(*a) > 0 {
		if first := (*a)[0]; first.job == nil || first.current() {
			return first.at, true
		}
		heap.Pop(a)
	}
	return time.Time{}, false
}

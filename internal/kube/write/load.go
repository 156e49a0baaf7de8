package write

import (
	"sync"
	"time"
)

// A Writer is busy once it has sent busyWrites urgent writes within busyWindow, and until it sends none for a pause.
const (
	busyWrites = 240
	busyWindow = 3 * time.Second
	pause      = 500 * time.Millisecond
)

// An informing write waits this long at most for urgent ones, so that constant load cannot starve it.
const longestYield = 200 * time.Millisecond

// load keeps track of the urgent writes, which are all those not marked by Informing. They queue, start or end jobs.
type load struct {
	mu sync.Mutex
	// sent is a ring of the times of the latest writes, and oldest is the index of the oldest.
	sent     [busyWrites]time.Time
	oldest   int
	inFlight int
	// done is closed when inFlight falls to zero, and is nil while it is zero.
	done chan struct{}
}

func (l *load) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[l.oldest], l.oldest = time.Now(), (l.oldest+1)%busyWrites
	l.inFlight++
	if l.inFlight == 1 {
		l.done = make(chan struct{})
	}
}

func (l *load) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight--
	if l.inFlight == 0 {
		close(l.done)
		l.done = nil
	}
}

func (l *load) awaitUrgent() {
	l.mu.Lock()
	done := l.done
	l.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-time.After(longestYield):
		}
	}
}

// Busy reports whether so many jobs are being queued, started or ended that what only informs should wait a
// few seconds. By then much of it is out of date, and need not be written at all.
func (w *Writer) Busy() bool {
	w.load.mu.Lock()
	defer w.load.mu.Unlock()
	oldest, newest := w.load.sent[w.load.oldest], w.load.sent[(w.load.oldest+busyWrites-1)%busyWrites]
	return time.Since(oldest) < busyWindow && time.Since(newest) < pause
}

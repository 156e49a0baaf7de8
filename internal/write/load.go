package write

import (
	"sync"
	"time"
)

// busyRate is how many writes in a second, of those that start and stop jobs, make a Writer busy.
const busyRate = 50

// load remembers when the latest such writes were sent.
type load struct {
	mu     sync.Mutex
	sent   [busyRate]time.Time
	oldest int
}

func (l *load) note() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[l.oldest], l.oldest = time.Now(), (l.oldest+1)%busyRate
}

// Busy reports whether so many jobs are being queued, started or ended that what only informs should wait a
// few seconds. By then much of it is out of date, and need not be written at all.
func (w *Writer) Busy() bool {
	w.load.mu.Lock()
	defer w.load.mu.Unlock()
	return time.Since(w.load.sent[w.load.oldest]) < time.Second
}

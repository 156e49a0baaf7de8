package write

import (
	"sync"
	"time"
)

// A Writer is busy once it has sent BusyWrites that queue, start or end jobs within BusyWindow, until it pauses.
const (
	BusyWrites = 240
	BusyWindow = 3 * time.Second
	pause      = 500 * time.Millisecond
)

// load remembers when the latest such writes were sent.
type load struct {
	mu     sync.Mutex
	sent   [BusyWrites]time.Time
	oldest int
}

func (l *load) note() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[l.oldest], l.oldest = time.Now(), (l.oldest+1)%BusyWrites
}

// Busy reports whether so many jobs are being queued, started or ended that what only informs should wait a
// few seconds. By then much of it is out of date, and need not be written at all.
func (w *Writer) Busy() bool {
	w.load.mu.Lock()
	defer w.load.mu.Unlock()
	oldest, newest := w.load.sent[w.load.oldest], w.load.sent[(w.load.oldest+BusyWrites-1)%BusyWrites]
	return time.Since(oldest) < BusyWindow && time.Since(newest) < pause
}

package loop

import (
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice/sluice/internal/kube/write"
)

const (
	firstRetry = 5 * time.Millisecond
	// A failure that is not a refusal is expected to pass.
	slowestRetry = 10 * time.Second
	// A refusal lasts until somebody changes something that we may not watch, such as an admission policy or a role.
	slowestAfterRefusal = 5 * time.Minute
)

// Failures remembers the keys whose last try failed. The zero value is ready for use.
type Failures[K comparable] struct {
	mu   sync.Mutex
	keys map[K]failure
}

type failure struct {
	pause time.Duration
	// logged is the last error that was news.
	logged string
}

// Add returns the pause before the next try of key, which doubles each time, and whether err is worth a log line.
func (f *Failures[K]) Add(key K, err error) (pause time.Duration, news bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.keys == nil {
		f.keys = map[K]failure{}
	}
	last, slowest := f.keys[key], slowestRetry
	if write.Denied(err) {
		slowest = slowestAfterRefusal
	}
	last.pause = min(max(2*last.pause, firstRetry), slowest)
	news = !routine(err) && err.Error() != last.logged
	if news {
		last.logged = err.Error()
	}
	f.keys[key] = last
	return last.pause, news
}

// Forget notes that a try of key has succeeded.
func (f *Failures[K]) Forget(key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.keys, key)
}

// routine reports whether err only shows that a cache was behind.
func routine(err error) bool {
	return write.Stale(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

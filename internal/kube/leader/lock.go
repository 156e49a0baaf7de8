package leader

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

const releaseTimeout = 3 * time.Second

var errTermOver = errors.New("the renew deadline has passed")

// lock wraps the Lease for client-go's elector. It records when each successful renewal began, which the elector does
// not tell. The elector has one period for both reading and renewing, so the lock also skips renewals that come early.
type lock struct {
	resourcelock.Interface
	renewEvery, validFor time.Duration
	changed              signal

	mu sync.Mutex
	// renewed is when the last successful renewal began, and zero before the first.
	renewed time.Time
	// over stays true once the term was seen to have ended, because another replica may have led since.
	over bool
}

func (l *lock) won() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.renewed.IsZero()
}

func (l *lock) until() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewed.IsZero() || l.ended() {
		return time.Time{}
	}
	return l.renewed.Add(l.validFor)
}

// ended reports whether a term began and is over. The caller must have locked mu.
func (l *lock) ended() bool {
	l.over = l.over || !l.renewed.IsZero() && time.Since(l.renewed) >= l.validFor
	return l.over
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.validFor/2)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	if record.HolderIdentity != l.Identity() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.over = !l.renewed.IsZero()
		l.changed.send()
	}
	// A standby measures the Lease's duration from the last change of raw. The times in raw are whole seconds, so
	// without the exact one it could miss a renewal.
	return record, strconv.AppendInt(raw, record.RenewTime.UnixMicro(), 10), nil
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(ctx, record, l.Interface.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(ctx, record, l.Interface.Update)
}

func (l *lock) renew(ctx context.Context, record resourcelock.LeaderElectionRecord, store func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	l.mu.Lock()
	ended, early := l.ended(), began.Sub(l.renewed) < l.renewEvery-pollPeriod
	l.mu.Unlock()
	if ended {
		return errTermOver
	}
	if early {
		return nil
	}
	// One request that hangs must leave time for another.
	ctx, cancel := context.WithTimeout(ctx, l.validFor/2)
	defer cancel()
	if err := store(ctx, record); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended() {
		return errTermOver
	}
	l.renewed = began
	l.changed.send()
	return nil
}

// release gives up the right to write, and frees the Lease if it is still ours. The elector must have stopped.
// The elector's own release is not used, because that may clear the Lease of a successor.
func (l *lock) release(ctx context.Context) error {
	l.mu.Lock()
	l.renewed, l.over = time.Time{}, false
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := l.Interface.Get(ctx)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity, record.RenewTime = "", metav1.Now()
		return l.Interface.Update(ctx, *record)
	})
}

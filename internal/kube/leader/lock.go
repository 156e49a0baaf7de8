package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

const releaseTimeout = 3 * time.Second

var errTermOver = errors.New("another replica may have led since this one did")

// lock wraps the Lease for client-go's elector. It records when each successful renewal began, which the elector does
// not tell. The elector has one period for both reading and renewing, so the lock also skips renewals that come early.
type lock struct {
	resourcelock.Interface
	renewEvery, validFor time.Duration
	changed              signal

	mu sync.Mutex
	// renewed is when the last successful renewal began, and zero before the first.
	renewed time.Time
	// ended, once set, says why this process must not lead again.
	ended error
	// lapsed is when a renewal last came after the right to write had run out, and regained is closed by each such renewal.
	lapsed   time.Time
	regained chan struct{}
	// other is whether the Lease was last seen with another holder that renews it, and missing since when it has been gone.
	other   bool
	missing time.Time
	// failing is whether the last renewal failed.
	failing bool
}

func (l *lock) won() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.renewed.IsZero()
}

func (l *lock) until() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewed.IsZero() || l.ended != nil {
		return time.Time{}
	}
	return l.renewed.Add(l.validFor)
}

func (l *lock) whyEnded() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended
}

// paused reports whether this process has the Lease, as far as it knows, but has not renewed it in time. The caller must have locked mu.
func (l *lock) paused() bool { return !l.renewed.IsZero() && time.Since(l.renewed) >= l.validFor }

// regain returns once a term is not paused, or ctx has ended.
func (l *lock) regain(ctx context.Context) {
	l.mu.Lock()
	if l.regained == nil {
		l.regained = make(chan struct{})
	}
	paused, regained := l.paused(), l.regained
	l.mu.Unlock()
	if paused {
		select {
		case <-regained:
		case <-ctx.Done():
		}
	}
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.validFor/2)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.changed.send()
	switch {
	case errors.Is(err, ErrRestored):
		l.ended = ErrRestored
	case apierrors.IsNotFound(err) && l.paused(), err == nil && record.HolderIdentity != l.Identity() && !l.renewed.IsZero():
		l.ended = cmp.Or(l.ended, fmt.Errorf("lost the Lease %s", l.Describe()))
	case apierrors.IsNotFound(err):
		l.missing = cmp.Or(l.missing, time.Now())
	}
	if err != nil {
		return nil, nil, err
	}
	l.other, l.missing = record.HolderIdentity != "" && record.HolderIdentity != l.Identity() && !record.RenewTime.IsZero(), time.Time{}
	// A standby measures the Lease's duration from the last change of raw. The times in raw are whole seconds, so
	// without the exact one it could miss a renewal.
	return record, strconv.AppendInt(raw, record.RenewTime.UnixMicro(), 10), nil
}

// Create makes the Lease, also after somebody has deleted it. A standby first waits until the leader that it last saw may no longer write,
// which gives that leader time to create the Lease again.
func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	tooSoon := l.other && time.Since(l.missing) < l.validFor
	l.mu.Unlock()
	if tooSoon {
		return errors.New("the Lease was deleted, and its holder may still be writing")
	}
	return l.renew(ctx, record, l.Interface.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(ctx, record, l.Interface.Update)
}

func (l *lock) renew(ctx context.Context, record resourcelock.LeaderElectionRecord, store func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	l.mu.Lock()
	ended, early := l.ended != nil, began.Sub(l.renewed) < l.renewEvery-pollPeriod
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
	err := store(ctx, record)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && !l.failing && !apierrors.IsConflict(err) {
		klog.Background().Error(err, "Cannot write the Lease. A leader pauses if that lasts", "lease", l.Describe())
	}
	l.failing = err != nil
	if l.failing {
		return err
	}
	if l.paused() {
		// The write was conditional on a Lease that still named us, so nobody else has led meanwhile.
		l.lapsed = time.Now()
	}
	l.renewed = began
	if l.regained != nil {
		close(l.regained)
		l.regained = nil
	}
	l.changed.send()
	return nil
}

// release gives up the right to write, and frees the Lease if it is still ours. The elector must have stopped.
// The elector's own release is not used, because that may clear the Lease of a successor.
func (l *lock) release(ctx context.Context) error {
	l.mu.Lock()
	l.renewed = time.Time{}
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := l.Interface.Get(ctx)
		// A restored Lease is left to expire, since its old version is what tells the standby of the restore.
		if apierrors.IsNotFound(err) || errors.Is(err, ErrRestored) {
			return nil
		}
		if err != nil || record.HolderIdentity != l.Identity() {
			return err
		}
		record.HolderIdentity, record.RenewTime = "", metav1.Now()
		return l.Interface.Update(ctx, *record)
	})
}

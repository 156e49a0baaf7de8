package leader

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// slowLease stands in for a Lease whose server takes a chosen time, which a real one cannot be made to.
type slowLease struct {
	resourcelock.Interface
	takes   time.Duration
	err     error
	holder  string
	updates int
}

func (s *slowLease) Identity() string { return "us" }

func (s *slowLease) Describe() string { return "lease" }

func (s *slowLease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: s.holder}, nil, nil
}

func (s *slowLease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	time.Sleep(s.takes)
	s.updates++
	s.holder = record.HolderIdentity
	return s.err
}

func withHeldLock(t *testing.T, test func(t *testing.T, l *lock, lease *slowLease, renew func() error)) {
	synctest.Test(t, func(t *testing.T) {
		lease := new(slowLease)
		l := &lock{Interface: lease, renewEvery: 2 * time.Second, validFor: 10 * time.Second}
		renew := func() error { return l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"}) }
		if !l.until().IsZero() {
			t.Fatal("a standby may write")
		}
		if err := renew(); err != nil {
			t.Fatal(err)
		}
		test(t, l, lease, renew)
	})
}

func TestTheRightToWriteCountsFromWhenASuccessfulRenewalBegan(t *testing.T) {
	withHeldLock(t, func(t *testing.T, l *lock, lease *slowLease, renew func() error) {
		time.Sleep(2 * time.Second)
		want := time.Now().Add(10 * time.Second)
		lease.takes = 3 * time.Second
		if err := renew(); err != nil || !l.until().Equal(want) {
			t.Errorf("after a slow renewal (%v) the right ends at %v, want %v", err, l.until(), want)
		}
		lease.err = errors.New("refused")
		if err := renew(); err == nil || !l.until().Equal(want) {
			t.Errorf("after a failed renewal (%v) the right ends at %v, want %v", err, l.until(), want)
		}
	})
}

func TestPollingDoesNotRenew(t *testing.T) {
	withHeldLock(t, func(t *testing.T, l *lock, lease *slowLease, renew func() error) {
		want := l.until()
		time.Sleep(time.Second)
		if err := renew(); err != nil || lease.updates != 1 || !l.until().Equal(want) {
			t.Errorf("got %v, %d updates and a right until %v, want one update and %v", err, lease.updates, l.until(), want)
		}
	})
}

func TestALapsedTermNeverResumes(t *testing.T) {
	for name, lapse := range map[string]func(*lock, *slowLease){
		"frozen past the deadline":    func(*lock, *slowLease) { time.Sleep(10 * time.Second) },
		"answered after the deadline": func(_ *lock, lease *slowLease) { time.Sleep(8 * time.Second); lease.takes = 3 * time.Second },
		"seen in other hands": func(l *lock, lease *slowLease) {
			lease.holder = "them"
			_, _, _ = l.Get(context.Background())
		},
	} {
		t.Run(name, func(t *testing.T) {
			withHeldLock(t, func(t *testing.T, l *lock, lease *slowLease, renew func() error) {
				lapse(l, lease)
				if err := renew(); !errors.Is(err, errTermOver) || !l.until().IsZero() {
					t.Errorf("got %v and a right until %v, want none", err, l.until())
				}
			})
		})
	}
}

func TestReleaseLeavesASuccessorsLease(t *testing.T) {
	for holder, want := range map[string]string{"us": "", "them": "them"} {
		withHeldLock(t, func(t *testing.T, l *lock, lease *slowLease, _ func() error) {
			lease.holder = holder
			if err := l.release(t.Context()); err != nil || lease.holder != want || !l.until().IsZero() {
				t.Errorf("got %v, holder %q and a right until %v, want holder %q and no right", err, lease.holder, l.until(), want)
			}
		})
	}
}

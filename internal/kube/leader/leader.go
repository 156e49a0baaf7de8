// Package leader decides when this replica may write. A process leads at most once: it waits until no
// Kueue is running and it holds the Lease, and must exit when either stops being so, because what it has
// in memory may then be wrong.
package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

const (
	// A standby asks for the Lease at intervals of up to 2.2 times this, which bounds a takeover.
	pollPeriod = 300 * time.Millisecond
	// How soon the controllers are told to stop. Their writes end sooner, by Until.
	watchdogPeriod = 100 * time.Millisecond
)

// Options configure an Election.
type Options struct {
	// Elect is false for a single replica that needs no Lease.
	Elect bool
	// Namespace and Name are those of the Lease, and Identity is unique to this process.
	Namespace, Name, Identity string
	// The leader renews every RetryPeriod and gives up after RenewDeadline; a standby waits for LeaseDuration.
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	// KueueLease is the name of the Lease that a running Kueue renews. It counts only in KueueNamespaces,
	// or anyone who may create a Lease could stop all queues.
	KueueLease      string
	KueueNamespaces []string
}

// Election is one process's bid to lead.
type Election struct {
	opts  Options
	kueue *kueueWatch
	lock  *lock
}

// New returns an Election. The client should have a rate limit of its own, so that no load delays a renewal.
func New(client kubernetes.Interface, opts Options) (*Election, error) {
	kueue, err := watchKueue(client, opts.KueueLease, opts.KueueNamespaces)
	if err != nil {
		return nil, err
	}
	return &Election{opts: opts, kueue: kueue, lock: &lock{
		Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: opts.Namespace, Name: opts.Name},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: opts.Identity},
		},
		renewEvery: opts.RetryPeriod,
		validFor:   opts.RenewDeadline,
	}}, nil
}

// Until returns the moment at which the right to write ends, which is in the past if there is none.
func (e *Election) Until() time.Time {
	switch {
	case e.kueue.running() != "":
		return time.Time{}
	case e.opts.Elect:
		return e.lock.until()
	default:
		return time.Now().Add(time.Hour)
	}
}

// Run waits for this replica's turn and calls lead, which must return soon after its context ends. The
// Lease is kept until it has, then released. Run returns nil only if ctx ended or lead returned nil.
func (e *Election) Run(ctx context.Context, lead func(context.Context) error) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { e.kueue.informer.RunWithContext(background) })

	for e.kueue.awaitAbsence(ctx) {
		resign, err := e.campaign(background)
		if err != nil {
			return err
		}
		await(ctx, func() bool { return !e.opts.Elect || e.lock.won() || e.kueue.running() != "" })
		if ctx.Err() == nil && e.kueue.running() == "" {
			defer resign()
			return e.leadUntilLost(ctx, lead)
		}
		resign()
	}
	return nil
}

// campaign tries to take the Lease and then renews it, until resign is called.
func (e *Election) campaign(ctx context.Context) (resign func(), err error) {
	if !e.opts.Elect {
		return func() {}, nil
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          e.lock,
		LeaseDuration: e.opts.LeaseDuration,
		RenewDeadline: e.opts.RenewDeadline,
		RetryPeriod:   min(pollPeriod, e.opts.RetryPeriod),
		// The lock knows sooner and more exactly than these do.
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the leader election: %w", err)
	}
	electing, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { elector.Run(electing) })
	return func() {
		stop()
		running.Wait()
		if err := e.lock.release(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot release the Lease, so a standby will wait for it to expire")
		}
	}, nil
}

func (e *Election) leadUntilLost(ctx context.Context, lead func(context.Context) error) error {
	klog.FromContext(ctx).Info("Leading")
	term, end := context.WithCancel(ctx)
	defer end()
	var (
		watchdog sync.WaitGroup
		lost     error
	)
	watchdog.Go(func() {
		await(term, func() bool { lost = e.lost(); return lost != nil })
		end()
	})
	err := lead(term)
	end()
	watchdog.Wait()
	return errors.Join(lost, err)
}

// lost returns why this replica may not write, or nil if it may.
func (e *Election) lost() error {
	if lease := e.kueue.running(); lease != "" {
		return fmt.Errorf("stopped leading: Kueue is running and renews its Lease %s", lease)
	}
	if time.Until(e.Until()) <= 0 {
		return fmt.Errorf("stopped leading: lost the Lease %s", e.lock.Describe())
	}
	return nil
}

// await returns true once done does, and false if ctx ends first.
func await(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil {
		if done() {
			return true
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchdogPeriod):
		}
	}
	return false
}

// Package outage delays the operator's requests while the API server is away, and lets them go the moment that it is back.
// If they failed instead, every informer and loop would back off, and stay idle for up to a minute after the outage.
package outage

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/klog/v2"
)

const (
	// The probe runs this often while the server is up, since a network that drops packets gives no error.
	probePeriod  = 3 * time.Second
	probeTimeout = 5 * time.Second
	retryPeriod  = 200 * time.Millisecond
	// A server that has just started answers 403, 404 or 429 until it has read its roles and CRDs. After this long it means it.
	warmUp = 5 * time.Second
)

// Gate is what the clients of one API server share.
type Gate struct {
	// wrapped are the connections of the clients that wait at the gate. The others are those of the probe and the Lease.
	wrapped, others *connrotation.Dialer
	// suspect asks Run for a probe, and is told whether the server is up.
	suspect chan chan bool

	mu sync.Mutex
	// opened is closed when the present outage ends. It is nil while there is none.
	opened chan struct{}
	ended  time.Time
}

// New returns a Gate that is closed until its first probe has been answered.
func New() *Gate {
	dial := (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	return &Gate{wrapped: connrotation.NewDialer(dial), others: connrotation.NewDialer(dial), suspect: make(chan chan bool), opened: make(chan struct{})}
}

// Wrap returns a copy of config whose requests wait at the gate.
func (g *Gate) Wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Dial = g.wrapped.DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{g, next} })
	return config
}

// Bypass returns a copy of config whose requests pass. Its connections are still replaced when they seem dead.
func (g *Gate) Bypass(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Dial = g.others.DialContext
	return config
}

// Closed reports whether there is an outage.
func (g *Gate) Closed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened != nil
}

// LastClosed returns when the gate was last closed, which is now during an outage.
func (g *Gate) LastClosed() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		return time.Now()
	}
	return g.ended
}

// Run calls probe until ctx ends, and keeps the gate closed while that fails. It must send a request of a client from Bypass.
func (g *Gate) Run(ctx context.Context, probe func(context.Context) error) {
	var (
		// down is whether there is an outage, and refusedSince when the server first answered in it.
		down, timedOut bool
		refusedSince   time.Time
		asking         chan bool
	)
	for {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(limited)
		cancel()
		if ctx.Err() != nil {
			return
		}
		status, _ := errors.AsType[*apierrors.StatusError](err)
		refused := status != nil && status.ErrStatus.Code < http.StatusInternalServerError
		if !refused {
			refusedSince = time.Time{}
		} else if refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		up, pause := err == nil || refused && (!down || time.Since(refusedSince) > warmUp), probePeriod
		switch {
		case up && down:
			klog.FromContext(ctx).Info("The API server is back")
		case !up && !down:
			klog.FromContext(ctx).Error(err, "The API server does not answer, and requests wait until it does")
		}
		if !up {
			pause = retryPeriod
			if errors.Is(err, context.DeadlineExceeded) {
				timedOut = true
				g.others.CloseAll()
			}
		} else if timedOut {
			// After packets were dropped, an old connection may stay silent for as long again.
			timedOut = false
			g.wrapped.CloseAll()
		}
		down = !up
		g.set(up)
		if asking != nil {
			asking <- up
		}
		select {
		case <-ctx.Done():
			return
		case asking = <-g.suspect:
		case <-time.After(pause):
			asking = nil
		}
	}
}

func (g *Gate) set(up bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case up && g.opened != nil:
		close(g.opened)
		g.opened, g.ended = nil, time.Now()
	case !up && g.opened == nil:
		g.opened = make(chan struct{})
	}
}

// await returns once the gate is open.
func (g *Gate) await(ctx context.Context) error {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened == nil {
		return nil
	}
	select {
	case <-opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// outageSince reports whether a request that was sent at that time, and has failed, met an outage.
func (g *Gate) outageSince(ctx context.Context, sent time.Time) bool {
	if g.LastClosed().After(sent) {
		return true
	}
	answer := make(chan bool, 1)
	select {
	case g.suspect <- answer:
	case <-ctx.Done():
		return false
	}
	select {
	case up := <-answer:
		return !up || g.LastClosed().After(sent)
	case <-ctx.Done():
		return false
	}
}

type transport struct {
	gate *Gate
	next http.RoundTripper
}

// RoundTrip sends a read again if it has met an outage. A write is never repeated here, since it may have been stored.
func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	for ctx := request.Context(); ; {
		if err := t.gate.await(ctx); err != nil {
			return nil, err
		}
		sent := time.Now()
		response, err := t.next.RoundTrip(request)
		failed := err != nil || response.StatusCode >= http.StatusInternalServerError
		if !failed || request.Method != http.MethodGet || !t.gate.outageSince(ctx, sent) {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}
}

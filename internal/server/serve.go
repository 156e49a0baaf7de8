// Package server runs the operator's listeners, and has the handlers that are about the process itself:
// probes, profiles and metrics.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
)

const (
	// The API server waits 30 s at most for a webhook.
	readTimeout = 30 * time.Second
	// Longer than a Go client keeps an idle connection, so that it never reuses one that we are closing.
	idleTimeout  = 2 * time.Minute
	drainTimeout = 10 * time.Second
	// After it is told to stop, a listener closes once it has had no request for this long.
	quietPeriod = 300 * time.Millisecond
)

// Serve answers on listener with handler until ctx ends, and returns once the requests in flight are answered.
// The API server does not repeat a webhook call whose connection was closed under it. So before the listener
// closes, it goes on answering for a moment with "Connection: close", which makes busy clients hang up by themselves.
func Serve(ctx context.Context, name string, listener net.Listener, handler http.Handler) error {
	logger := klog.FromContext(ctx).WithName(name)
	var lastRequest atomic.Int64
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			lastRequest.Store(time.Now().UnixNano())
			if ctx.Err() != nil {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ReadTimeout: readTimeout,
		IdleTimeout: idleTimeout,
		ErrorLog:    klog.NewStandardLogger("INFO"),
		BaseContext: func(net.Listener) context.Context { return klog.NewContext(context.WithoutCancel(ctx), logger) },
	}
	logger.Info("Listening", "address", listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving %s: %w", name, err)
	case <-ctx.Done():
	}
	latest := time.Now().Add(drainTimeout / 2)
	untilQuiet := func() time.Duration {
		return min(time.Until(latest), quietPeriod-time.Since(time.Unix(0, lastRequest.Load())))
	}
	for untilQuiet() > 0 {
		time.Sleep(untilQuiet())
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	err := server.Shutdown(drain)
	if errors.Is(err, context.DeadlineExceeded) {
		logger.Info("Cutting off requests that did not finish")
		err = server.Close()
	}
	<-failed
	return err
}

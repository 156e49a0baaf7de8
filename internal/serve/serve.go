// Package serve runs the operator's listeners, and holds the handlers that are about the process itself:
// probes, profiles and the guard of the metrics.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/klog/v2"
)

const (
	// The API server waits 30 s at most for a webhook.
	readTimeout = 30 * time.Second
	// Longer than a Go client keeps an idle connection, so that it never reuses one that we are closing.
	idleTimeout  = 2 * time.Minute
	drainTimeout = 10 * time.Second
)

// Listener is a bound address that answers once it is served.
type Listener struct {
	name     string
	listener net.Listener
}

// Listen binds address at once, so that a port that is taken stops the start. With a nil config it speaks
// plain HTTP.
func Listen(name, address string, config *tls.Config) (*Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listening for %s: %w", name, err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	return &Listener{name: name, listener: listener}, nil
}

// Serve answers with handler until ctx ends, and returns once the requests in flight are answered.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	logger := klog.FromContext(ctx).WithName(l.name)
	server := &http.Server{
		Handler:     handler,
		ReadTimeout: readTimeout,
		IdleTimeout: idleTimeout,
		ErrorLog:    klog.NewStandardLogger("INFO"),
		BaseContext: func(net.Listener) context.Context { return klog.NewContext(context.WithoutCancel(ctx), logger) },
	}
	logger.Info("Listening", "address", l.listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving %s: %w", l.name, err)
	case <-ctx.Done():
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

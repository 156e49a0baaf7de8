// Package dashboard is the page of kubectl sluice dashboard, and the server behind it. The page asks for
// the view that is open, and the server reads that with its user's credentials. It changes and keeps nothing.
package dashboard

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// timeout bounds all the requests to the cluster that one answer needs.
const timeout = 30 * time.Second

// The page is plain ES modules, so it needs no build step.
//
//go:embed page
var files embed.FS

const indexFile = "page/index.html"

// Options say what a dashboard shows, and where.
type Options struct {
	// Port is on 127.0.0.1. With 0, a free one is taken.
	Port uint16
	// Context is what the page calls the cluster.
	Context string
	// Namespace is the user's own. With Widen, all are shown if the user may list their Workloads.
	Namespace string
	Widen     bool
}

// Server is a dashboard that is listening on its port.
type Server struct {
	listener net.Listener
	key      string
	source   *source
}

// Listen opens the dashboard's port. It fails at once if the cluster does not answer or the port is taken.
func Listen(ctx context.Context, config *rest.Config, opts Options) (*Server, error) {
	source, err := newSource(ctx, config, opts)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(opts.Port))))
	if err != nil {
		return nil, fmt.Errorf("opening the dashboard's port: %w", err)
	}
	return &Server{listener: listener, key: rand.Text(), source: source}, nil
}

// URL is the address to open. Whoever has it can read what the page shows.
func (s *Server) URL() string { return fmt.Sprintf("http://%s/#key=%s", s.listener.Addr(), s.key) }

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{Handler: s.handler(), ReadHeaderTimeout: timeout, IdleTimeout: timeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(pageForBadAddresses{s.listener}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /page/", http.FileServerFS(files))
	mux.Handle("GET /api/session", requireKey(s.key, answer(s.source.session)))
	view := func(path string, read http.Handler) { mux.Handle("GET /api"+path, requireKey(s.key, read)) }
	view("/queues", answer(s.source.queues))
	view("/queues/{queue}", answer(s.source.queue))
	view("/jobs", answer(s.source.allJobs))
	view("/jobs/{namespace}/{workload}", answer(s.source.job))
	view("/users", answer(s.source.users))
	view("/history", answer(s.source.history))
	view("/find/{name}", answer(s.source.find))
	view("/nodes", answer(s.source.nodes))
	view("/clusters", answer(s.source.clusters))
	view("/usage", answer(s.source.usage))
	mux.Handle("GET /api/", http.NotFoundHandler())
	// Every other address gets the page, which knows its own views.
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, indexFile) })
	return guard(mux)
}

type problem struct {
	Message string `json:"message"`
}

// answer serves the result of read as JSON. Each kind of failure that the page shows differently gets its own HTTP status.
func answer[T any](read func(context.Context, *http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The page shows each failure. client-go would also log one in the terminal whenever a reader leaves a view early.
		ctx, cancel := context.WithTimeout(logr.NewContext(r.Context(), logr.Discard()), timeout)
		defer cancel()
		switch result, err := read(ctx, r); {
		case err == nil:
			reply(w, http.StatusOK, result)
		case apierrors.IsForbidden(err):
			reply(w, http.StatusForbidden, problem{err.Error()})
		case apierrors.IsNotFound(err):
			reply(w, http.StatusNotFound, problem{err.Error()})
		case apierrors.IsBadRequest(err):
			reply(w, http.StatusBadRequest, problem{err.Error()})
		default:
			reply(w, http.StatusBadGateway, problem{err.Error()})
		}
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the browser has gone.
}

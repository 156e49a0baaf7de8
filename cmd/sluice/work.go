package main

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/server"
)

// A cache whose kind or rights have just gone would never catch up.
const freshTimeout = 10 * time.Second

// debugHandler serves Go's profiles, and at /debug/work what the leader has yet to do. With ?fresh, the reply
// waits until the caches have everything that was stored before the request.
func (o *operator) debugHandler(controllers *controllers) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", server.Profiles())
	mux.HandleFunc("GET /debug/work", func(w http.ResponseWriter, r *http.Request) {
		if !o.leading.Load() {
			http.Error(w, "This replica does not lead", http.StatusServiceUnavailable)
			return
		}
		if r.URL.Query().Has("fresh") {
			ctx, cancel := context.WithTimeout(r.Context(), freshTimeout)
			defer cancel()
			var group errgroup.Group
			group.Go(func() error { return o.catchUp(ctx, controllers) })
			group.Go(func() error { return controllers.registry.CatchUp(ctx) })
			group.Go(func() error { return controllers.pods.CatchUp(ctx, o.clients.metadata) })
			if err := group.Wait(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct { // It fails only if the caller has gone.
			Busy bool        `json:"busy"`
			Work []loop.Work `json:"work"`
		}{o.writer.Busy(), o.tracker.Work()})
	})
	return mux
}

// catchUp returns once the caches that the engine reads are as fresh as a live read made after the call.
func (o *operator) catchUp(ctx context.Context, controllers *controllers) error {
	if err := o.caches.catchUp(ctx, o.clients.metadata); err != nil {
		return err
	}
	return controllers.nodes.CatchUp(ctx, o.clients.metadata, o.settings.Controller.CacheSyncTimeout.Duration)
}

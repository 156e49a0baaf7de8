package server

import (
	"fmt"
	"net/http"
	"net/http/pprof"
)

// Probes answers the kubelet. The process is live while it answers at all, since it exits on whatever it
// cannot recover from. It is ready while ready returns nil; otherwise the error is the reply.
func Probes(livePath, readyPath string, ready func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case livePath:
		case readyPath:
			if err := ready(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		default:
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

// Profiles serves Go's profiles under /debug/pprof/.
func Profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}

package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/server/auth"
)

const (
	metricsPath   = "/metrics"
	reviewTimeout = 10 * time.Second
)

// Metrics serves the series of gatherer at /metrics. A caller needs a bearer token whose user may get that path on
// the API server. Anyone who reaches the port can make client send requests, so it should have a rate limit of its own.
func Metrics(client kubernetes.Interface, gatherer prometheus.Gatherer) http.Handler {
	series := promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{
		ErrorLog:      klog.NewStandardLogger("ERROR"),
		ErrorHandling: promhttp.ContinueOnError,
	})
	rights, mux := auth.New(client, auth.Keep{}), http.NewServeMux()
	mux.HandleFunc("GET "+metricsPath, func(w http.ResponseWriter, r *http.Request) {
		if authorize(w, r, client, rights) {
			series.ServeHTTP(w, r)
		}
	})
	return mux
}

// authorize reports whether the caller may read the metrics, and otherwise tells it why not.
func authorize(w http.ResponseWriter, r *http.Request, client kubernetes.Interface, rights *auth.Rights) bool {
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	user, err := authenticate(ctx, client, r.Header.Get("Authorization"))
	var allowed bool
	if user != nil {
		allowed, err = rights.AllowPath(ctx, *user, metricsPath)
	}
	switch {
	case err != nil:
		klog.FromContext(ctx).Error(err, "Cannot check who asks for the metrics")
		http.Error(w, "The API server did not review the token", http.StatusServiceUnavailable)
	case user == nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "A valid bearer token is required", http.StatusUnauthorized)
	case !allowed:
		http.Error(w, fmt.Sprintf("%s may not get %s: bind it to the ClusterRole sluice-metrics-reader", user.Username, metricsPath), http.StatusForbidden)
	}
	return allowed
}

// authenticate returns the user of an Authorization header, or nil if it has no valid token.
func authenticate(ctx context.Context, client kubernetes.Interface, header string) (*authenticationv1.UserInfo, error) {
	words := strings.Fields(header)
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return nil, nil
	}
	return auth.Bearer(ctx, client, words[1])
}

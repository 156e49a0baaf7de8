package operator_test

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/cluster"
)

func TestMetricsAreForReadersOnly(t *testing.T) {
	e := suite.Parallel(t)
	operator := e.Cluster.Operators()[0]
	reader := token(e, "reader", "sluice-metrics-reader")
	e.Eventually("the series", func() error {
		return contains(scrape(e, operator, reader), "200 OK", "kueue_build_info{", "go_goroutines", "process_cpu_seconds_total",
			`workqueue_adds_total{controller="certificates",name="certificates"}`, "workqueue_depth{", "workqueue_work_duration_seconds_count{",
			`rest_client_requests_total{code="200"`, "rest_client_request_duration_seconds_count{", "rest_client_rate_limiter_duration_seconds_count{")
	})
	for token, want := range map[string]string{
		"":                                     "401 Unauthorized",
		"made-up":                              "401 Unauthorized",
		token(e, "user", "sluice-batch-admin"): "403 Forbidden",
	} {
		if got := scrape(e, operator, token); !strings.HasPrefix(got, want) || strings.Contains(got, "go_goroutines") {
			t.Errorf("got %.200s, want %s", got, want)
		}
	}
}

func TestProbes(t *testing.T) {
	e := suite.Parallel(t)
	address := e.Cluster.Operators()[0].Address("health")
	for path, want := range map[string]string{"/healthz": "200 OK", "/readyz": "200 OK", "/metrics": "404", "/debug/pprof/": "404"} {
		e.Must(contains(get("http://"+address+path, "", nil), want))
	}
}

func TestListenersFollowTheConfiguration(t *testing.T) {
	e := suite.Serial(t)
	probes, profiles, webhooks := freeAddress(e.Env), freeAddress(e.Env), freeAddress(e.Env)
	startUnready(e.Env, cluster.OperatorOptions{
		Flags: []string{"--health-probe-bind-address=" + probes, "--webhook-bind-address=" + webhooks, "--metrics-bind-address=0"},
		Config: header + fmt.Sprintf(`
pprofBindAddress: %s
health: {readinessEndpointName: ready, livenessEndpointName: /alive}
tls: {minVersion: VersionTLS13, curvePreferences: [24]}
`, profiles)})
	e.Eventually("readiness", func() error { return contains(get("http://"+probes+"/ready", "", nil), "200 OK") })
	e.Must(contains(get("http://"+probes+"/alive", "", nil), "200 OK"))
	e.Must(contains(get("http://"+probes+"/readyz", "", nil), "404"))
	e.Must(contains(get("http://"+profiles+"/debug/pprof/goroutine?debug=1", "", nil), "goroutine profile"))

	for name, tc := range map[string]struct {
		version  uint16
		curve    tls.CurveID
		accepted bool
	}{
		"as configured":  {tls.VersionTLS13, tls.CurveP384, true},
		"an old version": {tls.VersionTLS12, tls.CurveP384, false},
		"another curve":  {tls.VersionTLS13, tls.CurveP256, false},
	} {
		config := trusting(certificateSecret(e.Env).Data["ca.crt"], webhookHost)
		config.MaxVersion, config.CurvePreferences = tc.version, []tls.CurveID{tc.curve}
		if _, err := handshake(webhooks, config); (err == nil) != tc.accepted {
			t.Errorf("%s: the handshake gave %v", name, err)
		}
	}
}

package server

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type brokenCollector struct{}

func (brokenCollector) Describe(chan<- *prometheus.Desc) {}

func (brokenCollector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.NewInvalidMetric(prometheus.NewDesc("lost", "", nil, nil), errors.New("broken"))
}

func TestSeriesAndErrorsArriveInGzip(t *testing.T) {
	for want, collector := range map[string]prometheus.Collector{"\nanswer 0\n": prometheus.NewGauge(prometheus.GaugeOpts{Name: "answer"}), "broken": brokenCollector{}} {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector)
		server := httptest.NewServer(inFastGzip(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
		response, err := http.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil || !response.Uncompressed || !strings.Contains(string(body), want) {
			t.Errorf("got %q and %v, in gzip: %t; want %q", body, err, response.Uncompressed, want)
		}
		server.Close()
	}
}

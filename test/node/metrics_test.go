//go:build node

package node

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// endpoint is how the shipped ServiceMonitor tells Prometheus to scrape.
type endpoint struct {
	Port, Scheme  string
	Authorization struct{ Credentials corev1.SecretKeySelector }
	TLSConfig     struct {
		ServerName string
		CA         struct{ Secret corev1.SecretKeySelector }
	}
}

// applyMonitoring creates the shipped account for scraping. No Prometheus Operator is here to take the
// ServiceMonitor, so its endpoint is returned.
func (e *env) applyMonitoring() (found endpoint) {
	e.T.Helper()
	text, err := os.ReadFile(filepath.Join(root, "manifests/monitoring/scrape.yaml"))
	e.Must(err)
	var others []string
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var object struct {
			Kind string
			Spec struct{ Endpoints []endpoint }
		}
		e.Must(yaml.Unmarshal([]byte(document), &object))
		if object.Kind == "ServiceMonitor" {
			found = object.Spec.Endpoints[0]
		} else {
			others = append(others, document)
		}
	}
	path := filepath.Join(e.shared, "scrape.yaml")
	e.Must(os.WriteFile(path, []byte(strings.Join(others, "\n---\n")), 0o600))
	_, err = e.Cluster.Kubectl(e.Ctx, "apply", "--filename", path)
	e.Must(err)
	return found
}

// secret waits for a value in one of the operator's Secrets.
func (e *env) secret(selector corev1.SecretKeySelector) (value []byte) {
	e.T.Helper()
	e.Eventually("Secret "+selector.Name, func() error {
		value = harness.Get(e.Env, e.Kube.CoreV1().Secrets(cluster.Namespace), selector.Name).Data[selector.Key]
		if len(value) == 0 {
			return errors.New("it has no " + selector.Key)
		}
		return nil
	})
	return value
}

func TestOnlyTheMetricsRoleScrapesThroughTheService(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	e.Queue("main", "cpu=10m")
	e.Job("counted", "main", script("true"))
	e.awaitEnd("counted", batchv1.JobComplete)

	monitor := e.applyMonitoring()
	service := harness.Get(e.Env, e.Kube.CoreV1().Services(cluster.Namespace), "sluice-metrics").Spec
	e.Must(harness.Differ(service.Ports[0].Name, monitor.Port))
	url := monitor.Scheme + "://" + net.JoinHostPort(service.ClusterIP, strconv.Itoa(int(service.Ports[0].Port))) + "/metrics"
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(e.secret(monitor.TLSConfig.CA.Secret))
	// kube-proxy picks a replica for each connection.
	client := &http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: authorities, ServerName: monitor.TLSConfig.ServerName},
	}}
	scrape := func(token string) (code int, body string) {
		request, err := http.NewRequestWithContext(e.Ctx, http.MethodGet, url, nil)
		e.Must(err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := client.Do(request)
		e.Must(err)
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		e.Must(err)
		return response.StatusCode, string(text)
	}

	token := string(e.secret(monitor.Authorization.Credentials))
	for _, series := range []string{
		`kueue_admitted_workloads_total\{cluster_queue="` + e.Name("main") + `".*replica_role="leader".*\} 1`,
		`sluice_leader(\{.*\})? 0`,
	} {
		pattern := regexp.MustCompile("(?m)^" + series + "$")
		e.Eventually("a replica to show "+series, func() error {
			if code, body := scrape(token); code != http.StatusOK || !pattern.MatchString(body) {
				return fmt.Errorf("the last answer was %d: %.200s", code, body)
			}
			return nil
		})
	}

	unbound, err := e.Cluster.ConfigFor(e.Ctx, e.Namespace, "default")
	e.Must(err)
	for token, want := range map[string]int{"": http.StatusUnauthorized, unbound.BearerToken: http.StatusForbidden} {
		if code, body := scrape(token); code != want || strings.Contains(body, "kueue_") {
			t.Errorf("a scrape without the role got %d, want %d: %.200s", code, want, body)
		}
	}
}

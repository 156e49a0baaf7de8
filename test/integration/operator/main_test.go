// Package operator_test tests the operator as a process: its configuration, listeners, certificate and
// leadership.
package operator_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	header      = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
	secretName  = "sluice-webhook-cert"
	webhookHost = "sluice-webhook.sluice-system.svc"
	metricsHost = "sluice-metrics.sluice-system.svc"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func start(e *harness.Env, opts cluster.OperatorOptions) *cluster.Operator {
	e.T.Helper()
	operator, err := e.Cluster.StartOperator(e.Ctx, opts)
	e.Must(err)
	return operator
}

// startUnready starts a replica without waiting for it. It is killed when the test ends.
func startUnready(e *harness.Env, opts cluster.OperatorOptions) {
	ctx, cancel := context.WithCancel(e.Ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = e.Cluster.StartOperator(ctx, opts) // It fails once it is cancelled.
	}()
	e.T.Cleanup(func() { cancel(); <-ended })
}

func freeAddress(e *harness.Env) string {
	address, err := e.Cluster.FreeAddress()
	e.Must(err)
	return address
}

func logOf(e *harness.Env, operator *cluster.Operator) string {
	e.T.Helper()
	log, err := os.ReadFile(operator.LogPath())
	e.Must(err)
	return string(log)
}

func wantLog(e *harness.Env, operator *cluster.Operator, text string) {
	e.T.Helper()
	e.Eventually("a line in the log", func() error { return contains(logOf(e, operator), text) })
}

func wantExit(e *harness.Env, operator *cluster.Operator, text string) {
	e.T.Helper()
	e.Eventually("the replica to exit", func() error { return contains(fmt.Sprint(operator.Alive()), "exit status 1", text) })
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text[max(0, len(text)-3000):])
		}
	}
	return nil
}

// get returns the status line and the body of a reply, or else the error.
func get(url, token string, config *tls.Config) string {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return response.Status + "\n" + string(body)
}

func trusting(ca []byte, host string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &tls.Config{RootCAs: roots, ServerName: host}
}

func certificateSecret(e *harness.Env) *corev1.Secret {
	e.T.Helper()
	return harness.Get(e, e.Kube.CoreV1().Secrets(cluster.Namespace), secretName)
}

// token returns that of a new service account, which is bound to the given ClusterRoles.
func token(e *harness.Env, name string, roles ...string) string {
	e.T.Helper()
	harness.Create(e, e.Kube.CoreV1().ServiceAccounts(e.Namespace), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}})
	for _, role := range roles {
		harness.Create(e, e.Kube.RbacV1().ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: e.Name(name + "-" + role)},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.Namespace, Name: name}},
		})
	}
	config, err := e.Cluster.ConfigFor(e.Ctx, e.Namespace, name)
	e.Must(err)
	return config.BearerToken
}

// scrape asks for the metrics as Prometheus would, checking the certificate.
func scrape(e *harness.Env, operator *cluster.Operator, token string) string {
	e.T.Helper()
	return get("https://"+operator.Address("metrics")+"/metrics", token, trusting(certificateSecret(e).Data["ca.crt"], metricsHost))
}

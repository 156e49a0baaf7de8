package remote

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/client-go/util/cert"
)

const credentialV1 = "client.authentication.k8s.io/v1"

func loginBy(command string, args ...string) *login {
	return &login{
		provider: AccessProvider{Name: "cloud", ExecConfig: clientcmdv1.ExecConfig{APIVersion: credentialV1, Command: command, Args: args}},
		cluster:  &clientauth.Cluster{Server: "https://127.0.0.1"},
	}
}

func credentialWith(status string) string {
	return `{"apiVersion": "` + credentialV1 + `", "kind": "ExecCredential", "status": ` + status + `}`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAProgramThatGivesNoCredentialIsNamedWithoutItsOutput(t *testing.T) {
	const secret = "hush"
	printing := func(output string) *login { return loginBy("echo", output) }
	for i, test := range []struct {
		login *login
		want  string
	}{
		{loginBy(filepath.Join(t.TempDir(), "absent")), "is not in the operator's container"},
		{loginBy(t.TempDir()), "cannot be started"},
		{loginBy("sh", "-c", "echo "+secret+"; exit 3"), "ends with exit status 3"},
		{printing(secret), "does not print an ExecCredential"},
		{printing(strings.Replace(credentialWith(`{"token": "hush"}`), "/v1", "/v1beta1", 1)), "does not print an ExecCredential of " + credentialV1},
		{printing(credentialWith("null")), "with a status"},
		{printing(credentialWith("{}")), "neither a token nor"},
		{printing(credentialWith(`{"token": "hush hush"}`)), "a token with a space"},
		{printing(credentialWith(`{"clientKeyData": "hush"}`)), "not a PEM certificate and its key"},
		{loginBy("sh", "-c", "yes "+secret+" | head -c 1000000"), "does not print an ExecCredential"},
	} {
		_, err := test.login.run(t.Context())
		if err == nil || !strings.Contains(explain(err, ""), test.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("case %d: got %v, want %q", i, err, test.want)
		}
	}
	_, err := loginBy("sh", "-c", "echo no such account >&2; exit 1").run(t.Context())
	if err == nil || !strings.Contains(err.Error(), "no such account") || strings.Contains(explain(err, ""), "no such account") {
		t.Errorf("the standard error must be in the log and not in the status: got %v", err)
	}
}

func TestAProgramThatHangsIsEnded(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := loginBy("sleep", "3600").run(ctx); err == nil || !strings.Contains(err.Error(), "has not ended") {
		t.Errorf("got %v", err)
	}
}

func TestAProgramIsToldOfTheClusterOnlyIfItAsks(t *testing.T) {
	for _, asks := range []bool{false, true} {
		l := loginBy("sh", "-c", `echo "$KUBERNETES_EXEC_INFO" >&2; exit 1`)
		l.provider.ExecConfig.ProvideClusterInfo = asks
		if _, err := l.run(t.Context()); err == nil || !strings.Contains(err.Error(), `"interactive":false`) || strings.Contains(err.Error(), l.cluster.Server) != asks {
			t.Errorf("with provideClusterInfo %t: got %v", asks, err)
		}
	}
}

func TestARenewedCertificateEndsTheLinkAndIsUsedByTheNext(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.TLS.PeerCertificates[0].DNSNames[0])
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	file := filepath.Join(t.TempDir(), "credential")
	l := loginBy("cat", file)
	issue := func(name string) {
		certificate, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		must(t, err)
		status, err := json.Marshal(map[string]any{"clientCertificateData": string(certificate), "clientKeyData": string(key), "expirationTimestamp": time.Now().Add(time.Second)})
		must(t, err)
		must(t, os.WriteFile(file, []byte(credentialWith(string(status))), 0o600))
	}
	wantKnownAs := func(name string) {
		t.Helper()
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		config, err := l.authorize(t.Context(), &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
		must(t, err)
		transport, err := newTransport(t.Context(), config, nil)
		must(t, err)
		response, err := (&http.Client{Transport: transport}).Get(server.URL)
		must(t, err)
		defer func() { _ = response.Body.Close() }()
		if got, _ := io.ReadAll(response.Body); string(got) != name {
			t.Errorf("the server saw the certificate of %q, want %q", got, name)
		}
	}
	issue("first")
	wantKnownAs("first")
	issue("second")
	if err := l.renew(t.Context()); !errors.Is(err, errNewCertificate) {
		t.Fatalf("the renewal ended with %v", err)
	}
	wantKnownAs("second")
}

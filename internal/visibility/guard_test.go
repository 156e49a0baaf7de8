package visibility

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

func certificate(t *testing.T, name string) (*x509.Certificate, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: name}, key)
	if err != nil {
		t.Fatal(err)
	}
	text, err := certutil.EncodeCertificates(cert)
	if err != nil {
		t.Fatal(err)
	}
	return cert, string(text)
}

// published is an API server that has nothing but its ConfigMap.
type published map[string]string

func (p published) RoundTrip(*http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	err := json.NewEncoder(reply).Encode(corev1.ConfigMap{Data: p})
	return reply.Result(), err
}

func TestHeadersCountOnlyWithTheAggregatorsCertificate(t *testing.T) {
	aggregator, aggregatorCA := certificate(t, "aggregator")
	sibling, siblingCA := certificate(t, "sibling")
	person, personCA := certificate(t, "person")
	stranger, _ := certificate(t, "aggregator")
	g := newGuard(kubernetes.NewForConfigOrDie(&rest.Config{Transport: published{
		"requestheader-client-ca-file": aggregatorCA + siblingCA, "client-ca-file": personCA,
		"requestheader-allowed-names": `["aggregator"]`, "requestheader-username-headers": `["X-Remote-User"]`,
	}}))
	for cert, want := range map[*x509.Certificate]string{aggregator: "named", person: "person", sibling: "", stranger: "", nil: ""} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		request.Header.Set("X-Remote-User", "named")
		if cert != nil {
			request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}}
		}
		var got string
		if caller, err := g.authenticate(request); err == nil {
			got = caller.GetName()
		}
		if got != want {
			t.Errorf("the caller is %q, want %q", got, want)
		}
	}
}

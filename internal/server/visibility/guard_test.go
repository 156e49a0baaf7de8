package visibility

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

func clientOf(server http.RoundTripper) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(&rest.Config{Transport: server})
}

// broken is an API server that only counts its requests.
type broken struct{ requests int }

func (b *broken) RoundTrip(*http.Request) (*http.Response, error) {
	b.requests++
	return nil, errors.New("broken")
}

func TestAFailedReadIsNotRepeatedAtOnceAndKeepsWhatWasTrusted(t *testing.T) {
	person, personCA := certificate(t, "person")
	synctest.Test(t, func(t *testing.T) {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{person}}
		server, tokens := new(broken), new(broken)
		g := newGuard(clientOf(server), clientOf(tokens))
		for range 3 {
			if _, err := g.authenticate(request); !apierrors.IsServiceUnavailable(err) || server.requests != 1 {
				t.Fatalf("got %v after %d requests", err, server.requests)
			}
		}
		// The clock of a bubble starts before the certificate is valid.
		time.Sleep(time.Until(person.NotBefore))
		for _, client := range []kubernetes.Interface{clientOf(published{"client-ca-file": personCA}), g.client} {
			time.Sleep(2 * maxAge)
			g.client = client
			if _, err := g.authenticate(request); err != nil {
				t.Fatal(err)
			}
		}
		stranger := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		stranger.Header.Set("Authorization", "Bearer unknown")
		if _, err := g.authenticate(stranger); !apierrors.IsUnauthorized(err) || server.requests != 2 || tokens.requests != 1 {
			t.Errorf("got %v after %d reads and %d reviews", err, server.requests, tokens.requests)
		}
	})
}

// hanging is an API server that never answers.
type hanging struct{}

func (hanging) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAReadThatHangsHoldsUpNoKnownCaller(t *testing.T) {
	person, personCA := certificate(t, "person")
	synctest.Test(t, func(t *testing.T) {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{person}}
		time.Sleep(time.Until(person.NotBefore))
		g := newGuard(nil, nil)
		for _, server := range []http.RoundTripper{published{"client-ca-file": personCA}, hanging{}} {
			g.client = clientOf(server)
			began := time.Now()
			if _, err := g.authenticate(request); err != nil || time.Since(began) > refreshWait {
				t.Errorf("got %v after %s", err, time.Since(began))
			}
			time.Sleep(2 * maxAge)
		}
	})
}

func TestHeadersCountOnlyWithTheAggregatorsCertificate(t *testing.T) {
	aggregator, aggregatorCA := certificate(t, "aggregator")
	sibling, siblingCA := certificate(t, "sibling")
	person, personCA := certificate(t, "person")
	stranger, _ := certificate(t, "aggregator")
	g := newGuard(clientOf(published{
		"requestheader-client-ca-file": aggregatorCA + siblingCA, "client-ca-file": personCA,
		"requestheader-allowed-names": `["aggregator"]`, "requestheader-username-headers": `["X-Remote-User"]`,
	}), nil)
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

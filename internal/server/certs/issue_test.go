package certs

import (
	"bytes"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

const host = "sluice-webhook.sluice-system.svc"

func mustIssue(t *testing.T) (map[string][]byte, *x509.Certificate) {
	t.Helper()
	data, err := issue([]string{host})
	if err != nil {
		t.Fatal(err)
	}
	made, err := read(data, host, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return data, made.ca
}

func TestWhenACertificateIsReplaced(t *testing.T) {
	good, _ := mustIssue(t)
	other, _ := mustIssue(t)
	const day = 24 * time.Hour
	for name, tc := range map[string]struct {
		change map[string][]byte
		host   string
		after  time.Duration
		want   string
	}{
		"before the last third": {after: 240 * day},
		"in the last third":     {after: 245 * day, want: "last third"},
		"expired":               {after: 366 * day, want: "expired"},
		"for another Service":   {host: "other.", want: "not other."},
		"without its key":       {change: map[string][]byte{"tls.key": nil}, want: "tls.key"},
		"with another key":      {change: map[string][]byte{"tls.key": other["tls.key"]}, want: "tls.key"},
		"cut short":             {change: map[string][]byte{"tls.crt": good["tls.crt"][:200]}, want: "tls.crt"},
		"without its CA":        {change: map[string][]byte{caKey: []byte("none")}, want: caKey},
		"with another CA":       {change: map[string][]byte{caKey: other[caKey]}, want: "unknown authority"},
	} {
		data := maps.Clone(good)
		maps.Copy(data, tc.change)
		_, err := read(data, tc.host+host, time.Now().Add(tc.after))
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

func TestAnOldCAIsTrustedForAnHourBesideTheNewOne(t *testing.T) {
	oldData, oldCA := mustIssue(t)
	_, newCA := mustIssue(t)
	expect := func(stored []byte, ca *x509.Certificate, after time.Duration, want ...*x509.Certificate) []byte {
		t.Helper()
		encoded, err := bundle(stored, ca, time.Now().Add(after))
		if err != nil {
			t.Fatal(err)
		}
		got, err := certutil.ParseCertsPEM(encoded)
		missing := func(c *x509.Certificate) bool { return !slices.ContainsFunc(got, c.Equal) }
		if err != nil || len(got) != len(want) || slices.ContainsFunc(want, missing) {
			t.Fatalf("got %d CAs (%v), which are not the %d wanted", len(got), err, len(want))
		}
		return encoded
	}
	expect([]byte("garbage"), newCA, 0, newCA)
	both := expect(oldData[caKey], newCA, 0, oldCA, newCA)
	for _, known := range []*x509.Certificate{oldCA, newCA} {
		if !bytes.Equal(both, expect(both, known, 55*time.Minute, oldCA, newCA)) {
			t.Error("a replica rewrites a bundle that already holds its CA")
		}
	}
	expect(both, newCA, 65*time.Minute, newCA)
}

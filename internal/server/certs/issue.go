package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
)

const (
	caKey    = "ca.crt"
	lifetime = 365 * 24 * time.Hour
	// Earlier CAs stay trusted until the newest is this old, for the replicas that have not switched yet.
	// Certificates are dated back by an hour, so that is one hour after it was made.
	overlap = 2 * time.Hour
)

// issued is a certificate with the CA that was made to sign it. The key of the CA is not kept.
type issued struct {
	pair tls.Certificate
	ca   *x509.Certificate
}

// issue returns the data of a Secret with a new certificate for names.
func issue(names []string) (map[string][]byte, error) {
	chainPEM, keyPEM, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{
		Host: names[0], AlternateDNS: names[1:], MaxAge: lifetime,
	})
	if err != nil {
		return nil, err
	}
	chain, err := certutil.ParseCertsPEM(chainPEM)
	if err != nil {
		return nil, err
	}
	caPEM, err := certutil.EncodeCertificates(chain[len(chain)-1])
	return map[string][]byte{corev1.TLSCertKey: chainPEM, corev1.TLSPrivateKeyKey: keyPEM, caKey: caPEM}, err
}

// read returns the certificate in the data of a Secret. The error says why it has to be replaced, and
// quotes nothing of the data.
func read(data map[string][]byte, name string, now time.Time) (*issued, error) {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, errors.New("tls.crt and tls.key are not a certificate and its key")
	}
	cas, err := certutil.ParseCertsPEM(data[caKey])
	if err != nil {
		return nil, errors.New("ca.crt is not a certificate")
	}
	roots := x509.NewCertPool()
	roots.AddCert(cas[0])
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots, CurrentTime: now}); err != nil {
		return nil, fmt.Errorf("tls.crt is not valid: %w", err)
	}
	if life := pair.Leaf.NotAfter.Sub(pair.Leaf.NotBefore); pair.Leaf.NotAfter.Sub(now) < life/3 {
		return nil, errors.New("tls.crt is in the last third of its life")
	}
	return &issued{pair: pair, ca: cas[0]}, nil
}

// bundle returns the stored caBundle with ca added. Other CAs are dropped only once none of them is recent, and the
// result is sorted, so two replicas that briefly know different certificates do not undo each other's writes.
func bundle(stored []byte, ca *x509.Certificate, now time.Time) ([]byte, error) {
	trusted, _ := certutil.ParseCertsPEM(stored) // What does not parse is replaced.
	if !slices.ContainsFunc(trusted, ca.Equal) {
		trusted = append(trusted, ca)
	}
	recent := func(c *x509.Certificate) bool { return now.After(c.NotBefore) && now.Sub(c.NotBefore) < overlap }
	if !slices.ContainsFunc(trusted, recent) {
		trusted = []*x509.Certificate{ca}
	}
	slices.SortFunc(trusted, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return certutil.EncodeCertificates(trusted...)
}

// Package certs provides the certificate of the operator's TLS listeners: either its own, which a Keeper
// makes, shares between the replicas, renews and has the API server trust, or one that is read from files.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const rereadPeriod = 2 * time.Second

// Serving holds the certificate that the listeners present. Its zero value has none yet.
type Serving struct {
	current atomic.Pointer[tls.Certificate]
}

// Get is a tls.Config.GetCertificate.
func (s *Serving) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	certificate := s.current.Load()
	switch {
	case certificate == nil:
		return nil, errors.New("there is no serving certificate yet")
	case time.Now().After(certificate.Leaf.NotAfter):
		return nil, errors.New("the serving certificate has expired")
	}
	return certificate, nil
}

func (s *Serving) presents(certificate *tls.Certificate) bool {
	current := s.current.Load()
	return current != nil && current.Leaf.Equal(certificate.Leaf)
}

func (s *Serving) set(ctx context.Context, certificate *tls.Certificate) {
	if !s.presents(certificate) {
		klog.FromContext(ctx).Info("Serving a certificate", "names", certificate.Leaf.DNSNames, "expires", certificate.Leaf.NotAfter)
	}
	s.current.Store(certificate)
}

// FollowFiles serves tls.crt and tls.key of dir, as they change, until ctx ends. While they cannot be
// read, the last good pair stays.
func (s *Serving) FollowFiles(ctx context.Context, dir string) {
	var reported string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
		switch {
		case err == nil:
			reported = ""
			s.set(ctx, &certificate)
		case err.Error() != reported:
			reported = err.Error()
			klog.FromContext(ctx).Error(err, "Cannot load the certificate in webhook.certDir", "dir", dir)
		}
	}, rereadPeriod)
}

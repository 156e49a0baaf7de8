// Package certs provides the certificate of the operator's TLS listeners. Either a Keeper makes it, shares it between
// the replicas, renews it and has the API server trust it, or something like cert-manager does and it is read from files.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/kube/loop"
)

// retryPeriod is how often FollowFiles looks for files that it has never been able to load.
const retryPeriod = 2 * time.Second

// Serving has the certificate that the listeners present. Its zero value has none yet.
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

func (s *Serving) set(ctx context.Context, certificate *tls.Certificate) {
	if old := s.current.Swap(certificate); old == nil || !old.Leaf.Equal(certificate.Leaf) {
		klog.FromContext(ctx).Info("Serving a certificate", "names", certificate.Leaf.DNSNames, "expires", certificate.Leaf.NotAfter)
	}
}

// FollowFiles serves tls.crt and tls.key of dir, as they change, until ctx ends. While they cannot be
// read, the last good pair stays.
func (s *Serving) FollowFiles(ctx context.Context, dir string) {
	certFile, keyFile := filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey)
	for reported := ""; ctx.Err() == nil; _ = loop.Sleep(ctx, retryPeriod) {
		// The library needs files that exist, and leaks a goroutine each time that it finds none.
		_, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err == nil {
			err = s.follow(ctx, certFile, keyFile)
		}
		if err != nil && err.Error() != reported {
			reported = err.Error()
			klog.FromContext(ctx).Error(err, "Cannot load the certificate in webhook.certDir", "dir", dir)
		}
	}
}

// follow returns only when ctx ends, unless the files cannot be loaded to begin with.
func (s *Serving) follow(ctx context.Context, certFile, keyFile string) error {
	files, err := dynamiccertificates.NewDynamicServingContentFromFiles("serving", certFile, keyFile)
	if err != nil {
		return err
	}
	serve := listener(func() {
		certificate, _ := tls.X509KeyPair(files.CurrentCertKeyContent()) // The library keeps only a pair that parses.
		s.set(ctx, &certificate)
	})
	serve()
	files.AddListener(serve)
	var watching sync.WaitGroup
	watching.Go(func() { files.Run(ctx, 1) })
	// No event comes from a network file system, or when a link is pointed elsewhere and its old target stays.
	for loop.Sleep(ctx, time.Minute) == nil {
		_ = files.RunOnce(ctx) // The watch reports the files that cannot be read.
	}
	watching.Wait()
	return nil
}

type listener func()

func (l listener) Enqueue() { l() }

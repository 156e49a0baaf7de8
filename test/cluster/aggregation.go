package cluster

import (
	"context"
	"crypto"
	"errors"
	"os"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// aggregatorFlags writes the certificate that the API server shows to aggregated APIs, and returns the flags for it.
func (c *Cluster) aggregatorFlags() ([]string, error) {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "aggregator"}, key.(crypto.Signer))
	if err != nil {
		return nil, err
	}
	certPEM, err := cert.EncodeCertificates(certificate)
	return []string{
		"--proxy-client-cert-file=aggregator.crt", "--proxy-client-key-file=aggregator.key",
		"--requestheader-client-ca-file=aggregator.crt", "--requestheader-allowed-names=aggregator",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
	}, errors.Join(err, os.WriteFile(c.path("aggregator.crt"), certPEM, 0o600), os.WriteFile(c.path("aggregator.key"), keyPEM, 0o600))
}

// AddEndpoint gives the operator's webhook Service the ready endpoint without which the API server takes an
// APIService to be down. The address is never dialled: the Service leads to the replicas (network.go).
func (c *Cluster) AddEndpoint(ctx context.Context, namespace string) error {
	const service = "sluice-webhook"
	_, err := c.Client.DiscoveryV1().EndpointSlices(namespace).Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{GenerateName: service + "-", Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeFQDN,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"sluice.localhost"}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new("webhook"), Port: new(int32(9443))}},
	}, metav1.CreateOptions{})
	return err
}

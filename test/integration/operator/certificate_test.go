package operator_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func handshake(address string, config *tls.Config) (*x509.Certificate, error) {
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], conn.Close()
}

// bundles returns the caBundle of every webhook entry.
func bundles(e *harness.Env) (all [][]byte) {
	client := e.Kube.AdmissionregistrationV1()
	for _, entry := range harness.Get(e, client.MutatingWebhookConfigurations(), "zz-sluice").Webhooks {
		all = append(all, entry.ClientConfig.CABundle)
	}
	for _, entry := range harness.Get(e, client.ValidatingWebhookConfigurations(), "sluice").Webhooks {
		all = append(all, entry.ClientConfig.CABundle)
	}
	return all
}

// checkTrusted returns nil if the API server would accept every replica, through any entry.
func checkTrusted(e *harness.Env) error {
	for _, bundle := range bundles(e) {
		for _, operator := range e.Cluster.Operators() {
			if _, err := handshake(operator.Address("webhook"), trusting(bundle, webhookHost)); err != nil {
				return err
			}
		}
	}
	return nil
}

// certificate returns the data of a Secret whose certificate began an hour ago and lasts for life.
func certificate(e *harness.Env, life time.Duration) map[string][]byte {
	chainPEM, keyPEM, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: webhookHost, MaxAge: life})
	e.Must(err)
	chain, err := certutil.ParseCertsPEM(chainPEM)
	e.Must(err)
	caPEM, err := certutil.EncodeCertificates(chain[1])
	e.Must(err)
	return map[string][]byte{"tls.crt": chainPEM, "tls.key": keyPEM, "ca.crt": caPEM}
}

func TestTheCertificateHealsWithoutAGap(t *testing.T) {
	e := suite.Serial(t).Env
	start(e, cluster.OperatorOptions{})
	secrets := e.Kube.CoreV1().Secrets(cluster.Namespace)
	store := func(data map[string][]byte) func() {
		return func() { harness.Update(e, secrets, secretName, func(s *corev1.Secret) { s.Data = data }) }
	}
	for name, damage := range map[string]func(){
		"deleted":         func() { harness.Delete(e, secrets, secretName) },
		"emptied":         store(nil),
		"garbled":         store(map[string][]byte{"tls.crt": []byte("garbage"), "tls.key": []byte("private garbage")}),
		"expired":         store(certificate(e, time.Minute)),
		"about to expire": store(certificate(e, 70*time.Minute)),
	} {
		before := certificateSecret(e).Data["ca.crt"]
		damage()
		e.Eventually("every replica to serve a new certificate in place of the "+name+" one", func() error {
			if err := checkTrusted(e); err != nil {
				t.Fatalf("%s: the API server could not have called a webhook: %v", name, err)
			}
			secret, err := secrets.Get(e.Ctx, secretName, metav1.GetOptions{})
			if err != nil || bytes.Equal(secret.Data["ca.crt"], before) {
				return errors.Join(errors.New("there is no new CA"), err)
			}
			for _, operator := range e.Cluster.Operators() {
				served, err := handshake(operator.Address("webhook"), trusting(secret.Data["ca.crt"], webhookHost))
				if err != nil {
					return err
				}
				if left := time.Until(served.NotAfter); left < 360*24*time.Hour {
					t.Fatalf("%s: a replica serves a certificate that lasts for %s", name, left)
				}
			}
			return nil
		})
	}
	for _, operator := range e.Cluster.Operators() {
		if log := logOf(e, operator); strings.Contains(log, "PRIVATE KEY") || strings.Contains(log, "garbage") {
			t.Errorf("%s quotes the Secret", operator.LogPath())
		}
	}
}

func TestAWipedBundleIsSetAgain(t *testing.T) {
	e := suite.Serial(t).Env
	client := e.Kube.AdmissionregistrationV1()
	harness.Update(e, client.MutatingWebhookConfigurations(), "zz-sluice", func(config *admissionv1.MutatingWebhookConfiguration) {
		config.Webhooks[0].ClientConfig.CABundle = nil
	})
	harness.Update(e, client.ValidatingWebhookConfigurations(), "sluice", func(config *admissionv1.ValidatingWebhookConfiguration) {
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig.CABundle = []byte("garbage")
		}
	})
	e.Eventually("every entry to trust the operator", func() error { return checkTrusted(e) })
}

func TestARestartAndASecondApplyWriteNothing(t *testing.T) {
	e := suite.Serial(t)
	e.Settle()
	began := time.Now()
	_, err := e.Cluster.Kubectl(e.Ctx, "apply", "-k", "manifests")
	e.Must(err)
	wantLog(e.Env, e.Restart(cluster.OperatorOptions{}), leading)
	e.Must(checkTrusted(e.Env))
	e.Settle()
	writes, err := e.Cluster.Writes()
	e.Must(err)
	for _, write := range writes.Like(cluster.Write{At: began}) {
		// Asking who it is stores nothing.
		if write.Resource != "leases" && write.Resource != "selfsubjectreviews" {
			t.Errorf("the operator wrote: %s", write)
		}
	}
}

func TestACertificateFromFiles(t *testing.T) {
	e := suite.Serial(t)
	dir, probes, webhooks := t.TempDir(), freeAddress(e.Env), freeAddress(e.Env)
	e.Kill()
	began := time.Now()
	startUnready(e.Env, cluster.OperatorOptions{
		Flags:  []string{"--health-probe-bind-address=" + probes, "--webhook-bind-address=" + webhooks},
		Config: header + fmt.Sprintf("internalCertManagement: {enable: false}\nwebhook: {certDir: %q}", dir),
	})
	e.Eventually("the replica to say why it is not ready", func() error {
		return contains(get("http://"+probes+"/readyz", "", nil), "503", "no serving certificate")
	})
	e.Must(contains(get("http://"+probes+"/healthz", "", nil), "200 OK"))
	for range 2 {
		data := certificate(e.Env, 24*time.Hour)
		for name, content := range data {
			e.Must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		e.Eventually("the files to be served", func() error {
			_, err := handshake(webhooks, trusting(data["ca.crt"], webhookHost))
			return err
		})
		e.Must(contains(get("http://"+probes+"/readyz", "", nil), "200 OK"))
	}
	writes, err := e.Cluster.Writes()
	e.Must(err)
	if own := writes.Like(cluster.Write{Resource: "secrets", At: began}); len(own) > 0 {
		t.Errorf("the operator made a certificate of its own: %v", own)
	}
}

package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

// Controller is another project's controller, pinned under hack/tools. It is installed from the manifests
// in its own module, and runs with its own rights and webhooks.
type Controller string

// The controllers that a cluster can run.
const (
	JobSet          Controller = "jobset"
	LeaderWorkerSet Controller = "lws"
)

// Both projects name their objects and their settings alike.
const controllerConfig = `
apiVersion: config.%s.x-k8s.io/v1alpha1
kind: Configuration
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: "0"}
webhook: {host: %s, port: %s, certDir: %q}
`

func (k Controller) namespace() string { return string(k) + "-system" }
func (k Controller) service() string   { return string(k) + "-webhook-service" }
func (k Controller) host() string      { return k.service() + "." + k.namespace() + ".svc" }

// installController creates the controller's objects, and returns the certificate that its webhooks must show.
func (c *Cluster) installController(ctx context.Context, k Controller) (certificate, key []byte, err error) {
	module, err := output(exec.CommandContext(ctx, "go", "list", "-C", filepath.Join(c.Root, "hack", "tools", string(k)), "-f", "{{.Module.Dir}}", "tool"))
	if err != nil {
		return nil, nil, err
	}
	manifests, err := c.Kubectl(ctx, "kustomize", filepath.Join(module, "config", "default"))
	if err != nil {
		return nil, nil, err
	}
	if certificate, key, err = cert.GenerateSelfSignedCertKey(k.host(), nil, nil); err != nil {
		return nil, nil, err
	}
	var objects []byte
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
			return nil, nil, err
		}
		if object.GetKind() == "Deployment" {
			continue
		}
		webhooks, _ := object.Object["webhooks"].([]any)
		for _, webhook := range webhooks {
			webhook.(map[string]any)["clientConfig"].(map[string]any)["caBundle"] = certificate
		}
		encoded, err := object.MarshalJSON()
		if err != nil {
			return nil, nil, err
		}
		objects = append(objects, encoded...)
	}
	file := c.path(string(k) + ".json")
	if err := os.WriteFile(file, objects, 0o600); err != nil {
		return nil, nil, err
	}
	_, err = c.Kubectl(ctx, "create", "--validate=false", "--filename", file)
	if err == nil {
		err = c.awaitCRDs(ctx)
	}
	return certificate, key, err
}

func (c *Cluster) startController(ctx context.Context, k Controller) error {
	program, err := c.tool(ctx, string(k))
	if err != nil {
		return err
	}
	certificate, key, err := c.installController(ctx, k)
	if err != nil {
		return err
	}
	account, accountErr := c.ConfigFor(ctx, k.namespace(), string(k)+"-controller-manager")
	service, serviceErr := c.Client.CoreV1().Services(k.namespace()).Get(ctx, k.service(), metav1.GetOptions{})
	address, addressErr := c.FreeAddress()
	if err := errors.Join(accountErr, serviceErr, addressErr); err != nil {
		return err
	}
	c.routes.Store(net.JoinHostPort(service.Spec.ClusterIP, "443"), address)

	dir := c.path(string(k))
	config, kubeconfig := filepath.Join(dir, "config.yaml"), filepath.Join(dir, "kubeconfig")
	host, port, _ := net.SplitHostPort(address)
	err = errors.Join(os.Mkdir(dir, 0o700), writeKubeconfig(kubeconfig, account),
		os.WriteFile(config, fmt.Appendf(nil, controllerConfig, k, host, port, dir), 0o600),
		os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
	if err != nil {
		return err
	}
	p, err := c.run(string(k), program, []string{"--config=" + config, "--kubeconfig=" + kubeconfig, "--zap-log-level=info"}, c.runtimeEnv)
	if err != nil {
		return err
	}
	dialer := tls.Dialer{Config: &tls.Config{ServerName: k.host(), RootCAs: x509.NewCertPool()}}
	dialer.Config.RootCAs.AppendCertsFromPEM(certificate)
	return poll(ctx, "the webhooks of "+string(k), func(ctx context.Context) error {
		if err := p.alive(); err != nil {
			return err
		}
		connection, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

func (c *Cluster) runTool(ctx context.Context, name string, args ...string) (*process, error) {
	program, err := c.tool(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.run(name, program, args, c.runtimeEnv)
}

func (c *Cluster) startEtcd(ctx context.Context) (url string, etcd *process, err error) {
	client, clientErr := c.FreeAddress()
	peer, peerErr := c.FreeAddress()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return "", nil, err
	}
	client, peer = "http://"+client, "http://"+peer
	c.etcdURL = client
	etcd, err = c.runTool(ctx, "etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn", "--quota-backend-bytes=8000000000",
		"--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	return client, etcd, err
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	etcdURL, etcd, err := c.startEtcd(ctx)
	if err != nil {
		return err
	}
	address, err := c.FreeAddress()
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(address)
	nodes := c.nodeSettings()
	address = net.JoinHostPort(nodes.host, port)
	if err := c.writeAPIServerFiles(address, nodes); err != nil {
		return err
	}
	flags, err := c.aggregatorFlags()
	if err != nil {
		return err
	}
	if c.gangs {
		flags = append(flags, "--runtime-config=scheduling.k8s.io/v1beta1=true")
	}
	server, err := c.runTool(ctx, "kube-apiserver", append(slices.Concat(flags, nodes.serverFlags, c.featureFlags), "--etcd-servers="+etcdURL,
		"--bind-address="+nodes.host, "--advertise-address="+nodes.host, "--secure-port="+port,
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key",
		"--authorization-mode=RBAC", "--token-auth-file=tokens.csv",
		"--service-account-issuer=https://"+address,
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		// Strict clusters turn this on, and the operator's rights must suffice there.
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--audit-policy-file=audit.yaml", "--audit-log-path="+c.audit.path, "--audit-log-maxsize=100000")...)
	if err != nil {
		return err
	}
	return c.awaitAPIServer(ctx, etcd, server)
}

func (c *Cluster) awaitAPIServer(ctx context.Context, etcd, server *process) error {
	c.etcd, c.apiServer, c.ServerPIDs = etcd, server, []int{server.cmd.Process.Pid, etcd.cmd.Process.Pid}
	return poll(ctx, "the API server", func(ctx context.Context) error {
		if err := errors.Join(etcd.alive(), server.alive()); err != nil {
			return err
		}
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// writeAPIServerFiles makes the server's keys and settings, and the
// administrator's credentials and client.
func (c *Cluster) writeAPIServerFiles(address string, nodes nodeSettings) error {
	serverCert, serverKey, certErr := cert.GenerateSelfSignedCertKey(nodes.host, nodes.serviceIPs, nil)
	accountsKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	token, audited := rand.Text(), strconv.Quote(operatorUser)
	if c.peer != nil {
		audited += "," + strconv.Quote(c.peer.user)
	}
	if c.measured {
		audited += "," + strconv.Quote("system:serviceaccount:"+Namespace+":"+ManagerAccount)
	}
	for name, content := range map[string][]byte{
		"server.crt":   serverCert,
		"server.key":   serverKey,
		"accounts.key": accountsKey,
		"tokens.csv":   []byte(token + ",admin,admin,system:masters\n"),
		"audit.yaml":   fmt.Appendf(nil, auditPolicy, audited),
		"egress.yaml":  fmt.Appendf(nil, egressConfig, c.path(networkSocket)),
	} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	c.Config = &rest.Config{
		Host:            "https://" + address,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: serverCert},
		UserAgent:       UserAgent,
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{}, // A result still has them.
	}
	var err error
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubeconfig = c.path("kubeconfig")
	return writeKubeconfig(c.Kubeconfig, c.Config)
}

func writeKubeconfig(path string, config *rest.Config) error {
	return clientcmd.WriteToFile(kubeconfigOf(config), path)
}

func kubeconfigOf(config *rest.Config) clientcmdapi.Config {
	const name = "sluice"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

// KubeconfigFor returns a kubeconfig with a new token of an existing service account.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, serviceAccount string) ([]byte, error) {
	config, err := c.ConfigFor(ctx, namespace, serviceAccount)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(kubeconfigOf(config))
}

// ConfigFor returns a client configuration with a token of an existing service account.
func (c *Cluster) ConfigFor(ctx context.Context, namespace, serviceAccount string) (*rest.Config, error) {
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))}}
	request, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, serviceAccount, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting a token for %s/%s: %w", namespace, serviceAccount, err)
	}
	config := rest.CopyConfig(c.Config)
	config.BearerToken = request.Status.Token
	return config, nil
}

// startControllers starts the controller manager and the scheduler.
func (c *Cluster) startControllers(ctx context.Context) error {
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"}
	common = append(common, c.featureFlags...)
	scheduler, err := c.runTool(ctx, "kube-scheduler", common...)
	if err != nil {
		return err
	}
	if c.gangs && c.realNodes == nil {
		// It removes the finalizer of a PodGroup that is deleted. Earlier releases refuse its name.
		common = append(common, "--controllers=podgroup-protection-controller")
	}
	manager, err := c.runTool(ctx, "kube-controller-manager", append(common, c.nodeSettings().managerFlags...)...)
	if err != nil {
		return err
	}
	return poll(ctx, "the controller manager", func(ctx context.Context) error {
		if err := errors.Join(scheduler.alive(), manager.alive()); err != nil {
			return err
		}
		role, err := c.Client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
		if err == nil && len(role.Rules) == 0 {
			return errors.New("it has not yet filled in the admin role")
		}
		return err
	})
}

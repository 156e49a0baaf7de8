package remote

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const largestKubeconfig = 256 << 10

// parseKubeconfig takes from an untrusted kubeconfig an address, a proxy, a CA, an inline credential and whom to impersonate, and nothing else.
// Any part of the input may be a credential, so an error quotes none of it, not even by way of another error.
func parseKubeconfig(data []byte) (*access, error) {
	if len(data) > largestKubeconfig {
		return nil, fmt.Errorf("it is larger than %d KiB", largestKubeconfig>>10)
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it does not parse; kubectl config view says why")
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, errors.New("current-context names none of its contexts")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil {
		return nil, errors.New("the cluster or the user of the current context is missing")
	}
	if found := unsafeParts(file, cluster, user); len(found) > 0 {
		return nil, errors.New(strings.Join(found, "; "))
	}
	switch {
	case !usableCA(cluster.CertificateAuthorityData):
		return nil, errUnusableCA
	case !usableToken(user.Token):
		return nil, errors.New("token has a space, a line break or another character that no token has")
	case !usableCertificate(user.ClientCertificateData, user.ClientKeyData):
		return nil, errors.New("client-certificate-data and client-key-data are not a PEM certificate and its key")
	case user.Token == "" && len(user.ClientCertificateData) == 0:
		return nil, errors.New("the current user has neither token nor client-certificate-data")
	}
	config := &rest.Config{
		Host: cluster.Server, BearerToken: user.Token, DisableCompression: cluster.DisableCompression,
		Impersonate: rest.ImpersonationConfig{UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra},
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}
	// The server is reached by HTTPS, so a proxy sees neither the credential nor the requests.
	if cluster.ProxyURL != "" {
		proxy, err := url.Parse(cluster.ProxyURL)
		if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
			return nil, errors.New("proxy-url is not a URL that begins with http://, https:// or socks5://")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	return &access{config: config}, nil
}

var errUnusableCA = errors.New("certificate-authority-data holds no PEM certificate")

// usableCA is also true for none, and so are the next two.
func usableCA(data []byte) bool { return len(data) == 0 || x509.NewCertPool().AppendCertsFromPEM(data) }

func usableToken(token string) bool {
	return !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

func usableCertificate(certificate, key []byte) bool {
	_, err := tls.X509KeyPair(certificate, key)
	return err == nil || len(certificate)+len(key) == 0
}

// unsafeParts names what is refused in the current cluster and user. Like Kueue, it refuses a few things in the other entries too.
func unsafeParts(file *api.Config, cluster *api.Cluster, user *api.AuthInfo) []string {
	var found []string
	refuse := func(present bool, why string) {
		if present {
			found = append(found, why)
		}
	}
	refuse(user.Exec != nil, "exec would run a program")
	refuse(user.AuthProvider != nil, "auth-provider would run a plugin")
	refuse(user.ClientCertificate != "", "client-certificate names a file, so use client-certificate-data")
	refuse(user.ClientKey != "", "client-key names a file, so use client-key-data")
	refuse(user.Username+user.Password != "", "username and password are not supported")
	fault := serverFault(cluster.Server)
	refuse(fault != "", "server "+fault)
	for _, user := range file.AuthInfos {
		refuse(user.TokenFile != "", "tokenFile names a file, so use token")
	}
	for _, cluster := range file.Clusters {
		refuse(cluster.CertificateAuthority != "", "certificate-authority names a file, so use certificate-authority-data")
		refuse(cluster.InsecureSkipTLSVerify, "insecure-skip-tls-verify would trust any server")
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func serverFault(server string) string {
	address, err := url.Parse(server)
	switch {
	case server == "":
		return "is empty"
	case err != nil:
		return "is not a URL"
	case address.Scheme != "https":
		return "must begin with https://, as plain HTTP would expose the credential"
	case address.User != nil || address.RawQuery != "" || address.Fragment != "":
		return "must have no user name, password, query or fragment"
	}
	if _, err := netip.ParseAddr(address.Hostname()); err != nil && len(content.IsDNS1123Subdomain(strings.ToLower(address.Hostname()))) > 0 {
		return "must have an IP address or a DNS name as its host"
	}
	return ""
}

package remote

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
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

// parseKubeconfig takes from an untrusted kubeconfig an address, a CA and an inline credential, and nothing else.
// Any part of the input may be a credential, so an error quotes none of it, not even by way of another error.
func parseKubeconfig(data []byte) (*rest.Config, error) {
	if len(data) > largestKubeconfig {
		return nil, fmt.Errorf("it is larger than %d KiB", largestKubeconfig>>10)
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it does not parse; kubectl config view says why")
	}
	if found := unsafeParts(file); len(found) > 0 {
		return nil, errors.New(strings.Join(found, "; "))
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, errors.New("current-context names none of its contexts")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	switch {
	case cluster == nil || user == nil:
		return nil, errors.New("the cluster or the user of the current context is missing")
	case len(cluster.CertificateAuthorityData) > 0 && !x509.NewCertPool().AppendCertsFromPEM(cluster.CertificateAuthorityData):
		return nil, errors.New("certificate-authority-data holds no PEM certificate")
	case strings.ContainsFunc(user.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("token has a space, a line break or another character that no token has")
	case len(user.ClientCertificateData)+len(user.ClientKeyData) > 0:
		if _, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData); err != nil {
			return nil, errors.New("client-certificate-data and client-key-data are not a PEM certificate and its key")
		}
	case user.Token == "":
		return nil, errors.New("the current user has neither token nor client-certificate-data")
	}
	return &rest.Config{
		Host: cluster.Server, BearerToken: user.Token, DisableCompression: cluster.DisableCompression,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}, nil
}

// unsafeParts names what is refused in any entry, whether or not it is the current one.
func unsafeParts(file *api.Config) []string {
	var found []string
	refuse := func(present bool, why string) {
		if present {
			found = append(found, why)
		}
	}
	for _, user := range file.AuthInfos {
		refuse(user.Exec != nil, "exec would run a program")
		refuse(user.AuthProvider != nil, "auth-provider would run a plugin")
		refuse(user.TokenFile != "", "tokenFile names a file, so use token")
		refuse(user.ClientCertificate != "", "client-certificate names a file, so use client-certificate-data")
		refuse(user.ClientKey != "", "client-key names a file, so use client-key-data")
		refuse(user.Username+user.Password != "", "username and password are not supported")
		refuse(user.Impersonate+user.ImpersonateUID != "" || len(user.ImpersonateGroups)+len(user.ImpersonateUserExtra) > 0,
			"as, as-uid, as-groups and as-user-extra would impersonate another user")
	}
	for _, cluster := range file.Clusters {
		refuse(cluster.CertificateAuthority != "", "certificate-authority names a file, so use certificate-authority-data")
		refuse(cluster.InsecureSkipTLSVerify, "insecure-skip-tls-verify would trust any server")
		refuse(cluster.ProxyURL != "", "proxy-url would send requests elsewhere")
		fault := serverFault(cluster.Server)
		refuse(fault != "", "server "+fault)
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

package remote

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// execExtension is the only extension of a ClusterProfile that is used. The others would add arguments and variables to the program.
const execExtension = "client.authentication.k8s.io/exec"

// ProfileKind is the kind and version in which ClusterProfiles are read.
var ProfileKind = schema.GroupVersionKind{Group: "multicluster.x-k8s.io", Version: "v1alpha1", Kind: "ClusterProfile"}

var profileResource = ProfileKind.GroupVersion().WithResource("clusterprofiles")

// AccessProvider is a program that prints a credential for the clusters whose ClusterProfiles list its name.
type AccessProvider struct {
	Name       string
	ExecConfig clientcmdv1.ExecConfig
}

// followProfile watches one ClusterProfile. The content is only its entry for the access provider that is to be
// used, so that the frequent changes to the rest of its status do not end the connection.
func (ws *Workers) followProfile(ctx context.Context, name string, found func(sourceRead)) {
	sourceKind[unstructured.Unstructured]{
		kind: ProfileKind.Kind, nameField: "clusterProfileRef.name", crd: profileResource,
		newInformer: func(selection func(*metav1.ListOptions)) cache.SharedIndexInformer {
			return dynamicinformer.NewFilteredDynamicInformer(ws.opts.Dynamic, profileResource, ws.opts.Namespace, 0, nil, selection).Informer()
		},
		read: func(profile *unstructured.Unstructured, described string) sourceRead {
			return chooseProvider(profile, ws.opts.AccessProviders, described)
		},
	}.follow(ctx, cache.NewObjectName(ws.opts.Namespace, name), found)
}

// chooseProvider returns the entry of a profile for the first of the configured providers that it lists.
func chooseProvider(profile *unstructured.Unstructured, providers []AccessProvider, described string) sourceRead {
	listed := slices.Concat(jsondoc.At[[]any](profile.Object, "status", "accessProviders"), jsondoc.At[[]any](profile.Object, "status", "credentialProviders"))
	var names []string
	for _, provider := range providers {
		if i := slices.IndexFunc(listed, func(entry any) bool { return jsondoc.At[string](entry, "name") == provider.Name }); i >= 0 {
			return sourceRead{content: string(jsondoc.Encode(listed[i]))}
		}
		names = append(names, provider.Name)
	}
	if len(names) == 0 {
		return unreadable("The configuration has no multiKueue.clusterProfile.accessProviders")
	}
	return unreadable("status.accessProviders of %s lists none of the configured ones: %s", described, strings.Join(names, ", "))
}

// parseProfile takes an address and a CA from the result of chooseProvider. Whoever writes a profile's status is trusted
// to say where the credential goes, but never what is run.
func (ws *Workers) parseProfile(data []byte) (*access, error) {
	var entry clientcmdv1.NamedCluster
	if json.Unmarshal(data, &entry) != nil {
		return nil, errors.New("its cluster does not have the fields of a kubeconfig's")
	}
	cluster := entry.Cluster
	switch fault := serverFault(cluster.Server); {
	case fault != "":
		return nil, errors.New("server " + fault)
	case cluster.ProxyURL != "":
		return nil, errors.New("proxy-url would send requests elsewhere")
	case !usableCA(cluster.CertificateAuthorityData):
		return nil, errUnusableCA
	}
	told := &clientauth.Cluster{
		Server: cluster.Server, TLSServerName: cluster.TLSServerName, CertificateAuthorityData: cluster.CertificateAuthorityData, DisableCompression: cluster.DisableCompression,
	}
	for _, extension := range cluster.Extensions {
		if extension.Name == execExtension {
			told.Config = extension.Extension
		}
	}
	provider := ws.opts.AccessProviders[slices.IndexFunc(ws.opts.AccessProviders, func(p AccessProvider) bool { return p.Name == entry.Name })]
	return &access{
		login: &login{provider: provider, cluster: told},
		config: &rest.Config{
			Host: cluster.Server, DisableCompression: cluster.DisableCompression,
			TLSClientConfig: rest.TLSClientConfig{ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData},
		},
	}, nil
}

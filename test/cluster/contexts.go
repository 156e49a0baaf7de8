package cluster

import (
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// WriteGuideKubeconfig writes a kubeconfig for following docs/guides. Its current context is the administrator's.
// The two others act as users who have only the rights that the first guide binds to their groups.
func (c *Cluster) WriteGuideKubeconfig(path string) error {
	config := kubeconfigOf(c.Config)
	for _, user := range []struct{ name, group, namespace string }{
		{name: "queue-admin", group: "queue-admins"},
		{name: "researcher", group: "vision", namespace: "vision"},
	} {
		config.AuthInfos[user.name] = &clientcmdapi.AuthInfo{Token: c.Config.BearerToken, Impersonate: user.name, ImpersonateGroups: []string{user.group}}
		config.Contexts[user.name] = &clientcmdapi.Context{Cluster: config.Contexts[config.CurrentContext].Cluster, AuthInfo: user.name, Namespace: user.namespace}
	}
	return clientcmd.WriteToFile(config, path)
}

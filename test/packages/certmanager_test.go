package packages

import (
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
)

// playCertManager issues the Certificate that the release asks for, and gives its CA to just those objects
// whose annotation names it. It fails if any other object makes the API server call the operator.
func (s *shell) playCertManager(namespace string) {
	s.Helper()
	var certificate struct {
		Spec struct {
			DNSNames   []string
			SecretName string
		}
	}
	s.decode(`kubectl -n `+namespace+` get certificates.cert-manager.io sluice-webhook -o json`, &certificate)
	chain, key, err := cert.GenerateSelfSignedCertKey(certificate.Spec.DNSNames[0], nil, certificate.Spec.DNSNames[1:])
	s.must(err)
	s.write("tls.crt", string(chain))
	s.write("tls.key", string(key))
	// With no ca.crt, an operator that made its own certificate would replace this one.
	s.run(fmt.Sprintf(`kubectl -n %s delete secret %s; kubectl -n %[1]s create secret tls %[2]s --cert=tls.crt --key=tls.key`, namespace, certificate.Spec.SecretName))

	var callers unstructured.UnstructuredList
	s.decode(`kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations,crds,apiservices -l app.kubernetes.io/name=sluice -o json`, &callers)
	for _, caller := range callers.Items {
		var ops []string
		for _, path := range bundlePaths(caller.Object, "") {
			ops = append(ops, fmt.Sprintf(`{"op": "add", "path": %q, "value": %q}`, path, base64.StdEncoding.EncodeToString(chain)))
		}
		if name := caller.GetKind() + "/" + caller.GetName(); ops != nil {
			s.equal(name, caller.GetAnnotations()["cert-manager.io/inject-ca-from"], namespace+"/sluice-webhook")
			s.run(`kubectl patch ` + name + ` --type=json -p '[` + strings.Join(ops, ",") + `]'`)
		}
	}
}

// bundlePaths returns where a CA belongs, which is beside each reference to a Service.
func bundlePaths(node any, path string) (paths []string) {
	fields, _ := node.(map[string]any)
	if service, _ := fields["service"].(map[string]any); service["name"] == "sluice-webhook" {
		return []string{path + "/caBundle"}
	}
	for key, field := range fields {
		paths = append(paths, bundlePaths(field, path+"/"+key)...)
	}
	items, _ := node.([]any)
	for i, item := range items {
		paths = append(paths, bundlePaths(item, fmt.Sprintf("%s/%d", path, i))...)
	}
	return paths
}

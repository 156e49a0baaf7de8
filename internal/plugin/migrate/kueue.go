package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const nameLabel = "app.kubernetes.io/name"

// installation is Kueue as it is found in the cluster. Helm can change every name in it, so none is assumed.
type installation struct {
	deployment    *appsv1.Deployment
	configuration []byte
	// callers are the webhook configurations and APIServices that lead to its pods.
	callers []*document
	// crds are those of the API group that are not Sluice's yet.
	crds []*document
}

func isSluices(obj metav1.Object) bool { return obj.GetLabels()[nameLabel] == "sluice" }

func (k *installation) user() string {
	return "system:serviceaccount:" + k.deployment.Namespace + ":" + k.deployment.Spec.Template.Spec.ServiceAccountName
}

// findKueue recognises Kueue's Deployment by the configuration file that it mounts.
func (m *Migration) findKueue(ctx context.Context) (*installation, error) {
	namespace := m.opts.KueueNamespace
	deployments, err := m.kube.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("looking for Kueue, which takes a cluster administrator's rights: %w", err)
	}
	var found []*installation
	for _, deployment := range deployments.Items {
		for _, volume := range deployment.Spec.Template.Spec.Volumes {
			if volume.ConfigMap == nil || isSluices(&deployment) {
				continue
			}
			files, err := m.kube.CoreV1().ConfigMaps(namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			if ignoreAbsent(err) != nil {
				return nil, err
			}
			for _, text := range files.Data {
				if strings.Contains(text, "config."+kueue.GroupName+"/") {
					found = append(found, &installation{deployment: &deployment, configuration: []byte(text)})
				}
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("there is no Kueue in namespace %s: say where it is with --kueue-namespace", namespace)
	} else if len(found) > 1 {
		return nil, fmt.Errorf("the Deployments in namespace %s mount %d configurations of Kueue, but only one can be taken over", namespace, len(found))
	}
	k := found[0]
	if k.callers, err = m.callersOf(ctx, k.deployment); err != nil {
		return nil, err
	}
	crds, err := m.list(ctx, nameLabel+"!=sluice", crdKind)
	k.crds = slices.DeleteFunc(crds, func(crd *document) bool { return jsondoc.At[string](crd.Object, "spec", "group") != kueue.GroupName })
	return k, err
}

func (m *Migration) callersOf(ctx context.Context, deployment *appsv1.Deployment) ([]*document, error) {
	services, err := m.kube.CoreV1().Services(deployment.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, service := range services.Items {
		if selector := service.Spec.Selector; len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(deployment.Spec.Template.Labels)) {
			names = append(names, service.Name)
		}
	}
	leadsThere := func(service object) bool {
		return service["namespace"] == deployment.Namespace && slices.Contains(names, jsondoc.At[string](service, "name"))
	}
	all, err := m.list(ctx, "", validatingKind, mutatingKind, apiServiceKind)
	return slices.DeleteFunc(all, func(doc *document) bool {
		return !leadsThere(jsondoc.At[object](doc.Object, "spec", "service")) &&
			!slices.ContainsFunc(entriesOf(doc), func(entry any) bool { return leadsThere(jsondoc.At[object](entry, "clientConfig", "service")) })
	}), err
}

func entriesOf(configuration *document) []any {
	return jsondoc.At[[]any](configuration.Object, "webhooks")
}

func storageVersion(crd *document) string {
	for _, version := range jsondoc.At[[]any](crd.Object, "spec", "versions") {
		if jsondoc.At[bool](version, "storage") {
			return jsondoc.At[string](version, "name")
		}
	}
	return ""
}

func kindOf(crd *document) schema.GroupVersionKind {
	return kueue.SchemeGroupVersion.WithKind(jsondoc.At[string](crd.Object, "spec", "names", "kind"))
}

package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

// caller is an object that makes the API server call the operator: a webhook configuration, a CRD with a conversion
// webhook, or an APIService. The informers cache this in place of the object, since a CRD is large.
type caller struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	resource schema.GroupVersionResource
	clients  []clientConfig
}

// clientConfig is a field of a caller that has a caBundle.
type clientConfig struct {
	// path is the JSON pointer of the field.
	path     string
	caBundle []byte
	// skipsVerify is how Kueue leaves its APIServices. The API server accepts no caBundle beside it.
	skipsVerify bool
}

// toCaller returns an informer's transform for a resource whose objects name a Service in the field at path. The path
// is empty for webhook configurations, which have such a field in each entry.
func (k *Keeper) toCaller(resource schema.GroupVersionResource, path string) cache.TransformFunc {
	return func(obj any) (any, error) {
		doc, raw := obj.(*unstructured.Unstructured)
		if !raw {
			return obj, nil
		}
		c := &caller{ObjectMeta: metav1.ObjectMeta{Name: doc.GetName(), UID: doc.GetUID(), ResourceVersion: doc.GetResourceVersion()}, resource: resource}
		c.Kind = doc.GetKind()
		add := func(path string, field any) {
			caBundle, _ := base64.StdEncoding.DecodeString(jsondoc.At[string](field, "caBundle")) // What does not parse is replaced.
			c.clients = append(c.clients, clientConfig{path, caBundle, jsondoc.At[bool](field, "insecureSkipTLSVerify")})
		}
		for i, entry := range jsondoc.At[[]any](doc.Object, "webhooks") {
			add(fmt.Sprintf("/webhooks/%d/clientConfig", i), jsondoc.At[any](entry, "clientConfig"))
		}
		// A CRD or APIService that calls another Service belongs to someone else, such as a Kueue installed beside us.
		field := jsondoc.At[any](doc.Object, strings.Split(path, "/")[1:]...)
		if jsondoc.At[string](field, "service", "name") == k.opts.Services[0] && jsondoc.At[string](field, "service", "namespace") == k.opts.Namespace {
			add(path, field)
		}
		return c, nil
	}
}

// publish makes every caBundle of c trust ca.
func (k *Keeper) publish(ctx context.Context, c *caller, ca *x509.Certificate, now time.Time) error {
	var ops []write.Op
	for _, client := range c.clients {
		want, err := bundle(client.caBundle, ca, now)
		if err != nil {
			return err
		}
		if bytes.Equal(want, client.caBundle) {
			continue
		}
		ops = append(ops, write.Op{Op: "add", Path: client.path + "/caBundle", Value: want})
		if client.skipsVerify {
			ops = append(ops, write.Op{Op: "remove", Path: client.path + "/insecureSkipTLSVerify"})
		}
	}
	if _, err := write.Patch(ctx, k.writer, k.opts.Dynamic.Resource(c.resource), c, write.Spec, ops); err != nil {
		return fmt.Errorf("setting caBundle in %s/%s: %w", c.resource.Resource, c.Name, err)
	}
	return nil
}

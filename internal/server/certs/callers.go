package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

// callerKind is a resource whose objects may name a Service, and beside it a caBundle.
type callerKind struct {
	resource schema.GroupVersionResource
	// client is the path of the field that has both.
	client string
}

var (
	crds        = callerKind{schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, "/spec/conversion/webhook/clientConfig"}
	apiServices = callerKind{schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}, "/spec"}
)

// caller is all that is kept of such an object: whom it calls, and whom it trusts.
type caller struct {
	metav1.ObjectMeta
	kind     callerKind
	host     string
	caBundle []byte
	// trustsAll is how Kueue leaves its APIServices. It rules a caBundle out.
	trustsAll bool
}

func (kind callerKind) read(obj any) (any, error) {
	doc, raw := obj.(*unstructured.Unstructured)
	if !raw {
		return obj, nil
	}
	field := func(path string) any {
		return jsondoc.ParsePointer(kind.client + path).Get(doc.Object)
	}
	encoded, _ := field("/caBundle").(string)
	caBundle, _ := base64.StdEncoding.DecodeString(encoded) // What does not parse is replaced.
	return &caller{
		ObjectMeta: metav1.ObjectMeta{Name: doc.GetName(), UID: doc.GetUID(), ResourceVersion: doc.GetResourceVersion()},
		kind:       kind, host: fmt.Sprintf("%v.%v.svc", field("/service/name"), field("/service/namespace")),
		caBundle: caBundle, trustsAll: field("/insecureSkipTLSVerify") == true,
	}, nil
}

// publishTo leaves alone an object that calls someone else, as those of a Kueue beside us do.
func (k *Keeper) publishTo(ctx context.Context, c *caller, ca *x509.Certificate) error {
	if c == nil || c.host != k.hostName(k.opts.Services[0]) {
		return nil
	}
	want, err := bundle(c.caBundle, ca, time.Now())
	if err != nil || bytes.Equal(want, c.caBundle) {
		return err
	}
	ops := []write.Op{{Op: "add", Path: c.kind.client + "/caBundle", Value: want}}
	if c.trustsAll {
		ops = append(ops, write.Op{Op: "remove", Path: c.kind.client + "/insecureSkipTLSVerify"})
	}
	if _, err := write.Patch(ctx, k.writer, k.opts.Dynamic.Resource(c.kind.resource), c, write.Spec, ops); err != nil {
		return fmt.Errorf("setting caBundle in %s/%s: %w", c.kind.resource.Resource, c.Name, err)
	}
	return nil
}

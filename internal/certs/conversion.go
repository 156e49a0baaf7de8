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

	"github.com/sluice/sluice/internal/write"
)

func crdResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// conversion is all that is kept of a CRD: whom it calls, and whom it trusts.
type conversion struct {
	metav1.ObjectMeta
	host     string
	caBundle []byte
}

func readConversion(obj any) (any, error) {
	crd, raw := obj.(*unstructured.Unstructured)
	if !raw {
		return obj, nil
	}
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(crd.Object, append([]string{"spec", "conversion", "webhook", "clientConfig"}, path...)...)
		return value
	}
	caBundle, _ := base64.StdEncoding.DecodeString(text("caBundle")) // What does not parse is replaced.
	return &conversion{
		ObjectMeta: metav1.ObjectMeta{Name: crd.GetName(), UID: crd.GetUID(), ResourceVersion: crd.GetResourceVersion()},
		host:       text("service", "name") + "." + text("service", "namespace") + ".svc", caBundle: caBundle,
	}, nil
}

// publishConversion leaves alone a CRD that calls someone else, as those of a Kueue beside us do.
func (k *Keeper) publishConversion(ctx context.Context, crd *conversion, ca *x509.Certificate) error {
	if crd == nil || crd.host != k.hostName(k.opts.Services[0]) {
		return nil
	}
	want, err := bundle(crd.caBundle, ca, time.Now())
	if err != nil || bytes.Equal(want, crd.caBundle) {
		return err
	}
	ops := []write.Op{{Op: "add", Path: "/spec/conversion/webhook/clientConfig/caBundle", Value: want}}
	if err := write.Patch(ctx, k.writer, k.opts.Dynamic.Resource(crdResource()), crd, write.Spec, ops); err != nil {
		return fmt.Errorf("setting caBundle in the CRD %s: %w", crd.Name, err)
	}
	return nil
}

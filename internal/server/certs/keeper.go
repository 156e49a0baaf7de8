package certs

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

const (
	// No event says that a certificate is due for renewal, or an old CA for removal, so both are checked this often.
	recheckPeriod = 10 * time.Minute
	// trustDelay is how long the API servers get to read a new caBundle before we serve a certificate that needs it.
	trustDelay = 2 * time.Second
)

// Options name the objects that a Keeper looks after.
type Options struct {
	// Namespace is that of the Secret and the Services.
	Namespace, Secret string
	// Services are the names in the certificate. The API server calls the first.
	Services []string
	// Mutating and Validating are the webhook configurations.
	Mutating, Validating string
	// CRDs and APIServices get the CA if they exist and call the first Service.
	CRDs, APIServices []string
	Dynamic           dynamic.Interface
	Loop              loop.Options
}

// Keeper stores a valid certificate in the Secret, puts its CA into every caBundle, and only then serves it.
// Every replica runs one, because webhooks that fail closed must not have to wait for a leader. That is safe since
// all writes are conditional and all replicas want the same result.
type Keeper struct {
	opts    Options
	clock   clock.PassiveClock
	client  kubernetes.Interface
	writer  *write.Writer
	serving *Serving
	loop    *loop.Loop[struct{}]

	// Each informer selects one object by its name.
	secrets cache.SharedIndexInformer
	callers []cache.SharedIndexInformer

	// trusted is the CA that was last found in every caBundle, and trustedSince when it first was. Only sync uses them.
	trusted      *x509.Certificate
	trustedSince time.Time
}

// NewKeeper returns a Keeper that fills serving.
func NewKeeper(client kubernetes.Interface, serving *Serving, opts Options) (*Keeper, error) {
	k := &Keeper{
		opts: opts, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}), client: client, writer: write.New(write.Options{}), serving: serving,
		secrets: coreinformers.NewFilteredSecretInformer(client, opts.Namespace, 0, nil, named(opts.Secret)),
	}
	k.loop = loop.New("certificates", opts.Loop, k.sync)
	k.loop.Add(struct{}{})
	errs := []error{loop.WatchEach(k.secrets, func(*corev1.Secret) { k.loop.Add(struct{}{}) })}
	watch := func(group, plural, path string, names ...string) {
		resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}
		for _, name := range names {
			informer := dynamicinformer.NewFilteredDynamicInformer(opts.Dynamic, resource, metav1.NamespaceAll, 0, nil, named(name)).Informer()
			k.callers = append(k.callers, informer)
			errs = append(errs, informer.SetTransform(k.toCaller(resource, path)), loop.WatchEach(informer, func(*caller) { k.loop.Add(struct{}{}) }))
		}
	}
	watch("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "", opts.Mutating)
	watch("admissionregistration.k8s.io", "validatingwebhookconfigurations", "", opts.Validating)
	watch("apiextensions.k8s.io", "customresourcedefinitions", "/spec/conversion/webhook/clientConfig", opts.CRDs...)
	watch("apiregistration.k8s.io", "apiservices", "/spec", opts.APIServices...)
	return k, errors.Join(errs...)
}

func named(name string) func(*metav1.ListOptions) {
	return func(opts *metav1.ListOptions) { opts.FieldSelector = "metadata.name=" + name }
}

// Run keeps the certificate until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var (
		informers sync.WaitGroup
		synced    []cache.DoneChecker
	)
	for _, informer := range append([]cache.SharedIndexInformer{k.secrets}, k.callers...) {
		informers.Go(func() { informer.RunWithContext(ctx) })
		synced = append(synced, informer.HasSyncedChecker())
	}
	cache.WaitFor(ctx, "", synced...)
	k.loop.Run(ctx)
	informers.Wait()
}

func (k *Keeper) sync(ctx context.Context, key struct{}) error {
	k.loop.AddAfter(key, recheckPeriod)
	secret := only[corev1.Secret](k.secrets)
	if secret == nil {
		return k.createSecret(ctx)
	}
	current, fault := read(secret.Data, k.hostName(k.opts.Services[0]), k.clock.Now())
	if fault != nil {
		return k.renewSecret(ctx, secret, fault)
	}
	var errs []error
	for _, informer := range k.callers {
		if c := only[caller](informer); c != nil {
			errs = append(errs, k.publish(ctx, c, current.ca, k.clock.Now()))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if !current.ca.Equal(k.trusted) {
		k.trusted, k.trustedSince = current.ca, k.clock.Now()
	}
	// A replica that has no usable certificate loses nothing by switching at once.
	_, unusable := k.serving.Get(nil)
	if left := trustDelay - k.clock.Since(k.trustedSince); left > 0 && unusable == nil {
		k.loop.AddAfter(key, left)
		return nil
	}
	k.serving.set(ctx, &current.pair)
	return nil
}

// only returns the object of an informer that selects one name, or nil.
func only[T any](informer cache.SharedInformer) *T {
	if objects := informer.GetStore().List(); len(objects) > 0 {
		return objects[0].(*T)
	}
	return nil
}

func (k *Keeper) hostName(service string) string {
	return service + "." + k.opts.Namespace + ".svc"
}

// newData returns the data of a Secret with a new certificate, which keeps the names of the one that it replaces.
// Otherwise, in a rollout that renames the Service, old and new replicas would replace each other's certificates without end.
func (k *Keeper) newData(replaced []byte) (map[string][]byte, error) {
	var names []string
	for _, service := range k.opts.Services {
		names = append(names, k.hostName(service))
	}
	if chain, err := certutil.ParseCertsPEM(replaced); err == nil {
		for _, name := range chain[0].DNSNames {
			if strings.HasSuffix(name, k.hostName("")) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	data, err := issue(names)
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	return data, nil
}

func (k *Keeper) createSecret(ctx context.Context) error {
	data, err := k.newData(nil)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: k.opts.Secret}, Data: data}
	_, err = write.Create(ctx, k.writer, func(ctx context.Context, opts metav1.CreateOptions) (*corev1.Secret, error) {
		return k.client.CoreV1().Secrets(k.opts.Namespace).Create(ctx, secret, opts)
	}, k.logIssued(ctx, "the Secret did not exist"))
	if err != nil {
		return fmt.Errorf("creating Secret %s: %w", k.opts.Secret, err)
	}
	return nil
}

func (k *Keeper) renewSecret(ctx context.Context, secret *corev1.Secret, fault error) error {
	fresh, err := k.newData(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return err
	}
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	maps.Copy(data, fresh)
	ops := []write.Op{{Op: "add", Path: "/data", Value: data}}
	if _, err := write.Patch(ctx, k.writer, k.client.CoreV1().Secrets(k.opts.Namespace), secret, write.Spec, ops, k.logIssued(ctx, fault.Error())); err != nil {
		return fmt.Errorf("renewing Secret %s: %w", k.opts.Secret, err)
	}
	return nil
}

func (k *Keeper) logIssued(ctx context.Context, cause string) write.Effect {
	return write.Then(func() {
		klog.FromContext(ctx).Info("Made a new certificate", "secret", klog.KRef(k.opts.Namespace, k.opts.Secret), "cause", cause)
	})
}

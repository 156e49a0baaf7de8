package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

const (
	// Time alone makes a certificate due for renewal and an old CA due for removal.
	recheckPeriod = 10 * time.Minute
	// How long the API servers get to read a new caBundle before a certificate needs it.
	trustDelay = 2 * time.Second
)

// Options name the objects that a Keeper looks after.
type Options struct {
	// Namespace is that of the Secret and the Services.
	Namespace, Secret string
	// Services are whom the certificate is for. The API server calls the first.
	Services []string
	// Mutating and Validating are the webhook configurations.
	Mutating, Validating string
	// CRDs may call the first Service to convert their objects, and APIServices may lead to it. They are read through Dynamic.
	CRDs, APIServices []string
	Dynamic           dynamic.Interface
	// Metrics receives the workqueue series. It may be nil.
	Metrics workqueue.MetricsProvider
}

// Keeper keeps a valid certificate in the Secret, its CA in every webhook entry, and only then serves it.
// Every replica runs one: its writes are conditional and all replicas want the same, and webhooks that
// fail closed must not have to wait for a leader.
type Keeper struct {
	opts    Options
	client  kubernetes.Interface
	writer  *write.Writer
	serving *Serving
	loop    *loop.Loop[struct{}]

	secrets, mutating, validating cache.SharedIndexInformer
	callers                       []cache.SharedIndexInformer

	// The loop's one worker owns these: the CA that was last found in every entry, and since when.
	trusted      *x509.Certificate
	trustedSince time.Time
}

// NewKeeper returns a Keeper that fills serving.
func NewKeeper(client kubernetes.Interface, serving *Serving, opts Options) (*Keeper, error) {
	named := func(name string) func(*metav1.ListOptions) {
		return func(opts *metav1.ListOptions) {
			opts.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
		}
	}
	k := &Keeper{
		opts: opts, client: client, writer: write.New(write.Options{}), serving: serving,
		secrets:    coreinformers.NewFilteredSecretInformer(client, opts.Namespace, 0, nil, named(opts.Secret)),
		mutating:   admissioninformers.NewFilteredMutatingWebhookConfigurationInformer(client, 0, nil, named(opts.Mutating)),
		validating: admissioninformers.NewFilteredValidatingWebhookConfigurationInformer(client, 0, nil, named(opts.Validating)),
	}
	k.loop = loop.New("certificates", loop.Options{Metrics: opts.Metrics}, k.sync)
	k.loop.Add(struct{}{})
	var failures []error
	for kind, names := range map[callerKind][]string{crds: opts.CRDs, apiServices: opts.APIServices} {
		for _, name := range names {
			informer := dynamicinformer.NewFilteredDynamicInformer(opts.Dynamic, kind.resource, metav1.NamespaceAll, 0, nil, named(name)).Informer()
			k.callers = append(k.callers, informer)
			failures = append(failures, informer.SetTransform(kind.read), loop.WatchEach(informer, func(*caller) { k.loop.Add(struct{}{}) }))
		}
	}
	return k, errors.Join(
		errors.Join(failures...),
		loop.WatchEach(k.secrets, func(*corev1.Secret) { k.loop.Add(struct{}{}) }),
		loop.WatchEach(k.mutating, func(*admissionv1.MutatingWebhookConfiguration) { k.loop.Add(struct{}{}) }),
		loop.WatchEach(k.validating, func(*admissionv1.ValidatingWebhookConfiguration) { k.loop.Add(struct{}{}) }),
	)
}

// Run keeps the certificate until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var (
		informers sync.WaitGroup
		synced    []cache.DoneChecker
	)
	for _, informer := range append([]cache.SharedIndexInformer{k.secrets, k.mutating, k.validating}, k.callers...) {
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
	current, fault := read(secret.Data, k.hostName(k.opts.Services[0]), time.Now())
	if fault != nil {
		return k.renewSecret(ctx, secret, fault)
	}
	if err := k.publish(ctx, current.ca); err != nil {
		return err
	}
	if !current.ca.Equal(k.trusted) {
		k.trusted, k.trustedSince = current.ca, time.Now()
	}
	_, unusable := k.serving.Get(nil)
	if left := trustDelay - time.Since(k.trustedSince); left > 0 && unusable == nil {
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

// newData also keeps the names of the certificate that it replaces, or else the replicas of a rollout that
// renames the Service would replace each other's certificates without end.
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
	}, k.announce(ctx, "the Secret did not exist"))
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
	if _, err := write.Patch(ctx, k.writer, k.client.CoreV1().Secrets(k.opts.Namespace), secret, write.Spec, ops, k.announce(ctx, fault.Error())); err != nil {
		return fmt.Errorf("renewing Secret %s: %w", k.opts.Secret, err)
	}
	return nil
}

func (k *Keeper) announce(ctx context.Context, cause string) write.Effect {
	return write.Then(func() {
		klog.FromContext(ctx).Info("Made a new certificate", "secret", klog.KRef(k.opts.Namespace, k.opts.Secret), "cause", cause)
	})
}

// publish makes every entry of both webhook configurations, the CRDs and the APIServices trust ca. One that is absent calls nobody.
func (k *Keeper) publish(ctx context.Context, ca *x509.Certificate) error {
	client := k.client.AdmissionregistrationV1()
	var errs []error
	if config := only[admissionv1.MutatingWebhookConfiguration](k.mutating); config != nil {
		errs = append(errs, setBundles(ctx, k.writer, client.MutatingWebhookConfigurations(), config, config.Webhooks, ca,
			func(entry admissionv1.MutatingWebhook) []byte { return entry.ClientConfig.CABundle }))
	}
	if config := only[admissionv1.ValidatingWebhookConfiguration](k.validating); config != nil {
		errs = append(errs, setBundles(ctx, k.writer, client.ValidatingWebhookConfigurations(), config, config.Webhooks, ca,
			func(entry admissionv1.ValidatingWebhook) []byte { return entry.ClientConfig.CABundle }))
	}
	for _, informer := range k.callers {
		errs = append(errs, k.publishTo(ctx, only[caller](informer), ca))
	}
	return errors.Join(errs...)
}

func setBundles[T metav1.Object, Entry any](ctx context.Context, w *write.Writer, client write.Patcher[T], config T, entries []Entry, ca *x509.Certificate, bundleOf func(Entry) []byte) error {
	var ops []write.Op
	for i, entry := range entries {
		want, err := bundle(bundleOf(entry), ca, time.Now())
		if err != nil {
			return err
		}
		if !bytes.Equal(want, bundleOf(entry)) {
			ops = append(ops, write.Op{Op: "add", Path: fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), Value: want})
		}
	}
	if _, err := write.Patch(ctx, w, client, config, write.Spec, ops); err != nil {
		return fmt.Errorf("setting caBundle in the webhook configuration %s: %w", config.GetName(), err)
	}
	return nil
}

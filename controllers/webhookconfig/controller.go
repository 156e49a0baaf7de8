// Package webhookconfig keeps the entries that the operator adds to its two webhook configurations current, as kinds of
// job and default queues come and go. It never changes an entry of the manifests. The leader runs the loop, but the
// webhooks of every replica may call the methods of webhook.Configurations.
package webhookconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	registrationinformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/webhook/entries"
)

// A namespace is matched before its default queue is stored, so it stays matched this long without one.
const gracePeriod = 15 * time.Second

// Options configure a Controller.
type Options struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	Loop    loop.Options
}

// Controller syncs the two webhook configurations. Its keys are their names.
type Controller struct {
	opts   Options
	clock  clock.Clock
	kinds  *registry.Registry
	queues kueueinformers.LocalQueueInformer
	// writer does not need the Lease, because MatchUnlabelled runs on any replica. Every write is conditional.
	writer               *write.Writer
	loop                 *loop.Loop[string]
	mutating, validating cache.SharedInformer
	// missingSince says since when each matched namespace has had no default queue. Only sync uses it.
	missingSince map[string]time.Time

	// mu guards next, which collects namespaces until its write begins. writing is locked during a write and its pause.
	mu, writing sync.Mutex
	next        *batch
}

// New returns a Controller. It must be called before the informer of queues starts.
func New(kinds *registry.Registry, queues kueueinformers.LocalQueueInformer, opts Options) (*Controller, error) {
	named := func(name string) func(*metav1.ListOptions) {
		return func(opts *metav1.ListOptions) { opts.FieldSelector = "metadata.name=" + name }
	}
	c := &Controller{
		opts: opts, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}), kinds: kinds, queues: queues, writer: write.New(write.Options{}),
		mutating:   registrationinformers.NewFilteredMutatingWebhookConfigurationInformer(opts.Kube, 0, nil, named(entries.MutatingName)),
		validating: registrationinformers.NewFilteredValidatingWebhookConfigurationInformer(opts.Kube, 0, nil, named(entries.ValidatingName)),
	}
	c.loop = loop.New("webhooks", opts.Loop, c.sync)
	kinds.WatchKinds(func() {
		c.loop.Add(entries.MutatingName)
		c.loop.Add(entries.ValidatingName)
	})
	_, err := loop.Watch(queues.Informer(), func(old, cur *kueue.LocalQueue) {
		if old == nil && cur.Name == entries.DefaultQueue || cur == nil && old.Name == entries.DefaultQueue {
			c.loop.AddAfter(entries.MutatingName, batchPause)
		}
	})
	return c, errors.Join(err,
		loop.WatchEach(c.mutating, func(*registrationv1.MutatingWebhookConfiguration) {
			c.loop.Add(entries.MutatingName)
			c.loop.Add(entries.ValidatingName) // Its entries have the same key.
		}),
		loop.WatchEach(c.validating, func(*registrationv1.ValidatingWebhookConfiguration) { c.loop.Add(entries.ValidatingName) }),
	)
}

// Watch caches the two configurations until ctx ends. Every replica calls it.
func (c *Controller) Watch(ctx context.Context) {
	var watching sync.WaitGroup
	watching.Go(func() { c.validating.RunWithContext(ctx) })
	c.mutating.RunWithContext(ctx)
	watching.Wait()
}

// Run keeps the added entries current until ctx ends. Only the leader calls it.
func (c *Controller) Run(ctx context.Context) { c.loop.Run(ctx) }

// Key implements webhook.Configurations.
func (c *Controller) Key(ctx context.Context) string {
	if synced := c.mutating.HasSyncedChecker(); !cache.IsDone(synced) && !cache.WaitFor(ctx, "", synced) {
		return ""
	}
	return entries.Key(c.cachedEntries())
}

// cachedEntries returns those of the mutating configuration.
func (c *Controller) cachedEntries() []entries.Entry {
	if stored := loop.Cached[registrationv1.MutatingWebhookConfiguration](c.mutating.GetStore(), cache.ObjectName{Name: entries.MutatingName}); stored != nil {
		return stored.Webhooks
	}
	return nil
}

func (c *Controller) sync(ctx context.Context, name string) error {
	config, err := c.read(ctx, name)
	if err != nil {
		return err
	}
	if name == entries.ValidatingName {
		return c.write(ctx, config, nil)
	}
	withDefault := sets.New[string]()
	queues, _ := c.queues.Lister().List(labels.Everything()) // A lister cannot fail.
	for _, queue := range queues {
		if queue.Name == entries.DefaultQueue {
			withDefault.Insert(queue.Namespace)
		}
	}
	next := namespacesToMatch(entries.DefaultQueueNamespaces(config.added), withDefault, c.missingSince, c.clock.Now())
	c.missingSince = next.missingSince
	if next.recheckAfter > 0 {
		c.loop.AddAfter(name, next.recheckAfter)
	}
	return c.write(ctx, config, next.namespaces)
}

// matching says in which namespaces unlabelled jobs are sent to the webhook, and when that changes by itself.
type matching struct {
	namespaces   []string
	missingSince map[string]time.Time
	// recheckAfter is the time until the first grace period ends, or zero if none is running.
	recheckAfter time.Duration
}

// namespacesToMatch returns the namespaces withDefault, and those matched now whose grace period has not ended.
func namespacesToMatch(matched []string, withDefault sets.Set[string], missingSince map[string]time.Time, now time.Time) matching {
	next := matching{namespaces: sets.List(withDefault), missingSince: map[string]time.Time{}}
	for _, namespace := range matched {
		if withDefault.Has(namespace) {
			continue
		}
		since := cmp.Or(missingSince[namespace], now)
		next.missingSince[namespace] = since
		if left := gracePeriod - now.Sub(since); left > 0 {
			next.namespaces = append(next.namespaces, namespace)
			next.recheckAfter = min(left, cmp.Or(next.recheckAfter, left))
		}
	}
	return next
}

// configuration is a webhook configuration as it was read from the API server.
type configuration struct {
	doc            *unstructured.Unstructured
	client         dynamic.ResourceInterface
	shipped, added []entries.Entry
	// rawShipped are the shipped entries as JSON. They are written back like this, so that fields unknown to us survive.
	rawShipped []any
}

func (c *Controller) read(ctx context.Context, name string) (*configuration, error) {
	resource := "validatingwebhookconfigurations"
	if name == entries.MutatingName {
		resource = "mutatingwebhookconfigurations"
	}
	client := c.opts.Dynamic.Resource(registrationv1.SchemeGroupVersion.WithResource(resource))
	doc, err := client.Get(ctx, name, metav1.GetOptions{})
	var stored registrationv1.MutatingWebhookConfiguration
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, &stored)
	}
	if err != nil {
		return nil, fmt.Errorf("reading webhook configuration %s: %w", name, err)
	}
	config, raw := &configuration{doc: doc, client: client}, jsondoc.At[[]any](doc.Object, "webhooks")
	for i, entry := range stored.Webhooks {
		if entries.IsAdded(entry) {
			config.added = append(config.added, entry)
		} else {
			config.shipped, config.rawShipped = append(config.shipped, entry), append(config.rawShipped, raw[i])
		}
	}
	if len(config.shipped) == 0 {
		return nil, fmt.Errorf("webhook configuration %s has none of its shipped entries: apply the manifests again", name)
	}
	return config, nil
}

// write replaces the added entries, unless they are already the wanted ones.
func (c *Controller) write(ctx context.Context, config *configuration, withDefault []string) error {
	name, list := config.doc.GetName(), config.rawShipped
	var key string
	if name == entries.MutatingName {
		key = cmp.Or(entries.Key(config.added), entries.NewKey())
	} else {
		key = c.Key(ctx)
	}
	if key == "" {
		return nil // The write that stores a key in the mutating configuration brings another sync.
	}
	want, annotations := entries.Wanted(config.shipped, key, name == entries.MutatingName, c.kinds, withDefault), config.doc.GetAnnotations()
	own := entries.KeepAdditions(want, config.added, annotations[entries.OwnItemsAnnotation])
	if equality.Semantic.DeepEqual(config.added, want) && own == annotations[entries.OwnItemsAnnotation] {
		return nil
	}
	for _, entry := range want {
		list = append(list, entry)
	}
	// The list is replaced whole. If it has changed meanwhile, an operation on one item could give a 422 instead of a conflict.
	ops := []write.Op{{Op: "replace", Path: "/webhooks", Value: list}, jsondoc.Pointer{"metadata", "annotations", entries.OwnItemsAnnotation}.AddOp(1+min(len(annotations), 1), own)}
	if _, err := write.Patch(ctx, c.writer, config.client, config.doc, write.Spec, ops); err != nil {
		return fmt.Errorf("patching webhook configuration %s: %w", name, err)
	}
	return nil
}

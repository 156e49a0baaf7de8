package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	registrationinformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// The names of the webhook configurations in the manifests.
const (
	MutatingName   = "zz-sluice"
	ValidatingName = "sluice"
)

const (
	// API servers learn of a new entry through a watch, and do not say when they have.
	takesEffect = 500 * time.Millisecond
	// A namespace stays covered this long without a default queue, which may be on its way into storage.
	linger = 15 * time.Second
)

// configuration names one of the two webhook configurations.
type configuration string

func (c configuration) resource() schema.GroupVersionResource {
	if c == MutatingName {
		return registrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")
	}
	return registrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
}

// entries adds to the shipped webhook configurations, and never changes a shipped entry.
type entries struct {
	kinds  *registry.Registry
	client dynamic.Interface
	queues kueuelisters.LocalQueueLister
	// writer is not tied to the lease, because cover runs on any replica. Every write is conditional.
	writer               *write.Writer
	loop                 *loop.Loop[configuration]
	mutating, validating cache.SharedInformer
	// queueless has the covered namespaces that lack a default queue, and since when. Only sync uses it.
	queueless map[string]time.Time
}

func newEntries(kinds *registry.Registry, queueInformer cache.SharedInformer, queues kueuelisters.LocalQueueLister, opts Options) (*entries, error) {
	e := &entries{kinds: kinds, client: opts.Dynamic, queues: queues, writer: write.New(write.Options{})}
	e.loop = loop.New("webhooks", opts.Loop, e.sync)
	named := func(name string) func(*metav1.ListOptions) {
		return func(opts *metav1.ListOptions) {
			opts.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
		}
	}
	e.mutating = registrationinformers.NewFilteredMutatingWebhookConfigurationInformer(opts.Kube, 0, nil, named(MutatingName))
	e.validating = registrationinformers.NewFilteredValidatingWebhookConfigurationInformer(opts.Kube, 0, nil, named(ValidatingName))
	kinds.WatchKinds(func() { e.loop.Add(MutatingName); e.loop.Add(ValidatingName) })
	_, err := loop.Watch(queueInformer, func(old, cur *kueue.LocalQueue) {
		if old == nil && cur.Name == defaultQueue || cur == nil && old.Name == defaultQueue {
			e.loop.Add(MutatingName)
		}
	})
	return e, errors.Join(err,
		loop.WatchEach(e.mutating, func(*registrationv1.MutatingWebhookConfiguration) { e.loop.Add(MutatingName) }),
		loop.WatchEach(e.validating, func(*registrationv1.ValidatingWebhookConfiguration) { e.loop.Add(ValidatingName) }),
	)
}

func (e *entries) run(ctx context.Context) {
	var watching sync.WaitGroup
	watching.Go(func() { e.validating.RunWithContext(ctx) })
	e.loop.Run(ctx)
	watching.Wait()
}

func (e *entries) sync(ctx context.Context, name configuration) error {
	if name == ValidatingName {
		return e.store(ctx, name, func([]string) []string { return nil })
	}
	queues, err := e.queues.List(labels.Everything())
	if err != nil {
		return err
	}
	var withDefault []string
	for _, queue := range queues {
		if queue.Name == defaultQueue {
			withDefault = append(withDefault, queue.Namespace)
		}
	}
	return e.store(ctx, name, func(covered []string) []string { return append(e.lingering(covered, withDefault), withDefault...) })
}

// lingering returns the covered namespaces that have not been without a default queue for long.
func (e *entries) lingering(covered, withDefault []string) []string {
	var kept []string
	queueless := map[string]time.Time{}
	slices.Sort(withDefault)
	for _, namespace := range covered {
		if _, found := slices.BinarySearch(withDefault, namespace); found {
			continue
		}
		since, known := e.queueless[namespace]
		if !known {
			since = time.Now()
		}
		queueless[namespace] = since
		if left := linger - time.Since(since); left > 0 {
			kept = append(kept, namespace)
			e.loop.AddAfter(MutatingName, left)
		}
	}
	e.queueless = queueless
	return kept
}

// cover returns once the mutating webhook sees the unlabelled jobs of namespace.
func (e *entries) cover(ctx context.Context, namespace string) error {
	for {
		err := e.store(ctx, MutatingName, func(covered []string) []string { return append(covered, namespace) })
		// Each conflict is another writer's success, and the API server's timeout ends ctx.
		if write.Stale(err) {
			continue
		}
		if err != nil {
			return err
		}
		return loop.Sleep(ctx, takesEffect)
	}
}

// store makes the added entries of a configuration the wanted ones. Given the namespaces whose unlabelled
// jobs are matched now, withDefault returns those that should be.
func (e *entries) store(ctx context.Context, name configuration, withDefault func(covered []string) []string) error {
	client := e.client.Resource(name.resource())
	doc, err := client.Get(ctx, string(name), metav1.GetOptions{})
	var stored registrationv1.MutatingWebhookConfiguration
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, &stored)
	}
	if err != nil {
		return fmt.Errorf("reading webhook configuration %s: %w", name, err)
	}
	var shipped, added []entry
	var list []any
	raw := jsondoc.At[[]any](doc.Object, "webhooks")
	for i, hook := range stored.Webhooks {
		if isAdded(hook) {
			added = append(added, hook)
		} else {
			shipped, list = append(shipped, hook), append(list, raw[i])
		}
	}
	if len(shipped) == 0 {
		return fmt.Errorf("webhook configuration %s has none of its shipped entries: apply the manifests again", name)
	}
	w := wanted{namespaces: e.kinds.NamespaceSelector, unlabelled: e.kinds.ManageUnlabelled}
	w.withDefault = slices.Compact(slices.Sorted(slices.Values(withDefault(coveredNamespaces(added)))))
	for _, store := range e.kinds.Stores() {
		w.kinds = append(w.kinds, jobSubject(store.Kind))
	}
	w.addGated(e.kinds.Queues)
	want := w.entries(shipped, name == MutatingName)
	if name == ValidatingName {
		want = append(want, adviceEntries(shipped[0], e.kinds)...)
	} else {
		want = append(want, answerEntries(shipped, added)...)
		want = append(want, copiesEntry(shipped[0], w.kinds), fieldOwnersEntry(shipped[0], w.kinds))
		if e.kinds.Queues(jobkind.PodKind) {
			want = append(want, podChildrenEntry(shipped[0]))
		}
	}
	if equality.Semantic.DeepEqual(added, want) {
		return nil
	}
	for _, hook := range want {
		list = append(list, hook)
	}
	// Operations on items could miss in a list that has changed, which gives a 422 instead of a conflict.
	ops := []write.Op{{Op: "replace", Path: "/webhooks", Value: list}}
	if _, err := write.Patch(ctx, e.writer, client, doc, write.Spec, ops); err != nil {
		return fmt.Errorf("patching webhook configuration %s: %w", name, err)
	}
	return nil
}

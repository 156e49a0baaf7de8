package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Index names are shared with every other user of an informer, hence the prefix.
const bySet = "pods/set"

// key names a set by its pod, its group or its parent. Its namesakes of the past share it.
type key struct {
	cache.ObjectName
	group  bool
	parent *gatedpods.ParentKind
	// index is that of a LeaderWorkerSet's group.
	index int
}

func (k key) String() string {
	switch {
	case k.parent != nil:
		return fmt.Sprintf("%s/%s/%d", k.parent.GVK.Kind, k.ObjectName, k.index)
	case k.group:
		return "group/" + k.ObjectName.String()
	default:
		return "Pod/" + k.ObjectName.String()
	}
}

func keyOfPod(pod *gatedpods.Pod) key {
	if kind, name, index := pod.Parent(); kind != nil {
		return key{ObjectName: cache.NewObjectName(pod.Namespace, name), parent: kind, index: index}
	}
	return key{ObjectName: cache.NewObjectName(pod.Namespace, cmp.Or(pod.Group(), pod.Name)), group: pod.Group() != ""}
}

func keyOfWorkload(wl *kueue.Workload) (key, bool) {
	if owner := metav1.GetControllerOfNoCopy(wl); owner != nil {
		return key{ObjectName: cache.NewObjectName(wl.Namespace, owner.Name)}, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == jobkind.PodKind
	}
	if !workload.OfGroup(wl) {
		return key{}, false
	}
	for _, kind := range []*gatedpods.ParentKind{gatedpods.StatefulSet, gatedpods.LeaderWorkerSet} {
		if wl.Annotations[gatedpods.OwnerKindAnnotation] == kind.GVK.String() {
			index, _ := strconv.Atoi(wl.Annotations[gatedpods.IndexAnnotation]) // A StatefulSet has none.
			return key{ObjectName: cache.NewObjectName(wl.Namespace, wl.Annotations[gatedpods.OwnerNameAnnotation]), parent: kind, index: index}, true
		}
	}
	return key{ObjectName: cache.MetaObjectToName(wl), group: true}, true
}

func indexBy[T any](keyOf func(*T) (key, bool)) cache.Indexers {
	return cache.Indexers{bySet: func(obj any) ([]string, error) {
		if k, ours := keyOf(obj.(*T)); ours {
			return []string{k.String()}, nil
		}
		return nil, nil
	}}
}

// indexed returns the cached objects of a set, oldest first.
func indexed[T metav1.Object](indexer cache.Indexer, k key) []T {
	typed := loop.Indexed[T](indexer, bySet, k.String())
	slices.SortFunc(typed, func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	return typed
}

func podResource() schema.GroupVersionResource { return corev1.SchemeGroupVersion.WithResource("pods") }

// newInformer returns an informer that keeps the views of the objects that a label selector matches.
func newInformer[T any](client dynamic.Interface, resource schema.GroupVersionResource, selector string, read func(*unstructured.Unstructured) *T, touched func(*T)) (cache.SharedIndexInformer, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, 0, cache.Indexers{}, func(opts *metav1.ListOptions) {
		opts.LabelSelector = selector
		// A new leader must not begin with what a lagging API server remembers.
		if opts.ResourceVersion == "0" {
			opts.ResourceVersion = ""
		}
	}).Informer()
	return informer, errors.Join(informer.SetTransform(func(obj any) (any, error) {
		if doc, raw := obj.(*unstructured.Unstructured); raw {
			return read(doc), nil
		}
		return obj, nil
	}), loop.WatchEach(informer, touched))
}

// parentOf returns the parent that k names, or nil if there is none. Only a live read proves that.
func (c *Controller) parentOf(ctx context.Context, k key) (*gatedpods.Parent, error) {
	if informer, watched := c.parents.Load(k.parent); watched {
		if obj, cached, _ := informer.(cache.SharedIndexInformer).GetStore().GetByKey(k.ObjectName.String()); cached {
			return obj.(*gatedpods.Parent), nil
		}
	}
	doc, err := c.opts.Dynamic.Resource(k.parent.GVR).Namespace(k.Namespace).Get(ctx, k.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", k.parent.GVK.Kind, k.ObjectName, err)
	}
	return k.parent.Read(doc), nil
}

func (c *Controller) podClient(namespace string) dynamic.ResourceInterface {
	return c.opts.Dynamic.Resource(podResource()).Namespace(namespace)
}

// notForUs reports whether the pod that controls wl exists and was not started under it. Such a pod is not
// queued, or has yet to reach the cache.
func (c *Controller) notForUs(ctx context.Context, pods []*gatedpods.Pod, wl *kueue.Workload) (bool, error) {
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil || slices.ContainsFunc(pods, func(pod *gatedpods.Pod) bool { return pod.UID == owner.UID }) {
		return false, nil
	}
	doc, err := c.podClient(wl.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading pod %s/%s: %w", wl.Namespace, owner.Name, err)
	}
	return doc.GetUID() == owner.UID && gatedpods.ReadPod(doc).Workload() != wl.Name, nil
}

// confirmStopped fails unless no pod that is stored now runs under wl. The cache could be behind a start, and
// does not show a pod that has lost its label.
func (c *Controller) confirmStopped(ctx context.Context, k key, wl *kueue.Workload) error {
	opts := metav1.ListOptions{LabelSelector: workload.PodSetLabel}
	switch {
	case k.parent == gatedpods.LeaderWorkerSet:
		opts.LabelSelector += "," + gatedpods.SetLabel + "=" + k.Name
	case k.parent == nil && !k.group:
		opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", k.Name).String()
	}
	list, err := c.podClient(k.Namespace).List(ctx, opts)
	if err != nil {
		return fmt.Errorf("listing the pods of Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	for i := range list.Items {
		if pod := gatedpods.ReadPod(&list.Items[i]); pod.Workload() == wl.Name && pod.Active(time.Now()) {
			return write.ErrStale
		}
	}
	return nil
}

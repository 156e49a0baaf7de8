package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

// bySet indexes pods and Workloads by their key, and by the values of adopting and groupsOf. Index names are shared
// with every other user of an informer, hence the prefix.
const bySet = "pods/set"

// key names a set by its pod, its group or its parent. Earlier sets of the same name share it.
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

func indexPod(obj any) (values []string, _ error) {
	if pod := obj.(*gatedpods.Pod); pod.Managed() {
		values = append(values, keyOfPod(pod).String())
		if pod.Prebuilt() != "" {
			values = append(values, adopting(pod.Namespace, pod.Prebuilt()))
		}
	}
	return values, nil
}

func indexWorkload(obj any) (values []string, _ error) {
	if k, ours := keyOfWorkload(obj.(*kueue.Workload)); ours {
		values = append(values, k.String())
		if k.parent == gatedpods.LeaderWorkerSet {
			values = append(values, groupsOf(k.ObjectName))
		}
	}
	return values, nil
}

// adopting is the index value of the pods that name a prebuilt Workload.
func adopting(namespace, name string) string { return "prebuilt/" + namespace + "/" + name }

// groupsOf is the index value of all the Workloads of a LeaderWorkerSet.
func groupsOf(parent cache.ObjectName) string { return "groups/" + parent.String() }

// indexed returns the cached objects of a set, oldest first.
func indexed[T metav1.Object](indexer cache.Indexer, k key) []T {
	typed := loop.Indexed[T](indexer, bySet, k.String())
	slices.SortFunc(typed, func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	return typed
}

var podResource = corev1.SchemeGroupVersion.WithResource("pods")

// newInformer returns an informer that keeps the views of the objects that a label selector matches.
func newInformer[T any](client dynamic.Interface, resource schema.GroupVersionResource, selector string, read func(*unstructured.Unstructured) *T, changed func(old, cur *T)) (cache.SharedIndexInformer, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, 0, cache.Indexers{}, func(opts *metav1.ListOptions) {
		opts.LabelSelector = selector
		// A new leader must not begin with what a lagging API server remembers.
		if opts.ResourceVersion == "0" {
			opts.ResourceVersion = ""
		}
	}).Informer()
	_, err := loop.Watch(informer, changed)
	return informer, errors.Join(err, informer.SetTransform(func(obj any) (any, error) {
		if doc, raw := obj.(*unstructured.Unstructured); raw {
			return read(doc), nil
		}
		return obj, nil
	}))
}

// cachedParent returns the parent that k names, or nil if none is cached.
func (c *Controller) cachedParent(k key) *gatedpods.Parent {
	if informer, watched := c.parents.Load(k.parent); watched {
		return loop.Cached[gatedpods.Parent](informer.(cache.SharedIndexInformer).GetStore(), k.ObjectName)
	}
	return nil
}

// parentOf returns the parent that k names, or nil if there is none, which only a live read can prove.
func (c *Controller) parentOf(ctx context.Context, k key) (_ *gatedpods.Parent, cached bool, _ error) {
	if parent := c.cachedParent(k); parent != nil {
		return parent, true, nil
	}
	doc, err := c.opts.Dynamic.Resource(k.parent.GVR).Namespace(k.Namespace).Get(ctx, k.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading %s %s: %w", k.parent.GVK.Kind, k.ObjectName, err)
	}
	return k.parent.Read(doc), false, nil
}

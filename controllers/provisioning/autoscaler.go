package provisioning

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	requestKind  = "ProvisioningRequest"
	managedLabel = "kueue.x-k8s.io/managed"
	byWorkload   = "workload"
	// An unusable API is polled, because no event tells us that a right has been given.
	probeInterval = 2 * time.Second
)

var (
	requestResource  = schema.GroupVersionResource{Group: "autoscaling.x-k8s.io", Version: "v1", Resource: "provisioningrequests"}
	templateResource = corev1.SchemeGroupVersion.WithResource("podtemplates")
)

// request is what we read of a ProvisioningRequest.
type request struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec   requestSpec `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		Details    map[string]string  `json:"provisioningClassDetails"`
	} `json:"status"`
}

type requestSpec struct {
	Class      string            `json:"provisioningClassName"`
	Parameters map[string]string `json:"parameters,omitempty"`
	PodSets    []requestedPods   `json:"podSets"`
}

type requestedPods struct {
	Template corev1.LocalObjectReference `json:"podTemplateRef"`
	Count    int64                       `json:"count"`
}

func readRequest(obj any) (any, error) {
	doc, raw := obj.(*unstructured.Unstructured)
	if !raw {
		return obj, nil
	}
	var read request
	// The metadata is converted first. If the rest is unreadable, the request can still be deleted, and never gives an answer.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, &read)
	return &read, nil
}

// autoscalerAPI has the caches of our requests and their templates, or else says why there are none.
type autoscalerAPI struct {
	problem             string
	requests, templates cache.Indexer
}

// workloadOf returns the Workload that controls obj, if one does.
func workloadOf(obj metav1.Object) (name cache.ObjectName, found bool) {
	owner := metav1.GetControllerOfNoCopy(obj)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() != kueue.SchemeGroupVersion.WithKind("Workload").GroupKind() {
		return name, false
	}
	return cache.NewObjectName(obj.GetNamespace(), owner.Name), true
}

// controlledBy returns the cached objects that a Workload of that name controls.
func controlledBy[T any](store cache.Indexer, name cache.ObjectName) []*T {
	if store == nil {
		return nil
	}
	return loop.Indexed[*T](store, byWorkload, name.String())
}

// follow keeps c.api up to date as the CRD and our rights come and go. A cluster without a provisioning check pays for
// no watch and no request.
func (c *Controller) follow(ctx context.Context) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		if len(c.ourChecks()) > 0 {
			switch err := c.watch(ctx); {
			case apierrors.IsNotFound(err):
				c.publish(&autoscalerAPI{problem: "The cluster does not serve ProvisioningRequests of autoscaling.x-k8s.io/v1: install the cluster autoscaler's CRD"})
			case apierrors.IsForbidden(err):
				c.publish(&autoscalerAPI{problem: "The operator lacks a right: " + err.Error()})
			case ctx.Err() == nil:
				klog.FromContext(ctx).Error(err, "Cannot watch ProvisioningRequests, and will try again")
			}
			again = c.clock.After(probeInterval)
		}
		select {
		case <-ctx.Done():
		case <-again:
		case <-c.checkAdded:
		}
	}
}

func (c *Controller) publish(api *autoscalerAPI) {
	if old := c.api.Swap(api); old == nil || *old != *api {
		c.addAll()
	}
}

// watch publishes caches once they are filled, and returns when the API is gone or forbidden.
func (c *Controller) watch(ctx context.Context) error {
	ours := func(opts *metav1.ListOptions) { opts.LabelSelector = managedLabel + "=true" }
	indexers := func() cache.Indexers {
		return cache.Indexers{byWorkload: func(obj any) ([]string, error) {
			if name, found := workloadOf(obj.(metav1.Object)); found {
				return []string{name.String()}, nil
			}
			return nil, nil
		}}
	}
	requests := dynamicinformer.NewFilteredDynamicInformer(c.opts.Dynamic, requestResource, metav1.NamespaceAll, 0, indexers(), ours).Informer()
	templates := metadatainformer.NewFilteredMetadataInformer(c.opts.Metadata, templateResource, metav1.NamespaceAll, 0, indexers(), ours).Informer()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	failed := func(ctx context.Context, reflector *cache.Reflector, err error) {
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && (apierrors.IsNotFound(status) || apierrors.IsForbidden(status)) {
			end(status)
		} else {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	}
	err := errors.Join(requests.SetTransform(readRequest),
		requests.SetWatchErrorHandlerWithContext(failed), templates.SetWatchErrorHandlerWithContext(failed),
		loop.WatchEach(requests, func(r *request) { c.addOwner(r) }),
		loop.WatchEach(templates, func(t *metav1.PartialObjectMetadata) { c.addOwner(t) }))
	if err != nil {
		return err
	}
	for _, informer := range []cache.SharedIndexInformer{requests, templates} {
		running.Go(func() { informer.RunWithContext(ctx) })
		if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
			return context.Cause(ctx)
		}
	}
	c.publish(&autoscalerAPI{requests: requests.GetIndexer(), templates: templates.GetIndexer()})
	// Events were ignored until now, and publish syncs only the Workloads that have quota. Others may have objects to delete.
	for _, obj := range append(requests.GetStore().List(), templates.GetStore().List()...) {
		c.addOwner(obj.(metav1.Object))
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (c *Controller) addOwner(obj metav1.Object) {
	if name, found := workloadOf(obj); found && c.api.Load() != nil {
		c.loop.Add(name)
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeinformers "k8s.io/client-go/informers"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueuescheme "github.com/sluice/sluice/generated/clientset/versioned/scheme"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/kube/leader"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/workload"
)

// caches are the informers that the controllers share.
type caches struct {
	kube  kubeinformers.SharedInformerFactory
	kueue kueueinformers.SharedInformerFactory
	pods  *livepods.Cache
	// stores has the store of every informer of the two factories. awaitSync fills it.
	stores map[schema.GroupVersionResource]cache.Store
}

func newCaches(c *clients) (*caches, error) {
	var pool workload.Pool
	compact := func(obj any) (any, error) {
		switch obj := obj.(type) {
		case *kueue.Workload:
			pool.Share(obj)
		case *sluice.UsageLedger:
			obj.Recent = nil
		}
		return stripManagedFields(obj)
	}
	ours := kueueinformers.NewSharedInformerFactoryWithOptions(c.kueue, 0, kueueinformers.WithTransform(compact))
	pods, err := livepods.New(c.kube, c.metadata, ours.Kueue().V1beta2().Workloads().Informer(), clock.RealClock{})
	return &caches{
		pods:   pods,
		kube:   kubeinformers.NewSharedInformerFactoryWithOptions(c.kube, 0, kubeinformers.WithTransform(stripManagedFields)),
		kueue:  ours,
		stores: map[schema.GroupVersionResource]cache.Store{},
	}, err
}

// stripManagedFields drops what is often half of an object, and which nothing here reads.
func stripManagedFields(obj any) (any, error) {
	if accessor, err := meta.Accessor(obj); err == nil {
		accessor.SetManagedFields(nil)
	}
	return obj, nil
}

// start runs the informers in the stage, which waits for them when it stops.
func (c *caches) start(watching *stage) {
	c.kube.StartWithContext(watching.ctx)
	c.kueue.StartWithContext(watching.ctx)
	watching.run(c.pods.Run, func(ctx context.Context) {
		<-ctx.Done()
		c.kube.Shutdown()
		c.kueue.Shutdown()
	})
}

// awaitSync waits for the first read of every resource and job kind. The error names those that were not read in time.
func (c *caches) awaitSync(ctx context.Context, timeout time.Duration, kindsDiscovered <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var unread []string
	record := func(result cache.SyncResult, scheme *runtime.Scheme, informerFor func(runtime.Object) cache.SharedIndexInformer) error {
		for objectType, synced := range result.Synced {
			object := reflect.New(objectType.Elem()).Interface().(runtime.Object)
			kinds, _, err := scheme.ObjectKinds(object)
			if err != nil {
				return err
			}
			resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
			c.stores[resource] = informerFor(object).GetStore()
			if !synced {
				unread = append(unread, resource.GroupResource().String())
			}
		}
		return nil
	}
	// The informers exist, so the factories need no constructor for them.
	err := errors.Join(
		record(c.kube.WaitForCacheSyncWithContext(ctx), kubescheme.Scheme, func(o runtime.Object) cache.SharedIndexInformer { return c.kube.InformerFor(o, nil) }),
		record(c.kueue.WaitForCacheSyncWithContext(ctx), kueuescheme.Scheme, func(o runtime.Object) cache.SharedIndexInformer { return c.kueue.InformerFor(o, nil) }),
	)
	if !c.pods.AwaitSync(ctx) {
		unread = append(unread, "pods")
	}
	select {
	case <-kindsDiscovered:
	case <-ctx.Done():
		if len(unread) == 0 {
			unread = []string{"customresourcedefinitions.apiextensions.k8s.io"}
		}
	}
	if len(unread) > 0 {
		slices.Sort(unread)
		return fmt.Errorf("could not read %v within %s (controller.cacheSyncTimeout): are the CRDs and the operator's roles installed?", unread, timeout)
	}
	return err
}

// catchUp returns once every cache is as fresh as a live read made after the call.
func (c *caches) catchUp(ctx context.Context, client metadata.Interface) error {
	var group errgroup.Group
	for resource, store := range c.stores {
		group.Go(func() error { return leader.CatchUp(ctx, client, resource, store) })
	}
	group.Go(func() error { return c.pods.CatchUp(ctx) })
	return group.Wait()
}

// Package workloadsync has the steps that keep a Workload for its job, whether that job has a suspend switch or
// is a set of gated pods: making the Workload, keeping it like the job, reading what its admission gives
// the pods, and ending it. Each step is at most one write.
package workloadsync

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/write"
)

const (
	// Recheck is the wait for something of which no event may tell us.
	Recheck = 2 * time.Second
	// Forgetting a Workload that the cache has yet to show costs one refused create.
	submissionsKept = 512
)

// Store reads and writes Workloads for a controller of jobs.
type Store struct {
	write.Workloads

	pods      *livepods.Cache
	workloads cache.Store
	flavors   kueuelisters.ResourceFlavorLister
	classes   Classes
	// submitted has the names of the latest Workloads that we may have made.
	submitted *lru.Cache
}

// New returns a Store. It must be called before the factories start.
func New(factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory, pods *livepods.Cache, writes write.Workloads) *Store {
	ours := factory.Kueue().V1beta2()
	return &Store{
		Workloads: writes,
		pods:      pods,
		submitted: lru.New(submissionsKept),
		workloads: ours.Workloads().Informer().GetStore(),
		flavors:   ours.ResourceFlavors().Lister(),
		classes:   NewClasses(factory, kubeFactory),
	}
}

// NewClasses must be called before the factories start.
func NewClasses(factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory) Classes {
	return Classes{Workload: factory.Kueue().V1beta2().WorkloadPriorityClasses().Lister(), Pod: kubeFactory.Scheduling().V1().PriorityClasses().Lister()}
}

// Confirm fails if another version than cached, which may be nil, is stored under that name.
func (s *Store) Confirm(ctx context.Context, namespace, name string, cached *kueue.Workload) error {
	if cached == nil {
		cached = s.Cached(namespace, name)
	}
	live, err := s.Live(ctx, namespace, name)
	if err == nil && live != nil && (cached == nil || live.ResourceVersion != cached.ResourceVersion) {
		return write.ErrStale
	}
	return err
}

// Cached returns a Workload from the cache, or nil.
func (s *Store) Cached(namespace, name string) *kueue.Workload {
	obj, _, _ := s.workloads.GetByKey(cache.NewObjectName(namespace, name).String()) // An informer's store never fails.
	wl, _ := obj.(*kueue.Workload)
	return wl
}

// Named is Cached, except that it also finds a Workload that we have only just made.
func (s *Store) Named(ctx context.Context, namespace, name string) (*kueue.Workload, error) {
	wl := s.Cached(namespace, name)
	if _, submitted := s.submitted.Get(cache.NewObjectName(namespace, name)); wl == nil && submitted {
		return s.Live(ctx, namespace, name)
	}
	return wl, nil
}

// Live returns a Workload as it is stored now, or nil.
func (s *Store) Live(ctx context.Context, namespace, name string) (*kueue.Workload, error) {
	wl, err := s.Client.Workloads(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Workload %s/%s: %w", namespace, name, err)
	}
	return wl, nil
}

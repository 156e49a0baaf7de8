package remote

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// A stalled worker is noticed within the sum of these two.
	callTimeout   = 10 * time.Second
	probeInterval = 2 * time.Second
)

// Link is one unbroken connection to a worker. Its caches were filled after it began, contain only objects with this
// manager's origin label, and must not be modified. Each call takes 10 s at most, and fails at once when the Link ends.
type Link struct {
	// Name is that of the MultiKueueCluster.
	Name      string
	Workloads listers.WorkloadLister
	Client    kueueclient.WorkloadsGetter
	Metadata  metadata.Interface
	// Writer is for writes to this worker alone. With a shared one, a slow worker would delay the manager's status writes.
	Writer *write.Writer

	owner     *Workers
	handler   Handler
	workloads cache.SharedIndexInformer
	// Only calling has a rate limit, so that a backlog of calls cannot delay the probe and look like a stalled worker.
	// Only watching has no deadline.
	calling, watching dynamic.Interface
	probing           versioned.Interface
	pingNow           chan struct{}

	mu    sync.RWMutex // Guards kinds and what it points to.
	kinds map[schema.GroupVersionKind]*kindState
}

func (ws *Workers) newLink(ctx context.Context, name string, way *access) (_ *Link, err error) {
	config := way.config
	if way.login != nil {
		if config, err = way.login.authorize(ctx, config); err != nil {
			return nil, err
		}
	}
	l := &Link{Name: name, Writer: write.New(ws.opts.Write), owner: ws, pingNow: make(chan struct{}, 1), kinds: map[schema.GroupVersionKind]*kindState{}}
	free := rest.CopyConfig(config)
	free.QPS, free.UserAgent, free.WarningHandler = -1, rest.DefaultKubernetesUserAgent(), rest.NoWarnings{}
	limited := rest.CopyConfig(free)
	if ws.opts.QPS > 0 {
		limited.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(ws.opts.QPS, ws.opts.Burst)
	}
	transport, err := newTransport(ctx, free, l.pingNow)
	if err != nil {
		return nil, err
	}
	var (
		bounded, endless = &http.Client{Transport: transport, Timeout: callTimeout}, &http.Client{Transport: transport}
		watching         versioned.Interface
		errs             [6]error
	)
	l.Client, errs[0] = kueueclient.NewForConfigAndClient(limited, bounded)
	l.calling, errs[1] = dynamic.NewForConfigAndClient(limited, bounded)
	l.probing, errs[2] = versioned.NewForConfigAndClient(free, bounded)
	l.watching, errs[3] = dynamic.NewForConfigAndClient(free, endless)
	watching, errs[4] = versioned.NewForConfigAndClient(free, endless)
	l.Metadata, errs[5] = metadata.NewForConfigAndClient(limited, bounded)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	l.workloads = informers.NewFilteredWorkloadInformer(watching, metav1.NamespaceAll, 0, byNamespace(), l.selectOurs)
	l.Workloads = listers.NewWorkloadLister(l.workloads.GetIndexer())
	return l, nil
}

func byNamespace() cache.Indexers {
	return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
}

func (l *Link) selectOurs(opts *metav1.ListOptions) {
	opts.LabelSelector = labels.Set{workload.OriginLabel: l.owner.opts.Origin}.String()
}

// cacheWorkloads keeps the cache of Workloads until that fails, and returns why. It calls filled once the cache is full.
func (l *Link) cacheWorkloads(ctx context.Context, filled func()) error {
	if err := l.ping(ctx); err != nil {
		return err
	}
	if err := l.tryWatch(ctx, kueue.SchemeGroupVersion.WithResource("workloads")); err != nil {
		return err
	}
	return runInformer(ctx, l.workloads, func(wl *kueue.Workload) { l.handler.WorkloadTouched(wl) }, filled)
}

// tryWatch checks the right to watch before an informer starts. Otherwise a resource that may only be listed would
// look usable for a moment at every try.
func (l *Link) tryWatch(ctx context.Context, resource schema.GroupVersionResource) error {
	opts := metav1.ListOptions{ResourceVersion: "0"}
	l.selectOurs(&opts)
	watch, err := l.calling.Resource(resource).Watch(ctx, opts)
	if err == nil {
		watch.Stop()
	}
	return err
}

// probe returns when the worker fails to answer. It has to poll, because no event tells of that: a stalled watch
// looks like a quiet one, and a watch goes on working after the credential that opened it has been revoked.
func (l *Link) probe(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.pingNow:
		case <-time.After(probeInterval):
		}
		if err := l.ping(ctx); err != nil {
			return err
		}
	}
}

// ping reads a Workload that does not exist, which tests the path, the credential, its rights and the worker's storage.
func (l *Link) ping(ctx context.Context) error {
	// By default a broken connection is tried ten times, which would make a cut look like a stall.
	err := l.probing.KueueV1beta2().RESTClient().Get().Namespace(metav1.NamespaceDefault).Resource("workloads").Name("sluice-probe").MaxRetries(1).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err) {
		return nil
	}
	return err
}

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

// Link is one unbroken connection to a worker. Its caches were filled after it began, hold only objects with this
// manager's origin label, and must not be modified. Each call takes 10 s at most, and fails at once when the Link ends.
type Link struct {
	// Name is that of the MultiKueueCluster.
	Name      string
	Workloads listers.WorkloadLister
	Client    kueueclient.WorkloadsGetter
	// Writer is for writes to this worker alone, so that no other write gives way to them.
	Writer *write.Writer

	owner     *Workers
	workloads cache.SharedIndexInformer
	// watching has no deadline. It and probing have no rate limit, so a backlog of calls does not look like a stall.
	calling, watching dynamic.Interface
	probing           versioned.Interface
	broke             chan struct{}

	mu    sync.RWMutex // Guards kinds and what it points to.
	kinds map[schema.GroupVersionKind]*kindState
}

func (ws *Workers) newLink(ctx context.Context, name string, config *rest.Config) (*Link, error) {
	l := &Link{Name: name, Writer: write.New(ws.opts.Write), owner: ws, broke: make(chan struct{}, 1), kinds: map[schema.GroupVersionKind]*kindState{}}
	free := rest.CopyConfig(config)
	free.QPS, free.UserAgent, free.WarningHandler = -1, rest.DefaultKubernetesUserAgent(), rest.NoWarnings{}
	limited := rest.CopyConfig(free)
	if ws.opts.QPS > 0 {
		limited.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(ws.opts.QPS, ws.opts.Burst)
	}
	transport, err := newTransport(ctx, free, l.broke)
	if err != nil {
		return nil, err
	}
	var (
		bounded, endless = &http.Client{Transport: transport, Timeout: callTimeout}, &http.Client{Transport: transport}
		watching         versioned.Interface
		errs             [5]error
	)
	l.Client, errs[0] = kueueclient.NewForConfigAndClient(limited, bounded)
	l.calling, errs[1] = dynamic.NewForConfigAndClient(limited, bounded)
	l.probing, errs[2] = versioned.NewForConfigAndClient(free, bounded)
	l.watching, errs[3] = dynamic.NewForConfigAndClient(free, endless)
	watching, errs[4] = versioned.NewForConfigAndClient(free, endless)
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

// cacheWorkloads returns why they can no longer be cached.
func (l *Link) cacheWorkloads(ctx context.Context, filled func()) error {
	if err := l.ask(ctx); err != nil {
		return err
	}
	if err := l.tryWatch(ctx, kueue.SchemeGroupVersion.WithResource("workloads")); err != nil {
		return err
	}
	return mirror(ctx, l.workloads, func(wl *kueue.Workload) {
		for _, touched := range l.owner.workloadWatchers {
			touched(l, wl)
		}
	}, filled)
}

// tryWatch keeps what may be listed but not watched from looking usable for a moment at every try.
func (l *Link) tryWatch(ctx context.Context, resource schema.GroupVersionResource) error {
	opts := metav1.ListOptions{ResourceVersion: "0"}
	l.selectOurs(&opts)
	watch, err := l.calling.Resource(resource).Watch(ctx, opts)
	if err == nil {
		watch.Stop()
	}
	return err
}

// probe returns when the worker fails to answer. A quiet watch proves nothing, and outlives the credential that opened it.
func (l *Link) probe(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.broke:
		case <-time.After(probeInterval):
		}
		if err := l.ask(ctx); err != nil {
			return err
		}
	}
}

// ask reads a Workload that does not exist, which tests the path, the credential, its rights and the worker's storage.
func (l *Link) ask(ctx context.Context) error {
	// By default a broken connection is tried ten times, which would make a cut look like a stall.
	err := l.probing.KueueV1beta2().RESTClient().Get().Namespace(metav1.NamespaceDefault).Resource("workloads").Name("sluice-probe").MaxRetries(1).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err) {
		return nil
	}
	return err
}

// Package remote keeps the connections to worker clusters, one for each MultiKueueCluster. Every worker has its
// own goroutines, sockets, rate limit and deadlines, so nothing about one delays another. Reading a state or a
// cache never waits for the network. The package stores nothing, on either side.
package remote

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// The reasons of a MultiKueueCluster's Active condition.
const (
	reasonActive           = "Active"
	reasonUnreadable       = "BadKubeConfig"
	reasonRefused          = "InsecureKubeConfig"
	reasonConnectionFailed = "ClientConnectionFailed"
	reasonProfilesOff      = "MultiKueueClusterProfileFeatureDisabled"
	reasonBadProfile       = "BadClusterProfile"
	reasonProfileRefused   = "BadRestConfig"
	reasonMissing          = "NotFound"
)

// Options configure the connections.
type Options struct {
	// Namespace is the operator's, and the only one whose Secrets and ClusterProfiles are read.
	Namespace string
	// KubeconfigDir is the only folder whose files are read.
	KubeconfigDir string
	// Profiles lets a MultiKueueCluster name a ClusterProfile, which is read with Dynamic.
	Profiles bool
	Dynamic  dynamic.Interface
	// AccessProviders are in order of preference. Their programs are the only ones that are run.
	AccessProviders []AccessProvider
	// Origin is this manager's value of workload.OriginLabel.
	Origin string
	// QPS and Burst limit the requests to each worker.
	QPS   float32
	Burst int
	// Write configures the Writer of each Link.
	Write write.Options
	// Clock dates Worker.DisconnectedSince. Network timeouts and retries go by the real time.
	Clock clock.PassiveClock
}

// Worker is the state of the connection to one worker at one moment.
type Worker struct {
	Name string
	// Link is nil while the worker is disconnected.
	Link *Link
	// DisconnectedSince is when the last Link ended, whatever the cause, or else when Run began. It is zero while there is a Link.
	DisconnectedSince time.Time
	// Reason and Message are those of the Active condition, and contain no credential. They are empty while the first
	// try with a kubeconfig or a ClusterProfile is under way.
	Reason, Message string

	cluster *kueue.MultiKueueCluster
}

// IsAbout reports whether w describes this version of the spec of cluster, and not an older or newer one.
func (w Worker) IsAbout(cluster *kueue.MultiKueueCluster) bool { return sameSpec(w.cluster, cluster) }

func sameSpec(a, b *kueue.MultiKueueCluster) bool {
	return a != nil && b != nil && a.UID == b.UID && a.Generation == b.Generation
}

// Handler is the user of one Link. The Touched methods get each version of a remote object that an event carries,
// beginning with all that the worker has. They must not block, and may be called before Run has begun.
type Handler interface {
	WorkloadTouched(*kueue.Workload)
	// JobTouched is for the objects of the kinds given to SetKinds.
	JobTouched(*unstructured.Unstructured)
	// Run makes the calls to the worker. Its context ends with the Link, and the worker's next Link waits for it to return.
	Run(context.Context)
}

// Workers has the connections.
type Workers struct {
	opts     Options
	kube     kubernetes.Interface
	clusters listers.MultiKueueClusterLister
	loop     *loop.Loop[string]

	// These are the arguments of Run.
	workerChanged func(name string)
	newHandler    func(*Link) Handler

	// connectors needs no lock, because the loop syncs one key at a time.
	connectors map[string]*connector
	running    sync.WaitGroup

	mu     sync.RWMutex // Guards the fields below.
	began  time.Time
	states map[string]Worker
	// lost has when each worker's last Link ended. It outlasts the MultiKueueCluster, whose jobs may still be waited for.
	lost  map[string]time.Time
	kinds []schema.GroupVersionKind
	// kindsChanged is closed at the next change of kinds.
	kindsChanged chan struct{}
}

// New returns Workers that connect once they run. It must be called before factory starts.
func New(kube kubernetes.Interface, factory informers.SharedInformerFactory, opts Options) (*Workers, error) {
	clusters := factory.Kueue().V1beta2().MultiKueueClusters()
	ws := &Workers{
		opts: opts, kube: kube, clusters: clusters.Lister(), connectors: map[string]*connector{},
		states: map[string]Worker{}, lost: map[string]time.Time{}, kindsChanged: make(chan struct{}),
	}
	ws.loop = loop.New("workers", loop.Options{}, ws.sync)
	return ws, loop.WatchEach(clusters.Informer(), func(cluster *kueue.MultiKueueCluster) { ws.loop.Add(cluster.Name) })
}

// SetKinds says which kinds of job to cache on every worker. It may be called at any time.
func (ws *Workers) SetKinds(kinds []schema.GroupVersionKind) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.kinds = slices.Clone(kinds)
	close(ws.kindsChanged)
	ws.kindsChanged = make(chan struct{})
}

func (ws *Workers) wantedKinds() (kinds []schema.GroupVersionKind, changed <-chan struct{}) {
	ws.mu.RLock()
	defer ws.mu.RUnlock()
	return ws.kinds, ws.kindsChanged
}

// Get returns the state of a worker. One with no MultiKueueCluster is disconnected like any other.
func (ws *Workers) Get(name string) Worker {
	ws.mu.RLock()
	defer ws.mu.RUnlock()
	if state, ok := ws.states[name]; ok {
		return state
	}
	state := Worker{Name: name, DisconnectedSince: ws.lostSince(name)}
	if _, err := ws.clusters.Get(name); err != nil {
		state.Reason, state.Message = reasonMissing, "There is no MultiKueueCluster of this name"
	}
	return state
}

func (ws *Workers) lostSince(name string) time.Time {
	if since, ok := ws.lost[name]; ok {
		return since
	}
	if ws.began.IsZero() {
		return ws.opts.Clock.Now()
	}
	return ws.began
}

// All returns the state of every MultiKueueCluster, by name. It is empty unless Run is running.
func (ws *Workers) All() []Worker {
	ws.mu.RLock()
	defer ws.mu.RUnlock()
	return slices.SortedFunc(maps.Values(ws.states), func(a, b Worker) int { return strings.Compare(a.Name, b.Name) })
}

// Run keeps the workers connected until ctx ends, and returns once every Link has closed. Only the leader runs it.
// It calls newHandler for each new Link. It calls changed, which must not block, after a worker has connected,
// disconnected or been deleted, and after a kind has become usable or unusable on it.
func (ws *Workers) Run(ctx context.Context, changed func(name string), newHandler func(*Link) Handler) {
	ws.workerChanged, ws.newHandler = changed, newHandler
	ws.mu.Lock()
	ws.began = ws.opts.Clock.Now()
	ws.mu.Unlock()
	ws.loop.Run(ctx)
	ws.running.Wait()
}

// sync gives a MultiKueueCluster a new connector whenever its spec has changed.
func (ws *Workers) sync(ctx context.Context, name string) error {
	cluster, _ := ws.clusters.Get(name) // A lister fails only for an object that does not exist.
	if old := ws.connectors[name]; old != nil {
		select {
		case <-old.done:
			delete(ws.connectors, name)
		default:
			if !sameSpec(cluster, old.cluster) {
				old.stop() // It asks for another sync when it has stopped.
			}
			return nil
		}
	}
	if cluster == nil {
		return nil
	}
	next := &connector{Workers: ws, cluster: cluster, done: make(chan struct{})}
	ctx, next.stop = context.WithCancel(klog.NewContext(ctx, klog.FromContext(ctx).WithValues("worker", name)))
	ws.connectors[name] = next
	ws.running.Go(func() {
		next.run(ctx)
		ws.forget(name)
		close(next.done)
		ws.loop.Add(name)
	})
	return nil
}

// publish replaces the state of a worker.
func (ws *Workers) publish(next Worker) {
	ws.mu.Lock()
	old, known := ws.states[next.Name]
	switch {
	case next.Link != nil:
		delete(ws.lost, next.Name)
	case old.Link != nil:
		ws.lost[next.Name] = ws.opts.Clock.Now()
		fallthrough
	default:
		next.DisconnectedSince = ws.lostSince(next.Name)
	}
	ws.states[next.Name] = next
	ws.mu.Unlock()
	if !known || next != old {
		ws.workerChanged(next.Name)
	}
}

// forget drops the state of a worker that has no Link.
func (ws *Workers) forget(name string) {
	ws.mu.Lock()
	delete(ws.states, name)
	ws.mu.Unlock()
	ws.workerChanged(name)
}

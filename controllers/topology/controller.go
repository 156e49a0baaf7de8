// Package topology carries out the topology assignments of admitted Workloads. It gives each pod a domain, by
// rank where it can, and lifts its gate. It lists a Workload's failed nodes in its status, for admission to replace.
package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	nodelisters "k8s.io/client-go/listers/node/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/nodes"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// byHost indexes the Workloads that run under an assignment by its hosts.
	byHost = "topology/host"
	// A sync reads all pods and nodes of a Workload, so their events are batched for at least this long.
	eventDelay = 20 * time.Millisecond
)

// Options configure a Controller.
type Options struct {
	// Loop tunes the workers. Its clock is the whole controller's.
	Loop    loop.Options
	Pods    coreclient.PodsGetter
	Started *livepods.Cache
	// View calls read at a moment when the engine does not change.
	View func(read func(engine.View))
	// Ungated is told of each pod that is given a domain.
	Ungated func(gate string, wl *kueue.Workload)
}

// Controller reconciles the pods and nodes of each Workload that has a topology assignment.
type Controller struct {
	opts   Options
	clock  clock.WithTicker
	writes write.Workloads
	watch  *nodes.Watch
	loop   *loop.Loop[cache.ObjectName]

	workloads      cache.SharedIndexInformer
	flavors        kueuelisters.ResourceFlavorLister
	runtimeClasses nodelisters.RuntimeClassLister
	// unconfirmed maps the key of a Workload to its sentDomains, which only the sync of that key uses.
	unconfirmed sync.Map
	// listening is false on a follower and without a Topology, where the loop would only collect keys.
	listening atomic.Bool
}

// sentDomains are the domains that pods were sent to by writes that the cache does not show yet.
type sentDomains map[types.UID]sentDomain

// sentDomain counts while the cache has the version of the pod that the write was conditional on. Any later version
// shows whether the write was stored, and after that it no longer can be.
type sentDomain struct{ version, domain string }

// New returns a Controller. It must be called before the factories start.
func New(watch *nodes.Watch, factory kueueinformers.SharedInformerFactory, kube informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	ours := factory.Kueue().V1beta2()
	c := &Controller{
		opts: opts, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}),
		writes: writes, watch: watch,
		workloads: ours.Workloads().Informer(), flavors: ours.ResourceFlavors().Lister(), runtimeClasses: kube.Node().V1().RuntimeClasses().Lister(),
	}
	c.loop = loop.New("topology", opts.Loop, c.sync)
	opts.Started.WatchChanges(c.podTouched)
	return c, c.workloads.AddIndexers(cache.Indexers{byHost: func(obj any) ([]string, error) { return hostsOf(obj.(*kueue.Workload)), nil }})
}

// placed reports whether wl, which may be nil, runs under a topology assignment.
func placed(wl *kueue.Workload) bool {
	if wl != nil && wl.Status.Admission != nil {
		for _, assignment := range wl.Status.Admission.PodSetAssignments {
			if assignment.TopologyAssignment != nil {
				return workload.MayRun(wl)
			}
		}
	}
	return false
}

func hostsOf(wl *kueue.Workload) []string {
	if !placed(wl) {
		return nil
	}
	var hosts []string
	for _, set := range podSetsOf(wl, nil) {
		for i := range set.domains {
			if host := set.host(i); host != "" {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// Run works until ctx ends. The Watch must have caught up since this replica became the leader.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.loop.Run(ctx) })
	for ctx.Err() == nil {
		caches, changed := c.watch.Current()
		stop := c.listen(caches)
		select {
		case <-ctx.Done():
		case <-changed:
		}
		stop()
	}
}

// listen adds the event handlers, which are first told of all that is cached. Without caches it adds none, so a
// cluster that has no Topology pays nothing. A failure is not tried again: only an informer that has stopped refuses
// a handler, and then either the caches are about to change or the operator is ending.
func (c *Controller) listen(caches *nodes.Caches) (stop func()) {
	if caches == nil {
		return func() {}
	}
	c.listening.Store(true)
	onWorkloads, err := loop.Watch(c.workloads, func(old, cur *kueue.Workload) {
		if placed(cur) {
			c.loop.Add(cache.MetaObjectToName(cur))
		} else if placed(old) {
			c.loop.Add(cache.MetaObjectToName(old))
			if next := workload.ChainOf(c.opts.Started.Slices(old)).Current; next != nil {
				c.loop.Add(cache.MetaObjectToName(next))
			}
		}
	})
	if err != nil {
		return func() {}
	}
	_, _ = loop.Watch(caches.Nodes, c.nodeChanged)
	return func() {
		c.listening.Store(false)
		_ = c.workloads.RemoveEventHandler(onWorkloads)
	}
}

func (c *Controller) podTouched(pod *live.Pod) {
	if !c.listening.Load() {
		return
	}
	if wl := c.opts.Started.WorkloadOf(pod); placed(wl) {
		c.addSoon(wl)
	}
}

func (c *Controller) nodeChanged(old, cur *placement.Node) {
	if old != nil && cur != nil && old.Equal(cur) {
		return
	}
	for _, node := range []*placement.Node{old, cur} {
		if node == nil {
			continue
		}
		for _, wl := range loop.Indexed[*kueue.Workload](c.workloads.GetIndexer(), byHost, node.Hostname()) {
			c.addSoon(wl)
		}
	}
}

func (c *Controller) addSoon(wl *kueue.Workload) {
	c.loop.AddAfter(cache.MetaObjectToName(wl), max(eventDelay, livepods.BatchTime(workload.PodsIn(wl.Spec.PodSets))))
}

func (c *Controller) workload(key cache.ObjectName) *kueue.Workload {
	return loop.Cached[kueue.Workload](c.workloads.GetStore(), key)
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	caches, _ := c.watch.Current()
	if caches == nil {
		return nil
	}
	// The Workload is read again last, so that it is no older than the admission under which the pods were made.
	var pods []*live.Pod
	if wl := c.workload(key); wl != nil {
		pods = c.opts.Started.Started(wl)
	}
	wl := c.workload(key)
	// The pods of an elastic job follow its current slice alone.
	if !placed(wl) || workload.Elastic(wl) && workload.ChainOf(c.opts.Started.Slices(wl)).Current != wl {
		c.unconfirmed.Delete(key)
		return nil
	}
	// The newer version will bring its own event.
	if c.writes.Writer.Outdated(wl) {
		return nil
	}
	now := c.clock.Now()
	// A deleted pod takes no room if it never had a domain, or has been written off. An elastic job's pod gets one once it has quota.
	sets := c.readPodSets(caches, wl, slices.DeleteFunc(pods, func(pod *live.Pod) bool {
		return pod.Terminating() && !pod.Live(now) || pod.AwaitsRoom() && pod.AwaitsDomain()
	}))
	earlier, _ := c.unconfirmed.Load(key)
	unconfirmed := stillUnconfirmed(earlier, sets)
	c.unconfirmed.Store(key, unconfirmed)

	if want, effects := failureReport(wl, sets, unconfirmed, now); want != nil {
		// The pods wait for the new version of the Workload, which may have been evicted.
		if wrote, err := c.writes.Status(ctx, wl, want, effects...); err != nil || wrote {
			return err
		}
	}
	strandedErr := c.send(ctx, write.Status, failStranded(wl, sets, now))
	patches, warnings := ungate(wl, sets, unconfirmed, write.Then(func() { c.opts.Ungated(workload.TopologyGate, wl) }))
	for _, w := range warnings {
		c.writes.Writer.Warn(w.about, "FailedPlacement", w.message)
	}
	return errors.Join(strandedErr, c.send(ctx, write.Spec, patches))
}

// readPodSets is podSetsOf with what the nodes and the engine say of the domains.
func (c *Controller) readPodSets(caches *nodes.Caches, wl *kueue.Workload, pods []*live.Pod) []*podSet {
	sets := podSetsOf(wl, pods)
	for _, set := range sets {
		if set.gaveBackPods(wl) {
			c.opts.View(func(v engine.View) { set.kept, set.gaveUpRoom = v.KeptDomains(wl.UID, set.Name) })
		}
		set.readHealth(caches.Named, sync.OnceValue(func() []corev1.Toleration { return c.tolerationsOf(wl, set) }))
		set.findConflict(caches.Named, c.flavorsOf(set))
	}
	return sets
}

// patch is one write to a pod.
type patch struct {
	pod    *live.Pod
	ops    []write.Op
	effect write.Effect
}

func (c *Controller) send(ctx context.Context, part write.Part, patches []patch) error {
	return write.Each(ctx, patches, func(p patch) error {
		if c.writes.Writer.Outdated(p.pod) {
			return nil
		}
		_, err := write.Patch(ctx, c.writes.Writer, c.opts.Pods.Pods(p.pod.Namespace), p.pod, part, p.ops, p.effect)
		if write.Denied(err) {
			c.writes.Writer.Warn(refOf(p.pod), "FailedPlacement", "The API server refused a write, which is being tried again: "+err.Error())
		}
		if err != nil {
			return fmt.Errorf("writing pod %s: %w", klog.KObj(p.pod), err)
		}
		return nil
	})
}

func refOf(pod *live.Pod) *corev1.ObjectReference {
	return write.Ref(corev1.SchemeGroupVersion.WithKind("Pod"), pod)
}

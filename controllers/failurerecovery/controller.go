// Package failurerecovery deletes by force the pods of queued jobs that allow it and cannot finish terminating, because their node
// is unreachable. A controller that waits for a pod to end, such as a StatefulSet's, can then replace it.
//
// It exists only with the feature gate FailureRecoveryPolicy. It has a cache of its own, since package livepods drops a pod
// that has ended, which this package must still delete.
package failurerecovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// byNode indexes the pods that are candidates.
const byNode = "node"

// Controller ends the pods that are stuck on unreachable nodes.
type Controller struct {
	client      kubernetes.Interface
	writer      *write.Writer
	clock       clock.PassiveClock
	loop        *loop.Loop[cache.ObjectName]
	pods, nodes cache.SharedIndexInformer
}

// New returns a Controller. Its caches are filled only while it runs, and so only on the leader.
func New(client kubernetes.Interface, writer *write.Writer, opts loop.Options) (*Controller, error) {
	indexers := cache.Indexers{byNode: func(obj any) ([]string, error) {
		if p := obj.(*pod); p.candidate() {
			return []string{p.nodeName}, nil
		}
		return nil, nil
	}}
	c := &Controller{
		client: client, writer: writer, clock: cmp.Or[clock.WithTicker](opts.Clock, clock.RealClock{}),
		pods:  coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, indexers, func(opts *metav1.ListOptions) { opts.LabelSelector = workload.PodSetLabel }),
		nodes: coreinformers.NewNodeInformer(client, 0, nil),
	}
	c.loop = loop.New("failure-recovery", opts, c.sync)
	return c, errors.Join(c.pods.SetTransform(trim), c.nodes.SetTransform(trim), loop.WatchEach(c.pods, c.add), loop.WatchEach(c.nodes, c.nodeTouched))
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.pods.RunWithContext(ctx) })
	running.Go(func() { c.nodes.RunWithContext(ctx) })
	c.loop.Run(ctx)
}

func (c *Controller) add(p *pod) {
	if p.candidate() {
		c.loop.Add(cache.MetaObjectToName(p))
	}
}

func (c *Controller) nodeTouched(n *node) {
	if n.unreachable {
		for _, p := range loop.Indexed[*pod](c.pods.GetIndexer(), byNode, n.Name) {
			c.add(p)
		}
	}
}

func (c *Controller) sync(ctx context.Context, name cache.ObjectName) error {
	p := loop.Cached[pod](c.pods.GetStore(), name)
	// The newer version of an outdated pod will bring its own event.
	if p == nil || c.writer.Outdated(p) {
		return nil
	}
	now := c.clock.Now()
	next, wait := decide(p, loop.Cached[node](c.nodes.GetStore(), cache.ObjectName{Name: p.nodeName}), now)
	if wait > 0 {
		c.loop.AddAfter(name, wait)
	}
	if next == leave {
		return nil
	}
	err := c.confirmUnreachable(ctx, p.nodeName)
	if err == nil {
		err = c.do(ctx, p, next, now)
	}
	if err != nil {
		return fmt.Errorf("ending pod %s by force: %w", name, err)
	}
	return nil
}

// confirmUnreachable reads a node live. It lists, since the operator needs no right to get nodes otherwise.
func (c *Controller) confirmUnreachable(ctx context.Context, name string) error {
	list, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil {
		return fmt.Errorf("reading node %s: %w", name, err)
	}
	if !slices.ContainsFunc(list.Items, func(n corev1.Node) bool { return unreachable(&n) }) {
		return write.ErrStale
	}
	return nil
}

func (c *Controller) do(ctx context.Context, p *pod, next step, now time.Time) error {
	pods := c.client.CoreV1().Pods(p.Namespace)
	if next == mark {
		_, err := write.Patch(ctx, c.writer, pods, p, write.Status, p.markOps(now), write.Warning(write.Ref(corev1.SchemeGroupVersion.WithKind("Pod"), p), reason, p.message()))
		return err
	}
	// The options have the pod's UID as a precondition, so a successor of the same name is safe.
	return write.Delete(ctx, c.writer, p, func(ctx context.Context, opts metav1.DeleteOptions) error {
		opts.GracePeriodSeconds = new(int64(0))
		return pods.Delete(ctx, p.Name, opts)
	})
}

package remote

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
)

const firstRetry, slowestRetry = 250 * time.Millisecond, 4 * time.Second

// connector keeps one version of a MultiKueueCluster connected.
type connector struct {
	*Workers
	cluster *kueue.MultiKueueCluster
	stop    context.CancelFunc
	done    chan struct{}
}

// report publishes that the worker is disconnected. An empty reason means that the result of a try is not known yet.
func (c *connector) report(reason, message string) {
	c.publish(Worker{Name: c.cluster.Name, Reason: reason, Message: message, cluster: c.cluster})
}

// run connects with the kubeconfig, and connects anew whenever its content changes.
func (c *connector) run(ctx context.Context) {
	source := c.cluster.Spec.ClusterSource.KubeConfig
	if source == nil {
		c.report(reasonProfile, "spec.clusterSource.clusterProfileRef is not supported; use kubeConfig")
		<-ctx.Done()
		return
	}
	c.report("", "")
	var (
		last       *kubeconfigRead
		connecting sync.WaitGroup
		disconnect = func() {}
	)
	c.follow(ctx, *source, func(read kubeconfigRead) {
		if last != nil && read == *last {
			return
		}
		last = &read
		disconnect()
		connecting.Wait()
		if read.fault != "" {
			c.report(reasonUnreadable, read.fault)
			return
		}
		config, err := parseKubeconfig([]byte(read.content))
		if err != nil {
			c.report(reasonRefused, "The kubeconfig is refused: "+err.Error())
			return
		}
		c.report("", "")
		ctx, cancel := context.WithCancel(ctx)
		disconnect = cancel
		connecting.Go(func() { c.stayConnected(ctx, config) })
	})
	disconnect()
	connecting.Wait()
}

func (c *connector) stayConnected(ctx context.Context, config *rest.Config) {
	for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, slowestRetry) {
		began := time.Now()
		c.connect(ctx, config)
		if time.Since(began) > slowestRetry {
			pause = firstRetry
		}
		_ = loop.Sleep(ctx, pause) // The condition of the loop checks ctx.
	}
}

// connect returns once one Link has failed or parent has ended, and all that used the Link has stopped.
func (c *connector) connect(parent context.Context, config *rest.Config) {
	ctx, end := context.WithCancelCause(parent)
	var running sync.WaitGroup
	defer running.Wait()
	link, err := c.newLink(ctx, c.cluster.Name, config)
	if err == nil {
		running.Go(func() { end(link.probe(ctx)) })
		err = link.cacheWorkloads(ctx, func() {
			klog.FromContext(ctx).Info("Connected to a worker")
			c.publish(Worker{Name: link.Name, Link: link, Reason: reasonActive, Message: "Connected", cluster: c.cluster})
			link.handler = c.newHandler(link)
			running.Go(func() { link.followKinds(ctx) })
			running.Go(func() { link.handler.Run(ctx) })
		})
	}
	end(err)
	cause := context.Cause(ctx)
	message := "Cannot connect: " + explain(cause, "Workloads of "+kueue.SchemeGroupVersion.String())
	if parent.Err() != nil {
		c.report("", "")
	} else if message != c.Get(c.cluster.Name).Message {
		klog.FromContext(ctx).Error(cause, "A worker is disconnected")
		c.report(reasonConnectionFailed, message)
	}
}

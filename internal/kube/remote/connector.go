package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// run connects as the kubeconfig or ClusterProfile says, and connects anew whenever its content changes.
func (c *connector) run(ctx context.Context) {
	source := c.sourceOf(c.cluster.Spec.ClusterSource)
	if source == nil {
		c.report(reasonProfilesOff, "spec.clusterSource.clusterProfileRef needs the feature gate MultiKueueClusterProfile")
		<-ctx.Done()
		return
	}
	c.report("", "")
	var (
		last       *sourceRead
		connecting sync.WaitGroup
		disconnect = func() {}
	)
	source.follow(ctx, func(read sourceRead) {
		if last != nil && read == *last {
			return
		}
		last = &read
		disconnect()
		connecting.Wait()
		if read.fault != "" {
			c.report(source.reasonUnreadable, read.fault)
			return
		}
		way, err := source.parse([]byte(read.content))
		if err != nil {
			c.report(source.reasonRefused, "The "+source.what+" is refused: "+err.Error())
			return
		}
		c.report("", "")
		ctx, cancel := context.WithCancel(ctx)
		disconnect = cancel
		connecting.Go(func() { c.stayConnected(ctx, way) })
	})
	disconnect()
	connecting.Wait()
}

func (c *connector) stayConnected(ctx context.Context, way *access) {
	for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, slowestRetry) {
		began := time.Now()
		c.connect(ctx, way)
		if time.Since(began) > slowestRetry {
			pause = firstRetry
		}
		_ = loop.Sleep(ctx, pause) // The condition of the loop checks ctx.
	}
}

// connect returns once one Link has failed or parent has ended, and all that used the Link has stopped.
func (c *connector) connect(parent context.Context, way *access) {
	ctx, end := context.WithCancelCause(parent)
	var running sync.WaitGroup
	defer running.Wait()
	link, err := c.newLink(ctx, c.cluster.Name, way)
	if err == nil {
		if way.login != nil {
			running.Go(func() { end(way.login.renew(ctx)) })
		}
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
	if way.login != nil && apierrors.IsUnauthorized(cause) {
		way.login.refused.Store(true)
	}
	// The number of tries and the time of the next are left out, since each try would then cost a write.
	message := fmt.Sprintf("Cannot connect: %s. It is tried again with a backoff from %s to %s",
		explain(cause, "Workloads of "+kueue.SchemeGroupVersion.String()), firstRetry, slowestRetry)
	if parent.Err() != nil || errors.Is(cause, errNewCertificate) {
		c.report("", "")
	} else if message != c.Get(c.cluster.Name).Message {
		klog.FromContext(ctx).Error(cause, "A worker is disconnected")
		c.report(reasonConnectionFailed, message)
	}
}

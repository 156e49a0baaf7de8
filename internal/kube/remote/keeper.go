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

// keeper keeps one version of a MultiKueueCluster connected.
type keeper struct {
	*Workers
	cluster *kueue.MultiKueueCluster
	stop    context.CancelFunc
	done    chan struct{}
}

func (k *keeper) report(reason, message string) {
	k.publish(Worker{Name: k.cluster.Name, Reason: reason, Message: message, cluster: k.cluster})
}

// run follows the kubeconfig, and starts over whenever it changes.
func (k *keeper) run(ctx context.Context) {
	source := k.cluster.Spec.ClusterSource.KubeConfig
	if source == nil {
		k.report(reasonProfile, "spec.clusterSource.clusterProfileRef is not supported; use kubeConfig")
		<-ctx.Done()
		return
	}
	k.report("", "")
	var (
		last       *reading
		connecting sync.WaitGroup
		disconnect = func() {}
	)
	k.follow(ctx, *source, func(read reading) {
		if last != nil && read == *last {
			return
		}
		last = &read
		disconnect()
		connecting.Wait()
		if read.fault != "" {
			k.report(reasonUnreadable, read.fault)
			return
		}
		config, err := parseKubeconfig([]byte(read.content))
		if err != nil {
			k.report(reasonRefused, "The kubeconfig is refused: "+err.Error())
			return
		}
		k.report("", "")
		ctx, cancel := context.WithCancel(ctx)
		disconnect = cancel
		connecting.Go(func() { k.stayConnected(ctx, config) })
	})
	disconnect()
	connecting.Wait()
}

func (k *keeper) stayConnected(ctx context.Context, config *rest.Config) {
	for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, slowestRetry) {
		began := time.Now()
		k.connect(ctx, config)
		if time.Since(began) > slowestRetry {
			pause = firstRetry
		}
		_ = loop.Sleep(ctx, pause) // The loop looks at ctx.
	}
}

// connect returns once one Link has failed or parent has ended, and all that used the Link has stopped.
func (k *keeper) connect(parent context.Context, config *rest.Config) {
	ctx, end := context.WithCancelCause(parent)
	var running sync.WaitGroup
	defer running.Wait()
	link, err := k.newLink(ctx, k.cluster.Name, config)
	if err == nil {
		running.Go(func() { end(link.probe(ctx)) })
		err = link.cacheWorkloads(ctx, func() {
			klog.FromContext(ctx).Info("Connected to a worker")
			k.publish(Worker{Name: link.Name, Link: link, Reason: reasonActive, Message: "Connected", cluster: k.cluster})
			running.Go(func() { link.followKinds(ctx) })
			for _, serve := range k.servers {
				running.Go(func() { serve(ctx, link) })
			}
		})
	}
	end(err)
	cause := context.Cause(ctx)
	message := "Cannot connect: " + explain(cause, "Workloads of "+kueue.SchemeGroupVersion.String())
	if parent.Err() != nil {
		k.report("", "")
	} else if message != k.Get(k.cluster.Name).Message {
		klog.FromContext(ctx).Error(cause, "A worker is disconnected")
		k.report(reasonConnectionFailed, message)
	}
}

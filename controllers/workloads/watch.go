package workloads

import (
	"cmp"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

// Index names are shared with every other user of an informer, hence the prefix.
const (
	byLocalQueue   = "workloads/localQueue"
	byClusterQueue = "workloads/clusterQueue"
	byClass        = "workloads/class"
)

func (c *Controller) watch(api kueueinformers.Interface) error {
	workloadIndexes := api.Workloads().Informer().AddIndexers(cache.Indexers{
		byClass: unfinishedBy(lifecycle.ClassName),
		byLocalQueue: unfinishedBy(func(wl *kueue.Workload) string {
			return cache.NewObjectName(wl.Namespace, wl.Spec.QueueName).String()
		}),
		byClusterQueue: unfinishedBy(func(wl *kueue.Workload) string {
			if wl.Status.Admission == nil {
				return ""
			}
			return wl.Status.Admission.ClusterQueue
		}),
	})
	queueIndexes := api.LocalQueues().Informer().AddIndexers(cache.Indexers{
		byClusterQueue: func(obj any) ([]string, error) { return []string{obj.(*kueue.LocalQueue).Spec.ClusterQueue}, nil },
	})
	_, workloads := loop.Watch(api.Workloads().Informer(), func(old, cur *kueue.Workload) {
		if old != nil {
			c.recheckClass(old)
		}
		if cur != nil {
			c.add(cur)
		}
	})
	c.opts.Pods.Watch(func(pod *live.Pod) {
		if wl := c.opts.Pods.WorkloadOf(pod); wl != nil && lifecycle.DependsOnPods(wl) {
			c.add(wl)
		}
	})
	_, localQueues := loop.Watch(api.LocalQueues().Informer(), c.localQueueChanged)
	_, clusterQueues := loop.Watch(api.ClusterQueues().Informer(), c.clusterQueueChanged)
	_, classes := loop.Watch(api.WorkloadPriorityClasses().Informer(), func(_, cur *kueue.WorkloadPriorityClass) {
		if cur != nil && c.running.Load() {
			c.add(loop.Indexed[*kueue.Workload](c.workloadIndex, byClass, cur.Name)...)
			c.classLoop.Add(cur.Name)
		}
	})
	return errors.Join(workloadIndexes, queueIndexes, workloads, localQueues, clusterQueues, classes)
}

func (c *Controller) localQueueChanged(old, cur *kueue.LocalQueue) {
	if old == nil || cur == nil || !sameObject(old, cur) || old.Spec.StopPolicy != cur.Spec.StopPolicy || old.Spec.ClusterQueue != cur.Spec.ClusterQueue {
		c.addWorkloadsOf(cmp.Or(cur, old))
	}
}

func (c *Controller) clusterQueueChanged(old, cur *kueue.ClusterQueue) {
	if old != nil && cur != nil && sameObject(old, cur) && old.Spec.StopPolicy == cur.Spec.StopPolicy {
		// Which checks apply depends on the flavors too, so with checks any edit counts.
		checked := old.Spec.AdmissionChecksStrategy != nil || cur.Spec.AdmissionChecksStrategy != nil
		if !checked || old.Generation == cur.Generation {
			return
		}
	}
	name := cmp.Or(cur, old).Name
	c.add(loop.Indexed[*kueue.Workload](c.workloadIndex, byClusterQueue, name)...)
	for _, lq := range loop.Indexed[*kueue.LocalQueue](c.localQueueIndex, byClusterQueue, name) {
		c.addWorkloadsOf(lq)
	}
}

// sameObject reports whether two versions are of one object, whose deletion did not begin between them.
func sameObject(old, cur metav1.Object) bool {
	return old.GetUID() == cur.GetUID() && old.GetDeletionTimestamp().Equal(cur.GetDeletionTimestamp())
}

func (c *Controller) addWorkloadsOf(lq *kueue.LocalQueue) {
	c.add(loop.Indexed[*kueue.Workload](c.workloadIndex, byLocalQueue, cache.MetaObjectToName(lq).String())...)
}

func (c *Controller) add(workloads ...*kueue.Workload) {
	if !c.running.Load() {
		return
	}
	for _, wl := range workloads {
		c.loop.Add(cache.MetaObjectToName(wl))
	}
}

// unfinishedBy indexes the unfinished Workloads for which key is not empty.
func unfinishedBy(key func(*kueue.Workload) string) cache.IndexFunc {
	return func(obj any) ([]string, error) {
		wl := obj.(*kueue.Workload)
		if value := key(wl); value != "" && !workload.Is(wl, workload.Finished) {
			return []string{value}, nil
		}
		return nil, nil
	}
}

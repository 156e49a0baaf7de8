package workloadsync

import (
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	workloadCount corev1.ResourceName = "count/workloads.kueue.x-k8s.io"
	// A key that is woken may no longer need its room, and then no event wakes the next. So each also looks by itself.
	quotaRecheck = time.Minute
)

// objectQuotas keeps jobs from asking for a Workload that a ResourceQuota would refuse, and wakes them as it gets room.
type objectQuotas[K comparable] struct {
	lister corelisters.ResourceQuotaLister
	loop   *loop.Loop[K]

	mu sync.Mutex
	// waiting has the keys of each namespace in the order of their arrival, and listed has the same keys.
	waiting map[string][]K
	listed  map[K]bool
}

func newObjectQuotas[K comparable](syncs *loop.Loop[K], factory informers.SharedInformerFactory) (*objectQuotas[K], error) {
	informer := factory.Core().V1().ResourceQuotas()
	q := &objectQuotas[K]{lister: informer.Lister(), loop: syncs, waiting: map[string][]K{}, listed: map[K]bool{}}
	return q, loop.WatchEach(informer.Informer(), func(quota *corev1.ResourceQuota) { q.wake(quota.Namespace) })
}

// room returns how many more Workloads a namespace may have, and the quota that says so. That is nil if there is no limit.
func (q *objectQuotas[K]) room(namespace string) (least int64, tightest *corev1.ResourceQuota) {
	quotas, _ := q.lister.ResourceQuotas(namespace).List(labels.Everything()) // A lister cannot fail.
	for _, quota := range quotas {
		hard, limited := quota.Status.Hard[workloadCount]
		used := quota.Status.Used[workloadCount]
		if left := hard.Value() - used.Value(); limited && (tightest == nil || left < least || left == least && quota.Name < tightest.Name) {
			least, tightest = left, quota
		}
	}
	return least, tightest
}

// whyFull returns "" if a namespace has room for a Workload. Otherwise it says why not, and sees to a later sync of key.
func (q *objectQuotas[K]) whyFull(key K, namespace string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	room, quota := q.room(namespace)
	if quota == nil || room > 0 {
		return ""
	}
	if !q.listed[key] {
		q.listed[key], q.waiting[namespace] = true, append(q.waiting[namespace], key)
	}
	q.loop.AddAfter(key, quotaRecheck)
	hard := quota.Status.Hard[workloadCount]
	return fmt.Sprintf("The job waits for room in ResourceQuota %q, which allows its namespace %s Workloads (%s). Those of finished jobs count until they are deleted",
		quota.Name, &hard, workloadCount)
}

func (q *objectQuotas[K]) wake(namespace string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.waiting[namespace]
	woken := len(waiting)
	if room, quota := q.room(namespace); quota != nil {
		woken = int(max(min(room, int64(woken)), 0))
	}
	for _, key := range waiting[:woken] {
		delete(q.listed, key)
		q.loop.Add(key)
	}
	q.waiting[namespace] = slices.Delete(waiting, 0, woken)
	if len(q.waiting[namespace]) == 0 {
		delete(q.waiting, namespace)
	}
}

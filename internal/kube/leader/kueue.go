package leader

import (
	"cmp"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/kube/loop"
)

// kueueWatch tells whether a Kueue is running. Two queueing systems would each hand out the same quota.
type kueueWatch struct {
	informer cache.SharedIndexInformer
	synced   cache.DoneChecker

	mu sync.Mutex
	// expiry says when each Lease that has a holder expires, by our own clock. The key is namespace/name.
	expiry map[string]time.Time
}

func watchKueue(client kubernetes.Interface, lease string, namespaces []string, changed signal) (*kueueWatch, error) {
	k := &kueueWatch{expiry: map[string]time.Time{}}
	k.informer = coordinationinformers.NewFilteredLeaseInformer(client, metav1.NamespaceAll, 0, nil, func(opts *metav1.ListOptions) {
		opts.FieldSelector = "metadata.name=" + lease
	})
	registration, err := loop.Watch(k.informer, func(old, cur *coordinationv1.Lease) {
		if slices.Contains(namespaces, cmp.Or(cur, old).Namespace) {
			k.observe(old, cur)
			changed.send()
		}
	})
	if err != nil {
		return nil, err
	}
	k.synced = registration.HasSyncedChecker()
	return k, nil
}

func (k *kueueWatch) observe(old, cur *coordinationv1.Lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if cur == nil {
		delete(k.expiry, klog.KObj(old).String())
		return
	}
	name, spec := klog.KObj(cur).String(), cur.Spec
	duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
	switch {
	case ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil:
		delete(k.expiry, name)
	case old == nil:
		// We have not seen this renewal happen, so we must go by Kueue's clock. A time in the future counts as now.
		k.expiry[name] = time.Now().Add(duration - max(time.Since(spec.RenewTime.Time), 0))
	case !spec.RenewTime.Equal(old.Spec.RenewTime):
		k.expiry[name] = time.Now().Add(duration)
	}
}

// running returns the name of a Lease that Kueue still has and when it expires, or zero values.
func (k *kueueWatch) running() (lease string, expiry time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for lease, expiry := range k.expiry {
		if time.Now().Before(expiry) {
			return lease, expiry
		}
	}
	return "", time.Time{}
}

func (k *kueueWatch) absent() bool {
	lease, _ := k.running()
	return lease == ""
}

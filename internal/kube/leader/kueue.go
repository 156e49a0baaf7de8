package leader

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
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
	synced   cache.InformerSynced

	mu sync.Mutex
	// expiry has, by namespace and name, when each held Lease runs out on our own clock.
	expiry map[string]time.Time
}

func watchKueue(client kubernetes.Interface, lease string, namespaces []string) (*kueueWatch, error) {
	k := &kueueWatch{expiry: map[string]time.Time{}}
	k.informer = coordinationinformers.NewFilteredLeaseInformer(client, metav1.NamespaceAll, 0, nil, func(opts *metav1.ListOptions) {
		opts.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, lease).String()
	})
	registration, err := loop.Watch(k.informer, func(old, cur *coordinationv1.Lease) {
		if slices.Contains(namespaces, cmp.Or(cur, old).Namespace) {
			k.observe(old, cur)
		}
	})
	if err != nil {
		return nil, err
	}
	k.synced = registration.HasSynced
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
		// Only at first sight is Kueue's clock trusted, and then no further than ours.
		k.expiry[name] = time.Now().Add(duration - max(time.Since(spec.RenewTime.Time), 0))
	case !spec.RenewTime.Equal(old.Spec.RenewTime):
		k.expiry[name] = time.Now().Add(duration)
	}
}

// running returns the name of a Lease that Kueue still holds, or "".
func (k *kueueWatch) running() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, expiry := range k.expiry {
		if time.Now().Before(expiry) {
			return name
		}
	}
	return ""
}

// awaitAbsence returns true once no Kueue is running, and false if ctx ends first.
func (k *kueueWatch) awaitAbsence(ctx context.Context) bool {
	if !await(ctx, k.synced) {
		return false
	}
	if lease := k.running(); lease != "" {
		klog.FromContext(ctx).Info("Standing aside while Kueue is running: scale it to zero to let Sluice admit jobs", "lease", lease)
	}
	return await(ctx, func() bool { return k.running() == "" })
}

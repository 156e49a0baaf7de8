package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"
)

// change is one stored version of an object, or its deletion.
type change struct {
	object  metav1.Object
	deleted bool
}

// history is every change since the cluster started to the kinds that the checks read.
type history struct {
	mu   sync.Mutex
	seen []change
}

func record(ctx context.Context, kube kubernetes.Interface, ours versioned.Interface) (*history, error) {
	h := &history{}
	return h, h.follow(ctx,
		batchinformers.NewJobInformer(kube, metav1.NamespaceAll, 0, nil),
		coreinformers.NewLimitRangeInformer(kube, metav1.NamespaceAll, 0, nil),
		kueueinformers.NewWorkloadInformer(ours, metav1.NamespaceAll, 0, nil),
		kueueinformers.NewLocalQueueInformer(ours, metav1.NamespaceAll, 0, nil),
		kueueinformers.NewClusterQueueInformer(ours, 0, nil),
		kueueinformers.NewCohortInformer(ours, 0, nil),
		kueueinformers.NewResourceFlavorInformer(ours, 0, nil),
	)
}

// follow runs the informers until ctx ends, and returns once they have synced.
func (h *history) follow(ctx context.Context, informers ...cache.SharedIndexInformer) error {
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { h.add(object, false) },
		UpdateFunc: func(_, object any) { h.add(object, false) },
		DeleteFunc: func(object any) { h.add(object, true) },
	}
	var synced []cache.InformerSynced
	for _, informer := range informers {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !cache.WaitForCacheSync(waiting.Done(), synced...) {
		return errors.New("the watches for the closing checks did not start")
	}
	return nil
}

// with returns the changes of two histories in the order they were stored.
func (h *history) with(other *history) []change {
	both := history{seen: append(h.changes(), other.changes()...)}
	return both.changes()
}

func (h *history) add(object any, deleted bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.seen = append(h.seen, change{object.(metav1.Object), deleted})
}

type changeCount struct{ jobsAndWorkloads, others int }

// count returns how many changes there have been in the scope.
func (h *history) count(ours scope) (n changeCount) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.seen {
		if !ours(c.object.GetNamespace(), c.object.GetName()) {
			continue
		}
		switch c.object.(type) {
		case *batchv1.Job, *kueue.Workload:
			n.jobsAndWorkloads++
		default:
			n.others++
		}
	}
	return n
}

// uids returns those of all objects that there have been in the scope.
func (h *history) uids(ours scope) sets.Set[string] {
	h.mu.Lock()
	defer h.mu.Unlock()
	uids := sets.New[string]()
	for _, c := range h.seen {
		if ours(c.object.GetNamespace(), c.object.GetName()) {
			uids.Insert(string(c.object.GetUID()))
		}
	}
	return uids
}

// jobHad reports whether any stored version of a Job had a condition.
func (h *history) jobHad(uid types.UID, conditionType batchv1.JobConditionType) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.seen, func(c change) bool {
		job, isJob := c.object.(*batchv1.Job)
		return isJob && job.UID == uid && hasCondition(job, conditionType)
	})
}

// changes returns the history in the order it was stored. All kinds share one etcd,
// so their resource versions are numbers from one counter.
func (h *history) changes() []change {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortStableFunc(h.seen, func(x, y change) int {
		a, b := x.object.GetResourceVersion(), y.object.GetResourceVersion()
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	return slices.Clone(h.seen)
}

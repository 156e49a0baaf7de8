package multicluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// object is a job of any kind, as it is stored.
type object = *unstructured.Unstructured

// job is what a Workload stands for: one object or, with group, the pods of the group that has its name.
type job struct {
	gvk schema.GroupVersionKind
	cache.ObjectName
	group bool
	// kind is nil if the job cannot be sent.
	kind *jobkind.Kind
}

// jobOf leaves the kind unresolved. For a Workload without a job, the result has no names.
func jobOf(wl *kueue.Workload) job {
	if groupVersion, kind, ok := strings.Cut(wl.Annotations[gatedpods.OwnerKindAnnotation], ", Kind="); ok {
		gvk := schema.FromAPIVersionAndKind(groupVersion, kind)
		return job{gvk: gvk, ObjectName: cache.NewObjectName(wl.Namespace, wl.Annotations[gatedpods.OwnerNameAnnotation])}
	}
	switch owner := write.JobRef(wl); {
	case workload.OfGroup(wl):
		return job{gvk: jobkind.PodKind.WithVersion("v1"), ObjectName: cache.MetaObjectToName(wl), group: true}
	case len(wl.OwnerReferences) == 0:
		return job{}
	default:
		return job{gvk: owner.GroupVersionKind(), ObjectName: cache.NewObjectName(wl.Namespace, owner.Name)}
	}
}

// resolve is jobOf with the kind.
func (c *Controller) resolve(wl *kueue.Workload) (j job, err error) {
	j = jobOf(wl)
	j.kind = c.kinds.Dispatchable(j.gvk.GroupKind())
	if j.kind != nil {
		j.gvk = j.kind.GVK
	} else if i := slices.IndexFunc(c.opts.ExternalKinds, func(kind schema.GroupVersionKind) bool { return kind.GroupKind() == j.gvk.GroupKind() }); i >= 0 {
		j.gvk = c.opts.ExternalKinds[i]
		j.kind, err = c.kinds.External(j.gvk)
	}
	return j, err
}

// cachedJob returns the job of wl if the jobs controller looks after it and it can be dispatched, or else nil. A slice has none, since
// it is only a part of its job. Each change to such a job brings a sync of wl.
func (c *Controller) cachedJob(wl *kueue.Workload) *jobkind.Job {
	j := jobOf(wl)
	store := c.kinds.Store(j.gvk.GroupKind())
	if store == nil || store.Suspend == nil || store.Kind != c.kinds.Dispatchable(j.gvk.GroupKind()) || workload.Elastic(wl) {
		return nil
	}
	if cached := store.Cached(j.ObjectName); cached != nil && cached.Whole && metav1.IsControlledBy(wl, cached) && cached.WorkloadName() == wl.Name {
		return cached
	}
	return nil
}

func (j job) isPods() bool { return j.gvk.GroupKind() == jobkind.PodKind }

// isParent is true for the kinds whose own controller runs on the manager too, and keeps their status there.
func isParent(kind schema.GroupVersionKind) bool {
	return kind.GroupKind() == jobkind.StatefulSetKind || kind.GroupKind() == jobkind.LeaderWorkerSetKind
}

// originals reads the objects of a job on the manager. It reads live, because the caches keep only parts of them.
func (c *Controller) originals(ctx context.Context, wl *kueue.Workload, j job) ([]object, error) {
	client := c.opts.Dynamic.Resource(j.kind.GVR).Namespace(j.Namespace)
	if j.group {
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: gatedpods.ManagedLabel + "=true"})
		if err != nil {
			return nil, fmt.Errorf("listing the pods of group %s: %w", j.ObjectName, err)
		}
		var members []object
		for _, pod := range list.Items {
			if annotationOrLabel(&pod, gatedpods.GroupKey) == j.Name {
				members = append(members, &pod)
			}
		}
		return members, nil
	}
	doc, err := client.Get(ctx, j.Name, metav1.GetOptions{})
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("reading %s %s: %w", j.gvk.Kind, j.ObjectName, err)
	case err != nil || !slices.ContainsFunc(wl.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == doc.GetUID() }):
		return nil, nil
	default:
		return []object{doc}, nil
	}
}

func annotationOrLabel(doc object, key string) string {
	return cmp.Or(doc.GetAnnotations()[key], doc.GetLabels()[key])
}

// workloadsOf returns the names of the Workloads under which a remote job was sent. A child of such a job, which may
// have inherited its labels, has none.
func workloadsOf(copied object) []string {
	kind := copied.GroupVersionKind()
	switch {
	case metav1.GetControllerOfNoCopy(copied) != nil:
		return nil
	case kind == gatedpods.StatefulSet.GVK:
		return []string{gatedpods.StatefulSet.WorkloadName(copied, 0)}
	case kind == gatedpods.LeaderWorkerSet.GVK:
		replicas := jsondoc.At[int64](copied.Object, "spec", "replicas")
		names := make([]string, min(max(replicas, 1), gatedpods.MaxGroups))
		for i := range names {
			names[i] = gatedpods.LeaderWorkerSet.WorkloadName(copied, i)
		}
		return names
	case annotationOrLabel(copied, jobkind.PrebuiltKey) != "":
		return []string{annotationOrLabel(copied, jobkind.PrebuiltKey)}
	default:
		return nil
	}
}

// siblings returns the Workloads of a LeaderWorkerSet, in the order of its groups. For any other key there are none.
func (c *Controller) siblings(k key) []*kueue.Workload {
	if !k.set {
		return nil
	}
	workloads := loop.Indexed[*kueue.Workload](c.workloads, bySet, k.String())
	index := func(wl *kueue.Workload) int {
		number, _ := strconv.Atoi(wl.Annotations[gatedpods.IndexAnnotation])
		return number
	}
	slices.SortFunc(workloads, func(a, b *kueue.Workload) int {
		return cmp.Or(cmp.Compare(index(a), index(b)), cmp.Compare(a.Name, b.Name))
	})
	return workloads
}

package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// kueueManager is the field manager under which Kueue applies a Workload's status.
const kueueManager = "kueue-admission"

var workloadKind = kueue.SchemeGroupVersion.WithKind("Workload")

// byOwner has the unfinished Workloads by the UID of their controller.
type byOwner map[types.UID]*kueue.Workload

// readWorkloads also shows each unfinished one to visit.
func (m *Migration) readWorkloads(ctx context.Context, visit func(*document, *kueue.Workload) error) (byOwner, error) {
	all := byOwner{}
	return all, m.each(ctx, workloadKind, "", func(doc *document) error {
		wl, err := decode[kueue.Workload](doc)
		if err != nil || workload.Is(wl, workload.Finished) {
			return err
		}
		wl.ManagedFields = nil
		if owner := metav1.GetControllerOfNoCopy(wl); owner != nil && (all[owner.UID] == nil || workload.HasQuota(wl)) {
			all[owner.UID] = wl
		}
		return visit(doc, wl)
	})
}

// eachJob visits the objects of the built-in kinds that have a suspend switch.
func (m *Migration) eachJob(ctx context.Context, visit func(*jobkind.Kind, *document) error) error {
	for _, framework := range builtin.Frameworks() {
		kind, err := builtin.Kind(framework)
		if err == nil {
			err = m.each(ctx, kind.GVK, "", func(doc *document) error { return visit(kind, doc) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Migration) eachPod(ctx context.Context, visit func(*document) error) error {
	return m.each(ctx, podKind, gatedpods.ManagedLabel+"=true", visit)
}

// adopt runs while neither operator does.
func (m *Migration) adopt(ctx context.Context) error {
	workloads, err := m.readWorkloads(ctx, func(doc *document, _ *kueue.Workload) error {
		if m.sluice.servesOldWorkloads() {
			return nil
		}
		return m.edit(ctx, doc, updateManagers)
	})
	if err != nil {
		return err
	}
	err = m.eachJob(ctx, func(kind *jobkind.Kind, doc *document) error {
		wl := workloads[doc.GetUID()]
		if wl == nil || !workload.HasQuota(wl) {
			return nil
		}
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) { return kind.Read(doc).RecordTakeover(wl), nil })
	})
	if err != nil {
		return err
	}
	// Kueue names the Workload on a pod only if its placement by topology is on. Sluice knows its pods by that.
	return m.eachPod(ctx, func(doc *document) error {
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			pod := gatedpods.ReadPod(doc)
			if pod.Managed() || pod.Ended() && !slices.Contains(pod.Finalizers, gatedpods.KueueFinalizer) {
				return nil, nil
			}
			name := cmp.Or(pod.Prebuilt(), pod.Group())
			if wl := workloads[pod.UID]; wl != nil {
				name = wl.Name
			} else if name == "" && !pod.Present() {
				name = pod.Want().Workload // It only has to be let go.
			} else if name == "" {
				return nil, nil
			}
			annotations := map[string]string{workload.NameAnnotation: name}
			maps.Copy(annotations, doc.GetAnnotations())
			return []write.Op{{Op: "add", Path: "/metadata/annotations", Value: annotations}}, nil
		})
	})
}

// updateManagers moves a Workload's field managers to v1beta2. With one of a version that is not served, the API
// server refuses every apply and stops recording who writes what.
func updateManagers(wl *document) (ops []write.Op, _ error) {
	for i, entry := range wl.GetManagedFields() {
		if entry.APIVersion != wl.GetAPIVersion() {
			ops = append(ops, write.Op{Op: "replace", Path: fmt.Sprintf("/metadata/managedFields/%d/apiVersion", i), Value: wl.GetAPIVersion()})
		}
	}
	return ops, nil
}

// returnWorkloads is what lets Kueue evict. It clears a field by leaving it out of an apply, which works only
// if its manager has the field and no other does.
func (m *Migration) returnWorkloads(ctx context.Context) error {
	ours := func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == write.FieldManager && e.Subresource == "status"
	}
	_, err := m.readWorkloads(ctx, func(doc *document, _ *kueue.Workload) error {
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			if !slices.ContainsFunc(doc.GetManagedFields(), ours) {
				return nil, nil
			}
			applied, err := m.clientOf(doc).ApplyStatus(ctx, doc.GetName(), admissionPart(doc), metav1.ApplyOptions{FieldManager: kueueManager, Force: true})
			if err != nil {
				return nil, err
			}
			return []write.Op{
				{Op: "replace", Path: "/metadata/resourceVersion", Value: applied.GetResourceVersion()},
				{Op: "replace", Path: "/metadata/managedFields", Value: slices.DeleteFunc(applied.GetManagedFields(), ours)},
			}, nil
		})
	})
	return err
}

// admissionPart leaves out what Kueue writes under other managers, and would lose with its next apply. It has
// Sluice's own conditions, which are to be lost in that way.
func admissionPart(wl *document) *document {
	status := maps.Clone(jsondoc.At[object](wl.Object, "status"))
	delete(status, "reclaimablePods")
	if conditions := jsondoc.At[[]any](status, "conditions"); conditions != nil {
		status["conditions"] = slices.DeleteFunc(conditions, func(condition any) bool {
			kind := jsondoc.At[string](condition, "type")
			return !strings.HasPrefix(kind, "sluice.dev/") && !slices.Contains([]string{
				workload.QuotaReserved, workload.Admitted, workload.Evicted, workload.Preempted, workload.Requeued, workload.DeactivationTarget, workload.PodsReady,
			}, kind)
		})
	}
	return &document{Object: object{
		"apiVersion": wl.GetAPIVersion(), "kind": wl.GetKind(), "status": status,
		"metadata": object{"name": wl.GetName(), "resourceVersion": wl.GetResourceVersion()},
	}}
}

// returnJobs drops the record of a start, which Kueue would not keep true. It restores a job from its Workload.
func (m *Migration) returnJobs(ctx context.Context) error {
	return m.eachJob(ctx, func(_ *jobkind.Kind, doc *document) error {
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			if _, started := doc.GetAnnotations()[jobkind.InjectedAnnotation]; !started {
				return nil, nil
			}
			return []write.Op{{Op: "remove", Path: jsondoc.Pointer{"metadata", "annotations", jobkind.InjectedAnnotation}.String()}}, nil
		})
	})
}

// returnPods gives pods what Kueue would have, and its webhook would not let it add to one that runs.
func (m *Migration) returnPods(ctx context.Context) error {
	type parent struct{ namespace, kind, name, index string }
	byParent := map[parent]*kueue.Workload{}
	_, err := m.readWorkloads(ctx, func(_ *document, wl *kueue.Workload) error {
		if a := wl.Annotations; a[gatedpods.OwnerKindAnnotation] != "" {
			byParent[parent{wl.Namespace, a[gatedpods.OwnerKindAnnotation], a[gatedpods.OwnerNameAnnotation], cmp.Or(a[gatedpods.IndexAnnotation], "0")}] = wl
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.eachPod(ctx, func(doc *document) error {
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			pod := gatedpods.ReadPod(doc)
			switch kind, name, index := pod.Parent(); {
			case !pod.Present():
			case kind != nil:
				if wl := byParent[parent{pod.Namespace, kind.GVK.String(), name, strconv.Itoa(index)}]; wl != nil && pod.Group() == "" {
					return joinGroup(doc, pod, wl), nil
				}
			case pod.Annotations[gatedpods.ParentAnnotation] == "" && !slices.Contains(pod.Finalizers, gatedpods.KueueFinalizer):
				// By this Kueue counts a pod that is deleted as soon as it has ended.
				return []write.Op{{Op: "add", Path: "/metadata/finalizers", Value: append(pod.Finalizers, gatedpods.KueueFinalizer)}}, nil
			}
			return nil, nil
		})
	})
}

// joinGroup makes the pod of a StatefulSet or LeaderWorkerSet a member of a pod group, which is how Kueue runs them.
func joinGroup(doc *document, pod *gatedpods.Pod, wl *kueue.Workload) []write.Op {
	total, role := int32(0), gatedpods.MainRole
	for _, podSet := range wl.Spec.PodSets {
		total += podSet.Count
	}
	if len(wl.Spec.PodSets) > 1 {
		role = pod.Role()
	}
	labels, annotations := doc.GetLabels(), doc.GetAnnotations()
	labels[workload.QueueLabel] = wl.Spec.QueueName
	annotations[gatedpods.TotalAnnotation], annotations[gatedpods.ServingAnnotation], annotations[gatedpods.RoleAnnotation] = fmt.Sprint(total), "true", role
	if kind, _, _ := pod.Parent(); kind == gatedpods.StatefulSet {
		annotations[gatedpods.FastAnnotation] = "true"
	}
	for _, key := range []string{gatedpods.GroupKey, jobkind.PrebuiltKey} {
		// Older releases read only the labels.
		if annotations[key] = wl.Name; len(validation.IsValidLabelValue(wl.Name)) == 0 {
			labels[key] = wl.Name
		}
	}
	return []write.Op{{Op: "add", Path: "/metadata/labels", Value: labels}, {Op: "add", Path: "/metadata/annotations", Value: annotations}}
}

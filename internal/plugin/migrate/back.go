package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// stepsBack returns the steps that undo a takeover, however far that has come.
func (m *Migration) stepsBack() []Step {
	r := m.record
	return []Step{
		{Name: "stop-admitting", take: inOrder(m.editSluicesEntries(m.exempt), func(ctx context.Context) error { return m.blockLease(ctx, r.Sluice.Lease) }),
			Description: "Take Sluice's Lease. Its webhooks go on holding new jobs"},
		{Name: "restore-crds", take: m.restoreCRDs,
			Description: "Put Kueue's CRDs back in place"},
		{Name: "start-kueue", take: m.startKueue,
			Description: "Start Deployment " + r.Kueue.Namespace + "/" + r.Kueue.Deployment + ", which cannot lead yet"},
		{Name: "return-jobs", take: inOrder(m.returnWorkloads, m.returnJobs, m.returnPods),
			Description: "Give Kueue's field manager the status of each Workload, and pods what Kueue puts on them"},
		{Name: "restore-webhooks", take: inOrder(m.restoreWebhooks, m.awaitWebhooks),
			Description: "Put Kueue's webhooks back"},
		// Sluice gates new pods in its own way until it has stopped, so the pods are returned a second time. After that, an API server that
		// has not seen Kueue's webhooks yet fails on Sluice's, so a successful probe shows that it has.
		{Name: "stop-sluice", take: inOrder(m.stopSluice, m.awaitWebhooks, m.returnPods, m.releaseLedgers),
			Description: "Remove Sluice's webhooks, scale its Deployment to 0, and put Kueue's APIServices back"},
		{Name: "start-admitting", take: inOrder(m.promoteKueue, m.deleteRecord),
			Description: "Let Kueue lead"},
	}
}

func (m *Migration) restoreCRDs(ctx context.Context) error {
	return m.replace(ctx, slices.DeleteFunc(ofKind(m.record.Objects, crdKind), func(saved *document) bool {
		return slices.ContainsFunc(m.kueue.crds, func(live *document) bool { return live.GetName() == saved.GetName() })
	})...)
}

func (m *Migration) startKueue(ctx context.Context) error {
	if err := m.copyKubeconfigs(ctx, m.record.Sluice, m.record.Kueue); err != nil {
		return err
	}
	if _, err := m.scale(ctx, m.record.Kueue, m.record.Replicas); err != nil {
		return err
	}
	return m.awaitAvailable(ctx, m.record.Kueue)
}

func (m *Migration) restoreWebhooks(ctx context.Context) error {
	saved := ofKind(m.record.Objects, mutatingKind, validatingKind)
	if err := m.replace(ctx, saved...); err != nil {
		return err
	}
	return m.awaitCAs(ctx, saved)
}

func (m *Migration) stopSluice(ctx context.Context) error {
	callers, err := m.callersOfSluice(ctx)
	if err == nil {
		err = m.delete(ctx, callers...)
	}
	if err != nil {
		return err
	}
	return errors.Join(m.stop(ctx, m.record.Sluice), m.replace(ctx, ofKind(m.record.Objects, apiServiceKind)...), m.delete(ctx, guards()...))
}

// guards returns the policies that refuse the deletion of the CRDs: the takeover's, and the one that the operator creates.
func guards() []*document {
	operators := crdGuard()
	for _, doc := range operators {
		doc.SetName("sluice-keep")
	}
	return append(operators, crdGuard()...)
}

// promoteKueue lets Kueue lead. It releases Sluice's Lease too, which would otherwise keep a later installation from ever leading.
func (m *Migration) promoteKueue(ctx context.Context) error {
	return errors.Join(m.releaseLease(ctx, m.record.Kueue.Lease), m.releaseLease(ctx, m.record.Sluice.Lease))
}

// returnWorkloads gives Kueue's field manager the status of each Workload, without which Kueue could not evict it. Kueue clears a field by
// leaving it out of an apply, which works only if its manager is the only owner of that field.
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

// admissionPart returns the part of a Workload's status that kueueManager is to own. It leaves out what Kueue writes under other managers,
// since Kueue's next apply would remove that. It includes Sluice's own conditions, so that they are removed.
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

// releaseLedgers removes the finalizer that budgets put on UsageLedgers. Without Sluice, their namespaces could never be deleted.
func (m *Migration) releaseLedgers(ctx context.Context) error {
	return m.each(ctx, sluice.SchemeGroupVersion.WithKind("UsageLedger"), "", func(doc *document) error {
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			if i := slices.Index(doc.GetFinalizers(), workload.Finalizer); i >= 0 {
				return []write.Op{{Op: "remove", Path: fmt.Sprint("/metadata/finalizers/", i)}}, nil
			}
			return nil, nil
		})
	})
}

// returnJobs removes Sluice's record of each start, which Kueue would not keep up to date. Kueue restores a job from its Workload.
func (m *Migration) returnJobs(ctx context.Context) error {
	return m.eachJob(ctx, func(_ *jobkind.Kind, doc *document) error {
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			ops := limitInSeconds(doc)
			if _, started := doc.GetAnnotations()[jobkind.InjectedAnnotation]; started {
				ops = append(ops, write.Op{Op: "remove", Path: jsondoc.Pointer{"metadata", "annotations", jobkind.InjectedAnnotation}.String()})
			}
			return ops, nil
		})
	})
}

// limitInSeconds rewrites a time limit such as 4h. Kueue would take it for none, and restart the job for not matching its Workload.
func limitInSeconds(doc *document) []write.Op {
	labels := doc.GetLabels()
	seconds := jobkind.TimeLimit(labels)
	if seconds == nil || fmt.Sprint(*seconds) == labels[workload.MaxExecTimeLabel] {
		return nil
	}
	return []write.Op{{Op: "replace", Path: jsondoc.Pointer{"metadata", "labels", workload.MaxExecTimeLabel}.String(), Value: fmt.Sprint(*seconds)}}
}

// returnPods gives pods the labels, annotations and finalizer that Kueue would have. Its webhook would refuse them later.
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
				// Kueue needs its finalizer in order to count a pod that is deleted as soon as it has ended.
				return append(limitInSeconds(doc), write.Op{Op: "add", Path: "/metadata/finalizers", Value: append(pod.Finalizers, gatedpods.KueueFinalizer)}), nil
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
		// Older releases of Kueue read only the labels.
		annotations[key] = wl.Name
		if len(validation.IsValidLabelValue(wl.Name)) == 0 {
			labels[key] = wl.Name
		}
	}
	return []write.Op{{Op: "add", Path: "/metadata/labels", Value: labels}, {Op: "add", Path: "/metadata/annotations", Value: annotations}}
}

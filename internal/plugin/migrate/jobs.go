package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// kueueManager is the field manager under which Kueue applies a Workload's status.
const kueueManager = "kueue-admission"

var workloadKind = kueue.SchemeGroupVersion.WithKind("Workload")

// byOwner has the unfinished Workloads by the UID of their controller.
type byOwner map[types.UID]*kueue.Workload

// readWorkloads returns the unfinished Workloads, and calls visit with each of them.
func (m *Migration) readWorkloads(ctx context.Context, visit func(*document, *kueue.Workload) error) (byOwner, error) {
	all := byOwner{}
	return all, m.each(ctx, workloadKind, "", func(doc *document) error {
		wl, err := decode[kueue.Workload](doc)
		if err != nil || workload.Is(wl, workload.Finished) {
			return err
		}
		wl.ManagedFields = nil
		if owner := metav1.GetControllerOfNoCopy(wl); owner != nil && (all[owner.UID] == nil || workload.HasQuota(wl) && !workload.Replaces(wl, all[owner.UID])) {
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

// adopt records on running jobs and pods what Sluice needs in order to continue them. Neither operator leads meanwhile.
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
		first, err := m.firstSlice(ctx, wl)
		if err != nil {
			return err
		}
		return m.edit(ctx, doc, func(doc *document) ([]write.Op, error) { return kind.Read(doc).RecordTakeover(wl, first), nil })
	})
	if err != nil {
		return err
	}
	// Sluice finds the pods of a Workload by an annotation, which Kueue sets only if topology-aware scheduling is on.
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
				name = pod.Want().Workload // The pod has ended or is being deleted, and only needs its finalizer removed.
			} else if name == "" {
				return nil, nil
			}
			annotations := map[string]string{workload.NameAnnotation: name}
			maps.Copy(annotations, doc.GetAnnotations())
			return []write.Op{{Op: "add", Path: "/metadata/annotations", Value: annotations}}, nil
		})
	})
}

// firstSlice returns the Workload with which the chain of a later slice began. It is nil for any other Workload, or if that one has gone.
func (m *Migration) firstSlice(ctx context.Context, wl *kueue.Workload) (*kueue.Workload, error) {
	name := workload.RunName(wl)
	if name == wl.Name {
		return nil, nil
	}
	doc, err := m.resource(workloadKind).Namespace(wl.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, failed("reading", "Workload "+wl.Namespace+"/"+name, ignoreAbsent(err))
	}
	return decode[kueue.Workload](doc)
}

// updateManagers moves a Workload's field managers to v1beta2. If one has a version that is not served, the API server refuses every apply
// and stops recording who writes what.
func updateManagers(wl *document) (ops []write.Op, _ error) {
	for i, entry := range wl.GetManagedFields() {
		if entry.APIVersion != wl.GetAPIVersion() {
			ops = append(ops, write.Op{Op: "replace", Path: fmt.Sprintf("/metadata/managedFields/%d/apiVersion", i), Value: wl.GetAPIVersion()})
		}
	}
	return ops, nil
}

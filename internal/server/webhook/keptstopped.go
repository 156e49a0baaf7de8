package webhook

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// keepStopped undoes the resumption of a child job that has the label jobkind.KeptStoppedLabel, unless the Workload that its
// pods would run under allows them. The controller of a parent that cannot be suspended would otherwise resume it at once.
func (h *Hooks) keepStopped(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	store := h.kinds.Store(schema.GroupVersionKind(request.Kind).GroupKind())
	doc, stored, err := decodeBoth(request)
	if err != nil || store == nil || stored == nil {
		return verdict{}, err
	}
	job, name := store.ReadBrief(doc), jobkind.StartedUnder(doc.Object)
	if job.Suspended || !store.ReadBrief(stored).Suspended || name == "" || metav1.GetControllerOfNoCopy(job) == nil {
		return verdict{}, nil
	}
	// The pods of an elastic job wait for quota behind their gate, and the Workload that they name may be gone.
	if job.Elastic() && workload.Elastic(stored) && len(job.Kind.Gate(doc, true)) == 0 {
		return verdict{}, nil
	}
	// The Workload is read live, since it may have been admitted only a moment ago.
	wl, err := h.client.KueueV1beta2().Workloads(request.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil && workload.MayRun(wl):
		return verdict{}, nil
	case err == nil || apierrors.IsNotFound(err):
		return verdict{ops: job.SetSuspended(true), warnings: []string{"The job stays suspended until its parent is admitted again, as its label " + jobkind.KeptStoppedLabel + " says"}}, nil
	default:
		return verdict{}, fmt.Errorf("reading Workload %s/%s: %w", request.Namespace, name, err)
	}
}

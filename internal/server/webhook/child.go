package webhook

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
)

// checkGrowth lets only its owner's controller enlarge a child job. The child has no Workload to notice it by.
func (h *Hooks) checkGrowth(ctx context.Context, request *admissionv1.AdmissionRequest, old, job *jobkind.Job) (verdict, error) {
	if !grows(old, job) {
		return verdict{}, nil
	}
	owner := metav1.GetControllerOfNoCopy(job)
	return h.needControllerOf(ctx, request, owner, fmt.Sprintf("the job runs on the quota of %s %s, and this edit lets it take more", owner.Kind, owner.Name))
}

func grows(old, job *jobkind.Job) bool {
	switch {
	case job.Refusal() != nil && old.Refusal() == nil:
		return true
	case job.Unreadable != nil || old.Unreadable != nil:
		return job.Unreadable != nil && old.Unreadable == nil
	}
	before := old.Request().PodSets
	return slices.ContainsFunc(job.Request().PodSets, func(now kueue.PodSet) bool {
		return now.Count > 0 && !slices.ContainsFunc(before, func(was kueue.PodSet) bool {
			return was.Name == now.Name && was.Count >= now.Count && gatedpods.Covers(was.Template.Raw, now.Template.Raw)
		})
	})
}

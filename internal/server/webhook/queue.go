package webhook

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// getsDefaultQueue reports whether job belongs in the default queue if it names none.
func (h *Hooks) getsDefaultQueue(ctx context.Context, job metav1.Object, claim registry.Ownership) (bool, error) {
	if h.kinds.OwnerIsQueued(job) || !claim.Selected {
		return false, nil
	}
	queue, err := lookUp(ctx, entries.DefaultQueue, h.queues.LocalQueues(job.GetNamespace()).Get, h.client.KueueV1beta2().LocalQueues(job.GetNamespace()).Get)
	return queue != nil, err
}

// reviewQueue lets a default queue be created only once the webhooks see its namespace's unlabelled jobs.
func (h *Hooks) reviewQueue(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	if request.Name != entries.DefaultQueue {
		return verdict{}, nil
	}
	selected, err := h.kinds.Selects(ctx, request.Namespace)
	if err != nil || !selected {
		return verdict{}, err
	}
	if !ptr.Deref(request.DryRun, false) && !h.kinds.ManageUnlabelled {
		err = h.configurations.MatchUnlabelled(ctx, request.Namespace)
	}
	return warn("a LocalQueue named %s takes every new job in this namespace that has no label %s", entries.DefaultQueue, workload.QueueLabel), err
}

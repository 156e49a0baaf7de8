package responder

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// These bound the work of one trial, whose Workloads no schema has checked.
const (
	maxTried        = 100
	maxTriedPodSets = 64
)

// trial explains Workloads that do not exist, from a forecast of its own in which they have just been created.
func (r *Responder) trial(ctx context.Context, who asker, question sluice.QueueReviewSpec) (*api.Trial, error) {
	var sent []kueue.Workload
	if err := json.Unmarshal(question.Trial, &sent); err != nil {
		return nil, fmt.Errorf("spec.trial is not a JSON list of Workloads: %w", err)
	}
	if len(sent) == 0 || len(sent) > maxTried {
		return nil, fmt.Errorf("a trial takes 1 to %d jobs, and this has %d", maxTried, len(sent))
	}
	tried := make([]*kueue.Workload, len(sent))
	for i := range sent {
		wl, err := r.draft(who, &sent[i])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", api.ObjectOf(&sent[i]).Address(), err)
		}
		// These UIDs sort after real ones, and in the order of the question.
		wl.UID, tried[i] = types.UID(fmt.Sprintf("trial-%03d", i)), wl
	}
	var played *report
	if _, err := r.trials.run(ctx, func() { played = r.play(ctx, tried) }); err != nil {
		return nil, err
	}
	answer := new(api.Trial)
	for _, wl := range tried {
		at := played.find(wl.UID)
		if at < 0 {
			return nil, fmt.Errorf("the forecast has no place for %s", api.ObjectOf(wl).Address())
		}
		why := played.why(at, func(namespace string) bool { return who.mayRead(ctx, namespace) })
		why.Workload, why.UID, why.QueuedAt = "", "", nil
		if why.State == api.Starting {
			why.Cause, why.NextStep = "There is quota for it", ""
		}
		answer.Items = append(answer.Items, why)
	}
	return answer, nil
}

// draft returns the Workload that the user would get in the namespace of the question. It takes no status, priority value or user from
// what was sent.
func (r *Responder) draft(who asker, sent *kueue.Workload) (*kueue.Workload, error) {
	podSets := sent.Spec.PodSets
	if len(podSets) == 0 || len(podSets) > maxTriedPodSets ||
		slices.ContainsFunc(podSets, func(p kueue.PodSet) bool {
			return p.Count < 0 || ptr.Deref(p.MinCount, 0) < 0 || ptr.Deref(p.MinCount, 0) > p.Count
		}) {
		return nil, fmt.Errorf("it needs 1 to %d pod sets, each with 0 <= minCount <= count", maxTriedPodSets)
	}
	wl, err := r.opts.Cluster.Classes.Draft(workloadsync.Desired{
		Ref: &corev1.ObjectReference{Namespace: who.namespace}, Labels: sent.Labels, Annotations: sent.Annotations,
		PodClass: ptr.Deref(sent.Spec.PriorityClassRef, kueue.PriorityClassRef{}).Name,
		Spec:     kueue.WorkloadSpec{QueueName: sent.Spec.QueueName, PodSets: podSets, MaximumExecutionTimeSeconds: sent.Spec.MaximumExecutionTimeSeconds},
	}, sent.Name, nil)
	if err != nil {
		return nil, err
	}
	wl.OwnerReferences, wl.CreationTimestamp = sent.OwnerReferences, metav1.Now()
	metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.UserAnnotation, who.user.Username)
	metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.PriorityByAnnotation, who.choice(workload.SubmitterOf(wl).Class).String())
	return wl, nil
}

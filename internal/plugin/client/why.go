package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// Why explains a job of any kind, a pod or a Workload. If a job has several Workloads, it explains the one that is furthest from running.
func (c *Client) Why(ctx context.Context, job *unstructured.Unstructured) (*api.Why, error) {
	workloads, err := c.WorkloadsOf(ctx, job)
	if err == nil && len(workloads) == 0 {
		workloads, err = c.CoveringWorkloads(ctx, job)
	}
	workloads, growths := withoutOtherSlices(workloads)
	switch {
	case err != nil:
		return nil, err
	case len(workloads) == 0:
		return c.explainAbsence(ctx, job), nil
	}
	wl := worstOff(workloads)
	why := c.WhyWorkload(ctx, wl)
	if growth := growths[wl.UID]; growth != nil {
		c.explainGrowth(ctx, why, wl, growth)
	}
	if why.State == api.Running && why.Worker == "" && job.GroupVersionKind().GroupKind() == jobkind.PodKind && gatedpods.ReadPod(job).Waiting() {
		why.Notes = append(why.Notes, objectOf(job).Address()+" itself is still gated. If that lasts, the quota does not cover it, and a warning on its StatefulSet or group says why")
	}
	if why.Preemptor == nil && why.State != api.Finished {
		why.Preemptor = c.recordedPreemptor(ctx, wl)
	}
	for _, mistake := range lint.InKeys(job) {
		why.Notes = append(why.Notes, mistake.Message)
	}
	if len(workloads) > 1 {
		running := slices.DeleteFunc(slices.Clone(workloads), func(wl *kueue.Workload) bool { return !workload.MayRun(wl) })
		why.Notes = append(why.Notes, fmt.Sprintf("%s is queued as %d Workloads, of which %d are admitted, and this is about one of them",
			objectOf(job).Address(), len(workloads), len(running)))
	}
	return why, nil
}

func worstOff(workloads []*kueue.Workload) *kueue.Workload {
	urgency := func(wl *kueue.Workload) int {
		state, _ := api.StoredState(wl)
		if state == api.Running && !workload.Is(wl, workload.PodsReady) {
			state = api.PodsPending
		}
		return slices.Index([]api.State{api.Blocked, api.Waiting, api.Stopping, api.Starting, api.PodsPending, api.Running, api.Finished}, state)
	}
	return slices.MinFunc(workloads, func(a, b *kueue.Workload) int {
		return cmp.Or(cmp.Compare(urgency(a), urgency(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
}

func objectOf(job *unstructured.Unstructured) api.Object {
	return api.Object{APIVersion: job.GetAPIVersion(), Kind: job.GetKind(), Namespace: job.GetNamespace(), Name: job.GetName()}
}

// WorkloadsOf returns the Workloads of a job, or the job itself if it is one.
func (c *Client) WorkloadsOf(ctx context.Context, job *unstructured.Unstructured) ([]*kueue.Workload, error) {
	opts := metav1.ListOptions{LabelSelector: workload.JobUIDLabel + "=" + string(job.GetUID())}
	prebuilt := cmp.Or(job.GetAnnotations()[jobkind.PrebuiltKey], job.GetLabels()[jobkind.PrebuiltKey])
	switch kind := job.GroupVersionKind().GroupKind(); {
	case kind.Group == kueue.GroupName:
		opts = named(job.GetName())
	case prebuilt != "" && !workload.Elastic(job):
		// Until the job has adopted the prebuilt Workload, that may belong to another job.
		workloads, err := c.workloads(ctx, job.GetNamespace(), named(prebuilt))
		return slices.DeleteFunc(workloads, func(wl *kueue.Workload) bool { return !workload.OwnedBy(wl, job.GetUID()) }), err
	case kind == jobkind.PodKind:
		if group := gatedpods.ReadPod(job).Group(); group != "" {
			opts = named(group)
		}
	}
	return c.workloads(ctx, job.GetNamespace(), opts)
}

func named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

func (c *Client) workloads(ctx context.Context, namespace string, opts metav1.ListOptions) (workloads []*kueue.Workload, err error) {
	list, err := c.Sluice.KueueV1beta2().Workloads(namespace).List(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("looking for its Workload: %w", err)
	}
	for i := range list.Items {
		workloads = append(workloads, &list.Items[i])
	}
	return workloads, nil
}

// WhyWorkload explains the job of a Workload. For one that runs it can do without the operator's answer.
func (c *Client) WhyWorkload(ctx context.Context, wl *kueue.Workload) *api.Why {
	why := &api.Why{Basis: api.Basis{Time: metav1.NewTime(time.Now())}, Job: api.StoredJob(wl)}
	answer := new(api.Why)
	question := sluice.QueueReviewSpec{Question: sluice.QuestionWhy, Workload: wl.Name, ResourceVersion: wl.ResourceVersion}
	switch why.State {
	case api.Finished:
		why.NextStep = failureStep(&why.Job)
		c.explainLeftovers(ctx, why, wl)
		return why
	case api.Running:
		c.explainPods(ctx, why, wl)
		// The reservations of this cluster say nothing about a job that runs on a worker.
		if why.Worker == "" && c.ask(ctx, wl.Namespace, question, answer) == nil {
			why.StopsAt, why.Preemptor = answer.StopsAt, answer.Preemptor
		}
		// The operator's notes tell if a flavor was chosen in spite of the pods' node selector.
		if why.State == api.PodsPending {
			why.Notes = append(why.Notes, answer.Notes...)
		}
		return why
	}
	if err := c.ask(ctx, wl.Namespace, question, answer); err != nil {
		why.Basis, why.UnknownStart = unanswered(err), "Only the operator can tell"
		why.NextStep = "Ask again, and tell an administrator if the operator still does not answer"
	} else {
		why = answer
	}
	if evicted := workload.Condition(wl, workload.Evicted); evicted != nil && evicted.Status == metav1.ConditionTrue && evicted.Message != why.Cause && evicted.Reason != workload.ReasonDeactivated {
		why.Notes = append(why.Notes, fmt.Sprintf("It was evicted at %s: %s", evicted.LastTransitionTime.UTC().Format(time.RFC3339), evicted.Message))
	}
	why.NextStep = cmp.Or(releaseStep(wl), why.NextStep)
	return why
}

// failureStep tells the user what to do about a job that has failed. It returns "" for any other.
func failureStep(job *api.Job) string {
	switch {
	case !job.HasFailed():
		return ""
	case job.Reason == api.ReasonFailed:
		return "Read the logs of its pods, mend it, and submit it again"
	}
	return "Mend what the cause names, and submit it again"
}

// releaseStep tells the user how to end whatever keeps a Workload out of its queue. It returns "" if nothing does.
func releaseStep(wl *kueue.Workload) string {
	job := api.ObjectOf(wl)
	job.Part = ""
	reason := api.StoredJob(wl).Reason
	switch {
	case wl.DeletionTimestamp != nil:
		return "Wait for its pods to end"
	case reason == api.ReasonTimedOut:
		return "Raise its time limit (the label " + workload.MaxExecTimeLabel + "), and it is queued again"
	case !workload.Active(wl):
		return "Ask an administrator to run: kubectl sluice release " + job.Address()
	case reason == api.ReasonHeld:
		return "Run: kubectl sluice release " + job.Address()
	case workload.OnHold(wl) && job.Kind == jobkind.StatefulSetKind.Kind:
		return "Scale it up, or mend what the cause names"
	case workload.OnHold(wl):
		return "Mend that, and it is queued by itself"
	case len(workload.Gates(wl.Annotations)) > 0:
		return "Wait for whoever set the gates, or remove them from the job's annotation " + workload.GatesAnnotation
	case workload.Is(wl, workload.WaitingForReplacementPods):
		return "Create the missing pods of the group"
	}
	return ""
}

package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// warnings returns the Warning events in the job's namespace that match the fields, the latest first. If the events cannot be read, it adds
// a note to why.
func (c *Client) warnings(ctx context.Context, why *api.Why, having fields.Set) []corev1.Event {
	having["type"] = corev1.EventTypeWarning
	list, err := c.Kube.CoreV1().Events(why.Namespace).List(ctx, metav1.ListOptions{FieldSelector: having.String()})
	if err != nil {
		why.Notes = append(why.Notes, "Its events may say more, but could not be read: "+err.Error())
		return nil
	}
	slices.SortFunc(list.Items, func(a, b corev1.Event) int { return lastSeen(b).Compare(lastSeen(a)) })
	return list.Items
}

func lastSeen(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

// explainAbsence says why a job has no Workload.
func (c *Client) explainAbsence(ctx context.Context, job *unstructured.Unstructured) *api.Why {
	why := &api.Why{
		Basis: api.Basis{Time: metav1.NewTime(time.Now())},
		Job:   api.Job{Object: objectOf(job), LocalQueue: job.GetLabels()[workload.QueueLabel], QueuedAt: api.TimeOrNil(job.GetCreationTimestamp().Time)},
	}
	kind := job.GroupVersionKind().GroupKind()
	var listing jobkind.Listing
	if catalog, err := builtin.NewCatalog(jobkind.Options{}); err == nil {
		listing = catalog.Lookup(kind)
	}
	if outcome, message := outcomeOf(job, listing); outcome != "" {
		why.State, why.Reason, why.Cause = api.Finished, outcome, cmp.Or(message, "It has ended, and has no Workload")
		why.NextStep = failureStep(&why.Job)
		return why
	}
	// If the operator does not answer, assume that the kind is queued, so that the events and labels are still looked at.
	queued := api.Queued{Kind: true, Namespace: true, Pods: true}
	switch err := c.ask(ctx, job.GetNamespace(), sluice.QueueReviewSpec{Question: sluice.QuestionKind, Kind: kind.String()}, &queued); {
	case errors.Is(err, errWebhookNotCalled):
		queued.Namespace = false
	case err != nil:
		why.Basis = unanswered(err)
	}
	listing.Queued = queued.Kind
	for _, mistake := range lint.InLabels(job, listing, queued.Pods) {
		why.Notes = append(why.Notes, mistake.Message)
	}
	warnings := c.warnings(ctx, why, fields.Set{"involvedObject.uid": string(job.GetUID()), "source": write.FieldManager})

	why.UnknownStart = "It is in no queue"
	switch {
	case !queued.Namespace:
		why.State, why.Cause = api.NotQueued, fmt.Sprintf("Sluice queues no jobs in namespace %q", job.GetNamespace())
		why.NextStep = "Use another namespace, or ask an administrator about managedJobsNamespaceSelector in the operator's configuration"
	case !queued.Kind:
		why.State, why.Cause = api.NotQueued, "Sluice does not queue the kind "+kind.String()
		why.NextStep = "Ask an administrator to list it in integrations.frameworks, or to describe it in a JobKind"
	case why.LocalQueue == "" && len(warnings) == 0:
		why.State, why.Cause = api.NotQueued, "It has no label "+workload.QueueLabel+", so Sluice neither suspends nor starts it"
		why.NextStep = "To queue it, create it anew with that label in metadata.labels"
	case jsondoc.At[any](job.Object, "spec", "replicas") == int64(0):
		why.State, why.Cause, why.NextStep = api.NotQueued, "It has no replicas", "Scale it up"
	case job.GetAnnotations()[jobkind.HoldAnnotation] == "true":
		why.Reason = api.ReasonHeld
		why.State, why.Cause, why.NextStep = api.Blocked, jobkind.WhyOwnerHolds(job.GetAnnotations()), "Run: kubectl sluice release "+why.Address()
	case len(warnings) > 0:
		why.State, why.Cause, why.NextStep = api.Blocked, warnings[0].Message, "Mend that, and it is queued by itself"
	default:
		why.State, why.Cause = api.Waiting, "It has no Workload yet, and no recent event says why"
		why.NextStep = "Ask again in a moment. If this lasts, check that its priority class exists and that the operator runs"
	}
	return why
}

// HasEnded reports whether a job that has no Workload has ended.
func HasEnded(job *unstructured.Unstructured) bool { return commonOutcome(job) != "" }

// outcomeOf returns how a job that has no Workload has ended, or "" if it has not.
func outcomeOf(job *unstructured.Unstructured, listing jobkind.Listing) (outcome, message string) {
	if listing.Suspendable() {
		if read := listing.At(job.GroupVersionKind().Version).Kind.Read(job); read.Outcome != "" {
			return read.Outcome, read.Message
		}
	}
	return commonOutcome(job), ""
}

// commonOutcome reads the status fields that most kinds have.
func commonOutcome(job *unstructured.Unstructured) string {
	status := job.Object["status"]
	shows := func(words ...string) bool {
		return slices.Contains(words, jsondoc.At[string](status, "phase")) || slices.ContainsFunc(jsondoc.At[[]any](status, "conditions"), func(c any) bool {
			return jsondoc.At[string](c, "status") == "True" && slices.Contains(words, jsondoc.At[string](c, "type"))
		})
	}
	switch {
	case shows("Failed"):
		return api.ReasonFailed
	case shows("Succeeded", "Completed", "Complete"), jsondoc.At[string](status, "completionTime") != "":
		return api.ReasonSucceeded
	}
	return ""
}

package kinds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/write"
)

const (
	// takesEffect is how long a new webhook entry is given. API servers learn of it through a watch, and do not say when they have.
	takesEffect = 500 * time.Millisecond
	// The message of a condition may have 32768 bytes, and nobody reads that many.
	longestMessage = 4096
)

func (c *Controller) syncStatus(ctx context.Context, name string) error {
	webhooksSince := c.webhooksSince[name]
	delete(c.webhooksSince, name)
	kind, _ := c.jobKinds.Get(name) // A lister fails only for an object that does not exist.
	verdict := c.kinds.Verdict(name)
	if kind == nil || !verdict.IsAbout(kind) {
		return nil // The registry says when it has caught up.
	}
	// People wait for this condition before they submit a job, so it waits for the webhooks.
	if verdict.Reason != sluice.ReasonReady || meta.IsStatusConditionTrue(kind.Status.Conditions, sluice.JobKindActive) {
		return c.report(ctx, kind, verdict.Reason, verdict.Message)
	}
	found, err := c.hasWebhooks(ctx, schema.ParseGroupResource(name))
	if !found {
		if err == nil {
			// This controller does not watch the configurations, and the wait is usually over at the next look.
			c.statusLoop.AddAfter(name, takesEffect)
		}
		return errors.Join(err, c.report(ctx, kind, sluice.ReasonWebhooksPending, "The webhooks do not hold new jobs yet"))
	}
	if webhooksSince.IsZero() {
		webhooksSince = c.opts.Clock.Now()
	}
	if left := takesEffect - c.opts.Clock.Since(webhooksSince); left > 0 {
		c.webhooksSince[name] = webhooksSince
		c.statusLoop.AddAfter(name, left)
		return nil
	}
	return c.report(ctx, kind, verdict.Reason, verdict.Message)
}

// hasWebhooks reports whether both webhook configurations have an entry for resource.
func (c *Controller) hasWebhooks(ctx context.Context, resource schema.GroupResource) (bool, error) {
	api := c.clients.Kube.AdmissionregistrationV1()
	mutating, mutatingErr := api.MutatingWebhookConfigurations().Get(ctx, c.opts.Mutating, metav1.GetOptions{})
	validating, validatingErr := api.ValidatingWebhookConfigurations().Get(ctx, c.opts.Validating, metav1.GetOptions{})
	if err := errors.Join(mutatingErr, validatingErr); err != nil {
		return false, fmt.Errorf("reading the webhook configurations: %w", err)
	}
	covers := func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, resource.Group) && slices.Contains(rule.Resources, resource.Resource)
	}
	return slices.ContainsFunc(mutating.Webhooks, func(w registrationv1.MutatingWebhook) bool { return slices.ContainsFunc(w.Rules, covers) }) &&
		slices.ContainsFunc(validating.Webhooks, func(w registrationv1.ValidatingWebhook) bool {
			// An entry that fails open only warns.
			return *w.FailurePolicy == registrationv1.Fail && slices.ContainsFunc(w.Rules, covers)
		}), nil
}

// report writes the condition Active, which is true only with the reason Ready.
func (c *Controller) report(ctx context.Context, kind *sluice.JobKind, reason, message string) error {
	active := metav1.Condition{
		Type: sluice.JobKindActive, Status: metav1.ConditionFalse, ObservedGeneration: kind.Generation,
		Reason: reason, Message: fmt.Sprintf("%.*s", longestMessage, strings.ReplaceAll(message, "\n", "; ")),
	}
	if reason == sluice.ReasonReady {
		active.Status = metav1.ConditionTrue
	}
	want := kind.DeepCopy()
	meta.SetStatusCondition(&want.Status.Conditions, active)
	if _, err := write.Update(write.Informing(ctx), c.writes.Writer, c.clients.Ours.SluiceV1alpha1().JobKinds(), write.Status, kind, want); err != nil {
		return fmt.Errorf("writing the status of JobKind %s: %w", kind.Name, err)
	}
	return nil
}

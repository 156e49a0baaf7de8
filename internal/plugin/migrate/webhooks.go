package migrate

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

const exemptionName = "not-the-handover"

// entry is one webhook of either kind of configuration. A validating one has the same fields, except for an optional one.
type entry = registrationv1.MutatingWebhook

// exempt makes a webhook of Sluice skip Kueue's writes, which it would take for a user's, and the migration's own. Anybody can use our
// field manager's name, so that exemption is only for users who could turn the webhook off anyway.
func (m *Migration) exempt(e *entry) {
	unexempt(e)
	e.MatchConditions = append(e.MatchConditions, registrationv1.MatchCondition{Name: exemptionName, Expression: fmt.Sprintf(
		`request.userInfo.username != %q && !(request.operation == "UPDATE" && request.?options.?fieldManager.orValue("") == %q && `+
			`authorizer.group("admissionregistration.k8s.io").resource("validatingwebhookconfigurations").check("update").allowed())`, m.kueue.user(), fieldManager)})
}

func unexempt(e *entry) {
	e.MatchConditions = slices.DeleteFunc(e.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name == exemptionName })
}

func (m *Migration) editEntries(ctx context.Context, callers []*document, change func(*entry)) error {
	for _, doc := range ofKind(callers, mutatingKind, validatingKind) {
		err := m.edit(ctx, doc, func(doc *document) ([]write.Op, error) {
			stored, err := decode[registrationv1.MutatingWebhookConfiguration](doc)
			if err != nil {
				return nil, err
			}
			for i := range stored.Webhooks {
				change(&stored.Webhooks[i])
			}
			return []write.Op{{Op: "replace", Path: "/webhooks", Value: stored.Webhooks}}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Migration) callersOfSluice(ctx context.Context) ([]*document, error) {
	deployment, err := m.kube.AppsV1().Deployments(m.record.Sluice.Namespace).Get(ctx, m.record.Sluice.Deployment, metav1.GetOptions{})
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	return m.callersOf(ctx, deployment)
}

func (m *Migration) editSluicesEntries(change func(*entry)) func(context.Context) error {
	return func(ctx context.Context) error {
		callers, err := m.callersOfSluice(ctx)
		if err != nil {
			return err
		}
		return m.editEntries(ctx, callers, change)
	}
}

// excludeSluice takes Sluice's namespace out of Kueue's webhooks, so that a Kueue that queues everything cannot gate our pods.
func (m *Migration) excludeSluice(ctx context.Context) error {
	excluded := outside(m.sluice.Namespace)
	return m.editEntries(ctx, m.kueue.callers, func(e *entry) {
		// NamespaceSelector is never nil, because the API server defaults it.
		if listed := &e.NamespaceSelector.MatchExpressions; !slices.ContainsFunc(*listed, func(r metav1.LabelSelectorRequirement) bool { return reflect.DeepEqual(r, excluded) }) {
			*listed = append(*listed, excluded)
		}
	})
}

// addWebhooks applies Sluice's webhooks. It includes the entries for queued kinds, which the operator adds only once it leads.
func (m *Migration) addWebhooks(ctx context.Context) error {
	var withDefault []string
	err := m.each(ctx, kueue.SchemeGroupVersion.WithKind("LocalQueue"), "", func(queue *document) error {
		if queue.GetName() == "default" {
			withDefault = append(withDefault, queue.GetNamespace())
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, doc := range ofKind(m.sluice.webhooks, mutatingKind, validatingKind) {
		shipped, err := decode[registrationv1.MutatingWebhookConfiguration](doc)
		if err != nil {
			return err
		}
		for i := range shipped.Webhooks {
			m.exempt(&shipped.Webhooks[i])
		}
		added, err := entries.ForTakeover(shipped.Webhooks, doc.GroupVersionKind() == mutatingKind, m.sluice.settings.Kinds(), withDefault)
		if err != nil {
			return err
		}
		shipped.Webhooks = append(shipped.Webhooks, added...)
		whole, err := runtime.DefaultUnstructuredConverter.ToUnstructured(shipped)
		if err == nil {
			err = m.apply(ctx, &document{Object: whole})
		}
		if err != nil {
			return err
		}
	}
	return m.awaitCAs(ctx, m.sluice.webhooks)
}

// awaitSluice returns once a webhook of Sluice has answered the API server. It asks with a QueueReview: a Job that comes back suspended
// would prove nothing, since Kueue suspends it too.
func (m *Migration) awaitSluice(ctx context.Context) error {
	namespace := metav1.NamespaceDefault
	if namespace == m.sluice.Namespace {
		namespace = metav1.NamespacePublic // The webhooks leave out their own.
	}
	question := &document{Object: object{"metadata": object{"name": "probe", "namespace": namespace}, "spec": object{"question": string(sluice.QuestionKind)}}}
	question.SetGroupVersionKind(sluice.SchemeGroupVersion.WithKind("QueueReview"))
	return m.await(ctx, "Sluice's webhooks to answer", func() error {
		review, err := m.clientOf(question).Create(ctx, question, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && review.GetAnnotations()[api.ReceivedAnnotation] == "" {
			err = errors.New("the API server does not call them for a QueueReview in namespace " + namespace)
		}
		return err
	})
}

// awaitWebhooks returns once every webhook that the API server calls for a queued Job answers.
func (m *Migration) awaitWebhooks(ctx context.Context) error {
	probe := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-", Labels: map[string]string{workload.QueueLabel: "probe"}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "probe"}},
		}}},
	}
	return m.await(ctx, "the webhooks to answer", func() error {
		_, err := m.kube.BatchV1().Jobs(metav1.NamespaceDefault).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if write.Refused(err) {
			return nil // A policy of the cluster may well refuse this Job. A webhook that cannot be called gives a 500.
		}
		return err
	})
}

// awaitCAs returns once each of these webhook configurations and CRDs has a caBundle.
func (m *Migration) awaitCAs(ctx context.Context, docs []*document) error {
	lacksCA := func(hook any) bool { return hook != nil && jsondoc.At[string](hook, "clientConfig", "caBundle") == "" }
	return m.await(ctx, "the operator's CA", func() error {
		for _, doc := range docs {
			live, err := m.clientOf(doc).Get(ctx, doc.GetName(), metav1.GetOptions{})
			if err != nil {
				return err
			}
			if slices.ContainsFunc(entriesOf(live), lacksCA) || lacksCA(jsondoc.At[any](live.Object, "spec", "conversion", "webhook")) {
				return fmt.Errorf("%s has no caBundle", nameOf(doc))
			}
		}
		return nil
	})
}

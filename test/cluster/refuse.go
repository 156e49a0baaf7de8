package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Refusal chooses writes of the operator for the API server to refuse with 403.
// Other users' writes are not affected.
type Refusal struct {
	// Resource has the form "workloads" or "workloads/status".
	Resource string
	// Namespace limits the refusal to one namespace, unless it is empty.
	Namespace string
	// When limits it further, unless it is empty: CEL over object, oldObject and
	// request, such as `request.operation == "UPDATE"`.
	When string
}

// Refuse returns once the refusal is in force; lift returns once it no longer is.
func (c *Cluster) Refuse(ctx context.Context, r Refusal) (lift func(context.Context) error, err error) {
	meta := metav1.ObjectMeta{Name: "refusal-" + rand.String(8)}
	admission := c.Client.AdmissionregistrationV1()
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: r.policy(meta.Name)}
	if _, err := admission.ValidatingAdmissionPolicies().Create(ctx, policy, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        meta.Name,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	if _, err := admission.ValidatingAdmissionPolicyBindings().Create(ctx, binding, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	// Policies take effect after a delay. This one also refuses a ConfigMap of
	// its own name, so a dry run tells whether it is in force.
	canary := func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx,
			&corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	lift = func(ctx context.Context) error {
		return errors.Join(
			admission.ValidatingAdmissionPolicyBindings().Delete(ctx, meta.Name, metav1.DeleteOptions{}),
			admission.ValidatingAdmissionPolicies().Delete(ctx, meta.Name, metav1.DeleteOptions{}),
			poll(ctx, "the refusal to end", canary))
	}
	return lift, poll(ctx, "the refusal to begin", func(ctx context.Context) error {
		if err := canary(ctx); err == nil || !strings.Contains(err.Error(), refusalMessage) {
			return errors.Join(errors.New("it is not in force"), err)
		}
		return nil
	})
}

const refusalMessage = "the test refuses this write"

func (r Refusal) policy(canary string) admissionv1.ValidatingAdmissionPolicySpec {
	resource, _, _ := strings.Cut(r.Resource, "/")
	chosen := fmt.Sprintf("request.userInfo.username == %q && request.resource.resource == %q", operatorUser, resource)
	if r.Namespace != "" {
		chosen += fmt.Sprintf(` && request.?namespace.orValue("") == %q`, r.Namespace)
	}
	if r.When != "" {
		chosen += " && (" + r.When + ")"
	}
	rule := func(resource string, names ...string) admissionv1.NamedRuleWithOperations {
		return admissionv1.NamedRuleWithOperations{ResourceNames: names, RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.OperationAll},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}}
	}
	return admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			ResourceRules: []admissionv1.NamedRuleWithOperations{rule(r.Resource), rule("configmaps", canary)},
		},
		Validations: []admissionv1.Validation{{
			Expression: fmt.Sprintf(`request.?name.orValue("") != %q && !(%s)`, canary, chosen),
			Message:    refusalMessage,
			Reason:     new(metav1.StatusReasonForbidden),
		}},
	}
}

package harness

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Policy is somebody else's mutating webhook, for the test's namespace.
type Policy struct {
	// Name decides the order: Sluice's configuration is zz-sluice.
	Name       string
	Resources  []string
	Operations []registrationv1.OperationType
	// Labels are those that an object must have.
	Labels map[string]string
	// Patch is the JSON patch with which it answers.
	Patch string
}

// Impose installs a Policy until the test ends. The API server takes a moment to learn of it.
func (e *Env) Impose(policy Policy) {
	e.T.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(policy.Patch),
		}
		_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
	}))
	e.T.Cleanup(server.Close)
	configs := e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	config := Create(e, configs, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: policy.Name + "-" + e.Namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "policy.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
			ObjectSelector:    &metav1.LabelSelector{MatchLabels: policy.Labels},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: policy.Operations,
				Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: policy.Resources},
			}},
		}},
	})
	e.T.Cleanup(func() { Delete(e, configs, config.Name) })
}

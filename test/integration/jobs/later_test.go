package jobs

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// addLabeller installs a policy webhook that gives the namespace's new Jobs a queue label.
func addLabeller(e *harness.Env, name string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			e.T.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/metadata/labels", "value": {"` + harness.QueueLabel + `": "main"}}]`),
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			e.T.Error(err)
		}
	}))
	e.T.Cleanup(server.Close)
	configs := e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	harness.Create(e, configs, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "labeller.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{"batch"}, APIVersions: []string{"v1"}, Resources: []string{"jobs"}},
			}},
		}},
	})
	e.T.Cleanup(func() { harness.Delete(e, configs, name) })
}

func dryRun(e *harness.Env) (suspended bool, err error) {
	job, err := e.Jobs.Create(e.Ctx, harness.NewJob("job", ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil && *job.Spec.Suspend, err
}

func TestAJobThatAnEarlierWebhookLabelsIsHeld(t *testing.T) {
	e := suite.Parallel(t)
	addLabeller(e, "policy")
	e.Eventually("the Job to be held", func() error {
		suspended, err := dryRun(e)
		e.Must(err)
		return harness.Differ(suspended, true)
	})
}

func TestAJobThatALaterWebhookLabelsIsRefused(t *testing.T) {
	e := suite.Parallel(t)
	addLabeller(e, "zzz-policy")
	var err error
	e.Eventually("the Job to be refused", func() error {
		_, err = dryRun(e)
		return harness.Differ(err != nil, true)
	})
	wantRefusal(e, err, "would run without being queued")
}

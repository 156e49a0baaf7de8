package admission

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// breakStatusWrites makes the API server answer 500 to status writes of Workloads of that name, which
// does not tell a client whether the write was stored.
func breakStatusWrites(e *harness.Env, name string) (mend func()) {
	broken := httptest.NewTLSServer(http.NotFoundHandler())
	e.T.Cleanup(broken.Close)
	configs := e.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	harness.Create(e, configs, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("broken")},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "broken.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &broken.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: broken.Certificate().Raw}),
			},
			MatchConditions: []registrationv1.MatchCondition{{Name: "chosen", Expression: fmt.Sprintf("request.namespace == %q && request.name == %q", e.Namespace, name)}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"kueue.x-k8s.io"}, APIVersions: []string{"*"}, Resources: []string{"workloads/status"}},
			}},
		}},
	})
	e.Eventually("status writes to fail", func() error {
		_, err := e.Workloads.Patch(e.Ctx, name, types.MergePatchType, []byte(`{}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		if err == nil {
			return errors.New("they succeed")
		}
		return nil
	})
	return func() { harness.Delete(e, configs, e.Name("broken")) }
}

func TestAnAdmissionInDoubtKeepsItsQuota(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Run("first", "main")
	e.BareWorkload("doubtful", "main", 10)
	e.Job("next", "main")
	e.WantWaiting("next", "too little cpu")
	e.WantCondition("doubtful", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	mend := breakStatusWrites(e, "doubtful")

	e.Finish("first")
	e.Eventually("the admission to be tried again and again", func() error {
		if tries := len(e.Writes().Like(cluster.Write{Resource: "workloads/status", Name: "doubtful", Code: http.StatusInternalServerError})); tries < 8 {
			return fmt.Errorf("%d tries", tries)
		}
		return nil
	})
	e.WantWaiting("next", "too little cpu")

	mend()
	e.WantCondition("doubtful", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionTrue})
	finishBare(e, "doubtful")
	e.WantRunning("next")
}

package install

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// answerPath waits for the entry that answers questions.
func answerPath(e *harness.Env) (path string) {
	e.Eventually("the entry for answers", func() error {
		hooks := harness.Get(e, e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations(), "zz-sluice").Webhooks
		i := slices.IndexFunc(hooks, func(hook registrationv1.MutatingWebhook) bool { return hook.Name == "answers.added.sluice.dev" })
		if i < 0 {
			return fmt.Errorf("it is not among the %d", len(hooks))
		}
		// If it failed closed, the API server would show users the path.
		e.Must(harness.Differ(*hooks[i].FailurePolicy, registrationv1.Ignore))
		path = *hooks[i].ClientConfig.Service.Path
		return nil
	})
	return path
}

func TestOnlyTheAPIServerCanSayWhoAsks(t *testing.T) {
	e := suite.Serial(t)
	user := newPerson(e.Env, "sluice-batch-user", false)
	e.Queue("main", "cpu=1")
	e.Run("job", "main")
	// A replica that has never led must know the path too.
	_, err := e.Cluster.StartOperator(e.Ctx, cluster.OperatorOptions{})
	e.Must(err)
	const question = `{"request": {"kind": {"group": "sluice.dev", "version": "v1alpha1", "kind": "QueueReview"}, "dryRun": true, "namespace": "default",
		"userInfo": {"username": "admin", "groups": ["system:masters"]}, "object": {"spec": {"question": "Jobs", "allNamespaces": true}}}}`
	wantAnswers := func(path string, want bool) {
		t.Helper()
		for _, replica := range e.Cluster.Operators() {
			e.Eventually(fmt.Sprintf("an answer at %s to be %t", path, want), func() error {
				reply, err := sendTo(e.Env, replica, http.MethodPost, "webhook", path, "", strings.NewReader(question))
				e.Must(err)
				// This is how base64 begins the patch [{"op":"add","path":"/answer".
				return harness.Differ(strings.Contains(reply, "W3sib3AiOiJhZGQiLCJwYXRoIjoiL2Fuc3dl"), want)
			})
		}
	}
	first := answerPath(e.Env)
	wantAnswers(first, true)
	for _, path := range []string{"/mutate", "/validate", "/advise", "/answer/", first[:len(first)-1], first + "a"} {
		wantAnswers(path, false)
	}

	_, err = e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(e.Ctx, "zz-sluice", types.StrategicMergePatchType,
		[]byte(`{"webhooks": [{"name": "answers.added.sluice.dev", "$patch": "delete"}]}`), metav1.PatchOptions{})
	e.Must(err)
	wantAnswers(answerPath(e.Env), true)
	wantAnswers(first, false)
	e.Eventually("the plugin to get an answer", func() error {
		return harness.Differ(strings.Contains(user.await("jobs -o json", `"main"`), "did not answer"), false)
	})
}

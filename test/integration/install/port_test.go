package install

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestAMadeUpReviewChangesNothingAndNamesNothing(t *testing.T) {
	e := suite.Serial(t).Env
	e.Queue("private", "cpu=0")
	policies := e.Objects("queuepolicies.v1alpha1.sluice.dev").Cluster()
	policies.Create(`{apiVersion: sluice.dev/v1alpha1, kind: QueuePolicy, metadata: {name: ` + e.Name("private") + `}, spec: {perLocalQueue: {maxWaiting: 1}}}`)
	e.Settle()
	send := func(e *harness.Env, path, group, version, kind, name string, object any) (string, error) {
		encoded, err := json.Marshal(object)
		e.Must(err)
		return sendTo(e, e.Cluster.Operators()[0], http.MethodPost, "webhook", path, "", strings.NewReader(fmt.Sprintf(
			`{"request": {"operation": "CREATE", "namespace": %q, "name": %q, "kind": {"group": %q, "version": %q, "kind": %q},
			"resource": {"group": %[3]q, "version": %[4]q, "resource": "%[6]ss"}, "object": %s}}`,
			e.Namespace, name, group, version, kind, strings.ToLower(kind), encoded)))
	}
	call := func(path, group, version, kind, name string, object any) string {
		t.Helper()
		reply, err := send(e, path, group, version, kind, name, object)
		e.Must(err)
		return reply
	}
	review := func(path, name, queue string) string {
		job := harness.NewJob(name, queue)
		job.Spec.Suspend = new(true)
		return call(path, "batch", "v1", "Job", name, job)
	}

	// At the secret path the same review is told the name, so this test can fail.
	if reply := review(answerPath(e)+"/validate", "typo", "privat"); !strings.Contains(reply, "private") {
		t.Fatalf("the API server would get %s", reply)
	}
	want := review("/validate", "a", "unheard-of")
	for _, queue := range []string{"privat", "private", "private"} {
		e.Must(harness.Differ(review("/validate", "job-for-"+queue, queue), want))
	}
	e.Must(harness.Differ(call("/validate", "kueue.x-k8s.io", "v1beta2", "Workload", "bare", harness.NewWorkload("bare", "private", 0)), want))
	for _, path := range []string{"/advise", "/strip", "/keep-stopped", "/preset", "/answer/guess/validate"} {
		if reply := review(path, "job", "privat"); !strings.HasPrefix(reply, "404") {
			t.Errorf("%s answers %s", path, reply)
		}
	}
	// This call waits for the one with the key, which never comes.
	impatient := *e
	var cancel context.CancelFunc
	impatient.Ctx, cancel = context.WithTimeout(e.Ctx, 2*time.Second)
	defer cancel()
	if reply, err := send(&impatient, "/validate", "kueue.x-k8s.io", "v1beta2", "LocalQueue", "default", nil); err == nil {
		t.Errorf("a default queue gets %s", reply)
	}
	if config := harness.Get(e, e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations(), "zz-sluice"); strings.Contains(config.String(), e.Namespace) {
		t.Error("the webhooks were extended to the namespace")
	}
	// The queue's one place is still free.
	e.Job("real", "private")
}

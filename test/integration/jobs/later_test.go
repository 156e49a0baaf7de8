package jobs

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// addLabeller installs a policy webhook that gives the namespace's new Jobs a queue label.
func addLabeller(e *harness.Env, name string) {
	e.Impose(harness.Policy{
		Name: name, Resources: []string{"jobs"}, Operations: []registrationv1.OperationType{registrationv1.Create},
		Patch: `[{"op": "add", "path": "/metadata/labels", "value": {"` + harness.QueueLabel + `": "main"}}]`,
	})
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

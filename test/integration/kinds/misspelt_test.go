package kinds

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/samples"
)

func TestAMisspeltQueueLabelGetsAWarningOnEveryKind(t *testing.T) {
	e := begin(t, "JobSet")
	for _, sample := range samples.All() {
		job := sample.New()
		job.SetLabels(map[string]string{"kueue.x-k8s.io/queue_name": "main"})
		body, err := job.MarshalJSON()
		e.Must(err)
		url := path.Join("/apis", job.GetAPIVersion(), "namespaces", e.Namespace, resourceOf(job.GroupVersionKind()).Resource)
		e.Eventually("a warning on a "+sample.Kind(), func() error {
			result := e.Kube.Discovery().RESTClient().Post().AbsPath(url).Param("dryRun", metav1.DryRunAll).
				SetHeader("Content-Type", "application/json").Body(body).Do(e.Ctx)
			if got := fmt.Sprint(result.Warnings()); !strings.Contains(got, "write kueue.x-k8s.io/queue-name") {
				return errors.Join(result.Error(), fmt.Errorf("the warnings are %s", got))
			}
			return result.Error()
		})
	}
}

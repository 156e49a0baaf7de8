package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/test/integration/harness"
)

const oldFiles = `
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: NAME}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: NAME}
spec:
  cohort: NAME
  namespaceSelector: {}
  flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: NAME, resources: [{name: cpu, nominalQuota: 1, borrowingLimit: 0}]}]}]
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: main}
spec: {clusterQueue: NAME}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: AdmissionCheck
metadata: {name: NAME}
spec: {controllerName: example.com/check, retryDelayMinutes: 15}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: NAME-checked}
spec: {admissionChecks: [NAME]}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: MultiKueueCluster
metadata: {name: NAME}
spec: {kubeConfig: {location: absent}}
`

// kubectlOn runs a command on a file, in which NAME stands for a name of the test's own.
func kubectlOn(e *harness.Env, text string, args ...string) (string, error) {
	file := filepath.Join(e.T.TempDir(), "objects.yaml")
	e.Must(os.WriteFile(file, []byte(strings.ReplaceAll(text, "NAME", e.Name("old"))), 0o600))
	return e.Cluster.Kubectl(e.Ctx, append(args, "--namespace", e.Namespace, "--filename", file)...)
}

// applyOld tries again, since the API server learns of the CA a moment after the operator has stored it.
func applyOld(e *harness.Env, text string, flags ...string) {
	e.T.Helper()
	e.Eventually("the files to be applied", func() error {
		_, err := kubectlOn(e, text, append([]string{"apply"}, flags...)...)
		return err
	})
}

func wantField(e *harness.Env, resource, name, path, want string) {
	e.T.Helper()
	e.Eventually(path+" of "+resource, func() error {
		got, err := e.Cluster.Kubectl(e.Ctx, "get", resource+group, name, "--namespace", e.Namespace, "--output=jsonpath={"+path+"}")
		return errors.Join(err, harness.Differ(got, want))
	})
}

func TestV1beta1FilesQueueJobs(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		t.Run(mode, func(t *testing.T) {
			e := suite.Parallel(t)
			name := e.Name("old")
			applyOld(e, oldFiles, mode)
			e.Run("job", "main")
			wantField(e, "localqueues.v1beta1", "main", ".status.flavorUsage[0].resources[0].total", "1")
			spec := harness.Get(e, e.Kueue.ClusterQueues(), name).Spec
			e.Must(harness.Differ(fmt.Sprintln(spec.CohortName, spec.FlavorFungibility.WhenCanPreempt), name+" MayStopSearch\n"))
			e.Must(harness.Differ(harness.Get(e, e.Kueue.ClusterQueues(), name+"-checked").Spec.AdmissionChecksStrategy.AdmissionChecks[0].Name, name))
			e.Must(harness.Differ(harness.Get(e, e.Kueue.MultiKueueClusters(), name).Spec.ClusterSource.KubeConfig.Location, "absent"))

			// What is read back is what was written, or a GitOps tool would see drift for ever.
			e.Eventually("no diff", func() error {
				diff, err := kubectlOn(e, oldFiles, "diff", mode)
				return errors.Join(harness.Differ(diff, ""), err)
			})
			_, err := kubectlOn(e, oldFiles, "apply", mode, "--warnings-as-errors")
			tenant{Env: e}.refused(err, "kueue.x-k8s.io/v1beta1 ClusterQueue is deprecated")

			checked := func(version, spec string) error {
				_, err := kubectlOn(e, "apiVersion: kueue.x-k8s.io/"+version+"\nkind: ClusterQueue\nmetadata: {name: NAME-checked}\nspec: {"+spec+"}", "apply", mode)
				return err
			}
			const strategy = "admissionChecksStrategy: {admissionChecks: [{name: NAME}]}"
			tenant{Env: e}.refused(checked("v1beta1", "admissionChecks: [NAME], "+strategy), "cannot be set together")
			e.Must(checked("v1beta2", strategy))
			e.Must(checked("v1beta2", strings.Replace(strategy, "NAME", "other", 1)))
			wantField(e, "clusterqueues.v1beta1", name+"-checked", ".spec.admissionChecks}{.spec.admissionChecksStrategy.admissionChecks[*].name", "other")

			// That is how Kueue leaves a queue whose file has the list.
			e.Must(e.Kueue.RESTClient().Patch(types.MergePatchType).Resource("clusterqueues").Name(name).
				Body([]byte(`{"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "stored"}]}}}`)).Do(e.Ctx).Error())
			_, err = kubectlOn(e, strings.Replace(strings.Split(oldFiles, "---")[1], "spec:", "spec:\n  admissionChecks: [listed]", 1), "apply", mode)
			e.Must(err)
			wantField(e, "clusterqueues.v1beta2", name, ".spec.admissionChecksStrategy.admissionChecks[*].name", "listed")
		})
	}
}

func TestWithNoOperatorWhatWasWrittenAsV1beta1IsServedAsV1beta2(t *testing.T) {
	e := suite.Serial(t)
	other := *e.Env
	other.Namespace = e.Name("other")
	namespaces, name := e.Kube.CoreV1().Namespaces(), other.Name("old")
	harness.Create(e.Env, namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.Namespace}})
	applyOld(&other, oldFiles)
	e.Kill()

	_, err := e.Cluster.Kubectl(e.Ctx, "patch", "clusterqueue", name, "--type=merge", `--patch={"spec":{"cohortName":"edited"}}`)
	e.Must(err)
	wantField(&other, "clusterqueues.v1beta2", name, ".spec.cohortName", "edited")
	e.LocalQueue("new", "main")
	harness.Delete(e.Env, namespaces, other.Namespace)
	harness.WantGone(e.Env, namespaces, other.Namespace)
}

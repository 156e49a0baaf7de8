package kinds

import (
	"errors"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/test/integration/harness"
	"github.com/sluice/sluice/test/samples"
)

// claimDevices gives every pod template below value a claim.
func claimDevices(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			claimDevices(item)
		}
	case map[string]any:
		for _, child := range value {
			claimDevices(child)
		}
		if value["containers"] != nil {
			value["resourceClaims"] = []any{map[string]any{"name": "gpu", "resourceClaimTemplateName": "gpu"}}
		}
	}
}

func TestNoKindRunsWithDevicesThatItClaims(t *testing.T) {
	e := begin(t, "TrainJob")
	for _, sample := range samples.All() {
		job := sample.New()
		job.SetName(resourceOf(job.GroupVersionKind()).Resource)
		claimDevices(job.Object)
		if sample.Runtime != nil {
			claimDevices(sample.Runtime)
			e.createRuntime(&unstructured.Unstructured{Object: sample.Runtime}, e.Namespace)
		}
		jobs := e.client.Resource(resourceOf(job.GroupVersionKind())).Namespace(e.Namespace)
		e.Eventually("a "+job.GetKind()+" to be held", func() error {
			stored, err := jobs.Create(e.Ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil {
				return err
			}
			return switchesAre(true, stored)
		})
		_, err := jobs.Create(e.Ctx, job, metav1.CreateOptions{})
		e.Must(err)
	}
	for _, wl := range e.WantWorkloads(len(samples.All())) {
		e.WantCondition(wl.Name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "resourceClaims"})
	}
}

func TestARunningJobThatGainsAClaimIsStopped(t *testing.T) {
	e := begin(t, "RayCluster")
	e.create(e.New())
	e.wantSuspended(false)
	e.Must(e.tryPatch("add", "/spec/workerGroupSpecs/0/template/spec/resourceClaims", []any{map[string]any{"name": "gpu"}}))
	e.wantSuspended(true)
	e.Eventually("the Workload to wait for its claim", func() error {
		return harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "resourceClaims"}.In(e.workload().Status.Conditions)
	})
}

func TestOnlyItsControllerGrowsAChild(t *testing.T) {
	e := begin(t, "RayJob")
	parent := e.create(e.New())
	e.wantSuspended(false)
	child := samples.Of("RayCluster").New()
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, parent.GroupVersionKind())})
	clusters := resourceOf(child.GroupVersionKind())
	controller := e
	controller.jobs = e.client.Resource(clusters).Namespace(e.Namespace)
	e.Eventually("the child to be created", func() error {
		_, err := controller.jobs.Create(e.Ctx, child, metav1.CreateOptions{})
		return err
	})

	editor := metav1.ObjectMeta{Name: "editor"}
	harness.Create(e.Env, e.Kube.RbacV1().Roles(e.Namespace), &rbacv1.Role{ObjectMeta: editor, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{clusters.Group}, Resources: []string{clusters.Resource}, Verbs: []string{"patch"}},
	}})
	harness.Create(e.Env, e.Kube.RbacV1().RoleBindings(e.Namespace), &rbacv1.RoleBinding{
		ObjectMeta: editor, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: editor.Name}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: editor.Name},
	})
	config, user := rest.CopyConfig(e.Cluster.Config), e
	config.Impersonate.UserName = editor.Name
	user.jobs = dynamic.NewForConfigOrDie(config).Resource(clusters).Namespace(e.Namespace)

	const workers, refusal = "/spec/workerGroupSpecs/0", "runs on the quota of RayJob job"
	e.Eventually("the role and the webhook for RayClusters", func() error {
		return errors.Join(controller.tryPatch("add", "/spec/enableInTreeAutoscaling", false), refusedFor(user.tryPatch("add", "/spec/enableInTreeAutoscaling", true), refusal))
	})
	e.Must(user.tryPatch("add", workers+"/replicas", 1))
	for path, value := range map[string]any{workers + "/replicas": 2, workers + "/template/spec/resourceClaims": []any{map[string]any{"name": "gpu"}}} {
		if err := refusedFor(user.tryPatch("add", path, value), refusal); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	e.Must(controller.tryPatch("add", workers+"/replicas", 2))
}

func TestAKeyOfAFeatureThatIsOffIsNamed(t *testing.T) {
	e := suite.Parallel(t)
	var warnings strings.Builder
	config := rest.CopyConfig(e.Cluster.Config)
	config.WarningHandler, config.WarningHandlerWithContext = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{}), nil
	const key = "kueue.x-k8s.io/safe-to-forcefully-delete"
	_, err := kubernetes.NewForConfigOrDie(config).BatchV1().Jobs(e.Namespace).Create(e.Ctx,
		harness.NewJob("job", "main", harness.PodAnnotation(key, "true")), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	e.Must(err)
	if !strings.Contains(warnings.String(), key+" has no effect: the feature gate FailureRecoveryPolicy is off") {
		t.Errorf("the warnings are %q", warnings.String())
	}
}

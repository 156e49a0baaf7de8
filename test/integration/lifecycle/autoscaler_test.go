package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	requestsCRD = "provisioningrequests.autoscaling.x-k8s.io"
	consumes    = "autoscaling.x-k8s.io/consume-provisioning-request"
)

// autoscaler lets a test play the cluster autoscaler's part.
type autoscaler struct {
	*harness.Env
	requests harness.Objects
	check    string
}

func newAutoscaler(e *harness.Env, check string) autoscaler {
	return autoscaler{e, e.Objects("provisioningrequests.v1.autoscaling.x-k8s.io"), check}
}

func (a autoscaler) crds() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(a.Cluster.Config).Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

func (a autoscaler) install() {
	a.T.Helper()
	text, err := os.ReadFile("testdata/requests-crd.yaml")
	crd := new(unstructured.Unstructured)
	a.Must(errors.Join(err, yaml.Unmarshal(text, crd)))
	if _, err := a.crds().Create(a.Ctx, crd, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		a.Must(err)
	}
}

func (a autoscaler) uninstall() {
	a.T.Helper()
	a.Eventually("the CRD to be gone", func() error {
		return harness.Differ(apierrors.IsNotFound(a.crds().Delete(a.Ctx, requestsCRD, metav1.DeleteOptions{})), true)
	})
}

// provisioned creates a provisioning check with the spec of its config, and returns the option that gives it to a queue.
func provisioned(e *harness.Env, settings string) (autoscaler, harness.QueueOption) {
	e.T.Helper()
	a := newAutoscaler(e, e.Name("nodes"))
	a.install()
	config := &kueue.ProvisioningRequestConfig{ObjectMeta: metav1.ObjectMeta{Name: a.check}}
	e.Must(yaml.UnmarshalStrict([]byte("provisioningClassName: first.example.com\n"+settings), &config.Spec))
	harness.Create(e, e.Kueue.ProvisioningRequestConfigs(), config)
	harness.Create(e, e.Kueue.AdmissionChecks(), &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: a.check}, Spec: kueue.AdmissionCheckSpec{
		ControllerName: "kueue.x-k8s.io/provisioning-request",
		Parameters:     &kueue.AdmissionCheckParameters{APIGroup: "kueue.x-k8s.io", Kind: "ProvisioningRequestConfig", Name: a.check},
	}})
	return a, func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: a.check}}}
	}
}

func (a autoscaler) wantActive(want harness.Condition) {
	a.T.Helper()
	a.Eventually(fmt.Sprintf("the check to have %+v", want), func() error {
		return want.In(harness.Get(a.Env, a.Kueue.AdmissionChecks(), a.check).Status.Conditions)
	})
}

func (a autoscaler) nameOf(job string, attempt int) string {
	a.T.Helper()
	return fmt.Sprintf("%s-%s-%d", a.WorkloadOf(job).Name, a.check, attempt)
}

// wantRequest waits for the request of a job's attempt, and returns its name.
func (a autoscaler) wantRequest(job string, attempt int) string {
	a.T.Helper()
	name := a.nameOf(job, attempt)
	a.wantRequests(name)
	return name
}

// wantRequests waits until there are these requests and no others.
func (a autoscaler) wantRequests(names ...string) {
	a.T.Helper()
	a.Eventually("the ProvisioningRequests", func() error {
		list, err := a.requests.Client.List(a.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, request := range list.Items {
			got = append(got, request.GetName())
		}
		return harness.Differ(got, names)
	})
}

// report gives a request the conditions that are named, of which one with a "!" is False, and the detail pool=new.
func (a autoscaler) report(request, message string, conditions ...string) {
	a.T.Helper()
	var list []metav1.Condition
	for _, name := range conditions {
		condition := metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: "Test", Message: message, LastTransitionTime: metav1.Now()}
		if name[0] == '!' {
			condition.Type, condition.Status = name[1:], metav1.ConditionFalse
		}
		list = append(list, condition)
	}
	patch, err := json.Marshal(map[string]any{"status": map[string]any{"conditions": list, "provisioningClassDetails": map[string]string{"pool": "new"}}})
	a.Must(err)
	_, err = a.requests.Client.Patch(a.Ctx, request, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	a.Must(err)
}

func (a autoscaler) wantCheck(job string, state kueue.CheckState, text string) {
	a.T.Helper()
	a.Eventually(fmt.Sprintf("the check of %s to be %s with %q", job, state, text), func() error {
		checks := a.WorkloadOf(job).Status.AdmissionChecks
		if !slices.ContainsFunc(checks, func(c kueue.AdmissionCheckState) bool { return c.State == state && strings.Contains(c.Message, text) }) {
			return fmt.Errorf("it has %+v", checks)
		}
		return nil
	})
}

// wantTemplateOwner waits until the template of a request's pod set "main" is controlled by the request of that name that exists now.
func (a autoscaler) wantTemplateOwner(request string) {
	a.T.Helper()
	a.Eventually("the template to pass to "+request, func() error {
		template, err := a.Kube.CoreV1().PodTemplates(a.Namespace).Get(a.Ctx, "ppt-"+request+"-main", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return harness.Differ[any](string(metav1.GetControllerOf(template).UID), a.requests.Field(request, "metadata", "uid"))
	})
}

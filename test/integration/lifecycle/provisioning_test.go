package lifecycle

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

const parameter = "provreq.kueue.x-k8s.io/"

func TestProvisioningFollowsItsCRDAndSurvivesARestart(t *testing.T) {
	e := suite.Serial(t)
	a := newAutoscaler(e.Env, "nodes")
	a.uninstall()
	e.Apply("manifests/examples/provisioning/autoscaled.yaml")
	a.wantActive(isNot("Active", "ProvisioningUnavailable"))
	e.WantWaiting("gang", "nodes")

	a.install()
	a.wantCheck("gang", kueue.CheckPending, "to accept")
	a.uninstall()
	a.wantActive(isNot("Active", "ProvisioningUnavailable"))
	a.wantCheck("gang", kueue.CheckPending, "install the cluster autoscaler's CRD")
	a.install()
	request := a.wantRequest("gang", 1)
	a.wantTemplateOwner(request)

	uid := a.requests.Field(request, "metadata", "uid")
	e.Kill()
	a.report(request, "", "Provisioned")
	e.Restart(suite.Operator)
	e.WantRunning("gang")
	e.Must(harness.Differ(a.requests.Field(request, "metadata", "uid"), uid))
}

func TestAJobWaitsForItsNodes(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, `parameters: {kept: a, replaced: b}
podSetUpdates: {nodeSelector: [{key: pool, valueFromProvisioningClassDetail: pool}, {key: zone, valueFromProvisioningClassDetail: absent}]}`)
	e.Flavor("default", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"of": e.Namespace}})
	e.Queue("main", "cpu=2", checked)
	e.Job("job", "main", harness.Pods(2), harness.Annotation(parameter+"replaced", "c"))
	request, wl := a.wantRequest("job", 1), e.WorkloadOf("job")
	e.Must(harness.Differ[any](a.requests.Field(request, "spec"), map[string]any{
		"provisioningClassName": "first.example.com", "parameters": map[string]any{"kept": "a", "replaced": "c"},
		"podSets": []any{map[string]any{"count": int64(2), "podTemplateRef": map[string]any{"name": "ppt-" + request + "-main"}}},
	}))
	a.wantTemplateOwner(request)
	e.Must(harness.Differ(harness.Get(e, e.Kube.CoreV1().PodTemplates(e.Namespace), "ppt-"+request+"-main").Template.Spec.NodeSelector, map[string]string{"of": e.Namespace}))
	e.WantEvent(wl.Name, "ProvisioningRequestCreated", request)

	a.report(request, "in five minutes", "Accepted", "!Provisioned")
	a.wantCheck("job", kueue.CheckPending, "in five minutes")
	e.WantSuspended("job")

	e.Must(e.Cluster.AddNode(e.Ctx, e.Name("new"), map[string]string{"of": e.Namespace, "pool": "new"}))
	a.report(request, "here", "Accepted", "Provisioned")
	e.WantRunning("job")
	e.WantEvent(wl.Name, "AdmissionCheckUpdated", "no selector zone")
	template := harness.Get(e, e.Jobs, "job").Spec.Template
	e.Must(harness.Differ(template.Spec.NodeSelector, map[string]string{"of": e.Namespace, "pool": "new"}))
	e.Must(harness.Differ([]string{template.Annotations[consumes], template.Annotations["autoscaling.x-k8s.io/provisioning-class-name"]}, []string{request, "first.example.com"}))

	// Neither the end of the booking nor new settings concern a job that runs.
	a.report(request, "", "Provisioned", "BookingExpired")
	harness.Update(e, e.Kueue.ProvisioningRequestConfigs(), a.check, func(c *kueue.ProvisioningRequestConfig) { c.Spec.ProvisioningClassName = "second.example.com" })
	e.Settle()
	a.requests.WantField(request, "first.example.com", "spec", "provisioningClassName")
	e.Finish("job")
	a.wantRequests()
	e.WantEvictions()
}

func TestProvisioningIsRetriedAndThenGivenUp(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "retryStrategy: {backoffLimitCount: 2, backoffBaseSeconds: 1, backoffMaxSeconds: 1}")
	e.Queue("main", "cpu=1", checked)
	e.Job("job", "main")
	a.report(a.wantRequest("job", 1), "sold out", "Failed")
	a.report(a.wantRequest("job", 2), "too late", "Provisioned", "BookingExpired")
	a.report(a.wantRequest("job", 3), "sold out again", "Failed")
	e.WantEvent("job", "AdmissionCheckRejected", "sold out again")
	e.WantCondition("job", isNot("Requeued", "DeactivatedDueToAdmissionCheck"))
	a.wantRequests()

	setActive(e, "job", true)
	request := a.wantRequest("job", 1)
	a.report(request, "", "Provisioned")
	e.WantRunning("job")
	a.report(request, "taken back", "Provisioned", "BookingExpired", "CapacityRevoked")
	e.WantEvent("job", "AdmissionCheckRejected", "taken back")
	e.WantSuspended("job")
	a.wantRequests()
}

func TestAPreemptedJobAsksForNodesAgain(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "")
	e.Queue("main", "cpu=1", checked, harness.Preemption(kueue.PreemptLowerPriority, ""))
	e.Job("low", "main")
	a.report(a.wantRequest("low", 1), "", "Provisioned")
	e.WantRunning("low")
	e.Job("high", "main", e.PriorityOf(10))
	high := a.wantRequest("high", 1)
	a.report(high, "", "Provisioned")
	e.WantRunning("high")

	// The autoscaler deletes a request a week after it has fulfilled it.
	a.requests.Delete(high)
	e.Settle()
	a.wantRequests()
	a.wantCheck("high", kueue.CheckReady, "fulfilled")
	e.Finish("high")
	a.wantTemplateOwner(a.wantRequest("low", 1))
	a.wantCheck("low", kueue.CheckPending, "to accept")
	e.Must(harness.Differ(harness.Get(e, e.Jobs, "low").Spec.Template.Annotations[consumes], ""))
}

func TestAWaitingRequestFollowsItsConfig(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "managedResources: [example.com/gpu]")
	e.Queue("main", "cpu=3 example.com/gpu=2", checked)
	e.Run("plain", "main")
	e.Job("wordy", "main", harness.Requests("example.com/gpu=1"), harness.Annotation(parameter+"note", strings.Repeat("a", 256)))
	e.WantEvent("wordy", "AdmissionCheckRejected", parameter+"note may have at most 255")
	e.Job("job", "main", harness.Requests("example.com/gpu=1"))
	request := a.wantRequest("job", 1)

	harness.Delete(e, e.Kueue.ProvisioningRequestConfigs(), a.check)
	a.wantActive(isNot("Active", "BadParametersRef"))
	a.wantCheck("job", kueue.CheckPending, "does not exist")
	a.wantRequests()
	harness.Create(e, e.Kueue.ProvisioningRequestConfigs(), &kueue.ProvisioningRequestConfig{
		ObjectMeta: metav1.ObjectMeta{Name: a.check}, Spec: kueue.ProvisioningRequestConfigSpec{ProvisioningClassName: "second.example.com"},
	})
	a.wantCheck("job", kueue.CheckPending, "to accept")
	a.requests.WantField(request, "second.example.com", "spec", "provisioningClassName")
	a.wantTemplateOwner(request)
	a.wantRequests(request)
}

func TestARefusedRequestIsReportedAndLeavesNothing(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "")
	e.Queue("main", "cpu=1", checked)
	templates := e.Kube.CoreV1().PodTemplates(e.Namespace)
	name := "ppt-bare-" + a.check + "-1-main"
	foreign := harness.Create(e, templates, &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}, Template: harness.NewJob("", "").Spec.Template})
	lift := e.Refuse("provisioningrequests", "")
	e.BareWorkload("bare", "main", 0)
	e.WantEvent("bare", "FailedCreate", "the name is taken")
	e.Must(harness.Differ(harness.Get(e, templates, name).ResourceVersion, foreign.ResourceVersion))

	harness.Delete(e, templates, name)
	a.wantCheck("bare", kueue.CheckPending, "the test refuses this write")
	e.Must(harness.Differ(metav1.GetControllerOf(harness.Get(e, templates, name)).Kind, "Workload"))
	setActive(e, "bare", false)
	harness.WantGone(e, templates, name)

	lift()
	setActive(e, "bare", true)
	a.wantCheck("bare", kueue.CheckPending, "to accept")
}

func TestTheAutoscalerIsAskedForDevicesThatNoNodeHasYet(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "managedResources: [gpus]")
	e.Queue("main", "cpu=2 gpus=2", checked)
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "large"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: "gpu", Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == 'example.com'"}}},
	}}}
	harness.Create(e, e.Kube.ResourceV1().ResourceClaimTemplates(e.Namespace), template)
	claims := []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template.Name}}
	e.Job("job", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.ResourceClaims = claims })
	request := a.wantRequest("job", 1)
	e.Must(harness.Differ(harness.Get(e, e.Kube.CoreV1().PodTemplates(e.Namespace), "ppt-"+request+"-main").Template.Spec.ResourceClaims, claims))
	e.Run("without-devices", "main")
	e.WantSuspended("job")
}

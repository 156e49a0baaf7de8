package multicluster

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAManagerWithoutDevicesChargesThemAndSaysWhatAWorkerLacks(t *testing.T) {
	e := fleet.Parallel(t)
	p := managerEnv{e, e.Connect()}
	p.Queue("main", "cpu=9 gpus=2", p.viaWorkers)
	for _, w := range p.Workers {
		w.Queue("main", "cpu=9 gpus=2")
	}
	addTemplate := func(e *harness.Env) {
		template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "two"}}
		template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: "gpu", Count: 2, Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == 'example.com'"}}},
		}}}
		harness.Create(e, e.Kube.ResourceV1().ResourceClaimTemplates(e.Namespace), template)
	}
	addTemplate(p.Env)
	p.Job("job", "main", func(job *batchv1.Job) {
		job.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: new("two")}}
	})
	p.WantCharged("job", "default", "cpu=1 gpus=2")
	p.wantCheck("job", kueue.CheckPending, `ResourceClaimTemplate "two", which does not exist`)

	w := p.Workers[1]
	addTemplate(w.Env)
	p.wantCheck("job", kueue.CheckPending, `DeviceClass "gpu" does not exist`)
	harness.Create(w.Env, w.Kube.ResourceV1().DeviceClasses(), &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}})
	w.T.Cleanup(func() { harness.Delete(w.Env, w.Kube.ResourceV1().DeviceClasses(), "gpu") })
	w.Must(w.Cluster.PublishDevices(w.Ctx, w.Namespace, resourcev1.ResourceSliceSpec{
		Driver: "example.com", Pool: resourcev1.ResourcePool{Name: w.Namespace}, AllNodes: new(true), Devices: []resourcev1.Device{{Name: "a"}, {Name: "b"}},
	}))
	p.wantRunningOn("job", 1)
}

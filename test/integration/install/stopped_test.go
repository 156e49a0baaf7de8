package install

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestWhyTellsAnOwnerWhatStopsAJob(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=2")
	relabel := func(job, key, value string) {
		_, err := e.Jobs.Patch(e.Ctx, job, types.MergePatchType, []byte(`{"metadata": {"labels": {"`+key+`": "`+value+`"}}}`), metav1.PatchOptions{})
		e.Must(err)
	}
	e.Job("late", "main", limit("1"))
	e.Job("claims", "main", func(job *batchv1.Job) {
		job.Spec.Template.Spec.Volumes = []corev1.Volume{{
			Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}},
		}}
	})
	user.await("why claims", "not all its pods run", `Create the PersistentVolumeClaim "absent"`)
	harness.Create(e, e.Kube.CoreV1().PersistentVolumeClaims(e.Namespace), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "absent"}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	})
	user.await("why claims", `The PersistentVolumeClaim "absent" is not ready`)
	user.await("jobs -o json", `"reason": "PodsPending"`)
	user.await("jobs", "job/claims main cpu=1 PodsPending")
	user.await("jobs --state PodsPending", "job/claims")

	user.await("why late", "has reached its time limit", "Raise its time limit")
	e.Job("banned", "main", limit("1"))
	user.await("why banned", "has reached its time limit")
	admin := newPerson(e, "sluice-batch-admin", true)
	admin.want(0, "job/banned held", "hold banned")
	admin.want(0, "was already held", "hold banned")
	admin.want(0, "job/banned held", "hold banned --reason=abuse")
	relabel("banned", limitLabel, "3600")
	e.Settle()
	e.Must(harness.Differ(*e.WorkloadOf("banned").Spec.MaximumExecutionTimeSeconds, 3600))
	e.Must(harness.Differ(*e.WorkloadOf("banned").Spec.Active, false))
	user.await("why banned", "is held", `"abuse"`, "Ask an administrator")
	user.want(1, "sluice-batch-admin", "release banned")

	// A release that fails leaves the hold, without which the job could be deleted as a deactivated one.
	user.want(0, "job/late held", "hold late")
	user.want(1, "sluice-batch-admin", "release late")
	user.want(0, "was already held", "hold late")
	relabel("late", limitLabel, "3600")
	e.Eventually("the Workload of late to be active", func() error { return harness.Differ(*e.WorkloadOf("late").Spec.Active, true) })
	user.want(0, "job/late released", "release late")
	user.await("why late", "is running", "Flavor: "+e.Name("default"), "Nodes:")

	harness.Create(e, e.Kueue.WorkloadPriorityClasses(), &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.Name("high")}, Value: 1})
	e.Job("typo", "main")
	user.await("why typo", "is waiting")
	user.want(0, "held", "hold job/typo --reason mistyped")
	user.await("why typo", "is held", "It is held by", `"mistyped"`)
	user.want(0, "job/typo held", "hold job/typo --reason misspelt")
	user.want(0, "was already held", "hold job/typo")
	user.await("why workload/"+e.WorkloadOf("typo").Name, "is held", `"misspelt"`)
	user.await("jobs -o wide", "Held It is held by", `"misspelt"`)
	user.want(0, "released", "release job/typo")
	relabel("typo", harness.PriorityLabel, e.Name("hihg"))
	user.await("why typo", "is blocked", `"`+e.Name("high")+`"`, "Mend that")

	e.Fail("late")
	user.await("why late", "has failed", "Read the logs")
	harness.Delete(e, e.Workloads, e.WorkloadOf("late").Name)
	e.WantWorkloads(3)
	user.await("why late", "has failed", "Read the logs")
}

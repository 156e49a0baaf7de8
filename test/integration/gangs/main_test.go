// Package gangs tests jobs that use Kubernetes' own gang scheduling, with the Job controller and the scheduler of the newest
// Kubernetes. It runs with make test-gangs, since that release has to be built first.
package gangs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	config = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  frameworks: [batch/job, pod]
`
	// ofJob selects the pods of the Job "job".
	ofJob = batchv1.JobNameLabel + "=job"
)

var fleet = harness.Fleet{Gangs: true, OneWorker: true, Manager: cluster.OperatorOptions{Config: config}, Worker: cluster.OperatorOptions{Config: config}}

func TestMain(m *testing.M) { fleet.Main(m) }

type env struct{ *harness.Env }

// begin starts a test on one cluster that has the queue "main", in which a higher priority preempts.
func begin(t *testing.T, quota string) env {
	t.Helper()
	e := env{fleet.ManagerSuite().Parallel(t)}
	e.Queue("main", quota, harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	return e
}

// gang makes a Job a gang of so many pods, or with 0 of all its pods.
func gang(minCount int32) harness.JobOption {
	return func(job *batchv1.Job) {
		policy := new(schedulingv1alpha3.WorkloadPodGroupGangSchedulingPolicy)
		if minCount > 0 {
			policy.MinCount = &minCount
		}
		job.Spec.Scheduling = &batchv1.JobSchedulingConfiguration{SchedulingPolicy: &schedulingv1alpha3.WorkloadPodGroupSchedulingPolicy{Gang: policy}}
	}
}

// basic gives a Job a PodGroup that is no gang.
func basic(job *batchv1.Job) {
	policy := &schedulingv1alpha3.WorkloadPodGroupSchedulingPolicy{Basic: new(schedulingv1alpha3.WorkloadPodGroupBasicSchedulingPolicy)}
	job.Spec.Scheduling = &batchv1.JobSchedulingConfiguration{SchedulingPolicy: policy}
}

// inPodGroup has a Job's pods name the PodGroup "group".
func inPodGroup(job *batchv1.Job) {
	job.Spec.Template.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("group")}
}

func atLeast(pods string) harness.JobOption {
	return harness.Annotation("kueue.x-k8s.io/job-min-parallelism", pods)
}

// podGroup creates that PodGroup, as a gang.
func (e env) podGroup(minCount int32) {
	e.T.Helper()
	harness.Create(e.Env, e.Kube.SchedulingV1beta1().PodGroups(e.Namespace), &schedulingv1beta1.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Name: "group"},
		Spec:       schedulingv1beta1.PodGroupSpec{SchedulingPolicy: schedulingv1beta1.PodGroupSchedulingPolicy{Gang: &schedulingv1beta1.GangSchedulingPolicy{MinCount: minCount}}},
	})
}

// pod creates a plain pod that has the metadata and the template of harness.NewJob.
func (e env) pod(name string, opts ...harness.JobOption) {
	e.T.Helper()
	job := harness.NewJob(name, "main", opts...)
	harness.Create(e.Env, e.Kube.CoreV1().Pods(e.Namespace), &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec})
}

// resize sets the parallelism and the gang of the Job "job" in one write.
func (e env) resize(pods, minCount int32) {
	e.T.Helper()
	harness.Update(e.Env, e.Jobs, "job", func(job *batchv1.Job) {
		job.Spec.Parallelism = &pods
		gang(minCount)(job)
	})
}

func (e env) setQuota(quota string) {
	e.T.Helper()
	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups = nil
		e.Quota("default", quota)(spec)
	})
}

// wantGang waits until so many pods of the Job "job" run, all in a PodGroup that is a gang of minCount.
func (e env) wantGang(running int, minCount int32) {
	e.T.Helper()
	e.WantSize(ofJob, running, 0)
	for _, pod := range e.PodsOf("job") {
		if pod.Status.Phase != corev1.PodRunning {
			continue
		}
		if pod.Spec.SchedulingGroup == nil {
			e.T.Fatalf("pod %s is in no PodGroup", pod.Name)
		}
		e.Eventually("the size of the PodGroup", func() error {
			group := harness.Get(e.Env, e.Kube.SchedulingV1beta1().PodGroups(e.Namespace), *pod.Spec.SchedulingGroup.PodGroupName)
			return harness.Differ(group.Spec.SchedulingPolicy.Gang, &schedulingv1beta1.GangSchedulingPolicy{MinCount: minCount})
		})
	}
}

// bind gives a new user a ClusterRole in the test's namespace, and returns the flag with which the plugin acts as that user.
func (e env) bind(role string) string {
	e.T.Helper()
	harness.Create(e.Env, e.Kube.RbacV1().RoleBindings(e.Namespace), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: e.Name(role)}},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	})
	return " --as=" + e.Name(role)
}

// wantSaid waits until a command of kubectl sluice succeeds and prints all of these texts.
func (e env) wantSaid(command string, texts ...string) {
	e.T.Helper()
	cache := e.T.TempDir()
	e.Eventually(fmt.Sprintf("%s to say %q", command, texts), func() error {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		code := cli.Run(e.Ctx, append(strings.Fields(command), "--kubeconfig="+e.Cluster.Kubeconfig, "--cache-dir="+cache, "--namespace="+e.Namespace), streams)
		if said := out.String() + errOut.String(); code != 0 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
			return fmt.Errorf("it exits with %d, and says:\n%s", code, said)
		}
		return nil
	})
}

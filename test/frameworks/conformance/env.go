package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podresource "k8s.io/component-helpers/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// Quota is enough for the job of any Kind.
const Quota = "cpu=16 memory=64Gi"

// rival names the batch Job that takes the quota away. Its pods are none of the job's.
const rival = "rival"

// Env is a test of one job.
type Env struct {
	*harness.Env
	// Stored has the objects of the job's kind.
	Stored harness.Objects
	kind   Kind
}

// NewEnv stores what the kind's job needs.
func NewEnv(e *harness.Env, kind Kind) Env {
	e.T.Helper()
	env := Env{e, e.Objects(kind.Resource), kind}
	if kind.Needs != "" {
		e.Apply(env.file(env.decode(kind.Needs)...))
	}
	if kind.Gated {
		e.AwaitPodWebhooks()
	}
	return env
}

var podMacro = regexp.MustCompile(`POD\(([a-z-]+)\)`)

func (e Env) decode(text string) []*unstructured.Unstructured {
	e.T.Helper()
	objects, err := cluster.Decode(podMacro.ReplaceAllString(text, `tolerations: [{key: own, operator: Exists}], `+
		`containers: [{name: $1, image: "example.com/main:1", resources: {requests: {cpu: "1", memory: 1Gi}}}]`))
	e.Must(err)
	return objects
}

func (e Env) file(objects ...*unstructured.Unstructured) string {
	e.T.Helper()
	var stream []byte
	for _, object := range objects {
		encoded, err := object.MarshalJSON()
		e.Must(err)
		stream = append(stream, encoded...)
	}
	path := filepath.Join(e.T.TempDir(), "objects.json")
	e.Must(os.WriteFile(path, stream, 0o600))
	return path
}

// TrySubmit gives the job's file, labelled for the queue "main", to kubectl apply.
func (e Env) TrySubmit(flags ...string) error {
	e.T.Helper()
	return e.apply(queued(e.decode(e.kind.Job)[0]), flags...)
}

// Submit is TrySubmit for a job that must be accepted.
func (e Env) Submit(flags ...string) {
	e.T.Helper()
	e.Must(e.TrySubmit(flags...))
}

func queued(job *unstructured.Unstructured) *unstructured.Unstructured {
	job.SetLabels(labels.Merge(job.GetLabels(), labels.Set{harness.QueueLabel: "main"}))
	return job
}

// apply does not validate on the client, since that would download the schemas of all these large CRDs each time.
func (e Env) apply(object *unstructured.Unstructured, flags ...string) error {
	e.T.Helper()
	_, err := e.Cluster.Kubectl(e.Ctx, append([]string{"apply", "--validate=false", "--namespace", e.Namespace, "--filename", e.file(object)}, flags...)...)
	return err
}

// Rival creates a Job of a higher priority that needs all the CPUs of Quota.
func (e Env) Rival(opts ...harness.JobOption) {
	e.T.Helper()
	e.Job(rival, "main", append(opts, e.PriorityOf(100), harness.Requests("cpu=16"))...)
}

// SmallRival is Rival for only so many CPUs.
func (e Env) SmallRival(cpus int) {
	e.T.Helper()
	e.Run(rival, "main", e.PriorityOf(100), harness.Requests(fmt.Sprint("cpu=", cpus)))
}

// WantJobSize is WantSize for the job's pods.
func (e Env) WantJobSize(running, gated int) sets.Set[types.UID] {
	e.T.Helper()
	return e.WantSize("batch.kubernetes.io/job-name!="+rival, running, gated)
}

// Preempting lets a queue's Rival preempt.
func Preempting() harness.QueueOption {
	return harness.Preemption("LowerPriority", "Never")
}

// Pods returns the job's pods that have not ended.
func (e Env) Pods() []corev1.Pod {
	e.T.Helper()
	list, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{
		LabelSelector: "batch.kubernetes.io/job-name!=" + rival, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
	})
	e.Must(err)
	return list.Items
}

// EndPods makes those of the job's running pods exit whose name contains a text.
func (e Env) EndPods(named string, code int32) {
	e.T.Helper()
	for _, pod := range e.Pods() {
		if pod.Status.Phase == corev1.PodRunning && strings.Contains(pod.Name, named) {
			if err := e.Cluster.EndPod(e.Ctx, e.Namespace, pod.Name, code); !apierrors.IsNotFound(err) {
				e.Must(err)
			}
		}
	}
}

// OwnWorkloads returns the Workloads of the job. A Deployment has one for each pod.
func (e Env) OwnWorkloads() []kueue.Workload {
	e.T.Helper()
	return slices.DeleteFunc(e.AllWorkloads(), func(wl kueue.Workload) bool { return strings.HasPrefix(wl.Name, "job-"+rival) })
}

// WantWorkload waits until the job has a Workload, and each that it has meets a condition.
func (e Env) WantWorkload(want harness.Condition) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("the job's Workload to have %+v", want), func() error { return e.workloadsAre(want) })
}

func (e Env) workloadsAre(want harness.Condition) (err error) {
	workloads := e.OwnWorkloads()
	if len(workloads) == 0 {
		return errors.New("there is no Workload")
	}
	for _, wl := range workloads {
		err = errors.Join(err, want.In(wl.Status.Conditions))
	}
	return err
}

// WantNoPods waits until the job has no pods but, for a gated kind, those that wait behind the gate.
func (e Env) WantNoPods() {
	e.T.Helper()
	e.Eventually("the job to have no pods", e.noPods)
}

func (e Env) noPods() error {
	for _, pod := range e.Pods() {
		if !e.kind.Gated || !harness.Gated(&pod) {
			return fmt.Errorf("pod %s is there", pod.Name)
		}
	}
	return nil
}

// WantUp waits until all the job's pods run and request just what is charged, and the job is ready. It returns the pods.
func (e Env) WantUp() (pods []corev1.Pod) {
	e.T.Helper()
	e.Eventually("the job's pods to run and equal its charge", func() error {
		pods = e.Pods()
		requested := corev1.ResourceList{}
		for _, pod := range pods {
			if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
				return fmt.Errorf("pod %s does not run: it has the gates %v and the conditions %v", pod.Name, pod.Spec.SchedulingGates, pod.Status.Conditions)
			}
			add(requested, requestsOf(pod, e.kind.Added))
		}
		if len(pods) != e.kind.Pods {
			return fmt.Errorf("%d pods run, not %d", len(pods), e.kind.Pods)
		}
		if charged := e.charged(); !equality.Semantic.DeepEqual(charged, requested) {
			return fmt.Errorf("the pods request %s, and %s is charged", spell(requested), spell(charged))
		}
		return e.workloadsAre(harness.Condition{Type: "PodsReady", Status: metav1.ConditionTrue})
	})
	return pods
}

func (e Env) charged() corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, wl := range e.OwnWorkloads() {
		if wl.Status.Admission != nil && !meta.IsStatusConditionTrue(wl.Status.Conditions, "Finished") {
			for _, assignment := range wl.Status.Admission.PodSetAssignments {
				add(sum, assignment.ResourceUsage)
			}
		}
	}
	return sum
}

// requestsOf is Kubernetes' own sum, so it shares nothing with the product's. It leaves out the init containers named in added.
func requestsOf(pod corev1.Pod, added []string) corev1.ResourceList {
	pod.Spec.InitContainers = slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return slices.Contains(added, c.Name) })
	return podresource.PodRequests(&pod, podresource.PodResourcesOptions{})
}

func add(sum, more corev1.ResourceList) {
	for name, amount := range more {
		if !amount.IsZero() {
			total := sum[name]
			total.Add(amount)
			sum[name] = total
		}
	}
}

func spell(amounts corev1.ResourceList) string {
	var words []string
	for name, amount := range amounts {
		words = append(words, string(name)+"="+amount.String())
	}
	slices.Sort(words)
	return "[" + strings.Join(words, " ") + "]"
}

// WantEnd lets the job's containers exit with a code until the Workloads in observer are finished for a reason.
func (e Env) WantEnd(observer Env, code int32, reason string) {
	e.T.Helper()
	e.Eventually("the job to have "+reason, func() error {
		err := observer.workloadsAre(harness.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: reason})
		if err != nil {
			e.kind.End(e, code)
		}
		return err
	})
}

// DeleteAndWantNothingLeft deletes the job, and waits until it, its pods and its Workloads have gone.
func (e Env) DeleteAndWantNothingLeft() {
	e.T.Helper()
	e.Stored.Delete("job")
	e.wantNothingLeft()
}

func (e Env) wantNothingLeft() {
	e.T.Helper()
	e.Eventually("nothing of the job to be left", func() error {
		pods, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: "batch.kubernetes.io/job-name!=" + rival})
		e.Must(err)
		jobs, err := e.Stored.Client.List(e.Ctx, metav1.ListOptions{FieldSelector: "metadata.name=job"})
		e.Must(err)
		if workloads := e.OwnWorkloads(); len(jobs.Items)+len(pods.Items)+len(workloads) > 0 {
			return fmt.Errorf("there are %d jobs, %d pods and %d Workloads", len(jobs.Items), len(pods.Items), len(workloads))
		}
		return nil
	})
}

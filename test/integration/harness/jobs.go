package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Labels that users put on jobs, spelt out so that the tests notice if the product's change.
const (
	QueueLabel    = "kueue.x-k8s.io/queue-name"
	PriorityLabel = "kueue.x-k8s.io/priority-class"
)

// JobOption edits a new Job. Any function of this type will do.
type JobOption = func(*batchv1.Job)

// NewJob returns a Job with one pod of one CPU, which runs until Finish or Fail.
// With an empty queue it has no queue label.
func NewJob(name, queue string, opts ...JobOption) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: batchv1.JobSpec{
			Parallelism:  new(int32(1)),
			Completions:  new(int32(1)),
			BackoffLimit: new(int32(0)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers:    []corev1.Container{{Name: "main", Image: "busybox"}},
			}},
		},
	}
	Requests("cpu=1")(job)
	if queue != "" {
		Label(QueueLabel, queue)(job)
	}
	for _, opt := range opts {
		opt(job)
	}
	return job
}

// Job creates NewJob(name, queue, opts...) and returns what was stored.
func (e *Env) Job(name, queue string, opts ...JobOption) *batchv1.Job {
	e.T.Helper()
	return Create(e, e.Jobs, NewJob(name, queue, opts...))
}

// BareWorkload creates a Workload that has no job, shaped like NewJob(name, "", opts...).
func (e *Env) BareWorkload(name, queue string, priority int32, opts ...JobOption) *kueue.Workload {
	e.T.Helper()
	return Create(e, e.Workloads, NewWorkload(name, queue, priority, opts...))
}

// NewWorkload returns what BareWorkload stores.
func NewWorkload(name, queue string, priority int32, opts ...JobOption) *kueue.Workload {
	job := NewJob(name, "", opts...)
	template, _ := json.Marshal(job.Spec.Template) // A typed template always encodes.
	return &kueue.Workload{ObjectMeta: job.ObjectMeta, Spec: kueue.WorkloadSpec{
		QueueName: queue,
		Priority:  &priority,
		PodSets:   []kueue.PodSet{{Name: "main", Count: *job.Spec.Parallelism, Template: runtime.RawExtension{Raw: template}}},
	}}
}

// Pods sets a Job's parallelism and completions.
func Pods(count int32) JobOption {
	return func(job *batchv1.Job) { job.Spec.Parallelism, job.Spec.Completions = new(count), new(count) }
}

// Requests sets what each pod requests, such as "cpu=2 example.com/gpu=1".
func Requests(amounts string) JobOption {
	return func(job *batchv1.Job) {
		resources := corev1.ResourceRequirements{Requests: Resources(amounts), Limits: Resources(amounts)}
		// Kubernetes insists on limits for the other resources.
		delete(resources.Limits, corev1.ResourceCPU)
		delete(resources.Limits, corev1.ResourceMemory)
		job.Spec.Template.Spec.Containers[0].Resources = resources
	}
}

// Priority names one of the test's priority classes.
func (e *Env) Priority(class string) JobOption { return Label(PriorityLabel, e.Name(class)) }

// Label labels the Job.
func Label(key, value string) JobOption {
	return func(job *batchv1.Job) { metav1.SetMetaDataLabel(&job.ObjectMeta, key, value) }
}

// Annotation annotates the Job.
func Annotation(key, value string) JobOption {
	return func(job *batchv1.Job) { metav1.SetMetaDataAnnotation(&job.ObjectMeta, key, value) }
}

// PodAnnotation annotates the Job's pods, for instance with cluster.ReadyAfter or cluster.StopAfter.
func PodAnnotation(key, value string) JobOption {
	return func(job *batchv1.Job) { metav1.SetMetaDataAnnotation(&job.Spec.Template.ObjectMeta, key, value) }
}

// PodsOf returns a Job's pods, including those that have ended or are being deleted.
func (e *Env) PodsOf(job string) []corev1.Pod {
	e.T.Helper()
	pods, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "=" + job})
	e.Must(err)
	return pods.Items
}

// Finish lets a Job's pods succeed as they come to run, until the Job is complete.
func (e *Env) Finish(job string) {
	e.T.Helper()
	e.endPods(job, 0, batchv1.JobComplete)
}

// Fail lets a Job's pods fail as they come to run, until the Job has failed.
func (e *Env) Fail(job string) {
	e.T.Helper()
	e.endPods(job, 1, batchv1.JobFailed)
}

func (e *Env) endPods(name string, exitCode int32, outcome batchv1.JobConditionType) {
	e.T.Helper()
	uid := Get(e, e.Jobs, name).UID
	e.Eventually(fmt.Sprintf("Job %s to be %s", name, outcome), func() error {
		job, err := e.Jobs.Get(e.Ctx, name, metav1.GetOptions{})
		// An owner that restarts a failed Job may replace it before the failure is seen here.
		if outcome == batchv1.JobFailed && (apierrors.IsNotFound(err) || err == nil && job.UID != uid) {
			return nil
		}
		// A manager removes a Job from its worker as soon as it has ended, so only the history may still show the outcome.
		if apierrors.IsNotFound(err) {
			if !e.history.jobHad(uid, outcome) {
				return errors.New("it was deleted without that outcome")
			}
			return nil
		}
		e.Must(err)
		if hasCondition(job, outcome) {
			return nil
		}
		problem := jobState(job)
		for _, pod := range e.PodsOf(name) {
			if pod.Status.Phase == corev1.PodRunning && metav1.IsControlledBy(&pod, job) {
				problem = errors.Join(problem, e.Cluster.EndPod(e.Ctx, pod.Namespace, pod.Name, exitCode))
			}
		}
		return problem
	})
}

func hasCondition(job *batchv1.Job, conditionType batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == conditionType && c.Status == corev1.ConditionTrue
	})
}

func suspended(job *batchv1.Job) bool { return job.Spec.Suspend != nil && *job.Spec.Suspend }

// jobState describes a Job that is not as wanted.
func jobState(job *batchv1.Job) error {
	return fmt.Errorf("it has suspend=%t, and %d active, %d succeeded and %d failed pods",
		suspended(job), job.Status.Active, job.Status.Succeeded, job.Status.Failed)
}

// Package submit makes a Job of the few things that kubectl sluice submit is told, and fills in the rest from the namespace's queues.
package submit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice/sluice/internal/workload"
)

// leastMemory is far below what any container needs, so a smaller request has lost its unit.
const leastMemory = 1 << 20

// Request has the command's arguments and flags as the user gave them. Amounts are those of each pod.
type Request struct {
	Namespace, Name, Image string
	Command                []string
	Pods, GPUs             int32
	GPUResource            string
	CPUs, Memory           string
	Time, Priority, Queue  string
	After                  []string
}

// Check finds the mistakes that it takes no cluster to find.
func (r Request) Check() error {
	_, err := r.Job()
	return err
}

// Job returns the Job to create. It has no restarts, since a run that has failed would otherwise go on holding quota.
func (r Request) Job() (*batchv1.Job, error) {
	switch problems := validation.IsDNS1123Label(r.Name); {
	case len(problems) > 0:
		return nil, fmt.Errorf("the name %q must have at most 63 lower-case letters, digits and hyphens, with no hyphen at either end", r.Name)
	case strings.TrimSpace(r.Image) == "":
		return nil, errors.New("say which image to run, with --image")
	case len(r.Command) == 1 && strings.ContainsAny(r.Command[0], " \t\n"):
		return nil, fmt.Errorf("the command %q would be taken for the name of one program: leave out the quotes, or put sh -c before it", r.Command[0])
	case r.Pods < 1:
		return nil, fmt.Errorf("--pods is %d, but must be at least 1", r.Pods)
	case r.GPUs < 0:
		return nil, fmt.Errorf("--gpus is %d, but must not be negative", r.GPUs)
	case r.GPUs == 0 && r.GPUResource != "":
		return nil, errors.New("--gpu-resource needs --gpus, to say how many")
	}
	resources, err := r.resources()
	if err != nil {
		return nil, err
	}
	job := &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name, Labels: map[string]string{workload.QueueLabel: r.Queue}},
		Spec: batchv1.JobSpec{
			// It must not run past its queue in a namespace that the webhook does not cover.
			Suspend: new(true), BackoffLimit: new(int32(0)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers:    []corev1.Container{{Name: "main", Image: r.Image, Command: r.escapedCommand(), Resources: resources}},
			}},
		},
	}
	if r.Pods > 1 {
		job.Spec.Parallelism, job.Spec.Completions, job.Spec.CompletionMode = &r.Pods, &r.Pods, new(batchv1.IndexedCompletion)
	}
	if r.Priority != "" {
		job.Labels[workload.PriorityClassLabel] = r.Priority
	}
	if r.Time != "" {
		seconds, err := ParseTime(r.Time)
		if err != nil {
			return nil, fmt.Errorf("--time is %q, but %w", r.Time, err)
		}
		job.Labels[workload.MaxExecTimeLabel] = strconv.Itoa(int(seconds))
	}
	if len(r.After) > 0 {
		job.Annotations = map[string]string{workload.AfterAnnotation: strings.Join(r.After, ",")}
		if _, err := workload.DependenciesIn(job.Annotations); err != nil {
			return nil, fmt.Errorf("--after: %w", err)
		}
	}
	return job, nil
}

// escapedCommand keeps Kubernetes from turning $$ into $, and from filling in any $(NAME) but a pod's number.
func (r Request) escapedCommand() (words []string) {
	const index = "$(JOB_COMPLETION_INDEX)"
	number := index
	if r.Pods == 1 {
		number = "0" // Such a Job is not indexed, and lacks the variable.
	}
	dollars := strings.NewReplacer(index, number, "$$", "$$$$", "$(", "$$(")
	for _, word := range r.Command {
		words = append(words, dollars.Replace(word))
	}
	return words
}

func (r Request) resources() (resources corev1.ResourceRequirements, _ error) {
	resources.Requests = corev1.ResourceList{}
	if r.CPUs != "" {
		cpus, err := resource.ParseQuantity(r.CPUs)
		if err != nil || cpus.Sign() <= 0 {
			return resources, fmt.Errorf("--cpus is %q, but must be a positive number such as 4 or 0.5", r.CPUs)
		}
		resources.Requests[corev1.ResourceCPU] = cpus
	}
	if r.Memory != "" {
		memory, err := resource.ParseQuantity(r.Memory)
		if err != nil || memory.CmpInt64(leastMemory) < 0 {
			return resources, fmt.Errorf("--memory is %q, but must be at least 1Mi, with a unit as in 512Mi or 16Gi", r.Memory)
		}
		resources.Requests[corev1.ResourceMemory] = memory
	}
	if r.GPUs > 0 {
		gpus := *resource.NewQuantity(int64(r.GPUs), resource.DecimalSI)
		resources.Requests[corev1.ResourceName(r.GPUResource)] = gpus
		resources.Limits = corev1.ResourceList{corev1.ResourceName(r.GPUResource): gpus}
	}
	return resources, nil
}

package workloadsync

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Desired is what a job wants its Workload to say.
type Desired struct {
	// Ref names the job for events.
	Ref                 *corev1.ObjectReference
	Labels, Annotations map[string]string
	// PodClass is the PriorityClass that counts when no label names a WorkloadPriorityClass.
	PodClass string
	// Spec has everything but the priority.
	Spec kueue.WorkloadSpec
	// Prebuilt means that the Workload was made by somebody else, and takes only the queue from its job.
	Prebuilt bool
}

// DesiredBy returns what a job with a suspend switch wants, given its request.
func DesiredBy(job *jobkind.Job, request kueue.WorkloadSpec) Desired {
	return Desired{
		Ref: write.Ref(job.Kind.GVK, job), Labels: job.Labels, Annotations: job.Annotations,
		PodClass: job.PodPriorityClass(), Spec: request, Prebuilt: job.Prebuilt() != "",
	}
}

// Attach makes wl belong to job. The owner reference does not block the job's deletion. So a job that is deleted in
// the foreground goes exactly when its pods have gone, and its Workload can wait for that. Custom says that a
// JobKind describes the job.
func Attach(wl *kueue.Workload, job *jobkind.Job, custom bool) {
	apiVersion, kind := job.Kind.GVK.ToAPIVersionAndKind()
	wl.OwnerReferences = append(slices.DeleteFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == job.UID }),
		metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: job.Name, UID: job.UID, Controller: new(true)})
	metav1.SetMetaDataLabel(&wl.ObjectMeta, workload.JobUIDLabel, string(job.UID))
	if custom {
		metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.KindAnnotation, job.Kind.GVR.GroupResource().String())
	}
	if !slices.Contains(wl.Finalizers, workload.Finalizer) {
		wl.Finalizers = append(wl.Finalizers, workload.Finalizer)
	}
}

// Draft returns a new Workload without owners, with those of the job's labels that labelKeys names. It
// fails if the job's priority class is missing.
func (c Classes) Draft(job Desired, name string, labelKeys []string) (*kueue.Workload, error) {
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Ref.Namespace, Name: name, Finalizers: []string{workload.Finalizer}},
		Spec:       job.Spec,
	}
	if err := c.setPriority(job, &wl.Spec); err != nil {
		return nil, err
	}
	for _, key := range labelKeys {
		if value, set := job.Labels[key]; set {
			metav1.SetMetaDataLabel(&wl.ObjectMeta, key, value)
		}
	}
	for key, value := range job.Annotations {
		if strings.HasPrefix(key, jobkind.ProvisioningPrefix) || slices.Contains(workload.UserAnnotations, key) || slices.Contains(workload.AfterAnnotations, key) ||
			key == workload.GatesAnnotation && len(workload.Gates(job.Annotations)) > 0 {
			metav1.SetMetaDataAnnotation(&wl.ObjectMeta, key, value)
		}
	}
	return wl, nil
}

// Fits reports whether admitting wl is the same as admitting request, where same compares two pod templates.
func Fits(request kueue.WorkloadSpec, wl *kueue.Workload, same func(a, b []byte) bool) bool {
	return ptr.Equal(request.MaximumExecutionTimeSeconds, wl.Spec.MaximumExecutionTimeSeconds) &&
		slices.EqualFunc(request.PodSets, wl.Spec.PodSets, func(a, b kueue.PodSet) bool {
			return a.Count == b.Count && ptr.Equal(a.MinCount, b.MinCount) && jobkind.SameTopology(a, b) && same(a.Template.Raw, b.Template.Raw)
		})
}

// withCopies returns a Workload's annotations with the values that its job has for some keys. With removes, it also loses those that the job lacks.
func withCopies(annotations, ofJob map[string]string, removes bool, keys ...string) map[string]string {
	for _, key := range keys {
		switch value := ofJob[key]; {
		case value == annotations[key]:
		case value != "":
			annotations = labels.Merge(annotations, labels.Set{key: value})
		case removes:
			annotations = maps.Clone(annotations)
			delete(annotations, key)
		}
	}
	return annotations
}

// withGates returns a Workload's annotations with the gates of its job. A gate that was lifted on the
// Workload alone stays lifted, since lifting one cannot be undone.
func withGates(annotations, ofJob map[string]string) map[string]string {
	closed := workload.Gates(annotations)
	if len(closed) == 0 {
		return annotations
	}
	annotations = maps.Clone(annotations)
	gates := workload.Gates(ofJob)
	both := slices.DeleteFunc(slices.Clone(gates), func(gate string) bool { return !slices.Contains(closed, gate) })
	switch len(both) {
	case 0:
		delete(annotations, workload.GatesAnnotation)
	case len(gates):
		annotations[workload.GatesAnnotation] = ofJob[workload.GatesAnnotation]
	default:
		annotations[workload.GatesAnnotation] = strings.Join(both, ",")
	}
	return annotations
}

package workloadsync

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Desired is what a job wants its Workload to say.
type Desired struct {
	// Ref is the job, on which events go.
	Ref                 *corev1.ObjectReference
	Labels, Annotations map[string]string
	// PodClass is the PriorityClass that counts when no label names a WorkloadPriorityClass.
	PodClass string
	// Spec has everything but the priority.
	Spec kueue.WorkloadSpec
	// Prebuilt means that the Workload is someone else's work, and takes only the queue from its job.
	Prebuilt bool
}

// DesiredBy returns what a job with a suspend switch wants, given its request.
func DesiredBy(job *jobkind.Job, request kueue.WorkloadSpec) Desired {
	return Desired{
		Ref: write.Ref(job.Kind.GVK, job), Labels: job.Labels, Annotations: job.Annotations,
		PodClass: job.PodPriorityClass(), Spec: request, Prebuilt: job.Prebuilt() != "",
	}
}

// Attach makes wl belong to job. The reference does not block the job's deletion, so that a job deleted in
// the foreground goes exactly when its pods have, and its Workload can wait for that. With custom, a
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

// Draft is that of Classes, except that it tells the job of a missing class, and then returns nil.
func (s *Store) Draft(job Desired, name string, labelKeys []string) *kueue.Workload {
	wl, err := s.classes.Draft(job, name, labelKeys)
	if err != nil {
		s.warnOfClass(job, err)
	}
	return wl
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
		if strings.HasPrefix(key, jobkind.ProvisioningPrefix) || key == workload.GatesAnnotation && len(workload.Gates(job.Annotations)) > 0 {
			metav1.SetMetaDataAnnotation(&wl.ObjectMeta, key, value)
		}
	}
	return wl, nil
}

// Submit stores a draft.
func (s *Store) Submit(ctx context.Context, job *corev1.ObjectReference, wl *kueue.Workload, effects ...write.Effect) error {
	_, err := s.Create(ctx, wl, append(effects, write.Detail(write.Normal(job, "CreatedWorkload", "Created Workload "+wl.Name)))...)
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		// The job is about to go too.
		return nil
	}
	if !write.Refused(err) {
		s.submitted.Add(cache.MetaObjectToName(wl), nil)
	}
	s.WarnIfRefused(job, "FailedCreate", err)
	return err
}

// WarnIfRefused tells the job's author of a refusal that trying again will not lift by itself.
func (s *Store) WarnIfRefused(job *corev1.ObjectReference, reason string, err error) {
	if write.Denied(err) {
		s.Writer.Warn(job, reason, "The API server refused a write, which is being tried again: "+err.Error())
	} else if err == nil {
		s.Writer.Mended(job.UID)
	}
}

// Fits reports whether admitting wl is the same as admitting request, by one way to compare templates.
func Fits(request kueue.WorkloadSpec, wl *kueue.Workload, same func(a, b []byte) bool) bool {
	return ptr.Equal(request.MaximumExecutionTimeSeconds, wl.Spec.MaximumExecutionTimeSeconds) &&
		slices.EqualFunc(request.PodSets, wl.Spec.PodSets, func(a, b kueue.PodSet) bool {
			return a.Count == b.Count && ptr.Equal(a.MinCount, b.MinCount) && jobkind.SameTopology(a, b) && same(a.Template.Raw, b.Template.Raw)
		})
}

// Align brings the queue, gates, priority and pod sets of wl in line with its job, in one write, as far
// as its reservation allows. It reports whether there was nothing to do.
func (s *Store) Align(ctx context.Context, job Desired, wl *kueue.Workload) (upToDate bool, err error) {
	want := *wl
	want.Spec.QueueName = job.Spec.QueueName
	if !job.Prebuilt {
		if !workload.HasQuota(wl) {
			want.Spec.PodSets, want.Spec.MaximumExecutionTimeSeconds = job.Spec.PodSets, job.Spec.MaximumExecutionTimeSeconds
		}
		want.Annotations = withGates(wl.Annotations, job.Annotations)
		if needsClass(job, wl) {
			if missing := s.classes.setPriority(job, &want.Spec); missing != nil {
				s.warnOfClass(job, missing)
				return false, s.setAside(ctx, wl)
			}
		}
	}
	if reflect.DeepEqual(&want, wl) {
		return true, nil
	}
	wrote, err := s.Update(ctx, wl, &want, write.Normal(job.Ref, "UpdatedWorkload", "Updated Workload "+wl.Name+" to match the job"),
		write.Then(func() { s.Writer.Mended(job.Ref.UID) }))
	return err == nil && !wrote, err
}

// setAside keeps a waiting Workload from competing as what its job no longer is.
func (s *Store) setAside(ctx context.Context, wl *kueue.Workload) error {
	if workload.HasQuota(wl) {
		return nil
	}
	want := workload.EditStatus(wl)
	workload.SetCondition(want, workload.QuotaReserved, false, workload.ReasonOnHold, "The job names a priority class that does not exist", time.Now())
	return s.WriteStatus(ctx, wl, want)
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

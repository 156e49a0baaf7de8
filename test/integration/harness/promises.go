package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	gatesAnnotation   = "kueue.x-k8s.io/admission-gated-by"
	workloadFinalizer = "kueue.x-k8s.io/resource-in-use"
	mostProblems      = 20
)

// WatchPromises adds stricter closing checks, which follow every Job, pod, Workload and event in the test's
// namespace. They suit a test that starts no job by hand, changes no spec of a Job or pod, and removes no
// label, annotation or condition that is not Sluice's.
func (e *Env) WatchPromises() {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.Ctx)
	seen := &history{}
	e.Must(seen.follow(ctx,
		coreinformers.NewPodInformer(e.Kube, e.Namespace, 0, nil),
		coreinformers.NewFilteredEventInformer(e.Kube, e.Namespace, 0, nil, func(opts *metav1.ListOptions) { opts.FieldSelector = "source=sluice" })))
	e.T.Cleanup(func() {
		defer cancel()
		if !e.T.Failed() {
			settle(func() error {
				all := seen.with(e.history)
				return errors.Join(checkPromises(all, e.Namespace), checkOverruns(all, e.owns))
			}, e)
			return
		}
		// What went wrong on the way may be why the test got stuck.
		all := seen.with(e.history)
		_, problem := replay(all, e.owns)
		problem = errors.Join(append(audit(all, e.Namespace).problems, problem, checkOverruns(all, e.owns))...)
		if problem != nil {
			e.T.Log(problem)
		}
	})
}

// checkPromises returns the first few things that went wrong on the way, or are wrong at the end.
func checkPromises(changes []change, namespace string) error {
	a := audit(changes, namespace)
	a.checkEnd()
	return errors.Join(a.problems...)
}

// deed is a step in an object's life, named by the event that tells of it.
type deed struct {
	of     types.UID
	reason string
}

// auditor goes through the history of one namespace.
type auditor struct {
	latest map[types.UID]metav1.Object
	// submitted has the first version of each Job.
	submitted map[types.UID]*batchv1.Job
	// running has the Jobs that have not been seen suspended and without active pods since their start.
	running map[types.UID]bool
	flavors map[string]*kueue.ResourceFlavor
	// untold counts the deeds for which there has been no event yet.
	untold   map[deed]int32
	warned   map[types.UID]bool
	problems []error
}

func audit(changes []change, namespace string) *auditor {
	a := &auditor{
		latest: map[types.UID]metav1.Object{}, submitted: map[types.UID]*batchv1.Job{}, flavors: map[string]*kueue.ResourceFlavor{},
		untold: map[deed]int32{}, warned: map[types.UID]bool{}, running: map[types.UID]bool{},
	}
	if err := checkPods(changes, namespace); err != nil {
		a.problems = append(a.problems, err)
	}
	for _, c := range changes {
		if flavor, ok := c.object.(*kueue.ResourceFlavor); ok {
			a.flavors[flavor.Name] = flavor
		}
		if c.object.GetNamespace() != namespace {
			continue
		}
		before := a.latest[c.object.GetUID()]
		switch cur := c.object.(type) {
		case *batchv1.Job:
			old, _ := before.(*batchv1.Job)
			a.job(old, cur)
		case *corev1.Pod:
			old, _ := before.(*corev1.Pod)
			a.pod(old, cur, c.deleted)
		case *kueue.Workload:
			old, _ := before.(*kueue.Workload)
			a.workload(old, cur, c.deleted)
		case *corev1.Event:
			old, _ := before.(*corev1.Event)
			a.event(old, cur)
		default:
			continue
		}
		store(a.latest, c.object.GetUID(), c.object, c.deleted)
	}
	return a
}

// forbid reports that an object is as it must not be.
func (a *auditor) forbid(broken bool, object metav1.Object, format string, args ...any) {
	if broken && len(a.problems) < mostProblems {
		_, kind, _ := strings.Cut(fmt.Sprintf("%T", object), ".")
		a.problems = append(a.problems, fmt.Errorf("at version %s, %s %s %s", object.GetResourceVersion(), kind, object.GetName(), fmt.Sprintf(format, args...)))
	}
}

func (a *auditor) did(done bool, object metav1.Object, reason string) {
	if done {
		a.untold[deed{object.GetUID(), reason}]++
	}
}

func queued(object metav1.Object) bool { return object.GetLabels()[QueueLabel] != "" }

func jobEnded(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

func (a *auditor) job(old, cur *batchv1.Job) {
	if old == nil {
		a.submitted[cur.UID] = cur
		a.forbid(queued(cur) && !suspended(cur), cur, "was created running")
		return
	}
	a.running[cur.UID] = !suspended(cur) || a.running[cur.UID] && cur.Status.Active > 0
	a.did(suspended(old) && !suspended(cur), cur, "Started")
	a.did(!suspended(old) && suspended(cur), cur, "Stopped")
	a.keepsMetadata(old, cur)
	if old.Generation != cur.Generation {
		a.forbid(!equality.Semantic.DeepEqual(a.foreignToJob(old), a.foreignToJob(cur)), cur, "had a foreign field of its spec changed")
	}
}

func (a *auditor) pod(old, cur *corev1.Pod, deleted bool) {
	if old == nil {
		// A Job's pods have no queue label.
		a.forbid(queued(cur) && !Gated(cur), cur, "was created running")
		return
	}
	if cur.Labels[managedLabel]+cur.Annotations[chainAnnotation] == "" {
		return
	}
	a.did(Gated(old) && !Gated(cur), cur, "Started")
	a.did(old.DeletionTimestamp == nil && (deleted || cur.DeletionTimestamp != nil), cur, "Stopped")
	a.keepsMetadata(old, cur)
	a.forbid(!equality.Semantic.DeepEqual(a.foreignToPod(old.Spec), a.foreignToPod(cur.Spec)), cur, "had a foreign field of its spec changed")
}

func (a *auditor) workload(old, cur *kueue.Workload, deleted bool) {
	if old == nil {
		old = &kueue.Workload{}
	}
	a.did(!is(old, "Preempted") && is(cur, "Preempted"), cur, "Preempted")
	a.keepsMetadata(old, cur)
	for _, condition := range old.Status.Conditions {
		// Sluice's own types have no domain, or its own.
		lost := strings.Contains(condition.Type, "/") && foreign(condition.Type) && meta.FindStatusCondition(cur.Status.Conditions, condition.Type) == nil
		a.forbid(lost, cur, "lost the foreign condition %s", condition.Type)
	}
	job := a.jobOf(cur)
	switch holds := holdsQuota(cur) && !deleted; {
	case holds && !holdsQuota(old):
		a.forbid(cur.Annotations[gatesAnnotation] != "" || job != nil && job.Annotations[gatesAnnotation] != "", cur, "reserved quota while gated")
		a.forbid(deactivated(cur), cur, "reserved quota while deactivated")
	case Superseded(cur) || a.isGrowth(cur):
	case !holds && holdsQuota(old) && job != nil && !jobEnded(job) && job.DeletionTimestamp == nil:
		a.forbid(a.running[job.UID], cur, "gave up its quota while its Job ran")
		a.forbid(!equality.Semantic.DeepEqual(job.Spec.Template, a.submitted[job.UID].Spec.Template), cur, "gave up its quota before its Job's template was restored")
	}
}

func (a *auditor) isGrowth(workload *kueue.Workload) bool {
	if workload.Annotations[predecessorAnnotation] == "" {
		return false
	}
	for _, object := range a.latest {
		if other, ok := object.(*kueue.Workload); ok && IsGrowthOf(workload, other) {
			return true
		}
	}
	return false
}

// jobOf returns the Job that controls a Workload, or nil.
func (a *auditor) jobOf(workload *kueue.Workload) (job *batchv1.Job) {
	if owner := metav1.GetControllerOfNoCopy(workload); owner != nil {
		job, _ = a.latest[owner.UID].(*batchv1.Job)
	}
	return job
}

func (a *auditor) event(old, cur *corev1.Event) {
	about := deed{cur.InvolvedObject.UID, cur.Reason}
	a.warned[about.of] = a.warned[about.of] || cur.Type == corev1.EventTypeWarning
	if !slices.Contains([]string{"Started", "Stopped", "Preempted"}, cur.Reason) {
		return
	}
	// A repeat raises the count of the first event.
	a.untold[about] -= cur.Count
	if old != nil {
		a.untold[about] += old.Count
	}
	a.forbid(a.untold[about] < 0, cur, "says %s without its write", cur.Reason)
	a.untold[about] = max(a.untold[about], 0)
}

// checkEnd expects every job to have finished, to run or to say why it waits, and no Workload to be half way.
func (a *auditor) checkEnd() {
	// By the UIDs of their owners, and the names of LeaderWorkerSets.
	owned, ran := map[string][]*kueue.Workload{}, map[string]bool{}
	for _, object := range a.latest {
		switch object := object.(type) {
		case *kueue.Workload:
			if Superseded(object) || a.isGrowth(object) {
				continue
			}
			for _, owner := range object.OwnerReferences {
				key := string(owner.UID)
				if owner.Kind == "LeaderWorkerSet" {
					key = owner.Name
				}
				owned[key] = append(owned[key], object)
			}
		case *corev1.Pod:
			if !Gated(object) && object.Status.Phase != corev1.PodSucceeded && object.Status.Phase != corev1.PodFailed {
				ran[object.Annotations[workloadAnnotation]] = true
			}
		}
	}
	for uid, object := range a.latest {
		own := owned[string(uid)]
		switch object := object.(type) {
		case *batchv1.Job:
			a.forbid(len(own) > 1, object, "has %d Workloads", len(own))
			a.forbid(queued(object) && suspended(object) && !jobEnded(object) && !a.explained(object, own), object, "neither runs nor says why")
		case *corev1.Pod:
			own = slices.Concat(own, owned[object.Labels["leaderworkerset.sigs.k8s.io/name"]])
			a.forbid(Gated(object) && !a.explained(object, own), object, "neither runs nor says why")
		case *kueue.Workload:
			job := a.jobOf(object)
			used := ran[runName(object)] || job != nil && !suspended(job) && !jobEnded(job) || is(object, "WaitingForReplacementPods")
			a.forbid(holdsQuota(object) && !used, object, "holds quota for nothing")
			a.forbid(holdsQuota(object) && (is(object, evicted) || deactivated(object)), object, "was never stopped")
			a.forbid(job != nil && jobEnded(job) && !is(object, finished), object, "did not finish with its Job")
			a.forbid((is(object, finished) || object.DeletionTimestamp != nil) && slices.Contains(object.Finalizers, workloadFinalizer), object, "keeps its finalizer")
		}
	}
}

func (a *auditor) explained(job metav1.Object, own []*kueue.Workload) bool {
	if len(own) == 0 {
		return a.warned[job.GetUID()]
	}
	return slices.ContainsFunc(own, func(workload *kueue.Workload) bool { return waits(workload) && checkCause(workload) == nil })
}

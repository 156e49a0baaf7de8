package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	// ElasticKey is the annotation of an elastic job, and the scheduling gate of its pods.
	ElasticKey            = "kueue.x-k8s.io/elastic-job"
	chainAnnotation       = "kueue.x-k8s.io/workload-slice-name"
	predecessorAnnotation = "kueue.x-k8s.io/workload-slice-replacement-for"
)

// Elastic makes a Job an elastic one of so many pods, which are numbered. If least is above 0, a preemptor may shrink it to that.
func Elastic(pods, least int32) JobOption {
	return func(job *batchv1.Job) {
		Annotation(ElasticKey, "true")(job)
		job.Spec.Parallelism, job.Spec.Completions, job.Spec.CompletionMode = &pods, new(int32(1000)), new(batchv1.IndexedCompletion)
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}}
		if least > 0 {
			Annotation("sluice.dev/min-pods", fmt.Sprint(least))(job)
		}
	}
}

// Scale sets the parallelism of a Job.
func (e *Env) Scale(job string, pods int32) {
	e.T.Helper()
	Update(e, e.Jobs, job, func(job *batchv1.Job) { job.Spec.Parallelism = &pods })
}

// AwaitsRoom says whether a pod waits until its elastic job has quota for it.
func AwaitsRoom(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: ElasticKey})
}

// WantSize waits until so many of the pods that a label selector matches run and are gated, and no others are left but those that
// have ended. It returns the UIDs of those that run.
func (e *Env) WantSize(selector string, running, gated int) (uids sets.Set[types.UID]) {
	e.T.Helper()
	// The Job controller waits up to 40 s before it replaces three pods.
	e.Within(2*patience, fmt.Sprintf("%d running and %d gated pods %q", running, gated, selector), func() error {
		list, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: selector})
		e.Must(err)
		uids = sets.New[types.UID]()
		var waiting, changing int
		for _, pod := range list.Items {
			switch {
			case podEnded(&pod):
			case pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning:
				uids.Insert(pod.UID)
			case pod.DeletionTimestamp == nil && (AwaitsRoom(&pod) || Gated(&pod)):
				waiting++
			default:
				changing++
			}
		}
		if len(uids) != running || waiting != gated || changing > 0 {
			return fmt.Errorf("%d run, %d are gated and %d are changing", len(uids), waiting, changing)
		}
		return nil
	})
	return uids
}

// WantSurvivors expects that of two results of WantSize, the larger has all pods of the smaller.
func (e *Env) WantSurvivors(before, after sets.Set[types.UID]) {
	e.T.Helper()
	if !after.IsSuperset(before) && !before.IsSuperset(after) {
		e.T.Fatalf("a resize has restarted pods: %v ran before, and %v run now", sets.List(before), sets.List(after))
	}
}

// WantGrowth waits until a growth in the test's namespace has the condition, and returns it.
func (e *Env) WantGrowth(want Condition) (growth *kueue.Workload) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("a growth to have %+v", want), func() error {
		all, problem := e.AllWorkloads(), errors.New("there is none")
		for i := range all {
			growth = &all[i]
			if slices.ContainsFunc(all, func(other kueue.Workload) bool { return IsGrowthOf(growth, &other) }) {
				problem = want.In(growth.Status.Conditions)
				if problem == nil {
					break
				}
			}
		}
		return problem
	})
	return growth
}

// IsGrowthOf says whether a slice is to replace another, which has the job's quota.
func IsGrowthOf(growth, current *kueue.Workload) bool {
	return growth.Annotations[predecessorAnnotation] == current.Namespace+"/"+current.Name && holdsQuota(current) && !is(growth, finished)
}

// Superseded says whether a Workload is a slice that has ended while its job goes on.
func Superseded(workload *kueue.Workload) bool {
	ended := meta.FindStatusCondition(workload.Status.Conditions, finished)
	return workload.Annotations[ElasticKey] != "" && ended != nil && (ended.Reason == "WorkloadSliceReplaced" || ended.Reason == "OutOfSync")
}

func withoutOtherSlices(all []kueue.Workload) []kueue.Workload {
	return slices.DeleteFunc(slices.Clone(all), func(workload kueue.Workload) bool {
		return Superseded(&workload) || slices.ContainsFunc(all, func(other kueue.Workload) bool { return IsGrowthOf(&workload, &other) })
	})
}

// runName is the name that the pods of a Workload have for it.
func runName(workload *kueue.Workload) string {
	return cmp.Or(workload.Annotations[chainAnnotation], workload.Name)
}

// predecessorIn returns the slice of which workload is the growth, or nil.
func predecessorIn[K comparable](all map[K]*kueue.Workload, workload *kueue.Workload) *kueue.Workload {
	if workload.Annotations[predecessorAnnotation] == "" {
		return nil
	}
	for _, other := range all {
		if IsGrowthOf(workload, other) {
			return other
		}
	}
	return nil
}

// currentSlice returns the Workload under which pods of that run name may start, or nil.
func currentSlice(all map[string]*kueue.Workload, name string) *kueue.Workload {
	if named := all[name]; named != nil && named.Annotations[ElasticKey] == "" {
		return named
	}
	for _, workload := range all {
		if runName(workload) == name && is(workload, admitted) && !Superseded(workload) && predecessorIn(all, workload) == nil {
			return workload
		}
	}
	return nil
}

// podsLeft returns how many pods preemptors have left to a pod set.
func podsLeft(workload *kueue.Workload, podSet string) int32 {
	left := map[string]int32{}
	if shrunk := meta.FindStatusCondition(workload.Status.Conditions, "sluice.dev/Shrunk"); shrunk != nil {
		_ = json.Unmarshal([]byte(shrunk.Message), &left) // One that cannot be read leaves the pods, which the sums then show.
	}
	if count, taken := left[podSet]; taken {
		return count
	}
	return math.MaxInt32
}

// addedBy returns what a Workload that holds quota holds beyond its predecessor, if it has one.
func (w *world) addedBy(workload *kueue.Workload) amounts {
	added := charge(workload)
	if predecessor := predecessorIn(w.workloads, workload); predecessor != nil {
		for of, amount := range charge(predecessor) {
			added[of] = max(added[of]-amount, 0)
		}
	}
	return added
}

// checkUngatings reports a pod of an elastic job that lost its gate although the current slice had no room for it.
func checkUngatings(changes []change, namespace string) error {
	pods, workloads := map[types.UID]*corev1.Pod{}, map[string]*kueue.Workload{}
	for _, c := range changes {
		if c.object.GetNamespace() != namespace {
			continue
		}
		switch object := c.object.(type) {
		case *kueue.Workload:
			store(workloads, object.Name, object, c.deleted)
		case *corev1.Pod:
			before, stopped := pods[object.UID], object.DeletionGracePeriodSeconds != nil && *object.DeletionGracePeriodSeconds == 0
			store(pods, object.UID, object, c.deleted || stopped || podEnded(object))
			if before != nil && AwaitsRoom(before) && !AwaitsRoom(object) {
				if err := checkUngating(object, pods, currentSlice(workloads, object.Annotations[chainAnnotation])); err != nil {
					return fmt.Errorf("at version %s, pod %s was ungated %w", object.ResourceVersion, object.Name, err)
				}
			}
		}
	}
	return nil
}

func checkUngating(pod *corev1.Pod, pods map[types.UID]*corev1.Pod, slice *kueue.Workload) error {
	if slice == nil {
		return errors.New("without an admitted slice")
	}
	var started int32
	for _, other := range pods {
		if !AwaitsRoom(other) && other.Annotations[chainAnnotation] == runName(slice) && other.Labels[podSetLabel] == pod.Labels[podSetLabel] {
			started++
		}
	}
	for i, assigned := range slice.Status.Admission.PodSetAssignments {
		if assigned.Name == pod.Labels[podSetLabel] && started <= min(*assigned.Count, slice.Spec.PodSets[i].Count) {
			return nil
		}
	}
	return fmt.Errorf("as number %d, for which slice %s has no room", started, slice.Name)
}

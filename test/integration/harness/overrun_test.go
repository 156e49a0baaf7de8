package harness

import (
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestOverruns(t *testing.T) {
	type story = [][]change
	type podEdit = func(*corev1.Pod)
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	identified := func(w *kueue.Workload) { w.UID = types.UID("workload-" + w.Name) }
	job := func(name string, suspend bool, edits ...JobOption) []change {
		return stored(NewJob(name, "", append(edits, func(job *batchv1.Job) { job.Namespace, job.UID, job.Spec.Suspend = "ns", types.UID(name), &suspend })...))
	}
	// pod makes a version of a pod of one CPU. The first letter of its name is that of its Job.
	pod := func(name string, edits ...podEdit) []change {
		pod := &corev1.Pod{Spec: NewJob(name, "").Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(began),
			OwnerReferences: []metav1.OwnerReference{{Kind: "Job", UID: types.UID(name[:1]), Controller: new(true)}},
		}}
		for _, edit := range edits {
			edit(pod)
		}
		return stored(pod)
	}
	gone := func(changes []change) []change { return []change{{changes[0].object, true}} }
	starts := func(name, queue string, pods int32, edits ...func(*kueue.Workload)) []change {
		return slices.Concat(running(name, queue, pods, append(edits, identified)...), job(name, false))
	}
	stops := func(name string) []change { return slices.Concat(job(name, true), waiting(name, "q", 1, identified)) }
	deleted := func(grace int64) podEdit {
		return func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(began)), &grace
		}
	}
	terminating := deleted(30)
	succeeded := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }
	resized := func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = Resources("cpu=3") }
	after := func(d time.Duration) podEdit {
		return func(pod *corev1.Pod) {
			pod.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(metav1.NewTime(began.Add(d)))}}
		}
	}
	gate := func(name string) podEdit {
		return func(pod *corev1.Pod) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/" + name}}
		}
	}
	plain := func(pod *corev1.Pod) {
		pod.OwnerReferences, pod.Annotations = nil, map[string]string{workloadAnnotation: pod.Name[:1]}
	}
	childOfA := func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{{UID: "a", Controller: new(true)}}
	}
	onOtherFlavor := func(w *kueue.Workload) { w.Status.Admission.PodSetAssignments[0].Flavors["cpu"] = names().Name("g") }
	team := names().InCohort("team")

	one, two := queue("q", "1", "0"), queue("q", "2", "0")
	aRuns, bRuns := slices.Concat(starts("a", "q", 1), pod("a1")), slices.Concat(starts("b", "q", 1), pod("b1"))
	aStops := slices.Concat(aRuns, stops("a"), pod("a1", terminating))
	const took, unstopped = "overran a limit: pod", "were not stopped"
	for name, c := range map[string]struct {
		story story
		want  string
	}{
		"both fit":                          {story{two, aRuns, bRuns}, ""},
		"two admissions of the same quota":  {story{one, aRuns, bRuns}, took},
		"beside a terminating pod":          {story{one, aStops, bRuns, gone(pod("a1"))}, took},
		"after it has gone":                 {story{one, aStops, gone(pod("a1")), bRuns}, ""},
		"after it has ended":                {story{one, aStops, pod("a1", terminating, succeeded), bRuns}, ""},
		"after its node confirmed the stop": {story{one, aStops, pod("a1", deleted(0)), bRuns}, ""},
		"admitted before it has gone":       {story{one, aStops, starts("b", "q", 1), gone(pod("a1")), pod("b1")}, ""},
		"beside a deleted Job's pod":        {story{one, aRuns, gone(job("a", false)), gone(running("a", "q", 1, identified)), bRuns}, took},
		"beside a finished Job's pod":       {story{one, aRuns, running("a", "q", 1, identified, with(quotaReserved, finished)), bRuns}, took},
		"beside its own earlier run":        {story{one, aStops, starts("a", "q", 1), pod("a2")}, took},
		"its earlier run on another flavor": {story{queue("q", "1", "0", names().Quota("g", "cpu=1")), aStops, starts("a", "q", 1, onOtherFlavor), pod("a2")}, ""},
		"a pod that is not queued":          {story{one, aRuns, job("c", false), pod("c1")}, ""},

		"a plain pod that is gated":  {story{one, aStops, starts("b", "q", 1), pod("b1", plain, gate("admission"))}, ""},
		"a plain pod is ungated":     {story{one, pod("b1", plain, gate("admission")), aStops, starts("b", "q", 1), pod("b1", plain)}, took},
		"a pod that awaits a domain": {story{one, aStops, starts("b", "q", 1), pod("b1", gate("topology"))}, ""},
		"a pod is given its domain":  {story{one, aStops, starts("b", "q", 1), pod("b1", gate("topology")), pod("b1")}, took},

		"borrowing":                   {story{queue("q", "1", "0", team), queue("r", "1", "0", team), aStops, bRuns}, ""},
		"past a borrowing limit":      {story{queue("q", "1", "0", team, BorrowingLimit("cpu=0")), queue("r", "1", "0", team), aStops, bRuns}, took},
		"reclaimed from a slow pod":   {story{queue("q", "0", "0", team), queue("r", "1", "0", team), aStops, starts("b", "r", 1), pod("b1")}, took},
		"lowered after the admission": {story{two, aRuns, starts("b", "q", 1), one, pod("b1")}, ""},
		"lowered before it":           {story{two, aRuns, one, bRuns}, took},
		"raised too late":             {story{one, aRuns, bRuns, two}, took},

		"created just after the suspension": {story{one, starts("a", "q", 1), stops("a"), pod("a1"), bRuns, pod("a1", terminating)}, ""},
		"created just after the deletion":   {story{one, starts("a", "q", 1), gone(job("a", false)), bRuns, pod("a1"), gone(pod("a1"))}, ""},
		"such a pod is left running":        {story{one, starts("a", "q", 1), stops("a"), pod("a1"), bRuns}, unstopped},
		"released, but never suspended":     {story{one, starts("a", "q", 1), waiting("a", "q", 1, identified), bRuns, pod("a1")}, took},

		"resized within the limit":       {story{queue("q", "3", "0"), aRuns, pod("a1", resized)}, ""},
		"resized and stopped":            {story{two, aRuns, pod("a1", resized), bRuns, pod("a1", resized, terminating, after(time.Second))}, ""},
		"resized and left running":       {story{two, aRuns, pod("a1", resized)}, unstopped},
		"resized and left to its end":    {story{two, aRuns, pod("a1", resized), pod("a1", resized, succeeded, after(time.Hour))}, unstopped},
		"a child grows and is stopped":   {story{one, starts("a", "q", 1), job("c", false, childOfA), pod("c1"), pod("c2"), pod("c2", terminating)}, ""},
		"a child grows and is left":      {story{one, starts("a", "q", 1), job("c", false, childOfA), pod("c1"), pod("c2")}, unstopped},
		"a Job replaces a pod that ends": {story{one, aRuns, pod("a1", terminating), pod("a2")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			changes := slices.Concat(c.story...)
			err := checkOverruns(changes, everything)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if err := checkOverruns(changes, func(string, string) bool { return false }); err != nil {
				t.Errorf("another test is blamed: %v", err)
			}
		})
	}
}

package harness

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// jobVersion makes a version of the suspended Job "a".
func jobVersion(edits ...JobOption) []change {
	job := NewJob("a", "q", append([]JobOption{func(job *batchv1.Job) { job.Spec.Suspend = new(true) }}, edits...)...)
	job.Namespace, job.UID, job.Generation = "ns", "a", int64(len(edits))
	return stored(job)
}

// podVersion makes a version of the gated pod "a".
func podVersion(edits ...func(*corev1.Pod)) []change {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a", UID: "a", Labels: map[string]string{QueueLabel: "q", managedLabel: "true"}},
		Spec:       corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/other"}, {Name: "kueue.x-k8s.io/admission"}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return stored(pod)
}

func eventVersion(about types.UID, eventType, reason string, count int32) []change {
	return stored(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "ns", UID: types.UID(reason)},
		InvolvedObject: corev1.ObjectReference{UID: about}, Type: eventType, Reason: reason, Count: count,
	})
}

func TestPromises(t *testing.T) {
	type story = [][]change
	type edits = []func(*kueue.Workload)
	identified := func(w *kueue.Workload) { w.UID, w.OwnerReferences[0].Controller = "workload", new(true) }
	waits := func(e ...func(*kueue.Workload)) []change {
		return waiting("a", "q", 1, append(edits{identified}, e...)...)
	}
	holds := func(e ...func(*kueue.Workload)) []change {
		return running("a", "q", 1, append(edits{identified}, e...)...)
	}
	gated := func(w *kueue.Workload) { w.Annotations = map[string]string{gatesAnnotation: "example.com/gate"} }
	inactive := func(w *kueue.Workload) { w.Spec.Active = new(false) }
	labelled := func(w *kueue.Workload) { w.Labels = map[string]string{"team": "x"} }
	finalized := func(w *kueue.Workload) { w.Finalizers = []string{workloadFinalizer} }
	another := func(w *kueue.Workload) { w.UID = "another" }
	done := with(quotaReserved, admitted, finished)

	spot := kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": "spot"}, Tolerations: []corev1.Toleration{{Key: "spot"}}}
	flavor := stored(&kueue.ResourceFlavor{Spec: spot})
	resumed := func(job *batchv1.Job) { job.Spec.Suspend = new(false) }
	active := func(job *batchv1.Job) { job.Status.Active = 1 }
	placed := func(job *batchv1.Job) {
		job.Spec.Template.Labels = map[string]string{podSetLabel: "main"}
		job.Spec.Template.Spec.NodeSelector, job.Spec.Template.Spec.Tolerations = spot.NodeLabels, spot.Tolerations
	}
	complete := func(job *batchv1.Job) {
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	}
	ungated := func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates, pod.Labels[podSetLabel] = pod.Spec.SchedulingGates[:1], "main"
		pod.Annotations = map[string]string{workloadAnnotation: "a"}
	}
	normal := func(about types.UID, reason string, count int32) []change {
		return eventVersion(about, corev1.EventTypeNormal, reason, count)
	}
	job := slices.Concat(flavor, jobVersion(), waits())
	runs := slices.Concat(job, holds(), jobVersion(resumed, placed))
	pod := slices.Concat(podVersion(), waits())
	podRuns := slices.Concat(pod, holds(), podVersion(ungated))
	preempted := holds(with(quotaReserved, admitted, evicted, "Preempted"))
	const unwritten, unexplained, changed = "without its write", "neither runs nor says why", "foreign field"

	for name, c := range map[string]struct {
		story story
		want  string
	}{
		"a Job's life": {story{runs, normal("a", "Started", 1), jobVersion(resumed, placed, complete), holds(done)}, ""},
		"a preemption": {story{
			runs, normal("a", "Started", 1), preempted, normal("workload", "Preempted", 1), jobVersion(placed), normal("a", "Stopped", 1),
			jobVersion(), waits(), holds(), jobVersion(resumed, placed), normal("a", "Started", 2),
		}, ""},
		"a pod's life": {story{podRuns, normal("a", "Started", 1), {{podVersion(ungated)[0].object, true}}, normal("a", "Stopped", 1), holds(done)}, ""},

		"a Job created running":       {story{jobVersion(resumed)}, "created running"},
		"a pod created running":       {story{podVersion(ungated, func(pod *corev1.Pod) { delete(pod.Labels, managedLabel) })}, "created running"},
		"a pod ungated early":         {story{pod, podVersion(ungated), holds()}, "without an admitted Workload"},
		"a pod too many":              {story{podRuns, podVersion(ungated, func(pod *corev1.Pod) { pod.UID = "b" })}, "more pods ran"},
		"released under a pod":        {story{podRuns, waits()}, "without an admitted Workload"},
		"released under a Job":        {story{runs, waits()}, "while its Job ran"},
		"deleted under a Job":         {story{runs, {{holds()[0].object, true}}}, "while its Job ran"},
		"released under a Job's pods": {story{runs, jobVersion(active), waits()}, "while its Job ran"},
		"released unrestored":         {story{runs, jobVersion(placed), waits()}, "template was restored"},
		"reserved while gated":        {story{job, holds(gated)}, "while gated"},
		"reserved for a gated Job":    {story{jobVersion(Annotation(gatesAnnotation, "example.com/gate")), holds()}, "while gated"},
		"reserved while inactive":     {story{job, holds(inactive)}, "while deactivated"},

		"Started too soon":        {story{job, holds(), normal("a", "Started", 1), jobVersion(resumed)}, unwritten},
		"Started twice":           {story{runs, normal("a", "Started", 1), normal("a", "Started", 2)}, unwritten},
		"Stopped, yet running":    {story{runs, normal("a", "Stopped", 1)}, unwritten},
		"Started, yet gated":      {story{pod, normal("a", "Started", 1)}, unwritten},
		"Stopped, yet there":      {story{podRuns, normal("a", "Stopped", 1)}, unwritten},
		"Preempted, yet not":      {story{runs, normal("workload", "Preempted", 1)}, unwritten},
		"a Job's spec changed":    {story{job, jobVersion(Pods(2))}, changed},
		"a template's key lost":   {story{jobVersion(Pods(1), PodAnnotation("note", "x")), waits(), jobVersion()}, changed},
		"another's gate lifted":   {story{pod, holds(), podVersion(ungated, func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })}, changed},
		"an annotation changed":   {story{job, jobVersion(Annotation("note", "x")), jobVersion(Annotation("note", "y"))}, "foreign annotation note"},
		"a pod's label lost":      {story{pod, podVersion(func(pod *corev1.Pod) { pod.Labels["team"] = "x" }), podVersion()}, "foreign label team"},
		"a Workload's label lost": {story{job, waits(labelled), waits()}, "foreign label team"},
		"a finalizer lost":        {story{job, jobVersion(func(job *batchv1.Job) { job.Finalizers = []string{"example.com/keep"} }), jobVersion()}, "foreign finalizer"},
		"a condition lost":        {story{job, waits(with("example.com/Seen")), waits()}, "foreign condition"},

		"a Job waits":              {story{job}, ""},
		"a pod waits":              {story{pod}, ""},
		"a Job is warned":          {story{jobVersion(), eventVersion("a", corev1.EventTypeWarning, "InvalidJob", 1)}, ""},
		"a Job is forgotten":       {story{jobVersion()}, unexplained},
		"a pod is forgotten":       {story{podVersion()}, unexplained},
		"a Job has no cause":       {story{job, waits(with())}, unexplained},
		"a Job is never started":   {story{job, holds()}, unexplained},
		"two Workloads":            {story{job, waits(another)}, "has 2 Workloads"},
		"quota outlives its Job":   {story{runs, {{jobVersion(resumed, placed)[0].object, true}}}, "quota for nothing"},
		"an eviction never ends":   {story{runs, preempted}, "never stopped"},
		"a Workload never ends":    {story{job, jobVersion(complete)}, "did not finish"},
		"a finalizer is left over": {story{runs, jobVersion(resumed, placed, complete), holds(done, finalized)}, "keeps its finalizer"},
	} {
		t.Run(name, func(t *testing.T) {
			changes := slices.Concat(c.story...)
			err := checkPromises(changes, "ns")
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if err := checkPromises(changes, "other"); err != nil {
				t.Errorf("another test is blamed: %v", err)
			}
		})
	}
}

func TestTheChecksShareNoCodeWithTheOperator(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(string(imports)) {
		if strings.Contains(name, "/sluice/internal/") || strings.Contains(name, "/sluice/controllers/") {
			t.Errorf("the harness depends on %s", name)
		}
	}
}

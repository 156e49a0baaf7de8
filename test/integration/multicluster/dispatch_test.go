package multicluster

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// ownerOnManager returns a reference that means nothing on a worker.
func ownerOnManager(e *harness.Env) metav1.OwnerReference {
	e.T.Helper()
	owner := harness.Create(e, e.Kube.CoreV1().ConfigMaps(e.Namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}})
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}
}

// wantCollected shows that a worker's garbage collector deletes what has that owner.
func wantCollected(w *harness.Worker, owner metav1.OwnerReference) {
	w.T.Helper()
	maps := w.Kube.CoreV1().ConfigMaps(w.Namespace)
	harness.Create(w.Env, maps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owned", OwnerReferences: []metav1.OwnerReference{owner}}})
	harness.WantGone(w.Env, maps, "owned")
}

func TestAJobIsCopiedOnceRunsOnAWorkerAndEndsOnTheManager(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 2)
	w, owner := p.Workers[1], ownerOnManager(p.Env)
	jobs := countLives(w.Env, w.Jobs.Watch)
	created := p.Job("train", "main", harness.Pods(2), harness.Annotation("example.com/note", "kept"), func(job *batchv1.Job) {
		job.OwnerReferences, job.Finalizers = []metav1.OwnerReference{owner}, []string{"example.com/kept"}
		job.Spec.TTLSecondsAfterFinished = new(int32(3600))
	})
	p.Must(harness.Differ(ptr.Deref(created.Spec.ManagedBy, ""), multiKueue))

	wl := p.wantRunningOn("train", 1)
	p.WantEvent("train", "Started", "sent to worker "+w.ClusterName)
	p.wantClean(0)
	wantCollected(w, owner)
	copied := harness.Get(w.Env, w.Jobs, "train")
	p.Must(harness.Differ(
		[]any{len(copied.OwnerReferences), len(copied.Finalizers), copied.Spec.ManagedBy == nil, copied.Spec.TTLSecondsAfterFinished == nil,
			copied.Labels[originLabel], copied.Annotations[prebuiltKey], copied.Annotations["example.com/note"]},
		[]any{0, 0, true, true, "multikueue", wl.Name, "kept"}))
	user := wl.Annotations["sluice.dev/user"]
	p.Must(harness.Differ([]any{user != "", copied.Annotations["sluice.dev/user"], w.WorkloadOf("train").Annotations["sluice.dev/user"]}, []any{true, user, user}))
	p.Must(harness.Differ(w.WorkloadOf("train").Labels["kueue.x-k8s.io/job-uid"], string(copied.UID)))
	p.Must(harness.Differ(w.PodsOf("train")[0].Labels["kueue.x-k8s.io/multikueue-worker-workload-pod"], "true"))
	original := harness.Get(p.Env, p.Jobs, "train")
	p.Must(harness.Differ([]any{original.OwnerReferences, original.Labels[originLabel], original.Annotations[prebuiltKey], len(p.PodsOf("train"))},
		[]any{created.OwnerReferences, "", "", 0}))
	p.Settle()
	jobs.want(w.Env, "train", 1, 0)

	p.endPods(1, 0, 2)
	p.WantCondition("train", isTrue("Finished", "Succeeded"))
	p.Must(harness.Differ(harness.Get(p.Env, p.Jobs, "train").Status.Succeeded, 2))
	p.wantClean(1)
	jobs.want(w.Env, "train", 1, 1)

	p.Job("broken", "main")
	p.wantRunningOn("broken", 1)
	p.endPods(1, 1, 1)
	p.WantCondition("broken", harness.Condition{Type: "Finished", Reason: "Failed", Text: "backoff limit"})
	p.wantClean(1)
}

// endPods ends so many of the pods that run on a worker.
func (p managerEnv) endPods(worker int, exitCode int32, count int) {
	p.T.Helper()
	w := p.Workers[worker]
	var running []corev1.Pod
	w.Eventually(fmt.Sprint(count, " running pods"), func() error {
		pods, err := w.Kube.CoreV1().Pods(p.Namespace).List(p.Ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
		w.Must(err)
		running = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		return harness.Differ(min(len(running), count), count)
	})
	for _, pod := range running[:count] {
		w.Must(w.Cluster.EndPod(p.Ctx, p.Namespace, pod.Name, exitCode))
	}
}

func TestWhatCannotBeSentIsRejectedAndOtherChecksComeFirst(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0)
	rejected := func(name, text string) {
		t.Helper()
		p.WantCondition(name, harness.Condition{Type: "Evicted", Reason: "DeactivatedDueToAdmissionCheck", Text: text})
	}
	p.Job("theirs", "main", func(job *batchv1.Job) { job.Spec.ManagedBy = new("example.com/other") })
	p.BareWorkload("bare", "main", 0)
	early := p.Job("early", "later")
	p.Must(harness.Differ(early.Spec.ManagedBy, nil))
	p.LocalQueue("later", "main")
	rejected("theirs", "spec.managedBy is not "+multiKueue)
	rejected("early", "spec.managedBy is not "+multiKueue)
	rejected("bare", "no job to send")

	approval := createApproval(p.Env)
	p.Queue("approved", "cpu=1", p.viaWorkers, func(spec *kueue.ClusterQueueSpec) {
		rules := &spec.AdmissionChecksStrategy.AdmissionChecks
		*rules = append(*rules, kueue.AdmissionCheckStrategyRule{Name: approval.Name})
	})
	p.Workers[0].LocalQueue("approved", "main")
	p.Job("patient", "approved", func(job *batchv1.Job) { job.Spec.ManagedBy = new(batchv1.JobControllerName) })
	p.WantCondition("patient", isTrue("QuotaReserved", ""))
	p.Settle()
	p.wantNominated("patient")
	p.wantClean(0)
	editStatus(p.Env, "patient", func(status *kueue.WorkloadStatus) { status.AdmissionChecks[0].State = kueue.CheckReady })
	p.wantRunningOn("patient", 0)
}

func TestAJobForWorkersHoldsNoQuotaInALocalQueue(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0)
	p.Queue("here", "cpu=1")
	p.Job("astray", "here", func(job *batchv1.Job) { job.Spec.ManagedBy = new(multiKueue) })
	wl := p.WantCondition("astray", harness.Condition{Type: "Finished", Reason: "FailedToStart", Text: "spec.managedBy names MultiKueue"})
	p.WantSuspended("astray")
	p.Job("next", "here")
	p.WantRunning("next")

	// This is what the message advises.
	harness.Update(p.Env, p.Jobs, "astray", harness.Label(harness.QueueLabel, "main"))
	p.Settle()
	harness.Delete(p.Env, p.Workloads, wl.Name)
	p.wantRunningOn("astray", 0)
}

func TestAJobFinishesAlthoughTheManagerRefusesItsStatus(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0)
	refuse(p.Env, admissionv1.Update, "jobs/status", "has(object.status.succeeded)")
	p.Job("job", "main")
	running := p.wantRunningOn("job", 0)
	p.Workers[0].Finish("job")
	p.WantEvent("job", "MultiKueue", "not today")
	p.WantCondition("job", isTrue("Finished", "Succeeded"))

	// A job that shows no outcome must not be taken for one that was restarted.
	p.Settle()
	p.Must(harness.Differ(p.WantCondition("job", isTrue("Finished", "Succeeded")).UID, running.UID))
	p.wantClean(0)
}

func TestACopyFollowsItsWorkload(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 0)
	w := p.Workers[0]
	copies := countLives(w.Env, w.Workloads.Watch)
	p.PriorityClass("low", 1)
	p.PriorityClass("high", 9)
	p.Job("job", "main", p.Priority("low"))
	p.wantNominated("job", 0, 1)
	name := p.WorkloadOf("job").Name
	w.WorkloadOf(name)

	harness.Update(p.Env, p.Jobs, "job", p.Priority("high"))
	w.Eventually("the copy to have the new priority", func() error { return harness.Differ(*w.WorkloadOf(name).Spec.Priority, 9) })
	p.Must(harness.Differ(strings.Contains(w.WorkloadOf(name).Annotations["sluice.dev/priority-by"], p.Name("high")), true))
	copies.want(w.Env, name, 1, 0)

	harness.Update(w.Env, w.Workloads, name, func(wl *kueue.Workload) { wl.Spec.PodSets[0].Count = 5 })
	copies.want(w.Env, name, 2, 1)
	p.Must(harness.Differ(w.WorkloadOf(name).Spec.PodSets[0].Count, 1))

	harness.Delete(p.Env, p.Jobs, "job")
	p.wantClean(0)
	p.wantClean(1)
}

func TestObjectsOfTheSameNameThatAreNotOursAreNeverTouched(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 0)
	first, second := p.Workers[0], p.Workers[1]
	theirs := func(job *batchv1.Job) { job.Spec.ManagedBy, job.Spec.Suspend = new("example.com/other"), new(true) }
	otherOrigin := harness.Label(originLabel, "another-manager")

	// The gate keeps the job back until its Workload's name is known, and taken.
	const gate = "kueue.x-k8s.io/admission-gated-by"
	p.Job("job", "main", harness.Annotation(gate, "example.com/test"))
	name := p.WorkloadOf("job").Name
	first.Job("job", "", theirs, otherOrigin, harness.Annotation(prebuiltKey, name))
	second.BareWorkload(name, "elsewhere", 0)
	second.WantCondition(name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	versions := func() []string {
		return []string{harness.Get(first.Env, first.Jobs, "job").ResourceVersion, harness.Get(second.Env, second.Workloads, name).ResourceVersion}
	}
	p.Settle()
	before := versions()
	harness.Update(p.Env, p.Jobs, "job", harness.Annotation(gate, ""))
	p.WantEvent("job", "MultiKueue", "has a Job named job that this manager did not make")
	p.WantEvent("job", "MultiKueue", "has a Workload named "+name+" that this manager did not make")
	p.wantCheck("job", kueue.CheckPending, first.ClusterName+" (it has a Job named job")
	harness.Delete(p.Env, p.Jobs, "job")
	harness.WantGone(p.Env, p.Workloads, name)

	// This name is taken only after the worker has been offered the Workload.
	p.Job("late", "main")
	first.WorkloadOf(p.WorkloadOf("late").Name)
	late := first.Job("late", "", theirs)
	p.setCPUs(0, 1)
	p.WantEvent("late", "MultiKueue", "has a Job named late that this manager did not make")
	p.setCPUs(1, 1)
	p.wantRunningOn("late", 1)
	p.Settle()
	p.Must(harness.Differ(append(versions(), harness.Get(first.Env, first.Jobs, "late").ResourceVersion), append(before, late.ResourceVersion)))
}

func TestTheCheckSaysWhatAWorkerLacks(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 1)
	p.LocalQueue("other", "main")
	p.Workers[0].LocalQueue("other", "main")
	p.Job("job", "other")
	p.wantCheck("job", kueue.CheckPending, p.Workers[1].ClusterName+` (LocalQueue "other" does not exist`)
	p.Workers[1].LocalQueue("other", "main")
	p.wantRunningOn("job", 1)
}

func TestTheCheckStaysAsItIsWhileWorkersAlterEachCopy(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 0)
	for _, w := range p.Workers {
		w.Impose(harness.Policy{
			Name: "policy", Resources: []string{"workloads"}, Operations: []admissionv1.OperationType{admissionv1.Create},
			Patch: `[{"op": "add", "path": "/spec/queueName", "value": "elsewhere"}]`,
		})
		w.Eventually("the policy to be in force", func() error {
			probe, err := w.Workloads.Create(w.Ctx, harness.NewWorkload("probe", "main", 0), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			w.Must(err)
			return harness.Differ(probe.Spec.QueueName, "elsewhere")
		})
	}
	p.Job("job", "main")
	var wl *kueue.Workload
	for _, w := range p.Workers {
		wl = p.wantCheck("job", kueue.CheckPending, w.ClusterName+" (its copy of the Workload was changed)")
	}
	var copies, otherMessages atomic.Int32
	record(p.Env, p.Workloads.Watch, func(event watch.Event) {
		cur, ok := event.Object.(*kueue.Workload)
		if ok && !slices.ContainsFunc(cur.Status.AdmissionChecks, func(check kueue.AdmissionCheckState) bool {
			return check.Message == wl.Status.AdmissionChecks[0].Message
		}) {
			otherMessages.Add(1)
		}
	})
	record(p.Workers[0].Env, p.Workers[0].Workloads.Watch, func(event watch.Event) {
		if event.Type == watch.Added {
			copies.Add(1)
		}
	})
	p.Eventually("three more copies", func() error { return harness.Differ(copies.Load() >= 3, true) })
	p.Must(harness.Differ(otherMessages.Load(), 0))
	harness.Delete(p.Env, p.Jobs, "job")
	harness.WantGone(p.Env, p.Workloads, wl.Name)
}

func TestWhatAWorkerHasForNoWorkloadIsCollected(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0)
	w, ours := p.Workers[0], harness.Label(originLabel, "multikueue")
	w.BareWorkload("foreign", "elsewhere", 0, harness.Label(originLabel, "another-manager"))
	p.Job("job", "main")
	p.wantRunningOn("job", 0)
	w.Link.Cut()
	harness.Delete(p.Env, p.Jobs, "job")
	p.WantWorkloads(0)
	w.Job("alone", "main", ours, harness.Annotation(prebuiltKey, "gone"))
	w.Link.Restore()
	harness.WantGone(w.Env, w.Jobs, "job")
	harness.WantGone(w.Env, w.Jobs, "alone")
	p.Must(harness.Differ(w.WantWorkloads(1)[0].Name, "foreign"))
}

func TestTwoNamesForOneWorkerDoNotUndoEachOther(t *testing.T) {
	e := fleet.Parallel(t)
	w, twin := e.Workers[0], e.Name("twin")
	for _, name := range []string{w.ClusterName, twin} {
		e.Register(name, w.Kubeconfig())
		e.WantCluster(name, "Active", "")
	}
	t.Cleanup(func() { harness.Delete(e.Env, e.Kueue.MultiKueueClusters(), twin) })
	e.Queue("main", "cpu=1", e.DispatchCheck("dispatch", w.ClusterName, twin))
	w.Queue("main", "cpu=1")
	jobs := countLives(w.Env, w.Jobs.Watch)
	e.Job("job", "main")
	e.WantRunning("job")
	e.Settle()
	jobs.want(w.Env, "job", 1, 0)
}

func TestTheIncrementalAndExternalDispatchers(t *testing.T) {
	e, manager := fleet.Serial(t)
	manager.Restart(cluster.OperatorOptions{Config: baseConfig + `
multiKueue:
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig: {stepSize: 1}
`})
	p := connect(e, 0, 2).onOneWorker()
	p.Job("stepwise", "main")
	p.wantNominated("stepwise", 0)
	p.Workers[0].WantWorkloads(1)
	p.wantClean(1)
	editStatus(p.Env, "stepwise", func(status *kueue.WorkloadStatus) {
		earlier := metav1.NewTime(time.Now().Add(-5*time.Minute + 2*time.Second))
		status.AdmissionChecks[0].LastTransitionTime = earlier
		for i := range status.Conditions {
			status.Conditions[i].LastTransitionTime = earlier
		}
	})
	p.wantRunningOn("stepwise", 1)
	p.wantClean(0)

	manager.Restart(cluster.OperatorOptions{Config: baseConfig + "multiKueue: {dispatcherName: example.com/dispatcher, gcInterval: 0s}"})
	nominate := func(names ...string) {
		editStatus(p.Env, "chosen", func(status *kueue.WorkloadStatus) { status.NominatedClusterNames = names })
	}
	p.Job("chosen", "main")
	p.WantCondition("chosen", isTrue("QuotaReserved", ""))
	nominate("unknown", p.Workers[0].ClusterName)
	p.Workers[0].WantWorkloads(1)
	evict(p.Env, "chosen")
	p.wantClean(0)
	p.wantNominated("chosen")
	p.WantCondition("chosen", harness.Condition{Type: "Evicted", Status: metav1.ConditionFalse})
	p.Workers[1].BareWorkload("uncollected", "elsewhere", 0, harness.Label(originLabel, "multikueue"))
	nominate(p.Workers[1].ClusterName)
	p.wantRunningOn("chosen", 1)
	harness.Delete(p.Env, p.Jobs, "chosen")
	harness.WantGone(p.Workers[1].Env, p.Workers[1].Jobs, "chosen")
	p.Workers[1].WantWorkloads(2)
}

package pods

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAPodWaitsForQuotaAndGivesItBack(t *testing.T) {
	e := begin(t, "cpu=1")
	first := e.pod("first", label("team", "a"), label("other", "b"), label(prefix+"max-exec-time-seconds", "600"))
	e.Must(harness.Differ(first.Finalizers, nil))
	e.WantPods(1, 0)
	e.pod("second")
	e.WantEvent("second", "Pending", "cpu")
	wl := e.WantCondition(e.workloadOf("first"), is("PodsReady", "Started"))
	e.Must(harness.Differ(wl.Labels, map[string]string{"team": "a", prefix + "job-uid": string(first.UID)}))
	e.Must(harness.Differ(*wl.Spec.MaximumExecutionTimeSeconds, 600))

	e.end("first", 0)
	e.WantCondition(wl.Name, is("Finished", "Succeeded"))
	e.WantPods(1, 0)
	e.end("second", 1)
	e.WantCondition(e.workloadOf("second"), is("Finished", "Failed"))
	e.Settle()
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "pods", Name: "first"})), 1))
	harness.Delete(e.Env, e.pods, "first")
	harness.WantGone(e.Env, e.Workloads, wl.Name)
}

func TestAPreemptedPodKeepsItsQuotaUntilItHasStopped(t *testing.T) {
	e := begin(t, "cpu=1", harness.Preemption(kueue.PreemptionPolicy("LowerPriority"), kueue.PreemptionPolicy("Never")))
	e.pod("low", annotation(cluster.StopAfter, cluster.Never), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(600)) })
	e.WantPods(1, 0)
	low := e.workloadOf("low")
	e.pod("high", label(harness.PriorityLabel, e.Name("high")))
	e.WantEvent("high", "WorkloadPriorityClassNotFound", e.Name("high"))
	e.PriorityClass("high", 10)
	e.WantEvent("low", "Stopped", "")
	e.Settle()
	e.WantCondition(low, is("QuotaReserved", ""))
	conditions := harness.Get(e.Env, e.pods, "low").Status.Conditions
	last := conditions[len(conditions)-1]
	e.Must(harness.Differ(fmt.Sprint(last.Type, " ", last.Reason), "TerminationTarget WorkloadEvictedDueToPreempted"))

	e.end("low", 143)
	e.WantPods(1, 0)
	harness.WantGone(e.Env, e.Workloads, low)
}

func TestAPodIsStartedHoweverItSpellsTheFlavorsToleration(t *testing.T) {
	e := suite.Parallel(t)
	pods := e.WatchPods()
	spelt := func(operator corev1.TolerationOperator) corev1.Toleration {
		return corev1.Toleration{Key: "spot", Value: "yes", Operator: operator, Effect: corev1.TaintEffectNoSchedule}
	}
	extra := corev1.Toleration{Key: "extra", Operator: corev1.TolerationOpExists}
	for name, operators := range map[string][2]corev1.TolerationOperator{"a": {"", "Equal"}, "b": {"Equal", ""}} {
		e.Flavor(name, kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": e.Name(name)}, Tolerations: []corev1.Toleration{spelt(operators[0]), extra}})
		e.ClusterQueue(name, e.Quota(name, "cpu=1"))
		e.LocalQueue(name, name)
		before := harness.Create(e, pods, newPod(name, name, func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{spelt(operators[1])}
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/other"}}
		}))
		e.WantEvent(name, "Started", e.Name(name))
		after := harness.Get(e, pods, name)
		e.Must(harness.Differ(after.Spec.Tolerations, append(before.Spec.Tolerations, extra)))
		e.Must(harness.Differ(after.Spec.NodeSelector, map[string]string{"pool": e.Name(name)}))
		e.Must(harness.Differ(after.Spec.SchedulingGates, []corev1.PodSchedulingGate{{Name: "example.com/other"}}))
		harness.Update(e, pods, name, func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
	}
	e.WantPods(2, 0)
}

func TestAPodWhoseQueueIsMissingSaysSoAndCanBeMoved(t *testing.T) {
	e := begin(t, "cpu=1")
	e.pod("lost", label(harness.QueueLabel, "mian"))
	e.WantEvent("lost", "Inadmissible", "mian")
	e.WantPods(0, 1)
	harness.Update(e.Env, e.pods, "lost", label(harness.QueueLabel, "main"))
	e.WantPods(1, 0)
	harness.Delete(e.Env, e.Workloads, e.workloadOf("lost"))
	e.WantPods(0, 0)
	e.WantWorkloads(0)
}

func TestAPodAdoptsAPrebuiltWorkloadThatCoversIt(t *testing.T) {
	e := begin(t, "cpu=2")
	e.pod("fits", label(prefix+"prebuilt-workload-name", "one"))
	e.WantEvent("fits", "WorkloadNotFound", "one")
	e.BareWorkload("one", "main", 0)
	e.BareWorkload("two", "main", 0)
	e.pod("large", label(prefix+"prebuilt-workload-name", "two"), requests("cpu=2"))
	e.WantCondition("two", is("Finished", "OutOfSync"))
	e.WantPods(1, 1)
	e.WantWorkloads(2)
}

func TestTheWorkloadOfAnUnqueuedPodIsLeftAlone(t *testing.T) {
	e := begin(t, "cpu=1")
	pod := harness.Create(e.Env, e.pods, newPod("free", ""))
	e.BareWorkload("theirs", "main", 0)
	e.WantCondition("theirs", is("Admitted", ""))
	harness.Update(e.Env, e.Workloads, "theirs", func(wl *kueue.Workload) {
		wl.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
	})
	e.Settle()
	e.Must(harness.Differ(meta.FindStatusCondition(e.WorkloadOf("theirs").Status.Conditions, "Finished"), nil))
	harness.Delete(e.Env, e.pods, "free")
	e.WantWorkloads(0)
}

func TestWhatCouldNeverBeQueuedIsRefusedByName(t *testing.T) {
	e := begin(t, "cpu=2")
	for text, opt := range map[string]option{
		"must be placed by the scheduler": func(pod *corev1.Pod) { pod.Spec.NodeName = "node" },
		"from 1 to 2000":                  inGroup("large", 2001),
		"must be set together":            label(prefix+"pod-group-name", "alone"),
		`is "Upper"`:                      inGroup("Upper", 1),
		"the key of a node label":         annotation(prefix+"podset-required-topology", "not a label"),
		"elastic":                         annotation(prefix+"elastic-job", "true"),
		"must be true or false":           annotation(prefix+"pod-group-serving", "yes"),
	} {
		_, err := e.pods.Create(e.Ctx, newPod("bad", "main", opt), metav1.CreateOptions{})
		wantRefusal(t, err, text)
	}

	e.pod("running")
	e.pod("waiting", annotation(gates, "example.com/a"))
	harness.Create(e.Env, e.pods, newPod("free", ""))
	e.WantPods(2, 1)
	for _, c := range []struct {
		pod, text string
		edit      option
	}{
		{"waiting", "the pod starts when its queue admits it", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil }},
		{"waiting", "cannot be added", annotation(gates, "example.com/a,example.com/b")},
		{"running", "cannot change once the pod has started", label(harness.QueueLabel, "other")},
		{"running", "managed cannot change", func(pod *corev1.Pod) { delete(pod.Labels, prefix+"managed") }},
		{"running", "queue-name cannot be removed", func(pod *corev1.Pod) { delete(pod.Labels, harness.QueueLabel) }},
		{"free", "only a new pod can be gated", label(harness.QueueLabel, "main")},
	} {
		wantRefusal(t, harness.TryUpdate(e.Env, e.pods, c.pod, c.edit), c.text)
	}
	larger := harness.Get(e.Env, e.pods, "waiting")
	requests("cpu=2")(larger)
	larger.ResourceVersion = ""
	_, err := e.pods.UpdateResize(e.Ctx, "waiting", larger, metav1.UpdateOptions{})
	wantRefusal(t, err, "cannot be resized")
}

func TestADefaultQueueTakesPodsButNotThoseOfAQueuedJob(t *testing.T) {
	e := begin(t, "cpu=3")
	e.LocalQueue("default", "main")
	pod := harness.Create(e.Env, e.pods, newPod("plain", ""))
	e.Must(harness.Differ(pod.Labels[harness.QueueLabel], "default"))
	e.Job("job", "main", harness.Pods(2))
	e.WantPods(3, 0)
	e.WantWorkloads(2)
}

func TestEverythingGoesWithItsNamespace(t *testing.T) {
	e := begin(t, "cpu=9")
	e.pod("running")
	e.pod("lost", label(harness.QueueLabel, "missing"))
	e.pod("done")
	e.pod("member-done", inGroup("group", 2))
	e.pod("member", inGroup("group", 2))
	e.statefulSet("set", 2)
	e.WantPods(6, 1)
	e.end("done", 0)
	e.end("member-done", 0)
	e.WantCondition(e.workloadOf("done"), is("Finished", ""))
	harness.Delete(e.Env, e.Kube.CoreV1().Namespaces(), e.Namespace)
	harness.Delete(e.Env, e.Kueue.ClusterQueues(), e.Name("main"))
	harness.WantGone(e.Env, e.Kube.CoreV1().Namespaces(), e.Namespace)
	harness.WantGone(e.Env, e.Kueue.ClusterQueues(), e.Name("main"))
}

func TestAnOutageHarmsOnlyNewQueuedPodsAndLosesNothing(t *testing.T) {
	serial := suite.Serial(t)
	e := env{serial.Env, serial.WatchPods()}
	e.Queue("main", "cpu=9")
	for _, name := range []string{"a", "b"} {
		e.pod(name, inGroup("group", 2))
	}
	e.pod("single")
	e.statefulSet("set", 1)
	e.WantPods(4, 0)
	e.end("a", 0)
	e.wantReclaimable(1)
	serial.Kill()
	harness.Delete(e.Env, e.pods, "a")

	_, err := e.pods.Create(e.Ctx, newPod("queued", "main"), metav1.CreateOptions{})
	wantRefusal(t, err, "failed calling webhook")
	harness.Create(e.Env, e.pods, newPod("free", ""))
	harness.Update(e.Env, e.pods, "single", label("note", "edited"))
	harness.Delete(e.Env, e.pods, "single")
	harness.Delete(e.Env, e.Kube.AppsV1().StatefulSets(e.Namespace), "set")
	e.WantPods(2, 0)
	e.end("b", 0)

	serial.Restart(suite.Operator)
	e.WantCondition("group", is("Finished", "Succeeded"))
	e.WantWorkloads(1)
}

func TestAPodThatNeverStopsIsWrittenOff(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	pods := e.Kube.CoreV1().Pods(e.Namespace)
	harness.Create(e, pods, newPod("stuck", "main", annotation(cluster.StopAfter, cluster.Never),
		func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(1)) }))
	e.WantPods(1, 0)
	harness.Create(e, pods, newPod("next", "main"))
	harness.Delete(e, pods, "stuck")
	e.WantEvent("next", "Started", "")
	e.Must(harness.Differ(harness.Get(e, pods, "stuck").Status.Phase, corev1.PodRunning))
}

func TestPodsObeyAdmissionChecksAndTheOperatorsSettings(t *testing.T) {
	serial := suite.Serial(t)
	serial.Restart(cluster.OperatorOptions{Config: suite.Operator.Config + `
manageJobsWithoutQueueName: true
objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1s}}
`})
	e := env{serial.Env, serial.WatchPods()}
	checks := e.Kueue.AdmissionChecks()
	check := harness.Create(e.Env, checks, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: e.Name("check")}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/check"}})
	e.Eventually("the check to be active", func() error {
		check = harness.Get(e.Env, checks, check.Name)
		check.Status.Conditions = []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue, Reason: "Active", LastTransitionTime: metav1.Now()}}
		_, err := checks.UpdateStatus(e.Ctx, check, metav1.UpdateOptions{})
		return err
	})
	e.Queue("main", "cpu=9", func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: check.Name}}}
	})
	answer := func(pod string, state kueue.CheckState) {
		e.Eventually("the check to be answered", func() error {
			wl := e.WantCondition(e.workloadOf(pod), is("QuotaReserved", ""))
			wl.Status.AdmissionChecks[0].State = state
			wl.Status.AdmissionChecks[0].PodSetUpdates = []kueue.PodSetUpdate{{Name: "main", Labels: map[string]string{"zone": "a"}}}
			_, err := e.Workloads.UpdateStatus(e.Ctx, wl, metav1.UpdateOptions{})
			return err
		})
	}
	e.Eventually("unlabelled pods to be gated", func() error {
		pod, err := e.pods.Create(e.Ctx, newPod("unlabelled", ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return errors.Join(err, harness.Differ(harness.Gated(pod), true))
	})
	harness.Create(e.Env, e.pods, newPod("unlabelled", ""))
	e.pod("contradicted", label("zone", "b"))
	e.pod("rejected")
	e.WantPods(0, 3)

	// Its quota is reserved, so it has to be given back for the move.
	e.LocalQueue("other", "main")
	e.WantCondition(e.workloadOf("rejected"), is("QuotaReserved", ""))
	harness.Update(e.Env, e.pods, "rejected", label(harness.QueueLabel, "other"))
	e.Eventually("the move", func() error { return harness.Differ(e.WorkloadOf(e.workloadOf("rejected")).Spec.QueueName, "other") })

	harness.Update(e.Env, e.pods, "unlabelled", label(harness.QueueLabel, "main"))
	answer("unlabelled", kueue.CheckReady)
	answer("contradicted", kueue.CheckReady)
	answer("rejected", kueue.CheckRejected)
	e.WantCondition(e.workloadOf("contradicted"), is("Finished", "FailedToStart"))
	harness.WantGone(e.Env, e.pods, "rejected")
	e.WantPods(1, 1)
	e.Must(harness.Differ(harness.Get(e.Env, e.pods, "unlabelled").Labels["zone"], "a"))
}

package multicluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	groupLabel  = "kueue.x-k8s.io/pod-group-name"
	podTemplate = `{metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}}`
)

// pod creates a pod of one CPU. With a size, it is a member of the group "group".
func (p managerEnv) pod(name string, size int, annotations ...string) {
	p.T.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{harness.QueueLabel: "main"}, Annotations: map[string]string{cluster.StopAfter: "1s"}},
		Spec:       harness.NewJob(name, "").Spec.Template.Spec,
	}
	for pair := range slices.Chunk(annotations, 2) {
		pod.Annotations[pair[0]] = pair[1]
	}
	if size > 0 {
		pod.Labels[groupLabel], pod.Annotations["kueue.x-k8s.io/pod-group-total-count"] = "group", fmt.Sprint(size)
	}
	harness.Create(p.Env, p.Kube.CoreV1().Pods(p.Namespace), pod)
}

// wantPhase waits until a pod on the manager, which must still be gated, shows a phase.
func (p managerEnv) wantPhase(name string, phase corev1.PodPhase) {
	p.T.Helper()
	p.Eventually(fmt.Sprintf("pod %s to be gated and %s", name, phase), func() error {
		pod := harness.Get(p.Env, p.Kube.CoreV1().Pods(p.Namespace), name)
		return harness.Differ([]any{harness.Gated(pod), pod.Status.Phase}, []any{true, phase})
	})
}

func TestAPodRunsOnAWorkerAndSurvivesItsEviction(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0).onOneWorker()
	p.pod("pod", 0)
	name := p.WantWorkloads(1)[0].Name
	p.wantOn(name, 0)
	p.Workers[0].WantPods(1, 0)
	p.wantPhase("pod", corev1.PodRunning)

	p.setCPUs(0, 0)
	setActive(p.Workers[0].Env, name, false)
	p.Workers[0].WantPods(0, 0)
	p.wantPhase("pod", corev1.PodPending)
	p.setCPUs(1, 1)
	p.wantOn(name, 1)
	p.wantClean(0)
	p.endPods(1, 0, 1)
	p.wantPhase("pod", corev1.PodSucceeded)
	p.WantCondition(name, isTrue("Finished", "Succeeded"))
	p.wantClean(1)
}

func TestAPodThatMovesToALocalQueueWaitsForItsCopyToGo(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0)
	w, pods := p.Workers[0], p.Kube.CoreV1().Pods(p.Namespace)
	p.Queue("here", "cpu=1")
	p.pod("pod", 0)
	name := p.WantWorkloads(1)[0].Name
	p.wantOn(name, 0)
	p.wantPhase("pod", corev1.PodRunning)

	// The copy runs on for as long as the link is cut.
	w.Link.Cut()
	harness.Update(p.Env, pods, "pod", func(pod *corev1.Pod) { pod.Labels[harness.QueueLabel] = "here" })
	p.wantEvicted(name, "The job was edited")
	p.Settle()
	p.wantPhase("pod", corev1.PodRunning)
	p.WantCondition(name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionTrue, Text: p.Name("main")})

	w.Link.Restore()
	p.WantPods(1, 0)
	left, err := w.Kube.CoreV1().Pods(p.Namespace).List(p.Ctx, metav1.ListOptions{})
	p.Must(err)
	p.Must(harness.Differ(len(left.Items), 0))
	p.wantClean(0)
}

func TestALateMemberIsSentOnceItsAdmissionGateIsLifted(t *testing.T) {
	p := connect(fleet.Parallel(t), 2, 0)
	const fast, gate = "kueue.x-k8s.io/pod-group-fast-admission", "kueue.x-k8s.io/admission-gated-by"
	p.pod("a", 2, fast, "true")
	p.wantOn("group", 0)
	p.pod("b", 2, fast, "true", gate, "example.com/test")
	p.WantEvent("b", "AdmissionGated", gate)
	p.Workers[0].WantPods(1, 0)
	harness.Update(p.Env, p.Kube.CoreV1().Pods(p.Namespace), "b", func(pod *corev1.Pod) { delete(pod.Annotations, gate) })
	p.Workers[0].WantPods(2, 0)
}

func TestAGroupMovesAsOneAndItsMembersAreReplaced(t *testing.T) {
	p := connect(fleet.Parallel(t), 3, 0).onOneWorker()
	for _, name := range []string{"a", "b", "c"} {
		p.pod(name, 3)
	}
	p.wantOn("group", 0)
	p.Workers[0].WantPods(3, 0)
	p.Must(p.Workers[0].Cluster.EndPod(p.Ctx, p.Namespace, "a", 0))
	p.Must(p.Workers[0].Cluster.EndPod(p.Ctx, p.Namespace, "b", 1))
	p.wantPhase("a", corev1.PodSucceeded)
	p.wantPhase("b", corev1.PodFailed)

	pods := p.Kube.CoreV1().Pods(p.Namespace)
	harness.Delete(p.Env, pods, "b")
	harness.WantGone(p.Env, pods, "b")
	p.pod("b", 3)
	p.wantPhase("b", corev1.PodRunning)

	p.setCPUs(1, 3)
	p.setCPUs(0, 0)
	evict(p.Env, "group")
	p.wantOn("group", 1)
	p.wantClean(0)
	p.Workers[1].WantPods(2, 0)
	p.endPods(1, 0, 2)
	p.WantCondition("group", harness.Condition{Type: "Finished", Reason: "Succeeded", Text: "3 of 3"})
	p.wantClean(1)
}

func TestTheDeploymentStaysAndItsPodsSpread(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 1)
	deployments := p.Objects("deployments.v1.apps")
	deployments.Create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {kueue.x-k8s.io/queue-name: main}},
  spec: {replicas: 2, selector: {matchLabels: {app: a}}, template: ` + podTemplate + `}}`)
	p.Workers[0].WantPods(1, 0)
	p.Workers[1].WantPods(1, 0)
	deployments.WantField("web", int64(2), "status", "readyReplicas")
	p.WantPods(0, 2)
	deployments.Delete("web")
	p.wantClean(0)
	p.wantClean(1)
}

func TestAStatefulSetRunsOnAWorkerAndIsScaledFromTheManager(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 3).onOneWorker()
	const resource = "statefulsets.v1.apps"
	sets, w := p.Objects(resource), p.Workers[1]
	created := sets.Create(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, labels: {kueue.x-k8s.io/queue-name: main}},
  spec: {replicas: 2, selector: {matchLabels: {app: a}}, template: ` + podTemplate + `}}`)
	name := sets.Workload("db")
	p.wantOn(name, 1)
	w.WantPods(2, 0)
	p.WantPods(0, 1)
	p.Must(harness.Differ(w.WantWorkloads(1)[0].Name, name))
	w.Objects(resource).WantField("db", string(created.GetUID()), "metadata", "annotations", "kueue.x-k8s.io/multikueue-origin-uid")

	_, err := sets.Client.Patch(p.Ctx, "db", types.MergePatchType, []byte(`{"spec": {"replicas": 3}}`), metav1.PatchOptions{})
	if err == nil || !strings.Contains(err.Error(), "spec.replicas cannot change while it runs on a worker cluster") {
		t.Fatalf("scaling from 2 to 3 gave %v", err)
	}
	sets.Merge("db", `{"spec": {"replicas": 0}}`)
	p.wantClean(1)
	sets.Merge("db", `{"spec": {"replicas": 3}}`)
	w.WantPods(3, 0)
	sets.Delete("db")
	p.wantClean(1)
}

func TestTheGroupsOfALeaderWorkerSetStayTogether(t *testing.T) {
	p := connect(fleet.Parallel(t), 2, 0)
	const resource = "leaderworkersets.v1.leaderworkerset.x-k8s.io"
	sets, w := p.Objects(resource), p.Workers[0]
	copies := countLives(w.Env, w.Objects(resource).Client.Watch)
	sets.Create(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: model, labels: {kueue.x-k8s.io/queue-name: main}},
  spec: {replicas: 2, leaderWorkerTemplate: {size: 2, workerTemplate: ` + podTemplate + `}}}`)
	groups := p.WantWorkloads(2)
	w.WantPods(2, 2)
	// The second group waits for the first one's worker, whatever room the other has.
	p.wantClean(1)
	p.setCPUs(1, 10)
	p.Settle()
	p.wantClean(1)
	p.setCPUs(0, 6)
	w.WantPods(4, 0)

	setActive(p.Env, groups[0].Name, false)
	w.WantPods(2, 2)
	setActive(p.Env, groups[0].Name, true)
	w.WantPods(4, 0)
	sets.Merge("model", `{"spec": {"replicas": 3}}`)
	w.WantPods(6, 0)
	sets.Merge("model", `{"spec": {"replicas": 1}}`)
	w.WantPods(2, 0)
	copies.want(w.Env, "model", 1, 0)

	sets.Delete("model")
	p.wantClean(0)
}

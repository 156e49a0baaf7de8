package leaderworkerset

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const gates = "kueue.x-k8s.io/admission-gated-by"

var suite = harness.Suite{Controllers: []cluster.Controller{cluster.LeaderWorkerSet}, Operator: cluster.OperatorOptions{Config: `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  frameworks: [pod, statefulset, leaderworkerset.x-k8s.io/leaderworkerset]
  labelKeysToCopy: [team]
`}}

func TestMain(m *testing.M) { suite.Main(m) }

type env struct {
	*harness.Env
	pods coreclient.PodInterface
	sets harness.Objects
}

func prepare(e *harness.Env, quota string) env {
	e.T.Helper()
	e.Queue("main", quota)
	return env{e, e.WatchPods(), e.Objects("leaderworkersets.v1.leaderworkerset.x-k8s.io")}
}

func template(image string, cpus int) string {
	return fmt.Sprintf(`{"spec": {"containers": [{"name": "main", "image": %q, "resources": {"requests": {"cpu": %d}}}]}}`, image, cpus)
}

// manifest returns the LeaderWorkerSet "model", whose groups have two pods of one CPU. The other
// arguments are YAML entries for its annotations, its spec and its leaderWorkerTemplate.
func manifest(replicas int, annotations, spec, group string) string {
	return fmt.Sprintf(`
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: model, labels: {kueue.x-k8s.io/queue-name: main, team: a}, annotations: {%s}}
spec: {replicas: %d, leaderWorkerTemplate: {size: 2, workerTemplate: %s, %s}, %s}
`, annotations, replicas, template("first", 1), group, spec)
}

// group waits for the Workload of a group.
func (e env) group(index int) (found *kueue.Workload) {
	e.T.Helper()
	e.Eventually(fmt.Sprint("the Workload of group ", index), func() error {
		all := e.AllWorkloads()
		i := slices.IndexFunc(all, func(wl kueue.Workload) bool {
			return strings.HasPrefix(wl.Name, fmt.Sprintf("leaderworkerset-model-%d-", index))
		})
		if i < 0 {
			return fmt.Errorf("it is not among the %d", len(all))
		}
		found = &all[i]
		return nil
	})
	return found
}

func (e env) setActive(index int, active bool) {
	e.T.Helper()
	harness.Update(e.Env, e.Workloads, e.group(index).Name, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

func TestEachGroupIsAdmittedEvictedAndScaledByItself(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=6")
	e.sets.Create(manifest(2, "", "", "leaderTemplate: "+template("first", 2)))
	e.WantPods(4, 0)
	first := e.WantCondition(e.group(0).Name, harness.Condition{Type: "PodsReady", Status: metav1.ConditionTrue})
	e.Must(harness.Differ(fmt.Sprint(first.Spec.PodSets[0].Name, " ", first.Spec.PodSets[1].Name, " ", first.Labels["team"]), "leader worker a"))
	untouched := harness.Get(e.Env, e.pods, "model-0").UID

	e.sets.Merge("model", `{"spec": {"replicas": 3}}`)
	e.WantPods(4, 2)
	e.WantEvent("model", "Pending", "cpu")
	e.setActive(1, false)
	e.WantCondition(e.group(2).Name, harness.Condition{Type: "PodsReady", Status: metav1.ConditionTrue})
	e.WantPods(4, 2)
	e.setActive(1, true)

	e.sets.Merge("model", `{"spec": {"replicas": 2}}`)
	e.WantWorkloads(2)
	e.WantPods(4, 0)
	e.Must(harness.Differ(harness.Get(e.Env, e.pods, "model-0").UID, untouched))
	e.sets.Delete("model")
	e.WantWorkloads(0)
}

func TestAnEvictedSurgeKeepsItsWorkloadWhileTheRolloutLasts(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=4")
	e.sets.Create(manifest(1, "", `rolloutStrategy: {type: RollingUpdate, rollingUpdateConfiguration: {maxSurge: 1, maxUnavailable: 0}}`, ""))
	e.sets.WantField("model", int64(1), "status", "readyReplicas")
	// The new pods have another controller's gate, so the rollout lasts.
	e.sets.Merge("model", `{"spec": {"leaderWorkerTemplate": {"workerTemplate": {"spec": {"schedulingGates": [{"name": "example.com/slow"}]}}}}}`)
	surge := e.WantCondition(e.group(1).Name, harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue})
	e.WantEvent("model-1", "Started", "")

	// A finalizer keeps the leader from being created again at once.
	harness.Update(e.Env, e.pods, "model-1", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/slow"} })
	e.setActive(1, false)
	e.WantCondition(surge.Name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	harness.Update(e.Env, e.pods, "model-1", func(pod *corev1.Pod) {
		pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(name string) bool { return name == "example.com/slow" })
	})
	e.WantPods(2, 2)
	e.Must(harness.Differ(e.group(1).UID, surge.UID))

	e.sets.Merge("model", `{"spec": {"leaderWorkerTemplate": {"workerTemplate": {"spec": {"schedulingGates": null}}}}}`)
	e.WantWorkloads(1)
}

func TestASurgeInPercentQueuesForItsOwnQuota(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=4")
	e.sets.Create(manifest(2, "", `rolloutStrategy: {type: RollingUpdate, rollingUpdateConfiguration: {maxSurge: 50%, maxUnavailable: 0}}`, ""))
	e.sets.WantField("model", int64(2), "status", "readyReplicas")
	before := []types.UID{e.group(0).UID, e.group(1).UID}

	e.sets.Merge("model", `{"spec": {"leaderWorkerTemplate": {"workerTemplate": `+template("second", 1)+`}}}`)
	e.WantCondition(e.group(2).Name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "cpu"})
	e.WantPods(4, 2)
	harness.Update(e.Env, e.Kueue.ClusterQueues(), e.Name("main"), func(queue *kueue.ClusterQueue) {
		queue.Spec.ResourceGroups = nil
		e.Quota("default", "cpu=6")(&queue.Spec)
	})
	e.Eventually("the rollout to end", func() error {
		list, err := e.pods.List(e.Ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image != "second" }) {
			err = fmt.Errorf("of %d pods, some are old", len(list.Items))
		}
		return err
	})
	e.WantPods(4, 0)
	e.WantWorkloads(2)
	e.Must(harness.Differ([]types.UID{e.group(0).UID, e.group(1).UID}, before))
}

func TestQueueAndGateReachEachWorkloadInOneWrite(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=6")
	e.LocalQueue("other", "main")
	e.sets.Create(manifest(3, gates+`: "example.com/a,example.com/b"`, "", ""))
	wantAll := func(want string) {
		t.Helper()
		for _, wl := range e.WantWorkloads(3) {
			e.Must(harness.Differ(wl.Spec.QueueName+" "+wl.Annotations[gates], want))
		}
	}
	patches := func(index, code int) int {
		return len(e.Writes().Like(cluster.Write{Verb: "patch", Resource: "workloads", Name: e.group(index).Name, Code: code}))
	}
	e.WantPods(0, 6)
	e.Settle()

	lift := e.Refuse("workloads", "")
	e.sets.Merge("model", fmt.Sprintf(`{"metadata": {"labels": {%q: "other"}, "annotations": {%q: "example.com/b"}}}`, harness.QueueLabel, gates))
	for index := range 3 {
		e.Eventually("a second try", func() error { return harness.Differ(patches(index, 403) > 1, true) })
	}
	wantAll("main example.com/a,example.com/b")
	e.Must(harness.Differ(len(e.Events("model", "UpdatedWorkload")), 0))

	lift()
	for index := range 3 {
		e.WantEvent("model", "UpdatedWorkload", e.group(index).Name)
	}
	e.Settle()
	wantAll("other example.com/b")
	for index := range 3 {
		e.Must(harness.Differ(patches(index, 200), 1))
	}
	e.WantPods(0, 6)
	e.sets.Merge("model", fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, gates))
	e.WantPods(6, 0)
}

func TestWhatNoReservationCouldCoverIsRefused(t *testing.T) {
	e := prepare(suite.Parallel(t), "cpu=2")
	_, err := e.sets.TryCreate(manifest(10001, "", "", ""))
	refusals := map[error]string{err: "at most 10000 groups"}
	e.sets.Create(manifest(1, "", "", ""))
	e.sets.WantField("model", int64(1), "status", "readyReplicas")
	for patch, text := range map[string]string{
		`{"spec": {"leaderWorkerTemplate": {"size": 3}}}`:                                      "the size of a group cannot change",
		`{"spec": {"leaderWorkerTemplate": {"workerTemplate": ` + template("first", 2) + `}}}`: "what the pods request",
		`{"spec": {"leaderWorkerTemplate": {"leaderTemplate": ` + template("first", 1) + `}}}`: "scale to 0 first",
		`{"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "other"}}}`:                     "while replicas are ready",
		`{"metadata": {"labels": {"kueue.x-k8s.io/queue-name": null}}}`:                        "cannot be removed",
	} {
		_, err := e.sets.Client.Patch(e.Ctx, "model", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		refusals[err] = text
	}
	for text, edit := range map[string]func(*corev1.Pod){
		"/name cannot change":        func(pod *corev1.Pod) { delete(pod.Labels, "leaderworkerset.sigs.k8s.io/name") },
		"/group-index cannot change": func(pod *corev1.Pod) { pod.Labels["leaderworkerset.sigs.k8s.io/group-index"] = "1" },
		"/leader-name cannot change": func(pod *corev1.Pod) { delete(pod.Annotations, "leaderworkerset.sigs.k8s.io/leader-name") },
	} {
		refusals[harness.TryUpdate(e.Env, e.pods, "model-0-1", edit)] = text
	}
	for err, text := range refusals {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want a refusal with %q", err, text)
		}
	}
}

// The CRD is widened as a newer release would widen it.
func TestFieldsOfANewerReleaseSurvive(t *testing.T) {
	serial := suite.Serial(t)
	e := prepare(serial.Env, "cpu=2")
	const spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"
	const worker = spec + "/leaderWorkerTemplate/properties/workerTemplate/properties/spec/properties"
	var ops []string
	for _, parent := range []string{spec, worker, worker + "/containers/items/properties"} {
		ops = append(ops, `{"op": "add", "path": "`+parent+`/invented", "value": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}`)
	}
	_, err := e.Cluster.Kubectl(e.Ctx, "patch", "crd", "leaderworkersets.leaderworkerset.x-k8s.io", "--type=json", "--patch", "["+strings.Join(ops, ",")+"]")
	e.Must(err)

	const invented = `"invented": {"large": 9007199254740993, "nothing": null}`
	text := strings.NewReplacer(`"image"`, invented+`, "image"`, `"containers"`, invented+`, "containers"`).Replace(manifest(1, "", invented, ""))
	check := func(stored *unstructured.Unstructured) error {
		encoded, err := stored.MarshalJSON()
		if err != nil {
			return err
		}
		return harness.Differ(strings.Count(string(encoded), `"invented":{"large":9007199254740993,"nothing":null}`), 3)
	}
	e.Eventually("the wider schema", func() error {
		stored, err := e.sets.TryCreate(text, metav1.DryRunAll)
		if err != nil {
			return err
		}
		return check(stored)
	})
	// A watch from before the change goes on pruning by the old schema for some seconds.
	serial.Restart(suite.Operator)
	e.Must(check(e.sets.Create(text)))
	e.WantPods(2, 0)
	e.setActive(0, false)
	e.WantPods(0, 2)
	e.setActive(0, true)
	e.WantPods(2, 0)
	stored, err := e.sets.Client.Get(e.Ctx, "model", metav1.GetOptions{})
	e.Must(err)
	e.Must(check(stored))
	e.Must(harness.Differ(strings.Count(string(e.group(0).Spec.PodSets[0].Template.Raw), "9007199254740993"), 2))
}

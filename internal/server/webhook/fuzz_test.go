package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// emptyCluster is an API server without objects, on which nobody has rights.
type emptyCluster struct{}

func (emptyCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodPost {
		fmt.Fprint(answer, `{"status": {"userInfo": {"username": "operator"}}}`)
	} else {
		answer.WriteHeader(http.StatusNotFound)
	}
	return answer.Result(), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixedKey stands for stored configurations that have the key of secretPath.
type fixedKey struct{ Configurations }

const secretPath = entries.SecretPath + "key"

func (fixedKey) Key(context.Context) string { return "key" }

// newHooks returns webhooks that queue Jobs and pods in the namespace "team".
func newHooks(tb testing.TB) *Hooks {
	config := &rest.Config{Transport: emptyCluster{}, QPS: -1}
	clients := registry.Clients{
		Kube: kubernetes.NewForConfigOrDie(config), Ours: versioned.NewForConfigOrDie(config),
		Dynamic: dynamic.NewForConfigOrDie(config), Metadata: metadata.NewForConfigOrDie(config),
	}
	kube, ours := informers.NewSharedInformerFactory(clients.Kube, 0), kueueinformers.NewSharedInformerFactory(clients.Ours, 0)
	if err := kube.Core().V1().Namespaces().Informer().GetStore().Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}); err != nil {
		tb.Fatal(err)
	}
	kinds := must(registry.New(clients, kube, ours, jobkind.Options{Namespace: "operator", Frameworks: []string{"batch/job", "pod", "statefulset"}}))
	api := ours.Kueue().V1beta2()
	cluster := lint.Cluster{
		LocalQueues: api.LocalQueues().Lister(), ClusterQueues: api.ClusterQueues().Lister(),
		Policies: ours.Sluice().V1alpha1().QueuePolicies().Lister(),
		Classes:  workloadsync.Classes{Workload: api.WorkloadPriorityClasses().Lister(), Pod: kube.Scheduling().V1().PriorityClasses().Lister()},
	}
	return must(New(tb.Context(), kinds, ours, Options{
		Configurations: fixedKey{}, Cluster: cluster, StartedPods: cache.NewStore(cache.MetaNamespaceKeyFunc), Kube: clients.Kube, Kueue: clients.Ours,
		GateEnabled: func(string) bool { return true },
	}))
}

// post returns the answer to a body, or nil if that is turned down as no review.
func post(t *testing.T, h *Hooks, path string, body []byte) *admissionv1.AdmissionResponse {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, bytes.NewReader(body)))
	if answer.Code == http.StatusBadRequest {
		return nil
	}
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil || review.Response == nil {
		t.Fatalf("the answer is %d %s", answer.Code, answer.Body)
	}
	if r := review.Response; !r.Allowed && (r.Result == nil || r.Result.Message == "") || strings.HasSuffix(path, entries.ValidatePath) && r.Patch != nil {
		t.Fatalf("the answer refuses without a cause, or patches where it may not: %s", answer.Body)
	}
	return review.Response
}

var fuzzedKinds = []struct{ group, version, kind, resource string }{
	{"batch", "v1", "Job", "jobs"}, {"", "v1", "Pod", "pods"}, {"apps", "v1", "StatefulSet", "statefulsets"}, {"kueue.x-k8s.io", "v1beta2", "Workload", "workloads"},
}

// reviewOf returns the review of a creation or, with an old object, of an update.
func reviewOf(kind int, object, old []byte) []byte {
	k, operation := fuzzedKinds[kind], `"operation": "CREATE"`
	if len(old) > 0 {
		operation = fmt.Sprintf(`"operation": "UPDATE", "oldObject": %s`, old)
	}
	return fmt.Appendf(nil, `{"request": {"uid": "1", "namespace": "team", "userInfo": {"username": "user"}, "kind": {"group": %[1]q, "version": %[2]q, "kind": %[3]q},
		"resource": {"group": %[1]q, "version": %[2]q, "resource": %[4]q}, %[5]s, "object": %[6]s}}`, k.group, k.version, k.kind, k.resource, operation, object)
}

// Kubernetes' own types take minutes to decode these.
var longExponent = regexp.MustCompile(`[0-9.][eE][+-]?[0-9]{3}`)

// create takes an object through both webhooks as the API server would. It returns nil unless it would be stored.
func create[T any](t *testing.T, h *Hooks, kind int, text []byte) *T {
	object := new(T)
	if longExponent.Match(text) || json.Unmarshal(text, object) != nil {
		return nil
	}
	text = must(json.Marshal(object))
	mutated := post(t, h, entries.MutatePath, reviewOf(kind, text, nil))
	if !mutated.Allowed {
		return nil
	}
	if mutated.Patch != nil {
		text = must(must(jsonpatch.DecodePatch(mutated.Patch)).Apply(text))
	}
	if again := post(t, h, entries.MutatePath, reviewOf(kind, text, nil)); !again.Allowed || again.Patch != nil {
		t.Errorf("a second call for %s answers %v", text, again)
	}
	object = new(T)
	if !post(t, h, entries.ValidatePath, reviewOf(kind, text, nil)).Allowed || json.Unmarshal(text, object) != nil {
		return nil
	}
	return object
}

func FuzzReviews(f *testing.F) {
	const (
		queued = `"labels": {"kueue.x-k8s.io/queue-name": "main"}`
		spec   = `"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}], "tolerations": [{"key": "a"}]}`
		job    = `"spec": {"parallelism": 2, "suspend": false, "template": {` + spec + `}}`
	)
	h := newHooks(f)
	for kind, objects := range [][]string{
		{
			`{"metadata": {` + queued + `}, ` + job + `}`,
			`{"metadata": {` + queued + `, "annotations": {"sluice.dev/injected": "{\"main\": {\"count\": 1, \"tolerations\": [{\"key\": \"a\"}]}}", "kueue.x-k8s.io/job-min-parallelism": "1"}}, ` + job + `}`,
			`{"metadata": {` + queued + `, "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "a", "controller": true}]}, ` + job + `, "status": {"active": 1}}`,
		},
		{
			`{"metadata": {` + queued + `}, ` + spec + `}`,
			`{"metadata": {` + queued + `, "annotations": {"kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/pod-group-total-count": "2"}}, ` + spec + `}`,
			`{"metadata": {"name": "set-0", "labels": {"kueue.x-k8s.io/managed": "true"}, "annotations": {"kueue.x-k8s.io/pod-suspending-parent": "statefulset", "kueue.x-k8s.io/workload": "w"}}, ` + spec + `}`,
		},
		{`{"metadata": {` + queued + `}, "spec": {"replicas": 2, "template": {` + spec + `}}}`},
		{`{"spec": {"podSets": [{"count": 1, "template": {` + spec + `}}]}, "status": {"conditions": [{"type": "QuotaReserved", "status": "True"}]}}`},
	} {
		for _, object := range append(objects, "null", "[]", `{"metadata": 1, "spec": []}`) {
			f.Add(uint8(kind), []byte(object), []byte(nil))
			f.Add(uint8(kind), []byte(object), []byte(objects[0]))
			f.Add(uint8(kind), []byte(objects[0]), []byte(object))
		}
	}
	f.Add(uint8(0), reviewOf(0, []byte("{}"), nil), []byte(nil))
	f.Fuzz(func(t *testing.T, choice uint8, object, old []byte) {
		kind := int(choice) % len(fuzzedKinds)
		for _, path := range []string{entries.MutatePath, entries.ValidatePath, secretPath + entries.ValidatePath, secretPath + entries.AdvisePath} {
			post(t, h, path, object)
			post(t, h, path, reviewOf(kind, object, old))
		}
		switch fuzzedKinds[kind].kind {
		case "Job":
			job := create[batchv1.Job](t, h, kind, object)
			if job != nil && job.Labels[workload.QueueLabel] != "" && (job.Spec.Suspend == nil || !*job.Spec.Suspend) {
				t.Errorf("a Job with a queue is stored running: %s", object)
			}
		case "Pod":
			pod := create[corev1.Pod](t, h, kind, object)
			if pod != nil && pod.Labels[workload.QueueLabel] != "" && !slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gatedpods.Gate}) {
				t.Errorf("a pod with a queue is stored without the gate: %s", object)
			}
		}
	})
}

// The fuzz target says nothing about what is refused, so it must be seen to accept something.
func TestTheFuzzedWebhooksStoreQueuedObjects(t *testing.T) {
	h, text := newHooks(t), []byte(`{"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "main"}}}`)
	if job, pod := create[batchv1.Job](t, h, 0, text), create[corev1.Pod](t, h, 1, text); job == nil || pod == nil {
		t.Errorf("got Job %v and pod %v", job, pod)
	}
}

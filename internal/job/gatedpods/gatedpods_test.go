package gatedpods

import (
	"encoding/json"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

func TestTheRoleHashIsKueues(t *testing.T) {
	if got, err := roleHash([]byte(`{"spec": {"containers": [{"name": "c", "resources": {"requests": {}}}]}}`)); got != "a9f06f3a" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTemplatesAreComparedByRequestsAndPlacement(t *testing.T) {
	template := func(container, spec string) []byte {
		return []byte(`{"spec": {"containers": [{` + container + `}]` + spec + `}}`)
	}
	const oneCPU = `"resources": {"requests": {"cpu": 1}}`
	for _, c := range []struct {
		other         []byte
		alike, covers bool
	}{
		{template(`"image": "next", "resources": {"requests": {"cpu": "1000m"}, "limits": {"cpu": 4}}`, ""), true, true},
		{template(`"resources": {"limits": {"cpu": 1}}`, ""), true, true},
		{template(`"resources": {"limits": {"cpu": 2}}`, ""), false, false},
		{template(`"resources": {"requests": {"cpu": "500m"}}`, ""), false, true},
		{template(`"resources": {"requests": {"cpu": 1, "memory": 1}}`, ""), false, false},
		{template(oneCPU, `, "nodeSelector": {"a": "b"}`), false, true},
		{template(oneCPU, `, "initContainers": [{"restartPolicy": "Always", `+oneCPU+`}]`), false, false},
		{template(oneCPU, `, "resources": {"limits": {"cpu": 4}}`), true, true},
		{template(oneCPU, `, "runtimeClassName": "boxed", "overhead": {"cpu": 1}`), false, false},
		{template(`"resources": {"requests": {"cpu": "some"}}`, ""), false, false},
	} {
		if alike, covers := SameShape(template(oneCPU, ""), c.other), Covers(template(oneCPU, ""), c.other); alike != c.alike || covers != c.covers {
			t.Errorf("%s: got alike %t and covers %t", c.other, alike, covers)
		}
	}
}

func TestAnEnlargedTemplateMatchesExactlyThoseThatAreAlike(t *testing.T) {
	const amounts = `"requests": {"cpu": 1, "memory": "1Ki"}`
	template := func(resources, container, spec string) []byte {
		return []byte(`{"spec": {"containers": [{"resources": {` + resources + `}` + container + `}], "overhead": {"memory": "1Ki"}` + spec + `}}`)
	}
	original := template(amounts, "", "")
	enlarged := enlarge(original, func(object) {})
	for _, c := range []struct {
		other []byte
		alike bool
	}{
		{original, true},
		{template(amounts, `, "ports": [{"containerPort": 80}]`, ""), true},
		{template(amounts, "", `, "initContainers": [{"name": "free"}], "tolerations": []`), true},
		{template(`"limits": {"cpu": "1000m", "memory": 1024}`, "", ""), true},
		{[]byte(strings.ReplaceAll(string(original), "1Ki", "1.024k")), true},
		{template(`"requests": {"cpu": 2, "memory": "1Ki"}`, "", ""), false},
		{template(amounts+`, "limits": {"example.com/gpu": 1}`, "", ""), false},
		{template(amounts, "", `, "nodeSelector": {"a": "b"}`), false},
	} {
		if alike, matches := SameShape(original, c.other), EnlargedFrom(enlarged, c.other); alike != c.alike || matches != c.alike {
			t.Errorf("%s: got alike %t and matches %t", c.other, alike, matches)
		}
	}
}

// The copy is a cache's, and a write to its maps while another goroutine reads them would end the process.
func TestMirrorOnlyReadsThePods(t *testing.T) {
	pod := &unstructured.Unstructured{Object: object{
		"metadata": object{"labels": object{ManagedLabel: "true"}, "managedFields": []any{object{"manager": "a"}}},
		"spec":     object{"schedulingGates": []any{object{"name": Gate}}},
		"status":   object{"phase": "Pending"},
	}}
	copied, before := pod.DeepCopy(), string(jsondoc.Encode(pod.Object))
	if len(MirrorStatus(pod, copied, false)) == 0 {
		t.Error("the status was not mirrored")
	}
	for _, doc := range []*unstructured.Unstructured{pod, copied} {
		if after := string(jsondoc.Encode(doc.Object)); after != before {
			t.Errorf("%s became %s", before, after)
		}
	}
}

const invented = `"invented":{"large":9007199254740993,"nothing":null}`

// apply fails the test if the operations lose an invented field.
func apply(t *testing.T, doc []byte, change func(*unstructured.Unstructured) ([]write.Op, error)) []byte {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	decoded := new(unstructured.Unstructured)
	must(json.Unmarshal(doc, decoded))
	ops, err := change(decoded)
	must(err)
	patch, err := jsonpatch.DecodePatch(jsondoc.Encode(ops))
	must(err)
	patched, err := patch.Apply(doc)
	must(err)
	if len(ops) == 0 || strings.Count(string(patched), invented) != strings.Count(string(doc), invented) {
		t.Fatalf("%s became %s", doc, patched)
	}
	return patched
}

func TestAPodKeepsFieldsThatWeDoNotKnow(t *testing.T) {
	doc := []byte(strings.ReplaceAll(`{"kind": "Pod", @, "metadata": {"name": "a"},
		"spec": {@, "containers": [{@}], "tolerations": [{"key": "own", @}], "schedulingGates": [{"name": "example.com/own", @}]}}`, "@", invented))
	doc = apply(t, doc, func(pod *unstructured.Unstructured) ([]write.Op, error) { return ReadPod(pod).GateOnCreate("default") })
	doc = apply(t, doc, func(pod *unstructured.Unstructured) ([]write.Op, error) {
		return ReadPod(pod).Start(jobkind.Injection{NodeSelector: map[string]string{"a": "b"}, Tolerations: []corev1.Toleration{{Key: "added"}}})
	})
	if strings.Contains(string(doc), Gate) || !strings.Contains(string(doc), "added") {
		t.Errorf("the pod was not started: %s", doc)
	}
}

func TestAParentKeepsFieldsThatWeDoNotKnow(t *testing.T) {
	const template = `{@, "spec": {@, "containers": [{@}]}}`
	doc := []byte(strings.ReplaceAll(`{"kind": "Any", @, "metadata": {"name": "a"},
		"spec": {@, "template": `+template+`, "leaderWorkerTemplate": {@, "workerTemplate": `+template+`}}}`, "@", invented))
	for _, kind := range ParentKinds {
		marked := new(unstructured.Unstructured)
		err := json.Unmarshal(apply(t, doc, func(*unstructured.Unstructured) ([]write.Op, error) { return kind.Mark(doc, "default") }), marked)
		if err != nil || !kind.Read(marked).Marked {
			t.Errorf("the %s was not marked: %v", kind.GVK.Kind, err)
		}
	}
}

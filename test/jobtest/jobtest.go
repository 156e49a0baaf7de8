// Package jobtest starts, stops and edits jobs of any kind in memory, for the unit tests of job kinds.
package jobtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	_ "github.com/sluice/sluice/test/fixedseed"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/samples"
)

// Specimen is a sample with its compiled kind.
type Specimen struct {
	samples.Sample
	Compiled *jobkind.Kind
}

func SpecimenOf(t testing.TB, kindName string) Specimen {
	t.Helper()
	sample := samples.Of(kindName)
	kind, err := builtin.Kind(sample.Framework)
	if err != nil {
		t.Fatal(err)
	}
	return Specimen{sample, kind}
}

func ForEveryKind(t *testing.T, test func(*testing.T, Specimen)) {
	for _, sample := range samples.All() {
		t.Run(sample.Kind(), func(t *testing.T) { test(t, SpecimenOf(t, sample.Kind())) })
	}
}

func (s Specimen) Read(doc *unstructured.Unstructured) *jobkind.Job {
	job := s.Compiled.Read(doc)
	if job.NeedsRuntime() && job.Outcome == "" {
		job.Namespace = "team"                                                                                    // A sample has none, and a TrainingRuntime is found only in a namespace.
		job, _ = job.Complete(func(schema.GroupVersionKind, string, string) (*unstructured.Unstructured, error) { // This getter never fails.
			if s.Runtime == nil {
				return nil, nil
			}
			return &unstructured.Unstructured{Object: s.Runtime}, nil
		})
	}
	return job
}

func PointerTo(path string) jsondoc.Pointer { return strings.Split(path, "/")[1:] }

func FromYAML[T any](t rapid.TB, text string) (value T) {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = kjson.Unmarshal(encoded, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// Edited applies edits of the form "/path: value", with the value in YAML.
func Edited(t rapid.TB, doc *unstructured.Unstructured, edits ...string) *unstructured.Unstructured {
	t.Helper()
	for _, edit := range edits {
		path, value, _ := strings.Cut(edit, ": ")
		op := write.Op{Op: "add", Path: path, Value: FromYAML[any](t, value)}
		if PointerTo(path).Get(doc.Object) != nil {
			op.Op = "replace"
		}
		doc = Apply(t, doc, op)
	}
	return doc
}

func (s Specimen) Start(t rapid.TB, doc *unstructured.Unstructured, add func(jobkind.PodSet) jobkind.Injection) *unstructured.Unstructured {
	t.Helper()
	job := s.Read(doc)
	var injections []jobkind.Injection
	for _, podSet := range job.PodSets {
		injections = append(injections, add(podSet))
	}
	for range 2 {
		ops, final, err := job.Start(injections)
		if err != nil || job.Check() != nil {
			t.Fatal(err, job.Check())
		}
		doc = Apply(t, doc, ops...)
		if final {
			return doc
		}
		job = s.Read(doc)
	}
	t.Fatalf("two writes do not start %v", doc)
	return nil
}

func (s Specimen) Stop(t rapid.TB, doc *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	for job := s.Read(doc); !job.Stopped(); job = s.Read(doc) {
		_, ops := job.NextStop()
		if len(ops) == 0 {
			t.Fatalf("no step stops %v", doc)
		}
		doc = Apply(t, doc, ops...)
	}
	return doc
}

func (s Specimen) Waiting(t rapid.TB) *unstructured.Unstructured {
	doc := s.FromTheFuture()
	return Apply(t, doc, s.Compiled.ReadBrief(doc).SetSuspended(true)...)
}

// Summary describes a request, such as "head 1*[cpu=1 | cpu=500m]; workers 2*[cpu=2]".
func Summary(t testing.TB, job *jobkind.Job) string {
	t.Helper()
	if err := job.Check(); err != nil {
		t.Fatal(err)
	}
	var podSets []string
	for i, podSet := range job.Request().PodSets {
		var template corev1.PodTemplateSpec
		if err := json.Unmarshal(podSet.Template.Raw, &template); err != nil {
			t.Fatal(err)
		}
		var containers []string
		for _, container := range template.Spec.Containers {
			var amounts []string
			for _, name := range slices.Sorted(maps.Keys(container.Resources.Requests)) {
				amounts = append(amounts, fmt.Sprintf("%s=%s", name, new(container.Resources.Requests[name])))
			}
			containers = append(containers, strings.Join(amounts, " "))
		}
		text := fmt.Sprintf("%s %d*[%s]", podSet.Name, podSet.Count, strings.Join(containers, " | "))
		if left := job.PodSets[i].Remaining; left < podSet.Count {
			text += fmt.Sprintf(" %d left", left)
		}
		podSets = append(podSets, text)
	}
	return strings.Join(podSets, "; ")
}

func InPool(p jobkind.PodSet) jobkind.Injection {
	return jobkind.Injection{
		Annotations:  map[string]string{workload.NameAnnotation: "wl"},
		NodeSelector: map[string]string{"pool": p.Name}, Tolerations: []corev1.Toleration{{Key: "pool"}},
	}
}

func Apply(t rapid.TB, doc *unstructured.Unstructured, ops ...write.Op) *unstructured.Unstructured {
	t.Helper()
	must := func(text []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatalf("applying %v: %v", ops, err)
		}
		return text
	}
	patch, err := jsonpatch.DecodePatch(must(json.Marshal(ops)))
	must(nil, err)
	patched := new(unstructured.Unstructured)
	must(nil, kjson.Unmarshal(must(patch.Apply(must(json.Marshal(doc.Object)))), &patched.Object))
	return patched
}

func WantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got error %v, want %q", what, err, want)
	}
}

// Each key has one value, so that a template and an injection overlap without conflict.
func SomeKeys(t *rapid.T, name string) map[string]string {
	keys := map[string]string{}
	for _, key := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "x.io/b", "c~d", "~1"})).Draw(t, name) {
		keys[key] = "of-" + key
	}
	return keys
}

func SomeTolerations(t *rapid.T, name string) []corev1.Toleration {
	return rapid.SliceOfN(rapid.SampledFrom([]corev1.Toleration{
		{Key: "spot", Value: "yes"},
		{Key: "spot", Value: "yes", Operator: corev1.TolerationOpEqual},
		{Key: "gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1<<53 + 1))},
	}), 0, 3).Draw(t, name)
}

package jobkind

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/samples"
)

// specimen is a sample with its compiled kind.
type specimen struct {
	samples.Sample
	kind *Kind
}

func specimenOf(t testing.TB, kindName string) specimen {
	t.Helper()
	sample := samples.Of(kindName)
	kind, err := Builtin(sample.Framework)
	if err != nil {
		t.Fatal(err)
	}
	return specimen{sample, kind}
}

func forEveryKind(t *testing.T, test func(*testing.T, specimen)) {
	for _, sample := range samples.All() {
		t.Run(sample.Kind(), func(t *testing.T) { test(t, specimenOf(t, sample.Kind())) })
	}
}

func (s specimen) read(doc *unstructured.Unstructured) *Job {
	job := s.kind.Read(doc)
	if job.NeedsRuntime() && job.Outcome == "" {
		return job.withRuntime(s.Runtime, "the runtime")
	}
	return job
}

func pointerTo(path string) Pointer { return strings.Split(path, "/")[1:] }

func fromYAML[T any](t rapid.TB, text string) (value T) {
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

// edited applies edits of the form "/path: value", with the value in YAML.
func edited(t rapid.TB, doc *unstructured.Unstructured, edits ...string) *unstructured.Unstructured {
	t.Helper()
	for _, edit := range edits {
		path, value, _ := strings.Cut(edit, ": ")
		op := write.Op{Op: "add", Path: path, Value: fromYAML[any](t, value)}
		if pointerTo(path).get(doc.Object) != nil {
			op.Op = "replace"
		}
		doc = apply(t, doc, op)
	}
	return doc
}

func (s specimen) start(t rapid.TB, doc *unstructured.Unstructured, add func(PodSet) Injection) *unstructured.Unstructured {
	t.Helper()
	job := s.read(doc)
	var injections []Injection
	for _, podSet := range job.PodSets {
		injections = append(injections, add(podSet))
	}
	for range 2 {
		ops, final, err := job.Start(injections)
		if err != nil || job.Check() != nil {
			t.Fatal(err, job.Check())
		}
		if doc = apply(t, doc, ops...); final {
			return doc
		}
		job = s.read(doc)
	}
	t.Fatalf("two writes do not start %v", doc)
	return nil
}

func (s specimen) stop(t rapid.TB, doc *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	for job := s.read(doc); !job.Stopped(); job = s.read(doc) {
		_, ops := job.NextStop()
		if len(ops) == 0 {
			t.Fatalf("no step stops %v", doc)
		}
		doc = apply(t, doc, ops...)
	}
	return doc
}

func (s specimen) waiting(t rapid.TB) *unstructured.Unstructured {
	doc := s.FromTheFuture()
	return apply(t, doc, s.kind.glance(doc).SetSuspended(true)...)
}

// summary describes a request, such as "head 1*[cpu=1 | cpu=500m]; workers 2*[cpu=2]".
func summary(t testing.TB, job *Job) string {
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

func TestEveryKindHasASample(t *testing.T) {
	sampled := []string{"batch/job"}
	for _, sample := range samples.All() {
		sampled = append(sampled, sample.Framework)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(Frameworks())), slices.Sorted(slices.Values(sampled))); diff != "" {
		t.Error(diff)
	}
}

func TestPodSetsOfEveryKind(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		job := s.read(s.FromTheFuture())
		if err := job.Check(); err != nil {
			t.Fatal(err)
		}
		var got []samples.PodSet
		for i, podSet := range job.Request().PodSets {
			spec, _ := PodSpec(podSet.Template.Raw)
			got = append(got, samples.PodSet{Name: podSet.Name, Count: podSet.Count, CPU: spec.Containers[0].Resources.Requests.Cpu().String()})
			if picky := spec.NodeSelector["disk"] == "ssd"; picky != (i == 0) {
				t.Errorf("pod set %s has the node selector %v", podSet.Name, spec.NodeSelector)
			}
		}
		for i := range s.PodSets {
			s.PodSets[i].At = ""
		}
		if diff := cmp.Diff(s.PodSets, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestStatesOfEveryKind(t *testing.T) {
	type state struct {
		Outcome       string
		Active, Ready bool
	}
	wants := map[string]state{
		"new": {}, "stopped": {}, "starting": {Active: true}, "ready": {Active: true, Ready: true},
		"succeeded": {Outcome: workload.ReasonSucceeded}, "failed": {Outcome: workload.ReasonFailed},
	}
	forEveryKind(t, func(t *testing.T, s specimen) {
		s.Status["new"] = nil
		for name, status := range s.Status {
			doc := s.New()
			doc.Object["status"] = status
			job := s.read(apply(t, doc, s.kind.glance(doc).SetSuspended(false)...))
			if got := (state{job.Outcome, job.Active, job.PodsReady}); got != wants[name] || job.Unreadable != nil {
				t.Errorf("%s: got %+v (%v), want %+v", name, got, job.Unreadable, wants[name])
			}
			if strings.Contains(job.Message, "failed") != (name == "failed") {
				t.Errorf("%s: the message is %q", name, job.Message)
			}
		}
	})
}

func TestStartThenStopGivesBackTheSameJSONForEveryKind(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		rapid.Check(t, func(t *rapid.T) {
			before := s.waiting(t)
			for _, podSet := range s.PodSets {
				for _, field := range []string{"nodeSelector", "tolerations"} {
					place := jsondoc.At[object](before.Object, pointerTo(podSet.At)...)
					forms := []any{nil, someKeys(t, field)}
					if field == "tolerations" {
						forms[1] = append([]corev1.Toleration{}, someTolerations(t, field)...)
					}
					if form := rapid.IntRange(0, 2).Draw(t, field+" form"); place != nil && form < len(forms) {
						place[field] = forms[form]
					}
				}
			}
			if s.Kind() == "SparkApplication" && rapid.Bool().Draw(t, "shared selector") {
				jsondoc.At[object](before.Object, "spec")["nodeSelector"] = someKeys(t, "shared")
			}
			before = apply(t, before, s.kind.glance(before).SetSuspended(true)...)
			added := map[string]Injection{}
			started := s.start(t, before, func(p PodSet) Injection {
				added[p.Name] = Injection{
					Labels: someKeys(t, "labels"), Annotations: someKeys(t, "annotations"),
					NodeSelector: someKeys(t, "selector"), Tolerations: someTolerations(t, "tolerations"), Placed: rapid.Bool().Draw(t, "placed"),
				}
				added[p.Name].Labels["podset"] = p.Name // As in every real start.
				return added[p.Name]
			})
			for _, podSet := range s.PodSets {
				for key, value := range added[podSet.Name].NodeSelector {
					if jsondoc.At[string](started.Object, pointerTo(podSet.At).child("nodeSelector", key)...) != value {
						t.Fatalf("%s lacks the selector %s: %v", podSet.At, key, started)
					}
				}
			}
			if diff := cmp.Diff(s.read(before).Request(), s.read(started).Request()); diff != "" || s.read(started).Suspended {
				t.Fatalf("the start changed the request, or left the job suspended: %s", diff)
			}
			if diff := cmp.Diff(before, s.stop(t, started)); diff != "" {
				t.Fatalf("(-before +after):\n%s", diff)
			}
		})
	})
}

func inPool(p PodSet) Injection {
	return Injection{
		Annotations:  map[string]string{workload.NameAnnotation: "wl"},
		NodeSelector: map[string]string{"pool": p.Name}, Tolerations: []corev1.Toleration{{Key: "pool"}},
	}
}

func TestNoKindSendsOrOverwritesWhatIsNotOurs(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		doc := s.waiting(t)
		job := s.read(doc)
		startOps, _, _ := job.Start(slices.Repeat([]Injection{inPool(job.PodSets[0])}, len(job.PodSets)))
		doc = apply(t, s.start(t, doc, inPool), job.SetSuspended(true)...)
		_, stopOps := s.read(doc).NextStop()
		if sent := fmt.Sprint(startOps, stopOps); strings.Contains(sent, "invented") || !strings.Contains(sent, "pool") {
			t.Errorf("sent %s", sent)
		}
		_, _, err := job.Start(slices.Repeat([]Injection{{NodeSelector: map[string]string{"disk": "hdd"}}}, len(job.PodSets)))
		wantError(t, "Start", err, `nodeSelector[disk] is "ssd"`)
	})
}

func TestAStartByKueueIsTakenOverForEveryKind(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		before := s.waiting(t)
		wl := &kueue.Workload{Spec: s.read(before).Request()}
		wl.Status.Admission = new(kueue.Admission)
		workload.SetCondition(wl, workload.QuotaReserved, true, "Reserved", "", time.Now())
		running := s.start(t, before, inPool)
		running.SetAnnotations(nil)
		stopped := s.stop(t, apply(t, running, s.read(running).Inherit(wl)...))
		if text := fmt.Sprint(stopped); strings.Contains(text, "pool") || s.read(stopped).Check() != nil {
			t.Errorf("stopped as %s (%v)", text, s.read(stopped).Check())
		}
	})
}

package jobkind_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/test/jobtest"
)

const plainJob = `{"metadata": {"name": "name", "uid": "uid", "labels": {"kueue.x-k8s.io/queue-name": "main"}},
	"spec": {"suspend": true, "parallelism": 4, "completions": 4, "template": {"spec": {"containers": [{"name": "c"}]}}}}`

func batchKind(t testing.TB) *jobkind.Kind {
	t.Helper()
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	return kind
}

// jobWith returns the plain Job with edits, which are merge patches in YAML.
func jobWith(t testing.TB, edits ...string) *unstructured.Unstructured {
	t.Helper()
	text := []byte(plainJob)
	for _, edit := range edits {
		patch, err := yaml.YAMLToJSON([]byte(edit))
		if err == nil {
			text, err = jsonpatch.MergePatch(text, patch)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	doc := new(unstructured.Unstructured)
	if err := kjson.Unmarshal(text, &doc.Object); err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestReadingABatchJob(t *testing.T) {
	type state struct {
		Outcome, Message string
		Active, Ready    bool
		Count, Remaining int32
	}
	kind := batchKind(t)
	for edit, want := range map[string]state{
		`{}`:                          {Count: 4, Remaining: 4},
		`{spec: {completions: 2}}`:    {Count: 2, Remaining: 2},
		`{spec: {completions: null}}`: {Count: 4, Remaining: 4},
		`{spec: {suspend: false}, status: {active: 4, ready: 3}}`:                                                      {Active: true, Count: 4, Remaining: 4},
		`{spec: {suspend: false, completions: 10}, status: {active: 2, succeeded: 8}}`:                                 {Active: true, Ready: true, Count: 4, Remaining: 2},
		`{spec: {suspend: false}, status: {ready: 3, uncountedTerminatedPods: {succeeded: [a]}}}`:                      {Ready: true, Count: 4, Remaining: 3},
		`{spec: {suspend: false, completionMode: Indexed}, status: {ready: 2, failedIndexes: "0,3"}}`:                  {Ready: true, Count: 4, Remaining: 2},
		`{spec: {completionMode: Indexed}, status: {completedIndexes: "0,3-9,11", failedIndexes: "1"}}`:                {Count: 4, Remaining: 1},
		`{status: {conditions: [{type: Complete, status: "False"}]}}`:                                                  {Count: 4, Remaining: 4},
		`{status: {conditions: [{type: Complete, status: "True"}]}}`:                                                   {Outcome: "Succeeded"},
		`{status: {conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", message: oh}]}}`: {Outcome: "Failed", Message: "oh"},
	} {
		job := kind.Read(jobWith(t, edit))
		got := state{Outcome: job.Outcome, Message: job.Message, Active: job.Active, Ready: job.PodsReady}
		for _, podSet := range job.PodSets {
			got.Count, got.Remaining = podSet.Count, podSet.Remaining
		}
		if diff := cmp.Diff(want, got); diff != "" || job.Unreadable != nil {
			t.Errorf("%s: error %v, diff (-want +got):\n%s", edit, job.Unreadable, diff)
		}
	}
}

func TestWorkloadName(t *testing.T) {
	kind := batchKind(t)
	if got := kind.Read(jobWith(t)).WorkloadName(); got != "job-name-ef3a1" {
		t.Errorf("got %s, want Kueue's job-name-ef3a1", got)
	}
	for length := 238; length <= 245; length++ {
		name := kind.Read(jobWith(t, fmt.Sprintf("metadata: {name: %s.bbbbbbb}", strings.Repeat("a", length)))).WorkloadName()
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			t.Errorf("%s: %v", name, problems)
		}
	}
}

func label(key, value string) string {
	return fmt.Sprintf("metadata: {labels: {kueue.x-k8s.io/%s: %s}}", key, value)
}

func annotation(key, value string) string {
	return fmt.Sprintf("metadata: {annotations: {kueue.x-k8s.io/%s: %q}}", key, value)
}

func TestCheck(t *testing.T) {
	kind := batchKind(t)
	for edit, want := range map[string]string{
		`{}`:                                   "",
		label("queue-name", "Main_1"):          "must be an object's name",
		label("max-exec-time-seconds", `"60"`): "",
		label("max-exec-time-seconds", `"0"`):  "whole number of seconds",
		`metadata: {annotations: {sluice.dev/after: job/a, kueue.x-k8s.io/prebuilt-workload-name: w}}`: "put it on that Workload",
		label("max-exec-time-seconds", "1d"):                                                                     "whole number of seconds",
		label("max-exec-time-seconds", `"3000000000"`):                                                           "whole number of seconds",
		annotation("admission-gated-by", "example.com/a , example.com/b"):                                        "",
		annotation("admission-gated-by", "  "):                                                                   "",
		annotation("admission-gated-by", "approver"):                                                             `has the item "approver"`,
		annotation("admission-gated-by", "example.com/a,"):                                                       `has the item ""`,
		annotation("admission-gated-by", "example.com/a, example.com/a"):                                         "twice",
		annotation("admission-gated-by", "a.io/"+strings.Repeat("a", 59)):                                        "at most 63",
		annotation("job-min-parallelism", "3"):                                                                   "",
		annotation("job-min-parallelism", "4"):                                                                   "below the job's 4 pods",
		annotation("job-completions-equal-parallelism", "true"):                                                  "Indexed",
		annotation("job-completions-equal-parallelism", "yes"):                                                   "true or false",
		annotation("elastic-job", "true"):                                                                        "",
		`metadata: {annotations: {sluice.dev/min-pods: "2"}}`:                                                    "needs the annotation kueue.x-k8s.io/elastic-job",
		`metadata: {annotations: {sluice.dev/min-pods: "2", kueue.x-k8s.io/elastic-job: "true"}}`:                "",
		`metadata: {annotations: {sluice.dev/min-pods: "0", kueue.x-k8s.io/elastic-job: "true"}}`:                "a whole number above 0",
		`metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: "2", kueue.x-k8s.io/elastic-job: "true"}}`: "cannot be used together",
		annotation("prebuilt-workload-name", "A B"):                                                              "must be an object's name",
		`spec: {template: {` + annotation("podset-group-name", "rack") + `}}`:                                    "podset-group-name",
		`spec: {managedBy: kueue.x-k8s.io/multikueue}`:                                                           "",
		`spec: {template: 3}`:                                 "spec.template is not a pod template",
		`spec: {parallelism: many}`:                           "podSets[0].count",
		`metadata: {annotations: {sluice.dev/injected: "{"}}`: "damaged",
		`spec: {template: {spec: {overhead: {cpu: "-1"}}}}`:   "spec.overhead[cpu]",
	} {
		jobtest.WantError(t, edit, kind.Read(jobWith(t, edit)).Check(), want)
	}
}

func TestAJobIsNotRefusedForItsShape(t *testing.T) {
	kind := batchKind(t)
	for edit, want := range map[string]string{
		`{}`:                          "",
		label("queue-name", "Main_1"): "must be an object's name",
		annotation("admission-gated-by", "approver"): "admission-gated-by",
	} {
		for _, shape := range []string{`spec: {template: 3}`, `spec: {template: {spec: {containers: one}}}`} {
			job := kind.Read(jobWith(t, shape, edit))
			jobtest.WantError(t, shape+" with "+edit, job.Refusal(), want)
		}
	}
	jobtest.WantError(t, "a damaged record", kind.Read(jobWith(t, `metadata: {annotations: {sluice.dev/injected: "{"}}`)).Refusal(), "damaged")
}

func TestCheckEdit(t *testing.T) {
	const running = `{spec: {suspend: false}, metadata: {annotations: {sluice.dev/injected: "{}"}}}`
	const suspend = `spec: {suspend: true}`
	gates := func(value string) string { return annotation("admission-gated-by", value) }
	kind := batchKind(t)
	for _, c := range []struct {
		old, edit []string
		want      string
	}{
		{nil, []string{label("queue-name", "other")}, ""},
		{nil, []string{label("queue-name", "null")}, ""},
		{[]string{running}, []string{label("queue-name", "other")}, "only if spec.suspend is true"},
		{[]string{running}, []string{label("queue-name", "other"), suspend}, ""},
		{[]string{running}, []string{label("queue-name", "null"), suspend}, "cannot be removed"},
		{[]string{label("priority-class", "low")}, []string{label("priority-class", "null")}, "cannot be removed"},
		{[]string{running}, []string{label("priority-class", "low")}, "cannot be added"},
		{[]string{running, label("priority-class", "low")}, []string{label("priority-class", "high")}, ""},
		{[]string{running}, []string{label("max-exec-time-seconds", `"5"`), suspend}, "max-exec-time-seconds cannot change"},
		{[]string{running}, []string{label("prebuilt-workload-name", "w")}, "prebuilt-workload-name cannot change"},
		{[]string{running}, []string{"metadata: {annotations: null}"}, "written only by Sluice"},
		{[]string{running}, []string{"spec: {parallelism: 3}"}, ""},
		{[]string{running, annotation("job-min-parallelism", "2")}, []string{"spec: {parallelism: 3}"}, "size of a job"},
		{[]string{gates("a.io/a,a.io/b")}, []string{gates("a.io/b, a.io/a")}, ""},
		{[]string{gates("a.io/a,a.io/b")}, []string{gates("")}, ""},
		{[]string{gates("a.io/a")}, []string{gates("a.io/b")}, `"a.io/b" cannot be added`},
		{nil, []string{gates("a.io/a")}, "cannot be added"},
	} {
		edited := kind.Read(jobWith(t, append(c.old, c.edit...)...))
		jobtest.WantError(t, fmt.Sprint(c.old, " then ", c.edit), edited.CheckEdit(kind.Read(jobWith(t, c.old...))), c.want)
	}
}

func TestCompileNamesEveryFault(t *testing.T) {
	_, err := jobkind.Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{Suspend: "spec.paused", Active: "1 + 1", PodSets: []v1alpha1.PodSetSource{
		{Template: "/t", Count: "job."}, {Template: "/status/t", Count: "item.size"},
	}}})
	for _, want := range []string{"spec.suspend", "spec.active: has type int", "spec.podSets[0].count", "spec.podSets[1].template",
		"spec.podSets[1].count: undeclared reference to 'item', at column 1 of item.size"} {
		jobtest.WantError(t, "Compile", err, want)
	}
	_, err = jobkind.Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{Suspend: "/spec/roles/0/paused"}})
	jobtest.WantError(t, "Compile", err, `spec.suspend: "/spec/roles/0/paused" has a list index`)
}

func TestACostlyExpressionIsCutShort(t *testing.T) {
	kind, err := jobkind.Compile(&v1alpha1.JobKind{ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com"}, Spec: v1alpha1.JobKindSpec{
		PodSets: []v1alpha1.PodSetSource{{Name: "main", Template: "/spec/template"}},
		Suspend: "/spec/suspend", Active: "job.list.all(a, job.list.all(b, job.list.all(c, a + b + c >= 0)))",
	}})
	if err != nil {
		t.Fatal(err)
	}
	job := kind.Read(jobWith(t, "list: ["+strings.Repeat("1,", 999)+"1]"))
	jobtest.WantError(t, "Read", job.Unreadable, "cost limit")
	if !job.Active {
		t.Error("a job whose pods cannot be counted is taken to have none")
	}
}

func BenchmarkRead(b *testing.B) {
	kind, doc := batchKind(b), jobWith(b, `{spec: {suspend: false}, status: {active: 4, ready: 4, conditions: [{type: Suspended, status: "False"}]}}`)
	for b.Loop() {
		kind.Read(doc)
	}
}

// object is a decoded JSON object.
type object = map[string]any

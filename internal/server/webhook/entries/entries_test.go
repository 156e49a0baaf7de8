package entries

import (
	"os"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// A check that the shipped conditions leave out would never be made.
func TestTheShippedEntriesMatchWhatTheDescriptorChecks(t *testing.T) {
	text, err := os.ReadFile("../../../../manifests/base/webhooks.yaml")
	if err != nil {
		t.Fatal(err)
	}
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var config registrationv1.MutatingWebhookConfiguration
		if err := yaml.UnmarshalStrict([]byte(document), &config); err != nil {
			t.Fatal(err)
		}
		shipped := config.Webhooks[0]
		want := jobEntry(shipped, shipped.Name, jobSubject(kind), metav1.LabelSelectorOpExists, config.Name == MutatingName)
		if diff := cmp.Diff(want, shipped); diff != "" {
			t.Errorf("%s (-want +shipped):\n%s", config.Name, diff)
		}
	}
}

func TestAnOddKeyIsQuotedInCEL(t *testing.T) {
	want := `object.?spec[?"a\"] || b"] != oldObject.?spec[?"a\"] || b"]`
	if got := fieldChanges(jsondoc.Pointer{"spec", `a"] || b`}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAMisplacedLabelCallsTheOperator(t *testing.T) {
	env, err := cel.NewEnv(cel.OptionalTypes(), cel.Variable("object", cel.DynType))
	if err != nil {
		t.Fatal(err)
	}
	checked, issues := env.Compile(namesQueueElsewhere())
	if issues.Err() != nil {
		t.Fatal(issues.Err())
	}
	program, err := env.Program(checked)
	if err != nil {
		t.Fatal(err)
	}
	for _, shape := range []string{
		"metadata: {annotations: {$: main}}",
		"metadata: {labels: {$: main}}",
		"spec: {template: T}",
		"spec: {replicatedJobs: [{}, {template: {spec: {template: T}}}]}",
		"spec: {runPolicy: {}, pytorchReplicaSpecs: {Master: {}, Worker: {template: T}}}",
		"spec: {headGroupSpec: {template: T}}",
		"spec: {rayClusterSpec: {workerGroupSpecs: [{template: T}]}}",
		"spec: {leaderWorkerTemplate: {workerTemplate: T}}",
	} {
		for key, want := range map[string]bool{
			workload.QueueLabel: true, "kueue.k8s.io/queue_name": true, "Keue.x-k8s.io/queueName": true,
			"team": false, "queue-name": false, "scheduling.volcano.sh/queue-name": false, "jobset.x-k8s.io/name": false,
		} {
			object := map[string]any{"metadata": map[string]any{}}
			text := strings.ReplaceAll(strings.ReplaceAll(shape, ": T", ": {metadata: {labels: {$: main}}}"), "$", key)
			if err := yaml.Unmarshal([]byte(text), &object); err != nil {
				t.Fatal(err)
			}
			if got, _, err := program.Eval(map[string]any{"object": object}); err != nil || got.Value() != want {
				t.Errorf("%s: got %v and %v, want %t", text, got, err, want)
			}
		}
	}
}

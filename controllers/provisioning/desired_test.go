package provisioning

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// reserved has the pod sets a, b, c and so on, with 1, 2, 4 and so on pods.
func reserved(t *testing.T, specs ...string) *kueue.Workload {
	t.Helper()
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Status: kueue.WorkloadStatus{Admission: &kueue.Admission{}}}
	for i, spec := range specs {
		wl.Spec.PodSets = append(wl.Spec.PodSets, kueue.PodSet{
			Name: string(rune('a' + i)), Count: 1 << i, Template: runtime.RawExtension{Raw: toJSON(t, "spec: {"+spec+"}")},
		})
	}
	return wl
}

func TestWhichPodsAreAskedFor(t *testing.T) {
	const (
		cpu     = "containers: [{image: x, resources: {requests: {cpu: 1}}}]"
		sameCPU = "containers: [{image: z, resources: {limits: {cpu: 1000m}}}]"
		gpu     = "initContainers: [{resources: {limits: {example.com/gpu: 1}}}], " + cpu
		apart   = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host}]}}, " + cpu
	)
	spot := map[string][]*kueue.ResourceFlavor{"b": {{Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"spot": "yes"}}}}}
	type config = kueue.ProvisioningRequestConfigSpec
	identical, alike := config{PodSetMergePolicy: kueue.IdenticalPodTemplates}, config{PodSetMergePolicy: kueue.IdenticalWorkloadSchedulingRequirements}
	for name, test := range map[string]struct {
		specs    []string
		config   config
		flavors  map[string][]*kueue.ResourceFlavor
		admitted []kueue.PodSetAssignment
		want     string
	}{
		"no policy":           {specs: []string{cpu, cpu}, want: "a=1 b=2 for [a b]"},
		"identical templates": {specs: []string{cpu, sameCPU, cpu}, config: identical, want: "a=5 b=2 for [a b c]"},
		"identical needs":     {specs: []string{cpu, sameCPU, gpu, apart}, config: alike, want: "a=3 c=4 d=8 for [a b c d]"},
		"another flavor":      {specs: []string{cpu, cpu}, config: alike, flavors: spot, want: "a=1 b=2 for [a b]"},
		"managed resources":   {specs: []string{cpu, gpu}, config: config{ManagedResources: []corev1.ResourceName{"example.com/gpu"}}, want: "b=2 for [b]"},
		"charged devices": {specs: []string{cpu, cpu}, config: config{ManagedResources: []corev1.ResourceName{"gpus"}}, want: "b=2 for [b]",
			admitted: []kueue.PodSetAssignment{{Name: "b", Flavors: map[corev1.ResourceName]string{"gpus": "f"}}}},
		"other claims": {specs: []string{cpu + ", resourceClaims: [{resourceClaimTemplateName: one}]", cpu + ", resourceClaims: [{resourceClaimTemplateName: two}]"},
			config: alike, want: "a=1 b=2 for [a b]"},
		"admitted counts": {specs: []string{cpu, cpu, cpu}, want: "a=1 c=3 for [a c]",
			admitted: []kueue.PodSetAssignment{{Name: "b", Count: new(int32(0))}, {Name: "c", Count: new(int32(3))}}},
	} {
		wl := reserved(t, test.specs...)
		wl.Status.Admission.PodSetAssignments = test.admitted
		d, err := desiredFor(wl, &kueue.AdmissionCheckState{Name: "check"}, &test.config, test.flavors)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, pods := range d.spec.PodSets {
			got += fmt.Sprintf("%s=%d ", strings.TrimPrefix(pods.Template.Name, "ppt-w-check-1-"), pods.Count)
		}
		got += fmt.Sprint("for ", d.podSets)
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestTemplateKeepsWhatItDoesNotKnow(t *testing.T) {
	flavor := &kueue.ResourceFlavor{Spec: kueue.ResourceFlavorSpec{
		NodeLabels: map[string]string{"pool": "gpu"}, Tolerations: []corev1.Toleration{{Key: "own"}, {Key: "gpu"}},
	}}
	raw := toJSON(t, `spec: {future: 9007199254740993, tolerations: [{key: own}], schedulingGates: [{name: a}], volumes: [{name: here}],
  containers: [{future: 1, volumeMounts: [{name: claimed}, {name: here}], resources: {requests: {cpu: 1}, limits: {cpu: 2, memory: 1Gi, example.com/gpu: 1}}}], resources: {limits: {cpu: 4}}}`)
	spec, err := jobkind.PodSpec(raw)
	if err != nil {
		t.Fatal(err)
	}
	stored, err := cost.StoredPod(spec, cost.Surroundings{})
	if err != nil {
		t.Fatal(err)
	}
	got := templateFor(raw, stored, []*kueue.ResourceFlavor{flavor})
	want := toJSON(t, `spec: {future: 9007199254740993, tolerations: [{key: own}, {key: gpu}], nodeSelector: {pool: gpu}, volumes: [{name: here}],
  containers: [{future: 1, image: unspecified, volumeMounts: [{name: here}], resources: {requests: {cpu: 1, memory: 1Gi, example.com/gpu: 1}, limits: {cpu: 2, memory: 1Gi, example.com/gpu: 1}}}],
  resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: 4}}}`)
	if diff := cmp.Diff(string(want), string(jsondoc.Encode(got))); diff != "" {
		t.Error(diff)
	}
}

func TestLongNamesStayValidAndApart(t *testing.T) {
	for _, name := range []string{strings.Repeat("a", 253), strings.Repeat("a", 246) + ".b"} {
		first, second := shortened(name+"-1"), shortened(name+"-2")
		if problems := validation.IsDNS1123Subdomain(first); len(problems) > 0 || first == second {
			t.Errorf("got %s and %s: %v", first, second, problems)
		}
	}
}

func TestARequestServesOneReservation(t *testing.T) {
	wl, config := reserved(t, "containers: [{}]"), &kueue.ProvisioningRequestConfigSpec{ProvisioningClassName: "class"}
	check := &kueue.AdmissionCheckState{Name: "check"}
	before, _ := desiredFor(wl, check, config, nil)
	made := &request{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{digestAnnotation: before.digest}}, Spec: before.spec}
	wl.Status.SchedulingStats = &kueue.SchedulingStats{Evictions: []kueue.EvictionCount{{Reason: "Preempted", Count: 1}}}
	after, _ := desiredFor(wl, check, config, nil)
	got := []bool{before.isMetBy(made), after.isMetBy(made), after.isMetBy(&request{Spec: before.spec}), after.isMetBy(&request{Spec: requestSpec{Class: "other"}})}
	if diff := cmp.Diff([]bool{true, false, true, false}, got); diff != "" {
		t.Errorf("its own, one from before an eviction, Kueue's, and Kueue's of another class: %s", diff)
	}
}

func TestRetriesDoubleUpToTheLimit(t *testing.T) {
	endless := &kueue.ProvisioningRequestConfigSpec{RetryStrategy: &kueue.ProvisioningRetryStrategy{BackoffLimitCount: new(int32(math.MaxInt32))}}
	for retries, want := range map[int32]int32{0: 60, 1: 120, 4: 960, 5: 1800, 1000: 1800} {
		check := &kueue.AdmissionCheckState{RetryCount: &retries}
		new(plan).retry(check, endless, "")
		if check.State != kueue.CheckRetry || *check.RequeueAfterSeconds != want {
			t.Errorf("after %d retries got %s in %d s, want Retry in %d s", retries, check.State, *check.RequeueAfterSeconds, want)
		}
	}
	check := &kueue.AdmissionCheckState{RetryCount: new(int32(3))}
	new(plan).retry(check, nil, "")
	if check.State != kueue.CheckRejected {
		t.Errorf("the fourth failure gives %s", check.State)
	}
}

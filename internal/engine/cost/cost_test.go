package cost

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/yaml"
)

func TestPerPod(t *testing.T) {
	for name, c := range map[string]struct{ pod, around, rules, want, problem string }{
		"sidecars add up, and count beside a later init container": {
			pod: `{containers: [{resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 2}}}],
				initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 5}}}], overhead: {cpu: 250m}}`,
			around: `{Lenient: true}`, want: `{cpu: 6250m}`,
		},
		"an init container before the sidecar runs alone": {
			pod: `{containers: [{resources: {requests: {cpu: 1}}}],
				initContainers: [{resources: {requests: {cpu: 5}}}, {restartPolicy: Always, resources: {requests: {cpu: 1}}}]}`,
			want: `{cpu: "5"}`,
		},
		"the RuntimeClass gives the overhead": {
			pod: `{containers: [{resources: {requests: {cpu: 1}}}]}`, around: `{RuntimeClass: {overhead: {podFixed: {cpu: 250m}}}}`, want: `{cpu: 1250m}`,
		},
		"and the pod may have no other": {
			pod: `{containers: [{}], overhead: {memory: 1Mi}}`, around: `{RuntimeClass: {overhead: {podFixed: {cpu: 250m}}}}`, want: `{memory: 1Mi}`,
			problem: "spec.overhead must be left out, or be that of the pod's RuntimeClass",
		},
		"a limit stands in for a request": {
			pod: `{containers: [{resources: {limits: {cpu: 2, x.io/gpu: 1}, requests: {x.io/gpu: 1}}}]}`, want: `{cpu: "2", x.io/gpu: "1"}`,
		},
		"a limit comes before a default request": {
			pod:    `{containers: [{resources: {limits: {cpu: 4}}}]}`,
			around: `{LimitRanges: [{spec: {limits: [{type: Container, defaultRequest: {cpu: 1}, default: {cpu: 1}}]}}]}`,
			want:   `{cpu: "4"}`,
		},
		"of two defaults the larger is charged, unless it would be refused": {
			pod: `{containers: [{}]}`,
			around: `{LimitRanges: [{spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}},
				{spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}},
				{spec: {limits: [{type: Container, defaultRequest: {cpu: 3}}, {type: Pod, max: {cpu: 2}}]}}], Lenient: true}`,
			want: `{cpu: "2"}`,
		},
		"up to 1.36, a pod-level limit comes before a default request": {
			pod:    `{resources: {limits: {cpu: 4}}, containers: [{}]}`,
			around: `{LimitRanges: [{spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}]}`, want: `{cpu: "4"}`,
		},
		"from 1.37 on, it comes after": {
			pod:    `{resources: {limits: {cpu: 4}}, containers: [{}]}`,
			around: `{LimitRanges: [{spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}], LatePodLevelDefaults: true}`, want: `{cpu: "1"}`,
		},
		"a device needs a limit": {
			pod: `{containers: [{resources: {requests: {x.io/gpu: 1}}}]}`, want: `{x.io/gpu: "1"}`,
			problem: "containers[0] requests 1 x.io/gpu, and must have the same amount as its limit",
		},
		"a page size that would take minutes to parse": {
			pod: `{containers: [{resources: {limits: {cpu: 1, hugepages-1e-999999999: 1}}}]}`, want: `{cpu: "1", hugepages-1e-999999999: "1"}`,
			problem: "containers[0] asks for 1 hugepages-1e-999999999, which is not a whole number of pages",
		},
		"a limit that the user never wrote": {
			pod:    `{containers: [{resources: {requests: {cpu: 2}}}]}`,
			around: `{LimitRanges: [{metadata: {name: r}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}]}`, want: `{cpu: "2"}`,
			problem: `containers[0] requests 2 cpu, above its limit of 1, which is the default in LimitRange "r"`,
		},
		"pod-level requests replace cpu and memory only": {
			pod:  `{resources: {requests: {cpu: 8}}, containers: [{resources: {limits: {cpu: 1, memory: 1Gi, x.io/gpu: 1}}}]}`,
			want: `{cpu: "8", memory: 1Gi, x.io/gpu: "1"}`,
		},
		"fractions are rounded up": {
			pod: `{containers: [{resources: {requests: {cpu: 1500u, memory: 1.1Gi}}}]}`, want: `{cpu: 2m, memory: "1181116007"}`,
		},
		"an excluded resource is not transformed": {
			pod:   `{containers: [{resources: {limits: {cpu: 1, x.io/a: 1}}}]}`,
			rules: `{ExcludePrefixes: [x.io/], Transformations: [{Input: x.io/a, Outputs: {credits: 1}}]}`,
			want:  `{cpu: "1"}`,
		},
		"transformations make one pass, and add to a direct request": {
			pod: `{containers: [{resources: {requests: {mig: 2, cpu: 500m, credits: 1}}}]}`, around: `{Lenient: true}`,
			rules: `{Transformations: [{Input: mig, Replace: true, Outputs: {credits: 10, gpu: 1}}, {Input: cpu, Outputs: {credits: 4}},
				{Input: gpu, Outputs: {credits: 100}}]}`,
			want: `{cpu: 500m, credits: "23", gpu: "2"}`,
		},
		"multiplyBy scales the outputs, and a negative sum is 0": {
			pod: `{containers: [{resources: {requests: {vgpu: 2, vmem: 100, other: 3, debt: 1}}}]}`, around: `{Lenient: true}`,
			rules: `{Transformations: [{Input: vmem, MultiplyBy: vgpu, Outputs: {total: 1}},
				{Input: other, Replace: true, MultiplyBy: absent, Outputs: {debt: -5, single: 1}}]}`,
			want: `{vgpu: "2", vmem: "100", total: "200", single: "3", debt: "1"}`,
		},
		"an excluded resource still multiplies": {
			pod:   `{containers: [{resources: {limits: {x.io/shares: 20, free.io/cards: 2}}}]}`,
			rules: `{ExcludePrefixes: [free.io/], Transformations: [{Input: x.io/shares, Replace: true, MultiplyBy: free.io/cards, Outputs: {total: 1}}]}`,
			want:  `{total: "40"}`,
		},
		"a request above its limit": {
			pod: `{containers: [{resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]}`, want: `{cpu: "2"}`,
			problem: "containers[0] requests 2 cpu, above its limit of 1",
		},
		"a limit above the range": {
			pod:    `{initContainers: [{resources: {requests: {cpu: 1}, limits: {cpu: 4}}}]}`,
			around: `{LimitRanges: [{metadata: {name: r}, spec: {limits: [{type: Container, max: {cpu: 2, gpu: 1}}]}}]}`, want: `{cpu: "1"}`,
			problem: `initContainers[0] asks for 4 cpu, above the maximum of 2 in LimitRange "r"`,
		},
		"a pod below the range": {
			pod:    `{containers: [{resources: {requests: {cpu: 1}}}]}`,
			around: `{LimitRanges: [{metadata: {name: r}, spec: {limits: [{type: Pod, min: {cpu: 2}}]}}]}`, want: `{cpu: "1"}`,
			problem: `the pod asks for 1 cpu, below the minimum of 2 in LimitRange "r"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := decode[corev1.PodSpec](t, c.pod)
			charged, err := decode[Rules](t, c.rules).PerPod(&spec, decode[Surroundings](t, c.around))
			got := map[corev1.ResourceName]string{}
			for name, amount := range charged {
				got[name] = new(amount.Quantity(name)).String()
			}
			if diff := cmp.Diff(decode[map[corev1.ResourceName]string](t, c.want), got); diff != "" {
				t.Errorf("the charge differs (-want +got):\n%s", diff)
			}
			if (err == nil) != (c.problem == "") || err != nil && err.Error() != c.problem {
				t.Errorf("got the problem %v, want %q", err, c.problem)
			}
			if diff := cmp.Diff(decode[corev1.PodSpec](t, c.pod), spec); diff != "" {
				t.Errorf("the pod was changed:\n%s", diff)
			}
		})
	}
}

func TestNoRuleChangesWhatAPodTakesOfItsNode(t *testing.T) {
	spec := decode[corev1.PodSpec](t, `{containers: [{resources: {limits: {cpu: 4}}}]}`)
	around := decode[Surroundings](t, `{RuntimeClass: {overhead: {podFixed: {cpu: 250m}}}, LimitRanges: [{spec: {limits: [{type: Container, defaultRequest: {cpu: 1, memory: 9}}]}}]}`)
	if got := OnNode(&spec, around); got["cpu"] != 4250 || got["memory"] != 9 {
		t.Errorf("got %v, want 4250 millicores and 9 bytes", got)
	}
}

func TestWhichReleasesDefaultPodLevelResourcesLate(t *testing.T) {
	for server, want := range map[version.Info]bool{
		{GitVersion: "v1.36.4-gke.100"}:                                    false,
		{GitVersion: "v1.37.0-eks-1a2b3c"}:                                 true,
		{GitVersion: "v1.37.2", EmulationMajor: "1", EmulationMinor: "36"}: false,
		{GitVersion: "v1.38.0", EmulationMajor: "1", EmulationMinor: "37"}: true,
		{}: false,
	} {
		if got := DefaultsPodLevelLate(&server); got != want {
			t.Errorf("%#v: got %t", server, got)
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

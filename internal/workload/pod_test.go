package workload

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestPodProblemsNameTheField(t *testing.T) {
	requests := func(amounts string) string {
		return `{"spec":{"containers":[{},{"resources":{"requests":` + amounts + `}}]}}`
	}
	for template, want := range map[string]string{
		requests(`{"cpu":"-1"}`):               "spec.containers[1].resources.requests[cpu]: -1 is negative",
		requests(`{"memory":"2GB"}`):           `spec.containers[1].resources.requests[memory]: "2GB" is not a quantity`,
		requests(`{"cpu":"1e1.5"}`):            "requests[cpu]: \"1e1.5\" is not a quantity",
		requests(`{"cpu":"1e-999999999"}`):     "requests[cpu]: must have at most 64 characters and an exponent below 100",
		requests(`{"pods":1}`):                 "requests[pods]: cannot be requested",
		`{"spec":{"overhead":{"cpu":[]}}}`:     "spec.overhead[cpu]",
		`{"spec":{"containers":"none"}}`:       "spec.containers",
		`{"spec":{"tolerations":[{"key":1}]}}`: "tolerations.key",
	} {
		pod, err := ReadPod([]byte(template))
		if err == nil {
			_, err = pod.Spec()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", template, err, want)
		}
	}
}

func TestPodLeavesOutWhatAdmissionDoesNotRead(t *testing.T) {
	encode := func(template string) string {
		pod, err := ReadPod([]byte(template))
		if err != nil {
			t.Fatal(err)
		}
		encoded, err := json.Marshal(pod)
		if err != nil {
			t.Fatal(err)
		}
		return string(encoded)
	}
	plain := encode(`{"spec":{"containers":[{"resources":{"requests":{"cpu":"1"}}}]}}`)
	dressed := encode(`{"metadata":{"labels":{"job":"x"}},"spec":{"affinity":{"podAffinity":{}},
		"containers":[{"name":"a","env":7,"resources":{"requests":{"cpu":"1"},"Requests":{"cpu":"0"}}}]}}`)
	if plain != dressed {
		t.Errorf("%s differs from %s", dressed, plain)
	}
}

package live

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestHealth(t *testing.T) {
	const (
		two      = "containers: [{name: a}, {name: b}]"
		never    = "restartPolicy: Never, " + two
		sidecar  = never + ", initContainers: [{name: s, restartPolicy: Always}]"
		withInit = never + ", initContainers: [{name: i}]"
		gated    = never + ", readinessGates: [{conditionType: example.com/gate}]"

		aDone    = "{name: a, state: {terminated: {exitCode: 0}}}"
		bReady   = "{name: b, ready: true, state: {running: {}}}"
		oneDone  = "phase: Running, containerStatuses: [" + aDone + ", " + bReady + "]"
		bothDone = "phase: Running, containerStatuses: [" + aDone + ", {name: b, state: {terminated: {exitCode: 0}}}]"
		ready    = `phase: Running, conditions: [{type: Ready, status: "True"}]`
	)
	rule := func(operator, values string) string {
		return "restartPolicy: Never, containers: [{name: b}, {name: a, restartPolicy: Never, restartPolicyRules: " +
			"[{action: Restart, exitCodes: {operator: " + operator + ", values: " + values + "}}]}]"
	}
	for name, test := range map[string]struct {
		metadata, spec, status string
		want                   Health
	}{
		"unscheduled":             {"", never, "phase: Pending", Unhealthy},
		"ready":                   {"", never, ready, Healthy},
		"ready, but deleted":      {`deletionTimestamp: "2026-01-01T00:00:00Z"`, never, ready, Unhealthy},
		"one container is done":   {"", never, oneDone, Healthy},
		"done under OnFailure":    {"", "restartPolicy: OnFailure, " + two, oneDone, Healthy},
		"it will be restarted":    {"", "restartPolicy: Always, " + two, oneDone, Unhealthy},
		"its own policy is Never": {"", "restartPolicy: Always, containers: [{name: a, restartPolicy: Never}, {name: b}]", oneDone, Healthy},
		"a rule restarts it":      {"", rule("NotIn", "[1]"), oneDone, Unhealthy},
		"no rule restarts it":     {"", rule("In", "[42]"), oneDone, Healthy},
		"one container failed":    {"", never, "phase: Running, containerStatuses: [{name: a, state: {terminated: {exitCode: 1}}}, " + bReady + "]", Unhealthy},
		"the other crashes":       {"", never, "phase: Running, containerStatuses: [" + aDone + ", {name: b, state: {waiting: {reason: CrashLoopBackOff}}}]", Unhealthy},
		"the other has no status": {"", never, "phase: Running, containerStatuses: [" + aDone + "]", Unhealthy},
		"its node is lost":        {"", never, "phase: Running, containerStatuses: [{name: a, ready: true}, " + bReady + "]", Unhealthy},
		"the sidecar is ready":    {"", sidecar, oneDone + ", initContainerStatuses: [{name: s, ready: true}]", Healthy},
		"the sidecar is not":      {"", sidecar, oneDone + ", initContainerStatuses: [{name: s}]", Unhealthy},
		"the sidecar winds down":  {"", sidecar, bothDone + ", initContainerStatuses: [{name: s}]", Healthy},
		"a readiness gate is met": {"", gated, oneDone + `, conditions: [{type: example.com/gate, status: "True"}]`, Healthy},
		"a readiness gate is not": {"", gated, oneDone, Unhealthy},
		"an init container runs":  {"", withInit, "phase: Pending, initContainerStatuses: [{name: i, state: {running: {}}}]", Initializing},
		"it has failed before":    {"", withInit, "phase: Pending, initContainerStatuses: [{name: i, restartCount: 1, state: {running: {}}}]", Unhealthy},
		"its image is missing":    {"", withInit, "phase: Pending, initContainerStatuses: [{name: i, state: {waiting: {}}}]", Unhealthy},
		"only a sidecar runs":     {"", sidecar, "phase: Pending, initContainerStatuses: [{name: s, state: {running: {}}}]", Unhealthy},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte("{metadata: {"+test.metadata+"}, spec: {"+test.spec+"}, status: {"+test.status+"}}"), &pod); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := NewPod(&pod).Health; got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

package lint

import (
	"strings"
	"testing"
)

func TestAKeyIsNamedOnlyWhereItHasNoEffect(t *testing.T) {
	const force = `{"annotations":{"kueue.x-k8s.io/safe-to-forcefully-delete":"true"}}`
	const boost = `{"kind":"Workload","metadata":{"annotations":{"kueue.x-k8s.io/priority-boost":"1"}}}`
	for _, test := range []struct{ object, gate, want string }{
		{`{"kind":"Pod","metadata":` + force + `}`, "", "the feature gate FailureRecoveryPolicy is off"},
		{`{"kind":"Pod","metadata":` + force + `}`, "FailureRecoveryPolicy", ""},
		{`{"kind":"Job","spec":{"template":{"metadata":` + force + `}}}`, "FailureRecoveryPolicy", ""},
		{`{"kind":"Job","metadata":` + force + `}`, "FailureRecoveryPolicy", "move it to the pod template"},
		{boost, "FailureRecoveryPolicy", "the feature gate PriorityBoost is off"},
		{boost, "PriorityBoost", ""},
		{strings.Replace(boost, "Workload", "Job", 1), "PriorityBoost", "can set it on the Workload"},
	} {
		got := strings.Join(UnbuiltKeys([]byte(test.object), func(gate string) bool { return gate == test.gate }), "; ")
		if !strings.HasSuffix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s with the gate %q: got %q", test.object, test.gate, got)
		}
	}
}

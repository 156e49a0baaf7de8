package api

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestQueuePolicyRules(t *testing.T) {
	t.Parallel()
	durations := values("90s", "1h30m", "1.5h", "24h0m0s", "99999.999h9999999.999m999999999.999s")
	others := values("''", "1d", "'10'", "-1m", "1ms", "30m1h", "100000h", "9999999999s", "1.h", `"1h\n"`)
	rules := []rule{
		{name: "minimum of zero", object: "spec: {minRunTime: $}", good: values("0s"), bad: values("600"), field: "spec.minRunTime"},
		{name: "maximum of zero", object: "spec: {maxRunTime: $}", bad: values("0s", "0.5s"), field: "spec.maxRunTime", says: "at least 1s"},
		{name: "default above maximum", object: "spec: {maxRunTime: 1h, defaultRunTime: $}", good: values("60m"), bad: values("61m"), field: "spec.defaultRunTime", says: "must not exceed"},
		{name: "maxPreemptions", object: "spec: {maxPreemptions: $}", good: values("1"), bad: values("0", "2147483648"), field: "spec.maxPreemptions"},
		{name: "maxRunning", object: "spec: {perLocalQueue: {maxRunning: $}}", good: values("1"), bad: values("0"), field: "spec.perLocalQueue.maxRunning"},
		{name: "maxResources", object: "spec: {perLocalQueue: {maxResources: {cpu: $}}}", good: values("0", "500m"), bad: values("-1", "'1e1.5'"), field: "spec.perLocalQueue.maxResources.cpu"},
	}
	for _, name := range []string{"defaultRunTime", "maxRunTime", "minRunTime", "minRunTimeBeforeReclaim"} {
		rules = append(rules, rule{name: name, object: "spec: {" + name + ": $}", good: durations, bad: others, field: "spec." + name, says: "such as 90s"})
	}
	checkRules(t, "QueuePolicy", rules)
	t.Cleanup(func() {
		if _, err := typed.SluiceV1alpha1().QueuePolicies().List(context.Background(), metav1.ListOptions{}); err != nil {
			t.Errorf("what was stored cannot be read: %v", err)
		}
	})
}

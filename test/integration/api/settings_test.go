package api

import "testing"

// tolerationRules are the rules for the toleration that takes the place of $ in object, at path.
func tolerationRules(object, path string) []rule {
	return []rule{
		{name: "toleration key", object: object, good: values("{key: example.com/a}"), bad: values("{key: no spaces}"), field: path + ".key"},
		{name: "toleration operator", object: object, good: values("{operator: Exists}", "{key: '', operator: Exists}", "{key: a, operator: Equal}"),
			bad: values("{}", "{operator: Equal}", "{key: a, operator: Like}"), field: path + ".operator"},
		{name: "toleration value", object: object, good: values("{key: a, value: b}", "{key: a, operator: Exists, value: ''}"),
			bad: values("{key: a, operator: Exists, value: b}", "{key: a, value: no spaces}"), field: path + ".value"},
		{name: "toleration effect", object: object, good: values("{key: a, effect: NoExecute, tolerationSeconds: 1}"),
			bad:   values("{key: a, effect: Never}", "{key: a, tolerationSeconds: 1}", "{key: a, effect: NoSchedule, tolerationSeconds: 1}"),
			field: path + ".effect"},
	}
}

func TestResourceFlavorRules(t *testing.T) {
	t.Parallel()
	const racks = "spec: {topologyName: racks, nodeLabels: {pool: a}}"
	checkRules(t, "ResourceFlavor", append(tolerationRules("spec: {tolerations: [$]}", "spec.tolerations[0]"), []rule{
		{name: "labels", object: "spec: {nodeLabels: {$}}",
			good: values(numbered(8, "example.com/l#: a")), bad: values(numbered(9, "l#: a"), "no spaces: a"), field: "spec.nodeLabels"},
		{name: "label value", object: "spec: {nodeLabels: {pool: $}}", good: values("A_1"), bad: values("a/b"), field: "spec.nodeLabels.pool"},
		{name: "taint key", object: "spec: {nodeTaints: [{key: $, effect: NoSchedule}]}",
			good: values("spot"), bad: values("''", "no spaces"), field: "spec.nodeTaints[0].key"},
		{name: "taint value", object: "spec: {nodeTaints: [{key: a, value: $, effect: NoSchedule}]}",
			good: values("b"), bad: values("no spaces"), field: "spec.nodeTaints[0].value"},
		{name: "taint effect", object: "spec: {nodeTaints: [{key: a, effect: $}]}",
			good: values("PreferNoSchedule"), bad: values("''", "Never"), field: "spec.nodeTaints[0].effect"},
		{name: "repeated taint", object: "spec: {nodeTaints: [{key: a, effect: NoSchedule}, {key: a, effect: $}]}",
			good: values("NoExecute"), bad: values("NoSchedule"), field: "spec.nodeTaints"},
		{name: "topology needs a label", object: "spec: {topologyName: racks, $}",
			good: values("nodeLabels: {pool: a}"), bad: values("", "nodeLabels: {}"), field: "spec.nodeLabels"},
		{name: "topology stays", object: racks, patch: "spec: $",
			good: values("{nodeTaints: [{key: a, effect: NoSchedule}]}"), bad: values("{topologyName: b}", "{topologyName: null}", "null"), field: "spec.topologyName"},
		{name: "a flavor with a topology may change", object: racks, patch: "spec: {$}",
			good: values("nodeLabels: {pool: b}", "tolerations: [{key: a}]"), bad: values("nodeLabels: null"), field: "spec.nodeLabels"},
		{name: "plain flavor may change", object: "spec: {nodeLabels: {pool: a}}", patch: "spec: {$}",
			good: values("nodeLabels: {pool: b}, tolerations: [{key: a}]", "topologyName: racks"), bad: values("topologyName: Racks"), field: "spec.topologyName"},
	}...))
}

func TestAdmissionCheckRules(t *testing.T) {
	t.Parallel()
	checkRules(t, "AdmissionCheck", []rule{
		{name: "spec", object: "$", good: values("spec: {controllerName: a}"), bad: values(""), field: "spec"},
		{name: "controllerName stays", object: "spec: {controllerName: a}", patch: "spec: {controllerName: $}",
			good: values("a"), bad: values("b", "null"), field: "spec.controllerName"},
		{name: "parameters", object: "spec: {controllerName: a, parameters: {apiGroup: example.com, name: a, kind: $}}",
			good: values("Config"), bad: values("''", "a/b"), field: "spec.parameters.kind"},
	})
}

func TestTopologyRules(t *testing.T) {
	t.Parallel()
	const rack, host = "{nodeLabel: rack}", "{nodeLabel: kubernetes.io/hostname}"
	checkRules(t, "Topology", []rule{
		{name: "levels", object: "spec: {levels: [$]}", good: values(rack, rack+","+host), bad: values("", rack+","+rack, host+","+rack), field: "spec.levels"},
		{name: "label", object: "spec: {levels: [{nodeLabel: $}]}", good: values("example.com/rack"), bad: values("no spaces"), field: "spec.levels[0].nodeLabel"},
		{name: "levels stay", object: "spec: {levels: [" + rack + "]}", patch: "spec: {levels: [$]}", good: values(rack), bad: values(host, rack+","+host), field: "spec.levels"},
		{name: "levels above the hostname may change", object: "spec: {levels: [" + rack + "," + host + "]}", patch: "spec: {levels: [$]}",
			good: values(host, "{nodeLabel: block},"+rack+","+host), bad: values(rack, host+","+rack), field: "spec.levels"},
	})
}

func TestMultiKueueRules(t *testing.T) {
	t.Parallel()
	const file, profile = "kubeConfig: {location: a}", "clusterProfileRef: {name: a}"
	checkRules(t, "MultiKueueCluster", []rule{
		{name: "one source", object: "spec: {clusterSource: {$}}", good: values(file, profile), bad: values("", file+","+profile), field: "spec.clusterSource"},
	})
	checkRules(t, "MultiKueueConfig", []rule{
		{name: "clusters", object: "spec: {clusters: [$]}", good: values(numbered(20, "c#")), bad: values("", "a, b, a", numbered(21, "c#")), field: "spec.clusters"},
	})
}

func TestProvisioningRequestConfigRules(t *testing.T) {
	t.Parallel()
	checkRules(t, "ProvisioningRequestConfig", []rule{
		{name: "class", object: "spec: {provisioningClassName: $}", good: values("a.example.com"), bad: values("''", "a/b"), field: "spec.provisioningClassName"},
		{name: "backoff", object: "spec: {provisioningClassName: a, retryStrategy: {backoffBaseSeconds: $}}",
			good: values("0"), bad: values("-1"), field: "spec.retryStrategy.backoffBaseSeconds"},
	})
}

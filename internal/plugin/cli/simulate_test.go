package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/simulate"
	"github.com/sluice/sluice/test/samples"
)

const examples = "../../../manifests/examples/"

type result struct {
	out, errOut string
	code        int
}

// run has no cluster to reach.
func run(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	code := Run(t.Context(), append([]string{args[0], "--kubeconfig", os.DevNull, "-n", "default"}, args[1:]...), streams)
	return result{out.String(), errOut.String(), code}
}

func simulateText(t *testing.T, documents []string, args ...string) result {
	t.Helper()
	return run(t, strings.Join(documents, "\n---\n"), append([]string{"simulate", "--at", "2026-01-01T09:00:00Z", "-f", "-"}, args...)...)
}

func (r result) report(t *testing.T) (report simulate.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.out), &report); err != nil {
		t.Fatalf("%v: exit code %d, %s", err, r.code, r.errOut)
	}
	return report
}

func (r result) outcomes(t *testing.T) (outcomes []string) {
	t.Helper()
	for _, job := range r.report(t).Jobs {
		outcomes = append(outcomes, fmt.Sprintf("%s %s", job.Address(), job.Outcome))
	}
	return outcomes
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func ours(kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: kueue.x-k8s.io/v1beta2\nkind: %s\nmetadata: {name: %s}\n%s", kind, name, rest)
}

const quotas = `resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: spot, resources: [{name: cpu, nominalQuota: 2}, {name: memory, nominalQuota: 16Gi}]}]}]`

func clusterQueue(spec string) string { return ours("ClusterQueue", "main", "spec: {"+spec+"}") }

// queues has two CPUs in the queue "main", which preempts.
func queues(more ...string) []string {
	return append([]string{
		ours("ResourceFlavor", "spot", ""),
		clusterQueue("namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, " + quotas),
		ours("LocalQueue", "main", "spec: {clusterQueue: main}"),
		ours("WorkloadPriorityClass", "urgent", "value: 10"),
	}, more...)
}

var defaultRequest = object("v1", "LimitRange", "l", "", "{limits: [{type: Container, defaultRequest: {cpu: 2}}]}")

const inMain = "kueue.x-k8s.io/queue-name: main"

func podSpec(requests string) string {
	return fmt.Sprintf("{containers: [{name: main, image: busybox, resources: {requests: {%s}}}]}", requests)
}

func object(apiVersion, kind, name, labels, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, labels: {%s}}\nspec: %s", apiVersion, kind, name, labels, spec)
}

func job(name, labels, requests string) string {
	return object("batch/v1", "Job", name, labels, "{template: {spec: "+podSpec(requests)+"}}")
}

func onlyLimits(document string) string { return strings.Replace(document, "requests:", "limits:", 1) }

func limited(seconds int) string {
	return fmt.Sprintf(`%s, kueue.x-k8s.io/max-exec-time-seconds: "%d"`, inMain, seconds)
}

func configuration(settings string) string {
	return "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n" + settings
}

func everyOutcome() []string {
	return queues(
		job("low", limited(3600), "cpu: 2"), job("high", limited(90)+", kueue.x-k8s.io/priority-class: urgent", "cpu: 2"),
		job("open", inMain, "cpu: 2"), job("last", inMain, "cpu: 1, memory: 1G"), job("huge", inMain, "cpu: 3"), job("free", "", "cpu: 1"),
	)
}

// Scripts read simulation.json. A change to that file may only add to it.
func TestOutputFormats(t *testing.T) {
	for file, format := range map[string]string{"simulation.json": "json", "simulation.txt": "wide"} {
		got := simulateText(t, everyOutcome(), "-o", format)
		want, err := os.ReadFile(filepath.Join("testdata", file))
		if err != nil {
			t.Fatal(err)
		}
		expect(t, got.out, string(want))
		if got.code != exitNeverFits || !strings.HasSuffix(got.errOut, "job/huge can never start\n") {
			t.Errorf("exit code %d, %s", got.code, got.errOut)
		}
	}
}

func TestOutcomes(t *testing.T) {
	member := func(name string) string {
		return strings.Replace(object("v1", "Pod", name, inMain+", kueue.x-k8s.io/pod-group-name: pair", podSpec("cpu: 1")),
			"labels:", `annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}, labels:`, 1)
	}
	replicas := func(kind, labels, podLabels string) string {
		return object("apps/v1", kind, "web", labels, fmt.Sprintf("{replicas: 3, template: {metadata: {labels: {%s}}, spec: %s}}", podLabels, podSpec("cpu: 1")))
	}
	saved := ours("Workload", "job-old-12345", `spec: {queueName: main, maximumExecutionTimeSeconds: 7200, podSets: [{template: {spec: `+podSpec("cpu: 2")+`}}]}
status:
  admission: {clusterQueue: main, podSetAssignments: [{name: main, count: 1, flavors: {cpu: spot}, resourceUsage: {cpu: 2}}]}
  conditions:
  - {type: QuotaReserved, status: "True", reason: QuotaReserved, message: "", lastTransitionTime: "2026-01-01T08:00:00Z"}
  - {type: Admitted, status: "True", reason: Admitted, message: "", lastTransitionTime: "2026-01-01T08:00:00Z"}`)
	saved = strings.Replace(saved, "{name: job-old-12345}", `{name: job-old-12345, uid: "1a", ownerReferences: [{apiVersion: batch/v1, kind: Job, name: old, uid: "2b", controller: true}]}`, 1)
	for name, test := range map[string]struct{ documents, want []string }{
		"jobs before their queues": {append([]string{job("a", inMain, "cpu: 2")}, queues()...), []string{"job/a Starts"}},
		"suspend in the file":      {queues(strings.Replace(job("a", inMain, "cpu: 1"), "{template", "{suspend: true, template", 1)), []string{"job/a Starts"}},
		"a null for a default":     {queues(strings.Replace(job("a", inMain, "cpu: 1"), "{template", "{parallelism: null, template", 1)), []string{"job/a Starts"}},
		"a policy": {queues("apiVersion: sluice.dev/v1alpha1\nkind: QueuePolicy\nmetadata: {name: main}\nspec: {defaultRunTime: 1h, maxRunTime: 2h}",
			job("a", inMain, "cpu: 2"), job("b", inMain, "cpu: 2"), job("c", limited(7201), "cpu: 1")), []string{"job/a Starts", "job/b Waits", "job/c Never"}},
		"a pod group":            {queues(member("a"), job("b", inMain, "cpu: 1"), member("c")), []string{"pod/a (group pair) Starts", "job/b Unknown"}},
		"half a pod group":       {queues(member("a")), []string{"pod/a (group pair) Never"}},
		"a StatefulSet is whole": {queues(replicas("StatefulSet", inMain, "")), []string{"statefulset/web Never"}},
		"a Deployment is pods": {queues(replicas("Deployment", inMain, "")),
			[]string{"deployment/web (pod 0) Starts", "deployment/web (pod 1) Starts", "deployment/web (pod 2) Unknown"}},
		"a label on the template alone": {queues(replicas("StatefulSet", "", inMain)),
			[]string{"statefulset/web (main 0) Starts", "statefulset/web (main 1) Starts", "statefulset/web (main 2) Unknown"}},
		"the default queue": {queues(ours("LocalQueue", "default", "spec: {clusterQueue: main}"), job("a", "", "cpu: 1")), []string{"job/a Starts"}},
		"a held queue":      {queues(ours("LocalQueue", "main", "spec: {clusterQueue: main, stopPolicy: Hold}"), job("a", inMain, "cpu: 1")), []string{"job/a Blocked"}},
		"a held job": {queues(strings.Replace(job("a", inMain, "cpu: 1"), "labels:", `annotations: {sluice.dev/hold: "true"}, labels:`, 1)),
			[]string{"job/a Blocked"}},
		"a LimitRange's maximum is its default": {queues(object("v1", "LimitRange", "l", "", "{limits: [{type: Container, max: {cpu: 3}}]}"), job("a", inMain, "")),
			[]string{"job/a Never"}},
		"a limit comes before a default request": {queues(defaultRequest, onlyLimits(job("a", inMain, "cpu: 3")), onlyLimits(object("v1", "Pod", "b", inMain, podSpec("cpu: 3")))),
			[]string{"job/a Never", "pod/b Never"}},
		"a pod gets the default request": {queues(defaultRequest, object("v1", "Pod", "a", inMain, podSpec("")), object("v1", "Pod", "b", inMain, podSpec(""))),
			[]string{"pod/a Starts", "pod/b Unknown"}},
		"a pod that would be refused": {queues(object("v1", "Pod", "a", inMain, "{runtimeClassName: absent, containers: [{name: main, image: busybox}]}")),
			[]string{"pod/a Never"}},
		"excluded resources": {queues(configuration("resources: {excludeResourcePrefixes: [example.com]}"), onlyLimits(job("a", inMain, "cpu: 1, example.com/nic: 1"))),
			[]string{"job/a Starts"}},
		"a bare Workload has the schema's defaults": {queues(ours("Workload", "w", "spec: {queueName: main, podSets: [{template: {spec: "+podSpec("cpu: 3")+"}}]}")),
			[]string{"workload/w Never"}},
		"saved state":                 {queues(saved, job("new", inMain, "cpu: 1")), []string{"job/old Running", "job/new Waits"}},
		"a running job applied again": {queues(saved, job("old", limited(7200), "cpu: 2")), []string{"job/old Running"}},
		"a running job made smaller":  {queues(saved, job("old", limited(7200), "cpu: 1"), job("new", inMain, "cpu: 1")), []string{"job/old Starts", "job/new Starts"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := simulateText(t, test.documents, "-o", "json")
			expect(t, got.outcomes(t), test.want)
			expect(t, got.code == exitNeverFits, strings.Contains(strings.Join(test.want, " "), "Never"))
		})
	}
}

func TestMistakes(t *testing.T) {
	node := func(name string) string {
		return "apiVersion: v1\nkind: Node\nmetadata: {name: " + name + "}\nstatus: {allocatable: {cpu: 8}}"
	}
	flavor := func(name, labels string) string {
		return ours("ResourceFlavor", name, "spec: {nodeLabels: {"+labels+"}}")
	}
	group := func(resource string, flavors ...string) string {
		for i, name := range flavors {
			flavors[i] = fmt.Sprintf("{name: %s, resources: [{name: %s, nominalQuota: 2}]}", name, resource)
		}
		return fmt.Sprintf("{coveredResources: [%s], flavors: [%s]}", resource, strings.Join(flavors, ", "))
	}
	borrowing := func(more ...string) []string {
		return append(more, ours("ResourceFlavor", "spot", ""), ours("LocalQueue", "main", "spec: {clusterQueue: main}"),
			clusterQueue("namespaceSelector: {}, cohortName: all, "+quotas), ours("Cohort", "all", "spec: {"+strings.Replace(quotas, "Quota: 2", "Quota: 20", 1)+"}"))
	}
	racks, placed := ours("Topology", "racks", "spec: {levels: [{nodeLabel: rack}]}"), "spec: {nodeLabels: {pool: a}, topologyName: racks}"
	onlyTemplate := strings.Replace(job("a", "team: a", "cpu: 1"), "{template: {", "{template: {metadata: {labels: {"+inMain+"}}, ", 1)
	for _, test := range []struct {
		code, text string
		documents  []string
	}{
		{"", "", queues(job("a", inMain, "cpu: 1, memory: 0.1Gi"))},
		{"AnnotationForLabel", "move it to metadata.labels", queues(strings.Replace(job("a", inMain, "cpu: 1"), "labels:", "annotations:", 1))},
		{"MisspeltKey", "kueue.x-k8s.io/queue_name has no effect in metadata.labels: write kueue.x-k8s.io/queue-name in metadata.labels",
			queues(job("a", "kueue.x-k8s.io/queue_name: main", "cpu: 1"))},
		{"MisspeltKey", "kueue.k8s.io/queue-name has no effect", queues(object("v1", "Pod", "a", "kueue.k8s.io/queue-name: main", podSpec("cpu: 1")))},
		{"MisspeltKey", "has no effect in spec.template.metadata.labels", queues(strings.Replace(onlyTemplate, "queue-name", "queuename", 1))},
		{"MisspeltKey", "has no effect in metadata.labels", queues(strings.NewReplacer("team: a", "", "queue-name", "queuename").Replace(onlyTemplate))},
		{"LabelOnTemplate", "will not start together", queues(onlyTemplate)},
		{"MissingObject", `LocalQueue "mian"`, queues(strings.NewReplacer("team: a", "", "queue-name: main", "queue-name: mian").Replace(onlyTemplate))},
		{"LabelOnTemplate", "has no effect in spec.template", queues(configuration(""), onlyTemplate)},
		{"KindNotQueued", "integrations.frameworks in the operator's configuration lists pod", queues(configuration(""), object("v1", "Pod", "a", inMain, podSpec("cpu: 1")))},
		{"KindNotQueued", "until a JobKind", queues(object("example.com/v1", "Widget", "a", inMain, "{}"))},
		{"NoNamespaceSelector", "{} for all", []string{ours("ResourceFlavor", "spot", ""), clusterQueue(quotas)}},
		{"UncoveredResources", `ephemeral-storage (added by LimitRange "disk"), example.com/gpu (requested by the pods): add them to its coveredResources, or to resources.excludeResourcePrefixes`,
			queues(object("v1", "LimitRange", "disk", "", "{limits: [{type: Container, default: {ephemeral-storage: 1Gi}}]}"), job("a", inMain, "example.com/gpu: 1"))},
		{"MissingObject", `ResourceFlavor "spot" does not exist (did you mean "sport"?)`, []string{ours("ResourceFlavor", "sport", ""), clusterQueue("namespaceSelector: {}, " + quotas)}},
		{"MissingObject", `(did you mean "urgent"?)`, queues(job("a", inMain+", kueue.x-k8s.io/priority-class: urgnet", "cpu: 1"))},
		{"MissingObject", `LocalQueue "mian" does not exist (did you mean "main"?)`, queues(job("a", "kueue.x-k8s.io/queue-name: mian", "cpu: 1"))},
		{"MixedUnits", `requests 14.90Gi of memory, and flavor "spot" has 16.00Gi`, queues(job("a", inMain, "memory: 16G"))},
		{"MixedUnits", "is 512m, which is less than 1Ki", queues(job("a", inMain, "memory: 512m"))},
		{"QuotaUnlikeNodes", "is 2, and its 2 nodes have 16", queues(node("a"), node("b"))},
		{"", "", []string{ours("ResourceFlavor", "spot", ""), clusterQueue("namespaceSelector: {}, cohortName: lab, " + quotas), node("a"), node("b")}},
		{"", "", queues(strings.Replace(node("a"), "8", "1", 1), node("b"))},
		{"MisspeltCohort", `(did you mean "research"?)`, []string{ours("Cohort", "research", ""), clusterQueue("namespaceSelector: {}, cohortName: reseerch")}},
		{"", "", []string{ours("Cohort", "research", ""), clusterQueue("namespaceSelector: {}, cohortName: serving")}},
		{"TooLong", "above the maxRunTime of 1h", queues("apiVersion: sluice.dev/v1alpha1\nkind: QueuePolicy\nmetadata: {name: main}\nspec: {maxRunTime: 1h}", job("a", limited(3601), "cpu: 1"))},
		{"TooLarge", "can give at most 2", queues(job("a", inMain, "cpu: 3"))},
		{"", "", borrowing(job("a", inMain, "cpu: 4"))},
		{"TooLarge", "can give at most 22", borrowing(job("a", inMain, "cpu: 23"))},
		{"LargerThanNodes", "the largest node of its flavors has 8", borrowing(node("a"), job("a", inMain, "cpu: 9"))},
		{"MixedTopology", `flavor "b" has no topologyName, so pods that ask for no topology get no example.com/gpu`, []string{
			racks, ours("ResourceFlavor", "a", placed), flavor("b", ""),
			clusterQueue("namespaceSelector: {}, resourceGroups: [" + group("cpu", "b") + ", " + group("example.com/gpu", "a") + "]"),
		}},
		{"UnknownLevel", `(did you mean "rack"?)`, append(queues()[1:], racks, ours("ResourceFlavor", "spot", placed),
			strings.Replace(job("a", inMain, "cpu: 1"), "{template: {", "{template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rakc}}, ", 1))},
		{"Configuration", "usageHalfLifeTime", queues(configuration("admissionFairSharing: {}"))},
		{"NoQueueNamed", "LocalQueue named default", queues(configuration("manageJobsWithoutQueueName: true"), job("a", "", "cpu: 1"))},
		{"DefaultQueue", "takes every new job", queues(ours("LocalQueue", "default", "spec: {clusterQueue: main}"))},
		{"NoRequests", "may land on any node", queues(job("a", inMain, ""))},
		{"DuplicateObject", "replaces the one in standard input, document 1", queues(ours("ResourceFlavor", "spot", ""))},
		{"ClashingFlavors", `flavor "a" sets zone differently from flavor "c"`, []string{
			flavor("a", "zone: east"), flavor("b", "zone: west"), flavor("c", "zone: west"),
			clusterQueue("namespaceSelector: {}, resourceGroups: [" + group("cpu", "a", "b") + ", " + group("example.com/gpu", "c") + "]"),
		}},
		{"IgnoredSelectorKey", `flavor "b" has no nodeLabels entry for zone`, []string{
			flavor("a", "zone: east"), flavor("b", "pool: large"), clusterQueue("namespaceSelector: {}, resourceGroups: [" + group("cpu", "a", "b") + "]"),
			ours("LocalQueue", "main", "spec: {clusterQueue: main}"), strings.Replace(job("a", inMain, "cpu: 1"), "{containers", "{nodeSelector: {zone: east}, containers", 1),
		}},
	} {
		t.Run(test.code, func(t *testing.T) {
			t.Parallel()
			got := simulateText(t, test.documents, "-o", "json").report(t).Warnings
			if test.code == "" && len(got) == 0 {
				return
			}
			if len(got) != 1 || string(got[0].Code) != test.code || !strings.Contains(got[0].Message, test.text) {
				t.Errorf("got %+v, want one with %q", got, test.text)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	exported := func(name string) string {
		return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: %s, uid: u}, spec: {podSets: [{template: {spec: %s}}]}}", name, podSpec("cpu: 1"))
	}
	for _, test := range []struct{ document, want string }{
		{"kind: [", ": yaml: line 1"},
		{"just words", ": it is no Kubernetes object"},
		{"apiVersion: v1\nmetadata: {name: a}", ": it has no kind"},
		{"kind: Job\nmetadata: {name: a}", "needs both an apiVersion and a kind"},
		{ours("ClusterQeue", "a", ""), `(did you mean "ClusterQueue"?)`},
		{strings.Replace(clusterQueue("cohortName: all"), "v1beta2", "v1beta1", 1), "unknown field spec.cohortName"},
		{clusterQueue("cohort: all"), "is from an older version: write spec.cohortName"},
		{clusterQueue(strings.Replace(quotas, "nominalQuota: 2", "nominalquota: 2", 1)), `(did you mean "nominalQuota"?)`},
		{clusterQueue("queueingStrategy: FIFO"), `spec.queueingStrategy: Unsupported value: "FIFO"`},
		{clusterQueue(strings.Replace(quotas, "[cpu, memory]", "[memory, cpu]", 1)), "in the same order"},
		{job("a", inMain+", kueue.x-k8s.io/max-exec-time-seconds: 60", "cpu: 1"), "put it in quotes"},
		{job("a", limited(0), "cpu: 1"), "a whole number of seconds"},
		{job("a", inMain, "memory: 4GB"), `in spec.template: spec.containers[0].resources.requests[memory]: "4GB" is not a quantity`},
		{"{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: '1e999999999'}}}", "status.allocatable[cpu]: must have at most"},
		{object("v1", "LimitRange", "a", "", "{limits: [{type: Container, max: {memory: 4GB}}]}"), `spec.limits[0].max[memory]: "4GB" is not a quantity`},
		{job("A", inMain, "cpu: 1"), "metadata.name"},
		{strings.Replace(job("a", inMain, "cpu: 1"), "requests", "request", 1), `unknown field "spec.template.spec.containers[0].resources.request"`},
		{strings.Replace(job("a", inMain, "cpu: 1"), "{template", `{parallelism: "2", template`, 1), "parallelism is a string"},
		{strings.Replace(job("a", inMain, "cpu: 1"), "batch/v1", "v1", 1), "apiVersion v1 has no kind Job"},
		{object("apps/v1", "Deployment", "a", inMain, "{replicas: 999999, template: {spec: "+podSpec("cpu: 1")+"}}"), "more than 50000 pods"},
		{"apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Namespace, metadata: {name: a}}, {apiVersion: v1, kind: Namespace}]", ", item 2"},
		{"apiVersion: v1\nkind: List\nitems: [" + exported("a") + ", " + exported("copy") + "]", "item 2 (Workload copy): it has the UID of"},
		{configuration("waitForPodsReady: {enable: true}"), "it is from config.kueue.x-k8s.io/v1beta1"},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			got := simulateText(t, queues(test.document))
			if got.code != exitFailure || got.out != "" || !strings.HasPrefix(got.errOut, "error: standard input, document 5") || !strings.Contains(got.errOut, test.want) {
				t.Errorf("got %+v, want %q", got, test.want)
			}
		})
	}
}

func TestFormsOfInput(t *testing.T) {
	jobJSON := func(name string) string {
		return fmt.Sprintf(`{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":%q,"labels":{"kueue.x-k8s.io/queue-name":"main"}},
			"spec":{"parallelism":1.0,"template":{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"100m"}}}]}}}}`, name)
	}
	windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(job("piped", inMain, "cpu: 100m"), "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	for name, text := range map[string]string{
		"1.yaml":     "# Queues\n---\n" + strings.Join(queues(), "\n---\n") + "\n---\n",
		"2.json":     jobJSON("a") + jobJSON("b"),
		"3.json":     `{"apiVersion":"v1","kind":"List","items":[` + jobJSON("c") + `,{"apiVersion":"v1","kind":"List","items":[` + jobJSON("d") + `]}]}`,
		"README.md":  "Not an object",
		"more/4.yml": job("e", inMain, "cpu: 100m"),
	} {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, job := range run(t, windows, "simulate", "-R", "-f", folder, "-f", "-", "-o", "json").report(t).Jobs {
		got = append(got, fmt.Sprint(job.Name, " ", job.Outcome, " ", strings.TrimPrefix(job.Source.String(), folder)))
	}
	expect(t, got, []string{
		"a Starts /2.json, document 1", "b Starts /2.json, document 2", "c Starts /3.json, document 1, item 1", "d Starts /3.json, document 1, item 2",
		"e Starts /more/4.yml, document 1", "piped Starts standard input, document 1",
	})
}

func TestConfigurationOption(t *testing.T) {
	pod := queues(object("v1", "Pod", "a", inMain, podSpec("cpu: 1")))
	expect(t, simulateText(t, pod, "-o", "json", "--config", examples+"sharing/operator-config.yaml").outcomes(t), []string{"pod/a NotQueued"})
	expect(t, simulateText(t, append(pod, configuration("")), "-o", "json", "--config", "../../../manifests/base/config.yaml").outcomes(t), []string{"pod/a Starts"})
}

func podSets(t *testing.T, got result) (sets []string) {
	t.Helper()
	var list kueue.WorkloadList
	if err := json.Unmarshal([]byte(got.out), &list); err != nil || got.code != 0 {
		t.Fatalf("%v: %+v", err, got)
	}
	for _, wl := range list.Items {
		for _, podSet := range wl.Spec.PodSets {
			sets = append(sets, fmt.Sprint(wl.OwnerReferences[0].Kind, " ", podSet.Name, " ", podSet.Count))
		}
	}
	return sets
}

func TestWorkloadsOfSamples(t *testing.T) {
	args := []string{"simulate", "--workloads", "-o", "json"}
	expect(t, podSets(t, run(t, "", append(args, "-f", examples+"custom-kinds")...)), []string{"Workflow steps 2", "Widget driver 1", "Widget worker 2"})

	var text []byte
	for _, sample := range samples.All() {
		for _, obj := range []map[string]any{sample.Runtime, sample.New().Object} {
			if obj != nil {
				encoded, _ := json.Marshal(obj)
				text = append(text, encoded...)
			}
		}
	}
	got := podSets(t, run(t, string(text), append(args, "-f", "-")...))
	for _, sample := range samples.All() {
		if !slices.ContainsFunc(got, func(set string) bool { return strings.HasPrefix(set, sample.Kind()+" ") }) {
			t.Errorf("a %s gets no Workload", sample.Kind())
		}
	}
}

func TestAJobKindIsCheckedAgainstItsCRD(t *testing.T) {
	crd := object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", "", "{scope: Namespaced, names: {kind: Widget}, versions: [%s]}")
	for version, want := range map[string]string{
		"{name: v1, served: true}": "no schema for version v1",
		"{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}": `no field "paused"`,
	} {
		got := simulateText(t, []string{fmt.Sprintf(crd, version)}, "-f", examples+"custom-kinds/widget-kind.yaml")
		if got.code != exitFailure || !strings.Contains(got.errOut, "widget-kind.yaml, document 1") || !strings.Contains(got.errOut, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestCompletion(t *testing.T) {
	expect(t, run(t, "", "__complete", "simulate", "-o", "").out, "json\nyaml\nwide\n:4\n")
	expect(t, run(t, "", "__complete", "hold", "l").out, "localqueue/\n:6\n")
}

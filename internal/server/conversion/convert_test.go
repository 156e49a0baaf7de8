package conversion

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	_ "github.com/sluice/sluice/test/fixedseed"
)

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = kjson.Unmarshal(encoded, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// schemas returns the shipped ones by kind and version, with the overlay's for Workloads.
func schemas(t *testing.T) map[string]map[string]object {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	all := map[string]map[string]object{}
	files, _ := filepath.Glob("../../../manifests/base/crds/kueue.*.yaml")
	for _, file := range files {
		crd := parse[object](t, read(file))
		kind, versions := jsondoc.At[string](crd, "spec", "names", "kind"), jsondoc.At[[]any](crd, "spec", "versions")
		if kind == "Workload" {
			versions = append(versions, parse[[]object](t, read("../../../manifests/v1beta1-workloads/crd.yaml"))[0]["value"])
		} else if hooked := jsondoc.At[object](crd, "spec", "conversion") != nil; hooked != slices.Contains(CRDs(), jsondoc.At[string](crd, "metadata", "name")) {
			t.Errorf("%s has a webhook: %t, which its changes contradict", kind, hooked)
		}
		all[kind] = map[string]object{}
		for _, version := range versions {
			all[kind][jsondoc.At[string](version, "name")] = jsondoc.At[object](version, "schema", "openAPIV3Schema")
		}
	}
	if len(all) != 11 {
		t.Fatalf("found %d kinds", len(all))
	}
	return all
}

func refused(schema any) bool {
	return slices.ContainsFunc(jsondoc.At[[]any](schema, "x-kubernetes-validations"), func(rule any) bool { return jsondoc.At[string](rule, "rule") == "false" })
}

// draw makes a value of a schema's shape. It ignores most rules, so it makes more than a server would store.
func draw(t *rapid.T, schema object) any {
	if enum := jsondoc.At[[]any](schema, "enum"); enum != nil {
		return rapid.SampledFrom(enum).Draw(t, "enum")
	}
	switch schema["type"] {
	case "object":
		value, fields := object{}, jsondoc.At[object](schema, "properties")
		if fields["levels"] != nil && fields["slices"] != nil {
			return drawPlacement(t, fields["domains"] != nil)
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if !refused(fields[key]) && (slices.Contains(jsondoc.At[[]any](schema, "required"), any(key)) || rapid.IntRange(0, 3).Draw(t, key) > 0) {
				value[key] = draw(t, jsondoc.At[object](fields, key))
			}
		}
		if ref := jsondoc.At[object](value, "priorityClassRef"); ref != nil {
			ref["kind"] = map[any]string{"kueue.x-k8s.io": "WorkloadPriorityClass", "scheduling.k8s.io": "PriorityClass"}[ref["group"]]
		}
		if source, set := value["clusterSource"].(object); set && len(source) == 0 {
			source["clusterProfileRef"] = object{"name": "a"}
		}
		return value
	case "array":
		items := []any{}
		for range rapid.IntRange(0, 2).Draw(t, "items") {
			items = append(items, draw(t, jsondoc.At[object](schema, "items")))
		}
		return items
	case "integer":
		return rapid.Int64().Draw(t, "number")
	case "boolean":
		return rapid.Bool().Draw(t, "switch")
	}
	return rapid.SampledFrom([]string{"a", "b", "Borrow"}).Draw(t, "text")
}

func drawPlacement(t *rapid.T, old bool) object {
	var stored []any
	for range rapid.IntRange(1, 2).Draw(t, "slices") {
		level := func() any {
			return rapid.SampledFrom([]object{
				{"universal": "r"}, {"individual": object{"roots": []any{"a", "b"}}}, {"individual": object{"prefix": "n", "suffix": "x", "roots": []any{"1", "2"}}},
			}).Draw(t, "level")
		}
		counts := rapid.SampledFrom([]object{{"universal": int64(3)}, {"individual": []any{int64(1), int64(2)}}}).Draw(t, "counts")
		stored = append(stored, object{"domainCount": int64(2), "valuesPerLevel": []any{level(), level()}, "podCounts": counts})
	}
	if old {
		return object{"levels": []any{"rack", "host"}, "domains": domainsOf(stored)}
	}
	return object{"levels": []any{"rack", "host"}, "slices": stored}
}

// strays returns the fields of value that a server would drop or refuse.
func strays(path string, value any, schema object) (found []string) {
	for _, item := range jsondoc.At[[]any](value) {
		found = append(found, strays(path+"[]", item, jsondoc.At[object](schema, "items"))...)
	}
	if fields := jsondoc.At[object](schema, "properties"); fields != nil {
		for key, child := range jsondoc.At[object](value) {
			found = append(found, strays(path+"."+key, child, jsondoc.At[object](fields, key))...)
		}
	}
	if enum := jsondoc.At[[]any](schema, "enum"); schema == nil || refused(schema) || enum != nil && !slices.Contains(enum, value) {
		found = append(found, path)
	}
	return found
}

func TestThereAndBackLosesNothing(t *testing.T) {
	for kind, versions := range schemas(t) {
		for from, other := range map[string]string{"v1beta1": "v1beta2", "v1beta2": "v1beta1"} {
			t.Run(kind+"/"+from, rapid.MakeCheck(func(t *rapid.T) {
				written := &unstructured.Unstructured{Object: draw(t, versions[from]).(object)}
				written.SetAPIVersion("kueue.x-k8s.io/" + from)
				written.SetKind(kind)
				written.SetName("a")
				if rapid.Bool().Draw(t, "annotated") {
					written.SetAnnotations(map[string]string{"team": "a"})
				}
				obj := written.DeepCopy()
				if err := convertTo("kueue.x-k8s.io/"+other, obj); err != nil {
					t.Fatal(err)
				}
				if found := strays(kind, obj.Object, versions[other]); found != nil {
					t.Fatalf("%s has no place for %v", other, found)
				}
				if err := convertTo(written.GetAPIVersion(), obj); err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(written, obj); diff != "" {
					t.Fatalf("(-written +read):\n%s", diff)
				}
			}))
		}
	}
}

func TestMeanings(t *testing.T) {
	const placed = "status: {admission: {podSetAssignments: [{topologyAssignment: {levels: [rack, host], "
	for _, test := range []struct{ kind, old, cur string }{
		{"ClusterQueue", "spec: {cohort: all, admissionChecks: [a, b], flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}}",
			"spec: {cohortName: all, admissionChecksStrategy: {admissionChecks: [{name: a}, {name: b}]}, flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: MayStopSearch}}"},
		{"LocalQueue", "status: {flavorUsage: [{name: a}]}", "status: {flavorsUsage: [{name: a}]}"},
		{"AdmissionCheck", "spec: {controllerName: a, retryDelayMinutes: 15}", "spec: {controllerName: a}"},
		{"MultiKueueCluster", "spec: {kubeConfig: {location: a}}", "spec: {clusterSource: {kubeConfig: {location: a}}}"},
		{"Workload", "spec: {priorityClassName: a, priorityClassSource: scheduling.k8s.io/priorityclass}, status: {accumulatedPastExexcutionTimeSeconds: 7}",
			"spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: a}}, status: {accumulatedPastExecutionTimeSeconds: 7}"},
		{"Workload", placed + "domains: [{values: [r, a], count: 1}, {values: [r, b], count: 2}]}}]}}",
			placed + "slices: [{domainCount: 2, valuesPerLevel: [{individual: {roots: [r, r]}}, {individual: {roots: [a, b]}}], podCounts: {individual: [1, 2]}}]}}]}}"},
	} {
		obj := &unstructured.Unstructured{Object: parse[object](t, "{kind: "+test.kind+", "+test.old+"}")}
		if err := Up(obj); err != nil {
			t.Fatal(err)
		}
		maps.DeleteFunc(obj.Object, func(key string, _ any) bool { return key != "spec" && key != "status" })
		if diff := cmp.Diff(parse[object](t, "{"+test.cur+"}"), obj.Object); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.kind, diff)
		}
	}
	got := domainsOf(parse[[]any](t, "[{domainCount: 2, valuesPerLevel: [{universal: r}, {individual: {prefix: h, suffix: x, roots: [a, b]}}], podCounts: {universal: 3}}]"))
	if diff := cmp.Diff(parse[[]any](t, "[{values: [r, hax], count: 3}, {values: [r, hbx], count: 3}]"), got); diff != "" {
		t.Errorf("domains (-want +got):\n%s", diff)
	}
}

func TestAnEditOfTheNewVersionWinsOverTheOldSpelling(t *testing.T) {
	obj := &unstructured.Unstructured{Object: parse[object](t, "{kind: ClusterQueue, spec: {admissionChecks: [a], flavorFungibility: {whenCanBorrow: Borrow}}}")}
	const edited = "{admissionChecksStrategy: {admissionChecks: [{name: b}]}, flavorFungibility: {whenCanBorrow: TryNextFlavor}}"
	if err := Up(obj); err != nil {
		t.Fatal(err)
	}
	obj.Object["spec"] = parse[any](t, edited)
	if err := Down(obj); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(parse[any](t, edited), obj.Object["spec"]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheAnnotationSetsNoOtherField(t *testing.T) {
	const stored = "{kind: Workload, spec: {queueName: a}, status: {}}"
	obj := &unstructured.Unstructured{Object: parse[object](t, stored)}
	obj.SetAnnotations(map[string]string{
		originalsAnnotation: `{"priorityClassName": {"queueName": "b"}, "accumulatedPastExexcutionTimeSeconds": {"admission": {"clusterQueue": "b"}}}`,
	})
	if err := Down(obj); err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(obj.Object, func(key string, _ any) bool { return key == "apiVersion" || key == "metadata" })
	if diff := cmp.Diff(parse[object](t, stored), obj.Object); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadReviews(t *testing.T) {
	huge := strings.Repeat("{domainCount: 100000, valuesPerLevel: [{universal: a}]}, ", 4)
	for request, want := range map[string]string{
		"null": "not a ConversionReview",
		"{desiredAPIVersion: kueue.x-k8s.io/v1, objects: [null]}":                                               "cannot convert null",
		"{desiredAPIVersion: kueue.x-k8s.io/v1, objects: [{apiVersion: kueue.x-k8s.io/v1beta1, kind: Cohort}]}": "cannot convert kueue.x-k8s.io/v1beta1 to kueue.x-k8s.io/v1",
		`{desiredAPIVersion: kueue.x-k8s.io/v1beta2, objects: [{apiVersion: kueue.x-k8s.io/v1beta1, kind: Workload,
		status: {admission: {podSetAssignments: [{topologyAssignment: {levels: [a], domains: [{values: []}]}}]}}}]}`: "one value for each of levels",
		`{desiredAPIVersion: kueue.x-k8s.io/v1beta1, objects: [{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload,
		status: {admission: {podSetAssignments: [{topologyAssignment: {slices: [` + huge + `{domainCount: -1000000}]}}]}}}]}`: "more than 8 MiB",
	} {
		body, _ := json.Marshal(object{"request": parse[any](t, request)})
		answer := httptest.NewRecorder()
		Serve(answer, httptest.NewRequest(http.MethodPost, Path, strings.NewReader(string(body))))
		if got := answer.Body.String(); !strings.Contains(got, want) || strings.Contains(got, "Success") {
			t.Errorf("got %.500s, want %q", got, want)
		}
	}
}

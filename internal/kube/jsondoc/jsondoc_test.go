package jsondoc_test

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const sample = `{"metadata": {"labels": {"a.io/b*": "x\n", "n": 1}, "managedFields": [{"manager": "m"}]},
	"spec": {"size": 3, "null": null, "list": [{"name": "first"}, {"name": "second"}]}}`

func TestAtAndPeekFindTheSameStrings(t *testing.T) {
	for path, want := range map[string]string{
		"/metadata/labels/a.io~1b*": "x\n", "/spec/list/1/name": "second",
		"/metadata/labels/a*": "", "/metadata/labels/n": "", "/spec/list/2/name": "", "/spec/list/#": "", "/spec/list": "", "/spec/null/x": "", "/status/x": "",
	} {
		keys := jsondoc.ParsePointer(path)
		decoded, found := jsondoc.Lookup[string](jsondoc.Decode([]byte(sample)), keys...)
		if encoded := jsondoc.Peek[string]([]byte(sample), keys...); decoded != want || encoded != want || found != (want != "") {
			t.Errorf("%s: Lookup gives %q, %t and Peek %q, want %q", path, decoded, found, encoded, want)
		}
	}
}

func TestPeekReadsOnlyTheTypeThatIsAskedFor(t *testing.T) {
	doc := []byte(sample)
	got := []any{
		jsondoc.Peek[*int64](doc, "spec", "size"), jsondoc.Peek[*int64](doc, "spec", "null"),
		jsondoc.Peek[map[string]string](doc, "metadata", "labels"), jsondoc.Peek[map[string]string](doc, "spec", "list"),
		len(jsondoc.Peek[[]json.RawMessage](doc, "spec", "list")), len(jsondoc.Peek[[]json.RawMessage](doc, "spec")),
		string(jsondoc.Peek[json.RawMessage](doc, "spec", "list", "0")), string(jsondoc.Peek[json.RawMessage](doc, "status")),
	}
	want := []any{new(int64(3)), (*int64)(nil), map[string]string{"a.io/b*": "x\n", "n": ""}, map[string]string{}, 2, 0, `{"name": "first"}`, ""}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReplaceChangesOnlyAValueThatIsThere(t *testing.T) {
	want := jsondoc.Decode([]byte(sample))
	jsondoc.Put(want, []any{}, "metadata", "managedFields")
	got := jsondoc.Replace(jsondoc.Replace([]byte(sample), "[]", "metadata", "managedFields"), "1", "status")
	if diff := cmp.Diff(want, jsondoc.Decode(got)); diff != "" {
		t.Error(diff)
	}
}

package jsondoc_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/test/jobtest"
)

func TestADifferenceTurnsOneListIntoAnother(t *testing.T) {
	item := rapid.SampledFrom([]any{"a", "b", nil, object{"a": "x"}, object{"b": nil}, []any{"a"}})
	list := rapid.Custom(func(t *rapid.T) object {
		return object{"list": append([]any{}, rapid.SliceOfN(item, 0, 5).Draw(t, "items")...)}
	})
	rapid.Check(t, func(t *rapid.T) {
		before, after := list.Draw(t, "before"), list.Draw(t, "after")
		got := jobtest.Apply(t, &unstructured.Unstructured{Object: before}, append([]write.Op{}, jsondoc.Diff(before, after)...)...)
		if diff := cmp.Diff(after, got.Object); diff != "" {
			t.Fatal(diff)
		}
	})
}

func FuzzPointers(f *testing.F) {
	for _, text := range []string{"/spec/suspend", "/a~1b/~0c/~01", "/~", "/~2", "/spec/0/-", "spec", "/", "/a//b", "", `/"/\`} {
		f.Add(text)
	}
	parse := func(text string) (jsondoc.Pointer, bool) {
		pointer := jsondoc.ParsePointer(text)
		return pointer, strings.HasPrefix(text, "/") && !slices.Contains(pointer, "")
	}
	f.Fuzz(func(t *testing.T, text string) {
		pointer, valid := parse(text)
		// The JSON of a patch can hold only UTF-8, and the library's work grows with the square of the depth.
		if !valid || !utf8.ValidString(text) || len(pointer) > 50 {
			return
		}
		if again, valid := parse(pointer.String()); !valid || !slices.Equal(again, pointer) {
			t.Fatalf("%q is %q, which is written as %q and read as %q", text, []string(pointer), pointer, []string(again))
		}
		// A JSON patch library must agree with us on the place.
		doc := &unstructured.Unstructured{Object: object{}}
		for _, value := range []string{"made", "replaced"} {
			doc = jobtest.Apply(t, doc, pointer.AddOp(pointer.Parents(doc.Object), value))
			if got := pointer.Get(doc.Object); got != value {
				t.Fatalf("at %q, %v has %v, want %s", text, doc.Object, got, value)
			}
		}
		doc = jobtest.Apply(t, doc, pointer.RemoveOp())
		if pointer.Get(doc.Object) != nil {
			t.Errorf("%q is still in %v", text, doc.Object)
		}
	})
}

// object is a decoded JSON object.
type object = map[string]any

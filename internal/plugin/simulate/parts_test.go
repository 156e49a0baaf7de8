package simulate

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAFileIsTheSameInPartsAsInOnePiece(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	var text strings.Builder
	for i := range 30 {
		object := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}", i)
		fmt.Fprintf(&text, "---\n# empty\n---\n%s\n---\n{apiVersion: v1, kind: List, items: [%s]}\n", object, strings.Repeat(object+",", i%3))
		text.WriteString("---\napiVersion: v1\nkind: ConfigMap\ndata:\n  text: |\n    a\n    ---\n    b\n")
	}
	file := filepath.Join(t.TempDir(), "all.yaml")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	describe := func(r reader) (lines []string) {
		for _, doc := range r.documents {
			lines = append(lines, fmt.Sprint(doc, doc.Object))
		}
		return lines
	}
	write(text.String())
	var whole, inParts reader
	whole.visit(file, local().Path(false, file))
	if !inParts.readInParts(file) || len(whole.documents) != 90 {
		t.Fatalf("read %d objects in one piece and %d in parts", len(whole.documents), len(inParts.documents))
	}
	if diff := cmp.Diff(describe(whole), describe(inParts)); diff != "" {
		t.Error(diff)
	}

	write(text.String() + "---\n{")
	if broken := new(reader); broken.readInParts(file) || len(broken.documents) > 0 {
		t.Error("a broken file was not left to the usual way")
	}
}

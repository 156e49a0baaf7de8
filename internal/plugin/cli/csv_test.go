package cli

import (
	"encoding/csv"
	"strings"
	"testing"
)

func TestNoCellOfACSVCanBecomeAFormula(t *testing.T) {
	want := [][2]string{
		{"NAME", "NAME"}, {"alice@example.com", "alice@example.com"}, {"a-b", "a-b"}, {`say "hi", twice`, `say "hi", twice`},
		{"=1+1", "'=1+1"}, {"+1", "'+1"}, {"-1", "'-1"}, {"@SUM(A1)", "'@SUM(A1)"}, {" =1", " '=1"}, {"\t=1", "\t'=1"}, {"＝1", "'＝1"},
		{"a;=1", "a;'=1"}, {"a;\n\n=1", "a;\n\n'=1"}, {"\r=1", `\r=1`},
	}
	var out strings.Builder
	if err := printCSV(&out, layout{}, want[1:], []column[[2]string]{{"NAME", true, func(row [2]string) string { return row[0] }}}); err != nil {
		t.Fatal(err)
	}
	got, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	if err != nil || len(got) != len(want) {
		t.Fatalf("%v in:\n%s", err, &out)
	}
	for i, row := range want {
		if got[i][0] != row[1] {
			t.Errorf("%q became %q, want %q", row[0], got[i][0], row[1])
		}
	}
}

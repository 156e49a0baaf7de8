package ledgerreader

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/ledger"
)

func TestOnlyRecordsThatMayBeSelectedAreDecoded(t *testing.T) {
	all := make([]ledger.Record, 100)
	for i := range all {
		all[i] = ledger.Record{ID: fmt.Sprint(i), Kind: "Job", Name: fmt.Sprint("train-", i), Workload: fmt.Sprint("job-train-", i), User: fmt.Sprintf(`<é"%d>`, i%10), Message: `"}, {"`}
	}
	for _, c := range []struct {
		query   Query
		decoded int
	}{
		{Query{}, 100},
		{Query{Name: "train-1"}, 1},
		{Query{Type: "workloads", Name: "job-train-2"}, 1},
		{Query{Name: "train"}, 0},
		{Query{User: `<é"3>`}, 10},
	} {
		var got []ledger.Record
		if err := c.query.decode(jsondoc.Encode(all), &got); err != nil || len(got) != c.decoded {
			t.Errorf("%+v: decoded %d, want %d; error %v", c.query, len(got), c.decoded, err)
		}
		for _, r := range all {
			if c.query.selects(&r) && !slices.ContainsFunc(got, func(other ledger.Record) bool { return other.ID == r.ID }) {
				t.Errorf("%+v: %s is missing", c.query, r.Name)
			}
		}
	}
}

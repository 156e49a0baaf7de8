package jobkind

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/common/types"

	"github.com/sluice/sluice/internal/workload"
)

func FuzzGateLists(f *testing.F) {
	f.Add("example.com/a , example.com/b", "example.com/b")
	f.Add("example.com/a", "example.com/a,example.com/b")
	f.Add("a.io/x,a.io/x", " ")
	f.Add("a.io/x,", "a.io/y\u00a0")
	f.Add(strings.Repeat("a.io/x,", maxGates), "approver")
	annotated := func(gates ...string) map[string]string {
		return map[string]string{workload.GatesAnnotation: strings.Join(gates, ",")}
	}
	f.Fuzz(func(t *testing.T, text, edit string) {
		gates, edited := workload.Gates(annotated(text)), workload.Gates(annotated(edit))
		if blank := strings.TrimSpace(text) == ""; blank != (len(gates) == 0) {
			t.Fatalf("%q has the gates %q: only a blank list may let a job through", text, gates)
		}
		adds := slices.ContainsFunc(edited, func(gate string) bool { return !slices.Contains(gates, gate) })
		if err := CheckGateEdit(annotated(text), annotated(edit)); adds != (err != nil) {
			t.Errorf("the edit from %q to %q gives %v", gates, edited, err)
		}
		if CheckAnnotations(annotated(text)) != nil {
			return
		}
		if len(gates) > maxGates {
			t.Errorf("%d gates are accepted", len(gates))
		}
		// Whoever owns a gate must be able to lift it, and no other.
		for i, gate := range gates {
			rest := slices.Delete(slices.Clone(gates), i, i+1)
			lifted := annotated(rest...)
			got := workload.Gates(lifted)
			if !slices.Equal(got, rest) || slices.Contains(got, gate) || CheckAnnotations(lifted) != nil || CheckGateEdit(annotated(text), lifted) != nil {
				t.Errorf("lifting %q from %q leaves %q, or is refused", gate, text, got)
			}
		}
	})
}

// rangesOf writes the set bits of a number as the Job controller writes indexes.
func rangesOf(set *big.Int) string {
	var ranges []string
	for i := 0; i < set.BitLen(); i++ {
		if first := i; set.Bit(i) == 1 {
			for set.Bit(i+1) == 1 {
				i++
			}
			ranges = append(ranges, strings.TrimSuffix(fmt.Sprintf("%d-%d", first, i), fmt.Sprint("-", first)))
		}
	}
	return strings.Join(ranges, ",")
}

func FuzzIndexRanges(f *testing.F) {
	for _, text := range []string{"", "0,3-9,11", "5-2", "1--3", "-1", "0-2147483647,0-2147483647", "2147483648", "1,,2", "a", "\xff\xff\x01"} {
		f.Add(text, int64(10))
		f.Add(text, int64(-1<<63))
	}
	f.Fuzz(func(t *testing.T, text string, limit int64) {
		// As text, it is refused or has a count that cannot give back quota which no index stands for.
		if count, ok := countIndexes(types.String(text), types.Int(limit)).(types.Int); ok {
			if most := int64(strings.Count(text, ",")+1) * min(max(limit, 0), 1<<31); count < 0 || int64(count) > most {
				t.Errorf("%q has %d indexes below %d", text, count, limit)
			}
		}
		// As a set of indexes, it is counted exactly.
		set, want := new(big.Int).SetBytes([]byte(text)), types.Int(0)
		for i := range min(int64(set.BitLen()), limit) {
			want += types.Int(set.Bit(int(i)))
		}
		if got := countIndexes(types.String(rangesOf(set)), types.Int(limit)); got != want {
			t.Errorf("%q has %v indexes below %d, want %d", rangesOf(set), got, limit, want)
		}
	})
}

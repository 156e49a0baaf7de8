package workload

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	_ "github.com/sluice/sluice/test/fixedseed"
)

func TestHostsAreStoredWithoutWhatTheyShare(t *testing.T) {
	got := EncodeTopology([]string{"rack", corev1.LabelHostname}, []Domain{
		{[]string{"r1", "gpu-a-1"}, 4}, {[]string{"r1", "gpu-a-2"}, 4}, {[]string{"r2", "gpu-b-7"}, 1},
	})
	want := &kueue.TopologyAssignment{Levels: []string{corev1.LabelHostname}, Slices: []kueue.TopologySlice{{
		DomainCount:    3,
		ValuesPerLevel: []kueue.TopologyLevelValues{{Individual: &kueue.TopologyIndividualValues{Prefix: "gpu-", Roots: []string{"a-1", "a-2", "b-7"}}}},
		PodCounts:      kueue.TopologyPodCounts{Individual: []int32{4, 4, 1}},
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachLargeNodePoolGetsABatch(t *testing.T) {
	var domains []Domain
	for i := range 100 {
		domains = append(domains, Domain{[]string{fmt.Sprintf("%d-pool-of-accelerators-%d", i/50, i)}, 8})
	}
	got := EncodeTopology([]string{corev1.LabelHostname}, domains)
	if len(got.Slices) != 2 || !cmp.Equal(domains, DecodeTopology(got)) {
		t.Errorf("got %+v", got)
	}
}

func TestAssignmentsSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		levels := rapid.SampledFrom([][]string{{corev1.LabelHostname}, {"block", "rack"}}).Draw(t, "levels")
		domains := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) Domain {
			return Domain{rapid.SliceOfN(rapid.StringMatching(`[ab-]{0,4}`), len(levels), len(levels)).Draw(t, "values"), rapid.Int32Range(1, 2).Draw(t, "count")}
		}), 1, 6, func(d Domain) string { return fmt.Sprintf("%q", d.Values) }).Draw(t, "domains")
		if diff := cmp.Diff(domains, DecodeTopology(EncodeTopology(levels, domains))); diff != "" {
			t.Fatal(diff)
		}
	})
}

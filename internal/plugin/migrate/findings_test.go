package migrate

import (
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestAMinimumThatAGangHasChangedIsFound(t *testing.T) {
	for _, test := range []struct {
		annotation string
		minCount   *int32
		want       bool
	}{{"", nil, false}, {"2", new(int32(2)), false}, {"2", new(int32(3)), true}, {"2", nil, true}} {
		wl := &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Count: 4, MinCount: test.minCount}}}}
		if got := hasOtherMinCount(wl, test.annotation); got != test.want {
			t.Errorf("got %t for the annotation %q and the pod sets %+v", got, test.annotation, wl.Spec.PodSets)
		}
	}
}

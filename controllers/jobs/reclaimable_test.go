package jobs

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/test/plans"
)

func TestATakenOverJobGivesQuotaBackOnlyIfItsPodSetsLineUp(t *testing.T) {
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	doc := new(unstructured.Unstructured)
	if err := doc.UnmarshalJSON([]byte(`{"kind": "Job", "spec": {"parallelism": 3, "template": {"spec": {}}}, "status": {"succeeded": 1}}`)); err != nil {
		t.Fatal(err)
	}
	doc.SetAnnotations(map[string]string{jobkind.InjectedAnnotation: `{"main": {"paid": "digest"}}`})
	main, extra := kueue.PodSet{Name: "main", Count: 3}, kueue.PodSet{Name: "extra", Count: 9}
	for _, c := range []struct {
		podSets []kueue.PodSet
		want    []kueue.ReclaimablePod
	}{
		{[]kueue.PodSet{main}, []kueue.ReclaimablePod{{Name: "main", Count: 1}}},
		{[]kueue.PodSet{extra, main}, nil},
	} {
		wl := &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: c.podSets}}
		setReclaimable(kind.Read(doc), wl, plans.Now)
		if diff := cmp.Diff(c.want, wl.Status.ReclaimablePods); diff != "" {
			t.Errorf("with %d pod sets: %s", len(c.podSets), diff)
		}
	}
}

package jobkind

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestStagesOfATrainJob(t *testing.T) {
	s := specimenOf(t, "TrainJob")
	plain := &unstructured.Unstructured{Object: s.Runtime}
	initialized := edited(t, plain, "/spec/template/spec/replicatedJobs/1/dependsOn: [{name: fetch, status: Complete}]")
	wl := &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: s.read(s.New()).Request().PodSets}}
	workload.Reserve(wl, &kueue.Admission{}, nil, time.Now())
	const fetching, fetched = "[{name: fetch, active: 1, ready: 1}, {name: node}]", "[{name: fetch, succeeded: 1}, {name: node}]"
	for name, test := range map[string]struct {
		runtime *unstructured.Unstructured
		status  string
		want    []Progress
	}{
		"the initializer runs":       {initialized, fetching, []Progress{{Up: true}, {Staged: true, NotDue: true}}},
		"it has succeeded":           {initialized, fetched, []Progress{{Up: true}, {Staged: true}}},
		"the nodes wait for nothing": {plain, fetching, []Progress{{Up: true}, {}}},
		"the runtime cannot be read": {nil, fetching, []Progress{{Up: true}, {Staged: true, NotDue: true}}},
	} {
		job := s.kind.Read(edited(t, s.New(), "/metadata/namespace: team", "/status: {jobsStatus: "+test.status+"}")).running(wl,
			func(schema.GroupVersionKind, string, string) (*unstructured.Unstructured, error) {
				if test.runtime == nil {
					return nil, errors.New("forbidden")
				}
				return test.runtime, nil
			})
		if diff := cmp.Diff(test.want, []Progress{job.PodSets[0].Progress, job.PodSets[1].Progress}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

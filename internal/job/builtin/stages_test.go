package builtin_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/jobtest"
)

func TestStagesOfATrainJob(t *testing.T) {
	s := jobtest.SpecimenOf(t, "TrainJob")
	plain := &unstructured.Unstructured{Object: s.Runtime}
	initialized := jobtest.Edited(t, plain, "/spec/template/spec/replicatedJobs/1/dependsOn: [{name: fetch, status: Complete}]")
	wl := &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: s.Read(s.New()).Request().PodSets}}
	workload.Reserve(wl, &kueue.Admission{}, nil, time.Now())
	const fetching, fetched = "[{name: fetch, active: 1, ready: 1}, {name: node}]", "[{name: fetch, succeeded: 1}, {name: node}]"
	for name, test := range map[string]struct {
		runtime *unstructured.Unstructured
		status  string
		want    []jobkind.Progress
	}{
		"the initializer runs":       {initialized, fetching, []jobkind.Progress{{Up: true}, {Staged: true, NotDue: true}}},
		"it has succeeded":           {initialized, fetched, []jobkind.Progress{{Up: true}, {Staged: true}}},
		"the nodes wait for nothing": {plain, fetching, []jobkind.Progress{{Up: true}, {}}},
		"the runtime cannot be read": {nil, fetching, []jobkind.Progress{{Up: true}, {Staged: true, NotDue: true}}},
	} {
		job := s.Compiled.Read(jobtest.Edited(t, s.New(), "/metadata/namespace: team", "/status: {jobsStatus: "+test.status+"}")).CompleteFrom(wl,
			func(schema.GroupVersionKind, string, string) (*unstructured.Unstructured, error) {
				if test.runtime == nil {
					return nil, errors.New("forbidden")
				}
				return test.runtime, nil
			})
		if diff := cmp.Diff(test.want, []jobkind.Progress{job.PodSets[0].Progress, job.PodSets[1].Progress}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

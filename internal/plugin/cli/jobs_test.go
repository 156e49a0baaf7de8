package cli

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sluice/sluice/internal/explain/api"
)

func TestOnlyTheWideTableRepeatsThatAJobWaitsForQuota(t *testing.T) {
	const fact = `flavor "a" has too little cpu free`
	const whole = `Waiting for quota in ClusterQueue "gpu": ` + fact
	for output, want := range map[format]string{"": fact, formatWide: whole} {
		var out strings.Builder
		l := &lister{session: &session{IOStreams: genericiooptions.IOStreams{Out: &out, ErrOut: io.Discard}}, output: output}
		err := l.printJobs(&api.Jobs{Items: []api.Job{{ClusterQueue: "gpu", State: api.Waiting, Cause: whole}}}, time.Now())
		if err != nil || !strings.HasSuffix(out.String(), "  "+want+"\n") {
			t.Errorf("with -o %q the table is %q (%v), want the cause %q", output, out.String(), err, want)
		}
	}
}

func jobIn(name string, state api.State, reason string) api.Job {
	return api.Job{Object: api.Object{Kind: "Job", Name: name}, LocalQueue: "main", State: state, Reason: reason}
}

func TestAJobWhosePodsArePendingIsInOneState(t *testing.T) {
	job := jobIn("a", api.Running, api.ReasonPodsPending)
	if stateOf(job) != "PodsPending" || (&jobQuery{states: []string{"PodsPending"}}).rejects(job) || !(&jobQuery{states: []string{"Running"}}).rejects(job) {
		t.Errorf("the table says %s, and --state must find it by that word alone", stateOf(job))
	}
}

func TestSortingByAColumnOrAPath(t *testing.T) {
	gpus := func(count string) corev1.ResourceList {
		return corev1.ResourceList{"example.com/gpu": resource.MustParse(count)}
	}
	for key, want := range map[string]string{
		"NAME": "abc", ".job.name": "abc", "{.job.name}": "abc", "job.name": "abc", "priority": "cba", ".priority": "abc", ".queuedAt": "acb",
		`.requests.example\.com/gpu`: "cab", ".worker": "bca", "size": "", ".metadata.name": "", ".job[": "",
	} {
		jobs := []api.Job{
			{Object: api.Object{Name: "b"}, Priority: new(int32(9))},
			{Object: api.Object{Name: "c"}, Priority: new(int32(10)), Requests: gpus("8"), QueuedAt: new(metav1.Unix(200, 0))},
			{Object: api.Object{Name: "a"}, Priority: new(int32(-1)), Requests: gpus("16"), QueuedAt: new(metav1.Unix(100, 0))},
		}
		got, err := "", sortJobs(jobs, key)
		if err == nil {
			got = jobs[0].Name + jobs[1].Name + jobs[2].Name
		}
		if got != want {
			t.Errorf("by %s the order is %q (%v), want %q", key, got, err, want)
		}
	}
}

func TestAWatchPrintsOnlyTheRowsThatChange(t *testing.T) {
	var out strings.Builder
	l := &lister{session: &session{IOStreams: genericiooptions.IOStreams{Out: &out, ErrOut: io.Discard}}, layout: layout{stream: newTableStream(&out)}}
	stays, comes := jobIn("stays-as-it-is", api.Waiting, "Quota"), jobIn("comes", api.Waiting, "Quota")
	first := &api.Jobs{Items: []api.Job{stays, jobIn("starts", api.Waiting, "Quota"), jobIn("ends", api.Waiting, "Quota")}}
	second, all := &api.Jobs{Items: []api.Job{stays, comes}}, []api.Job{stays, comes, jobIn("starts", api.Running, "")}
	err := errors.Join(l.printJobs(first, time.Now()), l.printJobChanges(first, second, all), l.printJobChanges(second, second, all))
	want := `JOB                  QUEUE   REQUESTS   STATE     POSITION   WAIT   START     REASON
job/stays-as-it-is   main    -          Waiting   -          -      unknown   Quota
job/starts           main    -          Waiting   -          -      unknown   Quota
job/ends             main    -          Waiting   -          -      unknown   Quota
job/starts           main    -          Running   -          -      unknown   -
job/ends             main    -          Gone      -          -      -         -
job/comes            main    -          Waiting   -          -      unknown   Quota
`
	if out.String() != want || err != nil {
		t.Errorf("printed:\n%s%v\nwant:\n%s", &out, err, want)
	}
}

package cli

import (
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sluice/sluice/internal/explain/api"
)

func TestLongNamesFitARowAndStayDistinguishable(t *testing.T) {
	long := strings.Repeat("x", 60)
	jobs := new(api.Jobs)
	for _, name := range []string{long + "a" + long, long + "b" + long, long + long + "c"} {
		jobs.Items = append(jobs.Items, api.Job{Object: api.Object{Kind: "Job", Name: name[40:]}, LocalQueue: "main", State: api.Waiting, Reason: "Quota", Cause: long})
	}
	var out strings.Builder
	l := &lister{session: &session{IOStreams: genericiooptions.IOStreams{Out: &out, ErrOut: io.Discard}}}
	if err := l.printJobs(jobs, time.Now()); err != nil {
		t.Fatal(err)
	}
	names := sets.New[string]()
	for line := range strings.Lines(out.String()) {
		names.Insert(strings.Fields(line)[0])
		if utf8.RuneCountInString(strings.TrimSpace(line)) > rowWidth {
			t.Errorf("too wide: %s", line)
		}
	}
	if len(names) != 1+len(jobs.Items) || !strings.Contains(out.String(), "Quota\n") {
		t.Errorf("want a different name and the reason in each row of:\n%s", &out)
	}
}

func TestBesideDevicesOnlyExhaustedResourcesAreShown(t *testing.T) {
	some, none := resource.MustParse("1"), resource.MustParse("0")
	queues := []api.Queue{{Quotas: []api.Quota{
		{Flavor: "gpu", Resource: "cpu", Free: &some}, {Flavor: "gpu", Resource: "memory", Free: &none}, {Flavor: "gpu", Resource: "example.com/gpu", Free: &some},
		{Flavor: "plain", Resource: "cpu", Free: &some}, {Flavor: "plain", Resource: "example.com/gpu", Allowed: &none},
	}}}
	dropped, got := dropMinorQuotas(queues), ""
	for _, quota := range queues[0].Quotas {
		got += quota.Flavor + ":" + string(quota.Resource) + " "
	}
	if want := "gpu:memory gpu:example.com/gpu plain:cpu "; got != want || !dropped {
		t.Errorf("kept %q, want %q", got, want)
	}
}

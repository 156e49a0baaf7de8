package cli

import (
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/plugin/client"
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

func TestHistoryFitsARowUnlessItIsWide(t *testing.T) {
	job := api.EndedJob{
		Object: api.Object{Kind: "Job", Namespace: "computer-vision-research", Name: "finetune-resnet-large-7f3a9"},
		User:   "oidc:researcher-17@example.com", LocalQueue: "main", Flavors: []string{"h100-sxm-reserved"}, Outcome: "Succeeded",
		End: time.Now(), RunSeconds: 20000, ResourceHours: map[corev1.ResourceName]float64{"nvidia.com/gpu": 44.4, "cpu": 355},
	}
	for _, namespace := range []string{"", job.Namespace} {
		rowOf := func(output format) string {
			var out strings.Builder
			s := &session{IOStreams: genericiooptions.IOStreams{Out: &out, ErrOut: io.Discard}}
			query := client.HistoryQuery{Query: ledgerreader.Query{Namespace: namespace}}
			if err := s.printHistory(&client.History{Items: []api.EndedJob{job}}, query, output, layout{}); err != nil {
				t.Fatal(err)
			}
			return strings.Split(out.String(), "\n")[1]
		}
		if row := rowOf(""); utf8.RuneCountInString(row) > rowWidth || !strings.HasSuffix(row, "nvidia.com/gpu=44.40") {
			t.Errorf("too wide, or without its hours: %s", row)
		}
		if row := rowOf(""); namespace != "" && !strings.Contains(row, job.Name) {
			t.Errorf("the job's name is shortened, although the user's could give way: %s", row)
		}
		if row := rowOf(formatWide); !strings.Contains(row, job.Name) || !strings.Contains(row, job.User) || !strings.Contains(row, job.Flavors[0]) {
			t.Errorf("a name is not whole in: %s", row)
		}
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

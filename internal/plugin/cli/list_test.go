package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

func TestQueuesAreDrawnAsATree(t *testing.T) {
	two := []api.Quota{{Flavor: "f", Resource: "cpu"}, {Flavor: "f", Resource: "memory"}}
	var out strings.Builder
	err := printQueues(&out, layout{}, api.InTreeOrder([]api.Queue{
		{Kind: api.LocalQueue, Name: "lost", Namespace: "ns", Parent: "missing"},
		{Kind: api.LocalQueue, Name: "main", Namespace: "ns", Parent: "a"},
		{Kind: api.ClusterQueue, Name: "b", Parent: "all", Quotas: two},
		{Kind: api.ClusterQueue, Name: "a", Parent: "a", Quotas: two},
		{Kind: api.Cohort, Name: "a", Parent: "all"},
		{Kind: api.Cohort, Name: "all"},
	}), false, false)
	var got []string
	for line := range strings.Lines(out.String()) {
		got = append(got, strings.TrimRight(string([]rune(line)[:25]), " "))
	}
	want := []string{
		"QUEUE",
		"cohort/all",
		"├─ cohort/a",
		"│  └─ clusterqueue/a",
		"│     │",
		"│     └─ localqueue/main",
		"└─ clusterqueue/b",
		"",
		"localqueue/lost",
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestAnEmptyResultSaysWhatWasAskedFor(t *testing.T) {
	streams, _, _, errOut := genericiooptions.NewTestIOStreams()
	l := &lister{session: &session{IOStreams: streams}}
	queues := []api.Queue{{Kind: api.LocalQueue, Name: "main"}, {Kind: api.ClusterQueue, Name: "gpu"}}
	for _, name := range []string{"", "main", "mian", "gpu"} {
		l.warnIfAbsent(api.LocalQueue, name, queues)
	}
	err := l.printUsage(&client.UsageReport{}, client.UsageQuery{Namespace: "team", Queue: "mian", To: "2026-03"}, "", layout{})
	want := `Warning: kubectl sluice queues shows no LocalQueue "mian" (did you mean "main"?)
Warning: kubectl sluice queues shows no LocalQueue "gpu"
No usage is recorded for LocalQueue mian in namespace team up to 2026-03. A job shows about a minute after it is admitted.
`
	if diff := cmp.Diff(want, errOut.String()); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestAMisspeltCommandIsOneError(t *testing.T) {
	if got := run(t, "", "wyh").errOut; strings.Count(got, "error: ") != 1 || !strings.Contains(got, "\twhy\n") {
		t.Errorf("printed %q, want one error that suggests why", got)
	}
}

func TestAClusterWithoutSluiceIsCalledThat(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	for _, command := range []string{"jobs", "queues", "usage"} {
		if got := run(t, "", command, "--server", server.URL); got.code != exitFailure || !strings.Contains(got.errOut, "is Sluice installed") {
			t.Errorf("%s: exit code %d, %s", command, got.code, got.errOut)
		}
	}
}

func TestAmountsShareAUnit(t *testing.T) {
	for _, c := range [][4]string{
		{"memory", "16G", "64Gi", "14.901Gi"}, {"memory", "512Mi", "1T", "0.5Gi"}, {"memory", "1Ki", "8Gi", "1Ki"}, {"memory", "0", "8Gi", "0"},
		{"memory", "1536Mi", "0", "1.5Gi"}, {"cpu", "500m", "2M", "0.5"}, {"example.com/gpu", "2k", "4k", "2000"},
	} {
		if got := inUnitOf(corev1.ResourceName(c[0]), resource.MustParse(c[1]), resource.MustParse(c[2])); got != c[3] {
			t.Errorf("%s beside %s of %s is %s, want %s", c[1], c[2], c[0], got, c[3])
		}
	}
}

func TestWhyAQueueIsInactiveDoesNotWidenTheTree(t *testing.T) {
	cause := strings.Repeat("x", 90)
	var out strings.Builder
	err := printQueues(&out, layout{}, []api.Queue{{Kind: api.ClusterQueue, Name: "gpu", Inactive: cause}}, false, false)
	if tree, below, _ := strings.Cut(out.String(), "\n\n"); err != nil || strings.Contains(tree, cause) || !strings.Contains(below, "clusterqueue/gpu   "+cause) {
		t.Errorf("printed %s (%v)", &out, err)
	}
}

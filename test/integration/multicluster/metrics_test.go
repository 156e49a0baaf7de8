package multicluster

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/integration/harness"
)

// wantSeries waits until the manager's series that begin with prefix have these values, in the order of their labels.
func wantSeries(e *harness.Env, prefix string, values ...string) {
	e.T.Helper()
	scraper := "https://" + e.Cluster.Operators()[0].Address("metrics")
	e.Eventually("the series "+prefix, func() error {
		page, err := e.Cluster.Kubectl(e.Ctx, "get", "--raw=/metrics", "--server="+scraper, "--insecure-skip-tls-verify")
		var got []string
		for line := range strings.Lines(page) {
			if strings.HasPrefix(line, prefix) {
				got = append(got, strings.Fields(line)[1])
			}
		}
		return errors.Join(err, harness.Differ(got, values))
	})
}

func TestCopiesAndTheirAdmissionsAreCounted(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 0)
	want := func(worker int, counter string, values ...string) {
		t.Helper()
		wantSeries(p.Env, "multikueue_workloads_"+counter+`_total{cluster="`+p.Workers[worker].ClusterName+`",cluster_queue="`+p.Name("main")+`",replica_role="leader"}`, values...)
	}
	p.Job("job", "main")
	want(0, "dispatched", "1")
	want(1, "dispatched", "1")
	p.setCPUs(0, 1)
	p.wantRunningOn("job", 0)
	p.wantClean(1)
	want(0, "admitted", "1")
	want(1, "admitted")

	p.setCPUs(0, 0)
	evict(p.Env, "job")
	want(0, "dispatched", "2")
	want(1, "dispatched", "2")
	p.setCPUs(1, 1)
	p.wantRunningOn("job", 1)
	p.wantClean(0)
	p.Settle()
	want(0, "admitted", "1")
	want(1, "admitted", "1")

	harness.Delete(p.Env, p.Kueue.MultiKueueClusters(), p.Workers[0].ClusterName)
	want(0, "dispatched")
	want(0, "admitted")
	want(1, "dispatched", "2")
	harness.Delete(p.Env, p.Jobs, "job")
	harness.Delete(p.Env, p.Kueue.ClusterQueues(), p.Name("main"))
	want(1, "dispatched")
	want(1, "admitted")
}

package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/plugin/simulate"
	"github.com/sluice/sluice/test/integration/harness"
)

// file writes a Job, and returns the path.
func (p person) file(job *batchv1.Job) string {
	job.TypeMeta = metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}
	return p.write(job.Name, job)
}

func (p person) write(name string, object any) string {
	text, err := yaml.Marshal(object)
	p.Must(err)
	path := filepath.Join(p.folder, name+".yaml")
	p.Must(os.WriteFile(path, text, 0o644))
	return path
}

func TestAUserOfOneNamespaceSeesTheRulesAndTriesJobs(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=1")
	e.PriorityClass("open", 5)
	e.PriorityClass("kept", 9)
	applyPolicy(e, sluice.QueuePolicySpec{
		MaxRunTime: &metav1.Duration{Duration: 4 * time.Hour}, PerUser: &sluice.UserCaps{MaxRunning: new(int32(3))},
		RestrictedPriorities: []sluice.RestrictedPriority{{PriorityClass: e.Name("kept"), Users: []string{"stranger"}}},
		Budgets:              []sluice.Budget{{Per: sluice.PerUser, Resource: "cpu", Hours: 70}, {Per: sluice.PerUser, Name: "stranger", Resource: "cpu", Hours: 90}},
	})
	said := user.await("rules", "4h by default, at most 4h", "Each user may have at most 3 running jobs", e.Name("open")+" (5)", "cpu 1 1 1", "User cpu 70.00")
	said += user.want(0, "RuleList", "rules -o json")
	if strings.Contains(said, e.Name("kept")) || strings.Contains(said, "stranger") {
		t.Errorf("the user is shown what is another's:\n%s", said)
	}
	user.want(1, `no LocalQueue "mian"`, "rules -q mian")

	try := "simulate --live -f " + user.file(harness.NewJob("tried", "main"))
	user.want(0, "job/tried would start now", try)
	user.want(0, "job/line would start now", "submit line --image busybox --cpus 1 --dry-run")
	e.Job("first", "main", limit("3600"))
	e.WantRunning("first")
	user.await(try, "job/tried would start in ", "too little cpu")
	user.want(3, "above the maxRunTime", "simulate --live -f "+user.file(harness.NewJob("long", "main", limit("90000"))))
	if jobs, err := e.Kube.BatchV1().Jobs(e.Namespace).List(e.Ctx, metav1.ListOptions{}); err != nil || len(jobs.Items) != 1 {
		t.Errorf("a trial has created a job: %v, %v", jobs, err)
	}
}

func TestALiveSimulationPlaysForwardAndLeadsWithChanges(t *testing.T) {
	e := suite.Parallel(t)
	admin := newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1")
	e.PriorityClass("high", 9)
	e.Job("first", "main", limit("3600"))
	e.WantRunning("first")
	e.Job("second", "main", limit("7200"))
	e.WantWaiting("second", "cpu")

	// Evicted jobs of other tests may be listed too, under their namespaces.
	first := regexp.MustCompile(`(?m)^(` + e.Namespace + ` +)?job/first `)
	said := admin.await("simulate --live --at "+time.Now().Add(2*time.Hour).Format(time.RFC3339), "job/second main Running")
	if first.MatchString(said) {
		t.Errorf("a job runs an hour past its limit:\n%s", said)
	}
	urgent := harness.NewJob("urgent", "main", limit("600"))
	urgent.Labels["kueue.x-k8s.io/priority-class"] = e.Name("high")
	said = admin.await("simulate --live -f "+admin.file(urgent), "job/urgent main New Waits", "job/second main Later Waits")
	if first.MatchString(said) {
		t.Errorf("a job for which nothing changes is listed:\n%s", said)
	}
	for line := range strings.Lines(said) {
		if strings.HasPrefix(line, "job/") && len(line) > 121 {
			t.Errorf("a row is wider than 120 columns: %s", line)
		}
	}

	wantWarning(e, "/apis/batch/v1/namespaces/"+e.Namespace+"/jobs", harness.NewJob("wide", "main", harness.Requests("cpu=2")), "can give at most 1")
	e.Eventually("a warning about the misspelt class", func() error {
		result := e.Kube.BatchV1().RESTClient().Patch("application/merge-patch+json").Namespace(e.Namespace).Resource("jobs").Name("second").Param("dryRun", metav1.DryRunAll).
			Body([]byte(`{"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "` + e.Name("hihg") + `"}}}`)).Do(e.Ctx)
		if got := result.Warnings(); len(got) != 1 || !strings.Contains(got[0].Text, `did you mean "`+e.Name("high")) {
			return errors.Join(result.Error(), fmt.Errorf("the warnings are %v", got))
		}
		return nil
	})
}

func TestALiveSimulationNamesWhoIsEvictedAndWhoStartsEarlier(t *testing.T) {
	e := suite.Parallel(t)
	admin := newPerson(e, "sluice-batch-admin", true)
	e.Queue("main", "cpu=1", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.PriorityClass("high", 9)
	e.Run("first", "main", limit("3600"))
	admin.await("simulate --live -f "+admin.file(harness.NewJob("urgent", "main", limit("600"), e.Priority("high"))), "job/urgent main New", "job/first main Evicted")

	e.Job("second", "main")
	e.WantWaiting("second", "cpu")
	larger := &kueue.ClusterQueue{
		TypeMeta: metav1.TypeMeta{APIVersion: kueue.SchemeGroupVersion.String(), Kind: "ClusterQueue"}, ObjectMeta: metav1.ObjectMeta{Name: e.Name("main")},
		Spec: harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main")).Spec,
	}
	larger.Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = resource.MustParse("2")
	var changes []string
	for _, change := range decodeOutput[simulate.Report](admin, "simulate --live -f "+admin.write("queue", larger)).Changes {
		// The forecasts of other tests' jobs are not this test's business.
		if change.Namespace == e.Namespace {
			changes = append(changes, fmt.Sprint(change.Name, " ", change.Difference, " ", change.Before.Outcome, " ", change.Outcome))
		}
	}
	e.Must(harness.Differ(changes, []string{"second Earlier Waits Starts"}))
}

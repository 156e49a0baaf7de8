package sharing

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// room is what a flavor offers a Job of one CPU and priority 10.
type room struct {
	own, lent string
	// occupant is the priority of the Job that fills the flavor, if any.
	occupant int32
}

func TestFlavorFungibility(t *testing.T) {
	t.Parallel()
	var (
		free       = room{own: "cpu=1", lent: "cpu=0"}
		borrowing  = room{own: "cpu=0", lent: "cpu=1"}
		preempting = room{own: "cpu=1", lent: "cpu=0", occupant: 1}
		full       = room{own: "cpu=1", lent: "cpu=0", occupant: 100}

		stopAtVictims  = kueue.FlavorFungibility{WhenCanPreempt: kueue.MayStopSearch}
		searchAll      = kueue.FlavorFungibility{WhenCanBorrow: kueue.TryNextFlavor, WhenCanPreempt: kueue.TryNextFlavor}
		avoidBorrowing = searchAll
	)
	avoidBorrowing.Preference = kueue.PreemptionOverBorrowing
	for name, c := range map[string]struct {
		first, second room
		fungibility   kueue.FlavorFungibility
		want          string
	}{
		"borrowing ends the search by default":  {borrowing, free, kueue.FlavorFungibility{}, "first"},
		"preemption does not by default":        {preempting, borrowing, kueue.FlavorFungibility{}, "second"},
		"preemption may end it":                 {preempting, free, stopAtVictims, "first"},
		"borrowing may not":                     {borrowing, free, searchAll, "second"},
		"borrowing is preferred by default":     {borrowing, preempting, searchAll, "first"},
		"preemption may be preferred":           {borrowing, preempting, avoidBorrowing, "second"},
		"but not where nobody can be preempted": {full, borrowing, avoidBorrowing, "second"},
	} {
		t.Run(name, func(t *testing.T) {
			e := suite.Parallel(t)
			rooms := map[string]room{"first": c.first, "second": c.second}
			for flavor := range rooms {
				e.Flavor(flavor, kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": flavor}})
			}
			e.Cohort("all", e.Quota("first", c.first.lent), e.Quota("second", c.second.lent), e.Quota("default", "cpu=1"))
			// A Cohort's status does not say when the engine has seen it, but a Workload that borrows from it does.
			e.Queue("probe", "cpu=0", e.InCohort("all"))
			e.BareWorkload("probe", "probe", 0)
			e.WantCharged("probe", "default", "cpu=1")
			e.ClusterQueue("main", e.Quota("first", c.first.own), e.Quota("second", c.second.own), e.InCohort("all"), preemptsLower,
				func(spec *kueue.ClusterQueueSpec) { spec.FlavorFungibility = &c.fungibility })
			e.LocalQueue("main", "main")
			for flavor, r := range rooms {
				if r.occupant > 0 {
					e.Run("on-"+flavor, "main", e.PriorityOf(r.occupant), func(job *batchv1.Job) {
						job.Spec.Template.Spec.NodeSelector = map[string]string{"pool": flavor}
					})
				}
			}
			e.Job("job", "main", e.PriorityOf(10))
			e.WantCharged("job", c.want, "cpu=1")
		})
	}
}

func TestPartialAdmissionExample(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply(examples + "partial-admission.yaml")
	e.WantRunning("render")
	if spec := harness.Get(e, e.Jobs, "render").Spec; *spec.Parallelism != 3 || *spec.Completions != 10 {
		t.Errorf("the Job runs %d of %d pods at a time, want 3 of 10", *spec.Parallelism, *spec.Completions)
	}
}

func TestPreemptionForTheFullSizeComesBeforePartialAdmission(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4", preemptsLower)
	e.Run("low", "main", cpus(2))
	e.Job("flexible", "main", harness.Pods(4), e.PriorityOf(10), harness.Annotation("kueue.x-k8s.io/job-min-parallelism", "1"))
	e.WantCharged("flexible", "default", "cpu=4")
	e.WantEvictions("low")
}

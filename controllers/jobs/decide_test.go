package jobs

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/plans"
)

// readJob reads a suspended batch Job in the queue main, after a merge patch.
func readJob(t *testing.T, patch string) *jobkind.Job {
	t.Helper()
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	type object = map[string]any
	return readMerged(t, kind, object{
		"apiVersion": "batch/v1", "kind": "Job",
		"metadata": object{"namespace": "team", "name": "train", "uid": "1", "labels": object{workload.QueueLabel: "main"}},
		"spec":     object{"suspend": true, "parallelism": 1, "template": object{"spec": object{"containers": []any{object{"name": "main"}}}}},
	}, "{"+patch+"}")
}

func workloadOf(t *testing.T, edits plans.Edits) *kueue.Workload {
	t.Helper()
	job := readJob(t, "")
	wl, err := plans.Planner().Classes.Draft(workloadsync.DesiredBy(job, job.Request()), job.WorkloadName(), nil)
	if err != nil {
		t.Fatal(err)
	}
	workloadsync.Attach(wl, job, false)
	for _, edit := range edits {
		edit(wl)
	}
	return wl
}

const (
	running = "spec: {suspend: false}, status: {active: 1}"
	// stopped is what has to be confirmed before quota is freed.
	stopped = "stopAbandonedPods confirmJob confirmPodCache confirmNoLivePods "
)

func TestDecide(t *testing.T) {
	const (
		stopping     = "status: {active: 1}"
		larger       = "spec: {parallelism: 2}"
		held         = "metadata: {annotations: {sluice.dev/hold: 'true'}}"
		longer       = "metadata: {labels: {kueue.x-k8s.io/max-exec-time-seconds: '60'}}"
		missingClass = "metadata: {labels: {kueue.x-k8s.io/priority-class: missing}}"
		complete     = "status: {conditions: [{type: Complete, status: 'True'}]}"
		deleting     = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, "
	)
	admitted, evicted := plans.Edits{plans.Admitted}, plans.Edits{plans.Admitted, plans.Evicted}
	twoPodSets := func(wl *kueue.Workload) { wl.Spec.PodSets = append(wl.Spec.PodSets, wl.Spec.PodSets[0]) }
	withClass := func(wl *kueue.Workload) {
		wl.Spec.PriorityClassRef = &kueue.PriorityClassRef{Kind: workload.WorkloadPriorityClassKind, Name: "old"}
	}
	withHoldNote := func(wl *kueue.Workload) { wl.Annotations = map[string]string{workload.HeldByAnnotation: "admin"} }
	otherFinalizer := func(wl *kueue.Workload) { wl.Finalizers = append(wl.Finalizers, "example.com/keep") }
	missingFlavor := func(wl *kueue.Workload) {
		wl.Status.Admission.PodSetAssignments[0].Flavors = map[corev1.ResourceName]string{"cpu": "gone"}
	}
	for name, test := range map[string]struct {
		job string
		// wl is nil for a job without a Workload.
		wl   plans.Edits
		want string
	}{
		"a new job":                   {"", nil, "Create"},
		"one that is held":            {held, nil, "Warn:OnHold"},
		"one whose class is missing":  {missingClass, nil, "Warn:WorkloadPriorityClassNotFound"},
		"one that runs by itself":     {running, nil, "ConfirmWorkload timeStop stopJob"},
		"its prebuilt one is missing": {"metadata: {labels: {kueue.x-k8s.io/prebuilt-workload-name: other}}", nil, "ConfirmWorkload Warn:WorkloadNotFound"},

		"waiting":                     {"", plans.Edits{}, "stopAbandonedPods WriteStatus"},
		"edited while it waits":       {larger, plans.Edits{}, "stopAbandonedPods Update WriteStatus"},
		"lost a pod set":              {"", plans.Edits{twoPodSets}, "stopAbandonedPods Update WriteStatus"},
		"held while it waits":         {held, plans.Edits{}, "stopAbandonedPods WriteStatus:OnHold"},
		"resumed while it waits":      {running, plans.Edits{}, "ConfirmWorkload timeStop stopJob"},
		"deactivated a while ago":     {"", plans.Edits{plans.DeactivatedAgo(time.Minute)}, "stopAbandonedPods SyncAfter:59m0s WriteStatus"},
		"deactivated long enough ago": {"", plans.Edits{plans.DeactivatedAgo(time.Hour)}, "stopAbandonedPods ConfirmWorkload deleteJob"},
		"and held by its owner":       {held, plans.Edits{plans.DeactivatedAgo(time.Hour)}, "stopAbandonedPods WriteStatus:OnHold"},
		"and by an administrator":     {"", plans.Edits{plans.DeactivatedAgo(time.Hour), withHoldNote}, "stopAbandonedPods WriteStatus"},
		"and given more time":         {longer, plans.Edits{plans.DeactivatedAgo(time.Hour)}, "stopAbandonedPods Update WriteStatus"},

		"admitted":                    {"", admitted, "stopAbandonedPods stripChildren startJob"},
		"admitted to a lost flavor":   {"", plans.Edits{plans.Admitted, missingFlavor}, "stopAbandonedPods Warn:FailedStart StatusError"},
		"a missing class stops none":  {missingClass, plans.Edits{withClass, plans.Admitted}, "Warn:WorkloadPriorityClassNotFound stopAbandonedPods stripChildren startJob"},
		"running":                     {running, admitted, "WriteStatus:QuotaReserved"},
		"edited after its admission":  {larger, admitted, "Delete"},
		"moved after its admission":   {"", plans.Edits{plans.Admitted, plans.InQueue("old")}, stopped + "WriteStatus:OnHold"},
		"held after its admission":    {held, admitted, stopped + "WriteStatus:OnHold"},
		"deactivated but not evicted": {"", plans.Edits{plans.Admitted, plans.Inactive}, "Wait"},

		"evicted":                 {running, evicted, "timeStop stopJob"},
		"evicted and stopping":    {stopping, evicted, "timeStop Wait"},
		"evicted and stopped":     {"", evicted, stopped + "WriteStatus:Pending"},
		"evicted and edited":      {larger, evicted, stopped + "WriteStatus:OnHold"},
		"evicted from its worker": {"", plans.Edits{plans.Admitted, plans.Dispatched, plans.Evicted}, "Wait"},

		"its Workload is deleted":    {running, plans.Edits{plans.Admitted, plans.Deleted}, "timeStop stopJob"},
		"and it has stopped":         {"", plans.Edits{plans.Admitted, plans.Deleted}, stopped + "DropFinalizer"},
		"and another finalizer left": {"", plans.Edits{plans.Admitted, plans.Deleted, otherFinalizer}, stopped + "WriteStatus:OnHold"},

		"complete":                   {complete, admitted, "WriteStatus:Succeeded"},
		"complete and finished":      {complete, plans.Edits{plans.Admitted, plans.Finished}, "DropFinalizer"},
		"complete on a worker":       {complete, plans.Edits{plans.Admitted, plans.Dispatched, plans.Finished}, "Update"},
		"finished by somebody else":  {running, plans.Edits{plans.Admitted, plans.Finished}, "confirmJob DropFinalizer"},
		"deleted with pods":          {deleting + running, admitted, "Wait"},
		"deleted with pods, evicted": {deleting + running, evicted, "stopPods confirmPodCache WriteStatus:OwnerNotFound"},
	} {
		f := facts{Planner: plans.Planner(), job: readJob(t, test.job), ownership: registry.Ownership{Selected: true, Managed: true}}
		if test.wl != nil {
			f.wl = workloadOf(t, test.wl)
			f.own = []*kueue.Workload{f.wl}
		}
		if got := plans.Summary(f.decide()); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestDecideWithOtherFacts(t *testing.T) {
	waiting, admitted, finished := workloadOf(t, nil), workloadOf(t, plans.Edits{plans.Admitted}), workloadOf(t, plans.Edits{plans.Finished})
	leaving, foreign := workloadOf(t, plans.Edits{plans.Admitted, plans.Deleted}), new(kueue.Workload)
	managed, child := registry.Ownership{Selected: true, Managed: true}, registry.Ownership{Selected: true, Ancestor: readJob(t, "")}
	type own = []*kueue.Workload
	for name, test := range map[string]struct {
		job   string
		facts facts
		want  string
	}{
		"its name is taken":               {"", facts{ownership: managed, named: foreign}, "Warn:WorkloadNameConflict SyncOnChange"},
		"a second Workload":               {running, facts{ownership: managed, wl: admitted, own: own{admitted, waiting}}, "Delete WriteStatus:QuotaReserved"},
		"a second that covers its pods":   {running, facts{ownership: managed, wl: waiting, own: own{waiting, leaving}}, "ConfirmWorkload timeStop stopJob"},
		"a second that is not needed":     {running, facts{ownership: managed, wl: admitted, own: own{admitted, leaving}}, stopped + "DropFinalizer WriteStatus:QuotaReserved"},
		"readiness is reported":           {running, facts{ownership: managed, wl: admitted, own: own{admitted}, readiness: new(workloadsync.Readiness)}, "ReportReadiness WriteStatus:QuotaReserved"},
		"restarted":                       {"", facts{ownership: managed, wl: finished, own: own{finished}, finishedByQueue: true}, "confirmJob Delete"},
		"its namespace is not selected":   {"", facts{wl: admitted, own: own{admitted}}, "stopAbandonedPods stripChildren startJob"},
		"no longer queued":                {"", facts{ownership: registry.Ownership{Selected: true}, wl: waiting, own: own{waiting}}, "Delete"},
		"a child of an admitted ancestor": {running, facts{ownership: child, ancestorWorkload: admitted}, ""},
		"a child of one that waits":       {running, facts{ownership: child, ancestorWorkload: waiting}, "confirmJob ConfirmWorkload confirmAncestor patchJob"},
	} {
		f := test.facts
		f.Planner, f.job = plans.Planner(), readJob(t, test.job)
		if got := plans.Summary(f.decide()); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestPlanOwnerless(t *testing.T) {
	for want, edits := range map[string]plans.Edits{
		"confirmJobGone confirmPodCache WriteStatus:OwnerNotFound":       {plans.Admitted},
		"confirmJobGone confirmNoLivePods confirmPodCache DropFinalizer": {plans.Admitted, plans.Deleted},
		"confirmPodCache DropFinalizer":                                  {plans.Admitted, plans.Finished},
	} {
		f := facts{Planner: plans.Planner()}
		if got := plans.Summary([]plan{f.planOwnerless(workloadOf(t, edits), nil)}); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestTheOutcomeOfAJobThatWasDeletedAsItEndedIsStored(t *testing.T) {
	f, job := facts{Planner: plans.Planner()}, new(jobkind.Job)
	job.Outcome = workload.ReasonSucceeded
	wl := workloadOf(t, nil)
	wl.DeletionTimestamp = new(metav1.Now())
	steps := f.planOwnerless(wl, job).Steps()
	if last, writes := steps[len(steps)-1].(workloadsync.WriteStatus); !writes || workload.Condition(last.Want, workload.Finished).Reason != workload.ReasonSucceeded {
		t.Errorf("the plan is %s", plans.Summary([]plan{steps}))
	}
}

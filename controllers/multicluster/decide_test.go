package multicluster

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/workload"
)

func TestOnlyTheWorkerInTheStoredConditionRunsTheJob(t *testing.T) {
	otherCheck := func(wl *kueue.Workload) {
		wl.Status.AdmissionChecks = append(wl.Status.AdmissionChecks, kueue.AdmissionCheckState{Name: "other", State: kueue.CheckPending})
	}
	for name, test := range map[string]struct {
		facts facts
		want  []action
	}{
		"nominated, and c is not listed": {factsAt(0, nominated("a", "c")), []action{offer, clean, clean}},
		"another check is pending":       {factsAt(0, nominated("a"), otherCheck), []action{clean, clean, clean}},
		"admitted before it had a check": {factsAt(0, nominated("a"), admitted), []action{clean, clean, clean}},
		"dispatched by Kueue":            {factsAt(0, func(wl *kueue.Workload) { wl.Status.ClusterName = "a" }), []action{noAction, clean, clean}},
		"dispatched":                     {factsAt(0, dispatched), []action{run, clean, clean}},
		"about to be evicted":            {factsAt(0, running, checkIs(kueue.CheckRetry)), []action{noAction, clean, clean}},
		"evicted, with b nominated":      {factsAt(0, running, evicted, nominated("b")), []action{withdraw, clean, clean}},
		"deleted":                        {factsAt(0, running, deleted), []action{withdraw, clean, clean}},
		"finished":                       {factsAt(0, running, with(workload.Finished, "Succeeded", 0)), []action{withdraw, clean, clean}},
	} {
		if got := []action{test.facts.dutyOf("a"), test.facts.dutyOf("b"), test.facts.dutyOf("c")}; !slices.Equal(got, test.want) {
			t.Errorf("%s: the workers a, b and c got the duties %v, want %v", name, got, test.want)
		}
	}
}

func TestANomineeKeepsOneCurrentCopy(t *testing.T) {
	avoided := func(until time.Time) workerFacts { return workerFacts{name: "a", obstacle: &obstacle{until: until}} }
	earlier := func(wl *kueue.Workload) { wl.Annotations[workload.AttemptAnnotation] = "uid/0" }
	for name, test := range map[string]struct {
		worker workerFacts
		hasJob bool
		want   string
	}{
		"nothing there":               {connected("a"), false, "create copy"},
		"a current copy":              {withCopy(t, "a"), false, "update copy"},
		"a copy of an earlier try":    {withCopy(t, "a", earlier), false, "clean"},
		"a job of an earlier try":     {withCopy(t, "a"), true, "clean"},
		"a changed copy":              {withCopy(t, "a", otherQueue), false, "clean | avoid until 5s"},
		"a finished copy":             {withCopy(t, "a", with(workload.Finished, "Failed", 0)), false, "clean | avoid until 30s"},
		"an obstacle":                 {avoided(t0.Add(time.Second)), false, "wake at 1s"},
		"an obstacle that has passed": {avoided(t0), false, "create copy"},
	} {
		t.Run(name, func(t *testing.T) {
			f := factsAt(0, nominated("a"))
			wantStep(t, f, func() step { return f.nextOffer(test.worker, test.hasJob) }, test.want)
		})
	}
}

func TestWhatBecomesOfTheCopyIsPassedOn(t *testing.T) {
	ended := func(reason string) change { return with(workload.Finished, reason, 0) }
	unread := func(a *assignment) { a.jobRead = false }
	pods := func(a *assignment) { a.job.gvk = jobkind.PodKind.WithVersion("v1") }
	const gone = "Retry: Worker a has evicted the Workload: why | Normal event"
	for name, test := range map[string]struct {
		after  time.Duration
		worker workerFacts
		edit   func(*assignment)
		want   string
	}{
		"it runs":                 {0, withCopy(t, "a", admitted), nil, "update copy"},
		"it has just gone":        {0, connected("a"), nil, "wake at 1s"},
		"it is gone":              {time.Second, connected("a"), nil, "Retry: Worker a no longer has the Workload | Normal event"},
		"it is being deleted":     {0, withCopy(t, "a", admitted, deleted), nil, ""},
		"it is evicted":           {0, withCopy(t, "a", admitted, evicted), nil, gone},
		"it was changed":          {0, withCopy(t, "a", admitted, otherQueue), nil, "Retry: Worker a has a copy of the Workload that differs from it | Normal event"},
		"the kind is not known":   {0, withCopy(t, "a", admitted), func(a *assignment) { a.kindErr, a.jobRead = remote.ErrPending, false }, ""},
		"the kind is unusable":    {0, withCopy(t, "a", admitted), func(a *assignment) { a.kindErr = errors.New("why") }, "Retry: Worker a cannot run the job: why | Warning event"},
		"it has succeeded":        {0, withCopy(t, "a", ended("Succeeded")), nil, "Finished Succeeded"},
		"its last status is late": {time.Minute, withCopy(t, "a", ended("Succeeded")), unread, "wake at 1m10s"},
		"its last status is lost": {70 * time.Second, withCopy(t, "a", ended("Succeeded")), unread, "warn | Finished Succeeded"},
		"an evicted Job failed":   {0, withCopy(t, "a", evicted, ended("Failed")), nil, "Finished Failed"},
		"evicted pods failed":     {0, withCopy(t, "a", evicted, ended("Failed")), pods, gone},
		"evicted pods succeeded":  {0, withCopy(t, "a", evicted, ended("Succeeded")), pods, "Finished Succeeded"},
		"its job does not match": {0, withCopy(t, "a", ended(workload.ReasonOutOfSync)), nil,
			"avoid until 30s | Retry: Worker a finds that the job does not match its Workload: why | Warning event"},
	} {
		t.Run(name, func(t *testing.T) {
			a := assignment{facts: factsAt(test.after, running), workerFacts: test.worker, missingSince: t0, job: batchJob(t), jobRead: true}
			if test.edit != nil {
				test.edit(&a)
			}
			wantStep(t, a.facts, a.nextForCopy, test.want)
		})
	}
}

func TestAJobIsSentOnlyWhileTheManagerLeavesItAlone(t *testing.T) {
	const ours = "managedBy: " + workload.MultiKueue
	for name, test := range map[string]struct {
		state     change
		job, want string
	}{
		"suspended":         {dispatched, "spec: {suspend: true, " + ours + "}", "send job"},
		"not yet suspended": {dispatched, "spec: {" + ours + "}", ""},
		"sent":              {running, "spec: {" + ours + "}", "follow job"},
		"deleted":           {running, "", ""},
		"ended":             {running, "spec: {" + ours + `}, status: {conditions: [{type: Complete, status: "True"}]}`, ""},
		"stopped":           {running, "spec: {suspend: true, " + ours + "}, status: {active: 1}", "Retry: Worker a has to give up the job, which was stopped on the manager | Normal event"},
		"taken back":        {running, "spec: {}", "Retry: Worker a has to give up the job, whose spec.managedBy has changed | Warning event"},
	} {
		t.Run(name, func(t *testing.T) {
			a := assignment{facts: factsAt(0, test.state), workerFacts: connected("a"), job: batchJob(t)}
			if test.job != "" {
				a.originals = []object{parse[unstructured.Unstructured](t, "{apiVersion: batch/v1, kind: Job, "+test.job+"}")}
			}
			wantStep(t, a.facts, a.nextForJob, test.want)
		})
	}
}

func TestSendingEndsInAConfirmationOrARefusal(t *testing.T) {
	unsent := assignment{facts: factsAt(0, dispatched), workerFacts: connected("a"), job: batchJob(t)}
	unsent.wl.Status.Admission.PodSetAssignments = []kueue.PodSetAssignment{{DelayedTopologyRequest: kueue.DelayedTopologyPending}}
	wantStep(t, unsent.facts, unsent.confirm, "Ready: The job was sent to worker a | Normal event")
	if got := unsent.confirm().want.Status.Admission.PodSetAssignments[0].DelayedTopologyRequest; got != kueue.DelayedTopologyReady {
		t.Errorf("the topology request is %s", got)
	}
	if !workload.Is(unsent.confirm().want, workload.Admitted) {
		t.Error("the write that turns the last check Ready does not admit the Workload")
	}
	unapproved := assignment{facts: factsAt(0, dispatched), workerFacts: connected("a"), job: batchJob(t)}
	unapproved.wl.Status.AdmissionChecks = append(unapproved.wl.Status.AdmissionChecks, kueue.AdmissionCheckState{Name: "approval", State: kueue.CheckPending})
	if workload.Is(unapproved.confirm().want, workload.Admitted) {
		t.Error("the Workload is admitted while another check is Pending")
	}
	wantStep(t, unsent.facts, func() step { return unsent.afterRefusal("why") }, "avoid until 30s | Retry: Worker a does not take the job: why | Warning event")

	sent := assignment{facts: factsAt(0, running), workerFacts: connected("a")}
	wantStep(t, sent.facts, sent.confirm, "")
	wantStep(t, sent.facts, func() step { return sent.afterRefusal("why") }, "avoid until 30s")
}

func TestTheMembersOfAGroupAreComparedByUID(t *testing.T) {
	pod := func(name, metadata string) object {
		return parse[unstructured.Unstructured](t, "{apiVersion: v1, kind: Pod, metadata: {name: "+name+", "+metadata+"}, spec: {schedulingGates: [{name: "+workload.AdmissionGate+"}]}}")
	}
	const copyOf = "annotations: {" + workload.OriginUIDAnnotation + ": first}"
	a := assignment{job: job{gvk: jobkind.PodKind.WithVersion("v1"), group: true}, originals: []object{
		pod("sent", "uid: first"), pod("new", ""), pod("replaced", "uid: second"), pod("leaving", `uid: first, deletionTimestamp: "2027-01-01T00:00:00Z"`),
		pod("gated", "annotations: {"+gatedpods.FastAnnotation+`: "true", `+workload.GatesAnnotation+": example.com/gate}"),
	}}
	copies := map[string]object{}
	for _, name := range []string{"sent", "replaced", "leaving", "left"} {
		copies[name] = pod(name, copyOf)
	}
	missing, gated, surplus := a.compare(copies)
	if diff := cmp.Diff(a.originals[1:2], missing) + cmp.Diff(a.originals[4:], gated) + cmp.Diff([]string{"leaving", "left", "replaced"}, slices.Sorted(maps.Keys(surplus))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestADispatchEndsOnlyOnceTheJobHasGoneOrItsTimeIsUp(t *testing.T) {
	const foreground, background = metav1.DeletePropagationForeground, metav1.DeletePropagationBackground
	jobs := func(deletedAt *metav1.Time) map[string]object {
		job := new(unstructured.Unstructured)
		job.SetDeletionTimestamp(deletedAt)
		return map[string]object{"job": job}
	}
	hasQuota, released := withCopy(t, "a", admitted).copied, withCopy(t, "a").copied
	for name, test := range map[string]struct {
		facts  facts
		copied *kueue.Workload
		jobs   map[string]object
		want   string
		policy metav1.DeletionPropagation
	}{
		"the worker stops it first": {factsAt(time.Second, running, evicted), hasQuota, jobs(nil), "deactivate copy | wake at 1m0s", ""},
		"the worker takes too long": {factsAt(time.Minute, running, evicted), hasQuota, jobs(nil), "wake at 2m0s", foreground},
		"the worker has stopped it": {factsAt(time.Second, running, evicted), released, jobs(nil), "wake at 1m1s", foreground},
		"the Workload is deleted":   {factsAt(0, running, deleted), hasQuota, jobs(nil), "wake at 1m0s", foreground},
		"its pods are terminating":  {factsAt(time.Second, running, evicted), nil, jobs(&metav1.Time{Time: t0}), "wake at 1m0s", foreground},
		"its pods take too long":    {factsAt(time.Minute, running, evicted), nil, jobs(&metav1.Time{Time: t0}), "dispatch to nobody", foreground},
		"it has gone":               {factsAt(0, running, evicted), hasQuota, nil, "dispatch to nobody", foreground},
		"it has finished by itself": {factsAt(0, running, with(workload.Finished, "Succeeded", 0)), released, jobs(nil), "dispatch to nobody", background},
	} {
		t.Run(name, func(t *testing.T) {
			wantStep(t, test.facts, func() step {
				next, policy := test.facts.nextWithdrawal(test.copied, len(test.jobs) > 0, test.jobs)
				if policy != test.policy {
					t.Errorf("got the policy %q, want %q", policy, test.policy)
				}
				return next
			}, test.want)
		})
	}
}

package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// story plays the other controllers and the clock around one Workload of a job.
type story struct {
	testing.TB
	Facts
	policy Policy
	wl     *kueue.Workload
	// What the last settle did.
	writes   []Action
	events   []string
	deadline time.Time
	stopPods string
}

func begin(t testing.TB) *story {
	flavors := []kueue.FlavorQuotas{{Name: "spot"}, {Name: "reserved"}}
	return &story{
		TB: t,
		Facts: Facts{
			Now:          time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
			LocalQueue:   &kueue.LocalQueue{},
			ClusterQueue: &kueue.ClusterQueue{Spec: kueue.ClusterQueueSpec{ResourceGroups: kueue.ResourceGroups{{Flavors: flavors}}}},
		},
		wl: &kueue.Workload{
			ObjectMeta: metav1.ObjectMeta{
				Generation: 1, Labels: map[string]string{workload.JobUIDLabel: "1"},
				Finalizers: []string{workload.Finalizer}, OwnerReferences: []metav1.OwnerReference{{Kind: "Job"}},
			},
			Spec: kueue.WorkloadSpec{QueueName: "lq"},
		},
	}
}

// settle takes steps until the Workload rests or is deleted. Like the API server, it stores only the half
// that a write is for.
func (s *story) settle() {
	s.Helper()
	s.writes, s.events = nil, nil
	for range 10 {
		read := s.wl.DeepCopy()
		step := Next(s.wl, s.Facts, s.policy)
		if diff := cmp.Diff(read, s.wl); diff != "" {
			s.Fatalf("the cached Workload was changed:\n%s", diff)
		}
		s.deadline, s.stopPods = step.Deadline, step.StopPods
		if step.Action == None {
			return
		}
		s.writes = append(s.writes, step.Action)
		for _, e := range step.Events {
			s.events = append(s.events, e.Reason)
		}
		switch step.Action {
		case WriteStatus:
			s.wl.Status = step.Want.Status
		case WriteSpec:
			s.wl.ObjectMeta, s.wl.Spec = step.Want.ObjectMeta, step.Want.Spec
		default:
			return
		}
	}
	s.Fatalf("the Workload never rests: %+v", s.wl.Status)
}

func (s *story) wait(seconds int) {
	s.Helper()
	s.Now = s.Now.Add(time.Duration(seconds) * time.Second)
	s.settle()
}

func (s *story) reserve() {
	s.Helper()
	admission := &kueue.Admission{ClusterQueue: "cq", PodSetAssignments: []kueue.PodSetAssignment{{Flavors: map[corev1.ResourceName]string{"cpu": "spot"}}}}
	workload.Reserve(s.wl, admission, workload.RequiredChecks(s.ClusterQueue, admission), s.Now)
	s.settle()
}

func (s *story) jobStops() {
	s.Helper()
	workload.Release(s.wl, workload.ReasonPending, "Evicted", s.Now)
	s.settle()
}

func (s *story) preempt() {
	s.Helper()
	workload.Preempt(s.wl, workload.ReasonInClusterQueue, "Preempted", s.Now)
	s.settle()
}

func (s *story) setActive(active bool) {
	s.Helper()
	s.wl.Spec.Active = &active
	s.settle()
}

func (s *story) podsAre(ready bool, reason string) {
	s.Helper()
	workload.SetCondition(s.wl, workload.PodsReady, ready, reason, "", s.Now)
	s.settle()
}

func (s *story) madeByHand() {
	s.wl.OwnerReferences, s.wl.Labels = nil, nil
}

// require gives the ClusterQueue checks. "name@flavor" is one for a single flavor.
func (s *story) require(checks ...string) {
	s.Helper()
	strategy := &kueue.AdmissionChecksStrategy{}
	for _, check := range checks {
		parts := strings.Split(check, "@")
		strategy.AdmissionChecks = append(strategy.AdmissionChecks, kueue.AdmissionCheckStrategyRule{Name: parts[0], OnFlavors: parts[1:]})
	}
	s.ClusterQueue.Spec.AdmissionChecksStrategy = strategy
	s.settle()
}

func (s *story) check(name string) *kueue.AdmissionCheckState {
	return &s.wl.Status.AdmissionChecks[slices.IndexFunc(s.wl.Status.AdmissionChecks, func(c kueue.AdmissionCheckState) bool { return c.Name == name })]
}

func (s *story) answer(name string, state kueue.CheckState) {
	s.Helper()
	check := s.check(name)
	check.State, check.Message, check.LastTransitionTime = state, "says "+name, metav1.NewTime(s.Now)
	s.settle()
}

// shows wants conditions, written "Type=Status/Reason", "Type=Status", or "Type=" for an absent one.
func (s *story) shows(conditions ...string) {
	s.Helper()
	for _, want := range conditions {
		conditionType, _, _ := strings.Cut(want, "=")
		got := conditionType + "="
		if c := workload.Condition(s.wl, conditionType); c != nil {
			got += string(c.Status)
			if strings.Contains(want, "/") {
				got += "/" + c.Reason
			}
		}
		s.equal("condition", got, want)
	}
}

func (s *story) checksAre(want ...string) {
	s.Helper()
	var got []string
	for _, check := range s.wl.Status.AdmissionChecks {
		text := check.Name + "=" + string(check.State)
		if check.RetryCount != nil {
			text += fmt.Sprint("#", *check.RetryCount)
		}
		got = append(got, text)
	}
	s.equal("checks", got, want)
}

func (s *story) wrote(want ...Action) {
	s.Helper()
	s.equal("writes", s.writes, want)
}

func (s *story) told(want ...string) {
	s.Helper()
	s.equal("events", s.events, want)
}

func (s *story) wakesIn(seconds int) {
	s.Helper()
	s.equal("deadline", s.deadline.Sub(s.Now), time.Duration(seconds)*time.Second)
}

func (s *story) equal(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

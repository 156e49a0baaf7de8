package workload

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// RequiredChecks returns the sorted names of the admission checks of cq that apply to an admission.
// For a nil one they are the checks that apply whichever flavor is chosen.
func RequiredChecks(cq *kueue.ClusterQueue, admission *kueue.Admission) []string {
	if cq.Spec.AdmissionChecksStrategy == nil {
		return nil
	}
	var names []string
	for _, rule := range cq.Spec.AdmissionChecksStrategy.AdmissionChecks {
		if SpansAllFlavors(cq, rule) || admission != nil && usesAny(admission, rule.OnFlavors) {
			names = append(names, rule.Name)
		}
	}
	slices.Sort(names)
	return names
}

// SpansAllFlavors reports whether rule applies to every flavor of cq.
func SpansAllFlavors(cq *kueue.ClusterQueue, rule kueue.AdmissionCheckStrategyRule) bool {
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			if len(rule.OnFlavors) > 0 && !slices.Contains(rule.OnFlavors, flavor.Name) {
				return false
			}
		}
	}
	return true
}

func usesAny(admission *kueue.Admission, flavors []string) bool {
	for _, podSet := range admission.PodSetAssignments {
		for _, flavor := range podSet.Flavors {
			if slices.Contains(flavors, flavor) {
				return true
			}
		}
	}
	return false
}

// SyncChecks makes the checks of wl those in names. New ones start as Pending.
func SyncChecks(wl *kueue.Workload, names []string, now time.Time) {
	var checks []kueue.AdmissionCheckState
	for _, name := range names {
		check := kueue.AdmissionCheckState{Name: name, State: kueue.CheckPending, LastTransitionTime: storedTime(now)}
		if i := slices.IndexFunc(wl.Status.AdmissionChecks, func(c kueue.AdmissionCheckState) bool { return c.Name == name }); i >= 0 {
			check = wl.Status.AdmissionChecks[i]
		}
		checks = append(checks, check)
	}
	wl.Status.AdmissionChecks = checks
}

// ResetChecks makes every check of wl Pending again, and counts the retries.
func ResetChecks(wl *kueue.Workload, now time.Time) {
	for i := range wl.Status.AdmissionChecks {
		check := &wl.Status.AdmissionChecks[i]
		if check.State == kueue.CheckPending {
			continue
		}
		retries := ptr.Deref(check.RetryCount, 0)
		check.RetryCount = nil
		if check.State == kueue.CheckRetry {
			check.RetryCount = new(retries + 1)
		}
		check.Message = "Reset from " + string(check.State) + ", as the Workload gives up its quota"
		check.State, check.PodSetUpdates, check.LastTransitionTime = kueue.CheckPending, nil, storedTime(now)
	}
}

// CheckInState returns the first check of wl that is in that state, or nil.
func CheckInState(wl *kueue.Workload, state kueue.CheckState) *kueue.AdmissionCheckState {
	for i := range wl.Status.AdmissionChecks {
		if wl.Status.AdmissionChecks[i].State == state {
			return &wl.Status.AdmissionChecks[i]
		}
	}
	return nil
}

// ChecksReady reports whether every admission check of wl has passed.
func ChecksReady(wl *kueue.Workload) bool {
	return !slices.ContainsFunc(wl.Status.AdmissionChecks, func(c kueue.AdmissionCheckState) bool { return c.State != kueue.CheckReady })
}

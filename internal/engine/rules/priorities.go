package rules

import (
	"slices"
	"time"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// restrictedPriorities bars the Workloads whose priority class was chosen by somebody who may not use it.
type restrictedPriorities []sluice.RestrictedPriority

func newRestrictedPriorities(spec *sluice.QueuePolicySpec) Rule {
	if len(spec.RestrictedPriorities) == 0 {
		return nil
	}
	return restrictedPriorities(spec.RestrictedPriorities)
}

func (restrictedPriorities) Reads() Input { return Submitters }

func (all restrictedPriorities) Bars(r Request) cause.Fact {
	if choice := r.Choice(); !MayUse(all, choice) {
		return cause.PriorityRestricted{Class: choice.Class, User: choice.User}
	}
	return nil
}

func (restrictedPriorities) Blocks(Request) (cause.Fact, time.Time) { return nil, time.Time{} }
func (restrictedPriorities) Book(Request)                           {}
func (restrictedPriorities) Unbook(Request)                         {}

// MayUse reports whether the restrictions allow a choice. They do if nobody is known to have made it, as for a job that is older than the
// record of users.
func MayUse(restrictions []sluice.RestrictedPriority, choice workload.PriorityChoice) bool {
	return choice.User == "" || !slices.ContainsFunc(restrictions, func(r sluice.RestrictedPriority) bool {
		return r.PriorityClass == choice.Class && !slices.Contains(r.Users, choice.User) &&
			!slices.ContainsFunc(choice.Groups, func(group string) bool { return slices.Contains(r.Groups, group) })
	})
}

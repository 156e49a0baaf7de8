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
	choice := r.Choice()
	if class := FirstForbidden(all, choice, append([]string{r.Class}, r.PodClasses...)); class != "" {
		return cause.PriorityRestricted{Class: class, User: choice.User}
	}
	return nil
}

func (restrictedPriorities) Blocks(Request) (cause.Fact, time.Time) { return nil, time.Time{} }

func (restrictedPriorities) MayBlock(Request) []cause.Fact { return nil }
func (restrictedPriorities) Book(Request)                  {}
func (restrictedPriorities) Unbook(Request)                {}

// FirstForbidden returns one of the classes that the maker of a choice may not use, or "". If nobody is known to have made it, as for a job that is
// older than the record of users, all are allowed.
func FirstForbidden(restrictions []sluice.RestrictedPriority, choice workload.PriorityChoice, classes []string) string {
	for _, r := range restrictions {
		if choice.User != "" && slices.Contains(classes, r.PriorityClass) && !slices.Contains(r.Users, choice.User) &&
			!slices.ContainsFunc(choice.Groups, func(group string) bool { return slices.Contains(r.Groups, group) }) {
			return r.PriorityClass
		}
	}
	return ""
}

// AllowDefaultClass reports whether the restrictions let a job with these annotations have workload.DefaultClass.
func AllowDefaultClass(restrictions []sluice.RestrictedPriority, annotations map[string]string) bool {
	return FirstForbidden(restrictions, workload.SubmitterIn(annotations, workload.DefaultClass).Choice(), []string{workload.DefaultClass}) == ""
}

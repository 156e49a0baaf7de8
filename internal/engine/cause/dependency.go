package cause

import (
	"github.com/sluice/sluice/internal/workload"
)

// AwaitsJob is for a Workload whose dependencies are not all met.
func AwaitsJob(v workload.Verdict) *Cause {
	wanted, annotation := "succeed", workload.AfterAnnotation
	if v.Unmet.AnyEnd {
		wanted, annotation = "end", workload.AfterAnyAnnotation
	}
	switch v.State {
	case workload.DependencyMissing:
		return plain(BrokenDependency, "Waiting for %s to %s, which neither exists in this namespace nor is in its history: create it, or edit the annotation %s", v.Unmet, wanted, annotation)
	case workload.DependencyFailed:
		return plain(BrokenDependency, "Waiting for %s to succeed, whose outcome was %s: run that again under the same name, or edit the annotation %s", v.Unmet, v.Detail, annotation)
	case workload.DependencyCircular:
		return plain(BrokenDependency, "Waiting for %s to %s, which itself waits for this job: edit the annotation %s", v.Unmet, wanted, annotation)
	case workload.DependencyUnreadable:
		return plain(BrokenDependency, "The Workload cannot be read: %s", v.Detail)
	}
	return plain(Dependency, "Waiting for %s to %s", v.Unmet, wanted)
}

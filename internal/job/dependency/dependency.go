// Package dependency judges whether the jobs that a Workload waits for have ended. It has no client or clock, so the dependencies
// controller and the forecast run the same rules.
package dependency

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// Progress is what is known of the job that a dependency names.
type Progress struct {
	// Missing means that there is no such job, and no record of one.
	Missing bool
	// Unknown means that whoever was asked cannot tell, so that what is stored about the job stands.
	Unknown bool
	// Outcome is empty until it has ended.
	Outcome ledger.Outcome
	// Workload is that of a job which has not ended. It may be nil.
	Workload *kueue.Workload
}

// ProgressOf returns what a job's Workload says of it.
func ProgressOf(wl *kueue.Workload) Progress {
	switch {
	case workload.Superseded(wl):
		return Progress{} // The job goes on under another Workload.
	case workload.Is(wl, workload.Finished), workload.TimedOut(wl) && !workload.HasQuota(wl):
		return Progress{Outcome: ledger.OutcomeOf(wl)}
	}
	return Progress{Workload: wl}
}

var bySeverity = []workload.DependencyState{
	workload.DependencyMet, workload.DependencyWaiting, workload.DependencyMissing, workload.DependencyCircular, workload.DependencyFailed,
}

// Judge returns wl, which AwaitsJobs, with the verdict on its dependencies. It returns wl itself if that is stored already.
func Judge(wl *kueue.Workload, progressOf func(workload.Dependency) Progress, now time.Time) *kueue.Workload {
	stored := workload.VerdictOn(wl)
	if stored.State == workload.DependencyUnreadable {
		return wl
	}
	v, searched := workload.Verdict{For: stored.For, Met: stored.Met, State: workload.DependencyMet}, sets.New[types.UID]()
	for i, d := range stored.All {
		if v.Met&(1<<i) != 0 {
			continue
		}
		state, detail := workload.DependencyWaiting, ""
		switch job := progressOf(d); {
		case job.Outcome == ledger.Succeeded || job.Outcome != "" && d.AnyEnd:
			v.Met |= 1 << i
			continue
		case job.Outcome != "":
			state, detail = workload.DependencyFailed, string(job.Outcome)
		case job.Missing || job.Unknown && workload.Condition(wl, workload.DependenciesMet) == nil:
			state = workload.DependencyMissing
		case job.Unknown && i == stored.Index:
			state, detail = stored.State, stored.Detail
		case leadsTo(job.Workload, wl.UID, progressOf, searched):
			state = workload.DependencyCircular
		}
		if slices.Index(bySeverity, state) > slices.Index(bySeverity, v.State) {
			v.State, v.Index, v.Detail = state, i, detail
		}
	}
	if v.State == stored.State && v.Met == stored.Met && v.Index == stored.Index && v.Detail == stored.Detail && workload.Condition(wl, workload.DependenciesMet) != nil {
		return wl
	}
	judged := workload.EditStatus(wl)
	workload.SetVerdict(judged, v, now)
	return judged
}

// leadsTo reports whether from, which may be nil, is the Workload with that UID or waits for it through any number of others.
func leadsTo(from *kueue.Workload, uid types.UID, progressOf func(workload.Dependency) Progress, searched sets.Set[types.UID]) bool {
	switch {
	case from == nil || searched.Has(from.UID):
		return false
	case from.UID == uid:
		return true
	}
	searched.Insert(from.UID)
	if !workload.AwaitsJobs(from) {
		return false
	}
	v := workload.VerdictOn(from)
	for i, d := range v.All {
		if v.Met&(1<<i) == 0 && leadsTo(progressOf(d).Workload, uid, progressOf, searched) {
			return true
		}
	}
	return false
}

package forecast

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/workload"
)

// This file does for elastic jobs what their controller would, except that it asks for no new growth.

// replace ends a slice whose growth has taken over. The job's run goes on, so its estimate stays.
func (p *play) replace(j *job, finished *kueue.Workload) {
	p.show(j, finished)
	p.finish(j)
}

// takeSurplus lets the pods that a preemptor has taken use their grace period.
func (p *play) takeSurplus(wl *kueue.Workload) {
	surplus := live.Surplus(wl, p.podsOf(wl))
	if len(surplus) == 0 {
		return
	}
	p.pods[runOf(wl)] = slices.DeleteFunc(slices.Clone(p.podsOf(wl)), sets.New(surplus...).Has)
	p.setTimer(nil, p.now.Add(workload.Grace(wl)), func() {
		for _, pod := range surplus {
			p.engine.Forget(pod)
		}
	})
}

// endGrowingJobsLast reorders the runs without a limit, so that a growth learns whose end it waits for before its own job is ended.
func (p *play) endGrowingJobsLast() {
	var others, growing []jobPhase
	for _, run := range p.endless {
		wl := run.job.wl
		if wl != nil && slices.ContainsFunc(p.slices[runOf(wl)], func(j *job) bool { return j.wl != nil && workload.Replaces(j.wl, wl) }) {
			growing = append(growing, run)
		} else {
			others = append(others, run)
		}
	}
	p.endless = append(others, growing...)
}

// dropGrowth is for a slice that is about to give up its quota.
func (p *play) dropGrowth(wl *kueue.Workload) {
	for _, j := range p.slices[runOf(wl)] {
		if j.wl != nil && workload.Replaces(j.wl, wl) && workload.HasQuota(wl) {
			p.engine.Forget(j.wl)
			j.wl, j.running = nil, false
			j.phase++
			if j.Outcome == "" {
				j.Outcome, j.Cause = Blocked, "The job stops before there is room for more pods"
			}
		}
	}
}

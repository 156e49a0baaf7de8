package kinds

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/plans"
)

func TestALeftoverKeepsItsQuotaUntilItsPodsHaveGone(t *testing.T) {
	const handled, notQueued, uninstalled = registry.KindHandled, registry.KindNotQueued, registry.KindUninstalled
	now := plans.Now
	lately, longAgo := now.Add(-time.Second), now.Add(-noPodsLongEnough)
	outOfQueue := func(wl *kueue.Workload) { workload.Release(wl, workload.ReasonOnHold, "", now) }
	running := plans.Edits{plans.Admitted}
	for name, c := range map[string]struct {
		edits plans.Edits
		facts leftover
		want  step
	}{
		"its kind is back":         {running, leftover{kind: handled, noPodsSince: longAgo}, step{}},
		"waiting":                  {nil, leftover{kind: notQueued}, step{action: takeOutOfQueue}},
		"out of its queue":         {plans.Edits{outOfQueue}, leftover{kind: notQueued}, step{}},
		"has pods again":           {running, leftover{kind: notQueued, hasPods: true, noPodsSince: longAgo}, step{}},
		"evicted with pods":        {plans.Edits{plans.Admitted, plans.Evicted}, leftover{kind: notQueued, hasPods: true}, step{action: stopPods}},
		"first seen without pods":  {running, leftover{kind: notQueued}, step{noPodsSince: now, wait: noPodsLongEnough}},
		"briefly without pods":     {running, leftover{kind: notQueued, noPodsSince: lately}, step{noPodsSince: lately, wait: noPodsLongEnough - time.Second}},
		"long without pods":        {running, leftover{kind: notQueued, noPodsSince: longAgo}, step{action: takeOutOfQueue, noPodsSince: longAgo}},
		"on a worker":              {plans.Edits{plans.Admitted, plans.Dispatched}, leftover{kind: notQueued, noPodsSince: longAgo}, step{}},
		"finished":                 {plans.Edits{plans.Admitted, plans.Finished}, leftover{kind: notQueued}, step{action: removeFinalizer}},
		"uninstalled with pods":    {running, leftover{kind: uninstalled, hasPods: true}, step{}},
		"uninstalled without pods": {running, leftover{kind: uninstalled, noPodsSince: longAgo}, step{action: deleteWorkload, noPodsSince: longAgo}},
		"deleted with quota":       {plans.Edits{plans.Admitted, plans.Deleted}, leftover{kind: uninstalled, noPodsSince: longAgo}, step{action: takeOutOfQueue, noPodsSince: longAgo}},
		"deleted without quota":    {plans.Edits{plans.Deleted}, leftover{kind: uninstalled}, step{action: removeFinalizer}},
	} {
		c.facts.wl = &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Name: "main", Count: 1}}}}
		for _, edit := range c.edits {
			edit(c.facts.wl)
		}
		if got := c.facts.decide(now); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

package metrics

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
)

func TestSharesAreNotRounded(t *testing.T) {
	b := newBench(t, everything)
	b.live()
	weigh := func(weight string) {
		cq := b.cq.DeepCopy()
		cq.Spec.FairSharing = &kueue.FairSharing{Weight: new(resource.MustParse(weight))}
		b.store(cq)
	}
	weigh("4")
	b.want(`^cluster_queue_weighted`, "cluster_queue_weighted_share{cq,team} 62.5")
	weigh("0")
	b.store(parse[kueue.Cohort](b, `{metadata: {name: team}, spec: {parentName: root, fairSharing: {weight: 0}}}`))
	b.store(parse[kueue.Cohort](b, `{metadata: {name: root}, spec: {resourceGroups: [
		{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: 7}]}]}]}}`))
	b.want(`weighted`, "cluster_queue_weighted_share{cq,team} NaN", "cohort_weighted_share{root} 0", "cohort_weighted_share{team} +Inf")
}

// job stores a Workload of that many CPUs.
func (b *bench) job(name, queue string, cpus int) *kueue.Workload {
	wl := parse[kueue.Workload](b, fmt.Sprintf(`{metadata: {name: %[1]s, namespace: ns, uid: %[1]s}, spec: {queueName: %s, podSets: [
		{name: main, count: 1, template: {spec: {containers: [{resources: {requests: {cpu: %d}}}]}}}]}}`, name, queue, cpus))
	b.store(wl)
	return wl
}

func TestEqualWaitingWorkloadsAreOneHash(t *testing.T) {
	b := newBench(t, everything)
	var last *kueue.Workload
	for i, cpus := range []int{20, 20, 20, 30} {
		last = b.job(fmt.Sprint("job-", i), "lq", cpus)
	}
	b.engine.Decide(time.Now())
	b.want(`hashes`, "pending_scheduling_hashes{cq,active} 0", "pending_scheduling_hashes{cq,inadmissible} 2")
	b.remove(last)
	b.want(`hashes`, "pending_scheduling_hashes{cq,active} 0", "pending_scheduling_hashes{cq,inadmissible} 1")
}

// contend has the queues "first" and "second" each ask for that many CPUs in the same pass. They have one each, and a third queue
// has borrowed both for jobs of the other sizes.
func (b *bench) contend(asked int, borrowers ...int) {
	for name, cpus := range map[string]int{"first": 1, "second": 1, "borrower": 0} {
		b.store(parse[kueue.ClusterQueue](b, fmt.Sprintf(`{metadata: {name: %s}, spec: {cohortName: pool, namespaceSelector: {}, preemption: {reclaimWithinCohort: Any},
			resourceGroups: [{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: %d}]}]}]}}`, name, cpus)))
		b.store(parse[kueue.LocalQueue](b, fmt.Sprintf(`{metadata: {name: %[1]s, namespace: ns}, spec: {clusterQueue: %[1]s}}`, name)))
	}
	for i, cpus := range borrowers {
		b.job(fmt.Sprint("borrowing-", i), "borrower", cpus)
	}
	for _, d := range b.engine.Decide(time.Now()) {
		if d.Action == engine.Admit && d.Admission.ClusterQueue == "borrower" {
			stored := d.Apply(time.Now())
			b.store(stored)
			b.engine.Settle(d, stored)
		}
	}
	b.job("reclaiming-1", "first", asked)
	b.job("reclaiming-2", "second", asked)
	b.engine.Decide(time.Now())
}

func TestAPreemptorWhoseVictimWasTakenIsCounted(t *testing.T) {
	b := newBench(t, everything)
	b.contend(1, 1, 1)
	b.want(`recomputations`, "preemption_target_recomputations_total{second,new_targets} 1")

	b = newBench(t, everything)
	b.contend(1, 2)
	b.want(`recomputations`, "preemption_target_recomputations_total{second,deferred_fit} 1")

	b = newBench(t, everything)
	b.contend(2, 2)
	b.want(`recomputations`, "preemption_target_recomputations_total{second,skipped} 1")
}

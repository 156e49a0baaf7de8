package faults

import (
	"net/http"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// live tells a story in which no process makes more than one write. The API server's own record shows
// that none slipped through.
func (r *run) live(leastWrites int, story func()) {
	r.T.Helper()
	var began, ended time.Time
	r.play(killAtEveryWrite, 1, func() {
		began = time.Now()
		story()
		ended = time.Now()
	})
	r.T.Log(r.faults)
	stored := 0
	for _, write := range r.Writes().Like(cluster.Write{At: began}) {
		if partOfLife(write.Resource) && write.Code < http.StatusMultipleChoices && write.At.Before(ended) {
			stored++
		}
	}
	if before, after := r.faults.count(killBefore), r.faults.count(killAfter); after < max(leastWrites, stored) || before < after {
		r.T.Errorf("there were %d kills before and %d after a write, but the story has at least %d writes and %d were recorded", before, after, leastWrites, stored)
	}
}

func TestKillAtEveryWriteOfAJob(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=1")
	r.live(5, func() { r.finishJob(r.createJob(harness.NewJob("train", "main"))) })
}

func TestKillAtEveryWriteOfAPodGroup(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=2")
	r.live(7, func() {
		members := groupLike(harness.NewJob("group", "main", harness.Pods(2)))
		first, second := r.createPod(members[0]), r.createPod(members[1])
		r.awaitWorkload(first, "ready", is("PodsReady"))
		r.endPod(first.Name)
		r.awaitWorkload(second, "charged for one pod", func(wl *kueue.Workload) bool { return len(wl.Status.ReclaimablePods) > 0 })
		// The Workload alone must now remember this success.
		r.deletePods(first)
		r.endPod(second.Name)
		r.awaitWorkload(second, "finished", concluded)
	})
	r.WantCondition("group", harness.Condition{Type: "Finished", Text: "2 of 2"})
}

func TestKillAtEveryWriteOfALeaderWorkerSet(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=2")
	r.live(8, func() {
		set := r.createSet(harness.NewJob("model", "main", harness.Pods(2)))
		r.awaitWorkload(set, "ready", is("PodsReady"))
		r.patchWorkload(set, `{"spec": {"active": false}}`)
		r.awaitWorkload(set, "released", released)
		r.deleteSet(set)
	})
}

func TestKillAtEveryWriteOfAPreemption(t *testing.T) {
	r := begin(t)
	r.Flavor("pool", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"example.com/pool": r.Namespace}})
	r.ClusterQueue("main", r.Quota("pool", "cpu=2"), harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	r.LocalQueue("main", "main")
	var running []*batchv1.Job
	for priority, name := range []string{"victim", "bystander"} {
		running = append(running, r.Job(name, "main", r.PriorityOf(int32(priority))))
		r.WantCondition(name, harness.Condition{Type: "PodsReady", Status: "True"})
	}
	urgent := harness.NewJob("urgent", "main", r.PriorityOf(2))
	r.live(12, func() {
		r.finishJob(r.createJob(urgent))
		r.awaitWorkload(running[0], "ready again", is("PodsReady"))
	})
	r.WantEvictions("victim")
}

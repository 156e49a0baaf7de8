package engine

import (
	"strings"
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// closedUntil is a rule that the engine has never heard of, and that depends on the time.
type closedUntil time.Time

func (closedUntil) Reads() rules.Input            { return rules.State }
func (closedUntil) Bars(rules.Request) cause.Fact { return nil }
func (closedUntil) Book(rules.Request)            {}
func (closedUntil) Unbook(rules.Request)          {}

func (closedUntil) MayBlock(rules.Request) []cause.Fact { return nil }

func (opens closedUntil) Blocks(r rules.Request) (cause.Fact, time.Time) {
	if r.Now.Before(time.Time(opens)) {
		return cause.CapReached{LocalQueue: r.LocalQueue.Name, Workloads: 1}, time.Time(opens)
	}
	return nil, time.Time{}
}

func TestANewRuleIsObeyedExplainedAndAskedAgainInTime(t *testing.T) {
	w := newWorld(t, Config{})
	w.put(&kueue.ResourceFlavor{ObjectMeta: named("f")})
	w.put(newClusterQueue("q", "", "f:cpu=1"))
	w.put(newLocalQueue("q", "q"))
	w.settle()
	opens := w.now.Add(time.Hour)
	w.engine.forest.clusterQueues["q"].rules.Rules = []rules.Rule{closedUntil(opens)}

	w.put(newWorkload("a", "q", 0, newPodSet("main", 1, "cpu=1", nil)))
	w.settle()
	if stored := workload.Condition(w.workload("a"), workload.QuotaReserved); !strings.Contains(stored.Message, `lets LocalQueue "q" run at most 1`) {
		t.Errorf("the blocked Workload says %q", stored.Message)
	}
	if at, due := w.engine.NextWake(); !due || !at.Equal(opens) {
		t.Errorf("the engine asks to be woken at %v, want %v", at, opens)
	}
	w.now = opens
	w.settle()
	if got := state(w.workload("a")); got != "running" {
		t.Errorf("once the rule lets it pass, the Workload is %s", got)
	}
}

func TestAChangeRebuildsOnlyItsOwnTree(t *testing.T) {
	w := newWorld(t, Config{})
	w.put(&kueue.ResourceFlavor{ObjectMeta: named("f")})
	for queue, cohort := range map[string]string{"moves": "left", "stays": "left", "joined": "right", "apart": "far"} {
		w.put(newClusterQueue(queue, cohort, "f:cpu=1"))
	}
	w.settle()
	before := map[string]*tree{}
	for name, q := range w.engine.forest.clusterQueues {
		before[name] = q.node.tree
	}
	w.put(newClusterQueue("moves", "right", "f:cpu=1"))
	w.settle()
	for name, q := range w.engine.forest.clusterQueues {
		if kept := q.node.tree == before[name]; kept != (name == "apart") {
			t.Errorf("the tree of %s was kept: %v", name, kept)
		}
	}
	w.checkRebuild(w.keys())
}

// The controller of queues lets a flavor go only when a report changes, and its cache may have lost the queue before the engine has.
func TestTheEndOfAClusterQueueIsReported(t *testing.T) {
	w := play(t, "queue q f:cpu=1\ndelete LocalQueue q")
	w.engine.Changed()
	w.remove(get[kueue.ClusterQueue](w, "q"))
	if changed := w.engine.Changed(); len(changed.ClusterQueues) != 1 || w.engine.View().FlavorInUse("f") {
		t.Errorf("the changes are %+v", changed)
	}
}

// BenchmarkWhatIf compares the two ways to ask whether a Workload would fit without another, three levels below the root.
func BenchmarkWhatIf(b *testing.B) {
	var account *quota.Account
	for height := 3; height >= 0; height-- {
		account = quota.NewAccount(account, height)
	}
	cs := charges{{account: account, amount: 1}}
	cs.charge(quota.Later)
	b.Run("journal", func(b *testing.B) {
		var t tree
		for b.Loop() {
			view := t.whatIf()
			view.subtract(cs)
			cs.fit(quota.Later)
			view.drop()
		}
	})
	b.Run("copies", func(b *testing.B) {
		for b.Loop() {
			view := projection{}
			view.subtract(cs)
			view.of(account).Fits(quota.Later, 1)
		}
	})
}

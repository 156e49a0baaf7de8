package harness

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/test/cluster"
)

func TestWhichWorkATestWaitsFor(t *testing.T) {
	informed := time.Now()
	before, after := informed.Add(-time.Millisecond), informed.Add(time.Millisecond)
	timer := func(key string, set time.Time, length time.Duration) cluster.Work {
		return cluster.Work{Key: key, Set: set, Due: set.Add(length)}
	}
	for name, tc := range map[string]struct {
		work cluster.Work
		want bool
	}{
		"its own key":                        {cluster.Work{Key: "Job.batch/test-ours/job"}, true},
		"its own new timer":                  {timer("{ClusterQueue  test-ours-main}", after, time.Second), true},
		"a new timer for its Workload's UID": {timer("uid-1", after, time.Second), true},
		"a new timer for what it applied":    {timer("{ClusterQueue  example}", after, time.Second), true},
		"its own deadline":                   {timer("test-ours/job", before, time.Minute), false},
		"another test's key":                 {cluster.Work{Key: "test-theirs/job"}, false},
		"another test's timer":               {timer("test-theirs/job", before, time.Second), false},
		"shared work":                        {cluster.Work{Key: "periodic"}, true},
		"the round that is due":              {timer("round", before, time.Second), true},
		"the round after it":                 {timer("round", after, time.Second), false},
	} {
		if got := len(awaited([]cluster.Work{tc.work}, "test-ours", sets.New("uid-1", "example"), informed)) > 0; got != tc.want {
			t.Errorf("%s: awaited is %t", name, got)
		}
	}
}

package usage

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/workload"
)

func TestALedgerHasTheFinalizerWhileABudgetGoesByIt(t *testing.T) {
	others, both := []string{"example.com/other"}, []string{"example.com/other", workload.Finalizer}
	for name, c := range map[string]struct {
		has, want                    []string
		budgeted, deleted, keepFirst bool
	}{
		"no budget":                    {has: others},
		"a new budget":                 {has: others, budgeted: true, want: both},
		"a lasting budget":             {has: both, budgeted: true},
		"a removed budget":             {has: both, want: others},
		"deleted under a budget":       {has: both, budgeted: true, deleted: true, want: others, keepFirst: true},
		"deleted without a budget":     {has: both, deleted: true, want: others},
		"deleted before the finalizer": {has: others, budgeted: true, deleted: true},
	} {
		t.Run(name, func(t *testing.T) {
			read := &sluice.UsageLedger{ObjectMeta: metav1.ObjectMeta{Finalizers: c.has}, ClusterQueues: []string{"shared"}}
			if c.deleted {
				read.DeletionTimestamp = new(metav1.Unix(february, 0))
			}
			planned, keepFirst, err := planFinalizer(read, "", func(name string) bool { return c.budgeted && name == "shared" })
			var got []string
			if planned != nil {
				got = planned.Finalizers
			}
			if err != nil || !slices.Equal(got, c.want) || keepFirst != c.keepFirst {
				t.Errorf("got %v, %t and %v, want %v and %t", got, keepFirst, err, c.want, c.keepFirst)
			}
		})
	}
}

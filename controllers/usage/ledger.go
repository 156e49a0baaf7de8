package usage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// facts are what a checkpoint reads beside the ledger and its batch.
type facts struct {
	now int64
	// cohortOf returns the cohort of a ClusterQueue, and workload one of the ledger's namespace, or nil.
	cohortOf func(clusterQueue string) string
	workload func(name string) *kueue.Workload
	// goesOn reports whether the job of a Workload is still there, and has not ended.
	goesOn func(*kueue.Workload) bool
	// openJobs has the LocalQueue of each job of the namespace that is not over, by its ID. It is nil unless the checkpoint
	// is to look for jobs that have vanished.
	openJobs map[string]string
}

// checkpoint is what has to be stored for a batch, and what to say once it is.
type checkpoint struct {
	// want is nil if the ledger needs no write. The pages must be stored before it.
	want  *sluice.UsageLedger
	pages []*sluice.UsagePage
	// added is in resource-seconds.
	added   map[engine.FlavorResource]float64
	records []ledger.Record
}

// edit is a checkpoint that is being worked out.
type edit struct {
	checkpoint
	facts
	read     *sluice.UsageLedger
	recent   ledger.Recent
	spending []ledger.Spent
	changed  bool
}

// planCheckpoint adds a batch to a ledger. Adding it again changes nothing.
func planCheckpoint(read *sluice.UsageLedger, b batch, known facts) (checkpoint, error) {
	e := &edit{facts: known, read: read}
	e.want, e.added = read.DeepCopy(), map[engine.FlavorResource]float64{}
	var recentErr, spendingErr error
	e.recent, recentErr = ledger.RecentOf(read)
	e.spending, spendingErr = ledger.SpendingOf(read)
	if err := errors.Join(recentErr, spendingErr, e.sealDays()); err != nil {
		return checkpoint{}, err
	}
	e.recent.Series = cmp.Or(e.recent.Series, e.now)
	e.addUsage(b)
	e.addHistory(b)
	if err := e.sealJobs(); err != nil {
		return checkpoint{}, err
	}
	if !e.changed {
		e.want = nil
		return e.checkpoint, nil
	}
	e.want.Recent, recentErr = packed.Encode(e.recent)
	e.want.Spending, spendingErr = packed.Encode(e.spending)
	return e.checkpoint, errors.Join(recentErr, spendingErr)
}

// span is an interval, in Unix seconds, during which a user had a resource of a flavor.
type span struct {
	engine.FlavorResource
	clusterQueue, user string
	from, to           int64
}

// addUsage adds the part of each run that the ledger has not counted, and moves its times on.
func (e *edit) addUsage(b batch) {
	until := max(b.until, e.read.CountedUntil.Unix())
	ahead := map[string]metav1.Time{}
	maps.Copy(ahead, e.read.CountedAhead)
	// Runs of the same seconds are added up first, which is cheaper than adding quantities.
	amounts := map[span]quota.Amount{}
	for key, some := range b.runs {
		counted := ledger.CountedUntil(e.read, key)
		for _, r := range some {
			s := span{user: workload.User(r.of), from: max(r.from, counted), to: r.to}
			if recorded := e.recent.Recorded[r.job]; recorded.Final && r.began <= recorded.At {
				s.to = min(s.to, recorded.At)
			}
			for i := 0; i < len(r.charges) && s.from < s.to; i++ {
				s.FlavorResource, s.clusterQueue = r.charges[i].FlavorResource, r.of.Status.Admission.ClusterQueue
				amounts[s] = amounts[s].Plus(r.charges[i].Amount)
			}
		}
		ahead[string(key)] = metav1.Unix(max(counted, lastEnd(some)), 0)
	}
	maps.DeleteFunc(ahead, func(_ string, counted metav1.Time) bool { return counted.Unix() <= until })
	e.want.CountedUntil, e.want.CountedAhead = metav1.Unix(until, 0), ahead

	details := newDetails(e.recent.Days, e.spending)
	for s, amount := range amounts {
		for from := s.from; from < s.to; {
			start := time.Unix(from, 0).UTC()
			to := min(s.to, start.Truncate(day).Add(day).Unix())
			e.addToMonth(start, s.FlavorResource, amount, to-from)
			details.add(start, s, e.cohortOf(s.clusterQueue), ledger.Sums{s.Resource: float64(amount) * float64(to-from)})
			from, e.changed = to, true
		}
	}
	e.recent.Days = details.sortedDays()
	e.spending, e.want.ClusterQueues = details.currentSpending(e.want.CountedUntil.Time)
}

func (e *edit) addToMonth(start time.Time, of engine.FlavorResource, amount quota.Amount, length int64) {
	// A Quantity stays exact beyond 64 bits, which a month of byte-seconds can pass.
	seconds := amount.Quantity(of.Resource)
	seconds.Mul(length)
	e.added[of] += seconds.AsApproximateFloat64()
	sums := sumsOf(e.want, start.Format(sluice.UsageMonthLayout), of.Flavor)
	sum := sums[of.Resource]
	sum.Add(seconds)
	// The other formats have no suffix for the largest numbers.
	sum.Format = resource.DecimalExponent
	sums[of.Resource] = sum
}

func sumsOf(stored *sluice.UsageLedger, month, flavor string) corev1.ResourceList {
	i, found := slices.BinarySearchFunc(stored.Entries, sluice.UsageEntry{Month: month, Flavor: flavor}, func(a, b sluice.UsageEntry) int {
		return cmp.Or(cmp.Compare(a.Month, b.Month), cmp.Compare(a.Flavor, b.Flavor))
	})
	if !found {
		stored.Entries = slices.Insert(stored.Entries, i, sluice.UsageEntry{Month: month, Flavor: flavor, ResourceSeconds: corev1.ResourceList{}})
	}
	return stored.Entries[i].ResourceSeconds
}

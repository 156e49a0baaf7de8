package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluiceapi "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
)

const (
	pastLength = 30 * 24 * time.Hour
	// The operator moves records into a page once there are this many, or the first is a week old.
	recordsPerPage = 250
)

// past is what the operator would have stored of one queue.
type past struct {
	ledger *sluiceapi.UsageLedger
	pages  []*sluiceapi.UsagePage
	// latest names the last job that has ended.
	latest string
}

// pastOf returns the records and the usage of that many jobs, which ended in a queue at even steps over the last 30 days.
func (s *site) pastOf(queue, jobs int, now time.Time) (past, error) {
	records := make([]ledger.Record, jobs)
	for i := range records {
		records[i] = s.record(queue, now.Add(-pastLength/time.Duration(jobs)*time.Duration(jobs-1-i)).Unix())
	}
	p, problems := past{latest: records[jobs-1].Name}, []error(nil)
	recent := ledger.Recent{Series: now.Add(-pastLength).Unix(), Days: daysOf(records, cohortOf(queue))}
	for some := range slices.Chunk(records, min(recordsPerPage, 1+jobs*7/30)) {
		if sealed := recent.Jobs; len(sealed) > 0 {
			page, err := ledger.NewPage(queueName(queue), ledger.Jobs, sealed, sealed[0].End, sealed[len(sealed)-1].End)
			p.pages, problems = append(p.pages, page), append(problems, err)
		}
		recent.Jobs = some
	}
	data, err := packed.Encode(recent)
	p.ledger = &sluiceapi.UsageLedger{ObjectMeta: metav1.ObjectMeta{Name: queueName(queue)}, CountedUntil: metav1.NewTime(now), Entries: monthsOf(recent.Days), Recent: data}
	return p, errors.Join(append(problems, err)...)
}

func (s *site) record(queue int, end int64) ledger.Record {
	ran, cores, name := 1+s.random.Int64N(20_000), oneOf[int64](s, 4, 8, 32), fmt.Sprintf("experiment-%d-%08x", s.random.IntN(500), s.random.Uint32())
	r := ledger.Record{
		ID: fmt.Sprintf("%016x%016x", s.random.Uint64(), s.random.Uint64()), APIVersion: "batch/v1", Kind: "Job", Name: name,
		Workload: fmt.Sprintf("job-%s-%05x", name, s.random.IntN(1<<20)), User: userName(s.random.IntN(siteUsers)), Priority: oneOf[int32](s, 0, 100, 200),
		ClusterQueue: queueName(queue), Flavors: []string{oneOf(s, siteGPUFlavors...)},
		QueuedAt: end - ran - s.random.Int64N(5000), Start: end - ran, End: end, Runs: 1, RunSeconds: ran,
		Used:    ledger.Sums{corev1.ResourceCPU: float64(ran * cores * 1000), corev1.ResourceMemory: float64(ran * cores << 32), siteGPU: float64(ran * cores / 4)},
		Outcome: ledger.Succeeded, Message: "Reached expected number of succeeded pods",
	}
	if s.random.IntN(10) == 0 {
		r.Outcome, r.Message = ledger.Failed, "Job has reached the specified backoff limit"
	}
	return r
}

// daysOf counts each job on the day on which it ended.
func daysOf(records []ledger.Record, cohort string) (days []ledger.Day) {
	index := map[ledger.DayKey]int{}
	for _, r := range records {
		key := ledger.DayKey{Day: time.Unix(r.End, 0).UTC().Format(time.DateOnly), ClusterQueue: r.ClusterQueue, Cohort: cohort, Flavor: r.Flavors[0], User: r.User}
		if _, known := index[key]; !known {
			index[key], days = len(days), append(days, ledger.Day{DayKey: key})
		}
		days[index[key]].Used.Add(r.Used)
	}
	return days
}

func monthsOf(days []ledger.Day) (entries []sluiceapi.UsageEntry) {
	type key struct{ month, flavor string }
	months := map[key]ledger.Sums{}
	for _, day := range days {
		sums := months[key{day.Month(), day.Flavor}]
		sums.Add(day.Used)
		months[key{day.Month(), day.Flavor}] = sums
	}
	inOrder := func(a, b key) int { return cmp.Or(cmp.Compare(a.month, b.month), cmp.Compare(a.flavor, b.flavor)) }
	for _, k := range slices.SortedFunc(maps.Keys(months), inOrder) {
		seconds := corev1.ResourceList{}
		for name, sum := range months[k] {
			if name == corev1.ResourceCPU {
				sum /= 1000
			}
			seconds[name] = *resource.NewQuantity(int64(sum), resource.DecimalExponent)
		}
		entries = append(entries, sluiceapi.UsageEntry{Month: k.month, Flavor: k.flavor, ResourceSeconds: seconds})
	}
	return entries
}

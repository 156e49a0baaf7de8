package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/ledger"
)

const (
	// Pages expire once in this many intervals, and ledgers are tidied once in so many.
	expireEvery = 10
	tidyEvery   = 60
	// Usage by day and user is kept for a little over two years. The monthly sums stay.
	keepDays = 800 * day
)

// expirePages deletes the pages that are too old, or for which there is no room.
func (c *Controller) expirePages(ctx context.Context) error {
	client := c.opts.Metadata.Resource(sluice.SchemeGroupVersion.WithResource("usagepages"))
	var pages []metav1.Object
	lister := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, opts)
	})
	err := lister.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(page runtime.Object) error {
		pages = append(pages, page.(metav1.Object))
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing UsagePages: %w", err)
	}
	for _, page := range expired(pages, c.clock.Now(), c.opts.HistoryMaxAge, c.opts.HistoryMaxBytes) {
		err = errors.Join(err, write.Delete(write.Informing(ctx), c.writer, page, func(ctx context.Context, opts metav1.DeleteOptions) error {
			return client.Namespace(page.GetNamespace()).Delete(ctx, page.GetName(), opts)
		}))
	}
	return err
}

// expired returns the pages to delete. If the history is too large, the namespace that has most of it loses its oldest page, so
// that one team's flood of jobs costs no other team its history.
func expired(pages []metav1.Object, now time.Time, maxAge time.Duration, maxBytes int64) (gone []metav1.Object) {
	slices.SortFunc(pages, func(a, b metav1.Object) int {
		return cmp.Compare(ledger.NumberIn(a, ledger.UntilLabel), ledger.NumberIn(b, ledger.UntilLabel))
	})
	var total int64
	history, bytes := map[string][]metav1.Object{}, map[string]int64{}
	for _, page := range pages {
		age := now.Sub(time.Unix(ledger.NumberIn(page, ledger.UntilLabel), 0))
		switch content := ledger.Content(page.GetLabels()[ledger.ContentLabel]); {
		case content == ledger.Days && age > keepDays, content == ledger.Jobs && age > maxAge:
			gone = append(gone, page)
		case content == ledger.Jobs:
			history[page.GetNamespace()] = append(history[page.GetNamespace()], page)
			bytes[page.GetNamespace()] += ledger.NumberIn(page, ledger.BytesLabel)
			total += ledger.NumberIn(page, ledger.BytesLabel)
		}
	}
	for namespaces := slices.Sorted(maps.Keys(history)); total > maxBytes; {
		largest := slices.MaxFunc(namespaces, func(a, b string) int { return cmp.Compare(bytes[a], bytes[b]) })
		oldest := history[largest][0]
		gone, history[largest] = append(gone, oldest), history[largest][1:]
		bytes[largest] -= ledger.NumberIn(oldest, ledger.BytesLabel)
		total -= ledger.NumberIn(oldest, ledger.BytesLabel)
	}
	return gone
}

// openJobs returns the LocalQueue of each job in a namespace that is not over, by the ID of its record.
func (c *Controller) openJobs(namespace string) map[string]string {
	open := map[string]string{}
	all, _ := c.workloadLister.Workloads(namespace).List(labels.Everything()) // A cache never fails.
	for _, wl := range all {
		if !over(wl) {
			open[recordID(wl)] = wl.Spec.QueueName
		}
	}
	return open
}

// obsolete reports whether a ledger has nothing left that anybody could ask for. That is so for one whose LocalQueue never ran
// a job, as when its name was a misspelling, and for one that is kept for budgets which have since been renewed.
func obsolete(stored *sluice.UsageLedger, now time.Time) bool {
	if stored.KeptFor != nil {
		return ledger.PeriodAt(sluice.Year, stored.CountedUntil.Add(day)).End.Before(now)
	}
	if len(stored.Entries) > 0 {
		return false
	}
	// Its time also tells a new leader which of the stored Workloads have their records.
	recent, err := ledger.RecentOf(stored)
	return err == nil && len(recent.Jobs)+len(recent.Unfinished) == 0 && now.Sub(stored.CountedUntil.Time) > sealAfter
}

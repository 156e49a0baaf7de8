package usage

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ledger"
)

// Each checkpoint rewrites a ledger's recent days and jobs, so they are moved into pages before they make that slow.
const (
	// Past days are sealed once they have this many rows, and jobs once there are this many.
	sealAt = 250
	// A burst of jobs is split into pages of this many.
	mostPerPage = 500
	// Jobs are also sealed once the first is this old, since only pages expire.
	sealAfter = 7 * day
)

// sealDays goes by the stored ledger alone. So if the ledger's write fails, the next checkpoint makes the same page, and no day is in two.
func (e *edit) sealDays() error {
	days, today := e.recent.Days, e.read.CountedUntil.UTC().Format(time.DateOnly)
	past, _ := slices.BinarySearchFunc(days, today, func(row ledger.Day, today string) int { return cmp.Compare(row.Day, today) })
	if past < sealAt {
		return nil
	}
	first, firstErr := time.Parse(time.DateOnly, days[0].Day)
	last, lastErr := time.Parse(time.DateOnly, days[past-1].Day)
	page, err := ledger.NewPage(e.read.Name, ledger.Days, ledger.DayPage{Series: e.recent.Series, Number: e.recent.DayPages, Days: days[:past]}, first.Unix(), last.Add(day).Unix()-1)
	e.pages, e.recent.Days, e.changed = append(e.pages, page), days[past:], true
	e.recent.DayPages++
	return errors.Join(firstErr, lastErr, err)
}

func (e *edit) sealJobs() error {
	jobs := e.recent.Jobs
	slices.SortStableFunc(jobs, func(a, b ledger.Record) int { return cmp.Compare(a.End, b.End) })
	if len(jobs) == 0 || len(jobs) < sealAt && time.Unix(jobs[0].End, 0).Add(sealAfter).Unix() > e.now {
		return nil
	}
	for some := range slices.Chunk(jobs, mostPerPage) {
		page, err := ledger.NewPage(e.read.Name, ledger.Jobs, some, some[0].End, some[len(some)-1].End)
		if err != nil {
			return err
		}
		e.pages = append(e.pages, page)
	}
	e.recent.Jobs, e.changed = nil, true
	return nil
}

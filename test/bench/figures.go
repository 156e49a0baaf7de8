package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// subject is who is measured.
type subject string

const (
	sluice subject = "Sluice"
	peer   subject = "peer"
	nobody subject = "no operator"
)

// figure is something that a scenario measures.
type figure struct {
	name         string
	moreIsBetter bool
	order        int
}

// declared counts the figures, which are printed in the order of their declarations.
var declared int

func lower(name string) figure {
	declared++
	return figure{name: name, order: declared}
}

func higher(name string) figure {
	f := lower(name)
	f.moreIsBetter = true
	return f
}

func inOrder[V any](values map[figure]V) []figure {
	return slices.SortedFunc(maps.Keys(values), func(a, b figure) int { return a.order - b.order })
}

// figures are what one run measured.
type figures map[figure]float64

func (f figures) print(out io.Writer) {
	for _, which := range inOrder(f) {
		fmt.Fprintf(out, "  %-60s %s\n", which.name, format(f[which]))
	}
}

// results are the values of all runs.
type results map[figure]map[subject][]float64

func (r results) add(who subject, measured figures) {
	for which, value := range measured {
		if r[which] == nil {
			r[which] = map[subject][]float64{}
		}
		r[which][who] = append(r[which][who], value)
	}
}

func (r results) print(out io.Writer) {
	if len(r) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMedians\tSluice\tPeer\tTimes better\tLimit\tShare of it\tRuns")
	for _, which := range inOrder(r) {
		ours, theirs, limits := r[which][sluice], r[which][peer], r[which][nobody]
		better, share := "-", "-"
		if times, ok := ratio(which, ours, theirs); ok {
			better = format(times)
		}
		if times, ok := ratio(which, ours, limits); ok {
			share = fmt.Sprintf("%.0f%%", 100*times)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%d, %d, %d\n", which.name, cell(ours), cell(theirs), better, cell(limits), share, len(ours), len(theirs), len(limits))
	}
	_ = table.Flush()
}

func cell(values []float64) string {
	if len(values) == 0 {
		return "-"
	}
	return format(median(values))
}

// ratio is above 1 where ours is better.
func ratio(which figure, ours, theirs []float64) (float64, bool) {
	if len(ours) == 0 || len(theirs) == 0 || median(ours) == 0 || median(theirs) == 0 {
		return 0, false
	}
	if which.moreIsBetter {
		return median(ours) / median(theirs), true
	}
	return median(theirs) / median(ours), true
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// format keeps three digits, or all of a larger whole number.
func format(value float64) string {
	if value >= 100 || value < 0.01 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

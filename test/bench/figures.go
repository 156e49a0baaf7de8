package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"
)

// subject is who is measured.
type subject string

const (
	sluice subject = "Sluice"
	peer   subject = "peer"
	nobody subject = "no operator"
)

// figure is something that a scenario measures.
type figure int

const (
	limitRate figure = iota
	churnRate
	churnWrites
	churnCPU
	churnServerCPU
	churnReads
	churnWebhooks
	churnLostEvents
	churnTail
	fillTime
	handOver
	peakMemory
	restart
	burstRate
	burstLostEvents
	whyFirst
	whyAgain
	whyWorst
	whyList
	whyCPU
	whyHandOverAlone
	whyHandOver
	whyMemory
	growSmall
	growLarge
	growWrites
	growStalls
)

var about = map[figure]struct {
	name         string
	moreIsBetter bool
}{
	limitRate:       {"Limit: Jobs a second", true},
	churnRate:       {"Churn: Jobs a second", true},
	churnWrites:     {name: "Churn: API writes per Job"},
	churnCPU:        {name: "Churn: operator CPU per Job, ms"},
	churnServerCPU:  {name: "Churn: API server and etcd CPU per Job, ms"},
	churnReads:      {name: "Churn: live reads per Job"},
	churnWebhooks:   {name: "Churn: webhook calls per Job"},
	churnLostEvents: {name: "Churn: Started events dropped"},
	churnTail:       {name: "Churn: last Job ends to last write, s"},
	fillTime:        {name: "Backlog: first Job created to last write, s"},
	handOver:        {name: "Backlog: a Job ends, the next is unsuspended, ms"},
	peakMemory:      {name: "Backlog: peak memory, MiB"},
	restart:         {name: "Backlog: restart to first admission, s"},
	burstRate:       {"Backlog: starts a second when quota arrives", true},
	burstLostEvents: {name: "Backlog: Started events dropped"},

	whyFirst:         {name: "Why: answer after a rest, ms"},
	whyAgain:         {name: "Why: answer in a loop, ms"},
	whyWorst:         {name: "Why: 99th percentile of that, ms"},
	whyList:          {name: "Why: list of all jobs after a rest, ms"},
	whyCPU:           {name: "Why: operator CPU in the loop, % of a core"},
	whyHandOverAlone: {name: "Why: hand-over with nobody asking, ms"},
	whyHandOver:      {name: "Why: hand-over during the loop, ms"},
	whyMemory:        {name: "Why: rise in peak memory, MiB"},

	growSmall:  {name: "Elastic: edit to ungating, small Job, ms"},
	growLarge:  {name: "Elastic: edit to ungating, large Job, ms"},
	growStalls: {name: "Elastic: waits of over 3 s"},
	growWrites: {name: "Elastic: API writes per growth"},
}

// figures are what one run measured.
type figures map[figure]float64

func (f figures) print(out io.Writer) {
	for _, which := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(out, "  %-50s %s\n", about[which].name, format(f[which]))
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
	fmt.Fprintln(table, "\nMedians\tSluice\tPeer\tTimes better\tRuns")
	for _, which := range slices.Sorted(maps.Keys(r)) {
		if ours, theirs := r[which][sluice], r[which][peer]; which != limitRate {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d, %d\n", about[which].name, cell(ours), cell(theirs), ratio(which, ours, theirs), len(ours), len(theirs))
		}
	}
	_ = table.Flush()
	if limits := r[limitRate][nobody]; len(limits) > 0 {
		fmt.Fprintf(out, "\nThe API server's limit is %s Jobs a second.\n", cell(limits))
		for _, who := range []subject{sluice, peer} {
			if rates := r[churnRate][who]; len(rates) > 0 {
				fmt.Fprintf(out, "Share of it, %s: %.0f%%\n", who, 100*median(rates)/median(limits))
			}
		}
	}
}

func cell(values []float64) string {
	if len(values) == 0 {
		return "-"
	}
	return format(median(values))
}

// ratio is above 1 where ours is better.
func ratio(which figure, ours, theirs []float64) string {
	if len(ours) == 0 || len(theirs) == 0 || median(ours) == 0 || median(theirs) == 0 {
		return "-"
	}
	if about[which].moreIsBetter {
		return format(median(ours) / median(theirs))
	}
	return format(median(theirs) / median(ours))
}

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

package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/plugin/simulate"
)

// printChanges prints only the jobs for which the files make a difference.
func (s *simulation) printChanges(report *simulate.Report) error {
	if len(report.Changes) == 0 {
		_, err := fmt.Fprintln(s.Out, "No job would be evicted, or start earlier or later. -o wide lists all jobs.")
		return err
	}
	type change = simulate.Change
	now := report.Time.Time
	mixed := slices.ContainsFunc(report.Changes, func(c change) bool { return c.Namespace != s.opts.Namespace })
	return printClipped(s.Out, s.output == formatWide, report.Changes, []column[change]{
		{"NAMESPACE", mixed || s.opts.AllNamespaces, func(c change) string { return c.Namespace }},
		{"JOB", true, func(c change) string { return c.Address() }},
		{"QUEUE", true, func(c change) string { return c.LocalQueue }},
		{"CHANGE", true, func(c change) string { return string(c.Difference) }},
		{"OUTCOME", true, func(c change) string { return string(c.Outcome) }},
		{"START", true, func(c change) string { return relative(c.EstimatedStart, now) }},
		{"WAS", true, func(c change) string {
			switch {
			case c.Before == nil:
				return ""
			case c.Before.EstimatedStart == nil:
				return string(c.Before.Outcome)
			}
			return relative(c.Before.EstimatedStart, now)
		}},
		{"DETAIL", true, func(c change) string { return detail(c.Job, now) }},
	})
}

// printClipped is printTable with the last column cut short, so that a row fits 120 columns unless wide is set.
func printClipped[T any](out io.Writer, wide bool, rows []T, columns []column[T]) error {
	if wide {
		return printTable(out, rows, columns)
	}
	const width, ellipsis = 120, "..."
	var table, clipped strings.Builder
	_ = printTable(&table, rows, columns) // A Builder never fails.
	keep := max(width-len(ellipsis), strings.Index(table.String(), columns[len(columns)-1].title))
	for line := range strings.Lines(table.String()) {
		if runes := []rune(line); len(runes) > keep+len(ellipsis+"\n") {
			line = string(runes[:keep]) + ellipsis + "\n"
		}
		clipped.WriteString(line)
	}
	_, err := io.WriteString(out, clipped.String())
	return err
}

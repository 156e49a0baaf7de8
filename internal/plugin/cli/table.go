package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
)

const (
	// rowWidth is what a table that is not wide should fit, and columnGap is the padding of kubectl's writer.
	rowWidth, columnGap = 120, 3
	// No column is shortened below leastWidth, since its cells would say too little.
	leastWidth = 12
)

// column is one column of a table of T.
type column[T any] struct {
	title string
	shown bool
	cell  func(T) string
}

// layout says how a table is printed.
type layout struct {
	noHeaders bool
	// shortened has the titles of the columns that give way if a row would be wider than rowWidth. Those of shortenedLast do so
	// only if that is not enough.
	shortened, shortenedLast []string
	// stream is set if the rows go on from earlier ones. The first skipped rows are then not printed again. They only keep the
	// shortened cells of the others different from theirs.
	stream  *tableStream
	skipped int
}

// tableStream is a table that is printed in parts. It has its titles once, and its columns never get narrower.
type tableStream struct {
	buffered *bufio.Writer
	aligned  interface {
		io.Writer
		Flush() error
	}
	begun bool
}

func newTableStream(out io.Writer) *tableStream {
	// kubectl's writer pads with spaces, aligns all that comes before a flush, and remembers the widths.
	buffered := bufio.NewWriter(out)
	return &tableStream{buffered: buffered, aligned: printers.GetNewTabWriter(buffered)}
}

func (l *layout) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.noHeaders, "no-headers", false, "Print a table without its titles")
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

func printTable[T any](out io.Writer, rows []T, columns []column[T]) error {
	return printTableAs(out, layout{}, rows, columns)
}

func printTableAs[T any](out io.Writer, how layout, rows []T, columns []column[T]) error {
	// Each element of cells is a column, with its title first.
	var cells [][]string
	for _, c := range columns {
		if c.shown {
			texts := []string{c.title}
			for _, row := range rows {
				texts = append(texts, cmp.Or(printers.EscapeTerminal(oneLine.Replace(c.cell(row))), "-"))
			}
			cells = append(cells, texts)
		}
	}
	// A table without titles is for a program, which needs whole names.
	for _, titles := range [][]string{how.shortened, how.shortenedLast} {
		if !how.noHeaders && len(titles) > 0 {
			fit(cells, titles)
		}
	}
	table, line := cmp.Or(how.stream, newTableStream(out)), make([]string, len(cells))
	for row := range 1 + len(rows) {
		if row == 0 && (how.noHeaders || table.begun) || row > 0 && row <= how.skipped {
			continue
		}
		for i := range cells {
			line[i] = cells[i][row]
		}
		fmt.Fprintln(table.aligned, strings.Join(line, "\t"))
	}
	table.begun = true
	return errors.Join(table.aligned.Flush(), table.buffered.Flush())
}

// fit narrows the widest of the columns with those titles until the rows fit.
func fit(cells [][]string, titles []string) {
	widths, excess := make([]int, len(cells)), -columnGap-rowWidth
	for i, texts := range cells {
		for _, text := range texts {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
		excess += widths[i] + columnGap
	}
	for ; excess > 0; excess-- {
		widest, width := -1, leastWidth
		for i := range cells {
			if widths[i] > width && slices.Contains(titles, cells[i][0]) {
				widest, width = i, widths[i]
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}
	for i := range cells {
		if slices.Contains(titles, cells[i][0]) {
			shorten(cells[i][1:], widths[i])
		}
	}
}

// shorten leaves out a part of each text that is too long, at a place that keeps different texts different. If the width has no such place,
// it takes the least width that has.
func shorten(texts []string, width int) {
	for ; ; width++ {
		for tried := range width {
			// The middle is tried first, and then ever more of the beginning is kept.
			if short, distinct := withGap(texts, width, (width/2+tried)%width); distinct {
				copy(texts, short)
				return
			}
		}
	}
}

func withGap(texts []string, width, head int) (short []string, distinct bool) {
	wholeOf := map[string]string{}
	for _, whole := range texts {
		text := whole
		if letters := []rune(whole); len(letters) > width {
			text = string(letters[:head]) + "…" + string(letters[len(letters)-(width-head-1):])
		}
		if other, taken := wholeOf[text]; taken && other != whole {
			return nil, false
		}
		wholeOf[text], short = whole, append(short, text)
	}
	return short, true
}

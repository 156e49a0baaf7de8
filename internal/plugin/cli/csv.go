package cli

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"
)

// formulaStart finds where a spreadsheet could begin a formula: at the start of a cell, and after each character at
// which it may split one. Where the comma is the decimal sign, that is the semicolon.
var formulaStart = regexp.MustCompile(`((?:^|[;\t\n])[\s\p{Z}"]*)([-=+@＝＋－＠])`)

// asText puts an apostrophe before whatever could be read as a formula.
func asText(cell string) string {
	cell = printers.EscapeTerminal(cell)
	if !strings.ContainsAny(cell, "-=+@＝＋－＠") {
		return cell
	}
	return formulaStart.ReplaceAllString(cell, "$1'$2")
}

// printCSV prints the columns that are shown, under their titles.
func printCSV[T any](out io.Writer, how layout, rows []T, columns []column[T]) error {
	columns = slices.DeleteFunc(columns, func(c column[T]) bool { return !c.shown })
	writer, cells := csv.NewWriter(out), make([]string, len(columns))
	for i, c := range columns {
		cells[i] = asText(c.title)
	}
	if !how.noHeaders {
		_ = writer.Write(cells) // Error reports what any write has failed with.
	}
	for _, row := range rows {
		for i, c := range columns {
			cells[i] = asText(c.cell(row))
		}
		_ = writer.Write(cells)
	}
	writer.Flush()
	return writer.Error()
}

// exactHours has a decimal point and no exponent, and is exact to a thousandth of a second.
func exactHours(hours float64) string { return strconv.FormatFloat(hours, 'f', 7, 64) }

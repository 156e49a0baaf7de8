package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// format is the value of -o.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
	formatWide format = "wide"
	formatCSV  format = "csv"
)

// formatFlag is -o for a command that has these formats.
type formatFlag struct {
	*format
	formats []string
}

func (f formatFlag) String() string { return string(*f.format) }
func (f formatFlag) Type() string   { return "format" }

func (f formatFlag) Set(value string) error {
	if !slices.Contains(f.formats, value) {
		return fmt.Errorf("must be one of %s", strings.Join(f.formats, ", "))
	}
	*f.format = format(value)
	return nil
}

// addFlag gives a command the formats that all have, and more.
func (f *format) addFlag(cmd *cobra.Command, more ...format) {
	flag := formatFlag{format: f}
	for _, name := range append([]format{formatJSON, formatYAML, formatWide}, more...) {
		flag.formats = append(flag.formats, string(name))
	}
	cmd.Flags().VarP(flag, "output", "o", "Output format: "+strings.Join(flag.formats, ", "))
	complete(cmd, "output", cobra.FixedCompletions(flag.formats, cobra.ShellCompDirectiveNoFileComp))
}

func (f format) structured() bool { return f == formatJSON || f == formatYAML }

// print writes a result, which must encode as an object with at least one field, after its kind and apiVersion. Within this version,
// fields are only ever added.
func (f format) print(out io.Writer, kind string, result any) error {
	var object bytes.Buffer
	if err := formatJSON.encode(&object, result); err != nil {
		return err
	}
	// The two fields are indented like the rest, so that a long result need not be encoded again.
	text := append(fmt.Appendf(nil, "{\n    \"kind\": %q,\n    \"apiVersion\": \"cli.sluice.dev/v1\",", kind), object.Bytes()[1:]...)
	if f != formatJSON {
		return f.encode(out, json.RawMessage(text))
	}
	_, err := out.Write(text)
	return err
}

// encode writes JSON if that was asked for, and otherwise YAML.
func (f format) encode(out io.Writer, result any) error {
	if f == formatJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "    ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	text, err := yaml.Marshal(result)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// column is one column of a table of T.
type column[T any] struct {
	title string
	shown bool
	cell  func(T) string
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

func printTable[T any](out io.Writer, rows []T, columns []column[T]) error {
	columns = slices.DeleteFunc(columns, func(c column[T]) bool { return !c.shown })
	lines := make([][]string, 1+len(rows))
	for _, c := range columns {
		lines[0] = append(lines[0], c.title)
		for i, row := range rows {
			lines[1+i] = append(lines[1+i], cmp.Or(printers.EscapeTerminal(oneLine.Replace(c.cell(row))), "-"))
		}
	}
	// kubectl's writer pads with spaces, and aligns all that comes before a flush.
	buffered := bufio.NewWriter(out)
	table := printers.GetNewTabWriter(buffered)
	for _, cells := range lines {
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return errors.Join(table.Flush(), buffered.Flush())
}

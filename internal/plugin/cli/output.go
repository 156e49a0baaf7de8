package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/explain/api"
)

// format is the value of -o.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
	formatWide format = "wide"
	formatCSV  format = "csv"
	formatName format = "name"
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
		if _, err := format(value).template(); genericclioptions.IsNoCompatiblePrinterError(err) {
			return fmt.Errorf("must be one of %s, %s", strings.Join(f.formats, ", "), templateFormats)
		} else if err != nil {
			return err
		}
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
	cmd.Flags().VarP(flag, "output", "o", "Output format: "+strings.Join(flag.formats, ", ")+", "+templateFormats)
	complete(cmd, "output", cobra.FixedCompletions(flag.formats, cobra.ShellCompDirectiveNoFileComp))
}

const templateFormats = "jsonpath=TEMPLATE, go-template=TEMPLATE"

// template returns kubectl's printer for a format such as jsonpath={.items}.
func (f format) template() (printers.ResourcePrinter, error) {
	return genericclioptions.NewKubeTemplatePrintFlags().ToPrinter(string(f))
}

func (f format) isTemplate() bool { return strings.Contains(string(f), "=") }

// structured reports whether the output is made from the result's JSON.
func (f format) structured() bool { return f == formatJSON || f == formatYAML || f.isTemplate() }

func (f format) fillTemplate(out io.Writer, result any) error {
	printer, err := f.template()
	if err != nil {
		return err
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// This decoder keeps whole numbers whole, which a filter such as ?(@.position==1) needs.
	var object unstructured.Unstructured
	if err := utiljson.Unmarshal(text, &object.Object); err != nil {
		return err
	}
	return printer.PrintObj(&object, out)
}

// printNames prints each object once, in the form that kubectl takes as an argument.
func printNames[T any](out io.Writer, items []T, objectOf func(T) api.Object) error {
	buffered := bufio.NewWriter(out)
	for _, object := range wholeObjects(items, objectOf) {
		var named unstructured.Unstructured
		named.SetAPIVersion(object.APIVersion)
		named.SetKind(object.Kind)
		named.SetName(printers.EscapeTerminal(object.Name))
		if err := new(printers.NamePrinter).PrintObj(&named, buffered); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// wholeObjects returns each object once, although its parts may be several items.
func wholeObjects[T any](items []T, objectOf func(T) api.Object) (objects []api.Object) {
	seen := map[api.Object]bool{}
	for _, item := range items {
		object := objectOf(item)
		object.Part = ""
		if !seen[object] {
			seen[object], objects = true, append(objects, object)
		}
	}
	return objects
}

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

// encode writes JSON or fills a template if that was asked for, and otherwise writes YAML.
func (f format) encode(out io.Writer, result any) error {
	if f.isTemplate() {
		return f.fillTemplate(out, result)
	}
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

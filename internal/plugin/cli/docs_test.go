package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

var flagName = regexp.MustCompile("[ `](--?[a-zA-Z][a-z-]*)")

func flagsIn(text string) []string {
	var names []string
	for _, match := range flagName.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return names
}

// helpColumn returns the first column under a heading of a command's help.
func helpColumn(t *testing.T, heading string, command ...string) []string {
	t.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	if Run(t.Context(), append(command, "--help"), streams) != 0 {
		t.Fatal(errOut)
	}
	_, rows, _ := strings.Cut(out.String(), "\n"+heading+":\n")
	rows, _, _ = strings.Cut(rows, "\n\n")
	var column []string
	for row := range strings.Lines(rows) {
		cell, _, _ := strings.Cut(strings.TrimSpace(row), "  ")
		cell, _, _ = strings.Cut(cell, "[")
		if !slices.Contains([]string{"help", "completion", "-h, --help"}, cell) {
			column = append(column, cell)
		}
	}
	return column
}

func helpFlags(t *testing.T, heading, command string) []string {
	return flagsIn(" " + strings.Join(helpColumn(t, heading, command), " "))
}

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheReferenceHasExactlyTheCommandsAndFlags(t *testing.T) {
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| \\[`(\\w+)`\\].*").FindAllStringSubmatch(readPage(t, "../../../docs/cli.md"), -1) {
		documented = append(documented, row[1])
		if got, want := flagsIn(row[0]), helpFlags(t, "Flags", row[1]); !slices.Equal(got, want) {
			t.Errorf("docs/cli.md gives %s the flags %v, want %v", row[1], got, want)
		}
	}
	slices.Sort(documented)
	if want := helpColumn(t, "Available Commands"); len(want) == 0 || !slices.Equal(documented, want) {
		t.Errorf("docs/cli.md has the commands %v, want %v", documented, want)
	}
}

func TestExamplesInTheDocsUseCommandsAndFlagsThatExist(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	guides, err := filepath.Glob("../../../docs/guides/*.md")
	if err != nil {
		t.Fatal(err)
	}
	pages = append(pages, guides...)
	commands := helpColumn(t, "Available Commands")
	example := regexp.MustCompile("kubectl sluice (\\w+)([^`#\n]*)")
	for _, page := range append(pages, "../../../README.md") {
		for _, match := range example.FindAllStringSubmatch(readPage(t, page), -1) {
			if !slices.Contains(commands, match[1]) {
				t.Errorf("%s: %q is no command", page, match[0])
				continue
			}
			known := slices.Concat(helpFlags(t, "Flags", match[1]), helpFlags(t, "Global Flags", match[1]))
			for _, name := range flagsIn(match[2]) {
				if !slices.Contains(known, name) {
					t.Errorf("%s: %q has the unknown flag %s", page, match[0], name)
				}
			}
		}
	}
}

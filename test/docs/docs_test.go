// Package docs holds the manual against the code.
package docs

import (
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

var (
	repo    = os.DirFS("../..")
	product = []string{"apis", "cmd", "controllers", "internal"}
	fenced  = regexp.MustCompile("(?s)```.*?```")
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repo, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files returns the files below the folders whose names end in suffix.
func files(t *testing.T, suffix string, folders ...string) []string {
	t.Helper()
	var names []string
	for _, folder := range folders {
		if err := fs.WalkDir(repo, folder, func(name string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(name, suffix) {
				names = append(names, name)
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	return names
}

func pages(t *testing.T) []string {
	return append(files(t, ".md", "docs"), "README.md", "CONTRIBUTING.md")
}

func joined(t *testing.T, names []string) string {
	var all strings.Builder
	for _, name := range names {
		all.WriteString(read(t, name))
	}
	return all.String()
}

// captures returns the first group of each match.
func captures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// sections returns a page's prose by the anchor that GitHub gives its heading.
func sections(t *testing.T, page string) map[string]string {
	dropped := regexp.MustCompile(`[^\w -]`)
	prose, anchor := map[string]string{}, ""
	for line := range strings.Lines(fenced.ReplaceAllString(read(t, page), "")) {
		if strings.HasPrefix(line, "#") {
			anchor = strings.ReplaceAll(strings.TrimSpace(dropped.ReplaceAllString(strings.ToLower(line), "")), " ", "-")
		}
		prose[anchor] += line
	}
	return prose
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	readme := read(t, "README.md")
	for _, page := range pages(t) {
		if page != "README.md" && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("README.md does not link to %s", page)
		}
		for _, link := range captures(`\]\(([^):]+)\)`, read(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(repo, target); err != nil || anchor != "" && sections(t, target)[anchor] == "" {
				t.Errorf("%s: the link %s leads nowhere", page, link)
			}
		}
	}
}

func TestNamedFilesTestsAndTargetsExist(t *testing.T) {
	targets := captures(`(?m)^([a-z-]+):`, read(t, "Makefile"))
	tests := captures(`(?m)^func ((?:Test|Fuzz)\w+)`, joined(t, files(t, "_test.go", append(product, "test")...)))
	for _, page := range pages(t) {
		text := read(t, page)
		for _, name := range captures("(?:[ `]|[ `]\\./)((?:apis|cmd|controllers|docs|hack|internal|manifests|test)/[\\w./-]*\\w)", text) {
			if _, err := fs.Stat(repo, name); err != nil {
				t.Errorf("%s names %s, which does not exist", page, name)
			}
		}
		commands := strings.Join(fenced.FindAllString(text, -1), "\n")
		for _, name := range slices.Concat(captures("`make ([a-z-]+)", text), captures(`(?m)^make ([a-z-]+)`, commands)) {
			if !slices.Contains(targets, name) {
				t.Errorf("%s names make %s, which is no target", page, name)
			}
		}
		for _, name := range slices.Concat(captures("`(Test[A-Z]\\w+)`", text), captures(`\b(Fuzz[A-Z]\w+)`, text)) {
			if !slices.Contains(tests, name) {
				t.Errorf("%s names %s, which is no test", page, name)
			}
		}
	}
}

func TestTheArchitectureListsEveryFolder(t *testing.T) {
	listed := captures("`([a-z/-]+?)/?`", sections(t, "docs/architecture.md")["architecture"])
	listedWhole := regexp.MustCompile(`^(apis|generated|hack/tools|test/integration|test/frameworks)/`)
	for _, file := range files(t, ".go", append(product, "generated", "hack", "test")...) {
		folder := path.Dir(file)
		if whole := listedWhole.FindStringSubmatch(file); whole != nil {
			folder = whole[1]
		}
		if !slices.Contains(listed, folder) {
			t.Errorf("docs/architecture.md does not list %s", folder)
			listed = append(listed, folder)
		}
	}
}

func TestEveryNameInTheCodeIsOnItsPage(t *testing.T) {
	code := joined(t, slices.DeleteFunc(files(t, ".go", product...), func(name string) bool { return strings.HasSuffix(name, "_test.go") }))
	for what, c := range map[string]struct {
		names []string
		page  string
	}{
		"stored key":   {captures(`"(sluice\.dev/[\w-]+)"`, code), sections(t, "docs/architecture.md")["stored-formats"]},
		"warning code": {captures(`\bCode = "(\w+)"`, code), read(t, "docs/warnings.md")},
		"series":       {captures(`(?:Name: |NewDesc\()"(sluice_\w+)"`, code), read(t, "docs/metrics.md")},
		"alert":        {captures(`alert: (\w+)`, read(t, "manifests/monitoring/alerts.yaml")), read(t, "docs/metrics.md")},
		"make target":  {captures(`(?m)^([a-z-]+):.*## `, read(t, "Makefile")), strings.ReplaceAll(read(t, "CONTRIBUTING.md"), "`make ", "`")},
	} {
		if len(c.names) == 0 {
			t.Errorf("found no %s in the code", what)
		}
		for _, name := range c.names {
			if !strings.Contains(c.page, "`"+name+"`") {
				t.Errorf("the %s %s is not documented", what, name)
			}
		}
	}
}

// fields returns the JSON names of the fields of one of our types, at any depth.
func fields(of reflect.Type) []string {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct || of.PkgPath() != reflect.TypeFor[sluice.JobKind]().PkgPath() {
		return nil
	}
	var names []string
	for field := range of.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
			names = append(names, name)
		}
		names = append(names, fields(field.Type)...)
	}
	return names
}

func TestTheReferenceHasExactlyTheFieldsOfOurAPI(t *testing.T) {
	quoted := func(text string) []string {
		return captures(`(\w+)`, strings.Join(captures("`([^`]+)`", text), " "))
	}
	references := map[reflect.Type]string{
		reflect.TypeFor[sluice.JobKindSpec]():         sections(t, "docs/custom-kinds.md")["fields"],
		reflect.TypeFor[sluice.QueuePolicySpec]():     sections(t, "docs/planning.md")["planning-in-time"],
		reflect.TypeFor[sluice.NodeReservationSpec](): sections(t, "docs/calendar.md")["nodereservation"],
		reflect.TypeFor[sluice.QuotaOverrideSpec]():   sections(t, "docs/calendar.md")["quotaoverride"],
		reflect.TypeFor[sluice.UsageLedger]():         sections(t, "docs/api.md")["usageledger"],
		reflect.TypeFor[sluice.UsagePage]():           sections(t, "docs/api.md")["usagepage"],
		reflect.TypeFor[sluice.QueueReview]():         sections(t, "docs/api.md")["queuereview"],
	}
	if crds := files(t, ".yaml", "manifests/base/crds"); len(captures(`(?m)^  group: (sluice\.dev)$`, joined(t, crds))) != len(references) {
		t.Errorf("sluice.dev does not have the %d kinds of this test", len(references))
	}
	for kind, reference := range references {
		names, mentioned := fields(kind), quoted(reference)
		for _, name := range names {
			if !slices.Contains(mentioned, name) {
				t.Errorf("the field %s of %s is not documented", name, kind.Name())
			}
		}
		for _, name := range quoted(strings.Join(captures(`(?m)^\|([^|]+)`, reference), " ")) {
			if !slices.Contains(names, name) {
				t.Errorf("the docs give %s the field %s, which it lacks", kind.Name(), name)
			}
		}
	}
}

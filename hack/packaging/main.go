// Command packaging makes what is derived from manifests/ and cmd/. It runs in the repository's root.
//
//	packaging chart          write manifests/chart
//	packaging verify-chart   fail if that would change anything
//	packaging dist FLAGS     build the packages; see make dist
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const chartDir = "manifests/chart"

// checkedIn is the release that the base, and so the committed chart, names.
var checkedIn = release{repository: "sluice", version: "v0.0.0-dev", tag: "dev"}

// release names the image and the version that packages are made for.
type release struct{ repository, tag, version string }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) > 0 && args[0] == "dist":
		return dist(args[1:])
	case slices.Equal(args, []string{"chart"}):
		chart, err := makeChart(checkedIn)
		if err != nil {
			return err
		}
		return chart.replace(chartDir)
	case slices.Equal(args, []string{"verify-chart"}):
		return verifyChart()
	}
	return errors.New("name one of chart, verify-chart and dist")
}

func verifyChart() error {
	want, wantErr := makeChart(checkedIn)
	got, gotErr := readFiles(chartDir)
	if err := errors.Join(wantErr, gotErr); err != nil {
		return err
	}
	all := maps.Clone(got)
	maps.Copy(all, want)
	if stale := slices.DeleteFunc(all.names(), func(name string) bool { return bytes.Equal(got[name], want[name]) }); len(stale) > 0 {
		return fmt.Errorf("%s is out of date. Run make generate, which changes\n  %s", chartDir, strings.Join(stale, "\n  "))
	}
	return nil
}

// files holds the content of a folder by path.
type files map[string][]byte

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

func readFiles(dir string) (files, error) {
	f, root := files{}, os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			f[name], err = fs.ReadFile(root, name)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", dir, err)
	}
	return f, nil
}

// replace makes f all that dir holds.
func (f files) replace(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	for name, content := range f {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

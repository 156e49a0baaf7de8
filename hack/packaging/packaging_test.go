package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAnOverlayThatTheChartCannotFollowIsRefused(t *testing.T) {
	parse := func(text string) (o object) {
		if err := yaml.Unmarshal([]byte(text), &o); err != nil {
			t.Fatal(err)
		}
		return o
	}
	for overlay, want := range map[string]string{
		"{spec: {count: 2, args: [a]}}":    "changes /spec/count",
		"{spec: {args: [a]}}":              "changes /spec/count",
		"{spec: {count: 1, args: []}}":     "changes /spec/args",
		"{spec: {count: 1, args: [b, a]}}": "changes /spec/args/0",
	} {
		_, err := extend(parse("{spec: {count: 1, args: [a]}}"), parse(overlay), "option", "")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that says %q", overlay, err, want)
		}
	}
}

func TestDistRefusesBadInputBeforeItBuilds(t *testing.T) {
	used := t.TempDir()
	own := filepath.Join(used, "notes")
	if err := os.WriteFile(own, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"-version=1.2.3 linux/amd64":                  "VERSION is",
		"-version=v1.2 linux/amd64":                   "VERSION is",
		"-version=v1.2.3+build linux/amd64":           "VERSION is",
		"-image=localhost:5000/sluice:v1 linux/amd64": "IMAGE is",
		"darwin/arm64":                                "PLATFORMS is",
		"linux/amd64 windows/amd64":                   "PLATFORMS is",
		"-out=" + used + " linux/amd64":               "set DIST",
		"-out=" + own + " linux/amd64":                "set DIST",
	} {
		err := dist(append([]string{"-version=v1.2.3", "-image=localhost:5000/team/sluice", "-out=" + t.TempDir()}, strings.Fields(args)...))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one error that says %q", args, err, want)
		}
	}
}

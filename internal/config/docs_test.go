package config

import (
	"flag"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// keys returns the path of every key below t that has no keys of its own.
func keys(prefix string, t reflect.Type) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains([]string{"AccessProvider", "Duration", "LabelSelector"}, t.Name()) {
		return []string{prefix}
	}
	// The sections that are not acted on have the unexported types, and are listed whole.
	if name := t.Name(); name != "" && name[:1] == strings.ToLower(name[:1]) {
		return []string{prefix}
	}
	var paths []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		paths = append(paths, keys(strings.TrimPrefix(prefix+"."+name, "."), field.Type)...)
	}
	return paths
}

func TestTheReferenceListsEveryFlagKeyAndGate(t *testing.T) {
	reference := strings.ReplaceAll(readText(t, "../../docs/configuration.md"), "[]", "")
	names := slices.Concat(keys("", reflect.TypeFor[Config]()), slices.Collect(maps.Keys(switches())))
	logging := flag.NewFlagSet("", flag.ContinueOnError)
	klog.InitFlags(logging)
	new(Settings).flags(logging).VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	for _, name := range names {
		if !strings.Contains(reference, "`"+name+"`") {
			t.Errorf("docs/configuration.md does not list %s", name)
		}
	}
	for _, match := range regexp.MustCompile("`(--[\\w-]+)`").FindAllStringSubmatch(reference, -1) {
		if !slices.Contains(names, match[1]) {
			t.Errorf("docs/configuration.md lists %s, which is no flag", match[1])
		}
	}
}

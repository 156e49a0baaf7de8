// Package packages tests what make dist builds, as a user would: in a shell, outside the checkout, with the real
// helm, kubectl, registry client and Prometheus. The tests share a control plane, and each leaves it empty.
package packages

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/test/cluster"
)

const (
	version  = "v1.2.3-test.4"
	patience = 2 * time.Minute
)

var (
	controlPlane *cluster.Cluster
	building     sync.Once
	// built has the variables that name the packages, once they exist.
	built []string
	// failed names a test that may have left things in the cluster.
	failed string
)

func TestMain(m *testing.M) {
	switch code := m.Run(); {
	case controlPlane == nil:
	case code == 0:
		controlPlane.Stop()
	default:
		controlPlane.StopKeepingLogs()
		fmt.Println("The cluster's logs are in", controlPlane.Dir)
	}
}

// shell runs commands in an empty folder. $ROOT is the checkout, $TESTDATA this package's, and ./bin is on the PATH.
type shell struct {
	*testing.T
	root, dir string
	env       []string
}

func newShell(t *testing.T, tools ...string) *shell {
	t.Helper()
	root, err := filepath.Abs("../..")
	s := &shell{T: t, root: root, dir: t.TempDir()}
	s.must(err)
	s.env = append(os.Environ(), "ROOT="+root, "TESTDATA="+root+"/test/packages/testdata", "VERSION="+version,
		"PATH="+s.path("bin")+":"+os.Getenv("PATH"), "KUBERC=off")
	// The user's own clusters, logins and caches stay out of it.
	for _, name := range []string{"KUBECONFIG", "KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "DOCKER_CONFIG"} {
		s.env = append(s.env, name+"="+s.path("."+name))
	}
	s.run(`mkdir bin "$DOCKER_CONFIG"; echo {} >"$DOCKER_CONFIG/config.json"`)
	for _, tool := range tools {
		s.run(`tool=$("$ROOT/hack/tool.sh" ` + tool + `); ln -s "$tool" bin/`)
	}
	return s
}

// newAdministrator returns a shell with a cluster. The packages are in $DIST, and their image was pushed to $IMAGE.
func newAdministrator(t *testing.T, tools ...string) *shell {
	t.Helper()
	s := newShell(t, append(tools, "kubectl")...)
	building.Do(s.build)
	if built == nil {
		t.Fatal("the packages could not be built")
	}
	if failed != "" {
		t.Fatalf("the cluster is as %s left it", failed)
	}
	t.Cleanup(func() {
		if t.Failed() {
			failed = t.Name()
		}
	})
	s.env = append(s.env, built...)
	return s
}

func (s *shell) build() {
	var err error
	controlPlane, err = cluster.Start(s.Context(), cluster.Options{Bare: true})
	s.must(err)
	crane := s.run(`go -C "$ROOT/hack/tools/image" tool -n crane`)
	registry, _, err := controlPlane.Serve(s.Context(), "registry", crane, func(address string) []string {
		return []string{"registry", "serve", "--address=" + address}
	})
	s.must(err)
	platforms := "linux/" + runtime.GOARCH
	if runtime.GOOS != "linux" {
		platforms += " " + runtime.GOOS + "/" + runtime.GOARCH
	}
	dist := filepath.Join(controlPlane.Dir, "dist")
	variables := []string{
		"KUBECONFIG=" + controlPlane.Kubeconfig, "CRANE=" + crane, "DIST=" + dist, "IMAGE=" + registry + "/team/sluice", "ARCH=" + runtime.GOARCH,
		"ARCHIVE=" + fmt.Sprintf("%s/sluice_%s_%s_%s.tar.gz", dist, version, runtime.GOOS, runtime.GOARCH),
		"CHART=" + dist + "/sluice-" + version[1:] + ".tgz",
	}
	s.env = append(s.env, variables...)
	s.run(`make -C "$ROOT" push IMAGE="$IMAGE" VERSION="$VERSION" DIST="$DIST" PLATFORMS="` + platforms + `"`)
	built = variables
}

func (s *shell) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s *shell) write(name, content string) {
	s.Helper()
	s.must(os.WriteFile(s.path(name), []byte(content), 0o600))
}

func (s *shell) try(script string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.env, &stderr
	start := time.Now()
	out, err := cmd.Output()
	if took := time.Since(start); took > 5*time.Second {
		s.Logf("%.0f s for: %.200s", took.Seconds(), script)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%.2000s%s", script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (s *shell) run(script string) string {
	s.Helper()
	out, err := s.try(script)
	s.must(err)
	return out
}

// decode reads what a script prints, which is YAML or JSON.
func (s *shell) decode(script string, into any) {
	s.Helper()
	s.must(yaml.Unmarshal([]byte(s.run(script)), into))
}

func (s *shell) equal(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *shell) want(script, want string) {
	s.Helper()
	s.equal(script, s.run(script), want)
}

func (s *shell) wantRefusal(script, text string) {
	s.Helper()
	if _, err := s.try(script); err == nil || !strings.Contains(strings.TrimPrefix(err.Error(), script), text) {
		s.Errorf("%s: got %v, want a refusal that says %q", script, err, text)
	}
}

func (s *shell) eventually(check func() error) {
	s.Helper()
	var last error
	_ = wait.PollUntilContextTimeout(context.Background(), 300*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	s.must(last)
}

// await repeats a script until what it prints matches a pattern.
func (s *shell) await(script, pattern string) {
	s.Helper()
	s.eventually(func() error {
		out, err := s.try(script)
		if err == nil && !regexp.MustCompile(pattern).MatchString(out) {
			return fmt.Errorf("%s prints %q, which does not match %q", script, out, pattern)
		}
		return err
	})
}

// documented returns the commands of the first shell block under a heading of docs/install.md.
func (s *shell) documented(heading string) string {
	s.Helper()
	page, err := os.ReadFile(filepath.Join(s.root, "docs/install.md"))
	s.must(err)
	found := regexp.MustCompile("(?s)# " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(page)
	if found == nil {
		s.Fatalf("docs/install.md has no commands under %q", heading)
	}
	return string(found[1])
}

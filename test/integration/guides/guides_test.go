// Package guides follows docs/guides as a reader would, with kubectl and the plugin in a shell.
package guides

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Main(m) }

// Each guide goes on with the cluster that the one before it leaves.
var guides = []string{"administrator.md", "researcher.md", "slurm.md"}

func TestTheGuidesWorkAsWritten(t *testing.T) {
	r := newReader(suite.Parallel(t))
	folder := filepath.Join(r.Cluster.Root, "docs", "guides")
	if pages, err := os.ReadDir(folder); err != nil || len(pages) != len(guides) {
		t.Fatalf("docs/guides has %v, and this test follows %v: %v", pages, guides, err)
	}
	for _, name := range guides {
		page, err := os.ReadFile(filepath.Join(folder, name))
		r.Must(err)
		steps, err := stepsOf(string(page))
		if err != nil || len(steps) == 0 {
			t.Fatalf("%s has %d steps: %v", name, len(steps), err)
		}
		for _, s := range steps {
			if err := r.follow(s); err != nil {
				t.Errorf("%s:%d: %v", name, s.line, err)
			}
		}
	}
}

// reader has a shell like the one that "make up" describes. The guides choose its user, by switching the context.
type reader struct {
	*harness.Env
	environment []string
}

func newReader(e *harness.Env) reader {
	home := e.T.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	e.Must(errors.Join(
		e.Cluster.WriteGuideKubeconfig(kubeconfig),
		os.Symlink(e.Cluster.KubectlPath, filepath.Join(home, "kubectl")),
		cluster.Build(e.Cluster.Root, "./cmd/kubectl-sluice", filepath.Join(home, "kubectl-sluice")),
	))
	return reader{e, []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig, "PATH=" + home + ":" + os.Getenv("PATH")}}
}

// follow runs a step, and logs its whole output for whoever has to mend the guide.
func (r reader) follow(s step) error {
	patience := 2 * time.Minute
	if r.T.Failed() {
		patience = time.Second // The remaining steps run only to show what else is out of date.
	}
	if !s.onlyAsks() && len(s.shown) > 0 {
		r.Settle() // This step gets one try, so the operator must have seen the earlier ones.
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Second) {
		output, err := r.run(s.script)
		err = s.check(output, err)
		if err == nil || !s.onlyAsks() || time.Now().After(deadline) {
			r.T.Logf("$ %s\n%s", strings.TrimSpace(s.script), output)
			return err
		}
	}
}

var timestamp = regexp.MustCompile(`\d{4}(-\d\d-\d\dT)`)

func (r reader) run(script string) (string, error) {
	// The dates in a guide are meant to lie ahead.
	script = timestamp.ReplaceAllString(script, fmt.Sprint(time.Now().Year()+1, "${1}"))
	shell := exec.CommandContext(r.Ctx, "sh", "-ec", script)
	shell.Dir, shell.Env = r.Cluster.Root, r.environment
	output, err := shell.CombinedOutput()
	// A simulated node has no address to fetch logs from. The API server says so only to a user who may read them.
	if strings.HasPrefix(script, "kubectl logs ") && strings.Contains(string(output), "no preferred addresses found") {
		err = nil
	}
	return string(output), err
}

package customkinds

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestACustomKindKeepsItsStartUnderItsOwnFile(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	w.submit("sample")
	w.wantPaused("sample", false)
	started := w.Field("sample", "spec")
	path := filepath.Join(t.TempDir(), "widget.yaml")
	e.Must(os.WriteFile(path, []byte(w.example("widget.yaml")), 0o600))
	for _, command := range []string{"apply", "replace"} {
		kubectl(e, command, "-n", e.Namespace, "-f", path, "--validate=false")
		e.Must(harness.Differ(w.Field("sample", "spec"), started))
	}
}

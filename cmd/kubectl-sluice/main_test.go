package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"
)

const asPlugin = "SLUICE_TEST_AS_PLUGIN"

// client-go logs to the process's own standard error, so the plugin has to run as a process.
func TestMain(m *testing.M) {
	if os.Getenv(asPlugin) != "" {
		main()
	}
	m.Run()
}

func TestAServerThatIsDownIsReportedInOneLine(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()

	for _, command := range []string{"why", "hold"} {
		plugin := exec.Command(os.Args[0], command, "job/train", "--server", server.URL)
		plugin.Env = []string{asPlugin + "=yes", "HOME=" + t.TempDir()}
		output, err := plugin.CombinedOutput()
		if want := regexp.MustCompile(`^error: .*unable to handle the request\n$`); err == nil || !want.Match(output) {
			t.Errorf("%s ended with %v and printed:\n%s\nwant a failure, and output that matches %s", command, err, output, want)
		}
	}
}

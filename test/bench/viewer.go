package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/test/cluster"
)

// viewer looks at a cluster as people and Prometheus do: with the built plugin, its dashboard and the port of the metrics.
type viewer struct {
	driver *driver
	plugin string
	// memberToken has rights only in the first team's namespace.
	memberToken string

	dashboard         *exec.Cmd
	dashboardURL, key string
	http              *http.Client
}

func newViewer(ctx context.Context, d *driver, memberToken string) (*viewer, error) {
	v := &viewer{driver: d, plugin: filepath.Join(d.cluster.Dir, "kubectl-sluice"), memberToken: memberToken}
	// The operator's certificate is for its Service, and not for an address on loopback.
	v.http = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	if err := cluster.Build(d.cluster.Root, "./cmd/kubectl-sluice", v.plugin); err != nil {
		return nil, err
	}
	v.dashboard = v.command(ctx, "dashboard")
	out, err := v.dashboard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := v.dashboard.Start(); err != nil {
		return nil, err
	}
	address, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		v.stop()
		return nil, fmt.Errorf("reading the dashboard's address: %w", err)
	}
	v.dashboardURL, v.key, _ = strings.Cut(strings.TrimSpace(address), "/#key=")
	return v, nil
}

func (v *viewer) stop() {
	_ = v.dashboard.Process.Kill() // It fails only if the dashboard has ended already.
	_ = v.dashboard.Wait()
}

func (v *viewer) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, v.plugin, args...)
	// A home of its own keeps the user's discovery cache out.
	cmd.Env = []string{"KUBECONFIG=" + v.driver.cluster.Kubeconfig, "HOME=" + v.driver.cluster.Dir, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// asAdmin runs the plugin. A warning is an error, since an answer without the operator would be quick for the wrong reason.
func (v *viewer) asAdmin(ctx context.Context, args ...string) (string, error) {
	var notes bytes.Buffer
	cmd := v.command(ctx, args...)
	cmd.Stderr = &notes
	out, err := cmd.Output()
	if err != nil || strings.Contains(notes.String(), "Warning") {
		return "", errors.Join(err, fmt.Errorf("%.2000s", &notes))
	}
	return string(out), nil
}

func (v *viewer) asMember(ctx context.Context, args ...string) (string, error) {
	out, err := v.asAdmin(ctx, append([]string{"--token", v.memberToken, "--namespace", teamName(0)}, args...)...)
	for team := 1; team < siteTeams; team++ {
		if strings.Contains(out, teamName(team)) {
			return "", fmt.Errorf("a member of %s is told of %s:\n%.2000s", teamName(0), teamName(team), out)
		}
	}
	return out, err
}

func (v *viewer) fromDashboard(ctx context.Context, path string) (string, error) {
	body, err := v.get(ctx, v.dashboardURL+"/api"+path, v.key)
	if strings.Contains(body, `"unanswered"`) {
		return "", fmt.Errorf("the operator did not answer: %.2000s", body)
	}
	return body, err
}

// scrape asks for text in gzip, as Prometheus does.
func (v *viewer) scrape(ctx context.Context) (string, error) {
	return v.get(ctx, "https://"+v.driver.operator.Address("metrics")+"/metrics", v.driver.cluster.Config.BearerToken)
}

func (v *viewer) get(ctx context.Context, url, token string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := v.http.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %.2000s", url, response.Status, body)
	}
	return string(body), err
}

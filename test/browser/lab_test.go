//go:build browser

package browser_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/browser"
	"github.com/sluice/sluice/test/integration/harness"
)

// lab is the cluster of testdata/lab.yaml. Its names are fixed, since the README's picture is taken here.
type lab struct {
	harness.SerialEnv
	*browser.Tab
}

func (l lab) kubectl(command string) {
	l.T.Helper()
	_, err := l.Cluster.Kubectl(l.Ctx, strings.Fields(command)...)
	l.Must(err)
}

// apply creates the object of a manifest, as soon as the API server knows its kind.
func (l lab) apply(manifest string) {
	l.T.Helper()
	file := filepath.Join(l.T.TempDir(), "manifest.yaml")
	l.Must(os.WriteFile(file, []byte(manifest), 0o600))
	l.Eventually("the manifest to be accepted", func() error {
		_, err := l.Cluster.Kubectl(l.Ctx, "apply", "-f", file)
		return err
	})
}

// team returns the helpers for the jobs of a team's namespace.
func (l lab) team(name string) *harness.Env {
	e := *l.Env
	e.Namespace, e.Jobs, e.Workloads = name, l.Kube.BatchV1().Jobs(name), l.Kueue.Workloads(name)
	return &e
}

// submit waits until the job has a Workload, so that jobs queue in the order of the calls.
func (l lab) submit(team, user, name string, gpus int, limit time.Duration, priority string) {
	l.T.Helper()
	opts := []harness.JobOption{harness.Requests(fmt.Sprintf("nvidia.com/gpu=%d cpu=%d", gpus, 3*gpus)), harness.Annotation("sluice.dev/user", user)}
	if limit > 0 {
		opts = append(opts, harness.Label("kueue.x-k8s.io/max-exec-time-seconds", fmt.Sprint(limit.Seconds())))
	}
	if priority != "" {
		opts = append(opts, l.Priority(priority))
	}
	l.team(team).Job(name, "main", opts...)
	l.team(team).WorkloadOf(name)
}

// open runs kubectl sluice dashboard as an account of the namespace vision, and opens the address that it prints.
func (l lab) open(account string, args ...string) {
	l.T.Helper()
	config, err := l.Cluster.ConfigFor(l.Ctx, "vision", account)
	l.Must(err)
	kubeconfig := filepath.Join(l.T.TempDir(), "kubeconfig")
	l.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: config.Host, CertificateAuthorityData: config.CAData, CertificateAuthority: config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab", Namespace: "vision"}},
		CurrentContext: "lab",
	}, kubeconfig))

	printed, out := io.Pipe()
	var complaints strings.Builder
	exited := make(chan int, 1)
	go func() {
		exited <- cli.Run(l.T.Context(), append([]string{"dashboard", "--kubeconfig", kubeconfig}, args...), genericiooptions.IOStreams{Out: out, ErrOut: &complaints})
		_ = out.Close()
	}()
	l.T.Cleanup(func() {
		if code := <-exited; code != 0 {
			l.T.Errorf("the dashboard exits with %d: %s", code, &complaints)
		}
	})
	address, err := bufio.NewReader(printed).ReadString('\n')
	l.Must(err)
	l.Visit(strings.TrimSpace(address))
}

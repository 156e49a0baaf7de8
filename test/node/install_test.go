//go:build node

package node

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// buildPackages runs make dist for this machine, and unpacks the plugin.
func buildPackages() error {
	const version = "v0.0.0-node"
	log.Print("Building the packages (a few minutes the first time).")
	dist, bin := filepath.Join(folder, "dist"), filepath.Join(folder, "bin")
	if _, err := output(exec.Command("make", "-C", root, "dist",
		"IMAGE=registry.example.com/sluice", "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist)); err != nil {
		return err
	}
	if err := os.Mkdir(bin, 0o700); err != nil {
		return err
	}
	_, err := output(exec.Command("tar", "-xzf", fmt.Sprintf("%s/sluice_%s_linux_%s.tar.gz", dist, version, runtime.GOARCH), "-C", bin, "kubectl-sluice"))
	return err
}

// install runs the kubectl commands of the README's installation, one after the other and with no second try.
// Importing the image stands in for pushing it to a registry.
func install(ctx context.Context) error {
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		return err
	}
	block := regexp.MustCompile("(?s)## Install\n.*?```sh\n(.*?)```").FindSubmatch(readme)
	if block == nil {
		return errors.New("README.md has no commands under Install")
	}
	commands := regexp.MustCompile(`(?m)^kubectl .*$`).FindAllString(string(block[1]), -1)

	manifests, err := filepath.Abs(filepath.Join(root, "manifests"))
	if err := errors.Join(err,
		os.Symlink(manifests, filepath.Join(folder, "manifests")),
		os.Symlink(controlPlane.KubectlPath, filepath.Join(folder, "bin", "kubectl")),
		ctr(ctx, "images", "import", filepath.Join(folder, "dist", "image.tar")),
	); err != nil {
		return err
	}
	_, err = shell(ctx, strings.Join(commands, "\n"))
	return err
}

// shell runs commands as the administrator, in a folder that has dist and manifests, with kubectl and the plugin on the PATH.
func shell(ctx context.Context, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.WaitDelay = folder, patience/10
	cmd.Env = []string{"KUBECONFIG=" + controlPlane.Kubeconfig, "HOME=" + controlPlane.Dir, "PATH=" + filepath.Join(folder, "bin") + ":/usr/bin:/bin"}
	return output(cmd)
}

func TestTheExamplesOfTheReadmeRunToTheirEnd(t *testing.T) {
	e := newEnv(suite.Alone(t))
	e.run(`kubectl wait --for=condition=Complete --timeout=170s job/train job/evaluate job/report`)
	e.run(`kubectl wait --for=condition=Finished workloads.kueue.x-k8s.io --all`)
	workloads, err := e.Kueue.Workloads(metav1.NamespaceDefault).List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	e.Must(harness.Differ(len(workloads.Items), 3))
	for _, workload := range workloads.Items {
		if admission := workload.Status.Admission; admission == nil || admission.ClusterQueue != "cluster-queue" {
			t.Errorf("Workload %s ended with the admission %+v", workload.Name, admission)
		}
	}
}

// A rollout that starts from no replica is the hard case: kube-proxy learns of the first ready pod after kubectl
// does, and the leader has only just started.
func TestWorkIsQueuedAsSoonAsTheRolloutIsDone(t *testing.T) {
	e := newEnv(suite.Alone(t))
	e.Queue("main", "cpu=0")
	e.run(`kubectl -n sluice-system scale deployment/sluice --replicas=0
		kubectl -n sluice-system wait --for=delete pods --all --timeout=170s
		kubectl apply -f dist/manifests.yaml
		kubectl -n sluice-system rollout status deployment/sluice`)
	job := e.Job("job", "main", script("true"))
	pod := e.pod("pod", "main", script("true"))
	if !*job.Spec.Suspend || !harness.Gated(pod) {
		t.Errorf("the Job has suspend=%t, and the pod has the gates %v", *job.Spec.Suspend, pod.Spec.SchedulingGates)
	}
}

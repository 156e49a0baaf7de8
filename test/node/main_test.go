//go:build node

// Package node tests the packaged image with real containers: on a real kubelet, containerd and kube-proxy, with the
// operator as its own Deployment behind its own Service. It needs Linux and root.
//
// The test program runs twice. The first run gets the tools and builds the packages, for which it needs the network.
// It then starts itself again through isolate.sh, and that run starts the cluster and tests it.
package node

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	// folderVariable names the run's folder, and is set only for the second run.
	folderVariable = "SLUICE_NODE_FOLDER"
	root           = "../.."
)

var (
	// folder has the packages, the logs, and what tests share with their containers.
	folder       = os.Getenv(folderVariable)
	controlPlane *cluster.Cluster
	suite        harness.Suite
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so by default more run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	flag.Parse()
	log.SetFlags(log.Ltime)
	var err error
	if folder == "" {
		err = runOutside()
	} else {
		err = runInside(m)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runOutside() (err error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("these tests start a kubelet and containers, so they must run as root on Linux; make test needs neither")
	}
	for _, name := range []string{"etcd", "kube-apiserver", "kubelet", "containerd"} {
		if _, err := tool(name); err != nil {
			return err
		}
	}
	if folder, err = os.MkdirTemp("", "sluice-node-"); err != nil {
		return err
	}
	if err = buildPackages(); err != nil {
		return errors.Join(err, os.RemoveAll(folder))
	}
	if err = runIsolated(); err != nil {
		return errors.Join(fmt.Errorf("%w; the logs are in %s", err, folder), os.RemoveAll(filepath.Join(folder, "dist")), os.RemoveAll(filepath.Join(folder, "bin")))
	}
	return os.RemoveAll(folder)
}

// runIsolated runs this program again, with the same flags, in namespaces of its own.
func runIsolated() error {
	self, selfErr := os.Executable()
	checkout, checkoutErr := filepath.Abs(root)
	ip, err := tool("ip")
	if err := errors.Join(selfErr, checkoutErr, err); err != nil {
		return err
	}
	for _, path := range []string{self, checkout, ip, folder} {
		for _, hidden := range []string{"/run/", "/var/lib/", "/var/log/"} {
			if strings.HasPrefix(path, hidden) {
				return fmt.Errorf("the node gets an empty %s, which would hide %s: move the checkout, or set SLUICE_CACHE or TMPDIR", hidden, path)
			}
		}
	}
	cmd := exec.Command("./isolate.sh", append([]string{folder, ip, network.Address.String(), self}, os.Args[1:]...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	cmd.Env = append(cmd.Env, folderVariable+"="+folder, "TMPDIR="+folder)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Outside our process group, the script survives a Ctrl-C and cleans up. The second run ends when this
	// pipe closes, which the kernel sees to however we end.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	return cmd.Run()
}

// runInside stops nothing: every process of the namespace ends with this one.
func runInside(m *testing.M) (err error) {
	if host, _ := os.Hostname(); host != nodeName || os.Getppid() != 1 {
		return fmt.Errorf("%s is set, but this is not the namespace that isolate.sh makes", folderVariable)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	ctx := context.Background()
	if controlPlane, err = cluster.Start(ctx, cluster.Options{Bare: true, RealNodes: &network}); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			saveState(ctx)
		}
		_ = os.RemoveAll(filepath.Join(controlPlane.Dir, "etcd"))
	}()
	if err := startNode(ctx); err != nil {
		return fmt.Errorf("starting the node: %w", err)
	}
	log.Print("The node is ready.")
	if err := install(ctx); err != nil {
		return fmt.Errorf("installing as the README says: %w", err)
	}
	log.Print("Sluice is installed.")
	if err := suite.Attach(ctx, controlPlane); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("a test failed")
	}
	return nil
}

// saveState puts the objects and events beside the logs.
func saveState(ctx context.Context) {
	for name, args := range map[string][]string{
		"objects.yaml": {"get", "nodes,pods,jobs,endpointslices", "--all-namespaces", "--output=yaml"},
		"sluice.yaml":  {"get", "clusterqueues,workloads.kueue.x-k8s.io", "--all-namespaces", "--output=yaml"},
		"events.txt":   {"events", "--all-namespaces"},
	} {
		out, err := controlPlane.Kubectl(ctx, args...)
		if err := errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(out), 0o600)); err != nil {
			log.Printf("Saving %s: %v", name, err)
		}
	}
}

// tool returns the path of one of hack/tool.sh's programs. Getting it can take minutes, so the script's
// explanation goes to the terminal.
func tool(name string) (string, error) {
	cmd := exec.Command(filepath.Join(root, "hack", "tool.sh"), name)
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("getting %s: %w", name, err)
	}
	return strings.TrimSpace(string(path)), nil
}

// output runs a command and returns all that it printed, which is also in the error.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

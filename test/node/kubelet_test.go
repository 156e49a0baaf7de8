//go:build node

package node

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/test/cluster"
)

const (
	// nodeName is the host name that isolate.sh sets.
	nodeName = "node"
	podRange = "10.99.1.0/24"
	// busybox is the name by which the examples know the image. No registry can be reached, so it is made of
	// the system's busybox, whatever version that is.
	busybox = "docker.io/library/busybox:1.37"

	// patience is generous because containers start slowly on a busy machine.
	patience = 3 * time.Minute
)

var (
	// network exists only in the namespace.
	network = cluster.RealNodes{Address: netip.MustParseAddr("10.99.0.1"), Services: netip.MustParsePrefix("10.99.2.0/24")}
	// runtimeBin has containerd and the other programs from the system's packages.
	runtimeBin string
	// daemons each return an error once one of the node's programs has exited.
	daemons []func() error
)

// startNode starts containerd, the kubelet and kube-proxy, and waits until pods can run.
func startNode(ctx context.Context) error {
	containerd, containerdErr := tool("containerd")
	kubelet, kubeletErr := tool("kubelet")
	proxy, err := tool("kube-proxy")
	if err := errors.Join(containerdErr, kubeletErr, err); err != nil {
		return err
	}
	runtimeBin = filepath.Dir(containerd)
	if err := writeNodeFiles(); err != nil {
		return err
	}
	if err := startDaemon(containerd, "--config=containerd.toml"); err != nil {
		return err
	}
	if err := poll(ctx, "containerd", func() error { return ctr(ctx, "version") }); err != nil {
		return err
	}
	if err := importBusybox(ctx); err != nil {
		return err
	}
	kubeconfig := "--kubeconfig=" + controlPlane.Kubeconfig
	if err := errors.Join(
		startDaemon(kubelet, kubeconfig, "--config=kubelet.yaml", "--node-ip="+network.Address.String()),
		// The zeros keep kube-proxy from sizing the kernel's connection table, which is the machine's.
		startDaemon(proxy, kubeconfig, "--proxy-mode=iptables", "--cluster-cidr="+podRange, "--v=2",
			"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0"),
		keepOperatorLogs(ctx),
	); err != nil {
		return err
	}
	return poll(ctx, "the node to take pods", func() error {
		if _, err := controlPlane.Kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=0", "node/"+nodeName); err != nil {
			return err
		}
		_, err := controlPlane.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// writeNodeFiles puts the settings in testdata into the cluster's folder, with their variables filled in.
func writeNodeFiles() error {
	variables := map[string]string{
		"BUSYBOX": busybox, "CGROUP": "/" + filepath.Base(folder), "CNI_PLUGINS": filepath.Join(runtimeBin, "cni"),
		"CLUSTER": controlPlane.Dir, "POD_LOGS": podLogs(), "POD_RANGE": podRange,
	}
	for _, name := range []string{"containerd.toml", "kubelet.yaml", "pods.conflist"} {
		template, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			return err
		}
		content := os.Expand(string(template), func(name string) string { return variables[name] })
		if err := os.WriteFile(filepath.Join(controlPlane.Dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func startDaemon(program string, args ...string) error {
	name := filepath.Base(program)
	alive, err := controlPlane.Run(name, program, args, []string{"PATH=" + runtimeBin + ":/usr/bin:/bin", "TMPDIR=/run"})
	if err == nil {
		daemons = append(daemons, alive)
	}
	return err
}

// ctr runs containerd's client. Its default socket is ours, since /run is.
func ctr(ctx context.Context, args ...string) error {
	_, err := output(exec.CommandContext(ctx, filepath.Join(runtimeBin, "ctr"), append([]string{"--namespace=k8s.io"}, args...)...))
	return err
}

// importBusybox makes the image for the tests' containers, which also serves as the pods' sandbox.
func importBusybox(ctx context.Context) error {
	path := filepath.Join(runtimeBin, "busybox")
	program, readErr := os.ReadFile(path)
	applets, err := output(exec.CommandContext(ctx, path, "--list"))
	if err := errors.Join(readErr, err); err != nil {
		return err
	}
	files := []file{{name: "bin/busybox", content: program}}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, file{name: "bin/" + applet, link: "busybox"})
		}
	}
	layer, layerErr := archive(files...)
	const config = `{"os": "linux", "architecture": %q, "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1d"]}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`
	image, err := archive(
		file{name: "layer.tar", content: layer},
		file{name: "config.json", content: fmt.Appendf(nil, config, runtime.GOARCH, sha256.Sum256(layer))},
		file{name: "manifest.json", content: fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, busybox)},
	)
	const imagePath = "/run/busybox.tar"
	if err := errors.Join(layerErr, err, os.WriteFile(imagePath, image, 0o600)); err != nil {
		return err
	}
	return ctr(ctx, "images", "import", imagePath)
}

// file is a file in an archive, or a symbolic link.
type file struct {
	name, link string
	content    []byte
}

func archive(files ...file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: 0o755, Size: int64(len(f.content))}
		if f.link != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, f.link
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func podLogs() string { return filepath.Join(folder, "pods") }

// keepOperatorLogs gives the log of each of the operator's containers a second name, since the kubelet
// removes the first with the pod.
func keepOperatorLogs(ctx context.Context) error {
	informer := coreinformers.NewPodInformer(controlPlane.Client, cluster.Namespace, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		pod := object.(*corev1.Pod)
		logs, _ := filepath.Glob(filepath.Join(podLogs(), "*_"+string(pod.UID), "*", "*.log"))
		for _, log := range logs {
			_ = os.Link(log, filepath.Join(folder, pod.Name+"."+filepath.Base(log))) // It may have that name already.
		}
	}})
	go informer.RunWithContext(ctx)
	return err
}

// poll calls try until it succeeds, or one of the node's programs has exited.
func poll(ctx context.Context, what string, try func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		for _, alive := range daemons {
			if err := alive(); err != nil {
				return false, err
			}
		}
		last = try()
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, last))
	}
	return nil
}

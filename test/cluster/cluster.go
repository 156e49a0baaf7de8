// Package cluster runs a real Kubernetes control plane on loopback, with Sluice
// installed from the shipped manifests, for the tests and the demo.
//
// etcd, kube-apiserver, kube-controller-manager, kube-scheduler and the operator
// are real processes. What nodes would do is simulated: pods are only said to
// run (kubelet.go), and Services lead to the operator's processes (network.go).
// No process outlives the program that started it, however that program ends.
package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

const (
	// Namespace is where the manifests put the operator.
	Namespace = "sluice-system"
	// UserAgent names the administrator's client in managed fields.
	UserAgent = "administrator"

	// operatorName names the Deployment, its service account and its Lease.
	operatorName = "sluice"
	operatorUser = "system:serviceaccount:" + Namespace + ":" + operatorName

	// patience is generous because a busy machine starts several clusters at once.
	patience = 90 * time.Second
)

// Options say how much of a cluster to start.
type Options struct {
	// APIOnly starts just etcd and the API server, and installs just the CRDs.
	APIOnly bool
	// Bare installs nothing, for tests of the ways to install.
	Bare bool
	// Manifests is a kustomization to install in place of the repository's.
	Manifests string
	// NoPods leaves out the controller manager, the scheduler and the nodes, so nothing acts on a Job.
	NoPods bool
	// Peer is installed in place of Sluice, for StartPeer. Its writes are audited too.
	Peer *Peer
	// CRDs is a file or folder of another project's CRDs, which are installed without their controller.
	CRDs string
	// Controllers run beside Kubernetes' own.
	Controllers []Controller
	// Devices turns on the features of Dynamic Resource Allocation that are off by default before Kubernetes 1.36.
	Devices bool
	// Gangs turns on Kubernetes' own gang scheduling. The cluster then has the newest Kubernetes, whatever SLUICE_KUBERNETES says.
	Gangs bool
	// RealNodes makes a control plane for real kubelets, which the caller starts. Nothing is simulated.
	RealNodes *RealNodes
	// Measured leaves the Go runtime of the control plane at its defaults, for benchmarks. Otherwise it collects
	// garbage less often, to save CPU time, or has the variables that SLUICE_CLUSTER_ENV lists.
	// The writes of ManagerAccount then count among the operator's.
	Measured bool
}

// Cluster is a running control plane.
type Cluster struct {
	Root        string // the repository
	Dir         string // logs, data and credentials
	Kubeconfig  string // the administrator's
	KubectlPath string
	Config      *rest.Config // the administrator's, with no rate limit
	Client      kubernetes.Interface
	ServerPIDs  []int // of the API server and etcd

	etcd, apiServer *process
	etcdURL         string
	realNodes       *RealNodes
	gangs           bool
	measured        bool
	featureFlags    []string // of Kubernetes' own programs
	runtimeEnv      []string // of every program but the operator
	peer            *peerInstall
	audit           auditLog
	buildOperator   func() (string, error)
	routes          sync.Map // a Controller's Service -> its route

	mu        sync.Mutex // guards the fields below
	stops     []func()
	operators []*Operator
}

// Start starts a cluster and installs the manifests, but not yet the operator.
// The context limits the start only; the cluster runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	root, err := repository(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Root: root, Dir: dir, realNodes: opts.RealNodes, gangs: opts.Gangs, measured: opts.Measured}
	c.audit.path = c.path("audit.log")
	if opts.Devices {
		c.featureFlags = append(c.featureFlags, deviceGates)
	}
	if opts.Gangs {
		c.featureFlags = append(c.featureFlags, "--feature-gates=GenericWorkload=true,WorkloadWithJob=true")
	}
	if !opts.Measured {
		c.runtimeEnv = strings.Fields(cmp.Or(os.Getenv("SLUICE_CLUSTER_ENV"), "GOGC=200"))
	}
	c.buildOperator = sync.OnceValues(func() (string, error) { return c.path("sluice"), BuildOperator(c.Root, c.path("sluice")) })
	if err := c.start(ctx, opts); err != nil {
		c.StopKeepingLogs()
		return nil, fmt.Errorf("starting a cluster (logs are in %s): %w", dir, err)
	}
	return c, nil
}

func repository(ctx context.Context) (string, error) {
	module, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	return filepath.Dir(module), err
}

// BuildOperator writes the operator of the repository at root to a file.
func BuildOperator(root, file string) error { return Build(root, "./cmd/sluice", file) }

// Build writes a program of the repository at root to a file. "go build" would link it again for each cluster, which
// takes seconds. "go run" keeps the program in the build cache, and here copies it instead of running it.
func Build(root, program, file string) error {
	_, err := output(exec.Command("go", "run", "-C", root, "-exec=cp", program, file))
	return err
}

func (c *Cluster) start(ctx context.Context, opts Options) (err error) {
	if opts.Peer != nil {
		if c.peer, err = readPeer(*opts.Peer); err != nil {
			return err
		}
	}
	if c.KubectlPath, err = c.tool(ctx, "kubectl"); err != nil {
		return err
	}
	if err := c.startNetwork(); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	if opts.CRDs != "" {
		if _, err := c.Kubectl(ctx, "create", "--validate=false", "--filename", opts.CRDs); err != nil {
			return err
		}
	}
	if opts.APIOnly {
		return c.install(ctx, "manifests/base/crds")
	}
	// The garbage collector looks for new kinds only every 30 s, so they come first.
	if c.peer != nil {
		err = c.installPeer(ctx)
	} else if !opts.Bare {
		err = c.install(ctx, cmp.Or(opts.Manifests, "manifests"))
	}
	if err != nil || opts.NoPods {
		return err
	}
	for _, controller := range opts.Controllers {
		if err := controller.start(ctx, c); err != nil {
			return err
		}
	}
	if err := c.startControllers(ctx); err != nil || c.realNodes != nil {
		return err
	}
	return c.startKubelet(ctx)
}

func (c *Cluster) install(ctx context.Context, kustomization string) error {
	if _, err := c.Kubectl(ctx, "apply", "-k", kustomization); err != nil {
		return err
	}
	return c.awaitCRDs(ctx)
}

func (c *Cluster) awaitCRDs(ctx context.Context) error {
	return poll(ctx, "the CRDs to be established", func(ctx context.Context) error {
		api := c.Client.Discovery().RESTClient()
		if err := api.Get().AbsPath("/apis/kueue.x-k8s.io/v1beta2").Do(ctx).Error(); err != nil {
			return err
		}
		body, err := api.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").DoRaw(ctx)
		if err != nil {
			return err
		}
		var crds struct {
			Items []struct {
				Metadata struct{ Name string }
				Status   struct{ Conditions []metav1.Condition }
			}
		}
		if err := json.Unmarshal(body, &crds); err != nil {
			return err
		}
		for _, crd := range crds.Items {
			if !meta.IsStatusConditionTrue(crd.Status.Conditions, "Established") {
				return fmt.Errorf("%s is not", crd.Metadata.Name)
			}
		}
		return nil
	})
}

// Kubectl runs kubectl as the administrator, in the repository's root, and
// returns what it printed.
// A replace is tried again if it conflicts, since it reads the object's version first and so races with every controller.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (out string, err error) {
	conflicts := func(err error) bool {
		return slices.Contains(args, "replace") && strings.Contains(err.Error(), "the object has been modified")
	}
	err = retry.OnError(retry.DefaultRetry, conflicts, func() error {
		out, err = c.kubectl(ctx, args)
		return err
	})
	return out, err
}

func (c *Cluster) kubectl(ctx context.Context, args []string) (string, error) {
	cmd := exec.CommandContext(ctx, c.KubectlPath, args...)
	cmd.Dir = c.Root
	// A home of its own keeps the user's preferences and discovery cache out.
	cmd.Env = append([]string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.Dir, "PATH=" + os.Getenv("PATH")}, c.runtimeEnv...)
	return output(cmd)
}

// Stop ends every process and removes the cluster's folder.
func (c *Cluster) Stop() {
	c.StopKeepingLogs()
	_ = os.RemoveAll(c.Dir)
}

// StopKeepingLogs ends every process and leaves the logs in Dir.
func (c *Cluster) StopKeepingLogs() {
	c.mu.Lock()
	stops := c.stops
	c.stops = nil
	c.mu.Unlock()
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	_ = os.RemoveAll(c.path("etcd"))
	_ = os.Remove(c.path("sluice"))
}

func (c *Cluster) onStop(stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops = append(c.stops, stop)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// tool returns a program's path. Getting it can take minutes, so the script's
// explanation goes to the terminal.
func (c *Cluster) tool(ctx context.Context, name string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(c.Root, "hack", "tool.sh"), name)
	cmd.Stderr = os.Stderr
	if c.gangs {
		cmd.Env = append(os.Environ(), "SLUICE_KUBERNETES=source")
	}
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("getting %s: %w", name, err)
	}
	return strings.TrimSpace(string(path)), nil
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// poll calls try until it succeeds or reports that a process has exited. A deadline in ctx replaces our patience.
func poll(ctx context.Context, what string, try func(context.Context) error) error {
	limit := patience
	if deadline, set := ctx.Deadline(); set {
		limit = time.Until(deadline)
	}
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, limit, true, func(ctx context.Context) (bool, error) {
		err := try(ctx)
		if err != nil && last != nil && ctx.Err() != nil {
			return false, nil // The attempt before says more than "deadline exceeded".
		}
		last = err
		return last == nil || errors.Is(last, errExited), nil
	})
	if err = errors.Join(err, last); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

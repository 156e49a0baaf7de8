package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// OperatorOptions change a replica from what the manifests say.
type OperatorOptions struct {
	// Flags follow the Deployment's arguments, and so win over them.
	Flags []string
	// Config replaces the configuration file's content, unless it is empty.
	Config string
	// Amend is a merge patch, in YAML, for that content.
	Amend string
	// Program is run in place of one built from the repository.
	Program string
	// Namespace is where the Deployment is, if not in the usual one.
	Namespace string
}

func (opts OperatorOptions) configuration(shipped string) ([]byte, error) {
	content := []byte(cmp.Or(opts.Config, shipped))
	if opts.Amend == "" {
		return content, nil
	}
	content, contentErr := yaml.YAMLToJSON(content)
	patch, patchErr := yaml.YAMLToJSON([]byte(opts.Amend))
	if err := errors.Join(contentErr, patchErr); err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(content, patch)
}

// Operator is one replica: a process that stands in for a pod of the Deployment.
type Operator struct {
	// Started is when the process was.
	Started time.Time

	*replica
	process *process
	frozen  atomic.Bool
}

// StartOperator builds the operator, starts one more replica as the installed
// Deployment describes it, and waits until its probes pass and the webhooks answer.
func (c *Cluster) StartOperator(ctx context.Context, opts OperatorOptions) (*Operator, error) {
	program := opts.Program
	if program == "" {
		var err error
		if program, err = c.buildOperator(); err != nil {
			return nil, err
		}
	}
	r, err := c.newReplica(ctx, operatorName+"-"+rand.String(5), opts)
	if err != nil {
		return nil, fmt.Errorf("reading the operator's manifests: %w", err)
	}
	// The flag would win over an address that the caller has configured.
	if opts.Program == "" && !strings.Contains(opts.Config+opts.Amend, "pprofBindAddress") {
		if r.debugAddress, err = c.FreeAddress(); err != nil {
			return nil, err
		}
		r.args = append(r.args, "--pprof-bind-address="+r.debugAddress)
	}
	return c.startReplica(ctx, program, r, opts.Flags)
}

func (c *Cluster) startReplica(ctx context.Context, program string, r *replica, flags []string) (*Operator, error) {
	if !slices.ContainsFunc(c.Operators(), func(o *Operator) bool { return o.lease == r.lease }) {
		if err := c.vacateLease(ctx, r); err != nil {
			return nil, err
		}
	}
	if err := c.mountCertificates(ctx, r); err != nil {
		return nil, err
	}
	started := time.Now()
	p, err := c.run(r.pod.Name, program, append(r.args, flags...), r.env)
	if err != nil {
		return nil, err
	}
	o := &Operator{Started: started, replica: r, process: p}
	c.mu.Lock()
	c.operators = append(c.operators, o)
	c.mu.Unlock()

	err = poll(ctx, "the operator", func(ctx context.Context) error {
		if err := errors.Join(o.Alive(), c.mountCertificates(ctx, r), o.probe(ctx, o.container.LivenessProbe), o.probe(ctx, o.container.ReadinessProbe)); err != nil {
			return err
		}
		return c.callWebhooks(ctx)
	})
	if err != nil {
		o.Kill()
		if !errors.Is(err, errExited) {
			err = fmt.Errorf("%w\n%s", err, p.lastWords())
		}
		return nil, err
	}
	return o, nil
}

// AwaitSecretWebhooks returns once the API server calls the entries with the secret path, which the first leader adds.
func (c *Cluster) AwaitSecretWebhooks(ctx context.Context) error {
	return poll(ctx, "a warning about a queue that does not exist", func(ctx context.Context) error {
		result := c.submitDryRun(ctx)
		if result.Error() == nil && len(result.Warnings()) == 0 {
			return errors.New("there is none")
		}
		return result.Error()
	})
}

// callWebhooks is tried until it works, since the API server learns of a new CA a moment after the operator has stored it.
func (c *Cluster) callWebhooks(ctx context.Context) error { return c.submitDryRun(ctx).Error() }

func (c *Cluster) submitDryRun(ctx context.Context) rest.Result {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-", Labels: map[string]string{"kueue.x-k8s.io/queue-name": "probe"}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "busybox"}},
		}}},
	}
	return c.Client.BatchV1().RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("jobs").Param("dryRun", metav1.DryRunAll).Body(job).Do(ctx)
}

// vacateLease spares a restart the wait for a dead leader's lease to run out.
func (c *Cluster) vacateLease(ctx context.Context, r *replica) error {
	leases := c.Client.CoordinationV1().Leases(r.pod.Namespace)
	lease, err := leases.Get(ctx, r.lease, metav1.GetOptions{})
	// One that was never renewed is no dead leader's: a migration holds it.
	if err == nil && lease.Spec.RenewTime != nil {
		_, err = leases.Patch(ctx, r.lease, types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`), metav1.PatchOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Operators returns the running replicas, oldest first.
func (c *Cluster) Operators() []*Operator {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.operators = slices.DeleteFunc(c.operators, func(o *Operator) bool { return o.Alive() != nil })
	return slices.Clone(c.operators)
}

// Alive returns nil while the replica runs, and then how it ended, with the end of its log.
func (o *Operator) Alive() error { return o.process.alive() }

// PID returns the replica's process ID.
func (o *Operator) PID() int { return o.process.cmd.Process.Pid }

// Namespace returns that of the replica's pod.
func (o *Operator) Namespace() string { return o.pod.Namespace }

// LogPath returns the file that holds the replica's output.
func (o *Operator) LogPath() string { return o.process.log }

// Address returns where the replica serves the container port of that name, or
// nothing if there is no such port.
func (o *Operator) Address(port string) string {
	address, _ := o.resolve(intstr.FromString(port))
	return address
}

// Kill ends the replica without warning.
func (o *Operator) Kill() { o.process.kill() }

// Stop asks the replica to end, as a kubelet would. It is an error if it does
// not exit with status 0 within the pod's grace period.
func (o *Operator) Stop() error {
	if err := o.process.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return errors.Join(err, o.Alive())
	}
	grace := time.Duration(*o.pod.Spec.TerminationGracePeriodSeconds) * time.Second
	defer time.AfterFunc(grace, o.Kill).Stop()
	<-o.process.exited
	if !o.process.cmd.ProcessState.Success() {
		return fmt.Errorf("the operator did not stop cleanly within %s: %w", grace, o.Alive())
	}
	return nil
}

// Live returns nil if the replica passes its liveness probe.
func (o *Operator) Live(ctx context.Context) error { return o.probe(ctx, o.container.LivenessProbe) }

func (o *Operator) probe(ctx context.Context, probe *corev1.Probe) error {
	address, err := o.resolve(probe.HTTPGet.Port)
	if err != nil {
		return err
	}
	url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + address + probe.HTTPGet.Path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(response.Body) // The status is enough.
		return fmt.Errorf("%s answers %s: %s", url, response.Status, why)
	}
	return nil
}

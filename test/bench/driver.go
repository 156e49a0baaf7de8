package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

const (
	namespace = metav1.NamespaceDefault
	flavor    = "default"
	// submitters is how many Jobs are being created at any moment.
	submitters = 8
)

// driver is the user and the Job controller of a cluster of its own, which runs one operator or none.
type driver struct {
	cluster  *cluster.Cluster
	who      subject
	settings cluster.OperatorOptions
	operator *cluster.Operator
	jobs     batchclient.JobInterface
	queues   kueueclient.KueueV1beta2Interface
	// resource is what the queues have quota for, and each Job that newJob returns needs one of it.
	resource corev1.ResourceName
	newJob   func(i int, queue string) *batchv1.Job

	watcher *watchtools.RetryWatcher
	starts  chan start
	// free is the quota that no started Job holds.
	free atomic.Int64
}

// start is the sight of a Job that is no longer suspended.
type start struct {
	name      string
	at        time.Time
	overQuota bool
}

// setup is what a scenario may change of its cluster and of the operator's configuration, to which it can add lines.
type setup struct {
	cluster  cluster.Options
	settings cluster.OperatorOptions
}

// newDriver starts a cluster with the subject's operator. For nobody it has only Sluice's CRDs.
func newDriver(ctx context.Context, p plan, who subject, changes ...func(*setup)) (*driver, error) {
	s := setup{cluster: cluster.Options{NoPods: true, Measured: true, APIOnly: who == nobody}}
	// With no rate limit, an operator can crowd out the renewals of its own Lease.
	s.settings.Amend = "clientConnection: {qps: -1}\nleaderElection: {leaseDuration: 10m, renewDeadline: 9m}\n"
	if p.pprof != "" {
		s.settings.Amend += "pprofBindAddress: " + strconv.Quote(p.pprof) + "\n"
	}
	if who == peer {
		s.cluster.Peer = &p.peer
	}
	for _, change := range changes {
		change(&s)
	}
	c, err := cluster.Start(ctx, s.cluster)
	if err != nil {
		return nil, err
	}
	d := &driver{
		cluster: c, who: who, settings: s.settings, jobs: c.Client.BatchV1().Jobs(namespace), starts: make(chan start, p.churn+p.backlog),
		resource: corev1.ResourceCPU, newJob: newJob,
	}
	if p.pprof != "" {
		fmt.Println("Logs and the kubeconfig are in", c.Dir)
	}
	if err := d.prepare(ctx); err != nil {
		return nil, d.stop(err)
	}
	return d, nil
}

func (d *driver) prepare(ctx context.Context) error {
	client, err := versioned.NewForConfig(d.cluster.Config)
	if err != nil {
		return err
	}
	d.queues = client.KueueV1beta2()
	if d.who == nobody {
		time.Sleep(freshCRD)
		return nil
	}
	if err := d.startOperator(ctx); err != nil {
		return err
	}
	if _, err := d.queues.ResourceFlavors().Create(ctx, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavor}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	none, err := d.jobs.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if d.watcher, err = watchtools.NewRetryWatcherWithContext(ctx, none.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: d.jobs.Watch}); err == nil {
		go d.noteStarts()
	}
	return err
}

func (d *driver) startOperator(ctx context.Context) (err error) {
	if d.who == peer {
		d.operator, err = d.cluster.StartPeer(ctx, d.settings)
	} else {
		d.operator, err = d.cluster.StartOperator(ctx, d.settings)
	}
	return err
}

// stop ends the cluster, and keeps its logs if the run has failed.
func (d *driver) stop(failure error) error {
	if d.watcher != nil {
		d.watcher.Stop()
	}
	if failure == nil {
		d.cluster.Stop()
		return nil
	}
	d.cluster.StopKeepingLogs()
	return fmt.Errorf("%w (logs are in %s)", failure, d.cluster.Dir)
}

func (d *driver) noteStarts() {
	defer close(d.starts)
	started := map[string]bool{}
	for event := range d.watcher.ResultChan() {
		if job, ok := event.Object.(*batchv1.Job); ok && event.Type != watch.Bookmark && !*job.Spec.Suspend && !started[job.Name] {
			started[job.Name] = true
			d.starts <- start{name: job.Name, at: time.Now(), overQuota: d.free.Add(-1) < 0}
		}
	}
}

func (d *driver) nextStart(ctx context.Context) (start, error) {
	for {
		select {
		case job, open := <-d.starts:
			if !open {
				return job, errors.Join(errors.New("the watch of Jobs has ended"), ctx.Err())
			} else if job.overQuota {
				return job, fmt.Errorf("%s was started beyond the quota", job.name)
			}
			return job, nil
		case <-ctx.Done():
			return start{}, fmt.Errorf("waiting for a Job to start: %w", ctx.Err())
		case <-time.After(5 * time.Second):
			if err := d.operator.Alive(); err != nil {
				return start{}, err
			}
		}
	}
}

func queueName(i int) string { return fmt.Sprint("queue-", i) }

func cpus(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count), resource.DecimalSI)
}

// addQueue creates a ClusterQueue and a LocalQueue of one name.
func (d *driver) addQueue(ctx context.Context, name, cohort string, quota int) error {
	d.free.Add(int64(quota))
	meta := metav1.ObjectMeta{Name: name}
	_, clusterErr := d.queues.ClusterQueues().Create(ctx, &kueue.ClusterQueue{ObjectMeta: meta, Spec: kueue.ClusterQueueSpec{
		CohortName: cohort, NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups: []kueue.ResourceGroup{{
			CoveredResources: []corev1.ResourceName{d.resource},
			Flavors:          []kueue.FlavorQuotas{{Name: flavor, Resources: []kueue.ResourceQuota{{Name: d.resource, NominalQuota: cpus(quota)}}}},
		}},
	}}, metav1.CreateOptions{})
	_, localErr := d.queues.LocalQueues(namespace).Create(ctx, &kueue.LocalQueue{ObjectMeta: meta, Spec: kueue.LocalQueueSpec{ClusterQueue: name}}, metav1.CreateOptions{})
	return errors.Join(clusterErr, localErr)
}

func (d *driver) raiseQuota(ctx context.Context, name string, from, to int) error {
	d.free.Add(int64(to - from))
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota","value":"%d"}]`, to)
	_, err := d.queues.ClusterQueues().Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

// newJob returns a Job as a user would write it. No two have the same pod template.
func newJob(i int, queue string) *batchv1.Job {
	container := corev1.Container{
		Name: "main", Image: "registry.example.com/training/model:v1", Args: []string{fmt.Sprint("--shard=", i)},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpus(1)}},
	}
	for n := range 10 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", n), Value: fmt.Sprint("value-of-setting-", n)})
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("job-%06d", i), Labels: map[string]string{"kueue.x-k8s.io/queue-name": queue}},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container}}}},
	}
}

// submit creates Jobs, for each of the first queues in turn.
func (d *driver) submit(ctx context.Context, count, queues int) error {
	return inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
		_, err := d.jobs.Create(ctx, d.newJob(i, queueName(i%queues)), metav1.CreateOptions{})
		return err
	})
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// completion is the least that the API server accepts as the status of a Job that has succeeded.
func completion() []byte {
	return fmt.Appendf(nil, `{"status":{"startTime":%[1]q,"completionTime":%[1]q,"succeeded":1,"conditions":[%s,%s]}}`,
		now(), condition("SuccessCriteriaMet"), condition("Complete"))
}

func (d *driver) complete(ctx context.Context, name string) error {
	d.free.Add(1)
	_, err := d.jobs.Patch(ctx, name, types.MergePatchType, completion(), metav1.PatchOptions{}, "status")
	return err
}

// inParallel calls do for each number below count, from several goroutines, until one call fails.
func inParallel(ctx context.Context, count, goroutines int, do func(context.Context, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		taken   atomic.Int64
		workers sync.WaitGroup
	)
	for range goroutines {
		workers.Go(func() {
			for i := int(taken.Add(1)); i <= count && ctx.Err() == nil; i = int(taken.Add(1)) {
				if err := do(ctx, i-1); err != nil {
					fail(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

func together(ctx context.Context, tasks ...func(context.Context) error) error {
	return inParallel(ctx, len(tasks), len(tasks), func(ctx context.Context, i int) error { return tasks[i](ctx) })
}

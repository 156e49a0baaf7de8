package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/cluster"
)

var (
	dispatchRate          = higher("Dispatch: Jobs a second")
	dispatchManagerWrites = lower("Dispatch: API writes per Job on the manager")
	dispatchWorkerWrites  = lower("Dispatch: API writes per Job on the worker")
	dispatchReads         = lower("Dispatch: live reads per Job, on both")
	dispatchCPU           = lower("Dispatch: CPU of both operators per Job, ms")
	dispatchServerCPU     = lower("Dispatch: API server and etcd CPU per Job, on both, ms")
)

// dispatch sends Jobs from a manager to one worker cluster, and ends each there as soon as it starts.
func dispatch(ctx context.Context, p plan, who subject) (_ figures, err error) {
	var manager, worker *driver
	var managerErr, workerErr error
	var starting sync.WaitGroup
	unprofiled := p
	unprofiled.pprof = ""
	starting.Go(func() { manager, managerErr = newDriver(ctx, p, who, onlyJobs) })
	starting.Go(func() { worker, workerErr = newDriver(ctx, unprofiled, who, onlyJobs) })
	starting.Wait()
	for _, d := range []*driver{worker, manager} {
		if d != nil {
			defer func() { err = d.stop(err) }()
		}
	}
	if err := errors.Join(managerErr, workerErr); err != nil {
		return nil, err
	}
	count := p.size(300)
	if who == nobody {
		return dispatchLimit(ctx, manager, worker, count)
	}
	if err := errors.Join(manager.addQueue(ctx, queueName(0), "", count), worker.addQueue(ctx, queueName(0), "", count)); err != nil {
		return nil, err
	}
	if err := manager.sendTo(ctx, worker, queueName(0)); err != nil {
		return nil, err
	}
	before, beforeErr := awaitRestOfBoth(ctx, manager, worker)
	none, err := manager.jobs.List(ctx, metav1.ListOptions{})
	if err := errors.Join(beforeErr, err); err != nil {
		return nil, err
	}

	began := time.Now()
	err = together(ctx,
		func(ctx context.Context) error { return manager.submit(ctx, count, 1) },
		func(ctx context.Context) error { return worker.endAsTheyStart(ctx, count, worker.complete) },
		func(ctx context.Context) error { return manager.awaitComplete(ctx, none.ResourceVersion, count) })
	took := time.Since(began)
	if err != nil {
		return nil, err
	}

	after, afterErr := awaitRestOfBoth(ctx, manager, worker)
	left, err := worker.jobs.List(ctx, metav1.ListOptions{})
	if err := errors.Join(afterErr, err); err != nil {
		return nil, err
	}
	if len(left.Items) > 0 {
		return nil, fmt.Errorf("%d Jobs are left on the worker", len(left.Items))
	}
	jobs, f := float64(count), figures{dispatchRate: float64(count) / took.Seconds()}
	for i, writesThere := range []figure{dispatchManagerWrites, dispatchWorkerWrites} {
		writes := after[i].writes[len(before[i].writes):]
		printWrites(writes, count, "Job on the "+[]string{"manager", "worker"}[i])
		f[writesThere] = float64(len(writes)) / jobs
		f[dispatchReads] += (after[i].reads - before[i].reads) / jobs
		f[dispatchCPU] += milliseconds(after[i].cpu-before[i].cpu) / jobs
		f[dispatchServerCPU] += milliseconds(after[i].serverCPU-before[i].serverCPU) / jobs
	}
	return f, nil
}

// onlyJobs turns off all other kinds, since Kueue connects to no worker that lacks the CRD of one that is on.
func onlyJobs(s *setup) { s.settings.Amend += "integrations: {frameworks: [batch/job]}\n" }

// awaitRestOfBoth waits until neither operator has written anything while it waited for the other.
func awaitRestOfBoth(ctx context.Context, manager, worker *driver) (both [2]reading, err error) {
	for {
		err = together(ctx,
			func(ctx context.Context) (err error) { both[0], err = manager.awaitRest(ctx); return err },
			func(ctx context.Context) (err error) { both[1], err = worker.awaitRest(ctx); return err })
		here, hereErr := manager.readOperator()
		there, thereErr := worker.readOperator()
		if err = errors.Join(err, hereErr, thereErr); err != nil || len(here.writes) == len(both[0].writes) && len(there.writes) == len(both[1].writes) {
			return both, err
		}
	}
}

// sendTo makes a ClusterQueue dispatch its jobs to a worker.
func (d *driver) sendTo(ctx context.Context, worker *driver, queue string) error {
	kubeconfig, err := worker.admitManager(ctx)
	if err != nil {
		return err
	}
	named, create := metav1.ObjectMeta{Name: "worker"}, metav1.CreateOptions{}
	var errs [5]error
	_, errs[0] = d.cluster.Client.CoreV1().Secrets(d.operator.Namespace()).Create(ctx, &corev1.Secret{ObjectMeta: named, Data: map[string][]byte{"kubeconfig": kubeconfig}}, create)
	_, errs[1] = d.queues.MultiKueueClusters().Create(ctx, &kueue.MultiKueueCluster{ObjectMeta: named, Spec: kueue.MultiKueueClusterSpec{
		ClusterSource: kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{Location: named.Name, LocationType: "Secret"}},
	}}, create)
	_, errs[2] = d.queues.MultiKueueConfigs().Create(ctx, &kueue.MultiKueueConfig{ObjectMeta: named, Spec: kueue.MultiKueueConfigSpec{Clusters: []string{named.Name}}}, create)
	_, errs[3] = d.queues.AdmissionChecks().Create(ctx, &kueue.AdmissionCheck{ObjectMeta: named, Spec: kueue.AdmissionCheckSpec{
		ControllerName: workload.MultiKueue,
		Parameters:     &kueue.AdmissionCheckParameters{APIGroup: kueue.SchemeGroupVersion.Group, Kind: "MultiKueueConfig", Name: named.Name},
	}}, create)
	_, errs[4] = d.queues.ClusterQueues().Patch(ctx, queue, types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"admissionChecksStrategy":{"admissionChecks":[{"name":%q}]}}}`, named.Name), metav1.PatchOptions{})
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	_, err = d.cluster.Kubectl(ctx, "wait", "--for=condition=Active", "--timeout=5m", "admissioncheck/"+named.Name)
	return err
}

// admitManager returns the kubeconfig of an account for a manager. It has every right, since operators need different ones.
func (d *driver) admitManager(ctx context.Context) ([]byte, error) {
	client, named, create := d.cluster.Client, metav1.ObjectMeta{Name: cluster.ManagerAccount}, metav1.CreateOptions{}
	_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Namespace}}, create)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	_, accountErr := client.CoreV1().ServiceAccounts(cluster.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named}, create)
	_, bindingErr := client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: cluster.Namespace, Name: named.Name}},
	}, create)
	if err := errors.Join(accountErr, bindingErr); err != nil {
		return nil, err
	}
	return d.cluster.KubeconfigFor(ctx, cluster.Namespace, named.Name)
}

// awaitComplete returns once so many Jobs have become complete since a resource version.
func (d *driver) awaitComplete(ctx context.Context, since string, count int) error {
	complete := sets.New[string]()
	_, err := watchtools.Until(ctx, since, &cache.ListWatch{WatchFuncWithContext: d.jobs.Watch}, func(event watch.Event) (bool, error) {
		job, ok := event.Object.(*batchv1.Job)
		if ok && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete }) {
			complete.Insert(job.Name)
		}
		return len(complete) == count, nil
	})
	return err
}

// dispatchLimit sends the six writes of a queued Job to both clusters, and the two that clean the worker.
func dispatchLimit(ctx context.Context, manager, worker *driver, count int) (figures, error) {
	clean := func(ctx context.Context, job *batchv1.Job) error {
		background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		return errors.Join(worker.jobs.Delete(ctx, job.Name, background), worker.queues.Workloads(namespace).Delete(ctx, job.Name, background))
	}
	began := time.Now()
	err := inParallel(ctx, count, 2*submitters, func(ctx context.Context, i int) error {
		return inTurn(ctx, newJob(i, queueName(0)),
			manager.queueByHand, worker.queueByHand, worker.startByHand, manager.startByHand, worker.finishByHand, manager.finishByHand, clean)
	})
	return figures{dispatchRate: float64(count) / time.Since(began).Seconds()}, err
}

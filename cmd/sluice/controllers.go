package main

import (
	"context"
	"errors"
	"sync"

	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	kueueapi "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/controllers/admission"
	"github.com/sluice/sluice/controllers/dependencies"
	"github.com/sluice/sluice/controllers/failurerecovery"
	"github.com/sluice/sluice/controllers/installation"
	"github.com/sluice/sluice/controllers/jobs"
	"github.com/sluice/sluice/controllers/kinds"
	"github.com/sluice/sluice/controllers/multicluster"
	"github.com/sluice/sluice/controllers/pods"
	"github.com/sluice/sluice/controllers/provisioning"
	"github.com/sluice/sluice/controllers/queues"
	"github.com/sluice/sluice/controllers/topology"
	"github.com/sluice/sluice/controllers/usage"
	"github.com/sluice/sluice/controllers/webhookconfig"
	"github.com/sluice/sluice/controllers/workloads"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/explain/responder"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/nodes"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/server/webhook"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

// The keys of controller.groupKindConcurrency.
const (
	jobWorkers      = "Job.batch"
	podWorkers      = "Pod"
	workloadWorkers = "Workload.kueue.x-k8s.io"
	queueWorkers    = "ClusterQueue.kueue.x-k8s.io"
)

func built() config.Built {
	return config.Built{Frameworks: builtin.AllFrameworks(), GroupKinds: []string{jobWorkers, podWorkers, workloadWorkers, queueWorkers}}
}

// controllers are the parts that do the queueing. Only those that another part calls have a field.
type controllers struct {
	// These run on every replica.
	registry  *registry.Registry
	nodes     *nodes.Watch
	devices   *admission.Devices
	webhooks  *webhook.Hooks
	responder *responder.Responder
	counts    *metrics.Metrics

	// These run on the leader.
	admission     *admission.Controller
	queues        *queues.Controller
	pods          *pods.Controller
	multicluster  *multicluster.Controller
	webhookConfig *webhookconfig.Controller

	// all has every controller that runs on the leader, and err the errors of their constructors.
	all []controller
	err error
}

type controller interface{ Run(context.Context) }

// add takes the results of a controller's constructor.
func (c *controllers) add(added controller, err error) {
	c.all, c.err = append(c.all, added), errors.Join(c.err, err)
}

// newControllers registers every handler, so it comes before the informers start.
func (o *operator) newControllers(ctx context.Context) (*controllers, error) {
	s, kube, kueue, api := o.settings, o.caches.kube, o.caches.kueue, o.clients.kueue.KueueV1beta2()
	workers := s.Controller.GroupKindConcurrency
	pool := func(size int) loop.Options { return loop.Options{Workers: size, Metrics: o.workqueues} }

	counts, err := metrics.New(o.registry, kueue, metricsOptions(s, o.role))
	if err != nil {
		return nil, err
	}
	clients := registry.Clients{Kube: o.clients.kube, Ours: o.clients.kueue, Dynamic: o.clients.dynamic, Metadata: o.clients.metadata}
	jobKinds, err := registry.New(clients, kube, kueue, s.Kinds())
	if err != nil {
		return nil, err
	}

	engineConfig := o.readEngineConfig(ctx)
	c := &controllers{registry: jobKinds, counts: counts}
	ledgers, err := usage.New(kueue, o.writer, o.clients.kueue.SluiceV1alpha1(), usage.Options{
		Loop: pool(workers[workloadWorkers]), Interval: s.UsageInterval, HistoryMaxAge: s.HistoryMaxAge, HistoryMaxBytes: s.HistoryMaxBytes.Value(),
		Namespace: s.Namespace, Metadata: o.clients.metadata, JobGoesOn: jobKinds.JobGoesOn, Counted: counts.Used,
	})
	c.add(ledgers, err)
	writes := write.Workloads{Writer: o.writer, Client: api, Metadata: o.clients.metadata, Keep: ledgers.Keep}
	// Admission gets twice the workers, since each of them only waits for the request that stores a decision.
	c.admission, err = admission.New(kueue, kube, writes, admission.Options{
		Engine: engineConfig, Loop: pool(2 * workers[workloadWorkers]), Attempt: counts.Attempt, Preempted: counts.Preempted, Extras: ledgers.Extras,
		ReportsChanged: func(changed engine.Changed) { c.queues.ReportsChanged(changed) },
		Reserving:      func(wl *kueueapi.Workload) { c.multicluster.Nominate(wl) },
	})
	if err != nil {
		return nil, err
	}
	c.add(c.admission, nil)
	c.admission.FeedPods(o.caches.pods)
	deviceInformers, err := o.deviceInformers(ctx)
	if err != nil {
		return nil, err
	}
	if c.devices, err = c.admission.FeedDevices(s.Devices(), deviceInformers, o.caches.pods); err != nil {
		return nil, err
	}
	copiedLabels, copiedAnnotations := s.KeysToCopy()
	syncing := workloadsync.Options{Clock: clock.RealClock{}, Pods: o.caches.pods, WorkloadCreated: counts.WorkloadCreated, Settings: workloadsync.Settings{
		LabelKeysToCopy: copiedLabels, AnnotationKeysToCopy: copiedAnnotations, PodsReady: readinessTimeouts(s),
		AfterDeactivated: s.ObjectRetentionPolicies.Workloads.AfterDeactivatedByKueue.Optional(),
	}}
	c.add(jobs.New(jobKinds, kueue, kube, writes, jobs.Options{
		Options: syncing, Loop: pool(workers[jobWorkers]), Metadata: o.clients.metadata, Ungated: counts.Ungated,
		HealthyOnWorker: func(wl *kueueapi.Workload) bool { return c.multicluster.HealthyOnWorker(wl) },
	}))
	c.add(workloads.New(kueue, writes, api, workloads.Options{
		Loop: pool(workers[workloadWorkers]), Pods: o.caches.pods,
		Policy: lifecycle.Policy{PodsReady: podsReady(s), AfterFinished: s.ObjectRetentionPolicies.Workloads.AfterFinished.Optional()},
	}))
	c.add(dependencies.New(jobKinds, kueue, writes, o.clients.kueue, pool(workers[workloadWorkers])))
	c.queues, err = queues.New(kueue, o.writer, o.clients.kueue, c.admission, queues.Options{Loop: pool(workers[queueWorkers])})
	c.add(c.queues, err)
	cluster := o.listers(engineConfig)
	cluster.Extended = c.devices.Extended
	c.responder = responder.New(responder.Options{
		Fork: c.admission.Fork, Cluster: cluster, Workloads: kueue.Kueue().V1beta2().Workloads().Lister(), Kinds: jobKinds, Access: o.clients.reviews,
		Reservations: kueue.Sluice().V1alpha1().NodeReservations().Lister(),
	})
	c.webhookConfig, err = webhookconfig.New(jobKinds, kueue.Kueue().V1beta2().LocalQueues(), webhookconfig.Options{
		Kube: o.clients.kube, Dynamic: o.clients.dynamic, Loop: pool(1),
	})
	c.add(c.webhookConfig, err)
	c.webhooks, err = webhook.New(ctx, jobKinds, kueue, webhook.Options{
		Kube: o.clients.kube, Kueue: o.clients.kueue, Metadata: o.clients.metadata, GateEnabled: s.Enabled,
		Configurations: c.webhookConfig, Answer: c.responder.Answer, StartedPods: o.caches.pods.Store(), Cluster: cluster,
	})
	if err != nil {
		return nil, err
	}
	c.add(kinds.New(jobKinds, kueue, clients, writes, kinds.Options{Loop: pool(1), Clock: clock.RealClock{}, Pods: o.caches.pods, Mutating: entries.MutatingName, Validating: entries.ValidatingName}))
	c.add(provisioning.New(kueue, writes, provisioning.Options{
		Loop: pool(workers[workloadWorkers]), Checks: api.AdmissionChecks(), Dynamic: o.clients.dynamic, Metadata: o.clients.metadata,
	}))
	c.nodes, err = nodes.NewWatch(o.clients.kube, kueue.Kueue().V1beta2().Topologies().Informer())
	if err != nil {
		return nil, err
	}
	placing, err := topology.New(c.nodes, kueue, kube, writes, topology.Options{
		Loop: pool(workers[podWorkers]), Pods: o.clients.kube.CoreV1(), Started: o.caches.pods, View: c.admission.View, Ungated: counts.Ungated,
	})
	c.add(placing, err)
	c.pods, err = pods.New(jobKinds, kueue, kube, writes, pods.Options{
		Options: syncing, Loop: pool(workers[podWorkers]), Dynamic: o.clients.dynamic, Metadata: o.clients.metadata, Ungated: counts.Ungated,
		Cost: cluster.Cost, IgnoreUndeclared: engineConfig.IgnoreUndeclared, PlaceFirst: placing.PlaceFirst,
	})
	c.add(c.pods, err)
	if s.Enabled(config.FailureRecoveryPolicy) {
		c.add(failurerecovery.New(o.clients.kube, o.writer, pool(workers[podWorkers])))
	}
	c.add(installation.New(o.clients.kube, o.writer, installationOptions(s, pool(1))), nil)
	c.multicluster, err = o.newMulticluster(jobKinds, writes)
	c.add(c.multicluster, err)
	return c, errors.Join(c.err, counts.Observe(c.admission.View))
}

// run works until ctx ends, and returns once every controller has stopped. The caches must be fresh.
func (c *controllers) run(ctx context.Context) {
	stopCounting := c.counts.StartCounting()
	defer stopCounting()
	// The engine must be current before the queues controller reads it, or that could remove a finalizer on old counts.
	c.admission.CatchUp()
	var running sync.WaitGroup
	for _, controller := range c.all {
		running.Go(func() { controller.Run(ctx) })
	}
	running.Wait()
}

// listers returns the cached objects that warnings and QueueReviews consult. The controllers use all of these informers too.
func (o *operator) listers(config engine.Config) lint.Cluster {
	kube, ours := o.caches.kube, o.caches.kueue.Kueue().V1beta2()
	return lint.Cluster{
		Config: config, ClusterQueues: ours.ClusterQueues().Lister(), LocalQueues: ours.LocalQueues().Lister(),
		Flavors: ours.ResourceFlavors().Lister(), Checks: ours.AdmissionChecks().Lister(),
		LimitRanges: kube.Core().V1().LimitRanges().Lister(), RuntimeClasses: kube.Node().V1().RuntimeClasses().Lister(),
		Cohorts: ours.Cohorts().Lister(), Topologies: ours.Topologies().Lister(),
		Policies: o.caches.kueue.Sluice().V1alpha1().QueuePolicies().Lister(), Overrides: o.caches.kueue.Sluice().V1alpha1().QuotaOverrides().Lister(),
		Classes: workloadsync.NewClasses(o.caches.kueue, kube),
	}
}

// newMulticluster returns the controller that sends jobs to other clusters, with its connections to them.
func (o *operator) newMulticluster(jobKinds *registry.Registry, writes write.Workloads) (*multicluster.Controller, error) {
	s := o.settings
	var providers []remote.AccessProvider
	for _, provider := range s.MultiKueue.AccessProviders() {
		providers = append(providers, remote.AccessProvider(provider))
	}
	workers, err := remote.New(o.clients.kube, o.caches.kueue, remote.Options{
		Namespace: s.Namespace, KubeconfigDir: s.WorkerKubeconfigDir, Origin: s.MultiKueue.Origin,
		Profiles: s.Enabled(config.MultiKueueClusterProfile), Dynamic: o.clients.dynamic, AccessProviders: providers,
		QPS: s.ClientConnection.QPS, Burst: s.ClientConnection.Burst, Write: o.writing, Clock: clock.RealClock{},
	})
	if err != nil {
		return nil, err
	}
	counters, err := metrics.NewWorkers(o.registry, o.caches.kueue, workers.All, o.role)
	if err != nil {
		return nil, err
	}
	return multicluster.New(jobKinds, workers, o.caches.kueue, writes, multicluster.Options{
		Loop:  loop.Options{Workers: s.Controller.GroupKindConcurrency[workloadWorkers], Metrics: o.workqueues},
		Kueue: o.clients.kueue.KueueV1beta2(), Dynamic: o.clients.dynamic,
		Origin: s.MultiKueue.Origin, GCInterval: s.MultiKueue.GCInterval.Duration, LostTimeout: s.MultiKueue.WorkerLostTimeout.Duration,
		Dispatcher: map[string]multicluster.Dispatcher{config.AllAtOnce: multicluster.AllAtOnce, config.Incremental: multicluster.Incremental}[s.MultiKueue.DispatcherName],
		StepSize:   int(ptr.Deref(s.MultiKueue.IncrementalDispatcherConfig.StepSize, 0)), ExternalKinds: s.MultiKueue.ExternalKinds(),
		OrchestratePreemption: s.Enabled(config.MultiKueueOrchestratedPreemption), Dispatched: counters.Dispatched, Admitted: counters.Admitted,
	})
}

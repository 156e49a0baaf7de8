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

// wiring is what the constructors of the controllers have in common.
type wiring struct {
	*operator
	c            *controllers
	engineConfig engine.Config
	kindClients  registry.Clients
	// workloadWrites is set by addAdmission, and cluster by addWebhooks.
	workloadWrites write.Workloads
	cluster        lint.Cluster
}

// newControllers registers every handler, so it comes before the informers start.
func (o *operator) newControllers(ctx context.Context) (_ *controllers, err error) {
	c := &controllers{}
	clients := registry.Clients{Kube: o.clients.kube, Ours: o.clients.kueue, Dynamic: o.clients.dynamic, Metadata: o.clients.metadata}
	if c.counts, err = metrics.New(o.registry, o.caches.kueue, metricsOptions(o.settings, o.role)); err != nil {
		return nil, err
	}
	if c.registry, err = registry.New(clients, o.caches.kube, o.caches.kueue, o.settings.Kinds()); err != nil {
		return nil, err
	}
	w := &wiring{operator: o, c: c, engineConfig: o.readEngineConfig(ctx), kindClients: clients}
	if err := w.addAdmission(ctx); err != nil {
		return nil, err
	}
	if err := w.addWebhooks(ctx); err != nil {
		return nil, err
	}
	w.addWorkloadControllers()
	if err := w.addJobControllers(); err != nil {
		return nil, err
	}
	c.add(installation.New(o.clients.kube, o.writer, installationOptions(o.settings, w.oneWorker())), nil)
	c.multicluster, err = o.newMulticluster(c.registry, w.workloadWrites)
	c.add(c.multicluster, err)
	return c, errors.Join(c.err, c.counts.Observe(c.admission.View))
}

func (o *operator) oneWorker() loop.Options { return loop.Options{Workers: 1, Metrics: o.workqueues} }

// workers returns the options of a loop that has as many workers as that key of controller.groupKindConcurrency says.
func (o *operator) workers(groupKind string) loop.Options {
	return loop.Options{Workers: o.settings.Controller.GroupKindConcurrency[groupKind], Metrics: o.workqueues}
}

// addAdmission adds the controller that owns the engine, and those that store what the engine counts.
func (w *wiring) addAdmission(ctx context.Context) error {
	c, s, kueue := w.c, w.settings, w.caches.kueue
	ledgers, err := usage.New(kueue, w.writer, w.clients.kueue.SluiceV1alpha1(), usage.Options{
		Loop: w.workers(workloadWorkers), Interval: s.UsageInterval, HistoryMaxAge: s.HistoryMaxAge, HistoryMaxBytes: s.HistoryMaxBytes.Value(),
		Namespace: s.Namespace, Metadata: w.clients.metadata, JobGoesOn: c.registry.JobGoesOn, Counted: c.counts.Used,
	})
	c.add(ledgers, err)
	w.workloadWrites = write.Workloads{Writer: w.writer, Client: w.clients.kueue.KueueV1beta2(), Metadata: w.clients.metadata, Keep: ledgers.Keep}

	// Admission gets twice the workers, since each of them only waits for the request that stores a decision.
	storing := w.workers(workloadWorkers)
	storing.Workers *= 2
	c.admission, err = admission.New(kueue, w.caches.kube, w.workloadWrites, admission.Options{
		Engine: w.engineConfig, Loop: storing, Attempt: c.counts.Attempt, Preempted: c.counts.Preempted, Extras: ledgers.Extras,
		ReportsChanged: func(changed engine.Changed) { c.queues.ReportsChanged(changed) },
		Reserving:      func(wl *kueueapi.Workload) { c.multicluster.Nominate(wl) },
	})
	if err != nil {
		return err
	}
	c.add(c.admission, nil)
	c.admission.FeedPods(w.caches.pods)
	deviceInformers, err := w.deviceInformers(ctx)
	if err != nil {
		return err
	}
	if c.devices, err = c.admission.FeedDevices(s.Devices(), deviceInformers, w.caches.pods); err != nil {
		return err
	}
	c.queues, err = queues.New(kueue, w.writer, w.clients.kueue, c.admission, queues.Options{Loop: w.workers(queueWorkers)})
	c.add(c.queues, err)
	return nil
}

// addWebhooks adds the webhooks, the responder that answers QueueReviews through them, and the controller of their entries.
func (w *wiring) addWebhooks(ctx context.Context) (err error) {
	c, kueue := w.c, w.caches.kueue
	w.cluster = w.listers(w.engineConfig)
	w.cluster.Extended = c.devices.Extended
	c.responder = responder.New(responder.Options{
		Fork: c.admission.Fork, Cluster: w.cluster, Workloads: kueue.Kueue().V1beta2().Workloads().Lister(), Kinds: c.registry, Access: w.clients.reviews,
		Reservations: kueue.Sluice().V1alpha1().NodeReservations().Lister(), Devices: w.settings.Devices(),
	})
	c.webhookConfig, err = webhookconfig.New(c.registry, kueue.Kueue().V1beta2().LocalQueues(), webhookconfig.Options{
		Kube: w.clients.kube, Dynamic: w.clients.dynamic, Loop: w.oneWorker(),
	})
	c.add(c.webhookConfig, err)
	c.webhooks, err = webhook.New(ctx, c.registry, kueue, webhook.Options{
		Kube: w.clients.kube, Kueue: w.clients.kueue, Metadata: w.clients.metadata, GateEnabled: w.settings.Enabled,
		Configurations: c.webhookConfig, Answer: c.responder.Answer, StartedPods: w.caches.pods.Store(), Cluster: w.cluster,
	})
	return err
}

// addWorkloadControllers adds the controllers that move Workloads on, whatever the kind of their jobs.
func (w *wiring) addWorkloadControllers() {
	c, s, kueue, api := w.c, w.settings, w.caches.kueue, w.clients.kueue.KueueV1beta2()
	c.add(workloads.New(kueue, w.workloadWrites, api, workloads.Options{
		Loop: w.workers(workloadWorkers), Pods: w.caches.pods,
		Policy: lifecycle.Policy{PodsReady: podsReady(s), AfterFinished: s.ObjectRetentionPolicies.Workloads.AfterFinished.Optional()},
	}))
	c.add(dependencies.New(c.registry, kueue, w.workloadWrites, w.clients.kueue, w.workers(workloadWorkers)))
	c.add(kinds.New(c.registry, kueue, w.kindClients, w.workloadWrites, kinds.Options{
		Loop: w.oneWorker(), Clock: clock.RealClock{}, Pods: w.caches.pods, Mutating: entries.MutatingName, Validating: entries.ValidatingName,
	}))
	c.add(provisioning.New(kueue, w.workloadWrites, provisioning.Options{
		Loop: w.workers(workloadWorkers), Checks: api.AdmissionChecks(), Dynamic: w.clients.dynamic, Metadata: w.clients.metadata,
	}))
}

// addJobControllers adds the controllers that start and stop jobs and their pods.
func (w *wiring) addJobControllers() (err error) {
	c, s, kube, kueue := w.c, w.settings, w.caches.kube, w.caches.kueue
	copiedLabels, copiedAnnotations := s.KeysToCopy()
	syncing := workloadsync.Options{Clock: clock.RealClock{}, Pods: w.caches.pods, WorkloadCreated: c.counts.WorkloadCreated, Settings: workloadsync.Settings{
		LabelKeysToCopy: copiedLabels, AnnotationKeysToCopy: copiedAnnotations, PodsReady: readinessTimeouts(s),
		AfterDeactivated: s.ObjectRetentionPolicies.Workloads.AfterDeactivatedByKueue.Optional(),
	}}
	c.add(jobs.New(c.registry, kueue, kube, w.workloadWrites, jobs.Options{
		Options: syncing, Loop: w.workers(jobWorkers), Metadata: w.clients.metadata, Ungated: c.counts.Ungated,
		HealthyOnWorker: func(wl *kueueapi.Workload) bool { return c.multicluster.HealthyOnWorker(wl) },
	}))
	if c.nodes, err = nodes.NewWatch(w.clients.kube, kueue.Kueue().V1beta2().Topologies().Informer()); err != nil {
		return err
	}
	placing, err := topology.New(c.nodes, kueue, kube, w.workloadWrites, topology.Options{
		Loop: w.workers(podWorkers), Pods: w.clients.kube.CoreV1(), Started: w.caches.pods, View: c.admission.View, Ungated: c.counts.Ungated,
	})
	c.add(placing, err)
	c.pods, err = pods.New(c.registry, kueue, kube, w.workloadWrites, pods.Options{
		Options: syncing, Loop: w.workers(podWorkers), Dynamic: w.clients.dynamic, Metadata: w.clients.metadata, Ungated: c.counts.Ungated,
		Cost: w.cluster.Cost, IgnoreUndeclared: w.engineConfig.IgnoreUndeclared, PlaceFirst: placing.PlaceFirst,
	})
	c.add(c.pods, err)
	if s.Enabled(config.FailureRecoveryPolicy) {
		c.add(failurerecovery.New(w.clients.kube, w.writer, w.workers(podWorkers)))
	}
	return nil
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
		Loop:  o.workers(workloadWorkers),
		Kueue: o.clients.kueue.KueueV1beta2(), Dynamic: o.clients.dynamic,
		Origin: s.MultiKueue.Origin, GCInterval: s.MultiKueue.GCInterval.Duration, LostTimeout: s.MultiKueue.WorkerLostTimeout.Duration,
		Dispatcher: map[string]multicluster.Dispatcher{config.AllAtOnce: multicluster.AllAtOnce, config.Incremental: multicluster.Incremental}[s.MultiKueue.DispatcherName],
		StepSize:   int(ptr.Deref(s.MultiKueue.IncrementalDispatcherConfig.StepSize, 0)), ExternalKinds: s.MultiKueue.ExternalKinds(),
		OrchestratePreemption: s.Enabled(config.MultiKueueOrchestratedPreemption), Dispatched: counters.Dispatched, Admitted: counters.Admitted,
	})
}

package main

import (
	"context"
	"sync"

	"k8s.io/utils/clock"

	kueueapi "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/controllers/admission"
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
	"github.com/sluice/sluice/internal/explain/responder"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/nodes"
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

// controllers are the parts that do the queueing.
type controllers struct {
	// registry, nodes, webhooks and reviewer run on every replica.
	registry *registry.Registry
	nodes    *nodes.Watch
	webhooks *webhook.Hooks
	reviewer *responder.Responder
	writes   write.Workloads

	admission     *admission.Controller
	jobs          *jobs.Controller
	kinds         *kinds.Controller
	ledger        *usage.Controller
	pods          *pods.Controller
	workloads     *workloads.Controller
	queues        *queues.Controller
	topology      *topology.Controller
	webhookConfig *webhookconfig.Controller

	provisioning *provisioning.Controller
	dispatch     *multicluster.Controller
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
	writes := write.Workloads{Writer: o.writer, Client: api, Count: counts.Count}

	o.engineConfig = o.readEngineConfig(ctx)
	c := controllers{registry: jobKinds, writes: writes}
	c.ledger = usage.New(kueue, o.writer, o.clients.kueue.SluiceV1alpha1(), usage.Options{Loop: pool(1), Interval: s.UsageInterval, Counted: counts.Used})
	// Storing a decision is one request and no work, so admission gets more workers.
	if c.admission, err = admission.New(kueue, kube, writes, admission.Options{
		Engine: o.engineConfig, Loop: pool(2 * workers[workloadWorkers]), Attempt: counts.Attempt, Preempted: counts.Preempted, Extras: c.ledger.Extras,
		ReportsChanged: func(changed engine.Changed) { c.queues.ReportsChanged(changed) },
	}); err != nil {
		return nil, err
	}
	c.admission.FeedPods(o.caches.pods)
	syncing := workloadsync.Options{Clock: clock.RealClock{}, Pods: o.caches.pods, WorkloadCreated: counts.WorkloadCreated, Settings: workloadsync.Settings{
		LabelKeysToCopy: s.Integrations.LabelKeysToCopy, PodsReady: readinessTimeouts(s),
		AfterDeactivated: s.ObjectRetentionPolicies.Workloads.AfterDeactivatedByKueue.Optional(),
	}}
	if c.jobs, err = jobs.New(jobKinds, kueue, kube, writes, jobs.Options{
		Options: syncing, Loop: pool(workers[jobWorkers]), Metadata: o.clients.metadata,
		HealthyOnWorker: func(wl *kueueapi.Workload) bool { return c.dispatch.HealthyOnWorker(wl) },
	}); err != nil {
		return nil, err
	}
	if c.workloads, err = workloads.New(kueue, writes, api, workloads.Options{
		Loop: pool(workers[workloadWorkers]), Pods: o.caches.pods,
		Policy: lifecycle.Policy{PodsReady: podsReady(s), AfterFinished: s.ObjectRetentionPolicies.Workloads.AfterFinished.Optional()},
	}); err != nil {
		return nil, err
	}
	if c.queues, err = queues.New(kueue, o.writer, o.clients.kueue, c.admission, queues.Options{Loop: pool(workers[queueWorkers])}); err != nil {
		return nil, err
	}
	c.reviewer = o.newReviewer(c.admission, jobKinds)
	if c.webhookConfig, err = webhookconfig.New(jobKinds, kueue.Kueue().V1beta2().LocalQueues(), webhookconfig.Options{
		Kube: o.clients.kube, Dynamic: o.clients.dynamic, Loop: pool(1), Clock: clock.RealClock{},
	}); err != nil {
		return nil, err
	}
	if c.webhooks, err = webhook.New(ctx, jobKinds, kueue, webhook.Options{
		Kube: o.clients.kube, Kueue: o.clients.kueue, Configurations: c.webhookConfig, Answer: c.reviewer.Answer, StartedPods: o.caches.pods.Store(),
		Cluster: o.listers(),
	}); err != nil {
		return nil, err
	}
	if c.kinds, err = kinds.New(jobKinds, kueue, clients, writes, kinds.Options{Loop: pool(1), Clock: clock.RealClock{}, Pods: o.caches.pods, Mutating: entries.MutatingName, Validating: entries.ValidatingName}); err != nil {
		return nil, err
	}
	if c.pods, err = pods.New(jobKinds, kueue, kube, writes, pods.Options{
		Options: syncing, Loop: pool(workers[podWorkers]), Dynamic: o.clients.dynamic, Ungated: counts.Ungated,
		Cost: o.engineConfig.Cost, IgnoreUndeclared: o.engineConfig.IgnoreUndeclared,
	}); err != nil {
		return nil, err
	}
	if err = counts.Observe(c.admission.View); err != nil {
		return nil, err
	}
	if c.provisioning, err = provisioning.New(kueue, writes, provisioning.Options{
		Loop: pool(workers[workloadWorkers]), Checks: api.AdmissionChecks(), Dynamic: o.clients.dynamic, Metadata: o.clients.metadata,
	}); err != nil {
		return nil, err
	}
	if c.nodes, err = nodes.NewWatch(o.clients.kube, kueue.Kueue().V1beta2().Topologies().Informer()); err != nil {
		return nil, err
	}
	if c.topology, err = topology.New(c.nodes, kueue, kube, writes, topology.Options{
		Loop: pool(workers[podWorkers]), Pods: o.clients.kube.CoreV1(), Started: o.caches.pods, View: c.admission.View, Ungated: counts.Ungated,
	}); err != nil {
		return nil, err
	}
	c.dispatch, err = o.newMulticluster(&c)
	return &c, err
}

// run works until ctx ends, and returns once every controller has stopped. The caches must be fresh.
func (c *controllers) run(ctx context.Context) {
	// The queues' controller reads the engine, and must not drop a finalizer on old counts.
	c.admission.CatchUp()
	var running sync.WaitGroup
	for _, run := range []func(context.Context){c.admission.Run, c.jobs.Run, c.kinds.Run, c.pods.Run, c.workloads.Run, c.queues.Run, c.topology.Run, c.webhookConfig.Run, c.provisioning.Run, c.ledger.Run, c.dispatch.Run} {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

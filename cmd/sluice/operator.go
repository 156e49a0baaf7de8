package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/uuid"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/kube/leader"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/server"
	"github.com/sluice/sluice/internal/server/certs"
	"github.com/sluice/sluice/internal/server/conversion"
	"github.com/sluice/sluice/internal/server/visibility"
	"github.com/sluice/sluice/internal/server/webhook/entries"
)

// metricsService is a name in the manifests that no setting changes.
const metricsService = "sluice-metrics"

// operator has what the parts of one replica share.
type operator struct {
	settings   *config.Settings
	clients    *clients
	caches     *caches
	registry   *prometheus.Registry
	workqueues workqueue.MetricsProvider
	election   *leader.Election
	recorder   *write.Recorder
	writing    write.Options
	writer     *write.Writer
	serving    certs.Serving
	tracker    *loop.Tracker

	synced, leading atomic.Bool
	// catchingUp is since when a new leader has been waiting for its caches, or nil.
	catchingUp atomic.Pointer[time.Time]
}

// stage is a group of goroutines that stop together.
type stage struct {
	ctx    context.Context
	cancel context.CancelFunc
	sync.WaitGroup
}

// newStage returns a stage that runs until stop is called, even if ctx ends.
func newStage(ctx context.Context) *stage {
	s := new(stage)
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

// run starts each function in a goroutine of the stage.
func (s *stage) run(functions ...func(context.Context)) {
	for _, function := range functions {
		s.Go(func() { function(s.ctx) })
	}
}

func (s *stage) stop() {
	s.cancel()
	s.Wait()
}

// operate runs a replica until ctx ends or it must exit. Each part stops before the ones that it needs:
// the controllers, then the Lease, the listeners and last the informers.
func operate(ctx context.Context, settings *config.Settings) error {
	tracker := new(loop.Tracker)
	ctx = loop.WithTracker(ctx, tracker)
	watching := newStage(ctx)
	defer watching.stop()
	o, err := newOperator(settings)
	if err != nil {
		return err
	}
	o.tracker = tracker
	metrics.RegisterLeader(o.registry, o.writes, func() time.Duration {
		took, _ := o.stall()
		return took
	})
	metrics.RegisterFallback(o.registry, settings.Source.Refusal != nil)
	working, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if err := o.watchForRestore(abort); err != nil {
		return err
	}
	probe := o.probeAPIServer(abort)
	watching.run(func(ctx context.Context) { o.clients.gate.Run(ctx, probe) })
	// The probes are answered first, so that a replica which starts during an outage is not killed for waiting.
	probes := server.Probes(settings.Health.LivenessEndpointName, settings.Health.ReadinessEndpointName, o.live, func() error { return o.ready(working) })
	if err := listen(watching, abort, listener{"probes", settings.Health.HealthProbeBindAddress, nil, probes}); err != nil {
		return err
	}
	paceCollector(watching.ctx)
	watching.run(func(ctx context.Context) { o.recorder.Run(ctx, o.writer.Busy) })
	controllers, err := o.newControllers(ctx)
	if err != nil {
		return err
	}
	if err := o.provideCertificate(watching); err != nil {
		return err
	}
	o.caches.start(watching)
	watching.run(controllers.registry.Run, controllers.devices.Run, controllers.webhookConfig.Watch, func(ctx context.Context) { controllers.nodes.Run(ctx, controllers.admission.FeedNodes) })

	listening := newStage(ctx)
	defer listening.stop()
	served := visibility.Handler(o.clients.reviews, o.clients.tokens, controllers.admission.View, controllers.webhooks)
	if err := listen(listening, abort, o.listeners(served, o.debugHandler(controllers))...); err != nil {
		return err
	}

	err = o.caches.awaitSync(working, settings.Controller.CacheSyncTimeout.Duration, controllers.registry.Discovered())
	if err == nil {
		o.synced.Store(true)
		watching.run(func(ctx context.Context) {
			controllers.admission.CatchUp()
			controllers.responder.Run(ctx)
		})
		err = o.election.Run(working, func(term context.Context) error { return o.lead(term, controllers) })
	}
	// This makes the replica unready. If a listener has failed before, its error is the one that is returned.
	abort(err)
	return context.Cause(working)
}

func newOperator(settings *config.Settings) (*operator, error) {
	registry := prometheus.NewRegistry()
	metrics.RegisterProcess(registry)
	clients, err := newClients(settings)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It only helps people to tell who leads.
	lease := settings.LeaderElection
	election, err := leader.New(clients.leases, leader.Options{
		Elect: lease.LeaderElect, Namespace: lease.ResourceNamespace, Name: lease.ResourceName, Identity: host + "_" + string(uuid.NewUUID()),
		LeaseDuration: lease.LeaseDuration.Duration, RenewDeadline: lease.RenewDeadline.Duration, RetryPeriod: lease.RetryPeriod.Duration,
		KueueLease: config.KueueLease, KueueNamespaces: append([]string{settings.Namespace}, settings.KueueNamespaces...),
	})
	if err != nil {
		return nil, err
	}
	caches, err := newCaches(clients)
	if err != nil {
		return nil, err
	}
	recorder := write.NewRecorder(&coreclient.EventSinkImpl{Interface: clients.events.CoreV1().Events("")})
	writing := write.Options{Recorder: recorder, AllEvents: settings.AllEvents, Until: election.Until, Regain: election.Regain}
	return &operator{
		settings: settings, clients: clients, caches: caches, election: election,
		registry: registry, workqueues: metrics.RegisterWorkqueues(registry),
		recorder: recorder, writing: writing, writer: write.New(writing),
	}, nil
}

func (o *operator) provideCertificate(watching *stage) error {
	own := o.settings.InternalCertManagement
	if !own.Enable {
		watching.Go(func() { o.serving.FollowFiles(watching.ctx, o.settings.Webhook.CertDir) })
		return nil
	}
	keeper, err := certs.NewKeeper(o.clients.kube, &o.serving, certs.Options{
		Namespace: o.settings.Namespace, Secret: own.WebhookSecretName, Services: []string{own.WebhookServiceName, metricsService},
		Mutating: entries.MutatingName, Validating: entries.ValidatingName, CRDs: conversion.CRDs(), APIServices: visibility.APIServices(),
		Dynamic: o.clients.dynamic, Loop: loop.Options{Metrics: o.workqueues},
	})
	if err == nil {
		watching.run(keeper.Run)
	}
	return err
}

// listener is a port of the operator.
type listener struct {
	name, address string
	tls           *tls.Config
	handler       http.Handler
}

func (o *operator) listeners(webhooks, debug http.Handler) []listener {
	s := o.settings
	secure := s.TLS.Config()
	secure.GetCertificate = o.serving.Get
	// The API server presents a client certificate when it passes on a request for the pending Workloads.
	mutual := secure.Clone()
	mutual.ClientAuth = tls.RequestClientCert
	return []listener{
		{"webhooks", s.Webhook.Address(), mutual, webhooks},
		{"metrics", s.Metrics.BindAddress, secure, server.Metrics(o.clients.scrapes, o.registry)},
		{"pprof", s.PprofBindAddress, nil, debug},
	}
}

// listen starts the listeners that are not turned off. It binds their ports before it returns, so that a port that is
// taken stops the start. If a listener breaks later, failed is called with its error.
func listen(listening *stage, failed func(error), listeners ...listener) error {
	for _, l := range listeners {
		if l.address == config.Off {
			continue
		}
		socket, err := net.Listen("tcp", l.address)
		if err != nil {
			return fmt.Errorf("listening for %s: %w", l.name, err)
		}
		if l.tls != nil {
			socket = tls.NewListener(socket, l.tls)
		}
		listening.Go(func() {
			if err := server.Serve(listening.ctx, l.name, socket, l.handler); err != nil {
				failed(err)
			}
		})
	}
	return nil
}

func (o *operator) lead(ctx context.Context, controllers *controllers) error {
	o.catchingUp.Store(new(time.Now()))
	if err := o.catchUp(ctx, controllers); err != nil {
		return err
	}
	o.catchingUp.Store(nil)
	o.leading.Store(true)
	defer o.leading.Store(false)
	klog.FromContext(ctx).Info("Running the controllers")
	controllers.run(ctx)
	return nil
}

func (o *operator) role() string {
	switch {
	case !o.settings.LeaderElection.LeaderElect:
		return metrics.Standalone
	case o.leading.Load():
		return metrics.Leader
	default:
		return metrics.Follower
	}
}

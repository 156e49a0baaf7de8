package main

import (
	"context"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/controllers/installation"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/outage"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

func readinessTimeouts(s *config.Settings) *workloadsync.ReadinessTimeouts {
	if ready := s.WaitForPodsReady; ready != nil {
		return &workloadsync.ReadinessTimeouts{Start: ready.Timeout.Duration, Recovery: ready.RecoveryTimeout.Duration}
	}
	return nil
}

func podsReady(s *config.Settings) *lifecycle.PodsReady {
	ready := s.WaitForPodsReady
	if ready == nil {
		return nil
	}
	requeuing := ready.RequeuingStrategy
	return &lifecycle.PodsReady{
		Timeout: ready.Timeout.Duration, RecoveryTimeout: ready.RecoveryTimeout.Duration,
		BackoffBase:  time.Duration(*requeuing.BackoffBaseSeconds) * time.Second,
		BackoffMax:   time.Duration(*requeuing.BackoffMaxSeconds) * time.Second,
		BackoffLimit: requeuing.BackoffLimitCount,
	}
}

func metricsOptions(s *config.Settings, role func() string) metrics.Options {
	opts := metrics.Options{
		ClusterQueueResources: s.Metrics.EnableClusterQueueResources, CustomLabels: s.Metrics.CustomLabels, PodsReady: s.WaitForPodsReady != nil, Role: role,
	}
	if local := s.Metrics.LocalQueueMetrics; local.Enable {
		opts.LocalQueues = config.Selector(local.LocalQueueSelector)
	}
	return opts
}

// readEngineConfig completes the engine's settings with what depends on the API server's release. If the server does
// not tell, it assumes the oldest release. That never charges too little, since no pod requests more on a newer one.
func (o *operator) readEngineConfig(ctx context.Context) engine.Config {
	config, server := o.settings.Engine(), o.clients.kube.Discovery()
	config.NodeRecoveryTime = time.Second
	info, err := outage.Retry(ctx, func() (*version.Info, error) { return server.ServerVersionWithContext(ctx) })
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not read the version of Kubernetes, so pod-level resources are defaulted as before 1.37")
		return config
	}
	config.LatePodLevelDefaults = cost.DefaultsPodLevelLate(info)
	return config
}

func installationOptions(s *config.Settings, pool loop.Options) installation.Options {
	opts := installation.Options{Loop: pool, Namespace: s.Namespace, GuardData: s.GuardData, CreateConfig: s.Source.Shipped, Configuration: s.Source.Text}
	if s.FallbackFile != "" {
		opts.Revision = filepath.Base(s.FallbackFile)
	}
	return opts
}

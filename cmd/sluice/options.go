package main

import (
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

func readinessTimeouts(s *config.Settings) *workloadsync.ReadinessTimeouts {
	if wait := s.WaitForPodsReady; wait != nil {
		return &workloadsync.ReadinessTimeouts{Start: wait.Timeout.Duration, Recovery: wait.RecoveryTimeout.Duration}
	}
	return nil
}

func podsReady(s *config.Settings) *lifecycle.PodsReady {
	wait := s.WaitForPodsReady
	if wait == nil {
		return nil
	}
	requeuing := wait.RequeuingStrategy
	return &lifecycle.PodsReady{
		Timeout: wait.Timeout.Duration, RecoveryTimeout: wait.RecoveryTimeout.Duration,
		BackoffBase:  time.Duration(*requeuing.BackoffBaseSeconds) * time.Second,
		BackoffMax:   time.Duration(*requeuing.BackoffMaxSeconds) * time.Second,
		BackoffLimit: requeuing.BackoffLimitCount,
	}
}

func metricsOptions(s *config.Settings, role func() string) metrics.Options {
	opts := metrics.Options{ClusterQueueResources: s.Metrics.EnableClusterQueueResources, PodsReady: s.WaitForPodsReady != nil, Role: role}
	if local := s.Metrics.LocalQueueMetrics; local.Enable {
		opts.LocalQueues = config.Selector(local.LocalQueueSelector)
	}
	return opts
}

package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/controllers/workloads"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/metrics"
)

func engineConfig(s *config.Settings) engine.Config {
	c := engine.Config{Cost: costRules(s.Resources), IgnoreUndeclared: s.Resources.QuotaCheckStrategy == config.IgnoreUndeclared}
	if s.FairSharing != nil {
		for _, strategy := range s.FairSharing.PreemptionStrategies {
			c.FairSharing = append(c.FairSharing, engine.Strategy(strategy))
		}
	}
	if sharing := s.AdmissionFairSharing; sharing != nil {
		c.UsageSharing = &engine.UsageSharing{
			HalfLife: sharing.UsageHalfLifeTime.Duration, Interval: sharing.UsageSamplingInterval.Duration, Weights: sharing.ResourceWeights,
		}
	}
	if wait := s.WaitForPodsReady; wait != nil {
		c.BlockAdmission = wait.BlockAdmission
		c.KeepPlaceAfterTimeout = wait.RequeuingStrategy.Timestamp == config.Creation
	}
	return c
}

func costRules(resources config.Resources) cost.Rules {
	rules := cost.Rules{ExcludePrefixes: resources.ExcludeResourcePrefixes}
	for _, t := range resources.Transformations {
		outputs := corev1.ResourceList{}
		for name, amount := range t.Outputs {
			outputs[name] = amount.Quantity
		}
		rules.Transformations = append(rules.Transformations,
			cost.Transformation{Input: t.Input, Replace: t.Strategy == config.Replace, MultiplyBy: t.MultiplyBy, Outputs: outputs})
	}
	return rules
}

func podsReady(s *config.Settings) *workloads.PodsReady {
	wait := s.WaitForPodsReady
	if wait == nil {
		return nil
	}
	requeuing := wait.RequeuingStrategy
	return &workloads.PodsReady{
		Timeout: wait.Timeout.Duration, RecoveryTimeout: wait.RecoveryTimeout.Duration,
		BackoffBase:  time.Duration(*requeuing.BackoffBaseSeconds) * time.Second,
		BackoffMax:   time.Duration(*requeuing.BackoffMaxSeconds) * time.Second,
		BackoffLimit: requeuing.BackoffLimitCount,
	}
}

func kindOptions(s *config.Settings) jobkind.Options {
	var external []schema.GroupKind
	for _, name := range s.Integrations.ExternalFrameworks {
		kind, _ := schema.ParseKindArg(name) // Load has refused what does not parse.
		external = append(external, kind.GroupKind())
	}
	return jobkind.Options{
		Frameworks: s.Integrations.Frameworks, External: external, Namespace: s.Namespace,
		DeletesJobs:      s.ObjectRetentionPolicies.Workloads.AfterDeactivatedByKueue.Optional() != nil,
		ManageUnlabelled: s.ManageJobsWithoutQueueName, NamespaceSelector: &s.ManagedJobsNamespaceSelector,
	}
}

func metricsOptions(s *config.Settings, role func() string) metrics.Options {
	opts := metrics.Options{ClusterQueueResources: s.Metrics.EnableClusterQueueResources, Role: role}
	if local := s.Metrics.LocalQueueMetrics; local.Enable {
		opts.LocalQueues = config.Selector(local.LocalQueueSelector)
	}
	return opts
}

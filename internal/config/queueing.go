package config

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/jobkind"
)

// Engine returns the settings that the engine follows.
func (s *Settings) Engine() engine.Config {
	c := engine.Config{Cost: costRules(s.Resources), IgnoreUndeclared: s.Resources.QuotaCheckStrategy == IgnoreUndeclared, NoLedgers: s.UsageInterval == 0}
	c.PriorityBoost, c.FinerReasons = s.Enabled(PriorityBoost), s.Enabled(UnadmittedWorkloadsObservability)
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
		c.KeepPositionAfterTimeout = wait.RequeuingStrategy.Timestamp == Creation
	}
	return c
}

func costRules(resources Resources) cost.Rules {
	rules := cost.Rules{ExcludePrefixes: resources.ExcludeResourcePrefixes}
	for _, t := range resources.Transformations {
		outputs := corev1.ResourceList{}
		for name, amount := range t.Outputs {
			outputs[name] = amount.Quantity
		}
		rules.Transformations = append(rules.Transformations,
			cost.Transformation{Input: t.Input, Replace: t.Strategy == Replace, MultiplyBy: t.MultiplyBy, Outputs: outputs})
	}
	return rules
}

// Kinds returns the settings that say which jobs are queued.
func (s *Settings) Kinds() jobkind.Options {
	var external []schema.GroupKind
	for _, name := range s.Integrations.ExternalFrameworks {
		kind, _ := schema.ParseKindArg(name) // Load has refused what does not parse.
		external = append(external, kind.GroupKind())
	}
	_, copied := s.KeysToCopy()
	return jobkind.Options{
		Frameworks: s.Integrations.Frameworks, External: external, Namespace: s.Namespace, AnnotationKeysToCopy: copied,
		DeletesJobs:      s.ObjectRetentionPolicies.Workloads.AfterDeactivatedByKueue.Optional() != nil,
		ManageUnlabelled: s.ManageJobsWithoutQueueName, NamespaceSelector: &s.ManagedJobsNamespaceSelector,
	}
}

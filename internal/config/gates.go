package config

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/spelling"
)

// The feature gates that switch something in Sluice. They have Kueue's names and defaults.
const (
	disableWaitForPodsReady = "DisableWaitForPodsReady"
	admissionFairSharing    = "AdmissionFairSharing"
	localQueueMetrics       = "LocalQueueMetrics"

	CustomMetricLabels               = "CustomMetricLabels"
	FailureRecoveryPolicy            = "FailureRecoveryPolicy"
	MultiKueueClusterProfile         = "MultiKueueClusterProfile"
	MultiKueueOrchestratedPreemption = "MultiKueueOrchestratedPreemption"
	PriorityBoost                    = "PriorityBoost"
	UnadmittedWorkloadsObservability = "UnadmittedWorkloadsObservability"
	WorkloadPriorityClassDefaulting  = "WorkloadPriorityClassDefaulting"
)

const visibilityOnDemand = "VisibilityOnDemand"

// switches returns those gates with their defaults.
func switches() map[string]bool {
	return map[string]bool{
		disableWaitForPodsReady:          false,
		admissionFairSharing:             true,
		localQueueMetrics:                true,
		CustomMetricLabels:               false,
		FailureRecoveryPolicy:            false,
		MultiKueueClusterProfile:         false,
		MultiKueueOrchestratedPreemption: false,
		PriorityBoost:                    false,
		UnadmittedWorkloadsObservability: false,
		WorkloadPriorityClassDefaulting:  false,
	}
}

// Enabled reports whether one of the gates that switch something is on.
func (c *Config) Enabled(gate string) bool {
	if on, given := c.FeatureGates[gate]; given {
		return on
	}
	return switches()[gate]
}

// applyGates drops the sections that a gate turns off, and reports each gate that is not followed.
func (s *Settings) applyGates() {
	if s.Enabled(disableWaitForPodsReady) && s.WaitForPodsReady != nil {
		s.notice("waitForPodsReady", "no effect, as the feature gate %s is on", disableWaitForPodsReady)
		s.WaitForPodsReady = nil
	}
	if !s.Enabled(admissionFairSharing) && s.AdmissionFairSharing != nil {
		s.notice("admissionFairSharing", "no effect, as the feature gate %s is off", admissionFairSharing)
		s.AdmissionFairSharing = nil
	}
	if !s.Enabled(CustomMetricLabels) && len(s.Metrics.CustomLabels) > 0 {
		s.notice("metrics.customLabels", "no effect, as the feature gate %s is off", CustomMetricLabels)
		s.Metrics.CustomLabels = nil
	}
	s.Metrics.LocalQueueMetrics.Enable = s.Metrics.LocalQueueMetrics.Enable && s.Enabled(localQueueMetrics)

	switched := slices.Sorted(maps.Keys(switches()))
	known := slices.Concat(switched, gatesOn(), gatesOff(), gatesOfInternals(), []string{visibilityOnDemand})
	for _, gate := range slices.Sorted(maps.Keys(s.FeatureGates)) {
		key, fixed := "featureGates["+gate+"]", slices.Contains(gatesOn(), gate)
		switch {
		case !slices.Contains(known, gate):
			// A file that was written for a newer Kueue must still load.
			s.notice(key, "no effect, as Kueue v0.19.2 has no such gate%s", spelling.Hint(gate, known))
			delete(s.FeatureGates, gate)
		case slices.Contains(gatesOfInternals(), gate):
			s.notice(key, "no effect, and none is needed: it tunes the inside of Kueue")
			delete(s.FeatureGates, gate)
		case gate == visibilityOnDemand:
			s.notice(key, "no effect; the pending-workloads API is served if manifests/visibility is installed")
			delete(s.FeatureGates, gate)
		case !slices.Contains(switched, gate) && s.FeatureGates[gate] != fixed:
			s.notice(key, "not followed; Sluice always behaves as if it were %t", fixed)
			s.FeatureGates[gate] = fixed
		}
	}
}

// gatesOn lists the feature gates whose behaviour Sluice always has.
func gatesOn() []string {
	return []string{
		"AdmissionGatedBy", "AssignQueueLabelsForPods", "CleanupProvisioningRequestsOnEviction", "DeferRayServiceFinalizationForRedisCleanup",
		"ElasticJobsViaWorkloadSlices", "ElasticJobsViaWorkloadSlicesWithTAS", "FairSharingPreemptWithinNominal", "FairSharingPrioritizeNonBorrowing",
		"FinishOrphanedWorkloads", "FlavorFungibility", "HierarchicalCohorts", "KueueDRAIntegration", "KueueDRAIntegrationConsumableCapacity",
		"KueueDRAIntegrationExtendedResource", "KueueDRAIntegrationPartitionableDevices", "KueueDRARejectWorkloadsWhenDRADisabled", "LWSImmutableGroupSize",
		"ManagedJobsNamespaceSelectorAlwaysRespected", "MetricForWorkloadCreationLatency", "MetricsForCohorts", "MultiKueue",
		"MultiKueueAdaptersForCustomJobs", "MultiKueueIncrementalDispatcherConfig", "MultiKueueIncrementalDispatcherRespectConfigOrder",
		"MultiKueueKubeConfigPathValidation", "MultiKueueRedoAdmissionOnEvictionInWorker", "MultiKueueRemoteSpecSync",
		"MultiKueueReuseClientConnectionConfigForWorkers", "MultiKueueWaitForWorkloadAdmitted",
		"ObjectRetentionPolicies", "PartialAdmission", "PodIntegrationValidateGroupOwner", "PrioritySortingWithinCohort", "PropagateBatchJobLabelsToWorkload", "QuotaCheckStrategy",
		"ReclaimablePods", "SkipAncestorCheckForDeletedWorkloads", "SkipFinalizersForPodsSuspendedByParent",
		"SkipReassignmentForPodOwnedWorkloads", "SparkApplicationIntegration", "TASAssignmentsEncodingByHostnamePrefix", "TASFailedNodeReplacement",
		"TASFailedNodeReplacementFailFast", "TASHandleOverlappingFlavors", "TASMultiLayerTopology", "TASProfileMixed", "TASReplaceNodeOnNodeTaints",
		"TASReplaceNodeOnPodTermination", "TASValidateWorkloadSliceSize", "TLSOptions", "TopologyAwareScheduling", "UnadmittedWorkloadsExplicitStatus", "ValidateRayAndSparkJobUpdates",
		"WorkloadIdentifierAnnotations", "WorkloadValidateResourcesAreNonNegative", "WorkloadValidationForPodSetMetadata",
	}
}

// gatesOff lists the feature gates whose behaviour Sluice never has.
func gatesOff() []string {
	return []string{
		"ConcurrentAdmission", "FastQuotaReleaseInPodIntegration", "MultiKueueAllowInsecureKubeconfigs", "MultiKueueManagerQuotaAutomation",
		"PrioritizePreemptorWorkloads", "RejectUpdatesToCQWithInvalidOnFlavors", "SchedulerLibraryIntegration", "SchedulerTimestampPreemptionBuffer",
		"ShortWorkloadNames", "TASBalancedPlacement", "TASReplaceNodeDueToNotReadyOverFixedTime", "TASRespectNodeAffinityPreferred",
	}
}

// gatesOfInternals lists the feature gates that tune how Kueue computes or writes, for which Sluice has no counterpart.
func gatesOfInternals() []string {
	return []string{
		"FlavorFungibilityPreserveScanProgress", "RecomputeAssignmentUponPreemptionTargetsOverlap", "RemoveFinalizersWithStrictPatch",
		"SchedulerLongRequeueInterval", "SchedulingEquivalenceHashing", "TASCacheNodeMatchResults", "TASCacheTopologyTree", "TASCachingRemainingResources",
		"TASRecomputeAssignmentWithinSchedulingCycle", "VectorizedResourceRequests", "WorkloadRequestUseMergePatch",
	}
}

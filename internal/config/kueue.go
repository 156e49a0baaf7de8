package config

import "slices"

// The objects of a Kueue installation.
const (
	// KueueLease is the Lease that a running Kueue renews.
	KueueLease     = "c1f6bfd2.kueue.x-k8s.io"
	kueueNamespace = "kueue-system"
	kueueService   = "kueue-webhook-service"
	kueueSecret    = "kueue-webhook-server-cert"
)

// The feature gates that switch something in Sluice.
const (
	disableWaitForPodsReady = "DisableWaitForPodsReady"
	admissionFairSharing    = "AdmissionFairSharing"
	localQueueMetrics       = "LocalQueueMetrics"
)

func knownGate(name string) bool {
	switched := []string{disableWaitForPodsReady, admissionFairSharing, localQueueMetrics}
	return slices.Contains(slices.Concat(switched, gatesOn(), gatesOff()), name)
}

// gatesOn lists the feature gates whose behaviour Sluice always has.
func gatesOn() []string {
	return []string{
		"AdmissionGatedBy", "AssignQueueLabelsForPods", "CleanupProvisioningRequestsOnEviction", "FairSharingPreemptWithinNominal",
		"ElasticJobsViaWorkloadSlices", "ElasticJobsViaWorkloadSlicesWithTAS",
		"FairSharingPrioritizeNonBorrowing", "FinishOrphanedWorkloads", "FlavorFungibility", "HierarchicalCohorts",
		"KueueDRAIntegration", "KueueDRAIntegrationConsumableCapacity", "KueueDRAIntegrationExtendedResource",
		"KueueDRAIntegrationPartitionableDevices", "KueueDRARejectWorkloadsWhenDRADisabled",
		"LWSImmutableGroupSize", "SkipFinalizersForPodsSuspendedByParent",
		"ManagedJobsNamespaceSelectorAlwaysRespected", "MetricForWorkloadCreationLatency", "MetricsForCohorts",
		"MultiKueue", "MultiKueueAdaptersForCustomJobs", "MultiKueueIncrementalDispatcherConfig",
		"MultiKueueIncrementalDispatcherRespectConfigOrder", "MultiKueueKubeConfigPathValidation",
		"MultiKueueRedoAdmissionOnEvictionInWorker", "MultiKueueRemoteSpecSync", "MultiKueueWaitForWorkloadAdmitted",
		"ObjectRetentionPolicies", "PartialAdmission", "PrioritySortingWithinCohort",
		"PropagateBatchJobLabelsToWorkload", "QuotaCheckStrategy", "ReclaimablePods", "RemoveFinalizersWithStrictPatch",
		"SchedulingEquivalenceHashing", "SkipAncestorCheckForDeletedWorkloads", "SparkApplicationIntegration",
		"TLSOptions", "VectorizedResourceRequests", "WorkloadIdentifierAnnotations", "WorkloadRequestUseMergePatch",
		"WorkloadValidateResourcesAreNonNegative", "WorkloadValidationForPodSetMetadata",
		"SkipReassignmentForPodOwnedWorkloads", "TASAssignmentsEncodingByHostnamePrefix", "TASCacheNodeMatchResults",
		"TASCachingRemainingResources", "TASFailedNodeReplacement", "TASFailedNodeReplacementFailFast",
		"TASHandleOverlappingFlavors", "TASMultiLayerTopology", "TASProfileMixed",
		"TASRecomputeAssignmentWithinSchedulingCycle", "TASReplaceNodeOnNodeTaints", "TASReplaceNodeOnPodTermination",
		"TASValidateWorkloadSliceSize", "TopologyAwareScheduling",
	}
}

// gatesOff lists the feature gates whose behaviour Sluice never has.
func gatesOff() []string {
	return []string{
		"ConcurrentAdmission", "CustomMetricLabels",
		"DeferRayServiceFinalizationForRedisCleanup", "FailureRecoveryPolicy", "FastQuotaReleaseInPodIntegration",
		"FlavorFungibilityPreserveScanProgress", "MultiKueueAllowInsecureKubeconfigs", "MultiKueueClusterProfile",
		"MultiKueueManagerQuotaAutomation", "MultiKueueOrchestratedPreemption",
		"PodIntegrationValidateGroupOwner", "PrioritizePreemptorWorkloads", "PriorityBoost",
		"RecomputeAssignmentUponPreemptionTargetsOverlap", "RejectUpdatesToCQWithInvalidOnFlavors",
		"SchedulerLibraryIntegration", "SchedulerLongRequeueInterval", "SchedulerTimestampPreemptionBuffer",
		"ShortWorkloadNames", "TASBalancedPlacement", "TASCacheTopologyTree", "TASReplaceNodeDueToNotReadyOverFixedTime",
		"TASRespectNodeAffinityPreferred", "UnadmittedWorkloadsExplicitStatus",
		"UnadmittedWorkloadsObservability", "ValidateRayAndSparkJobUpdates", "VisibilityOnDemand",
		"WorkloadPriorityClassDefaulting",
	}
}
